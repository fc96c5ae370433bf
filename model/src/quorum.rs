//! Whether a host may be taken down without costing a role its majority.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostName, Name, text, words};

words! {
    /// A member counts as up only on evidence, and as down only on evidence.
    Standing {
        Up = "up",
        /// It has just been restarted or given a change, and has not reported since.
        Changing = "changing",
        /// Its last run failed.
        Unwell = "unwell",
        /// One of its roles waits for another host.
        Waiting = "waiting",
        /// It waits, and has never been up in this role.
        Joining = "joining",
        Silent = "silent",
        /// It is off, or has no installed system running.
        Down = "down",
    }
}

impl Standing {
    /// It runs and does not serve, which a change may mend.
    pub fn is_stranded(self) -> bool {
        matches!(self, Self::Unwell | Self::Waiting | Self::Joining)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disruption {
    /// A new config, which may restart the role's service.
    Config,
    /// A power action, or a boot into the live system.
    Machine,
}

/// The installed hosts that run a role with `quorum: true`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Quorum {
    pub role: Name,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub name: HostName,
    pub standing: Standing,
}

/// The body of `POST /v1/quorums/check`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub hosts: Vec<HostName>,
}

impl Quorum {
    /// More than half.
    pub fn needed(&self) -> usize {
        self.members.len() / 2 + 1
    }

    pub fn up(&self) -> usize {
        self.members.iter().filter(|member| member.standing == Standing::Up).count()
    }

    /// Why `host` may not be disrupted now. None for one that is no member.
    fn objection(&self, host: &HostName, disruption: Disruption) -> Option<String> {
        let own = self.members.iter().find(|member| member.name == *host)?.standing;
        let others = || self.members.iter().filter(|member| member.name != *host);
        let away: Vec<_> = others().filter(|member| member.standing != Standing::Up).collect();
        let is_alone = !away.iter().any(|member| member.standing == Standing::Changing);
        // One or two members have none to spare, and must still be configurable. Those that are
        // joining may be waiting for the others to be told of them.
        let is_whole = away.iter().all(|member| member.standing == Standing::Joining);
        // So must a cluster that is already broken, for the change may be what mends it.
        let is_mended = (own.is_stranded() || own == Standing::Changing) && is_alone;
        let is_allowed = own == Standing::Down
            || others().count() - away.len() >= self.needed()
            || disruption == Disruption::Config && (is_whole || is_mended);
        if is_allowed {
            return None;
        }
        let (role, needed, all) =
            (&self.role, self.needed(), text::count(self.members.len(), "member"));
        let away = away.iter().take(10).map(|it| format!("{} is {}", it.name, it.standing));
        let reason = Some(text::list(away)).filter(|away| !away.is_empty());
        Some(format!(
            "role {role} needs {needed} of its {all} up, so {host} cannot go down{}",
            reason.map(|away| format!(" while {away}")).unwrap_or_default()
        ))
    }
}

/// Counts `host` as changing in each of its quorums, unless one of them objects.
pub fn take(quorums: &mut [Quorum], host: &HostName, disruption: Disruption) -> Result<(), String> {
    if let Some(why) = quorums.iter().find_map(|quorum| quorum.objection(host, disruption)) {
        return Err(why);
    }
    let members = quorums.iter_mut().flat_map(|quorum| &mut quorum.members);
    for member in members.filter(|it| it.name == *host && it.standing != Standing::Down) {
        member.standing = Standing::Changing;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Standing::*, *};

    fn quorum(standings: &[Standing]) -> [Quorum; 1] {
        let members = standings.iter().enumerate();
        let members = members.map(|(number, &standing)| Member { name: name(number), standing });
        [Quorum { role: "etcd".parse().unwrap(), members: members.collect() }]
    }

    fn name(number: usize) -> HostName {
        format!("n{number}").parse().unwrap()
    }

    /// How many go when each is asked for in turn.
    fn taken(standings: &[Standing], disruption: Disruption) -> usize {
        let mut quorums = quorum(standings);
        (0..standings.len()).filter(|&it| take(&mut quorums, &name(it), disruption).is_ok()).count()
    }

    #[test]
    fn more_than_half_stay_up_but_any_quorum_can_be_configured() {
        let spared = |disruption| [1, 2, 3, 4, 5].map(|size| taken(&vec![Up; size], disruption));
        assert_eq!(spared(Disruption::Machine), [0, 0, 1, 1, 2]);
        assert_eq!(spared(Disruption::Config), [1, 1, 1, 1, 2]);
    }

    #[test]
    fn silence_is_neither_up_nor_down() {
        assert_eq!(taken(&[Silent; 3], Disruption::Machine), 0);
        assert_eq!(taken(&[Down; 3], Disruption::Machine), 3);
        let why = take(&mut quorum(&[Up, Silent, Up]), &name(0), Disruption::Machine).unwrap_err();
        assert!(why.ends_with("2 of its 3 members up, so n0 cannot go down while n1 is silent"));
    }

    #[test]
    fn a_broken_cluster_is_mended_one_member_at_a_time() {
        assert_eq!(taken(&[Unwell; 3], Disruption::Config), 1);
        assert_eq!(taken(&[Unwell; 3], Disruption::Machine), 0);
    }

    #[test]
    fn a_waiting_member_is_not_up_and_can_be_given_a_change() {
        assert_eq!(taken(&[Waiting; 3], Disruption::Config), 1);
        assert_eq!(taken(&[Waiting; 3], Disruption::Machine), 0);
        let why = take(&mut quorum(&[Up, Up, Waiting]), &name(0), Disruption::Config).unwrap_err();
        assert!(why.ends_with("while n2 is waiting"));
    }

    #[test]
    fn members_are_told_of_those_that_join_one_at_a_time() {
        assert_eq!(taken(&[Up, Up, Up, Joining, Joining], Disruption::Config), 1);
        assert!(
            take(&mut quorum(&[Up, Up, Up, Joining, Joining]), &name(0), Disruption::Config)
                .is_ok()
        );
        assert!(
            take(&mut quorum(&[Up, Up, Up, Joining, Joining]), &name(0), Disruption::Machine)
                .is_err()
        );
        assert!(
            take(&mut quorum(&[Up, Up, Unwell, Joining, Joining]), &name(0), Disruption::Config)
                .is_err()
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_order_of_requests_costs_a_majority(
            standings in prop::collection::vec(prop::sample::select(Standing::ALL), 1..8),
            asked in prop::collection::vec(0..8_usize, 0..12),
        ) {
            let mut quorums = quorum(&standings);
            let least = quorums[0].up().min(quorums[0].needed());
            for host in asked {
                _ = take(&mut quorums, &name(host), Disruption::Machine);
                prop_assert!(quorums[0].up() >= least);
            }
        }
    }
}
