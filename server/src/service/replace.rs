//! A board swap: the host takes the new MACs, and its installed system asks for network files that
//! name them.

use lariat_model::{
    HostName, Mac,
    event::Event,
    inventory::{Family, Host, Inventory, Nic},
    lifecycle::HostState,
    service::{NetworkFiles, NetworkRequest, ReplaceReply, ReplaceRequest, ServiceEvent},
    text,
};

use super::{Subject, admit};
use crate::{
    App, Error, Result,
    access::Operator,
    config::Renderer,
    inventory::{self, Edit, Renames},
    provision::{
        agent::expected_identity,
        credentials::{Caller, Intent},
    },
    store::{HostRow, Record},
    timeline::{self, Actor},
    upkeep,
};

/// The host keeps its addresses, its recorded disk, its certificate and its state.
pub async fn replace(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: ReplaceRequest,
) -> Result<ReplaceReply> {
    let (mut tx, actor) = (app.store.write().await?, Actor::Operator(operator));
    let Subject { host, view, .. } = Subject::lock(app, &mut tx, operator, name).await?;
    admit(&view, None, view.replace_obstacle())?;
    let spec = with_new_macs(&host, &request)?;
    let message = advice(&host, &spec, &request);

    let declare = Inventory { hosts: [(name.clone(), spec)].into(), ..Inventory::default() };
    let edit = Edit { declare, renames: Renames::Of(host.id), ..Edit::default() };
    inventory::edit_in(app, &mut tx, actor, edit).await?;
    tx.set_record(host.id, &Record { disk: host.record.disk, ..Record::default() }).await?;
    tx.forget_board(host.id).await?;
    let new_bmc = host.declared.bmc_url.is_some() && !request.keep_bmc;
    if let Some(account) = host.bmc_account.filter(|_| new_bmc) {
        tx.set_bmc_account(host.id, &account.for_a_new_bmc()).await?;
    }
    let old_macs = host.declared.spec.macs;
    let event = ServiceEvent::HardwareReplaced { old_macs, macs: request.macs, new_bmc };
    timeline::record(app, &mut tx, actor, host.id, Event::Service(event)).await?;
    tx.commit().await?;
    app.directory.doubt();
    Ok(ReplaceReply { message })
}

fn with_new_macs(host: &HostRow, request: &ReplaceRequest) -> Result<Host> {
    let (name, old) = (&host.declared.name, &host.declared.spec);
    let refuse = |why: &str| Err(Error::Invalid(format!("{name}: {why}")));
    let mut new = Host { macs: request.macs.clone(), ..old.clone() };

    match (request.bmc_mac, request.keep_bmc) {
        (Some(_), true) => return refuse("give --bmc-mac or --keep-bmc, and not both"),
        (Some(_), false) if host.declared.bmc_url.is_none() => {
            return refuse("it has no BMC: leave out --bmc-mac, or add `bmc` to the host first");
        }
        (Some(mac), false) => new.bmc.get_or_insert_default().mac = Some(mac),
        // The old board, wherever it goes, would still be given the BMC's address.
        (None, false) if old.bmc.as_ref().is_some_and(|bmc| bmc.mac.is_some()) => {
            return refuse("its BMC gets its address by MAC: give --bmc-mac, or --keep-bmc");
        }
        (None, _) => {}
    }

    let only_in = |macs: &[Mac], other: &[Mac]| -> Vec<Mac> {
        macs.iter().filter(|mac| !other.contains(mac)).copied().collect()
    };
    let (gone, added) = (only_in(&old.macs, &new.macs), only_in(&new.macs, &old.macs));
    for (link, ethernet) in new.network.iter_mut().flat_map(|network| &mut network.ethernets) {
        let Some(place) = gone.iter().position(|&mac| ethernet.nic == Nic::Mac(mac)) else {
            continue;
        };
        if gone.len() != added.len() {
            return refuse(&format!(
                "`network.ethernets.{link}` names {}, and it is not clear which NIC takes its \
                 place: give one new MAC for each that goes, or name the NIC by its position",
                gone[place]
            ));
        }
        ethernet.nic = Nic::Mac(added[place]);
    }
    Ok(new)
}

fn advice(host: &HostRow, new: &Host, request: &ReplaceRequest) -> String {
    let (name, old) = (&host.declared.name, &host.declared.spec);
    let mut advice = format!("{name} now has {}, and keeps its addresses.", text::list(&new.macs));
    let has_agent = host.built_from.as_ref().is_some_and(|image| image.family != Family::Custom);
    if old.macs != new.macs && has_agent {
        advice += " Boot it from its disk, and its agent moves the network to the new NICs; if it \
                   stays silent, see docs/servicing.md.";
    } else if old.macs != new.macs && host.state() == HostState::Built {
        advice += " Its system may have no agent, so look at its network settings yourself.";
    }
    if let Some(url) = host.declared.bmc_url.filter(|_| !request.keep_bmc) {
        advice += &match host.bmc_account.as_ref().filter(|account| account.is_proven()) {
            Some(_) => format!(
                " The new BMC has no login yet, and gets one when the machine is next provisioned; \
                 until then, give it {url} and a login yourself."
            ),
            None => format!(" The new BMC must answer at {url}, with the declared login."),
        };
    }
    let changed = [
        ("`macs`", old.macs != new.macs),
        ("`bmc.mac`", old.bmc != new.bmc),
        ("`network`", old.network != new.network),
    ];
    let keys = text::list(changed.iter().filter(|(_, is_changed)| *is_changed).map(|(key, _)| key));
    if !keys.is_empty() {
        advice += &format!(" Change {keys} in the inventory file, or the next apply undoes this.");
    }
    advice
}

/// For the host's own disk, and only in a machine that the host declares.
pub(crate) async fn network_files(
    app: &App,
    caller: Caller,
    NetworkRequest { identity, daemon, mac }: NetworkRequest,
) -> Result<NetworkFiles> {
    let mut tx = app.store.read().await?;
    let host = upkeep::installed(app, &mut tx, caller, Intent::Read).await?;
    if let Err(mismatch) = expected_identity(&host).admits(&identity) {
        let reason = format!(
            "{}; after a board swap, run `lariat host replace {}`",
            text::line(&mismatch.to_string(), 300),
            host.declared.name
        );
        let event =
            ServiceEvent::NetworkFilesRefused { from: caller.address, reason: reason.clone() };
        timeline::note(app, Actor::Agent, host.id, Event::Service(event));
        return Err(Error::Conflict(reason));
    }
    let usable = host.declared.spec.macs.iter().copied().filter(|it| identity.macs.contains(it));
    let mac = usable.min_by_key(|&it| Some(it) != mac);
    let files = Renderer::new(app, &tx.catalog().await?, &host, mac).network_files(daemon)?;
    Ok(NetworkFiles { files })
}
