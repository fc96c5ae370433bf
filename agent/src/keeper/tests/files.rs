use std::os::unix::fs::{PermissionsExt, symlink};

use lariat_model::inventory::DriftAction;

use super::*;

#[test]
fn a_write_replaces_the_file_and_a_second_run_touches_nothing() {
    let machine = Machine::new();
    machine.write("/etc/a", "old\n");
    let reader = fs::File::open(machine.path("/etc/a")).unwrap();
    let nodes = [file("/etc/a", "new\n"), node("/etc/b", Form::HardLink("/etc/a".into()))];
    assert_eq!(machine.hold(&nodes).counts.changed, 2);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(machine.read("/etc/b"), "new\n");

    let stamps = || {
        ["/etc/a", "/var/lib/lariat/config/ledger.json"]
            .map(|it| machine.path(it).metadata().unwrap().ino())
    };
    let before = stamps();
    assert_eq!((machine.hold(&nodes).counts.ok, stamps()), (2, before));
}

#[test]
fn drift_is_healed_reported_or_ignored_and_a_roles_change_is_made_regardless() {
    let mut machine = Machine::new();
    let nodes = [file("/etc/a", "one\n"), file("/etc/cache/b", "one\n")];
    machine.drift =
        Drift { action: DriftAction::Report, ignore: vec!["/etc/ca*".into()], ..Drift::default() };
    machine.hold(&nodes);
    nodes.iter().for_each(|node| machine.write(&node.path, "two\n"));

    let tally = machine.hold(&nodes);
    assert_eq!(
        (told(&tally), tally.counts.skipped),
        (vec!["skipped file /etc/a: had other contents".into()], 2)
    );
    assert_eq!(
        tally.items[0].diff.as_deref(),
        Some("--- found\n+++ wanted\n@@ -1 +1 @@\n-two\n+one\n")
    );
    assert_eq!(machine.read("/etc/a"), "two\n");

    machine.drift.action = DriftAction::Heal;
    assert!(machine.hold(&nodes).items[0].drift);
    assert_eq!([machine.read("/etc/a"), machine.read("/etc/cache/b")], ["one\n", "two\n"]);
    assert!(!machine.hold(&[nodes[0].clone(), file("/etc/cache/b", "three\n")]).items[0].drift);
    assert_eq!(machine.read("/etc/cache/b"), "three\n");
}

#[test]
fn no_diff_shows_what_is_or_was_secret_or_private() {
    let machine = Machine::new();
    machine.write("/etc/private", "hunter2");
    fs::set_permissions(machine.path("/etc/private"), fs::Permissions::from_mode(0o600)).unwrap();
    let first = machine
        .hold(&[Node { secret: true, ..file("/etc/a", "hunter2") }, file("/etc/private", "open")]);
    let second = machine.hold(&[file("/etc/a", "open")]);
    assert_eq!(
        first.items.iter().chain(&second.items).map(|item| item.diff.is_none()).collect::<Vec<_>>(),
        [true; 4]
    );
}

#[test]
fn what_is_appended_is_kept_beside_what_others_write() {
    let machine = Machine::new();
    let append = |text| [node("/etc/hosts", Form::Appended(inline(text)))];
    machine.write("/etc/hosts", "110.0.0.1 a\n");
    machine.hold(&append("10.0.0.1 a\n"));
    machine.write("/etc/hosts", &(machine.read("/etc/hosts") + "theirs\n"));
    assert_eq!(machine.hold(&append("10.0.0.1 a\n")).counts.ok, 1);
    machine.hold(&append("10.0.0.2 b\n"));
    assert_eq!(machine.read("/etc/hosts"), "110.0.0.1 a\ntheirs\n10.0.0.2 b\n");
    machine.hold(&[]);
    assert_eq!(machine.read("/etc/hosts"), "110.0.0.1 a\ntheirs\n");
}

#[test]
fn data_in_a_directory_is_never_removed() {
    let machine = Machine::new();
    machine.hold(&[node("/etc/d", Form::Directory)]);
    machine.write("/etc/d/data", "theirs");
    assert!(told(&machine.hold(&[file("/etc/d", "")]))[0].contains("is not empty"));
    assert_eq!(told(&machine.hold(&[])), ["changed directory /etc/d: left, as it is not empty"]);
    assert_eq!(machine.read("/etc/d/data"), "theirs");
}

#[test]
fn links_on_the_way_are_followed_within_the_root_and_a_link_at_the_end_is_not() {
    let machine = Machine::new();
    machine.write("/var/opt/target", "theirs");
    symlink("/var/../../var/opt", machine.path("/opt")).unwrap();
    symlink("target", machine.path("/var/opt/a")).unwrap();
    let tally = machine.hold(&[file("/opt/a", "ours"), node("/opt", Form::Directory)]);
    assert_eq!([machine.read("/var/opt/a"), machine.read("/var/opt/target")], ["ours", "theirs"]);
    assert!(
        told(&tally)[0].starts_with("failed directory /opt") && machine.path("/opt").is_symlink()
    );
}
