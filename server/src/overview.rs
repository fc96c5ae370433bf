//! The fleet at a glance.

use std::{cmp::Reverse, collections::BTreeMap};

use lariat_model::{
    fleet::{Counts, MakeUp, Overview, Share},
    query::Query,
};

use crate::{
    App, Result,
    access::Operator,
    inventory::{
        self,
        census::{self, Urgency, first},
    },
};

const MOST_HOSTS: usize = 10;
const MOST_SHARES: usize = 5;
const MOST_BUILDS: usize = 40;

pub async fn of(app: &App, operator: &Operator) -> Result<Overview> {
    let subnets = inventory::subnets(app, operator).await?;
    let (census, mut tx) = census::take(app, &Query::Has("model".into())).await?;
    let (mut counts, mut troubled, mut busy, mut built) =
        (Counts::default(), Vec::new(), Vec::new(), Vec::new());
    let (mut models, mut cpus, mut gibibytes) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for entry in census.seen_with(operator.access()) {
        counts.add(entry.state, entry.is_inactive);
        match entry.urgency {
            Urgency::Failed | Urgency::Troubled => troubled.push(entry),
            Urgency::Busy => busy.push(entry),
            Urgency::Discovered | Urgency::Calm => {}
        }
        built.extend(entry.build.as_ref().map(|_| entry));
        tally(&mut models, entry.facts.model.as_deref());
        tally(&mut cpus, entry.facts.cpus);
        tally(&mut gibibytes, entry.facts.memory.map(|size| size.0.div_ceil(1 << 30)));
    }
    let latest =
        first(built, MOST_BUILDS, |it| Reverse(it.build.as_ref().map(|build| build.ended_at)));
    let (count, now) = (troubled.len(), app.now());
    let [attention, in_progress] =
        [troubled, busy].map(|all| first(all, MOST_HOSTS, |it| (it.urgency, it.rank)));
    Ok(Overview {
        counts,
        troubled: count,
        attention: census.views(&mut tx, &attention, now).await?,
        in_progress: census.views(&mut tx, &in_progress, now).await?,
        hardware: vec![
            make_up("model", models, String::from),
            make_up("cpus", cpus, |count| count.to_string()),
            make_up("memory", gibibytes, |count| format!("{count} GiB")),
        ],
        subnets,
        builds: latest.into_iter().rev().filter_map(|entry| entry.build.clone()).collect(),
    })
}

fn tally<T: Ord>(counts: &mut BTreeMap<T, usize>, value: Option<T>) {
    if let Some(value) = value {
        *counts.entry(value).or_default() += 1;
    }
}

fn make_up<T>(field: &str, counts: BTreeMap<T, usize>, shown: impl Fn(T) -> String) -> MakeUp {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, hosts)| Reverse(*hosts));
    let others = counts.drain(MOST_SHARES.min(counts.len())..).map(|(_, hosts)| hosts).sum();
    let shares = counts.into_iter().map(|(value, hosts)| Share { value: shown(value), hosts });
    MakeUp { field: field.into(), shares: shares.collect(), others }
}
