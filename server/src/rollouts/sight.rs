//! How one host stands with what a rollout has given it.

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    lifecycle::{Build, Outcome as Ending},
    report::{Outcome, Reporter, Status},
    rollout::{Purpose, Sight, Turn, Verdict},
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
    kind: Purpose,
    seat: &Seat,
    host: &HostRow,
) -> Result<Sight> {
    let build = host
        .build
        .as_ref()
        .filter(|build| Some(build.id) == seat.terms.build)
        .map(|it| &it.progress);
    // While the server was down, silence said nothing.
    let heard = quorum::heard_from(host).map_or(app.started_at, |at| at.max(app.started_at));
    let (is_down, is_silent) = (quorum::is_down(host), app.now() > heard + AWAY_AFTER);
    let verdict = match (kind, seat.progress.state, build) {
        (_, Turn::Waiting | Turn::Failed | Turn::Skipped | Turn::Returned, _) => Verdict::Awaited,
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
    Ok(Sight {
        name: host.declared.name.clone(),
        verdict,
        audible_since: build
            .and_then(|it| it.closed_at)
            .unwrap_or(Timestamp::MIN)
            .max(app.started_at),
        is_away: kind == Purpose::Config && (is_down || is_silent),
        is_moved: kind == Purpose::Config
            && host.config.target != seat.previous
            && host.config.target.is_some(),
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
            None => return Ok(Verdict::Awaited),
            Some(Outcome::Ok | Outcome::Changed | Outcome::Drifted) => return Ok(Verdict::Well),
            Some(Outcome::RolledBack) => "it rolled the change back",
            Some(Outcome::Failed) => "its run failed",
        };
    let reports = tx.reports_before(host.id, i64::MAX, 10).await?;
    let items = reports
        .iter()
        .find(|report| report.reporter == Reporter::Agent)
        .map(|report| &report.run.items);
    let cause = items.into_iter().flatten().find(|item| item.status == Status::Failed);
    let cause = cause
        .map(|it| format!(" ({}: {})", format!("{} {}", it.role, it.resource).trim(), it.message));
    Ok(Verdict::Unwell(text::line(&format!("{what}{}", cause.unwrap_or_default()), 400)))
}

/// Changes if the host would be installed from something else.
pub(super) fn image_of(catalog: &Catalog, host: &HostRow) -> String {
    let name = catalog.keys_of(host).image;
    inventory::etag(&(&name, name.as_ref().and_then(|name| catalog.images.get(name))))
}
