//! etcd by itself: its members come and go, and it neither splits nor forgets.

use std::fs;

use anyhow::{Result, ensure};
use lariat_tests::{scenario, wait_for};
use serde_json::{Value, json};

use crate::fleet::{self, DEADLINE, Fleet};
use crate::{alone, programs, refusal, step};

const ALL: [&str; 3] = ["db1", "db2", "db3"];
const WIPE: &str = "systemctl stop etcd-membership etcd && rm -rf /var/lib/etcd/*";
const START: &str = "systemctl start etcd etcd-membership";

#[test]
fn the_etcd_of_kubernetes_grows_and_shrinks_and_never_splits() {
    let _turn = alone();
    scenario(|lab| {
        let artifacts = json!({"etcd-3.4.16": programs::artifact("etcd-3.4.16")?});
        let params = json!({"etcd_version": "3.4.16", "etcd_snapshots_kept": 2});
        lab.server.apply(&json!({"version": 1, "artifacts": artifacts, "params": params}))?;
        let mut fleet = Fleet::new(lab);
        // Not the first by name, which will come to a cluster that exists.
        give_role_to(&fleet, &["db2"])?;
        ALL.iter().try_for_each(|name| fleet.build(name))?;
        fleet.settle()?;
        fleet.shell("db2", "/etc/etcd/ctl put kept yes")?;

        step("two members", || two_members_are_refused(&fleet))?;
        step("growing", || it_grows_without_a_restart(&fleet))?;
        step("a blank founder", || a_blank_member_waits_for_those_with_data(&fleet))?;
        step("a broken join", || a_join_that_was_cut_short_is_made_again(&fleet))?;
        step("a removal", || a_removed_member_sets_its_data_aside_and_joins(&fleet))?;
        step("snapshots", || the_newest_snapshots_are_kept(&fleet))?;
        step("restoring", || a_snapshot_brings_back_a_lost_quorum(&fleet))?;
        step("shrinking", || it_shrinks_to_one(&fleet))?;
        step("a dead member", || a_dead_member_that_is_dropped_is_removed(&mut fleet))
    });
}

fn inventory(members: &[&str]) -> Value {
    let mut inventory = json!({"version": 1});
    for name in ALL.iter().chain(members) {
        let roles: &[&str] = if members.contains(name) { &["etcd"] } else { &[] };
        inventory["hosts"][name] = fleet::host(name, roles);
    }
    inventory
}

fn give_role_to(fleet: &Fleet, members: &[&str]) -> Result<()> {
    fleet.lab.server.apply(&inventory(members))
}

/// Waits until these are the voters, and each has the key that was written first.
fn ensure_cluster_of(fleet: &Fleet, members: &[&str]) -> Result<()> {
    for name in members {
        fleet.until(name, "/etc/etcd/check")?;
    }
    wait_for("the list of members", DEADLINE, || {
        Ok(fleet.voters(members[0]).ok().filter(|voters| voters.keys().eq(members)))
    })?;
    for name in members {
        assert_eq!(fleet.until(name, "/etc/etcd/ctl get kept --print-value-only")?, "yes");
    }
    Ok(())
}

fn ensure_waiting(fleet: &Fleet, name: &str, reason: &str) -> Result<()> {
    let check =
        format!("said=$(/etc/etcd/check); test $? = 75 && echo \"$said\" | grep '{reason}'");
    fleet.until(name, &check).map(drop)
}

fn two_members_are_refused(fleet: &Fleet) -> Result<()> {
    let said = refusal(give_role_to(fleet, &["db1", "db2"]))?;
    ensure!(said.contains("odd number of members"), "{said}");
    fleet.settle()?;
    fleet.shell("db1", "test ! -e /etc/etcd")?;
    fleet.shell("db2", "! grep db1 /etc/etcd/settings.env").map(drop)
}

fn it_grows_without_a_restart(fleet: &Fleet) -> Result<()> {
    let before = fleet.invocation("db2", "etcd")?;
    give_role_to(fleet, &ALL)?;
    fleet.settle()?;
    assert_eq!(fleet.invocation("db2", "etcd")?, before);
    ensure_cluster_of(fleet, &ALL)
}

fn a_blank_member_waits_for_those_with_data(fleet: &Fleet) -> Result<()> {
    fleet.shell("db2", "systemctl stop etcd")?;
    fleet.shell("db3", "systemctl stop etcd etcd-state.socket")?;
    fleet.shell("db1", &format!("{WIPE} && {START}"))?;
    ensure_waiting(fleet, "db1", "db2 has data but no quorum, db3 does not answer")?;
    fleet.lab.server.lariat("host configure db1")?;
    wait_for("the host to show why it waits", DEADLINE, || {
        let is_told = fleet.report("db1")?.contains("db3 does not answer");
        Ok((is_told && fleet.state("db1")? == "waiting").then_some(()))
    })?;

    fleet.shell("db2", START)?;
    ensure_waiting(fleet, "db2", "waiting for a quorum")?;
    fleet.shell("db1", "test ! -e /var/lib/etcd/data")?;
    fleet.shell("db3", "systemctl start etcd etcd-state.socket")?;
    ensure_cluster_of(fleet, &ALL)
}

fn a_join_that_was_cut_short_is_made_again(fleet: &Fleet) -> Result<()> {
    let id = &fleet.voters("db1")?["db3"];
    let url = format!("https://{}:2380", fleet.lab.server.host("db3")?.addresses["private"]);
    fleet.shell("db3", WIPE)?;
    fleet.until("db1", &format!("/etc/etcd/ctl member remove {id}"))?;
    fleet.until("db1", &format!("/etc/etcd/ctl member add db3 --learner --peer-urls {url}"))?;
    // What a power cut leaves between the cluster's answer and etcd's first write.
    let begun =
        "cd /var/lib/etcd && runuser -u etcd-member -- sh -c 'mkdir data && touch first-start'";
    fleet.shell("db3", &format!("{begun} && systemctl start etcd"))?;

    // And now between that and the promotion.
    ensure_waiting(fleet, "db3", "be given a vote")?;
    fleet.until("db1", "/etc/etcd/ctl member list | grep 'started, db3'")?;
    fleet.shell("db3", &format!("systemctl kill --signal KILL etcd && {START}"))?;
    ensure_cluster_of(fleet, &ALL)
}

fn a_removed_member_sets_its_data_aside_and_joins(fleet: &Fleet) -> Result<()> {
    let id = &fleet.voters("db1")?["db3"];
    fleet.until("db1", &format!("/etc/etcd/ctl member remove {id}"))?;
    fleet.until("db3", "ls /var/lib/etcd/aside-*-removed/member/snap/db")?;
    ensure_cluster_of(fleet, &ALL)
}

fn the_newest_snapshots_are_kept(fleet: &Fleet) -> Result<()> {
    let list = "ls /var/lib/etcd-snapshots/*.db";
    let schedule = |when| {
        let params = json!({"etcd_snapshot_schedule": when});
        fleet.lab.server.apply(&json!({"version": 1, "params": params}))?;
        fleet.settle()
    };
    schedule("*:*:0/5")?;
    let oldest = fleet.until("db1", &format!("{list} | head -n 1 | grep ."))?;
    fleet.until("db1", &format!("test ! -e {oldest}"))?;
    schedule("never")?;
    assert_eq!(fleet.shell("db1", list)?.lines().count(), 2);
    Ok(())
}

fn a_snapshot_brings_back_a_lost_quorum(fleet: &Fleet) -> Result<()> {
    let snapshot = fleet.shell("db1", "ls /var/lib/etcd-snapshots/*.db | tail -n 1")?;
    let mut bytes = fs::read(fleet.node("db1")?.path(&snapshot))?;
    for name in ALL {
        fs::write(fleet.node(name)?.path("/var/tmp/etcd.db"), &bytes)?;
    }
    bytes[9_000] ^= 1;
    fs::write(fleet.node("db1")?.path("/var/tmp/damaged.db"), &bytes)?;
    fleet.shell("db1", "/etc/etcd/ctl put later yes")?;
    let before = fleet.invocation("db1", "etcd")?;
    let said = refusal(fleet.shell("db1", "/etc/etcd/restore /var/tmp/damaged.db"))?;
    ensure!(said.contains("is damaged"), "{said}");
    assert_eq!(fleet.invocation("db1", "etcd")?, before);

    for name in ["db2", "db3"] {
        fleet.shell(name, WIPE)?;
    }
    for name in ["db2", "db3"] {
        fleet.shell(name, START)?;
        ensure_waiting(fleet, name, "db1 has data but no quorum")?;
    }
    ensure!(refusal(fleet.shell("db1", "/etc/etcd/rejoin"))?.contains("its data stays"));
    let restore = "/etc/etcd/restore /var/tmp/etcd.db";
    fleet.shell("db1", restore)?;
    fleet.shell("db2", restore)?;
    // The third is blank, and joins the two by itself.
    ensure_cluster_of(fleet, &ALL)?;
    assert_eq!(fleet.shell("db3", "/etc/etcd/ctl get later")?, "");
    for name in ["db1", "db3"] {
        ensure!(refusal(fleet.shell(name, restore))?.contains("add a new word"));
    }
    fleet.shell("db1", "/etc/etcd/rejoin")?;
    ensure_cluster_of(fleet, &ALL)
}

fn it_shrinks_to_one(fleet: &Fleet) -> Result<()> {
    give_role_to(fleet, &["db3"])?;
    fleet.settle()?;
    ensure_cluster_of(fleet, &["db3"])?;
    // They come back with the data that they left with.
    give_role_to(fleet, &ALL)?;
    fleet.settle()?;
    ensure_cluster_of(fleet, &ALL)
}

fn a_dead_member_that_is_dropped_is_removed(fleet: &mut Fleet) -> Result<()> {
    let members = ["db2", "db3", "db4"];
    fleet.destroy("db1");
    give_role_to(fleet, &members)?;
    fleet.build("db4")?;
    ensure_cluster_of(fleet, &members)?;
    fleet.lab.server.lariat("host delete db1")?;
    fleet.settle()?;

    // With no newcomer to do it, the members themselves remove one that nobody lists.
    fleet.until(
        "db2",
        "/etc/etcd/ctl member add gone --learner --peer-urls https://10.11.0.250:2380",
    )?;
    fleet.until("db2", "test $(/etc/etcd/ctl member list | wc -l) = 3")?;
    ensure_cluster_of(fleet, &members)
}
