//! Makes hosts of discovered machines, all or none, and installs them.

use std::collections::BTreeSet;

use lariat_model::{
    HostName,
    access::Level,
    api::{HostStatus, ProvisionRequest},
    discovery::{AdoptReply, AdoptRequest, Adopted},
    inventory::Host,
};

use super::survey::owner_of_a_disk;
use crate::{
    App, Error, Result,
    access::Operator,
    app::{host_named, no_such_host},
    inventory::{self, Edit},
    provision,
    store::{HostRow, Tx},
    timeline::Actor,
};

pub async fn adopt(app: &App, operator: &Operator, request: &AdoptRequest) -> Result<AdoptReply> {
    operator.needs_site(Level::Operator)?;
    let mut tx = app.store.write().await?;
    let reply = adopt_in(app, &mut tx, Actor::Operator(operator), request).await?;
    if !request.dry_run {
        tx.commit().await?;
        app.announce_work();
    }
    Ok(reply)
}

pub(super) async fn adopt_in(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    request: &AdoptRequest,
) -> Result<AdoptReply> {
    if request.machines.is_empty() {
        return Err(Error::Invalid("`machines` is empty: name the machines to adopt".into()));
    }
    tx.lock_inventory().await?;
    let machines = tx.machines().await?;
    let mut taken: BTreeSet<HostName> =
        machines.iter().map(|it| it.declared.name.clone()).collect();
    let (mut edit, mut chosen) = (Edit::default(), Vec::<(&HostRow, HostName)>::new());
    for was in &request.machines {
        let machine =
            machines.iter().find(|it| it.declared.name == *was).ok_or_else(|| no_such_host(was))?;
        if chosen.iter().any(|(other, _)| other.id == machine.id) {
            return Err(Error::Invalid(format!("`machines` has {was} twice")));
        }
        let name = new_name(machine, request, &taken)
            .map_err(|why| Error::Conflict(format!("{was}: {why}")))?;
        let hardware = machine.discovered.as_ref().and_then(|seen| seen.hardware.as_ref());
        if let Some(owner) = hardware.and_then(|hardware| owner_of_a_disk(&machines, hardware))
            && request.install
            && request.erase
        {
            return Err(Error::Conflict(format!(
                "{was} has the disk that {owner} was installed on, so it is not erased: use \
                 `lariat host replace {owner}`, or delete {owner} first"
            )));
        }
        let keys = Host::new(request.group.clone(), machine.declared.spec.macs.clone());
        edit.declare.hosts.insert(name.clone(), Host { disk: request.disk.clone(), ..keys });
        taken.insert(name.clone());
        chosen.push((machine, name));
    }
    // The planner knows each by its MACs, as it does when a file declares them.
    inventory::edit_in(app, tx, actor, edit).await?;

    let (catalog, mut adopted, mut shown) = (tx.catalog().await?, Vec::new(), Vec::new());
    for (machine, name) in chosen {
        let status = inventory::view(&catalog, host_named(tx, &name).await?, app.now()).status;
        let build = ProvisionRequest { erase: request.erase, ..ProvisionRequest::default() };
        let provision = match request.install {
            true => Some(provision::install(app, tx, actor, &name, &build).await?),
            false => None,
        };
        let (image, addresses) = (status.effective.image.clone(), status.addresses.clone());
        shown.push((name.clone(), status.target.clone(), image, addresses, &machine.discovered));
        adopted.push(Adopted {
            warnings: warnings(machine, &status),
            was: machine.declared.name.clone(),
            name,
            disk: status.disk_to_write(),
            disks_in_use: machine
                .discovered
                .iter()
                .flat_map(|it| it.disks_in_use.clone())
                .collect(),
            sets_up_bmc: status.effective.bmc_setup.is_some(),
            addresses: status.addresses,
            provision,
        });
    }
    let target = inventory::etag(&shown);
    if request.target.as_ref().is_some_and(|confirmed| *confirmed != target) {
        let why = "a machine, its disks or the group has changed since you confirmed: look again";
        return Err(Error::Stale(why.into()));
    }
    Ok(AdoptReply { hosts: adopted, target })
}

fn warnings(machine: &HostRow, host: &HostStatus) -> Vec<String> {
    let Some(seen) = &machine.discovered else { return Vec::new() };
    let subnet = &seen.subnet;
    let has_left = machine.open_build().is_none();
    let warnings = [
        seen.note.clone(),
        has_left.then(|| "it is no longer in the live system, and may be in service".into()),
        (!host.addresses.contains_key(subnet)).then(|| {
            format!(
                "its group gives it no address in {subnet}, where it is plugged in, so DHCP will \
                 no longer answer it there"
            )
        }),
    ];
    warnings.into_iter().flatten().collect()
}

fn new_name(
    machine: &HostRow,
    request: &AdoptRequest,
    taken: &BTreeSet<HostName>,
) -> Result<HostName, String> {
    let seen = machine.discovered.as_ref().ok_or("it is a host already")?;
    let (hardware, &mac) = (seen.hardware.as_ref().zip(machine.declared.spec.macs.first()))
        .ok_or("it has not reported its hardware: wait for that, or declare it by its MAC")?;
    // It may keep the name that it has.
    request.name.name(mac, hardware, |name| *name != machine.declared.name && taken.contains(name))
}
