//! The facts that roles see. One that moved by itself would rewrite files and restart units.

use serde_json::{Map, Value};

use crate::{
    Result,
    store::{FactSource, HostId, Tx},
};

/// At the top, in Facter's and Ansible's spellings, without `ansible_`.
const MOVING: &str = "date_time env lariat_version lifecycle_stage load_averages loadavg memfree_mb \
    memory_mb memoryfree memoryfree_mb mountpoints mounts swapfree swapfree_mb system_uptime \
    uptime uptime_days uptime_hours uptime_seconds";
/// Under `memory.*` and `processors`.
const MOVING_WITHIN: &str = "available available_bytes capacity speed used used_bytes";

/// With whether the agent is among their senders. Where senders differ, the agent's word stands
/// and then Facter's, whoever spoke last.
pub(crate) async fn steady(tx: &mut Tx, host: HostId) -> Result<(Value, bool)> {
    let (mut all, mut has_agents) = (Value::Object(Map::new()), false);
    for source in [FactSource::Ansible, FactSource::Facter, FactSource::Agent] {
        let facts = tx.facts_from(host, source).await?;
        has_agents = !facts.is_empty();
        overlay(&mut all, Value::Object(without_moving(facts)));
    }
    Ok((all, has_agents))
}

pub(super) fn without_moving(mut facts: Map<String, Value>) -> Map<String, Value> {
    fn strip(value: &mut Value) {
        if let Value::Object(members) = value {
            members.retain(|key, _| !MOVING_WITHIN.split(' ').any(|moving| moving == key));
            members.values_mut().for_each(strip);
        }
    }
    facts.retain(|key, _| !MOVING.split(' ').any(|it| it == key.trim_start_matches("ansible_")));
    for key in ["memory", "processors"] {
        facts.get_mut(key).into_iter().for_each(strip);
    }
    facts
}

fn overlay(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| overlay(under.entry(key).or_insert(Value::Null), value));
        }
        (under, over) => *under = over,
    }
}
