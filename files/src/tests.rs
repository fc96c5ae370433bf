use std::{fs, os::unix::fs::symlink, path::PathBuf};

use lariat_model::inventory::{Host, Inventory};
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// The folder `repo`, beside a file that is none of its business.
struct Repository(TempDir);

impl Repository {
    fn with(files: &[(&str, &str)]) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        for (name, text) in files.iter().chain(&[("../outside", "the server's own")]) {
            fs::create_dir_all(repository.path(name).parent().unwrap()).unwrap();
            fs::write(repository.path(name), text).unwrap();
        }
        repository
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("repo").join(name)
    }

    fn load(&self, paths: &[&str]) -> Result<Loaded> {
        let reach =
            Reach::Within { root: self.path(""), variables: vec!["PA*".into(), "*_URL".into()] };
        load(&paths.iter().map(PathBuf::from).collect::<Vec<_>>(), &reach)
    }

    #[track_caller]
    fn inventory(&self, paths: &[&str]) -> Value {
        let loaded = self.load(paths).unwrap();
        assert_eq!(loaded.report(""), "");
        json!(loaded.inventory)
    }

    fn mistakes(&self, paths: &[&str]) -> String {
        self.load(paths).map_or_else(|error| format!("{error:#}"), |loaded| loaded.report(""))
    }
}

#[test]
fn every_mistake_is_told_once_with_its_place_and_the_key_that_was_meant() {
    let yaml = "version: 1
subnets:
  a: {purpose: privat, cidr: 10.0.0.1/24, mtu: big}
hosts:
  n1:
    group: a
    mac: [02:00:00:00:00:01]
    protected: yes
  n2:
    macs: [nonsense, 02:00:00:00:00:02]
    bmc: {usrname: a, password: half,hunter2}
";
    let told = Repository::with(&[("a.yaml", yaml)]).mistakes(&["a.yaml"]);
    let expected = [
        "a.yaml, line 3, column 7: subnet a: `purpose`: `privat` is not supported",
        "a.yaml, line 3, column 24: subnet a: `cidr`: ",
        "a.yaml, line 3, column 43: subnet a: `mtu`: it takes a whole number up to 65535",
        "a.yaml, line 7, column 5: host n1: there is no key `mac`: did you mean `macs`?",
        "a.yaml, line 8, column 5: host n1: `protected`: it takes `true` or `false`",
        "a.yaml, line 9, column 3: host n2: `group` is missing",
        "a.yaml, line 10, column 12: host n2: `macs`: `nonsense` is not a MAC",
        "a.yaml, line 11, column 11: host n2: `bmc` takes only url, username, password, mac, fingerprint; quote a password that has a comma, or did you mean `username`?",
        "a.yaml, line 11, column 38: host n2: `bmc` takes only",
    ];
    assert_eq!(told.lines().count(), expected.len(), "{told}");
    for (line, start) in told.lines().zip(expected) {
        assert!(line.starts_with(start) && !line.contains("hunter2"), "{line}");
    }
}

#[test]
fn a_refusal_gets_its_lines_and_loses_the_echoes_of_what_was_left_out() {
    let yaml = "version: 1\ngroups:\n  a: {imgae: x}\nhosts:\n  n1: {group: a, macs: []}\n  n2:\n    group: b\n    macs: []\n";
    let loaded = Repository::with(&[("a.yaml", yaml)]).load(&["a.yaml"]).unwrap();
    let told = loaded
        .report("host n1: there is no group named a\nhost n2: `macs` is empty\nhost n9: other");
    assert_eq!(
        told.lines().skip(1).collect::<Vec<_>>(),
        ["a.yaml, line 8, column 5: host n2: `macs` is empty", "host n9: other"]
    );
}

#[test]
fn a_site_is_laid_over_its_base_and_each_path_is_of_its_own_file() {
    let base = "version: 1
params: {gone: 1}
roles: {motd: {butane: motd.yaml}}
groups:
  a: {params: {x: 1, y: 1}, kernel_args: [one], console: tty0, disk: {model: M}}
  b:
hosts:
  N1: {group: a, macs: [02:00:00:00:00:01], bmc: {username: u, password: {env: UNSET}}}
  n2: {group: a, macs: [02:00:00:00:00:02]}
";
    let site = "version: 1
params: {gone: null}
roles:
groups:
  a: {params: {y: 2}, kernel_args: [two], console: null, disk: {serial: S}}
hosts:
  n1: {bmc: {password: {file: password}}}
  n2: ~
";
    let files = [
        ("base/a.yaml", base),
        ("base/motd.yaml", "variant: fcos"),
        ("base/.hidden.yaml", "["),
        ("site/a.yml", site),
        ("site/password", "secret\n"),
    ];
    let all = Repository::with(&files).inventory(&["base", "site"]);
    assert_eq!(
        all["groups"],
        json!({"a": {"params": {"x": 1, "y": 2}, "kernel_args": ["two"], "disk": {"serial": "S"}}, "b": {}})
    );
    let bmc = json!({"username": "u", "password": "secret"});
    assert_eq!(
        all["hosts"],
        json!({"n1": {"group": "a", "macs": ["02:00:00:00:00:01"], "bmc": bmc}})
    );
    assert_eq!(
        (&all["roles"]["motd"]["text"], &all["params"]),
        (&json!("variant: fcos"), &json!({"gone": null}))
    );
}

#[test]
fn a_folder_may_declare_a_thing_only_once_and_no_file_of_it_is_passed_over() {
    let one = "version: 1\ndomain: a.example\ngroups:\n  a:\n";
    let told =
        Repository::with(&[("1.yaml", one), ("2.yaml", one), ("3.json", "{}"), ("4.yml", "")])
            .mistakes(&["."]);
    let expected = [
        "2.yaml, line 4, column 3: `groups.a` is also in 1.yaml, line 4",
        "3.json, line 1",
        "4.yml, line 1",
    ];
    assert!(told.lines().count() == 3 && expected.iter().all(|it| told.contains(it)), "{told}");
    assert!(
        Repository::with(&[("sub/a.yaml", one)]).mistakes(&["."]).contains("no inventory in it")
    );
}

#[test]
fn a_repository_reaches_nothing_outside_itself() {
    let butane =
        |local: &str| json!({"butane": format!("storage:\n  trees:\n    - local: {local}\n")});
    for path in
        ["../outside", "../absent", "link", "up/outside", "in/../../outside", "/etc/passwd", "loop"]
    {
        for thing in [
            json!({"secrets": {"a": {"file": path}}}),
            json!({"hosts": {"a": {"group": "a", "macs": [], "bmc": {"password": {"file": path}}}}}),
            json!({"images": {"a": {"family": "custom", "kernel": path}}}),
            json!({"images": {"a": {"family": "custom", "answer_file": path}}}),
            json!({"roles": {"a": {"butane": path}}}),
            json!({"roles": {"a": {"butane": butane("x")["butane"], "files_dir": path}}}),
            json!({"roles": {"a": butane("up/outside")}}),
        ] {
            let repository = Repository::with(&[
                ("in/a", ""),
                ("a.json", &thing.to_string().replacen('{', "{\"version\":1,", 1)),
            ]);
            for (link, target) in [
                ("link", repository.path("../outside")),
                ("up", "..".into()),
                ("loop", "loop".into()),
            ] {
                symlink(target, repository.path(link)).unwrap();
            }
            for told in [repository.mistakes(&["a.json"]), repository.mistakes(&[path])] {
                assert!(
                    told.contains("leads out of the repository") || told.contains("a loop"),
                    "{thing}: {told}"
                );
            }
        }
    }
}

#[test]
fn a_link_that_stays_inside_is_followed_and_one_in_a_tree_is_kept() {
    let yaml = "version: 1\nsecrets: {a: {file: ../link}}\nroles: {a: {butane: \"trees:\\n- local: tree\"}}";
    let repository =
        Repository::with(&[("site/a.yaml", yaml), ("site/tree/a", "a"), ("real", "secret")]);
    symlink("site/../real", repository.path("link")).unwrap();
    symlink("/etc/passwd", repository.path("site/tree/b")).unwrap();
    let all = repository.inventory(&["site"]);
    assert_eq!(all["secrets"]["a"]["value"], "secret");
    assert_eq!(
        all["roles"]["a"]["files"],
        json!({"tree/a": {"text": "a"}, "tree/b": {"link": "/etc/passwd"}})
    );
}

#[test]
fn a_repository_reads_only_the_variables_that_it_is_allowed() {
    let with = |name: &str| {
        Repository::with(&[("a.yaml", &format!("version: 1\nsecrets: {{a: {{env: {name}}}}}"))])
    };
    assert_eq!(
        with("PATH").inventory(&["a.yaml"])["secrets"]["a"]["value"],
        std::env::var("PATH").unwrap()
    );
    for name in ["HOME", "LARIAT_DATABASE_URL"] {
        assert!(with(name).mistakes(&["a.yaml"]).contains(&format!("--sync-env {name}")));
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let bomb: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    let chain: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (yaml, why) in [
        (bomb, "128 MiB"),
        // Each map takes far more than its one member.
        (
            format!("m: &m {{k: v}}\nn: &n [{}]\no: [{}]", "*m, ".repeat(500), "*n, ".repeat(500)),
            "128 MiB",
        ),
        (chain, "32 deep"),
        (format!("b: {}", "[".repeat(99) + &"]".repeat(99)), "32 deep"),
    ] {
        let refusal = parse::<Value>(&format!("a0: &a0 [x]\n{yaml}")).unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
    }
}

/// As a file is read by serde-saphyr alone.
fn by_saphyr<T: DeserializeOwned>(yaml: &str) -> Option<T> {
    tree::scalar(yaml)
}

#[test]
fn tags_and_merges_mean_what_they_do_to_serde_saphyr() {
    let yaml = "a: &a {b: !!str 1, c: !!int '2', d: !!binary aGk=, e: ! 3, f: ~, g: , '<<': 1, i: !own x}\nh: {<<: [*a], b: 0}\n";
    assert_eq!(parse::<Value>(yaml).unwrap(), by_saphyr::<Value>(yaml).unwrap());
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1e9..1e9_f64).prop_map(|it| json!((it * 8.0).round() / 8.0)),
        "(no|null|~|0644|1\\.30|<<|[ -~\n\t\r\u{e9}\u{85}\u{2028}]{0,12})".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("<<|[ -~]{0,5}", inner, 0..3).prop_map(|it| json!(it)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1_000,
        ..Default::default()
    })]

    #[test]
    fn a_bare_word_means_what_it_does_to_serde_saphyr(word in "(?i:true|false|yes|null|\\.inf|[-+0-9._xoeb]{1,6}|[0-9]{18,22})") {
        for key in ["params: {a: @}", "disk: {serial: @}", "disk: {min_size: @}", "installed: @", "drift: {interval: @}", "kernel_args: @", "bmc_setup: @"] {
            let yaml = format!("group: a\nmacs: []\n{}", key.replace('@', &word));
            let (ours, theirs) = (parse::<Host>(&yaml), by_saphyr::<Host>(&yaml));
            if theirs.is_some() && !ours.as_ref().is_err_and(|it| it.to_string().contains("lose that digit")) {
                prop_assert_eq!(ours.ok(), theirs, "{}", yaml);
            }
        }
    }

    #[test]
    fn what_is_written_is_read_back_the_same(value in any_value()) {
        let inventory = Inventory { params: [("a".into(), value)].into(), ..Inventory::default() };
        prop_assert_eq!(parse::<Inventory>(&write(&inventory).unwrap()).unwrap(), inventory);
    }

    #[test]
    fn no_text_panics(yaml in "(version: 1\n|hosts:|macs|bmc|<<|&a |\\*a|!!|[-:,\\[\\]{}\"\n ?a1]){0,30}") {
        let repository = Repository::with(&[("a.yaml", &yaml)]);
        let loaded = repository.load(&["a.yaml", "a.yaml"]).unwrap();
        prop_assert_eq!(loaded.has_mistakes(), !loaded.report("").is_empty());
    }
}
