//! Who may make an edit. See docs/access.md.

use std::collections::HashMap;

use lariat_model::{
    HostName, Secret,
    access::Level,
    api::Action,
    inventory::{Group, Host, Inventory, Kind},
};

use super::{
    Edit,
    plan::Plan,
    world::{Known, World},
};
use crate::{Error, Result, access::Operator};

/// What an edit names, whether or not it would change that: a refusal or a "no changes" would tell
/// of what the operator may not see.
pub(super) fn to_try(operator: &Operator, world: &World, edit: &Edit) -> Result<()> {
    if operator.access().is_sitewide(Level::Admin) {
        return Ok(());
    }
    let Inventory {
        version: _,
        domain,
        params,
        subnets,
        images,
        artifacts,
        roles,
        secrets,
        groups,
        hosts,
    } = &edit.declare;
    let counts =
        [params.len(), subnets.len(), images.len(), artifacts.len(), roles.len(), secrets.len()];
    if domain.is_some()
        || counts != [0; 6]
        || edit.delete.as_ref().is_some_and(|it| it.0 != Kind::Host)
    {
        return operator.needs_site(Level::Admin);
    }
    for (name, group) in groups {
        operator.needs_group(Level::Admin, name)?;
        let reach = |group: &Group| (group.roles.clone(), group.subnets.clone());
        same_reach(operator, world.catalog.groups.get(name).map(reach) == Some(reach(group)))?;
    }
    hosts.values().try_for_each(|host| operator.needs_group(Level::Operator, &host.group))?;
    for old in world.hosts.iter().chain(&world.discovered) {
        let (name, deleted) = (&old.declared.name, edit.delete.as_ref().map(|it| it.1.as_str()));
        if hosts.contains_key(name) || deleted == Some(name.as_str()) {
            may_edit(operator, old)?;
        }
    }
    Ok(())
}

/// The hosts that an edit gives a BMC password for.
pub(super) fn with_passwords(edit: &Edit) -> Vec<HostName> {
    let is_given = |host: &Host| {
        matches!(host.bmc.as_ref().map(|it| &it.password), Some(Some(Secret::Plain(_))))
    };
    edit.declare
        .hosts
        .iter()
        .filter(|(_, host)| is_given(host))
        .map(|(name, _)| name.clone())
        .collect()
}

/// What it comes to: a rename, an adoption and a prune reach hosts that it does not name.
pub(super) fn to_do(
    operator: &Operator,
    world: &World,
    plan: &Plan,
    with_passwords: &[HostName],
) -> Result<()> {
    if operator.access().is_sitewide(Level::Admin) {
        return Ok(());
    }
    if plan
        .catalog_changes
        .iter()
        .any(|it| it.kind != Kind::Group.as_str() || it.action != Action::Changed)
    {
        return operator.needs_site(Level::Admin);
    }
    let known: HashMap<_, &Known> =
        world.hosts.iter().chain(&world.discovered).map(|it| (it.id, it)).collect();
    for write in &plan.hosts {
        let old = write.id.and_then(|id| known.get(&id));
        old.map_or(Ok(()), |old| may_edit(operator, old))?;
        let has_made_login = old.is_some_and(|old| old.has_made_login);
        let (old, Some(new)) = (old.map(|old| &old.declared), &write.declared) else { continue };
        let reach = |host: &Host| (host.roles.clone(), host.subnets.clone());
        same_reach(
            operator,
            old.map(|old| reach(&old.spec)).unwrap_or_default() == reach(&new.spec),
        )?;
        let Some(old) = old else { continue };
        // With other MACs it would protect another machine, and leave its own free.
        let is_same_machine = (&old.spec.macs, old.bmc_url) == (&new.spec.macs, new.bmc_url);
        if old.spec.protected && !(new.spec.protected && is_same_machine) {
            operator.needs(Level::Admin)?;
        }
        // Otherwise the password could be had by pointing the host at a BMC of one's own.
        let place = |host: &Host| host.bmc.as_ref().and_then(|bmc| bmc.fingerprint);
        let is_moved = (old.bmc_url, place(&old.spec)) != (new.bmc_url, place(&new.spec));
        if is_moved && has_made_login {
            let why = "the BMC password that Lariat made would follow it to another BMC";
            return Err(Error::Forbidden(format!(
                "host {}: {why}: ask an admin of the site",
                new.name
            )));
        }
        if is_moved
            && new.bmc_password.is_some()
            && with_passwords.binary_search(&new.name).is_err()
        {
            let why =
                "a stored `bmc.password` does not follow the host to another BMC: give it again";
            return Err(Error::Forbidden(format!("host {}: {why}", new.name)));
        }
    }
    Ok(())
}

fn may_edit(operator: &Operator, host: &Known) -> Result<()> {
    operator.needs_machine(Level::Operator, host.state, &host.declared.spec.group)
}

fn same_reach(operator: &Operator, is_same: bool) -> Result<()> {
    let why = "`roles` and `subnets` decide which secrets and networks a machine gets";
    let refusal = |error| Error::Forbidden(format!("{why}, so {error}"));
    if is_same { Ok(()) } else { operator.needs_site(Level::Admin).map_err(refusal) }
}
