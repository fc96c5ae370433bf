//! The paths that roles have, and where two of them clash.

use std::collections::BTreeMap;

use lariat_model::agent::files::RESERVED;

use crate::Mistake;

/// Fedora CoreOS's links into /var.
const ALIASES: [(&str, &str); 6] = [
    ("/home", "/var/home"),
    ("/mnt", "/var/mnt"),
    ("/opt", "/var/opt"),
    ("/root", "/var/roothome"),
    ("/srv", "/var/srv"),
    ("/usr/local", "/var/usrlocal"),
];

/// A path that a role has, whoever writes it.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) path: String,
    pub(crate) place: String,
    pub(crate) is_directory: bool,
    /// If Ignition has written it, there was nothing there before.
    pub(crate) is_new: bool,
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn real(path: &str) -> String {
    let alias = ALIASES.iter().find(|(alias, _)| is_within(path, alias));
    alias.map_or(path.into(), |(alias, real)| path.replacen(alias, real, 1))
}

/// Each clash, with the role in which it shows.
pub(crate) fn path_clashes<'a>(
    claims: impl Iterator<Item = (&'a str, &'a Claim)>,
) -> Vec<(&'a str, Mistake)> {
    let (mut holders, mut clashes) = (BTreeMap::<String, (&str, &Claim)>::new(), Vec::new());
    let reserved = RESERVED.map(real);
    let mut fault = |role, claim: &Claim, what: String| {
        clashes.push((role, Mistake::new(&claim.place, format!("{} {what}", claim.path))));
    };
    for (role, claim) in claims {
        let path = real(&claim.path);
        let hides =
            |own: &String| is_within(&path, own) || (!claim.is_directory && is_within(own, &path));
        if path == "/" || reserved.iter().any(hides) {
            fault(role, claim, "is where Lariat keeps its agent: choose another path".into());
        } else if let Some((other, first)) = holders.insert(path, (role, claim)) {
            fault(role, claim, format!("is also claimed by role {other}, at {}", first.place));
        }
    }
    for (path, (role, claim)) in &holders {
        let mut parents = path.rmatch_indices('/').filter_map(|(at, _)| holders.get(&path[..at]));
        if let Some((other, parent)) = parents.find(|(_, parent)| !parent.is_directory) {
            let Claim { path, place, .. } = parent;
            fault(
                role,
                claim,
                format!("is under {path}, a file or link of role {other} at {place}"),
            );
        }
    }
    clashes
}
