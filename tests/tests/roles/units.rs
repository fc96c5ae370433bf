//! Units that are more than one service: sockets, templates, and those that need another.

use anyhow::Result;
use serde_json::{Value, json};

use crate::node::{Node, told};

const WAITS: &str = "[Service]\nExecStart=sleep infinity\n";
const WANTED: &str = "[Install]\nWantedBy=multi-user.target\n";

fn role(units: Value) -> Value {
    let butane = json!({"variant": "fcos", "version": "1.4.0", "systemd": {"units": units}});
    json!({"butane": butane.to_string()})
}

fn enabled(name: &str, text: &str) -> Value {
    json!({"name": name, "enabled": true, "contents": format!("{text}{WANTED}")})
}

pub(crate) fn all(node: &Node<'_>) -> Result<()> {
    a_socket_is_restarted_under_its_running_service(node)?;
    instances_follow_their_template(node)?;
    a_rollback_starts_what_went_down_with_the_change(node)?;
    a_unit_of_the_image_runs_on_when_its_override_goes(node)
}

fn a_socket_is_restarted_under_its_running_service(node: &Node<'_>) -> Result<()> {
    let on = |path: &str| {
        let socket = enabled("door.socket", &format!("[Socket]\nListenStream={path}\n"));
        role(json!([socket, {"name": "door.service", "contents": WAITS}]))
    };
    node.give(on("/run/one"), "", "current")?;
    node.root("systemctl start door.service")?;
    node.give(on("/run/two"), "", "current")?;
    node.root("test -S /run/two; systemctl is-active door.service").map(drop)
}

fn instances_follow_their_template(node: &Node<'_>) -> Result<()> {
    let running = |command: &str| {
        let text = format!("[Service]\nExecStart=sh -c '{command}'\n{WANTED}");
        role(
            json!([{"name": "twin@.service", "contents": text}, {"name": "twin@a.service", "enabled": true}]),
        )
    };
    let noting = |word: &str| running(&format!("echo {word} >/run/twin-%i; exec sleep infinity"));
    node.give(noting("one"), "", "current")?;
    node.root("systemctl enable --now twin@b")?;
    node.give(noting("two"), "", "current")?;
    node.give(running("exit 1"), "", "rolled_back")?;
    let look = "cat /run/twin-a /run/twin-b; systemctl is-active twin@a twin@b";
    assert_eq!(node.root(look)?, "two\ntwo\nactive\nactive");
    node.take_roles_away()?;
    assert_eq!(node.root("find /etc/systemd -name 'twin*'; systemctl list-units --no-legend --state=active 'twin*'")?, "");
    Ok(())
}

fn a_rollback_starts_what_went_down_with_the_change(node: &Node<'_>) -> Result<()> {
    let with = |base: &str| {
        let top = format!("[Unit]\nBindsTo=base.service\nAfter=base.service\n{WAITS}");
        role(json!([enabled("base.service", base), enabled("top.service", &top)]))
    };
    node.give(with(WAITS), "", "current")?;
    node.give(with("[Service]\nExecStart=false\n"), "", "rolled_back")?;
    assert_eq!(node.root("systemctl is-active base top")?, "active\nactive");

    let theirs = format!("[Unit]\nRequires=base.service\n{WAITS}");
    node.root(&format!(
        "printf %s '{theirs}' >/run/systemd/system/theirs-too.service; systemctl start theirs-too"
    ))?;
    let mut unwell = with(&format!("# Unwell.\n{WAITS}"));
    unwell["check"] = json!({"command": "false", "seconds": 1});
    node.give(unwell, "", "rolled_back")?;
    assert_eq!(node.root("systemctl is-active base top theirs-too")?, "active\nactive\nactive");
    Ok(())
}

fn a_unit_of_the_image_runs_on_when_its_override_goes(node: &Node<'_>) -> Result<()> {
    let image = "/usr/lib/systemd/system/theirs.service";
    node.root(&format!("printf %s '{WAITS}{WANTED}' >{image}; systemctl enable --now theirs"))?;
    node.give(
        role(json!([enabled("theirs.service", &format!("# Ours.\n{WAITS}"))])),
        "",
        "current",
    )?;
    assert_eq!(told(&node.take_roles_away()?, "unit theirs.service"), "changed: restarted");
    assert_eq!(
        node.root("systemctl is-enabled theirs; systemctl is-active theirs")?,
        "enabled\nactive"
    );
    Ok(())
}
