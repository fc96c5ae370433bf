use std::os::unix::fs::symlink;

use proptest::prelude::*;

use super::*;

/// No two of them clash, as the server sees to that.
fn revision() -> impl Strategy<Value = Vec<Node>> {
    let form = prop_oneof![
        "[ab]\n".prop_map(|text| Form::File(inline(&text))),
        "[xy]\n".prop_map(|text| Form::Appended(inline(&text))),
        Just(Form::Directory),
        Just(Form::Link("nowhere".into())),
    ];
    let paths = prop::sample::select(vec![
        "/etc/old",
        "/etc/link",
        "/etc/dir",
        "/etc/a",
        "/etc/a/b",
        "/etc/a/b/c",
    ]);
    let mode = prop::option::of(prop::sample::select(vec![0o700, 0o755]));
    prop::collection::btree_map(paths, (form, mode), 0..5).prop_map(|all| {
        let is_in_the_way =
            |path: &str| all.get(path).is_some_and(|(form, _)| *form != Form::Directory);
        let free =
            all.iter().filter(|(path, _)| !crate::keeper::tree::parents(path).any(is_in_the_way));
        free.map(|(path, (form, mode))| Node { mode: *mode, ..node(path, form.clone()) }).collect()
    })
}

fn used_machine() -> Machine {
    let machine = Machine::new();
    machine.write("/etc/old", "old\n");
    machine.write("/etc/dir/data", "data");
    symlink("old", machine.path("/etc/link")).unwrap();
    machine
}

proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 128,
        ..Default::default()
    })]

    #[test]
    fn a_rollback_leaves_the_node_as_it_was(good in revision(), bad in revision()) {
        let machine = used_machine();
        prop_assume!(machine.hold(&good).vetoes.is_empty());
        let before = machine.picture();
        machine.hold(&bad);
        machine.hold(&good);
        prop_assert_eq!(machine.picture(), before);
    }

    #[test]
    fn after_any_revisions_a_second_run_changes_nothing_and_none_leaves_a_trace(
        revisions in prop::collection::vec(revision(), 1..4),
    ) {
        let machine = used_machine();
        let before = machine.picture();
        for nodes in &revisions {
            let (first, second) = (machine.hold(nodes), machine.hold(nodes));
            prop_assert_eq!(second.counts.changed, 0, "{:?}", told(&second));
            let is_of_ours = |item: &String| item.starts_with("failed") && item.contains("/etc/a");
            prop_assert!(!told(&first).iter().any(is_of_ours), "{:?}", told(&first));
        }
        machine.hold(&[]);
        prop_assert_eq!(machine.picture(), before);
    }
}
