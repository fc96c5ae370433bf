//! From a commit to running agents, and a rolling reinstall.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::*;
use crate::machine::Machine;

/// A role with one file, which is well unless that says "bad".
fn inventory(text: &str, quorum: bool, rollout: Value) -> String {
    let file = json!({"path": "/etc/app", "contents": {"inline": text}});
    let butane = json!({"variant": "fcos", "version": "1.4.0", "storage": {"files": [file]}});
    let check = json!({"command": "! grep bad etc/app", "seconds": 1});
    let group = json!({"image": "local", "subnets": ["private"], "roles": ["app"], "agent_updates": false, "rollout": rollout});
    json!({"version": 1, "roles": {"app": {"butane": butane.to_string(), "check": check, "quorum": quorum}}, "groups": {"app": group}}).to_string()
}

/// Built, with their agents running.
fn machines(site: &Site, count: usize) -> Vec<Machine> {
    let names: Vec<_> = (1..=count).map(|number| format!("m{number}")).collect();
    let machines = names.iter().map(|name| Machine::new(site, name, "app")).collect();
    site.ok(&format!("host provision {} --yes", names.join(" ")));
    site.eventually("their first runs", || {
        site.ok("recap").contains(&format!("{count} current")).then_some(())
    });
    machines
}

fn git(site: &Site, arguments: &str) {
    let mut git = Command::new("git");
    git.env_clear().current_dir(site.path("repo")).args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]);
    succeeds(git.args(arguments.split(' ')));
}

#[test]
fn a_commit_reaches_the_agents_in_steps_and_a_bad_one_only_the_first() {
    let site = Site::new();
    let commit = |text: &str| {
        site.write(
            "repo/fleet/app.json",
            inventory(text, false, json!({"steps": ["5%", "manual", "50%", "manual"]})),
        );
        git(&site, "init --quiet --initial-branch=main");
        git(&site, "add --all");
        git(&site, &format!("commit --quiet --message={text}"));
    };
    commit("one");
    let status = site
        .ok(&format!("sync set --url {} --path fleet --self-heal", site.path("repo").display()));
    assert!(status.contains("in sync"), "{status}");
    let machines = machines(&site, 4);
    let files = || {
        machines
            .iter()
            .map(|machine| machine.read("/etc/app").unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };

    commit("two");
    site.ok("sync now");
    for expected in ["two one one one", "two two one one"] {
        assert!(site.ok("rollout show 1 --wait").contains("paused: `lariat rollout resume 1`"));
        assert_eq!(files(), expected);
        site.ok("rollout resume 1");
    }
    site.ok("rollout show 1 --wait");
    assert_eq!(files(), "two two two two");

    let others = || {
        ["m2", "m3", "m4"]
            .map(|name| site.json(&format!("host show {name}"))["config"]["target"].clone())
    };
    let untouched = others();
    commit("bad");
    site.ok("sync now");
    site.refuses("rollout show 2 --wait", &["rollout 2 is failed"]);
    assert!(site.ok("rollout show 2").contains("m1: it rolled the change back (app health check"));
    assert_eq!((files().as_str(), others()), ("two two two two", untouched));

    site.ok("rollout abort 2");
    site.refuses("rollout show 2 --wait", &["rollout 2 is aborted"]);
    // Self-heal would bring the commit back over this, were it not aborted.
    site.write("revert.json", inventory("two", false, Value::Null));
    site.ok("apply -f revert.json");
    assert!(site.ok("sync now").contains("aborted: this commit is not tried again"));
    assert!(
        site.ok("recap").contains("4 current") && site.ok("plan -f revert.json") == "no changes\n"
    );
}

#[test]
fn a_rolling_reinstall_never_has_two_members_down_though_the_server_is_killed() {
    let mut site = Site::new();
    site.write("app.json", inventory("member", true, Value::Null));
    site.ok("apply -f app.json");
    let machines = machines(&site, 3);
    site.refuses("host provision m1 m2 --erase --yes", &["role app needs 2 of its 3 members up"]);
    let serve = format!(
        "serve --http {} --https {}",
        &site.read("data/url").trim()["http://".len()..],
        site.https()
    );

    site.ok("rollout reinstall group=app --erase --yes --max-down 100%");
    let down = || machines.iter().filter(|machine| machine.read("/etc/app").is_none()).count();
    let is_over = AtomicBool::new(false);
    let most_down = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let samples = (0..60_000).take_while(|_| !is_over.load(Ordering::SeqCst));
            samples.inspect(|_| thread::sleep(Duration::from_millis(5))).map(|_| down()).max()
        });
        // As the first is powered off, as the second writes its disk, and as the third comes back.
        let moments: [&dyn Fn() -> bool; 3] = [
            &|| machines[0].lives() == 2,
            &|| machines[1].lives() == 2 && machines[1].read("/etc/lariat/agent.json").is_some(),
            &|| machines[2].lives() == 2 && machines[2].read("/etc/app").is_some(),
        ];
        for has_come in moments {
            site.eventually("the moment to kill", || has_come().then_some(()));
            let mut server = site.server.take().unwrap();
            server.kill().unwrap();
            server.wait().unwrap();
            fs::remove_file(site.path("data/url")).unwrap();
            site.serve(site.command(&serve), "data");
        }
        site.eventually("the end", || {
            (site.json("rollout show 1")["state"] == "done").then_some(())
        });
        is_over.store(true, Ordering::SeqCst);
        watcher.join().unwrap()
    });
    assert_eq!((most_down, down()), (Some(1), 0));
    assert!(machines.iter().all(|machine| machine.lives() == 2), "each is restarted once");
}
