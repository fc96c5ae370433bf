//! Which hosts take a change before which, by their roles' `after`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Amount, Strategy};
use crate::{
    Name,
    inventory::{Moment, Role},
};

/// What roles ask of rollouts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manners {
    pub after: BTreeMap<Name, Vec<Name>>,
    /// The roles with a `before_down` task.
    pub before_down: BTreeSet<Name>,
}

impl Manners {
    pub fn of(roles: &BTreeMap<Name, Role>) -> Self {
        let mut manners = Self::default();
        for (name, role) in roles {
            if !role.after.is_empty() {
                manners.after.insert(name.clone(), role.after.clone());
            }
            if role.tasks.iter().any(|task| task.when == Moment::BeforeDown) {
                manners.before_down.insert(name.clone());
            }
        }
        manners
    }

    pub fn needs_rollout(&self, role: &Name) -> bool {
        self.after.contains_key(role) || self.before_down.contains(role)
    }

    pub fn prepares(&self, roles: &BTreeSet<&Name>) -> bool {
        roles.iter().any(|role| self.before_down.contains(*role))
    }

    /// Hosts that hand their work over go one at a time, unless they are told otherwise.
    pub fn temper(&self, strategy: &mut Strategy, roles: &BTreeSet<&Name>) {
        if self.prepares(roles) {
            strategy.max_down.get_or_insert(Amount::Hosts(1));
        }
    }

    /// For each role in an `after` or with one, the length of the longest chain before it.
    fn depths(&self) -> BTreeMap<&Name, usize> {
        let mut depths = BTreeMap::new();
        for _ in 0..self.after.len() {
            let before = depths.clone();
            for (role, earlier) in &self.after {
                let deepest = earlier.iter().map(|it| *depths.entry(it).or_default() + 1).max();
                depths.insert(role, deepest.unwrap_or_default());
            }
            if depths == before {
                break;
            }
        }
        depths
    }
}

/// Hosts fall into kinds by their roles. No kind goes before itself, even by way of others.
pub struct Order {
    /// Each host's.
    pub kinds: Vec<usize>,
    leads: Vec<Vec<bool>>,
}

impl Order {
    pub fn new(manners: &Manners, hosts: &[BTreeSet<&Name>]) -> Self {
        let depths = manners.depths();
        let kind = |roles: &BTreeSet<&Name>| -> Vec<&Name> {
            roles.iter().filter_map(|&role| Some(*depths.get_key_value(role)?.0)).collect()
        };
        let all = Vec::from_iter(hosts.iter().map(kind).collect::<BTreeSet<_>>());
        let kinds = hosts.iter().map(|it| all.binary_search(&kind(it)).unwrap_or_default());

        let mut reasons = Vec::new();
        for (follower, own) in all.iter().enumerate() {
            let afters = own.iter().filter_map(|&role| manners.after.get_key_value(role));
            for (role, earlier) in
                afters.flat_map(|(role, all)| all.iter().map(move |it| (role, it)))
            {
                for (leader, its) in all.iter().enumerate() {
                    let has_both = own.contains(&earlier);
                    if its.contains(&earlier) && !(has_both && its.contains(&role)) {
                        reasons.push((has_both, depths[earlier], leader, follower));
                    }
                }
            }
        }
        // Hosts with several roles can each have a reason to follow the other. A role that the
        // follower lacks counts for more than one that both have, and then the earlier role.
        reasons.sort_unstable();
        let mut order =
            Self { kinds: kinds.collect(), leads: vec![vec![false; all.len()]; all.len()] };
        reasons.into_iter().for_each(|(_, _, leader, follower)| order.add(leader, follower));
        order
    }

    fn add(&mut self, leader: usize, follower: usize) {
        if self.leads[follower][leader] || self.leads[leader][follower] {
            return;
        }
        let mut behind = self.leads[follower].clone();
        behind[follower] = true;
        for (kind, row) in self.leads.iter_mut().enumerate() {
            if (kind == leader || row[leader]) && !row[follower] {
                row.iter_mut().zip(&behind).for_each(|(leads, is_behind)| *leads |= is_behind);
            }
        }
    }

    pub fn leads(&self, kind: usize, other: usize) -> bool {
        self.leads[kind][other]
    }
}
