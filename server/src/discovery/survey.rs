//! Takes a discovered machine's word for what it is. None of it is trusted beyond its own record.

use lariat_model::{
    HostName, Mac,
    agent::Survey,
    discovery::{DiscoveryEvent, Sighting},
    event::Event,
    hardware::Hardware,
    identity::real_serial,
    inventory::Disk,
    lifecycle::Input,
    text,
};

use super::{former_host, rules};
use crate::{
    App, Result, facts,
    provision::{
        advance,
        credentials::{Agent, Caller, Intent, identify},
        failure,
    },
    store::{HostRow, Tx},
    timeline::{self, Actor},
};

/// As many as a host may declare.
const MOST_MACS: usize = 32;
const MOST_DISKS_LISTED: usize = 64;

pub(crate) async fn survey(app: &App, caller: Caller, survey: Survey) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let agent = identify(app, &mut tx, caller, Intent::Write).await?;
    let (Agent { host, credential }, mut build) = (&agent, agent.granted(app.now())?.clone());
    let mut input = Input::Surveyed(credential.attempt);
    let is_news = build.progress.advance(&input, app.now())? != build.progress;

    if let Some(seen) = host.discovered.as_ref().filter(|_| is_news) {
        let others = survey.identity.macs.iter().copied().filter(|&mac| mac != credential.mac);
        let macs: Vec<Mac> = [credential.mac].into_iter().chain(others).take(MOST_MACS).collect();
        match turned_away(&mut tx, &macs, credential.mac).await? {
            Some(failure) => input = failure,
            None => record(app, &mut tx, host, seen, macs, &survey).await?,
        }
    }
    advance(app, &mut tx, Actor::Agent, host, &mut build, &input).await?;
    tx.commit().await?;
    // Also after a repeat, which is what follows a crash between the two.
    rules::apply(app, host.id).await
}

/// Why the machine should not have been discovered, if it should not.
async fn turned_away(tx: &mut Tx, macs: &[Mac], booted: Mac) -> Result<Option<Input>> {
    for &mac in macs {
        if let Some(host) = tx.host_with_mac(mac).await?.filter(|it| it.discovered.is_none()) {
            let name = host.declared.name;
            let cause =
                format!("this is host {name}, which booted from a NIC that it does not declare");
            return Ok(Some(failure(cause, &format!("add {booted} to the `macs` of {name}"))));
        }
    }
    Ok(former_host(tx, macs).await?.map(|former| {
        let cause = format!("this was host {former}, whose addresses are still reserved for it");
        failure(cause, "if it is out of service, release them, delete this entry and restart it")
    }))
}

async fn record(
    app: &App,
    tx: &mut Tx,
    machine: &HostRow,
    seen: &Sighting,
    macs: Vec<Mac>,
    survey: &Survey,
) -> Result<()> {
    let mut declared = machine.declared.clone();
    declared.spec.macs.clear();
    for mac in macs {
        let is_free = tx.host_id_by_mac(mac).await?.is_none_or(|holder| holder == machine.id);
        if is_free && !declared.spec.macs.contains(&mac) {
            declared.spec.macs.push(mac);
        }
    }

    let hardware = facts::read(tx, machine.id).await?.hardware;
    let in_use = survey.disks_in_use.iter().take(MOST_DISKS_LISTED);
    let sighting = Sighting {
        note: swapped_board(tx, &hardware, &declared.spec.macs).await?,
        hardware: Some(hardware),
        disks_in_use: in_use.map(|disk| text::line(disk, 300)).collect(),
        ..seen.clone()
    };
    tx.save_discovered(Some(machine.id), &declared, &sighting, app.now()).await?;
    let surveyed = DiscoveryEvent::Surveyed { blank: sighting.disks_in_use.is_empty() };
    timeline::record(app, tx, Actor::Agent, machine.id, Event::Discovery(surveyed)).await
}

/// A host with a new board has new MACs, and looks like a new machine but for its disk.
async fn swapped_board(tx: &mut Tx, hardware: &Hardware, macs: &[Mac]) -> Result<Option<String>> {
    Ok(owner_of_a_disk(&tx.hosts().await?, hardware).map(|name| {
        let macs = macs.iter().map(|mac| format!(" --mac {mac}"));
        format!(
            "it has the disk that {name} was installed on: if that host's board was swapped, run \
             `lariat host replace {name}{}`",
            macs.collect::<String>()
        )
    }))
}

/// The host that was installed on one of these disks. A slot or a placeholder is on many machines.
pub(super) fn owner_of_a_disk<'a>(
    hosts: &'a [HostRow],
    hardware: &Hardware,
) -> Option<&'a HostName> {
    let is_here = |recorded: &Disk| {
        let serial = recorded.serial.as_deref().and_then(real_serial);
        (serial.is_some() || recorded.real_wwn().is_some())
            && hardware.disks.iter().any(|disk| recorded.is_found_again(disk))
    };
    let owner = hosts.iter().find(|host| host.record.disk.as_ref().is_some_and(is_here))?;
    Some(&owner.declared.name)
}
