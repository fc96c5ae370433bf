//! Rollouts that a person begins. Those of an edit begin with it, in `roles`.

use std::collections::{BTreeSet, HashMap};

use lariat_model::{
    access::Level,
    quorum::Quorum,
    rollout::{Participant, Purpose, Rollout, RolloutView, StartRequest, Strategy, Turn},
    text,
};

use super::{sight, view};
use crate::{
    App, Error, Result,
    access::Operator,
    app::no_such_host,
    inventory, quorum, roles,
    store::{Seat, SeatTerms},
    timeline::Actor,
};

pub async fn start(app: &App, operator: &Operator, request: StartRequest) -> Result<RolloutView> {
    operator.needs(Level::Operator)?;
    let StartRequest { kind, hosts: names, strategy, erase, targets, override_quorum } = request;
    let (mut tx, now) = (app.store.write().await?, app.now());
    tx.lock_inventory().await?;
    let (all, catalog, seated) =
        (tx.hosts().await?, tx.catalog().await?, tx.open_seats(kind).await?);
    let by_name: HashMap<_, _> = all.iter().map(|host| (&host.declared.name, host)).collect();
    let quorums = quorum::of(&tx.quorum_roles().await?, &all, now);

    let (mut seats, mut own, mut serving) = (Vec::new(), Vec::new(), BTreeSet::new());
    for name in BTreeSet::from_iter(names) {
        let host = *by_name.get(&name).ok_or_else(|| no_such_host(&name))?;
        operator.needs_host(Level::Operator, host)?;
        let refuse = |why: &str| Err(Error::Conflict(format!("{name} {why}")));
        if let Some((other, _)) = seated.get(&host.id) {
            return refuse(&format!("is in rollout {other}: resume or abort that"));
        }
        let (shown, config) = (inventory::view(&catalog, host.clone(), now), &host.config);
        let has_none_to_spare =
            |it: &&Quorum| it.members.len() < 3 && it.members.iter().any(|it| it.name == name);
        let (previous, terms) =
            match (kind, shown.obstacle(erase), quorums.iter().find(has_none_to_spare)) {
                (Purpose::Config, ..) if config.wanted == config.target => {
                    return refuse("has its latest config");
                }
                (Purpose::Config, ..) => (
                    config.target,
                    SeatTerms {
                        previous_roles: config.target_roles.clone(),
                        ..SeatTerms::default()
                    },
                ),
                (_, Some(why), _) => return refuse(why),
                (_, _, Some(Quorum { role, members })) if !override_quorum => {
                    let members = text::count(members.len(), "member");
                    return refuse(&format!(
                        "cannot go down, as role {role} has only {members}: give --override-quorum"
                    ));
                }
                _ => {
                    if let Some(why) = shown.changed_since(targets.get(&name).map(String::as_str)) {
                        return Err(Error::Stale(format!("{name} {why}")));
                    }
                    let (image, disk) =
                        (Some(sight::image_of(&catalog, host)), host.record.disk.clone());
                    (
                        None,
                        SeatTerms {
                            target: Some(shown.status.target),
                            disk,
                            image,
                            ..SeatTerms::default()
                        },
                    )
                }
            };
        serving.extend(config.serving_roles());
        own.push(shown.status.effective.rollout.map(|it| *it).unwrap_or_default());
        seats.push((
            name,
            Seat { host: host.id, previous, progress: Participant::new(Turn::Waiting, now), terms },
        ));
    }
    let mut strategy = settle(strategy, own)?;
    tx.manners().await?.temper(&mut strategy, &serving);
    let rollout =
        Rollout { erase, override_quorum, ..Rollout::new(kind, strategy, operator.name(), now) };
    let id = roles::open_rollout(app, &mut tx, Actor::Operator(operator), &rollout, seats).await?;
    let view = view(&mut tx, id, rollout).await?;
    tx.commit().await?;
    app.announce_work();
    Ok(view)
}

/// What was asked for, filled in from the hosts' own. To choose among those would be a guess.
fn settle(asked: Strategy, own: Vec<Strategy>) -> Result<Strategy> {
    let mut filled = own.into_iter().map(|own| Strategy {
        steps: if asked.steps.is_empty() { own.steps } else { asked.steps.clone() },
        pause: asked.pause.or(own.pause),
        max_down: asked.max_down.or(own.max_down),
        timeout: asked.timeout.or(own.timeout),
    });
    let first = filled.next().ok_or_else(|| Error::Invalid("`hosts` is empty".into()))?;
    first.check().map_err(|why| Error::Invalid(why.into()))?;
    match filled.all(|other| other == first) {
        true => Ok(first),
        false => Err(Error::Conflict(
            "these hosts differ in their `rollout`: take one group at a time, or give each key that differs".into(),
        )),
    }
}
