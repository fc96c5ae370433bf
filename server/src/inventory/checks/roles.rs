//! What may be wrong with roles, and with the keys that go with them.

use lariat_model::{
    Name,
    inventory::{Effective, Kind, Role},
    text,
};
use lariat_render::Compiled;

use super::{Faults, all_differ};
use crate::{
    inventory::{matching::Draft, problems::Problems, world::World},
    store::{Book, Catalog},
};

/// Every edit reads them all.
const MOST_DECLARED: usize = 1_000;

/// A template is rendered, and so checked further, once the edit has been written.
pub(super) fn faults(name: &Name, role: &Role) -> Faults {
    let mistakes = Compiled::new(name.as_str(), role.clone()).err().unwrap_or_default();
    Faults(mistakes.iter().map(ToString::to_string).collect())
}

pub(super) fn group_keys(keys: &Effective, faults: &mut Faults) {
    faults.at_most("roles", keys.roles.len(), 64, "items");
    faults.unless(all_differ(&keys.roles), "`roles` names one twice");
    let (drift, puppet) = (&keys.drift, keys.puppet.as_deref().cloned().unwrap_or_default());
    faults.unless(
        (5..=86_400).contains(&drift.interval),
        "`drift.interval` is from 5 to 86400 seconds",
    );
    faults.at_most("drift.ignore", drift.ignore.len(), 256, "items");
    faults.unless(
        drift.ignore.iter().all(|path| path.starts_with(['/', '*']) && path.len() <= 1_024),
        "each item of `drift.ignore` is a path that begins with `/` or `*`",
    );
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for (class, parameters) in &puppet.classes.0 {
        let why = format!("`puppet.classes`: {} is no name of a class", text::line(class, 80));
        faults.unless(class.trim_start_matches("::").split("::").all(is_word), why);
        super::params("puppet.classes", parameters, faults);
    }
    faults.at_most("puppet.classes", puppet.classes.0.len(), 1_000, "classes");
    let environment = puppet.environment.as_deref();
    faults.unless(
        environment.is_none_or(is_word),
        "`puppet.environment` has only letters, digits and `_`",
    );
}

pub(in crate::inventory) fn together(
    world: &World,
    catalog: &Catalog,
    book: &Book,
    hosts: &[Draft<'_>],
    problems: &mut Problems,
) {
    let groups = catalog.groups.iter().map(|(name, it)| (Kind::Group, name.as_str(), &it.roles));
    let hosts = hosts.iter().map(|it| (Kind::Host, it.new.name.as_str(), &it.new.spec.roles));
    for (kind, name, roles) in groups.chain(hosts) {
        let is_missing =
            |role: &&Name| !book.roles.contains_key(role) && !world.built_in.contains_key(role);
        for role in roles.iter().flatten().filter(is_missing) {
            match world.book.roles.contains_key(role) {
                true => problems.clash(Kind::Role, role, format!("{kind} {name} still uses it")),
                false => {
                    let known = book.roles.keys().chain(world.built_in.keys());
                    let meant = problems.suggestion(role.as_str(), known.map(Name::as_str));
                    problems.invalid(
                        kind,
                        name,
                        format!("`roles`: there is no role named {role}{meant}"),
                    );
                }
            }
        }
    }
    let mut faults = Faults::default();
    faults.at_most("roles", book.roles.len(), MOST_DECLARED, "items");
    faults.at_most("artifacts", catalog.artifacts.len(), MOST_DECLARED, "items");
    faults.at_most("secrets", book.secrets.len(), MOST_DECLARED, "items");
    super::params("params", &catalog.params, &mut faults);
    faults.0.into_iter().for_each(|fault| problems.invalid("the", "inventory", fault));
}
