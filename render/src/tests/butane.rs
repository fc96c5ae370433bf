//! What Butane's keys come to.

use lariat_model::revision::Form;

use super::*;

#[test]
fn keys_are_respelled_and_scalars_read_as_their_key_says() {
    let body = "
passwd:
  users: [{name: ops, uid: 0x10, no_create_home: yes, ssh_authorized_keys: [a, a], gecos: 007}]
storage:
  disks: [{device: /dev/sdb, wipe_table: true, partitions: [{label: 0644, size_mib: 1_000}]}]
  files:
    - &base {path: /etc/a, mode: 0640, contents: {inline: 1.10}}
    - {<<: *base, path: /etc/b, mode: 420, user: ~}
kernel_arguments: {should_not_exist: [quiet]}
";
    let contents = json!({"source": "data:,1.10"});
    let expected = json!({
        "ignition": {"version": "3.3.0"},
        "passwd": {"users": [
            {"name": "ops", "uid": 16, "noCreateHome": true, "sshAuthorizedKeys": ["a"], "gecos": "007"},
        ]},
        "storage": {
            "disks": [{"device": "/dev/sdb", "wipeTable": true, "partitions": [{"label": "0644", "sizeMiB": 1000}]}],
            "files": [
                {"path": "/etc/a", "mode": 0o640, "contents": contents},
                {"path": "/etc/b", "mode": 0o644, "contents": contents},
            ],
        },
        "kernelArguments": {"shouldNotExist": ["quiet"]},
    });
    assert_eq!(ignition(&render(role("a.bu", body, json!({})), json!({}))), expected);
    let ready = json!({"ignition": format!("{expected:#}").replace("  ", "\t")});
    assert_eq!(ignition(&render(ready, json!({}))), expected);
}

#[test]
fn local_files_trees_units_and_keys_are_put_in() {
    let body = "
storage:
  trees: [{local: site, path: /srv/www}]
  files: [{path: /etc/a, contents: {local: ./a}}, {path: /srv/www/run, mode: 0700}]
systemd: {units: [{name: a.service, contents_local: a.service}]}
passwd: {users: [{name: core, ssh_authorized_keys_local: [keys]}]}
";
    let files = json!({
        "a": {"base64": "AP8="}, "a.service": {"text": "\u{feff}[Unit]\n"}, "keys": {"text": "k1\r\n\nk2\n"},
        "site/run": {"text": "x", "executable": true}, "site/d/now": {"link": "../run"},
    });
    let config = ignition(&render(role("a.bu", body, json!({"files": files})), json!({})));
    let storage = json!({
        "files": [
            {"path": "/srv/www/run", "mode": 0o700, "contents": {"source": "data:,x"}},
            {"path": "/etc/a", "contents": {"source": "data:;base64,AP8="}},
        ],
        "links": [{"path": "/srv/www/d/now", "target": "../run"}],
    });
    assert_eq!(config["storage"], storage);
    assert_eq!(config["systemd"]["units"][0]["contents"], "[Unit]\n");
    assert_eq!(config["passwd"]["users"][0]["sshAuthorizedKeys"], json!(["k1", "k2"]));
}

#[test]
fn a_mount_unit_is_made_and_left_to_ignition_with_its_disk() {
    let body = "
storage:
  luks: [{name: a-b, device: /dev/sdb, clevis: {tang: [{url: 'http://tang', thumbprint: t}]}}]
  filesystems:
    - {device: /dev/mapper/a-b, path: /var/a b, format: xfs, mount_options: [ro], with_mount_unit: true}
";
    let rendered = render(role("a.bu", body, json!({})), json!({}));
    let unit = &ignition(&rendered)["systemd"]["units"][0];
    assert_eq!(unit["name"], r"var-a\x20b.mount");
    for line in [
        r"After=systemd-fsck@dev-mapper-a\x2db.service",
        "Options=ro,_netdev",
        "RequiredBy=remote-fs.target",
    ] {
        assert!(unit.text("contents").lines().any(|it| it == line), "{unit}");
    }
    assert!(rendered.part.nodes.is_empty() && rendered.part.units.is_empty());
    assert_eq!(rendered.part.first_boot[0].what, "disks and file systems");
}

#[test]
fn an_inline_merge_is_flattened_and_overrides_its_parent() {
    let body = r#"
ignition:
  config:
    merge:
      - inline: '{"ignition": {"version": "3.1.0"}, "storage": {"links": [{"path": "/a", "target": "\ud83d\ude00"}]}}'
storage: {files: [{path: /a}]}
"#;
    let config = ignition(&render(role("a.bu", body, json!({})), json!({})));
    assert_eq!(config["storage"], json!({"links": [{"path": "/a", "target": "😀"}]}));
    assert_eq!(config["ignition"], json!({"version": "3.3.0"}));
}

#[test]
fn compressed_contents_are_unpacked_and_an_append_alone_leaves_the_file_to_others() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"packed").unwrap();
    let source = source::data_url(&gzip.finish().unwrap());
    let body = format!(
        "storage: {{files: [{{path: /a, contents: {{source: '{source}', compression: gzip}}}},
                            {{path: /b, append: [{{inline: x}}]}}]}}"
    );
    let rendered = render(role("a.bu", &body, json!({})), json!({}));
    assert_eq!(contents(&ignition(&rendered), "/a"), "packed");
    assert!(matches!(rendered.part.nodes[1].form, Form::Appended(_)));
    assert_eq!(rendered.part.nodes[1].mode, None);
}

#[test]
fn the_version_is_the_oldest_that_has_every_key() {
    let body = "storage: {luks: [{name: a, device: /dev/sdb, discard: true}]}";
    let config = flatten(json!({}), &[render(role("a.bu", body, json!({})), json!({}))], false);
    assert_eq!(config["ignition"]["version"], "3.4.0");
}

#[test]
fn a_unit_watches_its_files_and_the_paths_that_it_names() {
    let body = "
storage: {files: [{path: /etc/containers/systemd/web.container, contents: {inline: '[Install]'}}]}
systemd:
  units:
    - name: a.service
      dropins:
        - name: b.conf
          contents: |
            [Service]
            # Not /etc/comment.
            EnvironmentFile=-/etc/a.env
            ExecStart=/bin/a --config=/etc/a.toml -v /etc/:/host
";
    let keys = json!({"restarts": {"a.service": ["/etc/a.d"]}});
    let units = &render(role("a.bu", body, keys), json!({})).part.units;
    let watched = "/bin/a /etc /etc/a.d /etc/a.d/ /etc/a.env /etc/a.toml /etc/systemd/system/a.service.d/b.conf /host";
    assert_eq!(units[0].watches.join(" "), watched);
    assert_eq!((units[1].name.as_str(), units[1].generated), ("web.service", true));
}
