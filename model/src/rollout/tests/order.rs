use std::collections::BTreeSet;

use super::*;

/// Whether each host goes before each, for hosts that are given as lists of roles.
fn leads(after: Value, hosts: &[&str]) -> Vec<Vec<bool>> {
    let manners: Manners = from_value(json!({"after": after})).unwrap();
    let names = |roles: &&str| roles.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let hosts: Vec<Vec<Name>> = hosts.iter().map(names).collect();
    let order = Order::new(&manners, &hosts.iter().map(BTreeSet::from_iter).collect::<Vec<_>>());
    let row = |&kind| order.kinds.iter().map(|&other| order.leads(kind, other)).collect();
    order.kinds.iter().map(row).collect()
}

#[test]
fn earlier_roles_go_first_whatever_else_their_hosts_have() {
    let after = json!({"store": ["base"], "web": ["base"], "api": ["base", "store"], "node": ["base", "api"]});
    for [first, second] in [
        ["api", "node"],
        ["api node", "node"],
        ["api", "api node"],
        ["base store api node", "base node"],
        ["base api", "base web node"],
        ["store node", "api"],
    ] {
        assert_eq!(
            leads(after.clone(), &[first, second]),
            [[false, true], [false, false]],
            "{first}"
        );
    }
    assert_eq!(leads(after, &["api node", "api node other", "other"]), [[false; 3]; 3]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_roles_hosts_have_all_get_their_turn_after_those_that_lead_them(
        edges in prop::collection::btree_set((0..5_usize, 0..5_usize), 0..10),
        hosts in prop::collection::vec(prop::collection::btree_set(0..5_usize, 0..4), 1..10),
        max_down in 1..4_usize,
    ) {
        let earlier = |role| edges.iter().filter(move |it| it.0 == role && it.1 < role).map(|it| format!("r{}", it.1));
        let after: Value = (0..5).map(|role| (format!("r{role}"), earlier(role).collect::<Value>())).collect();
        let roles = |host: &BTreeSet<usize>| host.iter().map(|it| format!("r{it}")).collect::<Vec<_>>().join(" ");
        let hosts: Vec<String> = hosts.iter().map(roles).collect();
        let leads = leads(after, &hosts.iter().map(String::as_str).collect::<Vec<_>>());

        let mut run = Run::new(json!({"steps": [10, 50], "max_down": max_down}), hosts.len());
        for _ in 0..=2 * hosts.len() {
            let pending: Vec<_> = run.hosts.iter().map(|host| host.state != Turn::Done).collect();
            let is_held = |host: usize| pending.iter().zip(&leads).any(|(&it, leads)| it && leads[host]);
            for (host, sight) in run.sights.iter_mut().enumerate() {
                sight.hold = is_held(host).then(|| Hold { why: "order".into(), is_moving: true });
            }
            prop_assert!(!run.next().into_iter().any(is_held));
        }
        prop_assert_eq!(run.rollout.state, State::Done);
    }
}
