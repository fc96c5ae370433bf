//! A rollout with its hosts, and what each of its moves does to them.

use std::collections::HashMap;

use lariat_model::{
    HostName,
    api::ProvisionRequest,
    event::Event,
    lifecycle::Outcome,
    quorum::{self as rule, Disruption, Quorum},
    rollout::{Participant, Purpose, Rollout, RolloutEvent, Sight, Turn},
};

use super::{holds, sight};
use crate::{
    App, Error, Result, inventory, provision, quorum,
    store::{HostId, HostRow, LastRun, Record, Seat, Tx},
    timeline::{self, Actor},
};

/// A rollout as it stands in one transaction. The lists are all in the order of its seats.
pub(super) struct Board {
    id: i64,
    pub(super) rollout: Rollout,
    pub(super) hosts: Vec<Participant>,
    pub(super) sights: Vec<Sight>,
    pub(super) stored: Rollout,
    pub(super) seats: Vec<Seat>,
    rows: Vec<HostRow>,
    quorums: Vec<Quorum>,
    /// The seat that is being acted on.
    pub(super) acting: Option<usize>,
}

impl Board {
    pub(super) async fn read(app: &App, tx: &mut Tx, id: i64, rollout: Rollout) -> Result<Self> {
        let all = tx.hosts().await?;
        let quorums = quorum::of(&tx.quorum_roles().await?, &all, app.now());
        let manners = tx.manners().await?;
        let mut holds = holds::of(app, tx, (id, &rollout), (&manners, &quorums), &all).await?;
        let mut all: HashMap<HostId, HostRow> =
            all.into_iter().map(|host| (host.id, host)).collect();
        let (mut seats, mut rows, mut sights) = (Vec::new(), Vec::new(), Vec::new());
        for seat in tx.seats(id).await? {
            let Some(host) = all.remove(&seat.host) else { continue };
            let sight =
                sight::of(app, tx, (rollout.kind, &manners, &quorums), &seat, &host).await?;
            sights.push(Sight { hold: holds.remove(&host.id), ..sight });
            seats.push(seat);
            rows.push(host);
        }
        let hosts = seats.iter().map(|seat| seat.progress.clone()).collect();
        Ok(Self {
            id,
            stored: rollout.clone(),
            rollout,
            hosts,
            sights,
            seats,
            rows,
            quorums,
            acting: None,
        })
    }

    pub(super) fn advance(&mut self, app: &App) -> Vec<usize> {
        let terms = (self.rollout.kind, self.rollout.override_quorum);
        self.rollout.advance(
            &mut self.hosts,
            &self.sights,
            (app.now(), app.store.outages.last_ended()),
            |host| take(&mut self.quorums, host, terms),
        )
    }

    /// Silent members that are skipped could all come back at once, so those that a quorum cannot
    /// spare are not given the change.
    fn is_held_back(&mut self, at: usize) -> bool {
        let terms = (self.rollout.kind, self.rollout.override_quorum);
        if self.hosts[at].state == Turn::Skipped
            && let Err(why) = take(&mut self.quorums, &self.sights[at].name, terms)
        {
            self.hosts[at].error = Some(format!("it is still held, as {why}"));
            return true;
        }
        false
    }

    /// Acts on the hosts that have `begun`, and saves all that has changed.
    pub(super) async fn write(
        &mut self,
        app: &App,
        tx: &mut Tx,
        actor: Actor<'_>,
        begun: &[usize],
    ) -> Result<()> {
        let before = self.seats.clone();
        let mut begun = begun.to_vec();
        begun.retain(|&at| !self.is_held_back(at));
        begun.sort_by_key(|&at| self.seats[at].host);
        for at in begun {
            self.acting = Some(at);
            self.act(app, tx, actor, at).await?;
        }
        self.acting = None;
        // A host stays ready until its build has replaced its system, or has ended without.
        for (host, progress) in self.rows.iter().zip(&self.hosts) {
            let is_asked =
                self.rollout.kind == Purpose::Reinstall && host.config.departure.is_some();
            if is_asked && !progress.state.is_under_way() {
                tx.set_departure(host.id, false).await?;
            }
        }
        for ((seat, progress), before) in self.seats.iter_mut().zip(&self.hosts).zip(before) {
            seat.progress = progress.clone();
            if *seat != before {
                tx.save_seat(self.id, seat).await?;
            }
        }
        tx.save_rollout(self.id, &self.rollout).await?;
        if self.rollout.state != self.stored.state {
            let event = RolloutEvent::of(self.id, &self.rollout);
            tracing::info!("{event}");
            timeline::record(app, tx, actor, None, Event::Rollout(event)).await?;
        }
        Ok(())
    }

    async fn act(&mut self, app: &App, tx: &mut Tx, actor: Actor<'_>, at: usize) -> Result<()> {
        let (host, seat, rollout) = (&self.rows[at], &mut self.seats[at], self.id);
        let event = match self.rollout.is_aborted {
            true => RolloutEvent::RolloutReturned { rollout },
            false if self.hosts[at].state == Turn::Preparing => {
                RolloutEvent::RolloutPreparing { rollout }
            }
            false => RolloutEvent::RolloutReached { rollout },
        };
        timeline::record(app, tx, actor, host.id, Event::Rollout(event)).await?;
        let (config, own_build) =
            (&host.config, host.build.as_ref().filter(|it| Some(it.id) == seat.terms.build));
        let (revision, roles) = match self.rollout.kind {
            Purpose::Config if self.rollout.is_aborted => {
                (seat.previous, &seat.terms.previous_roles)
            }
            Purpose::Config => (config.wanted, &config.rendering.roles),
            Purpose::Reinstall if self.hosts[at].state == Turn::Preparing => {
                return Ok(tx.set_departure(host.id, true).await?);
            }
            // Its disk is written, and only its health is in question.
            Purpose::Reinstall
                if own_build.is_some_and(|it| it.progress.outcome == Some(Outcome::Built)) =>
            {
                (config.target, &config.target_roles)
            }
            Purpose::Reinstall => {
                return reinstall(app, tx, actor, &self.rollout, host, seat).await;
            }
        };
        // What it said of this revision before is no answer now.
        if let Some(run) = config.last_run.filter(|run| run.revision == revision) {
            tx.set_last_run(host.id, Some(LastRun { revision: None, ..run })).await?;
            tx.ask_for_run(host.id).await?;
        }
        Ok(tx.move_target(host, revision, roles).await?)
    }
}

fn take(
    quorums: &mut [Quorum],
    host: &HostName,
    (kind, overridden): (Purpose, bool),
) -> Result<(), String> {
    let disruption = if kind == Purpose::Config { Disruption::Config } else { Disruption::Machine };
    match rule::take(quorums, host, disruption) {
        Err(why) if !overridden => Err(format!("{why}: mend that, or give --override-quorum")),
        _ => Ok(()),
    }
}

async fn reinstall(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    rollout: &Rollout,
    host: &HostRow,
    seat: &mut Seat,
) -> Result<()> {
    let (name, catalog) = (&host.declared.name, tx.catalog().await?);
    if seat.terms.image != Some(sight::image_of(&catalog, host)) {
        return Err(Error::Conflict(format!(
            "{name} has been given another image since the rollout began: abort it, and begin anew"
        )));
    }
    // The rollout's own earlier build may have recorded the disk, which is part of the target.
    let as_confirmed = HostRow {
        record: Record { disk: seat.terms.disk.clone(), ..host.record.clone() },
        ..host.clone()
    };
    let is_own = host.build.as_ref().is_some_and(|build| Some(build.id) == seat.terms.build);
    let is_same = is_own
        && Some(inventory::view(&catalog, as_confirmed, app.now()).status.target)
            == seat.terms.target;
    let target = seat.terms.target.clone().filter(|_| !is_same);
    let request =
        ProvisionRequest { erase: rollout.erase, target, override_quorum: rollout.override_quorum };
    provision::install(app, tx, actor, name, &request).await?;
    seat.terms.build = tx.host(host.id).await?.and_then(|host| host.build).map(|build| build.id);
    Ok(())
}
