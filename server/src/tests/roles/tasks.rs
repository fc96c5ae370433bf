//! Waiting, `after` and tasks, with the real agent. Commands run in its folder.

use std::fs;

use super::{agent::Agent, *};
use crate::tests::{
    on_both_databases,
    support::{assert_says, eventually},
};

on_both_databases! {
    a_check_that_waits_keeps_the_change_and_is_one_report,
    a_role_that_stops_waiting_has_its_patience,
    a_role_is_put_off_while_an_earlier_one_is_not_well,
    a_task_runs_until_it_has_succeeded_and_again_when_it_changes,
    a_change_that_counts_as_going_down_is_prepared_and_undone,
    nothing_is_written_while_before_down_waits_or_once_it_has_failed,
    an_undo_follows_a_rollback_and_a_crash,
    a_role_that_never_came_up_is_not_asked_to_go_down,
    what_a_role_with_secrets_prints_is_not_reported,
}

/// Its task writes to `log`, and then does as the file `then` says.
pub(super) fn draining(version: &str) -> Value {
    let task = json!({
        "name": "drain", "when": "before_down", "on_change": version,
        "command": "echo drain $(cat etc/a) >>log; test ! -e then || . ./then",
        "undo": "echo undo $(cat etc/a) >>log",
    });
    let check = json!({"command": "! grep bad etc/a", "seconds": 1});
    with(files(&[("/etc/a", version)]), json!({"tasks": [task], "check": check}))
}

/// Since the last look.
pub(super) fn log(agent: &Agent) -> String {
    let text = fs::read_to_string(agent.path("/log")).unwrap_or_default();
    agent.write("/log", "");
    text.lines().collect::<Vec<_>>().join(", ")
}

/// Declares role `a` anew, and waits for a rollout to make that the target.
async fn give(server: &TestServer, role: Value) {
    declare(server, "a", role).await.ok();
    let has_come = async || Some(config(server).await).filter(|it| it["wanted"] == it["target"]);
    eventually("its turn", has_come).await;
}

async fn a_check_that_waits_keeps_the_change_and_is_one_report(server: TestServer) {
    let check = "test -e peer || { echo >>tries; echo no peer at try $(wc -l <tries); exit 75; }";
    let agent = Agent::with(&server, with(files(&[("/etc/a", "")]), json!({"check": check}))).await;
    for _ in 0..4 {
        let run = agent.run().await;
        assert_eq!((&run["outcome"], &run["applied"]), (&json!("waiting"), &run["revision"]));
    }
    let shown = config(&server).await;
    assert_eq!(
        (&shown["state"], &shown["error"]),
        (&json!("waiting"), &json!("a health check: no peer at try 4"))
    );
    let reports = server.get("/v1/hosts/n1/reports").await.ok()["items"].clone();
    assert_eq!((reports.as_array().unwrap().len(), &reports[0]["runs"]), (2, &json!(3)));
    assert_eq!(reports[0]["items"][0]["message"], "no peer at try 4");

    agent.write("/peer", "");
    assert_eq!(agent.run().await["outcome"], "ok");
    let shown = config(&server).await;
    assert_eq!((&shown["state"], &shown["error"]), (&json!("current"), &Value::Null));
}

async fn a_role_that_stops_waiting_has_its_patience(server: TestServer) {
    let check = "test -e peer || exit 75; test -e warm || { touch warm; false; }";
    let agent = Agent::with(&server, with(files(&[]), json!({"check": check}))).await;
    assert_eq!(agent.run().await["unproven"], json!(["a"]));
    agent.write("/peer", "");
    let run = agent.run().await;
    assert_eq!((&run["outcome"], &run["unproven"]), (&json!("ok"), &Value::Null));
    fs::remove_file(agent.path("/warm")).unwrap();
    assert_eq!(agent.run().await["outcome"], "failed", "once up, it has none");
}

async fn a_role_is_put_off_while_an_earlier_one_is_not_well(server: TestServer) {
    let first = json!({
        "check": {"command": "exit $(cat status)", "seconds": 1},
        "tasks": [{"name": "join", "command": "echo join >>log"}],
    });
    let agent = Agent::with(&server, with(files(&[]), first)).await;
    let second = json!({
        "after": ["a"], "check": "echo check >>log; test -e warm || { touch warm; false; }",
        "tasks": [{"name": "label", "command": "echo label >>log"}],
    });
    declare(&server, "b", with(files(&[]), second)).await.ok();
    server.put_host(1, json!({"roles": ["b", "a"]})).await.ok();
    for (status, outcome, told) in
        [("75", "waiting", "a is waiting"), ("1", "failed", "a is unwell")]
    {
        agent.write("/status", status);
        let run = agent.run().await;
        assert_eq!((&run["outcome"], log(&agent).as_str()), (&json!(outcome), ""));
        assert_says(&run["items"][1]["message"], &[told]);
    }
    agent.write("/status", "0");
    assert_eq!(agent.run().await["outcome"], "changed");
    assert_eq!(log(&agent), "join, check, check, label");
}

async fn a_task_runs_until_it_has_succeeded_and_again_when_it_changes(server: TestServer) {
    let role = |word: &str| {
        let tasks = json!([
            {"name": "first", "command": format!("echo {word} >>log; exit $(cat status)")},
            {"name": "second", "command": "echo second >>log"},
        ]);
        with(files(&[("/etc/a", word)]), json!({"tasks": tasks}))
    };
    let agent = Agent::with(&server, role("one")).await;
    for (status, outcome, ran) in [
        ("3", "failed", "one"),
        ("75", "waiting", "one"),
        ("0", "changed", "one, second"),
        ("3", "ok", ""),
    ] {
        agent.write("/status", status);
        assert_eq!((&agent.run().await["outcome"], log(&agent).as_str()), (&json!(outcome), ran));
        assert_eq!(agent.read("/etc/a"), "one");
    }
    agent.write("/status", "0");
    give(&server, role("two")).await;
    agent.run().await;
    assert_eq!(log(&agent), "two");
}

async fn a_change_that_counts_as_going_down_is_prepared_and_undone(server: TestServer) {
    let agent = Agent::with(&server, draining("1")).await;
    agent.run().await;
    assert_eq!(log(&agent), "undo 1", "a new node may have been left drained by its old system");
    give(&server, with(draining("1"), json!({"check": "true"}))).await;
    assert_eq!((&agent.run().await["outcome"], log(&agent).as_str()), (&json!("ok"), ""));
    give(&server, draining("2")).await;
    agent.run().await;
    assert_eq!(
        (&agent.run().await["outcome"], log(&agent).as_str()),
        (&json!("ok"), "drain 1, undo 2")
    );
}

async fn running(server: &TestServer, version: &str) -> Agent {
    let agent = Agent::with(server, draining(version)).await;
    agent.run().await;
    log(&agent);
    agent
}

async fn nothing_is_written_while_before_down_waits_or_once_it_has_failed(server: TestServer) {
    let agent = running(&server, "1").await;
    give(&server, draining("2")).await;
    agent.write("/then", "echo pods remain; exit 75");
    agent.run().await;
    assert_eq!(agent.run().await["outcome"], "waiting");
    assert_eq!(log(&agent), "drain 1, drain 1");
    assert_eq!(config(&server).await["error"], "a before_down task drain: pods remain");

    agent.write("/then", "echo no eviction; exit 1");
    agent.run().await;
    let run = agent.run().await;
    assert_eq!((&run["outcome"], log(&agent).as_str()), (&json!("rolled_back"), "drain 1, undo 1"));
    assert_says(&run["items"][0], &["task drain", "no eviction"]);

    agent.write("/then", "");
    server.post("/v1/hosts/n1/configure", json!({})).await.ok();
    agent.run().await;
    assert_eq!(log(&agent), "drain 1, undo 2");
}

async fn an_undo_follows_a_rollback_and_a_crash(server: TestServer) {
    let agent = running(&server, "1").await;
    give(&server, draining("bad")).await;
    assert_eq!(agent.run().await["outcome"], "rolled_back");
    assert_eq!(log(&agent), "drain 1, undo 1");

    give(&server, draining("2")).await;
    agent.write("/then", "touch begun; while test -e then; do sleep 0.1; done");
    let has_begun = async || agent.path("/begun").exists().then_some(());
    tokio::select! {
        run = agent.run() => panic!("it ended: {run}"),
        () = eventually("the task to begin", has_begun) => {}
    }
    fs::remove_file(agent.path("/then")).unwrap();
    give(&server, draining("1")).await;
    agent.run().await;
    assert_eq!(log(&agent), "drain 1, undo 1");
}

async fn a_role_that_never_came_up_is_not_asked_to_go_down(server: TestServer) {
    let role = |version| with(draining(version), json!({"check": "grep 2 etc/a || exit 75"}));
    let agent = Agent::with(&server, role("1")).await;
    assert_eq!(agent.run().await["outcome"], "waiting");
    assert_eq!(declare(&server, "a", role("2")).await.ok()["rollouts"], Value::Null);
    agent.run().await;
    assert_eq!(log(&agent), "undo 2");
}

async fn what_a_role_with_secrets_prints_is_not_reported(server: TestServer) {
    server.apply(json!({"secrets": {"word": "swordfish"}})).await.ok();
    let task = json!({"name": "tell", "command": "echo {{ secrets.word | shell }} | tr a-z A-Z; exit $(cat status)"});
    let agent = Agent::with(&server, with(files(&[]), json!({"tasks": [task]}))).await;
    for status in ["1", "75"] {
        agent.write("/status", status);
        let run = agent.run().await;
        assert_says(&run["items"][0]["message"], &["left out"]);
        assert!(!run.to_string().contains("SWORDFISH"), "{run}");
    }
}
