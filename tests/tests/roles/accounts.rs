//! Users, groups and SSH keys.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::node::{Node, told};

fn role(passwd: Value, files: Value) -> Value {
    let butane = json!({"variant": "fcos", "version": "1.4.0", "passwd": passwd, "storage": {"files": files}});
    json!({"butane": butane.to_string()})
}

pub(crate) fn all(node: &mut Node<'_>) -> Result<()> {
    let core = "id -nG core; getent passwd core; getent shadow core | cut -d: -f2";
    let before = node.root(core)?;
    let users = |keys: &[&str]| {
        let ops = json!({"name": "ops", "groups": ["staff2"], "gecos": "Ops", "ssh_authorized_keys": keys});
        let core = json!({"name": "core", "groups": ["staff2"], "password_hash": "$6$salt$hash", "shell": "/bin/sh"});
        let file = json!({"path": "/home/ops/.config/a", "user": {"name": "ops"}, "contents": {"inline": "a"}});
        role(
            json!({"users": [ops, core], "groups": [{"name": "staff2", "gid": 4242}]}),
            json!([file]),
        )
    };
    node.give(users(&["ssh-ed25519 AAAA one", "ssh-ed25519 BBBB two"]), "", "current")?;
    assert_eq!(
        node.root("id -nG ops; stat -c %U /home/ops/.config/a; getent shadow core | cut -d: -f2")?,
        "ops staff2\nops\n$6$salt$hash"
    );
    assert_eq!(node.run()?["outcome"], "ok");

    let keys = "/home/ops/.ssh/authorized_keys.d/ignition";
    node.root(&format!("echo 'ssh-ed25519 CCCC by hand' >>{keys}; usermod --comment Other ops"))?;
    let report = node.give(users(&["ssh-ed25519 BBBB two"]), "", "current")?;
    assert_eq!(
        node.root(&format!("cat {keys}"))?,
        "ssh-ed25519 BBBB two\nssh-ed25519 CCCC by hand"
    );
    assert_eq!(told(&report, "user ops"), "changed: had another gecos");

    // A user must not be able to aim the agent at a file of root's.
    node.root("cd /home/ops; mv .config kept; ln -s /etc .config; chown -h ops .config")?;
    ensure!(told(&node.run()?, "file /home/ops/.config/a").contains("a user's link"));
    node.root("test ! -e /etc/a; cd /home/ops; rm .config; mv kept .config")?;

    node.take_roles_away()?;
    assert_eq!(node.root(core)?, before);
    assert_eq!(
        node.root("getent passwd ops || getent group staff2 || ls -d /home/ops")?,
        "/home/ops"
    );
    Ok(())
}
