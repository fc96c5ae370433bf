//! Decides whether a machine that asks for its boot script is to be discovered.

use std::net::IpAddr;

use jiff::SignedDuration;
use lariat_model::{
    Mac, Name,
    discovery::{self, DiscoveryEvent, Sighting},
    event::Event,
    inventory::Architecture,
    lifecycle::{Build, Grant, Input, Outcome, Step},
};

use super::former_host;
use crate::{
    App, Result,
    config::{self, Renderer},
    provision::{self, advance, boot, failure},
    store::{Catalog, Declared, HostRow, Terms, Tx},
    timeline::{self, Actor},
};

/// Beyond it, a new machine takes the place of one that has been silent for [`SILENT_FOR`].
const MOST_DISCOVERED: i64 = 1_000;
const SILENT_FOR: SignedDuration = SignedDuration::from_hours(24);
/// The wait after the server could not prepare the image.
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// The script for any machine. `arch` is iPXE's `${buildarch}`, if the URL had it.
pub(crate) async fn script(
    app: &App,
    mac: Mac,
    arch: Option<&str>,
    from: IpAddr,
) -> Result<String> {
    let mut tx = app.store.read().await?;
    let mut machine = tx.host_with_mac(mac).await?;
    if let Some(host) = machine.take_if(|machine| machine.discovered.is_none()) {
        drop(tx);
        end_discovery(app, &host).await?;
        return boot::script(app, mac, arch, from).await;
    }
    let catalog = tx.catalog().await?;
    let is_welcome = welcoming_subnet(app, &mut tx, &catalog, mac, from).await?.is_some();
    drop(tx);

    if is_welcome && machine.as_ref().is_none_or(|machine| needs_grant(app, machine)) {
        machine = grant(app, mac, arch, from).await?;
    }
    match machine.filter(|_| is_welcome) {
        None => config::hostless_script(app, "disk.ipxe", from),
        Some(machine) if machine.open_build().is_some_and(|it| it.progress.step == Step::Image) => {
            Renderer::new(app, &catalog, &machine, Some(mac)).wait_script()
        }
        Some(_) => boot::script(app, mac, arch, from).await,
    }
}

/// An adopted machine that restarts has left the live system that it was discovered in.
async fn end_discovery(app: &App, host: &HostRow) -> Result<()> {
    let discovery = |host: &HostRow| {
        host.open_build().filter(|it| it.progress.grant == Grant::Discover).cloned()
    };
    if discovery(host).is_none() {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    if let Some(host) = tx.lock_host(host.id).await?
        && let Some(mut build) = discovery(&host)
    {
        advance(app, &mut tx, Actor::Machine, &host, &mut build, &Input::Left).await?;
    }
    Ok(tx.commit().await?)
}

/// The lease shows that the machine is on that subnet, and keeps a client elsewhere from making
/// machines up.
async fn welcoming_subnet(
    app: &App,
    tx: &mut Tx,
    catalog: &Catalog,
    mac: Mac,
    from: IpAddr,
) -> Result<Option<Name>> {
    let mut discovering = catalog.subnets.iter().filter(|(_, subnet)| subnet.discovery().is_some());
    let Some((name, _)) = discovering.find(|(_, subnet)| subnet.is_in_pool(from)) else {
        return Ok(None);
    };
    if !tx.has_pool_lease(mac, from, app.now()).await? {
        return Ok(None);
    }
    if let Some(former) = former_host(tx, &[mac]).await? {
        tracing::info!(%mac, "not discovered: it was host {former}, whose addresses are still reserved");
        return Ok(None);
    }
    Ok(Some(name.clone()))
}

/// A machine that was turned away, or that cannot boot the live system, is left to its disk.
fn needs_grant(app: &App, machine: &HostRow) -> bool {
    let Some(build) = &machine.build else { return true };
    let Build { step, outcome, timed_out, closed_at, .. } = build.progress;
    match outcome {
        None => step == Step::Waiting,
        Some(Outcome::Failed) if step == Step::Image => {
            closed_at.is_some_and(|at| app.now().duration_since(at) > RETRY_AFTER)
        }
        Some(Outcome::Failed) => timed_out,
        Some(Outcome::Cancelled) => false,
        Some(Outcome::Done | Outcome::Built) => true,
    }
}

/// Gives the machine as it then is, or none if there is no room for it.
async fn grant(app: &App, mac: Mac, arch: Option<&str>, from: IpAddr) -> Result<Option<HostRow>> {
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let (catalog, known) = (tx.catalog().await?, tx.host_with_mac(mac).await?);
    if known.as_ref().is_some_and(|known| known.discovered.is_none() || !needs_grant(app, known)) {
        return Ok(known);
    }
    let Some(subnet) = welcoming_subnet(app, &mut tx, &catalog, mac, from).await? else {
        return Ok(None);
    };
    let Some(Ok((name, image))) = catalog.discovery(&subnet).map(|it| it.image(&catalog.images))
    else {
        return Ok(None);
    };
    let Some(machine) = record(app, &mut tx, known, subnet, mac, from).await? else {
        return Ok(None);
    };

    let hung = machine.build.as_ref().filter(|earlier| earlier.progress.timed_out);
    let boots_in_vain = hung.map_or(0, |earlier| earlier.progress.attempts);

    let architecture = arch.and_then(Architecture::from_ipxe).unwrap_or_default();
    let terms = Terms::new(name, image, architecture);
    provision::open(app, &mut tx, Actor::Machine, &machine, Grant::Discover, terms).await?;
    let Some(machine) = tx.host(machine.id).await? else { return Ok(None) };
    let Some(mut build) = machine.build.clone() else { return Ok(None) };
    // They count on, so that a machine whose live system always hangs gets back to its disk.
    build.progress.attempts = boots_in_vain;
    tx.save_build(&build).await?;
    if !image.architectures().contains(&architecture) {
        let cause = format!("the machine is {architecture}, and image {name} is not");
        let failed =
            failure(cause, "give the subnet's `discovery` an image for it, then restart it");
        advance(app, &mut tx, Actor::Server, &machine, &mut build, &failed).await?;
    }
    let machine = tx.host(machine.id).await?;
    tx.commit().await?;
    app.announce_work();
    Ok(machine)
}

/// Forgets what the machine said in an earlier boot: its disks may have been written since.
async fn record(
    app: &App,
    tx: &mut Tx,
    known: Option<HostRow>,
    subnet: Name,
    mac: Mac,
    address: IpAddr,
) -> Result<Option<HostRow>> {
    let now = app.now();
    let (id, first_seen, declared) = match known {
        Some(known) => (Some(known.id), known.created_at, known.declared),
        None => {
            let (name, spec) = discovery::stand_in(mac)?;
            if tx.host_id_by_name(&name).await?.is_some() {
                tracing::warn!(%mac, "not discovered: another machine is named {name}; rename or delete that");
                return Ok(None);
            }
            if tx.count_discovered().await? >= MOST_DISCOVERED
                && !tx.evict_discovered(now - SILENT_FOR).await?
            {
                tracing::warn!(%mac, "not discovered: {MOST_DISCOVERED} machines are waiting; adopt or delete some");
                return Ok(None);
            }
            let addresses = Default::default();
            (None, now, Declared { name, spec, bmc_url: None, bmc_password: None, addresses })
        }
    };
    let event = Event::Discovery(DiscoveryEvent::Discovered { subnet: subnet.clone(), address });
    let sighting = Sighting {
        subnet,
        address,
        first_seen,
        hardware: None,
        disks_in_use: Vec::new(),
        note: None,
    };
    let id = tx.save_discovered(id, &declared, &sighting, now).await?;
    timeline::record(app, tx, Actor::Machine, id, event).await?;

    let Some(machine) = tx.lock_host(id).await? else { return Ok(None) };
    if let Some(mut earlier) = machine.open_build().cloned() {
        advance(app, tx, Actor::Machine, &machine, &mut earlier, &Input::Left).await?;
    }
    Ok(tx.host(id).await?)
}
