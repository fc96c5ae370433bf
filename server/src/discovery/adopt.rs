//! Makes hosts of discovered machines, all or none, and installs them.

use std::collections::BTreeSet;

use lariat_model::{
    HostName,
    api::ProvisionRequest,
    discovery::{AdoptReply, AdoptRequest, Adopted},
    inventory::Host,
};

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
    let mut tx = app.store.write().await?;
    let hosts = adopt_in(app, &mut tx, Actor::Operator(operator), request).await?;
    if !request.dry_run {
        tx.commit().await?;
        app.announce_work();
    }
    Ok(AdoptReply { hosts })
}

pub(super) async fn adopt_in(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    request: &AdoptRequest,
) -> Result<Vec<Adopted>> {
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
        let keys = Host::new(request.group.clone(), machine.declared.spec.macs.clone());
        edit.declare.hosts.insert(name.clone(), Host { disk: request.disk.clone(), ..keys });
        taken.insert(name.clone());
        chosen.push((machine, name));
    }
    // The planner knows each by its MACs, as it does when a file declares them.
    inventory::edit_in(app, tx, actor, edit).await?;

    let (catalog, mut adopted) = (tx.catalog().await?, Vec::new());
    for (machine, name) in chosen {
        let status = inventory::view(&catalog, host_named(tx, &name).await?, app.now()).status;
        let build = ProvisionRequest { erase: request.erase, target: None };
        let provision = match request.install {
            true => Some(provision::install(app, tx, actor, &name, &build).await?),
            false => None,
        };
        adopted.push(Adopted {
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
    Ok(adopted)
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
