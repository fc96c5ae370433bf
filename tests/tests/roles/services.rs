//! A service from its first start to its removal.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::node::{Node, told};

/// A service that copies its settings to /run, and then waits.
fn service(name: &str, settings: &str, command: &str) -> Value {
    let unit =
        format!("[Service]\nExecStart=sh -c '{command}'\n[Install]\nWantedBy=multi-user.target\n");
    let file = json!({"path": format!("/etc/{name}/settings"), "contents": {"inline": settings}});
    let butane = json!({
        "variant": "fcos", "version": "1.4.0",
        "storage": {"files": [file]},
        "systemd": {"units": [{"name": format!("{name}.service"), "enabled": true, "contents": unit}]},
    });
    json!({"butane": butane.to_string()})
}

fn web(settings: &str) -> Value {
    let mut role = service("web", settings, "cp /etc/web/settings /run/web; exec sleep infinity");
    role["check"] = json!({"command": "! grep broken /run/web", "seconds": 5});
    role
}

/// Each start of a unit has another.
fn invocation(node: &Node<'_>, unit: &str) -> Result<String> {
    node.root(&format!(
        "systemctl is-active --quiet {unit}; systemctl show --value -p InvocationID {unit}"
    ))
}

pub(crate) fn all(node: &mut Node<'_>) -> Result<()> {
    let boot = node.root("cat /proc/sys/kernel/random/boot_id")?;
    let bystander = service("bystander", "", "exec sleep infinity");
    node.lab.server.apply(&json!({"version": 1, "roles": {"bystander": bystander}}))?;

    let report = node.give(web("one\n"), "bystander", "current")?;
    assert_eq!(told(&report, "unit web.service"), "changed: enabled and started", "{report:#}");
    assert_eq!(node.root("cat /run/web")?, "one");
    let (first, beside) = (invocation(node, "web")?, invocation(node, "bystander")?);
    assert_eq!(node.run()?["outcome"], "ok");
    assert_eq!(invocation(node, "web")?, first);

    node.give(web("two\n"), "bystander", "current")?;
    assert_eq!(node.root("cat /run/web")?, "two");
    assert_ne!(invocation(node, "web")?, first);

    drift_is_reported_and_healed(node)?;
    bad_changes_are_rolled_back(node)?;
    nothing_is_disturbed_while_the_server_is_down(node)?;
    assert_eq!(invocation(node, "bystander")?, beside);

    node.take_roles_away()?;
    node.root(r#"test ! -e /etc/web; test -z "$(find /etc/systemd -name web.service)""#)?;
    assert_eq!(
        node.root("systemctl show --value -p LoadState -p ActiveState web")?,
        "not-found\ninactive"
    );
    assert_eq!(node.root("cat /proc/sys/kernel/random/boot_id")?, boot);
    Ok(())
}

fn drift_is_reported_and_healed(node: &Node<'_>) -> Result<()> {
    node.set("drift=report")?;
    node.settles_as("current")?;
    node.root("echo mine >/etc/web/settings; systemctl disable --quiet web")?;
    let report = node.run()?;
    assert_eq!(
        (&report["outcome"], told(&report, "unit web.service").as_str()),
        (&json!("drifted"), "skipped: was disabled")
    );
    ensure!(report.to_string().contains(r"-mine\n+two"), "{report:#}");
    assert_eq!(node.root("cat /etc/web/settings")?, "mine");

    node.set("drift=heal")?;
    node.settles_as("current")?;
    assert_eq!(node.root("cat /etc/web/settings; systemctl is-enabled web")?, "two\nenabled");
    ensure!(node.lab.server.count_events(&node.name, "drift_found")? > 0);
    Ok(())
}

fn bad_changes_are_rolled_back(node: &Node<'_>) -> Result<()> {
    let crashing = service("web", "three\n", "exit 1");
    // A route that leads nowhere, for as long as the service runs.
    let mut cutting =
        service("web", "four\n", "ip route add blackhole 10.11.0.1 && exec sleep infinity");
    let undo = r"[Service]\nExecStopPost=ip route del blackhole 10.11.0.1\n";
    cutting["butane"] =
        cutting["butane"].as_str().unwrap_or_default().replace(r"[Service]\n", undo).into();
    for (role, culprit) in
        [(web("broken\n"), "health check"), (crashing, "unit web.service"), (cutting, "network")]
    {
        let report = node.give(role, "bystander", "rolled_back")?;
        ensure!(told(&report, culprit).starts_with("failed"), "{report:#}");
        assert_eq!(
            node.root("systemctl is-active web; cat /etc/web/settings /run/web")?,
            "active\ntwo\ntwo"
        );
    }
    node.give(web("two\n"), "bystander", "current").map(drop)
}

fn nothing_is_disturbed_while_the_server_is_down(node: &mut Node<'_>) -> Result<()> {
    node.set("drift.interval=5")?;
    node.settles_as("current")?;
    let look = "systemctl show -p InvocationID -p ActiveState web; stat -c %z /etc/web/settings";
    let (before, ssh) = (node.root(look)?, node.lab.login(&node.name)?);
    node.lab.server.kill();
    // To see that runs go on, each must heal a file that no unit watches.
    for _ in 0..2 {
        let file = "/etc/bystander/settings";
        ssh.run(&format!(
            "sudo rm {file}; timeout 300 sh -c 'until test -e {file}; do sleep 1; done'"
        ))?;
        ssh.run("sudo systemctl restart lariat-agent")?;
    }
    node.lab.server.restart()?;
    assert_eq!(node.root(look)?, before);
    Ok(())
}
