//! Which of a rollout's hosts must let others go first, in that rollout or outside it.

use std::collections::{BTreeMap, HashMap};

use lariat_model::{
    quorum::Quorum,
    report::Outcome,
    rollout::{Hold, Manners, Order, Purpose, Rollout, State, Turn},
};

use super::sight;
use crate::{
    App, Result, quorum,
    store::{HostId, HostRow, Seat, Tx},
};

/// A host's place in an open rollout of a config.
struct Place {
    id: i64,
    is_aborted: bool,
    is_moving: bool,
    seat: Seat,
}

/// A change goes in the order of `after`, and is taken back in the reverse order.
pub(super) async fn of(
    app: &App,
    tx: &mut Tx,
    (id, rollout): (i64, &Rollout),
    (manners, quorums): (&Manners, &[Quorum]),
    hosts: &[HostRow],
) -> Result<HashMap<HostId, Hold>> {
    let follows = |HostRow { config, .. }: &HostRow| {
        let mut roles = config.running_roles().into_iter().chain(&config.rendering.roles);
        roles.any(|role| manners.after.contains_key(role))
    };
    if rollout.kind != Purpose::Config || !hosts.iter().any(follows) {
        return Ok(HashMap::new());
    }
    let (places, is_back) = (places(tx, id).await?, rollout.is_aborted);
    let roles = hosts.iter().map(|HostRow { config, .. }| {
        config.running_roles().into_iter().chain(&config.rendering.roles).collect()
    });
    let order = Order::new(manners, &roles.collect::<Vec<_>>());

    // One host of each kind is enough to name, and one that is stuck says the most.
    let mut awaited = BTreeMap::<usize, (&HostRow, Hold)>::new();
    for (host, &kind) in hosts.iter().zip(&order.kinds) {
        let place = places.get(&host.id);
        let is_moving = place.is_some_and(|place| place.is_moving);
        let is_due = if is_back { is_to_return(host, place) } else { is_behind(host, place) };
        if is_due
            && (is_moving || !rollout.skips_stuck)
            && awaited.get(&kind).is_none_or(|(_, known)| known.is_moving && !is_moving)
            && host.config.last_run.is_some()
            && !quorum::is_down(host)
            && !sight::is_silent(app, host)
        {
            awaited.insert(kind, (host, Hold { why: why(host, place, is_back), is_moving }));
        }
    }

    let mut holds = HashMap::new();
    for (host, &kind) in hosts.iter().zip(&order.kinds) {
        let Some(place) = places.get(&host.id).filter(|place| place.id == id) else { continue };
        // Those behind one that the change has harmed may be unable to go back until it has.
        let is_well = place.seat.progress.state.is_settled()
            && host.config.last_run.is_some_and(|run| run.outcome > Outcome::Waiting);
        let goes_first = |other| match is_back {
            true => is_well && order.leads(kind, other),
            false => place.seat.progress.state == Turn::Waiting && order.leads(other, kind),
        };
        let first = awaited.iter().filter(|&(&other, (leader, _))| {
            goes_first(other) && !quorums.iter().any(|quorum| blocks(quorum, host, leader))
        });
        let hold = first.map(|(_, (_, hold))| hold).min_by_key(|hold| hold.is_moving);
        holds.extend(hold.map(|hold| (host.id, hold.clone())));
    }
    Ok(holds)
}

/// A member that does not serve may be what keeps its leader from going, until it is mended.
fn blocks(quorum: &Quorum, host: &HostRow, leader: &HostRow) -> bool {
    let member = |host: &HostRow| quorum.members.iter().find(|it| it.name == host.declared.name);
    member(leader).is_some() && member(host).is_some_and(|it| it.standing.is_stranded())
}

async fn places(tx: &mut Tx, own: i64) -> Result<HashMap<HostId, Place>> {
    let mut places = HashMap::new();
    for (id, Rollout { kind, state, is_aborted, .. }) in tx.open_rollouts().await? {
        if kind == Purpose::Config {
            let is_moving = id == own || state != State::Failed;
            let place = |seat: Seat| (seat.host, Place { id, is_aborted, is_moving, seat });
            places.extend(tx.seats(id).await?.into_iter().map(place));
        }
    }
    Ok(places)
}

fn is_behind(HostRow { config, .. }: &HostRow, place: Option<&Place>) -> bool {
    match place.map(|place| place.seat.progress.state) {
        Some(Turn::Skipped) => false,
        None | Some(Turn::Done) => config.wanted != config.target || !config.has_taken_target(),
        Some(_) => true,
    }
}

fn is_to_return(host: &HostRow, place: Option<&Place>) -> bool {
    place.filter(|place| place.is_aborted).is_some_and(|Place { seat, .. }| {
        match seat.progress.state {
            Turn::Returning => true,
            Turn::Returned => false,
            _ => host.config.target != seat.previous && host.config.target.is_some(),
        }
    })
}

fn why(host: &HostRow, place: Option<&Place>, is_back: bool) -> String {
    let (name, verb) = (&host.declared.name, if is_back { "go back" } else { "take its change" });
    let first = format!("{name} must {verb} first, as roles' `after` says");
    let remedy = "or go on without it by `resume --skip`";
    match place {
        Some(Place { id, is_moving: true, .. }) => format!("{first}, in rollout {id}"),
        Some(Place { id, .. }) => {
            format!("{first}, and rollout {id} has failed: mend that, {remedy}")
        }
        None => {
            let state = host.config.clone().status().state;
            format!("{first}, and it is {state}: see `lariat host show {name}`, {remedy}")
        }
    }
}
