//! `examples/cluster/`, and the roles `base` and `kubernetes-node` as far as they show without a node.

use super::*;

const INVENTORY: &str = include_str!("../../examples/cluster/inventory.yaml");
const APPLY: &str = "apply -f cluster/inventory.yaml";

/// With a placeholder for each download, and with DHCP off, as this server is in no namespace.
fn example() -> Site {
    let mut site = Site::without_server();
    site.serve(site.command("serve --http 127.0.0.1:0 --https 127.0.0.1:0"), "data");
    fs::create_dir(site.path("data/agents")).unwrap();
    fs::copy("/bin/true", site.path("data/agents/x86_64")).unwrap();
    site.write("cluster/inventory.yaml", offline(INVENTORY));
    for rest in INVENTORY.split("{file: ").skip(1) {
        let file = rest.split([',', '}']).next().unwrap();
        site.write(&format!("cluster/{file}"), file);
    }
    site
}

/// The server would ask the BMCs, at addresses that may be somebody's.
fn offline(inventory: &str) -> String {
    let login = ",\n             bmc: &bmc {username: admin, password: {env: BMC_PASSWORD}}";
    let inventory = inventory.replace(login, "").replace(", bmc: *bmc", "");
    assert!(!inventory.contains("bmc:"));
    inventory.replace("dhcp: serve", "dhcp: off")
}

/// As its `source`, which is percent-encoded.
fn file(config: &str, path: &str) -> String {
    let config: Value = serde_json::from_str(config).unwrap();
    let files = config["storage"]["files"].as_array().unwrap();
    let file = files.iter().find(|file| file["path"] == path).unwrap();
    file["contents"]["source"].as_str().unwrap().into()
}

#[test]
fn the_cluster_example_gives_every_host_configs_that_ignition_accepts() {
    let site = example();
    site.ok(APPLY);
    let hosts = site.json("host list");
    let hosts = hosts.as_array().unwrap();
    assert_eq!(hosts.len(), 15);
    for host in hosts {
        let name = host["name"].as_str().unwrap();
        let configs = ["ignition", "config"].map(|what| {
            let config = site.ok(&format!("host render {name} {what}"));
            site.write("config.ign", &config);
            let said = succeeds(Command::new("ignition-validate").arg(site.path("config.ign")));
            assert_eq!(said, "", "{name}'s {what}");
            config
        });
        // Otherwise `base` would rewrite it, and restart chrony, on each new node.
        assert_eq!(file(&configs[0], "/etc/chrony.conf"), file(&configs[1], "/etc/chrony.conf"));
    }
    assert_eq!(site.ok(APPLY), "no changes\n");
}

#[test]
fn the_cluster_example_is_the_one_in_the_manual_and_has_its_downloads() {
    let manual = include_str!("../../docs/kubernetes.md");
    let shown = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    for line in shown.lines().filter(|line| !line.contains('…')) {
        assert!(INVENTORY.lines().any(|it| it == line), "{line}");
    }
    let download = include_str!("../../examples/cluster/download");
    for rest in INVENTORY.split("{file: files/").skip(1) {
        let file = rest.split([',', '}']).next().unwrap();
        assert!(download.contains(&format!("/{file}")) || file == "keepalived", "{file}");
    }
}

#[test]
fn all_that_is_wrong_with_a_nodes_params_is_said_at_once_and_nothing_changes() {
    let site = example();
    let wrong = [
        ("timezone: ../../etc/shadow", "`timezone` must be a name"),
        ("swap: 'no'", "`swap` must be true or false"),
        ("kernel_modules: ['a; reboot']", "is no module's name"),
        ("sysctls: {vm.swappiness: \"1\\nkernel.panic = 1\"}", "`sysctls` has \"vm.swappiness\""),
        ("limits: {nofile: 12, nproc: [9, 8], cpu: 1, core: lots}", "`limits.nofile` must be"),
        ("hosts_groups: [nobody]", "which is no group"),
        ("hosts_entries: {db: somewhere}", "`hosts_entries` has \"db\""),
        ("kubernetes_version: '1.35.0'", "and never newer"),
        ("containerd_version: 2.1", "`containerd_version` must be a version in quotes"),
        ("runc_version: '9'", "there is no artifact \"runc-9\""),
        ("cni_plugins: [../bridge]", "is no plugin's name"),
        ("kubelet_config: [maxPods]", "`kubelet_config` must be a map"),
    ];
    let params: String = wrong.iter().map(|(param, _)| format!("      {param}\n")).collect();
    let inventory = offline(INVENTORY)
        .replace("      kubernetes_labels", &(params + "      kubernetes_labels"));
    site.write("cluster/inventory.yaml", inventory);
    let mut phrases = wrong.map(|(_, phrase)| phrase).to_vec();
    phrases.extend(["soft limit above", "`limits` has \"cpu\"", "`limits.core` must be"]);
    site.refuses(APPLY, &phrases);
    assert_eq!(site.json("host list"), serde_json::json!([]));
}
