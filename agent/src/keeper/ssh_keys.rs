//! SSH keys, one by one: a key that somebody else added stays.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use lariat_model::{hash, revision::User};

use super::{
    Pass, content,
    passwd::Account,
    tally::Resource,
    tree::{self, Attributes},
};
use crate::program;

/// Flatcar's, which gathers the fragments into `authorized_keys`.
const GATHERER: &str = "/usr/bin/update-ssh-keys";

/// Whether sshd sees the fragment that Ignition writes on CoreOS.
fn reads_fragments() -> bool {
    let files = fs::read_dir("/etc/ssh/sshd_config.d").into_iter().flatten().flatten();
    let mut settings = files.filter_map(|file| fs::read_to_string(file.path()).ok());
    let names_them = |line: &str| {
        !line.starts_with('#')
            && (line.contains("authorized_keys.d/") || line.contains("ssh-key-dir"))
    };
    Path::new(GATHERER).exists() || settings.any(|text| text.lines().any(names_them))
}

impl Pass<'_> {
    pub(super) async fn ssh_keys(&mut self, role: &str, user: &User) {
        let Some(held) = self.ledger.users.get(&user.name) else { return };
        if held.keys.is_empty() && user.ssh_keys.is_empty() {
            return;
        }
        let is_drift = held.keys_spec == Some(hash::of_json(&user.ssh_keys));
        let resource = Resource::new(role, "SSH keys of", &user.name, is_drift);
        let done = self.authorize(user, &resource).await;
        self.count(&resource, done);
    }

    async fn authorize(&mut self, user: &User, resource: &Resource) -> Result<Option<String>> {
        let Some(Account { uid, gid, home, .. }) = Account::find(&user.name).await? else {
            return Ok(None);
        };
        let is_fragment = reads_fragments();
        let file = if is_fragment { "authorized_keys.d/ignition" } else { "authorized_keys" };
        let (home, mut text) = (home.trim_end_matches('/'), String::new());
        let path = format!("{home}/.ssh/{file}");
        if let Some((place, _)) = self.tree.look(&path)? {
            text = String::from_utf8(content::read_whole(place.open()?)?)?;
        }

        let mut own =
            self.ledger.users.get(&user.name).map(|held| held.keys.clone()).unwrap_or_default();
        let is_wanted = |key: &str| user.ssh_keys.iter().any(|wanted| wanted == key);
        let (stale, mut lines): (Vec<&str>, Vec<&str>) =
            text.lines().partition(|line| own.contains(line.trim()) && !is_wanted(line.trim()));
        let missing: Vec<&String> = user
            .ssh_keys
            .iter()
            .filter(|key| !lines.iter().any(|line| line.trim() == *key))
            .collect();
        // Whatever is in Ignition's fragment came from a config, and goes when the config drops it.
        own.extend(
            user.ssh_keys.iter().filter(|key| is_fragment || missing.contains(key)).cloned(),
        );
        let counts = [(missing.len(), "missing"), (stale.len(), "no longer declared")];
        let differences: Vec<_> = counts
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();

        let is_to_mend = self.is_to_mend(resource, &path, &differences);
        if is_to_mend {
            self.hold_keys(user, own.clone(), None);
            self.ledger.save(self.state)?;
            lines.extend(missing.into_iter().map(String::as_str));
            let owned = |mode| Attributes { mode, user: uid, group: gid };
            let mut written: Vec<_> = tree::parents(&path)
                .take_while(|it| it.len() >= home.len())
                .map(String::from)
                .collect();
            written.retain(|folder| matches!(self.tree.look(folder), Ok(None)));
            for folder in written.iter().rev() {
                self.tree.reach(folder)?.make_directory(owned(0o700))?;
            }
            let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
            self.tree.reach(&path)?.write(text.as_bytes(), owned(0o600))?;
            written.push(path);
            self.relabel(written).await;
            if Path::new(GATHERER).exists() {
                program::output(GATHERER, &["-u", &user.name]).await?;
            }
        }
        own.retain(|key| is_wanted(key));
        self.hold_keys(user, own, Some(hash::of_json(&user.ssh_keys)));
        Ok(is_to_mend.then(|| differences.join(", ")))
    }

    fn hold_keys(
        &mut self,
        user: &User,
        keys: BTreeSet<String>,
        spec: Option<lariat_model::Digest>,
    ) {
        let held = self.ledger.users.entry(user.name.clone()).or_default();
        (held.keys, held.keys_spec) = (keys, spec);
    }
}
