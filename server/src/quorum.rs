//! Keeps a majority of each quorum up. [`lariat_model::quorum`] decides; here is the evidence.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    HostName, Name,
    access::Level,
    api::Power,
    event::Event,
    inventory::Family,
    lifecycle::HostState,
    quorum::{self, Disruption, Member, Quorum, Standing},
    report::{Outcome, Readiness},
    rollout::RolloutEvent,
};

use crate::{
    App, Error, Result,
    access::Operator,
    store::{HostId, HostRow, Tx},
    timeline::{self, Actor},
};

/// An agent checks in every minute.
const SILENCE: SignedDuration = SignedDuration::from_secs(180);
/// A machine that has been told to stop may still check in for this long.
const LAST_WORDS: SignedDuration = SignedDuration::from_secs(30);
/// What a machine with no agent is given to restart.
const RESTART: SignedDuration = SignedDuration::from_mins(10);

pub async fn all(app: &App, operator: &Operator) -> Result<Vec<Quorum>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let roles = tx.quorum_roles().await?;
    let mut quorums = read(app, &mut tx, &roles).await?;
    quorums.retain(|quorum| !quorum.members.is_empty());
    Ok(quorums)
}

async fn read(app: &App, tx: &mut Tx, roles: &[Name]) -> Result<Vec<Quorum>> {
    let is_wanted = |host: &HostRow| roles.iter().any(|role| is_member(host, role));
    Ok(of(roles, &tx.pick_hosts(|host| Some(host).filter(is_wanted)).await?, app.now()))
}

/// A host that has never been installed is no member yet, so a new cluster can be built at once.
fn is_member(host: &HostRow, role: &Name) -> bool {
    host.ever_installed && host.config.running_roles().contains(role)
}

pub(crate) fn of<'a>(
    roles: &[Name],
    hosts: impl IntoIterator<Item = &'a HostRow> + Clone,
    now: Timestamp,
) -> Vec<Quorum> {
    let quorum = |role: &Name| {
        let members = hosts.clone().into_iter().filter(|host| is_member(host, role));
        let member = |host: &HostRow| {
            let standing = match standing(host, now) {
                // Its trouble is another role's, so it has all to lose by a bad change.
                Standing::Waiting | Standing::Unwell
                    if host.config.notes.healthy.contains(role) =>
                {
                    Standing::Up
                }
                Standing::Waiting if !host.config.notes.served.contains(role) => Standing::Joining,
                standing => standing,
            };
            Member { name: host.declared.name.clone(), standing }
        };
        let mut members: Vec<_> = members.map(member).collect();
        members.sort_by_cached_key(|member| member.name.natural_order());
        Quorum { role: role.clone(), members }
    };
    roles.iter().map(quorum).collect()
}

pub(crate) fn is_down(host: &HostRow) -> bool {
    let is_off = host.power == Power::Off && host.power_seen >= host.last_seen;
    is_off || host.state() != HostState::Built
}

pub(crate) fn standing(host: &HostRow, now: Timestamp) -> Standing {
    let config = &host.config;
    let left_live_system = host.build.as_ref().and_then(|build| build.progress.closed_at);
    let has_agent = config.last_run.is_some()
        || host.built_from.as_ref().is_some_and(|it| it.family != Family::Custom);
    if is_down(host) {
        return Standing::Down;
    } else if !has_agent {
        let is_restarting =
            config.taken_down_at.max(left_live_system).is_some_and(|at| now < at + RESTART);
        return if is_restarting { Standing::Changing } else { Standing::Up };
    }
    // Only a run says that its services are back, and the agent makes one when it starts. What it
    // says after a build is from the installed system, and needs no such wait.
    let told_to_stop = config.taken_down_at.filter(|&at| Some(at) > left_live_system);
    let disturbed = told_to_stop.map(|at| at + LAST_WORDS).or(left_live_system);
    let is_unrestored = config.notes.departure.is_some_and(|it| it.readiness != Readiness::Failed);
    match config.last_run.filter(|run| run.revision == config.target) {
        _ if heard_from(host).is_none_or(|at| now > at + SILENCE) => Standing::Silent,
        // Its next run may be a day away, if the machine never did restart.
        Some(_)
            if config.last_report < disturbed
                && host.last_seen < disturbed.map(|at| at + RESTART) =>
        {
            Standing::Changing
        }
        Some(_) if config.departure.is_some() || is_unrestored => Standing::Changing,
        // It takes the change as soon as it can.
        Some(run) if run.outcome == Outcome::Waiting && !config.has_taken_target() => {
            Standing::Changing
        }
        Some(run) if run.outcome == Outcome::Failed => Standing::Unwell,
        Some(run) if run.outcome == Outcome::Waiting || config.notes.waits_for.is_some() => {
            Standing::Waiting
        }
        Some(_) => Standing::Up,
        None => Standing::Changing,
    }
}

pub(crate) fn heard_from(host: &HostRow) -> Option<Timestamp> {
    host.last_seen.max(host.config.last_report)
}

/// Refuses if these hosts could not all go down together.
pub(crate) async fn check(app: &App, operator: &Operator, hosts: &[HostName]) -> Result<()> {
    operator.needs(Level::Operator)?;
    let mut tx = app.store.read().await?;
    let roles = tx.quorum_roles().await?;
    if roles.is_empty() {
        return Ok(());
    }
    let mut quorums = read(app, &mut tx, &roles).await?;
    hosts.iter().try_for_each(|host| quorum::take(&mut quorums, host, Disruption::Machine)).map_err(|why| {
        Error::Conflict(format!("{why}, and nothing was done: name fewer hosts, use a rollout, or give --override-quorum"))
    })
}

/// Before a host is stopped or restarted. The inventory must be locked, so that of two members that
/// are asked for at once the second sees the first.
pub(crate) async fn admit(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    overridden: bool,
) -> Result<()> {
    let roles = roles_of(tx, host).await?;
    if roles.is_empty() {
        return Ok(());
    }
    match quorum::take(&mut read(app, tx, &roles).await?, &host.declared.name, Disruption::Machine)
    {
        Ok(()) => {}
        Err(_) if overridden => {
            timeline::record(
                app,
                tx,
                actor,
                host.id,
                Event::Rollout(RolloutEvent::QuorumOverridden { roles }),
            )
            .await?;
        }
        Err(why) => {
            let remedy = "wait, or give --override-quorum to `lariat host power` or `provision`";
            return Err(Error::Conflict(format!("{why}: {remedy}")));
        }
    }
    Ok(tx.set_taken_down(host.id, app.now()).await?)
}

/// As [`admit`], in a transaction of its own. Gives whether the host is a member.
pub(crate) async fn admit_alone(
    app: &App,
    actor: Actor<'_>,
    host: &HostRow,
    overridden: bool,
) -> Result<bool> {
    if roles_of(&mut app.store.read().await?, host).await?.is_empty() {
        return Ok(false);
    }
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    admit(app, &mut tx, actor, host, overridden).await?;
    tx.commit().await?;
    Ok(true)
}

/// Once its BMC has acted, which may be long after it was admitted.
pub(crate) async fn note_taken_down(app: &App, host: HostId) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.set_taken_down(host, app.now()).await?;
    Ok(tx.commit().await?)
}

async fn roles_of(tx: &mut Tx, host: &HostRow) -> Result<Vec<Name>> {
    let mut roles = tx.quorum_roles().await?;
    roles.retain(|role| is_member(host, role));
    Ok(roles)
}
