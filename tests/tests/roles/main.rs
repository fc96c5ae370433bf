//! Roles on a node that runs: with the real systemd, sshd and account tools, and no reboot.

mod accounts;
mod node;
mod services;
mod tasks;
mod units;

use anyhow::ensure;
use lariat_tests::scenario;

use self::node::Node;

#[test]
fn an_enrolled_container_is_held_to_its_roles() {
    scenario(|lab| {
        let container = lab.add_container("box", "52:54:00:00:0c:01")?;
        lab.server.lariat("host set other group=rack macs=['52:54:00:00:0c:02']")?;
        let refusal = container.shell(&lab.server.lariat("host enroll other")?).err();
        ensure!(format!("{refusal:?}").contains("this is not other"), "{refusal:?}");
        container.shell(r#"test ! -e /etc/lariat && test -z "$(ls -A /usr/local/bin)""#)?;

        let command = lab.server.lariat("host enroll box")?;
        container.shell(&command)?;
        ensure!(container.shell(&command).is_err(), "the command worked twice");
        assert_eq!(lab.server.host("box")?.state, "built");

        let mut node = Node::new(lab, "box")?;
        accounts::all(&mut node)?;
        units::all(&node)?;
        tasks::a_waiting_role_comes_up_unasked_and_is_drained_for_a_change(&node)?;
        services::all(&mut node)
    });
}

#[cfg(feature = "slow")]
mod built {
    use anyhow::ensure;
    use lariat_tests::{Firmware, MachineSpec, scenario};
    use serde_json::json;

    use super::{Node, services};

    const EARLY: &str = "
variant: fcos
version: 1.4.0
storage: {files: [{path: /etc/early, contents: {inline: early}}]}
systemd:
  units:
    - name: early.service
      enabled: true
      contents: |
        [Service]
        Type=oneshot
        ExecStart=sh -c 'cat /etc/early >>/var/early-runs'
        [Install]
        WantedBy=multi-user.target
";

    #[test]
    fn a_built_machine_has_its_bootstrap_roles_and_is_then_held_to_the_others() {
        scenario(|lab| {
            let early = |command| {
                let role = json!({"butane": EARLY, "stage": "bootstrap", "command": command});
                json!({"version": 1, "roles": {"early": role}})
            };
            lab.server.apply(&early("echo no firmware for $LARIAT_DISK; exit 3"))?;
            let name = &lab
                .add_machine_with(MachineSpec::new(Firmware::Bios), json!({"roles": ["early"]}))?;
            let failure = lab.server.lariat(&format!("host provision {name} --yes --wait")).err();
            let failure = format!("{failure:?}");
            ensure!(
                failure.contains("role early") && failure.contains("no firmware for /dev/"),
                "{failure}"
            );

            lab.server.apply(&early(r#"test -b "$LARIAT_DISK""#))?;
            lab.server.lariat(&format!("host provision {name} --erase --yes --wait"))?;
            lab.ensure_in_production(name)?;
            let mut node = Node::new(lab, name)?;
            // Ignition wrote it and systemd ran it, and the agent did neither again.
            assert_eq!(node.root("cat /var/early-runs")?, "early");
            assert_eq!(node.latest_report()?["changed"], 0);
            services::all(&mut node)?;
            node.root("test ! -e /etc/early && test ! -e /etc/systemd/system/early.service")
                .map(drop)
        });
    }
}
