//! Builds: opening and cancelling them, and each step that the server or the machine takes.
//!
//! [`lariat_model::lifecycle`] decides what may follow what. Here each change is made under the
//! host's lock and committed, with its event, before anyone is told.

pub(crate) mod agent;
pub(crate) mod architecture;
pub(crate) mod boot;
pub(crate) mod credentials;
pub(crate) mod steps;
pub(crate) mod unattended;

use lariat_model::{
    HostName,
    api::{ProvisionReply, ProvisionRequest},
    event::Event,
    inventory::{Family, Purpose},
    lifecycle::{Build, Input, Outcome},
    text,
};

use crate::{
    App, Error, Result,
    access::Operator,
    app::lock_host_named,
    config::Renderer,
    directory, images, inventory,
    store::{BuildRow, Catalog, HostRow, Terms, Tx},
    timeline::{self, Actor},
};

/// How much of an installer's log a failure keeps.
const LOG_LINES: usize = 40;

/// Opens a build. After a failure, this is also how one is tried again.
pub async fn start(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: ProvisionRequest,
) -> Result<ProvisionReply> {
    let actor = Actor::Operator(operator);
    let mut tx = app.store.write().await?;
    // An edit that is under way must either come first or see this build.
    tx.lock_inventory().await?;
    let (host, catalog) = (lock_host_named(&mut tx, name).await?, tx.catalog().await?);
    let (terms, erase) = (terms(app, &catalog, &host, &request)?, request.erase);
    let has_bmc = host.declared.bmc_url.is_some();
    let agentless = terms.image.family == Family::Custom;
    let build = Build { agentless, ..Build::open(host.state(), has_bmc, app.now()) };
    let image = terms.image_name.clone();
    tx.add_build(host.id, &build, &terms).await?;
    // As it is with this build, whose terms a template may ask about. A mistake undoes it all.
    let host = lock_host_named(&mut tx, name).await?;
    Renderer::new(app, &catalog, &host, None).rehearse()?;
    directory::build_toggled(&mut tx, &host).await?;
    timeline::record(
        app,
        &mut tx,
        actor,
        host.id,
        Event::BuildOpened { image: image.clone(), erase },
    )
    .await?;

    let mut message = format!("{name} is building.");
    if images::present_release(app, &terms.image, terms.architecture, &tx.holdings().await?)
        .is_none()
        && images::request_missing(app, &mut tx, actor, (&image, &terms.image), terms.architecture)
            .await?
    {
        message +=
            &format!(" Image {image} is missing, so its pull has started; the build waits for it.");
    }
    if agentless {
        message += " Its installer chooses the disk itself.";
    }
    if !has_bmc {
        message += " It has no BMC: power it on, and boot it from the network.";
    }
    if !is_served_by_dhcp(app, &catalog, &host) {
        message += &format!(
            " Lariat serves no DHCP to it (that needs --interface, and `dhcp: serve` on its subnet), \
             so another server must send its iPXE to {}/boot/ipxe.",
            app.site.boot_url(None)
        );
    }
    tx.commit().await?;
    app.directory.doubt();
    app.work_waiting.notify_one();
    Ok(ProvisionReply { message, build })
}

fn terms(
    app: &App,
    catalog: &Catalog,
    host: &HostRow,
    request: &ProvisionRequest,
) -> Result<Terms> {
    let view = inventory::view(catalog, host.clone(), app.now());
    if request.target.as_ref().is_some_and(|confirmed| *confirmed != view.status.target) {
        let why = "has had its machine or disk changed since you confirmed: look at it again";
        return Err(Error::Stale(format!("{} {why}", view.name)));
    }
    let erase = request.erase;
    let image =
        view.status.effective.image.as_ref().and_then(|name| catalog.images.get_key_value(name));
    let architecture = view.status.architecture().unwrap_or_default();
    match (view.obstacle(erase), image) {
        (None, Some((name, image))) if !image.architectures().contains(&architecture) => {
            Err(Error::Conflict(format!(
                "{} is taken to be {architecture}, and image {name} is for {}: {}, or set \
                 `architecture` on the host",
                view.name,
                text::list(image.architectures()),
                architecture::remedy_for_image(name, image, architecture),
            )))
        }
        (None, Some((name, image))) => Ok(Terms {
            image_name: name.clone(),
            image: image.clone(),
            erase,
            architecture,
            release: None,
            agent: None,
            spare: None,
            bmc_guid: None,
            begun_disk: None,
        }),
        (why, _) => {
            Err(Error::Conflict(format!("{} {}", view.name, why.unwrap_or("has no image"))))
        }
    }
}

fn is_served_by_dhcp(app: &App, catalog: &Catalog, host: &HostRow) -> bool {
    let mut subnets = host.declared.addresses.keys().filter_map(|name| catalog.subnets.get(name));
    !app.site.interfaces.is_empty()
        && subnets.any(|subnet| subnet.answers_boots() && subnet.purpose != Purpose::Ipmi)
}

/// Closes the grant. A live system that has written nothing then reboots; one that is writing
/// cannot be stopped halfway, and the host ends `failed`.
pub async fn cancel(app: &App, operator: &Operator, name: &HostName) -> Result<Build> {
    let mut tx = app.store.write().await?;
    let host = lock_host_named(&mut tx, name).await?;
    let build = host.open_build().cloned();
    let mut build = build.ok_or_else(|| Error::Conflict(format!("{name} is not building")))?;
    advance(app, &mut tx, Actor::Operator(operator), &host, &mut build, &Input::Cancelled).await?;
    tx.commit().await?;
    Ok(build.progress)
}

/// Moves the build of a locked host on, and saves it with any change to its terms. Gives whether
/// it moved. If that ends the build, the timeline says how.
async fn advance(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    build: &mut BuildRow,
    input: &Input,
) -> Result<bool> {
    let next = build.progress.advance(input, app.now())?;
    let before = std::mem::replace(&mut build.progress, next);
    if !build.progress.is_open() {
        // Nothing will ask for it again, and each list of hosts reads their terms.
        build.terms.image.answer = None;
    }
    tx.save_build(build).await?;
    if build.progress.writer != before.writer {
        tx.set_built_from(host.id, None).await?;
    }

    let ending = match (build.progress.outcome, &build.progress.failure) {
        (outcome, _) if outcome == before.outcome => None,
        (Some(Outcome::Built), _) => {
            tx.remember_installed(&host.declared.spec.macs).await?;
            tx.set_built_from(host.id, build.built_from().as_ref()).await?;
            Some(Event::Built)
        }
        (Some(Outcome::Cancelled), _) => Some(Event::BuildCancelled),
        (Some(Outcome::Failed), Some(failure)) => {
            Some(Event::BuildFailed { failure: failure.clone() })
        }
        _ => None,
    };
    if let Some(event) = ending {
        directory::build_toggled(tx, host).await?;
        tracing::info!(host = %host.declared.name, "{event}");
        timeline::record(app, tx, actor, host.id, event).await?;
    }
    Ok(before != build.progress)
}

/// Why a build may not go on to an installer, from what has been declared since it was opened.
fn objection(host: &HostRow, build: &BuildRow) -> Option<Input> {
    if host.declared.spec.protected {
        return Some(protected());
    }
    // An agent would find the disk in use. A custom installer may not look.
    let is_unchecked = build.progress.agentless && build.progress.writer.is_none();
    (is_unchecked && host.ever_installed && !build.terms.erase).then(|| {
        failure("the host is now marked as installed", "give --erase to overwrite its disk")
    })
}

/// For a host that was made `protected` after its build was opened.
fn protected() -> Input {
    failure("the host is protected", "remove `protected` from the host, then provision again")
}

fn failure(cause: impl ToString, remedy: &str) -> Input {
    Input::Failed { attempt: None, cause: cause.to_string(), remedy: remedy.into(), log: None }
}
