//! Users and groups.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use lariat_model::{
    hash,
    inventory::DriftAction,
    report::Status,
    revision::{Group, Revision, Setting, User},
};

use super::{
    Pass,
    passwd::{Account, getent, id_of, mend, set_password},
    tally::Resource,
};
use crate::program;

/// By name, each with the first role that has it.
pub(super) fn users(revision: &Revision) -> BTreeMap<String, (String, User)> {
    let mut all = BTreeMap::new();
    for part in &revision.parts {
        for user in &part.users {
            let (role, merged) =
                all.entry(user.name.clone()).or_insert_with(|| (part.role.clone(), user.clone()));
            if merged.optional && !user.optional {
                (*role, merged.optional) = (part.role.clone(), false);
            }
            merged.absent |= user.absent;
            merged.settings.extend(user.settings.clone());
            let lists = [
                (&mut merged.flags, &user.flags),
                (&mut merged.groups, &user.groups),
                (&mut merged.ssh_keys, &user.ssh_keys),
            ];
            for (list, more) in lists {
                let new: Vec<_> =
                    more.iter().filter(|item| !list.contains(item)).cloned().collect();
                list.extend(new);
            }
        }
    }
    all
}

/// Of all but its keys, which are another resource.
pub(super) fn spec(user: &User) -> lariat_model::Digest {
    hash::of_json(&(&user.settings, &user.groups))
}

impl Pass<'_> {
    /// Adds and changes. Nothing is deleted until the revision has passed its trial, as a user
    /// that was made again could have another number.
    pub(super) async fn accounts(&mut self, revision: &Revision) {
        for part in &revision.parts {
            for group in part.groups.iter().filter(|group| !group.absent) {
                let is_drift = self
                    .ledger
                    .groups
                    .get(&group.name)
                    .is_some_and(|it| it.1 == Some(hash::of_json(group)));
                let resource = Resource::new(&part.role, "group", &group.name, is_drift);
                let done = self.group(group, &resource).await;
                self.count(&resource, done);
            }
        }
        let mut all = users(revision);
        for (name, held) in self.ledger.users.iter().filter(|(_, held)| !held.made) {
            let bare = || User { name: name.clone(), optional: true, ..User::default() };
            all.entry(name.clone()).or_insert_with(|| (held.role.clone(), bare()));
        }
        for (role, user) in all.into_values().filter(|(_, user)| !user.absent) {
            let is_drift =
                self.ledger.users.get(&user.name).is_some_and(|it| it.spec == Some(spec(&user)));
            let resource = Resource::new(&role, "user", &user.name, is_drift);
            let done = self.user(&user, &resource).await;
            self.count(&resource, done);
            self.ssh_keys(&role, &user).await;
        }
    }

    /// None is for a resource that has been counted already.
    pub(super) fn count(&mut self, resource: &Resource, done: Result<Option<String>>) {
        if let Some(done) = done.transpose() {
            self.tally.done(resource, done, None);
        }
    }

    /// Whether to go on and mend these differences. If not, the resource has been counted.
    pub(super) fn is_to_mend(
        &mut self,
        resource: &Resource,
        path: &str,
        differences: &[String],
    ) -> bool {
        match self.on_drift(path) {
            _ if differences.is_empty() => self.tally.ok(),
            None if resource.drift => self.tally.ignored(),
            Some(DriftAction::Report) if resource.drift => {
                self.tally.add(resource.item(Status::Skipped, differences.join("; ")));
            }
            _ => return true,
        }
        false
    }

    async fn group(&mut self, group: &Group, resource: &Resource) -> Result<Option<String>> {
        let (name, gid) = (group.name.as_str(), id_of("group", &group.name).await?);
        let mut differences = Vec::from_iter(gid.is_none().then(|| "was missing".to_owned()));
        let other_gid = gid.zip(group.gid).filter(|(found, wanted)| found != wanted);
        differences.extend(other_gid.map(|(found, _)| format!("had gid {found}")));
        let is_own = self.ledger.groups.get(name).is_some_and(|(made, _)| *made);
        if let Some((found, _)) = other_gid.filter(|_| !is_own) {
            bail!(
                "it has gid {found}, which files on the node may have too: drop `gid`, or give that"
            );
        }
        let mut password = group.password_hash.as_ref();
        if password.is_some()
            && getent("gshadow", name).await?.is_some_and(|it| it.get(1) == password)
        {
            password = None;
        }
        differences
            .extend(password.filter(|_| gid.is_some()).map(|_| "had another password".into()));

        self.ledger.groups.entry(name.into()).or_insert((gid.is_none(), None));
        let is_to_mend = self.is_to_mend(resource, "/etc/group", &differences);
        if is_to_mend {
            self.ledger.save(self.state)?;
            if gid.is_none() || other_gid.is_some() {
                let mut command =
                    program::command(if gid.is_none() { "groupadd" } else { "groupmod" });
                command.args(group.gid.iter().flat_map(|gid| ["--gid".into(), gid.to_string()]));
                command.args((group.system && gid.is_none()).then_some("--system"));
                program::output_of(command.args(["--", name])).await?;
            }
            if let Some(hash) = password {
                set_password("chgpasswd", name, hash).await?;
            }
        }
        self.ledger.groups.entry(name.into()).or_default().1 = Some(hash::of_json(group));
        Ok(is_to_mend.then(|| differences.join("; ")))
    }

    async fn user(&mut self, user: &User, resource: &Resource) -> Result<Option<String>> {
        let (name, account) = (user.name.as_str(), Account::find(&user.name).await?);
        if account.is_none() && user.optional {
            return Ok(None);
        }
        let mut held = self.ledger.users.get(name).cloned().unwrap_or_default();
        held.made |= account.is_none() && held.spec.is_none();
        held.role.clone_from(&resource.role);
        let mut wanted = held.originals.clone();
        wanted.extend(user.settings.clone());
        if let Some(group) = wanted.get_mut(&Setting::PrimaryGroup) {
            *group = id_of("group", group)
                .await?
                .with_context(|| format!("the node has no group {group}"))?
                .to_string();
        }

        let (mut differences, mut member_of) = (Vec::new(), BTreeSet::new());
        if let Some(account) = &account {
            for (setting, value) in wanted.clone() {
                let found = account.setting(name, setting).await?;
                if found == value {
                    wanted.remove(&setting);
                } else {
                    held.originals.entry(setting).or_insert(found);
                    differences.push(format!("had another {setting}"));
                }
            }
            if !user.groups.is_empty() || !held.groups.is_empty() {
                let names = program::output("id", &["--name", "--groups", "--", name]).await?;
                member_of.extend(names.split_whitespace().map(String::from));
            }
        } else {
            differences.push("was missing".into());
            held.originals.insert(Setting::Password, "*".into());
        }
        let joins: Vec<_> =
            user.groups.iter().filter(|group| !member_of.contains(*group)).cloned().collect();
        let leaves =
            held.groups.iter().filter(|it| !user.groups.contains(it) && member_of.contains(*it));
        let leaves: Vec<_> = leaves.cloned().collect();
        differences.extend(
            joins.iter().filter(|_| account.is_some()).map(|it| format!("was not in group {it}")),
        );
        differences.extend(leaves.iter().map(|group| format!("was in group {group}")));

        let is_to_mend = self.is_to_mend(resource, "/etc/passwd", &differences);
        if is_to_mend {
            held.groups.extend(joins.iter().cloned());
            held.spec = None;
            self.ledger.users.insert(name.into(), held.clone());
            self.ledger.save(self.state)?;
            mend(user, account.is_some(), wanted, &joins, &leaves).await?;
        }
        held.originals.retain(|setting, _| user.settings.contains_key(setting));
        held.groups.retain(|group| user.groups.contains(group));
        held.spec = Some(spec(user));
        self.ledger.users.insert(name.into(), held);
        Ok(is_to_mend.then(|| differences.join("; ")))
    }

    /// Those that should not exist, and those that the agent made and no role has. Homes stay.
    pub(super) async fn delete_accounts(&mut self, revision: &Revision) {
        let users = users(revision);
        let unwanted =
            users.iter().filter(|(_, (_, user))| user.absent).map(|(name, (role, _))| (name, role));
        let left =
            self.ledger.users.iter().filter(|(name, held)| held.made && !users.contains_key(*name));
        let mut doomed: Vec<_> = (unwanted.chain(left.map(|(name, held)| (name, &held.role))))
            .map(|(name, role)| ("passwd", Resource::new(role, "user", name, false), name.clone()))
            .collect();
        let groups = revision
            .parts
            .iter()
            .flat_map(|part| part.groups.iter().map(|it| (&it.name, it.absent)));
        let groups: BTreeMap<&String, bool> = groups.collect();
        let left = self
            .ledger
            .groups
            .iter()
            .filter(|(name, (made, _))| *made && !groups.contains_key(name));
        for name in groups
            .iter()
            .filter(|(_, absent)| **absent)
            .map(|(name, _)| *name)
            .chain(left.map(|it| it.0))
        {
            doomed.push(("group", Resource::new("", "group", name, false), name.clone()));
        }

        self.ledger
            .users
            .retain(|name, held| users.contains_key(name) || held.made || !held.keys.is_empty());
        self.ledger.groups.retain(|name, (made, _)| groups.contains_key(name) || *made);
        for (database, resource, name) in doomed {
            let is_user = database == "passwd";
            let done = async {
                if getent(database, &name).await?.is_none() {
                    return Ok(None);
                }
                if is_user {
                    // It may still be logged in, which keeps it from being deleted.
                    self.ssh_keys(&resource.role, &User { name: name.clone(), ..User::default() })
                        .await;
                }
                program::output(if is_user { "userdel" } else { "groupdel" }, &["--", &name])
                    .await?;
                Ok(Some("deleted".to_owned()))
            };
            let done = done.await;
            match done {
                Ok(_) if is_user => _ = self.ledger.users.remove(&name),
                Ok(_) => _ = self.ledger.groups.remove(&name),
                Err(_) => {}
            }
            self.count(&resource, done);
        }
    }
}
