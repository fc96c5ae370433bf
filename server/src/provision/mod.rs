//! Builds: opening and cancelling them, and each step that the server or the machine takes.
//!
//! [`lariat_model::lifecycle`] decides what may follow what. Here each change is made under the
//! host's lock and committed, with its event, before anyone is told.

pub(crate) mod agent;
pub(crate) mod architecture;
pub(crate) mod boot;
pub(crate) mod credentials;
pub(crate) mod enrollment;
mod opening;
pub(crate) mod outages;
pub(crate) mod queue;
pub(crate) mod steps;
pub(crate) mod unattended;
pub(crate) mod updates;
pub(crate) mod wipe;

use lariat_model::{
    HostName,
    event::Event,
    lifecycle::{Build, Grant, Input, Outcome},
};
pub(crate) use opening::{install, is_served_by_dhcp, live_terms, open};
pub use opening::{start, start_many};

use crate::{
    App, Error, Result,
    access::Operator,
    directory,
    store::{BuildRow, HostRow, Tx},
    timeline::{self, Actor},
};

/// How much of an installer's log a failure keeps.
const LOG_LINES: usize = 40;

/// Closes the grant. A live system that has written nothing then reboots; one that is writing
/// cannot be stopped halfway, and the host ends `failed`.
pub async fn cancel(app: &App, operator: &Operator, name: &HostName) -> Result<Build> {
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    let build = host.build.clone().filter(|it| it.progress.is_open() || host.discovered.is_some());
    let mut build = build.ok_or_else(|| Error::Conflict(format!("{name} is not building")))?;
    let next = match build.progress.outcome {
        None => build.progress.advance(&Input::Cancelled, app.now()),
        Some(_) => build.progress.turned_away(app.now()),
    };
    move_to(app, &mut tx, Actor::Operator(operator), &host, &mut build, next?).await?;
    tx.commit().await?;
    Ok(build.progress)
}

/// Moves the build of a locked host on, and saves it with any change to its terms. Gives whether
/// it moved. If that ends the build, the timeline says how.
pub(crate) async fn advance(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    build: &mut BuildRow,
    input: &Input,
) -> Result<bool> {
    let next = build.progress.advance(input, app.now())?;
    move_to(app, tx, actor, host, build, next).await
}

async fn move_to(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    build: &mut BuildRow,
    next: Build,
) -> Result<bool> {
    let before = std::mem::replace(&mut build.progress, next);
    if !build.progress.is_open() {
        // Nothing will ask for it again, and each list of hosts reads their terms.
        build.terms.image.answer = None;
    }
    tx.save_build(build).await?;
    if build.progress.writer != before.writer && before.grant == Grant::Install {
        tx.set_built_from(host.id, None).await?;
    }

    let ending = match (build.progress.outcome, &build.progress.failure) {
        (outcome, _) if outcome == before.outcome => None,
        (Some(Outcome::Built), _) => {
            tx.remember_installed(&host.declared.spec.macs).await?;
            tx.set_built_from(host.id, build.built_from().as_ref()).await?;
            Some(Event::Built)
        }
        (Some(Outcome::Cancelled), _) if before.grant == Grant::Install => {
            Some(Event::BuildCancelled)
        }
        (Some(outcome @ (Outcome::Cancelled | Outcome::Done)), _) => {
            Some(Event::GrantEnded { grant: before.grant, outcome })
        }
        (Some(Outcome::Failed), Some(failure)) => {
            Some(Event::BuildFailed { failure: failure.clone() })
        }
        _ => None,
    };
    if let Some(event) = ending {
        directory::build_toggled(tx, host).await?;
        app.counters.build_ended(&build.progress);
        tracing::info!(host = %host.declared.name, "{event}");
        timeline::record(app, tx, actor, host.id, event).await?;
    }
    Ok(before != build.progress)
}

/// Why a build may not go on to an installer, from what has been declared since it was opened.
fn objection(host: &HostRow, build: &BuildRow) -> Option<Input> {
    let grant = build.progress.grant;
    if host.declared.spec.protected && grant.writes() {
        let remedy = format!("remove `protected` from the host, then {}", grant.again());
        return Some(failure("the host is protected", &remedy));
    }
    // An agent would find the disk in use. A custom installer may not look.
    let is_unchecked = build.progress.agentless && build.progress.writer.is_none();
    (is_unchecked && host.ever_installed && !build.terms.erase).then(|| {
        failure("the host is now marked as installed", "give --erase to overwrite its disk")
    })
}

pub(crate) fn failure(cause: impl ToString, remedy: &str) -> Input {
    Input::Failed { attempt: None, cause: cause.to_string(), remedy: remedy.into(), log: None }
}
