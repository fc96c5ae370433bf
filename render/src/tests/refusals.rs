//! Each mistake is told with its file and line.

use super::*;

#[test]
fn a_mistake_names_its_line_and_its_remedy() {
    for (body, expected) in [
        (
            "boot_device: {mirror: {}}",
            "a.bu:3: `boot_device` is sugar that only Butane translates: run `butane`",
        ),
        ("\ngrub: {users: []}", "a.bu:4: `grub` is sugar"),
        ("storage:\n  file: []", "a.bu:4: `file` is no key here: use directories, disks, files,"),
        ("storage:\n  files:\n    - path: etc/a", "a.bu:5: `path` must begin with `/`"),
        ("storage: {files: [{path: /etc/../a}]}", "must have no `//`"),
        (
            "storage: {files: [{path: /a, mode: 644}]}",
            "`mode` is decimal, and means 01204: write 0644",
        ),
        ("storage: {files: [{path: /a, mode: 400}]}", "write 0400"),
        ("storage: {files: [{mode: 0644}]}", "`path` is missing"),
        ("storage: {files: {path: /a}}", "`files` must be a list"),
        ("storage: {files: [{path: /a, overwrite: true}]}", "`overwrite` needs `contents`"),
        ("storage: {files: [{path: /a, contents: {local: ../b}}]}", "outside the role's folder"),
        ("storage: {files: [{path: /a, contents: {local: b}}]}", "the role has no file b"),
        ("storage: {files: [{path: /a, contents: {source: 'file:///b'}}]}", "`source` is a data,"),
        ("storage: {files: [{path: /a, contents: {inline: {{ b }}}}]}", "without `.j2`"),
        (
            "storage:\n  files: [{path: /a}]\n  links: [{path: /a, target: b}]",
            "a.bu:5: the same entry is also at a.bu:4",
        ),
        ("storage: {files: [{path: /a}, {path: /a/b}]}", "/a/b is under /a"),
        ("storage: {files: [{path: /var/usrlocal/bin/lariat}]}", "where Lariat keeps its agent"),
        ("storage: {links: [{path: /var/lib, target: a}]}", "where Lariat keeps its agent"),
        ("systemd: {units: [{name: lariat-agent.service, mask: true}]}", "keeps its agent"),
        ("systemd: {units: [{name: lariat-agent.service, enabled: false}]}", "cannot disable"),
        ("systemd: {units: [{name: ../a.service}]}", "must have only letters"),
        (
            "systemd: {units: [{name: a.service, contents: \"[Unit]\\noops\"}]}",
            "line 2 of its contents",
        ),
        ("passwd: {users: [{name: --root}]}", "with no `-` first"),
        ("ignition: {config: {replace: {source: 'http://a'}}}", "use `merge`"),
        (
            "storage: {filesystems: [{device: /dev/a, format: xfs, with_mount_unit: true}]}",
            "needs a `path`",
        ),
        ("storage: {}\nstorage: {}", "a.bu:4: `storage` is given twice"),
        ("---\nstorage: {}", "one document"),
        ("storage: [", "a.bu:"),
    ] {
        let refusal = refusal(role("a.bu", body, json!({})), json!({}));
        assert!(refusal.contains(expected), "{body}\n{refusal}");
    }
}

#[test]
fn a_roles_own_keys_are_checked() {
    for (role, expected) in [
        (json!({}), "give it or `ignition`"),
        (json!({"butane": "a.bu"}), "only `lariat apply` reads files"),
        (json!({"butane": "variant: openshift\n"}), "butane:1: `variant` must be fcos or flatcar"),
        (json!({"butane": "variant: fcos\nversion: 1.8.0-experimental"}), "butane:2: `version`"),
        (json!({"ignition": HEAD}), "this is Butane"),
        (json!({"ignition": r#"{"ignition": {"version": "2.2.0"}}"#}), "from 3.0.0"),
        (json!({"butane": HEAD, "command": "true"}), "needs `stage: bootstrap`"),
        (json!({"butane": HEAD, "restarts": {"a": []}}), "must end in a type of unit"),
        (json!({"butane": HEAD, "files": {"../a": {"text": ""}}}), "plain relative path"),
    ] {
        let refusal = refusal(role, json!({}));
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn what_would_expand_without_end_is_refused() {
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let laughs = format!("a0: &a0 x\n{}", aliases.collect::<String>());
    assert!(refusal(role("a.bu", &laughs, json!({})), json!({})).contains("expands to too much"));

    let entries = (0..9).map(|n| format!("{{path: /a{n}, contents: {{local: big}}}},"));
    let body = format!("storage: {{files: [{}]}}", entries.collect::<String>());
    let files = json!({"files": {"big": {"text": "x".repeat(1 << 20)}}});
    assert_eq!(refusal(role("a.bu", &body, files), json!({})).matches("at most").count(), 1);

    let spin = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    assert!(refusal(role("a.j2", spin, json!({})), json!({})).contains("too many steps"));
}
