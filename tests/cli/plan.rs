//! `lariat plan`, `export`, `schema` and `--prune`.

use super::*;

const MOTD: &str = "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n    - {path: /etc/motd, contents: {local: motd}}\n";

#[test]
fn a_plan_is_what_the_apply_then_does() {
    let site = Site::new();
    let layer = "version: 1\nroles:\n  motd: {butane: motd.bu}\ngroups:\n  rack: {roles: [motd], params: {room: Bern}}\nhosts:\n  node02: null\n  node03: {group: rack, macs: [02:00:00:00:00:03]}\n";
    site.write("bern/site.yaml", layer);
    site.write("bern/motd.bu", MOTD);
    site.write("bern/motd", "Grüezi\n");
    site.ok("apply -f fleet --source bern");

    let files = "-f fleet -f bern --source bern --prune";
    let plan = site.ok(&format!("plan {files}"));
    for part in [
        "+ role motd\n",
        "~ group rack\n    ~ params.room: \"Zürich\" -> \"Bern\"\n    + roles: [\"motd\"]\n",
        "+ host node03\n    + addresses.private: \"198.18.11.3\"\n",
        "- host node02\n",
        "config of node01\n    + file /etc/motd\n        + mode: \"0644\"\n        @@ -0,0 +1 @@\n        +Grüezi\n",
        "2 to add, 1 to change, 1 to delete; the config of 1 host changes\n",
    ] {
        assert!(
            plan.contains(part) && !plan.contains(PASSWORD),
            "`{part}` is missing from:\n{plan}"
        );
    }
    site.refuses(&format!("plan --check {files}"), &["differs"]);
    site.ok(&format!("apply {files}"));
    assert_eq!(site.ok(&format!("plan --check {files}")), "no changes\n");

    site.write("elsewhere/all.yaml", site.ok("export"));
    assert_eq!(site.ok("plan --check -f elsewhere"), "no changes\n");
}

#[test]
fn a_file_prunes_only_its_own_and_only_when_asked() {
    let site = Site::new();
    site.write("other.yaml", "version: 1\ngroups: {other: }");
    assert_eq!(site.ok("apply -f other.yaml --prune"), "added group other\n");
    site.write("fleet/site.yaml", SITE.split("  node02:").next().unwrap());
    let kept = site.command("apply -f fleet/../fleet/site.yaml").output().unwrap();
    assert!(String::from_utf8_lossy(&kept.stderr).contains("kept without --prune: host node02"));
    fails(
        site.command("apply -f - --prune").stdin(File::open(site.path("other.yaml")).unwrap()),
        &["--source"],
    );
    assert_eq!(site.ok("apply -f fleet/site.yaml --prune"), "deleted host node02\n");
}

#[test]
fn the_files_mistakes_and_the_servers_are_told_together() {
    let site = Site::new();
    site.write(
        "fleet/site.yaml",
        SITE.replace("    disk:", "    dsk:")
            .replace("\"020000000002\"", "\"020000000002\", 02:00:00:00:00:02"),
    );
    site.refuses(
        "apply -f fleet",
        &["fleet/site.yaml, line 17, column 5: host node01: there is no key `dsk`: did you mean `disk`?", "line 20, column 5: host node02: `macs` has one twice"],
    );
}

#[test]
fn the_published_schema_is_current_and_tells_good_from_bad() {
    let (site, published) = (Site::new(), include_str!("../../docs/inventory.schema.json"));
    assert!(site.ok("schema") == published, "run `lariat schema >docs/inventory.schema.json`");
    site.write("whole.json", published);
    site.write("layer.json", site.ok("schema --layer"));
    let is_valid = |schema: &str, yaml: &str| {
        site.write("checked.yaml", yaml);
        let script = "import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
print(jsonschema.Draft7Validator(schema).is_valid(yaml.safe_load(open('checked.yaml'))))";
        succeeds(
            Command::new("/usr/bin/python3").args(["-c", script, schema]).current_dir(&site.dir),
        ) == "True\n"
    };
    let short = "version: 1\nhosts:\nsecrets: {a: b, c: {generate: true}}\nroles: {a: {butane: a.bu, check: x}}
groups: {a: {drift: report, bmc_setup: true, puppet: {classes: [a]}, rollout: {steps: [5, 10m], max_down: 2}}}";
    for good in
        [&site.ok("export --json"), short, include_str!("../../examples/debian/inventory.yaml")]
    {
        assert!(is_valid("whole.json", good), "{good}");
    }
    let partial = "version: 1\nhosts: {a: {protected: true}}";
    for bad in [
        partial,
        &short.replace("max_down", "most"),
        &short.replace("bmc_setup: true", "firmware: efi"),
    ] {
        assert!(!is_valid("whole.json", bad), "{bad}");
    }
    assert!(is_valid("layer.json", partial));
}
