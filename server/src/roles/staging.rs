//! Says whether a host's new config is its target at once, or waits for its turn in a rollout.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use lariat_model::{
    Digest, HostName, Name,
    event::Event,
    inventory::{Effective, Role},
    rollout::{Manners, Participant, Purpose, Rollout, RolloutEvent, State, Strategy, Turn},
};

use crate::{
    App, Result,
    store::{HostId, HostRow, Seat, SeatTerms, Tx},
    timeline::{self, Actor},
};

/// Why hosts are being rendered.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Edit,
    /// The built-in roles may be others.
    Upgrade,
    Facts,
}

pub(super) struct Staging {
    cause: Cause,
    quorum_roles: Vec<Name>,
    manners: Manners,
    seated: HashMap<HostId, (i64, Seat)>,
    /// Hosts with the same strategy share a rollout.
    waiting: Vec<(Strategy, Vec<(HostName, Seat)>)>,
    /// The rollout in which each of them was waiting before.
    passed_on: HashMap<HostId, i64>,
}

impl Staging {
    pub(super) async fn open(
        tx: &mut Tx,
        cause: Cause,
        roles: &BTreeMap<Name, Role>,
    ) -> Result<Self> {
        let declared = roles.iter().filter(|(_, role)| role.quorum).map(|(name, _)| name.clone());
        let (mut quorum_roles, stored) = (Vec::from_iter(declared), tx.quorum_roles().await?);
        // A role that is deleted or renamed is a quorum for as long as hosts run it.
        for gone in stored.iter().filter(|name| !roles.contains_key(name)) {
            let runs_it = |host: HostRow| host.config.running_roles().contains(gone).then_some(());
            if !tx.pick_hosts(runs_it).await?.is_empty() {
                quorum_roles.push(gone.clone());
            }
        }
        if stored != quorum_roles {
            tx.set_quorum_roles(&quorum_roles).await?;
        }
        let manners = Manners::of(roles);
        if tx.manners().await? != manners {
            tx.set_manners(&manners).await?;
        }
        let seated = tx.open_seats(Purpose::Config).await?;
        let (waiting, passed_on) = (Vec::new(), HashMap::new());
        Ok(Self { cause, quorum_roles, manners, seated, waiting, passed_on })
    }

    pub(super) async fn is_at_once(
        &mut self,
        tx: &mut Tx,
        host: &HostRow,
        keys: &Effective,
        wanted: Option<Digest>,
        now: Timestamp,
    ) -> Result<bool> {
        let old = &host.config;
        let is_behind = old.wanted != old.target;
        // Only an edit may take a host from its rollout, or bring it what was aborted.
        let is_taken = is_behind || self.seated.contains_key(&host.id);
        if wanted == old.wanted || wanted.is_some() && self.cause != Cause::Edit && is_taken {
            return Ok(!is_behind);
        }
        let earlier = self.seated.remove(&host.id);
        if let Some((rollout, seat)) = &earlier {
            tx.delete_seat(*rollout, host.id).await?;
            self.passed_on
                .extend((seat.progress.state == Turn::Waiting).then_some((host.id, *rollout)));
        }
        let serving = old.serving_roles();
        let needs_care = (serving.iter())
            .any(|role| self.quorum_roles.contains(role) || self.manners.needs_rollout(role));
        let own = keys.rollout.as_deref().filter(|_| self.cause != Cause::Facts);
        // Where no agent runs, there is nothing to disturb and nobody to report.
        let is_running = old.last_run.is_some() && old.target.is_some();
        if own.is_none() && !needs_care || !is_running || wanted.is_none() || wanted == old.target {
            return Ok(true);
        }
        // What an unfinished rollout has given it is nothing to go back to.
        let (previous, terms) = match earlier {
            Some((_, seat)) => (seat.previous, seat.terms),
            None => (
                old.target,
                SeatTerms { previous_roles: old.target_roles.clone(), ..SeatTerms::default() },
            ),
        };
        let seat =
            Seat { host: host.id, previous, progress: Participant::new(Turn::Waiting, now), terms };
        let (mut strategy, entry) =
            (own.cloned().unwrap_or_default(), (host.declared.name.clone(), seat));
        self.manners.temper(&mut strategy, &serving);
        match self.waiting.iter_mut().find(|(known, _)| *known == strategy) {
            Some((_, seats)) => seats.push(entry),
            None => self.waiting.push((strategy, vec![entry])),
        }
        Ok(false)
    }

    pub(super) async fn begin(self, app: &App, tx: &mut Tx, actor: Actor<'_>) -> Result<Vec<i64>> {
        let by = if let Actor::Operator(operator) = actor { operator.name() } else { "lariat" };
        let mut ids = Vec::new();
        // These were stopped at hosts that this edit has left as they are, and so has not mended.
        let mut stopped = tx.open_rollouts().await?;
        stopped.retain(|(id, rollout)| {
            let has_begun =
                |(of, seat): &(i64, Seat)| of == id && seat.progress.state != Turn::Waiting;
            rollout.state != State::Running && self.seated.values().any(has_begun)
        });
        for (strategy, seats) in self.waiting {
            let mut rollout = Rollout::new(Purpose::Config, strategy, by, app.now());
            let had_one = |id| seats.iter().any(|(_, it)| self.passed_on.get(&it.host) == Some(id));
            if let Some((id, earlier)) = stopped.iter().find(|(id, _)| had_one(id)) {
                rollout.state = State::Paused;
                rollout.note = Some(format!(
                    "it would also bring the change of rollout {id}, which is {}: resume it to go on",
                    earlier.state
                ));
            }
            ids.push(open_rollout(app, tx, actor, &rollout, seats).await?);
        }
        Ok(ids)
    }
}

/// Hosts go in the order of their names, so that a bad change that is made again meets the same
/// first host, and harms no other.
pub(crate) async fn open_rollout(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    rollout: &Rollout,
    mut seats: Vec<(HostName, Seat)>,
) -> Result<i64> {
    seats.sort_by_cached_key(|(name, _)| name.natural_order());
    let seats: Vec<_> = seats.into_iter().map(|(_, seat)| seat).collect();
    let id = tx.add_rollout(rollout, &seats).await?;
    let event = RolloutEvent::RolloutStarted { rollout: id, hosts: seats.len() };
    timeline::record(app, tx, actor, None, Event::Rollout(event)).await?;
    Ok(id)
}
