//! Debian's Ansible and Puppet, which take Lariat for Foreman.

use serde_json::{Map, json};

use super::*;

fn tool(site: &Site, program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", site.dir.path())
        .env("LANG", "C.UTF-8");
    command.current_dir(&site.dir).stdin(Stdio::null());
    command
}

/// With the certificate that `client issue tool` has made.
fn curl(site: &Site, route: &str) -> String {
    format!(
        "curl -fsS --cacert tool-ca.pem --cert tool.pem --key tool.key https://{}{route}",
        site.https()
    )
}

#[test]
fn ansible_lists_300_hosts_with_their_groups_params_and_facts() {
    let site = Site::new();
    let host = |n: u16| {
        let (group, mac) = (
            ["web", "db"][usize::from(n % 2)],
            format!("02:00:00:01:{:02x}:{:02x}", n >> 8, n & 255),
        );
        (format!("h{n:03}"), json!({"group": group, "macs": [mac], "params": {"slot": n}}))
    };
    let groups = json!({"web": {"params": {"port": 80}}, "db": {}});
    let hosts: Map<_, _> = (0..298).map(host).collect();
    site.write(
        "many.json",
        json!({"version": 1, "params": {"site": "a"}, "groups": groups, "hosts": hosts})
            .to_string(),
    );
    site.ok("apply -f many.json");
    site.ok("client issue tool");
    // More facts than fit one of the plugin's pages.
    let facts: Map<_, _> = (0..300).map(|n| (format!("f{n:03}"), json!({"inner": n}))).collect();
    site.write("facts.json", json!({"name": "h296", "facts": facts}).to_string());
    succeeds(
        tool(&site, "sh")
            .args(["-c", &format!("{} -d @facts.json", curl(&site, "/api/hosts/facts"))]),
    );

    let plugin = json!({
        "plugin": "theforeman.foreman.foreman", "url": site.read("data/url").trim(),
        "user": "any", "password": site.read("data/admin.token").trim(), "want_params": true, "want_facts": true,
    });
    site.write("lariat.foreman.yml", plugin.to_string());
    let listed =
        succeeds(tool(&site, "ansible-inventory").args(["-i", "lariat.foreman.yml", "--list"]));
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let count = |group: &str| listed[group]["hosts"].as_array().map(Vec::len);
    assert_eq!(["foreman_web", "foreman_db", "foreman_rack"].map(count), [149, 149, 2].map(Some));
    let variables = &listed["_meta"]["hostvars"]["h296.example.org"];
    assert_eq!(
        json!([variables["site"], variables["port"], variables["slot"]]),
        json!(["a", 80, 296])
    );
    assert_eq!(
        [&variables["foreman_facts"]["f000::inner"], &variables["foreman_facts"]["f299::inner"]],
        ["0", "299"]
    );
    assert_eq!(
        listed["_meta"]["hostvars"]["node01.example.org"]["foreman_ip"],
        site.json("host show node01")["addresses"]["private"]
    );
}

#[test]
fn ansibles_callback_delivers_facts_and_a_report() {
    let site = Site::new();
    site.ok("client issue tool");
    let tasks = json!([
        {"setup": {"gather_subset": ["!all", "!min", "platform"]}},
        {"name": "leave a mark", "copy": {"content": "a", "dest": site.path("mark")}},
        {"name": "never", "debug": {}, "when": false},
    ]);
    site.write(
        "play.yml",
        json!([{"hosts": "all", "gather_facts": false, "tasks": tasks}]).to_string(),
    );
    let mut ansible = tool(&site, "ansible-playbook");
    ansible
        .env("ANSIBLE_CALLBACKS_ENABLED", "theforeman.foreman.foreman")
        .env("FOREMAN_URL", format!("https://{}", site.https()));
    ansible
        .env("FOREMAN_SSL_CERT", "tool.pem")
        .env("FOREMAN_SSL_KEY", "tool.key")
        .env("FOREMAN_SSL_VERIFY", "tool-ca.pem");
    let python = "ansible_python_interpreter=/usr/bin/python3";
    succeeds(ansible.args(["-i", "node01.example.org,", "-c", "local", "-e", python, "play.yml"]));

    assert_eq!(site.json("host facts node01")["facts"]["ansible_system"], "Linux");
    let report = &site.json("host reports node01")[0];
    assert_eq!(
        json!([report["reporter"], report["changed"], report["failed"], report["skipped"]]),
        json!(["ansible", 1, 0, 1])
    );
    assert!(site.ok("host reports node01").contains("leave a mark"));
}

#[test]
fn puppet_takes_classes_and_parameters_from_the_classifier() {
    let site = Site::new();
    let keys = json!({"classes": {"greeting": {"word": ":yes", "ports": [80]}, "plain": null}});
    site.ok(&format!(
        "group set rack puppet={keys} params.mac='52:54:00:12:34:56' params.no=\"a\\nb\""
    ));
    site.ok("client issue tool");
    // Foreman's own script reads the key in this way.
    succeeds(tool(&site, "ruby").args([
        "-ropenssl",
        "-e",
        "OpenSSL::PKey::RSA.new(File.read('tool.key'))",
    ]));
    site.write("classifier", curl(&site, "/node/$1?format=yml"));
    let manifest = r#"
        class greeting (String $word, Array[Integer] $ports) { notice("<$word $ports $room $country $mac $no>") }
        class plain { notice("<$hostgroup $foreman_fqdn>") }
    "#;
    site.write("site.pp", manifest);
    let mut puppet = tool(&site, "puppet");
    // Without Facter, which would ask the clouds' metadata services.
    puppet.args([
        "apply",
        "--facts_terminus=memory",
        "--certname=node01.example.org",
        "--node_terminus=exec",
    ]);
    puppet.arg(format!("--external_nodes=/bin/sh {}", site.path("classifier").display()));
    for setting in ["confdir", "vardir", "codedir", "logdir", "rundir", "ssldir", "publicdir"] {
        puppet.arg(format!("--{setting}={}", site.path(setting).display()));
    }
    let said = succeeds(puppet.arg("site.pp"));
    for expected in ["<:yes [80] Zürich no 52:54:00:12:34:56 a\nb>", "<rack node01.example.org>"] {
        assert!(said.contains(expected), "{said}");
    }
}
