//! Opens a grant: to install, or to boot the live system for something else.

use std::collections::BTreeMap;

use lariat_model::{
    HostName, Name,
    access::Level,
    api::{HostView, ProvisionReply, ProvisionRequest},
    event::Event,
    inventory::{Family, Purpose},
    lifecycle::{Build, Grant, Input, Step},
    text,
};

use super::{advance, agent::is_listening, architecture};
use crate::{
    App, Error, Result,
    access::Operator,
    app::{lock_host_named, no_such_host},
    config::Renderer,
    directory, images, inventory, quorum, roles, servers,
    store::{BuildRow, Catalog, HostRow, Terms, Tx},
    timeline::{self, Actor},
};

/// Opens a build. After a failure, this is also how one is tried again.
pub async fn start(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: ProvisionRequest,
) -> Result<ProvisionReply> {
    let mut tx = app.store.write().await?;
    let reply = install(app, &mut tx, Actor::Operator(operator), name, &request).await?;
    tx.commit().await?;
    app.announce_work();
    Ok(reply)
}

/// Opens a build on each, or on none.
pub async fn start_many(
    app: &App,
    operator: &Operator,
    requests: &[(HostName, ProvisionRequest)],
) -> Result<()> {
    operator.needs(Level::Operator)?;
    let (mut tx, mut by_id) = (app.store.write().await?, BTreeMap::new());
    tx.lock_inventory().await?;
    for asked @ (name, _) in requests {
        by_id.insert(tx.host_id_by_name(name).await?.ok_or_else(|| no_such_host(name))?, asked);
    }
    for (name, request) in by_id.into_values() {
        install(app, &mut tx, Actor::Operator(operator), name, request).await?;
    }
    tx.commit().await?;
    app.announce_work();
    Ok(())
}

/// As [`start`], in the caller's transaction.
pub(crate) async fn install(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    name: &HostName,
    request: &ProvisionRequest,
) -> Result<ProvisionReply> {
    // An edit that is under way must either come first or see this build.
    tx.lock_inventory().await?;
    let host = match actor {
        Actor::Operator(operator) => operator.lock_host(tx, name).await?,
        _ => lock_host_named(tx, name).await?,
    };
    let catalog = tx.catalog().await?;
    let view = inventory::view(&catalog, host.clone(), app.now());
    if let Some(why) = view.changed_since(request.target.as_deref()) {
        return Err(Error::Stale(format!("{name} {why}")));
    }
    if let Some(why) = view.obstacle(request.erase) {
        return Err(Error::Conflict(format!("{name} {why}")));
    }
    let other_disks = view.status.config.other_disks.clone();
    let terms = Terms { erase: request.erase, other_disks, ..terms(&catalog, &view, None)? };
    if terms.image.family != Family::Custom
        && let Err((error, false)) = roles::first_boot(app, tx, &host).await?
    {
        return Err(Error::Conflict(format!("{name}: {error}")));
    }
    quorum::admit(app, tx, actor, &host, request.override_quorum).await?;
    let mut reply = open(app, tx, actor, &host, Grant::Install, terms).await?;
    if host.config.wanted != host.config.target {
        reply.message += " A change to its roles is held back, but its bootstrap roles are installed \
                          as the inventory now has them.";
    }
    Ok(reply)
}

/// The terms for a live system with the agent in it: of `image`, or else of the host's own.
pub(crate) fn live_terms(
    catalog: &Catalog,
    host: &HostView,
    image: Option<&Name>,
) -> Result<Terms> {
    let terms = terms(catalog, host, image)?;
    if terms.image.family == Family::Custom {
        return Err(Error::Conflict(format!(
            "image {} is a custom installer, which has no live system: give --image, with a \
             Fedora CoreOS or Flatcar image",
            terms.image_name
        )));
    }
    Ok(terms)
}

fn terms(catalog: &Catalog, host: &HostView, image: Option<&Name>) -> Result<Terms> {
    let Some(name) = image.or(host.status.effective.image.as_ref()) else {
        let why = "has no image: set `image` on the host or on its group";
        return Err(Error::Conflict(format!("{} {why}", host.name)));
    };
    let image = catalog.images.get(name);
    let image = image.ok_or_else(|| Error::Invalid(format!("there is no image named {name}")))?;
    let architecture = host.status.architecture().unwrap_or_default();
    if !image.architectures().contains(&architecture) {
        return Err(Error::Conflict(format!(
            "{} is taken to be {architecture}, and image {name} is for {}: {}, or set \
             `architecture` on the host",
            host.name,
            text::list(image.architectures()),
            architecture::remedy_for_image(name, image, architecture),
        )));
    }
    Ok(Terms::new(name, image, architecture))
}

/// The caller has locked the inventory and the host, and found no obstacle. Once it has committed,
/// it calls [`App::announce_work`].
pub(crate) async fn open(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    grant: Grant,
    mut terms: Terms,
) -> Result<ProvisionReply> {
    let (name, catalog, now) = (&host.declared.name, tx.catalog().await?, app.now());
    let release =
        images::present_release(app, &terms.image, terms.architecture, &tx.holdings().await?);
    let (image, has_bmc) = (terms.image_name.clone(), host.has_bmc_login());
    let waiting = waiting_live_system(app, tx, host).await?;
    // A BMC that has neither booted this machine nor been set up from it may be another's, and
    // would have no GUID on record to show it.
    let is_bmc_sure = !has_bmc
        || host.record.bmc_guid.is_some()
        || catalog.effective(&host.declared.spec).bmc_setup.is_some();
    // coreos-installer writes the release that the live system is, so that must be the one wanted.
    let in_place = waiting.filter(|live| {
        grant == Grant::Install
            && is_bmc_sure
            && (live.terms.image.family, &live.terms.release) == (terms.image.family, &release)
    });

    let mut message;
    let build = if let Some(live) = in_place {
        let Terms { release, agent, spare, .. } = live.terms.clone();
        let terms = Terms { release, agent, spare, ..terms.clone() };
        let progress = live.progress.turn_to_install(now)?;
        tx.save_build(&BuildRow { progress: progress.clone(), terms, ..live.clone() }).await?;
        message = format!("{name} is building, in the live system that it is waiting in.");
        progress
    } else {
        if let Some(mut discovery) = host.open_build().cloned() {
            advance(app, tx, actor, host, &mut discovery, &Input::Left).await?;
        }
        terms.restarts_live = waiting.is_some() && !has_bmc;
        let agentless = terms.image.family == Family::Custom;
        let build = Build { grant, agentless, ..Build::open(host.state_as_host(), has_bmc, now) };
        tx.add_build(host.id, &build, &terms).await?;
        message = format!("{name} is {}.", build.host_state());
        let wanted = (&image, &terms.image);
        if release.is_none()
            && images::request_missing(app, tx, actor, wanted, terms.architecture).await?
        {
            let noun = grant.noun();
            message += &format!(
                " Image {image} is missing, so its pull has started; the {noun} waits for it."
            );
        }
        message += &advice(app, &catalog, host, &build, &terms);
        build
    };

    // As it is with this build, whose terms a template may ask about. A mistake undoes it all.
    let host = lock_host_named(tx, name).await?;
    Renderer::new(app, &catalog, &host, None).rehearse()?;
    directory::build_toggled(tx, &host).await?;
    let event = match grant {
        Grant::Install => Event::BuildOpened { image, erase: terms.erase },
        _ => Event::GrantOpened { grant, image },
    };
    timeline::record(app, tx, actor, host.id, event).await?;
    Ok(ProvisionReply { message, build })
}

/// The grant of a live system that asks for orders, and that booted from one of the host's MACs.
async fn waiting_live_system<'a>(
    app: &App,
    tx: &mut Tx,
    host: &'a HostRow,
) -> Result<Option<&'a BuildRow>> {
    let is_waiting =
        |build: &&BuildRow| build.progress.step == Step::Waiting && is_listening(host, app.now());
    let Some(build) = host.open_build().filter(is_waiting) else { return Ok(None) };
    let credential = tx.current_credential(build).await?;
    Ok(credential.is_some_and(|it| host.declared.spec.macs.contains(&it.mac)).then_some(build))
}

/// What the operator must know or do for the machine to reach the live system.
fn advice(app: &App, catalog: &Catalog, host: &HostRow, build: &Build, terms: &Terms) -> String {
    let mut advice = String::new();
    if build.agentless {
        advice += " Its installer chooses the disk itself.";
    }
    if terms.restarts_live {
        advice += " It restarts once, and must then boot from the network.";
    } else if !build.has_bmc && host.declared.bmc_url.is_some() {
        advice += " Its BMC is not set up yet: power it on, and boot it from the network.";
    } else if !build.has_bmc {
        advice += " It has no BMC: power it on, and boot it from the network.";
    }
    if !is_served_by_dhcp(app, catalog, host) {
        advice += &format!(
            " Lariat serves no DHCP to it (that needs --interface, and `dhcp: serve` on its subnet), \
             so another server must send its iPXE to {}/boot/ipxe.",
            app.site.boot_url(None)
        );
    }
    advice
}

pub(crate) fn is_served_by_dhcp(app: &App, catalog: &Catalog, host: &HostRow) -> bool {
    let mut subnets = host.declared.addresses.keys().filter_map(|name| catalog.subnets.get(name));
    servers::has_dhcp(app)
        && subnets.any(|subnet| subnet.answers_boots() && subnet.purpose != Purpose::Ipmi)
}
