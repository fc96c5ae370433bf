//! What Ignition did, and what only it can do.

use anyhow::Result;
use lariat_model::{
    agent::files,
    hash,
    report::Status,
    revision::{Bytes, Form, Revision, Seed, Setting},
};

use super::{
    Pass, accounts,
    content::Content,
    ledger::{HeldNode, HeldUnit, HeldUser, Ledger, Original, Shelf},
    nodes,
    passwd::Account,
    sources,
    tally::Resource,
    units,
};
use crate::{state::State, sysfs};

/// Those that Fedora CoreOS or Flatcar puts `core` in.
const CORE_GROUPS: [&str; 6] = ["adm", "docker", "portage", "sudo", "systemd-journal", "wheel"];

/// Takes over from Ignition, as if the agent had applied the bootstrap roles itself. Their units
/// are then not restarted, and what they made is removed with them.
pub(super) async fn take_over(state: &State, ledger: &mut Ledger) -> Result<()> {
    let Some(Seed { parts, made }) = state.read_json(files::SEED)? else { return Ok(()) };
    let id = hash::of_json(&parts);
    let revision = Revision { id: Some(id), parts, ..Revision::default() };
    // A reinstall may have kept /var, with the ledger of a system that is gone.
    *ledger = Ledger { applied: Some(id), ..Ledger::default() };
    for part in &revision.parts {
        ledger.unproven.insert(part.role.clone());
        ledger.installed.extend(part.first_boot.iter().map(|done| done.digest));
        for node in &part.nodes {
            let appended = match &node.form {
                Form::Appended(all) if !all.is_empty() => {
                    sources::content(state, all).and_then(Content::into_bytes).ok().map(Bytes)
                }
                _ => None,
            };
            let held = HeldNode {
                role: part.role.clone(),
                original: if made.contains(&node.path) {
                    Original::Absent
                } else {
                    Original::Unknown
                },
                // Ignition may have done less, as with setuid. To make up for that is no drift.
                spec: None,
                secret: node.secret,
                appended,
                is_whole: !matches!(node.form, Form::Appended(_)),
                declared: nodes::declared(node),
                as_folder: None,
            };
            ledger.nodes.insert(node.path.clone(), held);
        }
    }
    for (name, (role, unit)) in units::wanted(&revision) {
        // Nobody knows how the image had a unit of its own, so that is left as the role has it.
        let is_own =
            unit.file.as_ref().is_some_and(|file| made.contains(file)) && !units::is_vendors(&name);
        let was_on = !is_own && unit.enabled == Some(true);
        let held = HeldUnit { role, was_enabled: was_on, was_active: was_on, unit };
        ledger.units.insert(name, held);
    }
    for (name, (role, user)) in accounts::users(&revision) {
        // The image has `core` and its system users.
        let made = name != "core"
            && Account::find(&name).await?.is_some_and(|it| (1_000..60_000).contains(&it.uid));
        let keys = user.ssh_keys.into_iter().collect();
        let is_added = |group: &String| name != "core" || !CORE_GROUPS.contains(&group.as_str());
        let groups = user.groups.into_iter().filter(is_added).collect();
        let has_password = user.settings.contains_key(&Setting::Password);
        let originals = has_password.then(|| (Setting::Password, "*".into())).into_iter().collect();
        ledger
            .users
            .insert(name, HeldUser { role, made, keys, groups, originals, ..HeldUser::default() });
    }
    state.write_json(&Shelf::Revisions.file(id), &revision)?;
    ledger.save(state)?;
    state.remove(files::SEED)
}

impl Pass<'_> {
    /// Says what the revision has that the node lacks, and that the agent must not do.
    pub(super) fn left_to_ignition(&mut self, revision: &Revision) {
        let line = sysfs::read(self.state.path("/proc/cmdline")).unwrap_or_default();
        for part in &revision.parts {
            let reinstall = match part.is_bootstrap {
                true => "a reinstall",
                false => "`stage: bootstrap` on its role, and a reinstall",
            };
            for done in &part.first_boot {
                let resource = Resource::new(&part.role, "", &done.what, false);
                match self.ledger.installed.contains(&done.digest) {
                    true => self.tally.ok(),
                    false => self.tally.add(
                        resource.item(Status::Skipped, format!("not done: it needs {reinstall}")),
                    ),
                }
            }
            for (argument, &is_wanted) in &part.kernel_args {
                let resource = Resource::new(&part.role, "kernel argument", argument, false);
                if format!(" {line} ").contains(&format!(" {argument} ")) == is_wanted {
                    self.tally.ok();
                } else {
                    let verb = if is_wanted { "add" } else { "remove" };
                    let why = format!(
                        "not done: {verb} it by hand and reboot, or else it needs {reinstall}"
                    );
                    self.tally.add(resource.item(Status::Skipped, why));
                }
            }
        }
    }
}
