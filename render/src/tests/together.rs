//! Several roles on one host.

use super::*;
use crate::check_together;

fn two(first: &str, second: &str) -> [Arc<Rendered>; 2] {
    [("a", first), ("b", second)].map(|(name, body)| {
        try_render(name, role(&format!("{name}.bu"), body, json!({})), json!({})).unwrap()
    })
}

#[test]
fn two_roles_cannot_claim_one_path_or_disagree() {
    let unit = "systemd: {units: [{name: a.service, enabled: true, contents: '[Unit]'}]}";
    for (first, second, expected) in [
        (
            "storage: {files: [{path: /opt/a}]}",
            "\nstorage: {directories: [{path: /var/opt/a}]}",
            "role b: b.bu:4: /var/opt/a is also claimed by role a, at a.bu:3",
        ),
        (unit, "storage: {files: [{path: /etc/systemd/system/a.service}]}", "is also claimed"),
        (unit, "systemd: {units: [{name: a.service, enabled: false}]}", "`enabled` differs"),
        (
            "passwd: {users: [{name: a, uid: 1}]}",
            "passwd: {users: [{name: a, uid: 2}]}",
            "role b: b.bu:3: `uid` differs from what another role says at a.bu:3",
        ),
        (
            "kernel_arguments: {should_exist: [a]}",
            "kernel_arguments: {should_not_exist: [a]}",
            "differs",
        ),
        (
            "storage: {disks: [{device: /dev/sdb, partitions: [{number: 1, label: a}]}]}",
            "storage: {disks: [{device: /dev/sdb, partitions: [{number: 2, label: a}]}]}",
            "a.bu:3: once merged, two partitions have one label",
        ),
    ] {
        let faults = check_together(&two(first, second)).unwrap_err();
        assert!(faults.len() == 1 && faults[0].contains(expected), "{faults:?}");
    }
}

#[test]
fn roles_may_each_add_to_one_user_and_one_unit() {
    let body = |name: &str| {
        format!(
            "passwd: {{users: [{{name: core, ssh_authorized_keys: [shared, {name}]}}]}}
systemd: {{units: [{{name: a.service, dropins: [{{name: {name}.conf, contents: ''}}]}}]}}"
        )
    };
    let roles = two(&body("a"), &body("b"));
    assert_eq!(check_together(&roles), Ok(vec![]));
    let config = flatten(json!({}), &roles, false);
    assert_eq!(
        config["passwd"]["users"],
        json!([{"name": "core", "sshAuthorizedKeys": ["shared", "a", "b"]}])
    );
    assert_eq!(config["systemd"]["units"][0].list("dropins").len(), 2);
}

#[test]
fn any_disk_but_the_installed_one_is_named() {
    let own = "storage:
  disks: [{device: /dev/disk/by-id/coreos-boot-disk, partitions: [{label: var}]}]
  filesystems: [{device: /dev/disk/by-partlabel/var, format: xfs}]";
    for (second, others) in [
        ("", &[][..]),
        ("storage: {disks: [{device: /dev/sdb}]}", &["/dev/sdb"]),
        (
            "storage: {filesystems: [{device: /dev/disk/by-partlabel/data, format: xfs}]}",
            &["/dev/disk/by-partlabel/data"],
        ),
        (
            "storage: {raid: [{name: r, level: raid1, devices: [/dev/sdc]}], luks: [{name: l, device: /dev/md/r}]}",
            &["/dev/sdc"],
        ),
        (
            "ignition: {config: {merge: [{source: 'http://a/b'}]}}",
            &["any that a fetched config names"],
        ),
    ] {
        assert_eq!(check_together(&two(own, second)).unwrap(), others);
    }
}

#[test]
fn the_labels_that_are_taken_for_its_own_are_named_with_their_disks() {
    let roles = two(
        "storage: {disks: [{device: /dev/sdb, partitions: [{label: data}, {label: spare}]}]}",
        "storage: {filesystems: [{device: /dev/disk/by-partlabel/data, format: xfs},
                                 {device: /dev/disk/by-label/ROOT, format: xfs},
                                 {device: /dev/disk/by-label/theirs, format: xfs}]}",
    );
    assert_eq!(
        json!(crate::own_labels(&flatten(json!({}), &roles, false))),
        json!({"/dev/disk/by-label/ROOT": null, "/dev/disk/by-partlabel/data": "/dev/sdb"})
    );
}
