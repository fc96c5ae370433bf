//! One action for many hosts.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lariat_model::{
    HostName,
    api::{Power, PowerAction},
    power::{BulkPowerRequest, PowerOutcome},
    text,
};
use tokio::task::JoinSet;

use super::{Batch, level_for, reading};
use crate::{
    App, Error, Result, access::Operator, inventory, quorum, store::HostRow, timeline::Actor,
};

const MOST_HOSTS: usize = 1_000;

/// Gives an outcome for each host, in the order asked. A caller who hangs up withdraws those that
/// have not begun.
pub async fn switch_many(
    app: &App,
    operator: &Operator,
    request: BulkPowerRequest,
) -> Result<Vec<PowerOutcome>> {
    Ok(switch_each(app, operator, request).await?.into_iter().map(outcome).collect())
}

pub(crate) fn outcome((name, result): (HostName, Result<Power>)) -> PowerOutcome {
    let error = result.as_ref().err().map(Error::to_string);
    PowerOutcome { name, power: result.unwrap_or(Power::Unknown), error }
}

/// As [`switch_many`], with the kind of each error kept.
pub(crate) async fn switch_each(
    app: &App,
    operator: &Operator,
    BulkPowerRequest { hosts: mut names, action, override_quorum, targets }: BulkPowerRequest,
) -> Result<Vec<(HostName, Result<Power>)>> {
    operator.needs(level_for(action))?;
    // A host that is named twice must not be cycled twice.
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if !(1..=MOST_HOSTS).contains(&names.len()) {
        let why = format!("`hosts` takes 1 to {MOST_HOSTS} names, and has {}", names.len());
        return Err(Error::Invalid(why));
    }
    let mut tx = app.store.read().await?;
    let hosts =
        tx.pick_hosts(|host| Some(host).filter(|it| seen.contains(&it.declared.name))).await?;
    let (claimed, catalog) = (tx.claimed().await?, tx.catalog().await?);
    drop(tx);

    let (batch, mut tasks) =
        (Arc::new(Batch { override_quorum, ..Batch::new(app, operator) }), JoinSet::new());
    let mut picked = Vec::from_iter(pick(hosts, &names)?.into_iter().enumerate());
    picked.iter().try_for_each(|(_, host)| operator.needs_host(level_for(action), host))?;
    for (_, host) in &picked {
        let Some(confirmed) = targets.get(&host.declared.name) else { continue };
        let host = inventory::view(&catalog, host.clone(), app.now());
        if let Some(why) = host.changed_since(Some(confirmed)) {
            return Err(Error::Stale(format!("{} {why}", host.name)));
        }
    }
    if action.takes_down() && !override_quorum {
        quorum::check(app, operator, &names).await?;
    }
    if action == PowerAction::Status {
        // The answer waits for the BMCs that are silent, so those that were last time go first.
        picked.sort_by_key(|(_, host)| host.power != Power::Unknown);
    }
    for (place, host) in picked {
        let is_in_use = host.declared.bmc_url.is_some_and(|bmc| claimed.contains(&bmc.to_string()));
        let batch = batch.clone();
        tasks.spawn(async move {
            let name = host.declared.name.clone();
            (place, (name, switch_one(&batch, host, action, is_in_use).await))
        });
    }
    let mut outcomes = tasks.join_all().await;
    outcomes.sort_by_key(|(place, _)| *place);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

async fn switch_one(
    batch: &Batch,
    host: HostRow,
    action: PowerAction,
    is_in_use: bool,
) -> Result<Power> {
    if action == PowerAction::Status
        && !is_in_use
        && let Some(power) =
            reading::take(&batch.app, Actor::Operator(&batch.operator), &host).await?
    {
        return Ok(power);
    }
    batch.switch(host, action).await
}

/// A slip in one name suggests that the list is not what was meant, so it stops them all.
fn pick(hosts: Vec<HostRow>, names: &[HostName]) -> Result<Vec<HostRow>> {
    let mut hosts: HashMap<_, _> =
        hosts.into_iter().map(|host| (host.declared.name.clone(), host)).collect();
    let unknown: Vec<_> = names.iter().filter(|name| !hosts.contains_key(name)).collect();
    if !unknown.is_empty() {
        return Err(Error::NotFound(format!(
            "there is no host named {}, so nothing was done: `lariat host list` shows them",
            text::line(&text::list(unknown), 500)
        )));
    }
    Ok(names.iter().filter_map(|name| hosts.remove(name)).collect())
}
