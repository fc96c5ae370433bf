//! How one host stands with what a rollout has given it.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    lifecycle::{Build, Outcome as Ending},
    quorum::{Quorum, Standing},
    report::{BEFORE_DOWN, Outcome, Readiness, Reporter, Status},
    rollout::{Manners, Purpose, Sight, Turn, Verdict, unprepared},
    text,
};

use crate::{
    App, Result, inventory, quorum,
    store::{Catalog, HostRow, Seat, Tx},
};

/// Five check-ins.
const AWAY_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub(super) async fn of(
    app: &App,
    tx: &mut Tx,
    (kind, manners, quorums): (Purpose, &Manners, &[Quorum]),
    seat: &Seat,
    host: &HostRow,
) -> Result<Sight> {
    let build = host
        .build
        .as_ref()
        .filter(|build| Some(build.id) == seat.terms.build)
        .map(|it| &it.progress);
    let (is_down, is_silent, config) = (quorum::is_down(host), is_silent(app, host), &host.config);
    let is_reachable = !is_down && !is_silent && config.last_run.is_some();
    let verdict = match (kind, seat.progress.state, build) {
        (_, Turn::Waiting | Turn::Failed | Turn::Skipped | Turn::Returned, _) => Verdict::Awaited,
        (_, Turn::Preparing, _) if !is_reachable => Verdict::Well,
        (_, Turn::Preparing, _) => of_departure(tx, host).await?,
        (Purpose::Reinstall, Turn::Done, None) => Verdict::Well,
        (Purpose::Reinstall, _, None) => {
            Verdict::Unwell("another build has taken this one's place".into())
        }
        (_, _, Some(build)) if !has_booted(build) || build.agentless => of_build(build),
        (_, Turn::Done, _) if is_silent && !is_down => {
            Verdict::Unwell("it has fallen silent since its change: look at its console".into())
        }
        _ => of_run(tx, host).await?,
    };
    let members = quorums.iter().flat_map(|quorum| &quorum.members);
    let mut standings = members.filter(|it| it.name == host.declared.name).map(|it| it.standing);
    let has_reported = config.last_run.is_some_and(|run| run.revision == config.target);
    let prepares = is_reachable && manners.prepares(&config.running_roles());
    let is_waiting = config.last_run.is_some_and(|run| run.outcome == Outcome::Waiting);
    let is_busy = !has_reported || is_waiting && !config.has_taken_target();
    Ok(Sight {
        name: host.declared.name.clone(),
        verdict,
        audible_since: build
            .and_then(|it| it.closed_at)
            .unwrap_or(Timestamp::MIN)
            .max(app.store.outages.last_ended()),
        is_away: kind == Purpose::Config && (is_down || is_silent),
        is_moved: kind == Purpose::Config
            && host.config.target != seat.previous
            && host.config.target.is_some(),
        waits_for: config.notes.waits_for.clone().filter(|_| has_reported && is_reachable),
        is_stranded: standings.any(Standing::is_stranded),
        must_prepare: kind == Purpose::Reinstall
            && prepares
            && build.is_none_or(|build| build.outcome != Some(Ending::Built)),
        is_midway: kind == Purpose::Config && prepares && is_busy,
        hold: None,
    })
}

pub(super) fn is_silent(app: &App, host: &HostRow) -> bool {
    // While the server was down, silence said nothing.
    let heard = quorum::heard_from(host)
        .map_or(app.store.outages.last_ended(), |at| at.max(app.store.outages.last_ended()));
    app.now() > heard + AWAY_AFTER
}

/// How the rest of its run went does not matter, as the system is about to be erased.
async fn of_departure(tx: &mut Tx, host: &HostRow) -> Result<Verdict> {
    let answer = host.config.notes.departure.filter(|it| Some(it.request) == host.config.departure);
    Ok(match answer.map(|it| it.readiness) {
        None | Some(Readiness::Waiting) => Verdict::Awaited,
        Some(Readiness::Ready) => Verdict::Well,
        Some(Readiness::Failed) => {
            let how = format!("failed{}", cause(tx, host, BEFORE_DOWN).await?);
            Verdict::Unwell(unprepared(&host.declared.name, &text::line(&how, 400)))
        }
    })
}

fn has_booted(build: &Build) -> bool {
    build.outcome == Some(Ending::Built) && build.first_check_in.is_some()
}

fn of_build(build: &Build) -> Verdict {
    match (build.outcome, &build.failure) {
        (None, _) => Verdict::Building,
        (Some(Ending::Built), _) if build.agentless => Verdict::Well,
        (Some(Ending::Built), _) => Verdict::Awaited,
        (_, Some(failure)) => Verdict::Unwell(text::line(
            &format!("its build failed while {}: {}", failure.step.doing(), failure.cause),
            400,
        )),
        (Some(ending), None) => Verdict::Unwell(format!("its build was {ending}")),
    }
}

async fn of_run(tx: &mut Tx, host: &HostRow) -> Result<Verdict> {
    let config = &host.config;
    let what =
        match config.last_run.filter(|run| run.revision == config.target).map(|run| run.outcome) {
            _ if config.target.is_none() && !config.rendering.waiting => {
                return Ok(Verdict::Unwell("its roles cannot be rendered".into()));
            }
            None | Some(Outcome::Waiting) => return Ok(Verdict::Awaited),
            Some(Outcome::Ok | Outcome::Changed | Outcome::Drifted) => return Ok(Verdict::Well),
            Some(Outcome::RolledBack) => "it rolled the change back",
            Some(Outcome::Failed) => "its run failed",
        };
    Ok(Verdict::Unwell(text::line(&format!("{what}{}", cause(tx, host, "").await?), 400)))
}

/// In brackets, the first failure of its last run whose resource begins so.
async fn cause(tx: &mut Tx, host: &HostRow, resource: &str) -> Result<String> {
    let reports = tx.reports_before(host.id, i64::MAX, 10).await?;
    let last = reports.iter().find(|report| report.reporter == Reporter::Agent);
    let mut items = last.into_iter().flat_map(|report| &report.run.items);
    let cause = items.find(|it| it.status == Status::Failed && it.resource.starts_with(resource));
    Ok(cause.map(|item| format!(" ({item})")).unwrap_or_default())
}

/// Changes if the host would be installed from something else.
pub(super) fn image_of(catalog: &Catalog, host: &HostRow) -> String {
    let name = catalog.keys_of(host).image;
    inventory::etag(&(&name, name.as_ref().and_then(|name| catalog.images.get(name))))
}
