//! Plan, prune and export.

use lariat_ipmi::Power;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{
    on_both_databases,
    roles::files,
    support::{Database, Node, PASSWORD, Reply, Sim, TestServer, assert_says, host, mac},
};

on_both_databases! {
    a_plan_has_each_field_and_address_and_changes_nothing,
    a_plan_has_the_diff_of_each_config_and_no_secret,
    prune_removes_only_what_the_same_source_applied,
    a_pruned_host_keeps_its_power_its_disk_and_its_addresses,
    every_problem_is_told_at_once_with_the_name_that_was_meant,
}

async fn send(server: &TestServer, route: &str, mut inventory: Value) -> Reply {
    inventory["version"] = 1.into();
    server.post(&format!("/v1/{route}"), inventory).await
}

fn names(changes: &Value) -> Vec<String> {
    let name =
        |it: &Value| format!("{} {} {}", it["action"], it["kind"], it["name"]).replace('"', "");
    changes.as_array().into_iter().flatten().map(name).collect()
}

async fn a_plan_has_each_field_and_address_and_changes_nothing(server: TestServer) {
    let login = |password: &str| json!({"username": "admin", "password": password});
    server
        .put_host(1, json!({"params": {"rack": "a", "row": 1}, "bmc": login("old-secret")}))
        .await
        .ok();
    let renamed = host(1, json!({"params": {"rack": "b"}, "bmc": login("new-secret")}));
    let absent = format!("sha256:{}", "0".repeat(64));
    let image =
        json!({"family": "fedora-coreos", "kernel": absent, "initramfs": absent, "rootfs": absent});
    let hosts = json!({"m1": renamed, "n2": host(2, json!({}))});
    let (before, plan) = (
        server.get("/v1/export").await.text,
        send(&server, "plan", json!({"hosts": hosts, "images": {"new": image}})).await,
    );
    assert!(!plan.text.contains("-secret") && server.get("/v1/export").await.text == before);

    let changes = &plan.ok()["changes"];
    assert_eq!(names(changes), ["added image new", "renamed host m1", "added host n2"]);
    assert_eq!(
        changes[1]["fields"],
        json!([
            {"path": "params.rack", "old": "a", "new": "b"},
            {"path": "params.row", "old": 1, "new": null},
            {"path": "bmc.password", "old": "********", "new": "********"},
        ])
    );
    let applied = send(&server, "apply", json!({"hosts": hosts})).await.ok();
    assert_eq!(applied["changes"][1]["addresses"], changes[2]["addresses"]);
    assert_says(
        &changes[2]["fields"],
        &[r#""new":"198.18.11.11","old":null,"path":"addresses.private""#],
    );
}

async fn a_plan_has_the_diff_of_each_config_and_no_secret(server: TestServer) {
    let site = |motd: &str, secret: &str| {
        let role = files(&[
            ("/etc/motd", motd),
            ("/etc/key", "{{ secrets.key }}"),
            ("/etc/rack", "{{ params.rack }}\\n"),
        ]);
        json!({"params": {"rack": "a"}, "roles": {"a": role}, "secrets": {"key": secret}})
    };
    server.apply(site("one\\n", "first-secret")).await.ok();
    for number in 1..=4 {
        server
            .put_host(number, json!({"roles": if number < 4 { json!(["a"]) } else { json!([]) }}))
            .await
            .ok();
    }
    let mut next = site("two\\n", "second-secret");
    next["hosts"] = json!({"n3": host(3, json!({"roles": ["a"], "params": {"rack": "b"}}))});
    let plan = send(&server, "plan", next).await;
    assert!(
        !plan.text.contains("-secret") && !server.get("/v1/export").await.text.contains("-secret")
    );
    let configs = &plan.ok()["configs"];
    let shared = "~ file /etc/key\n    (what may hold a secret is not shown)\n~ file /etc/motd\n    @@ -1 +1 @@\n    -one\n    +two\n";
    let own = format!("{shared}~ file /etc/rack\n    @@ -1 +1 @@\n    -a\n    +b\n");
    assert_eq!(
        *configs,
        json!([{"hosts": ["n1", "n2"], "diff": shared}, {"hosts": ["n3"], "diff": own}])
    );
}

async fn prune_removes_only_what_the_same_source_applied(server: TestServer) {
    let hosts = |numbers: &[u16]| -> Value {
        numbers.iter().map(|&it| (format!("n{it}"), host(it, json!({})))).collect()
    };
    let all = json!({"hosts": hosts(&[1, 2, 3, 4, 5]), "groups": {"spare": {}, "again": {}}, "params": {"x": 1}});
    send(&server, "apply?source=a", all).await.ok();
    // Taken over with no change, made again by hand, edited by hand, and never a source's.
    send(&server, "apply?source=b", json!({"hosts": hosts(&[2])})).await.ok();
    server.delete("/v1/groups/again").await.ok();
    server.put("/v1/groups/again", json!({})).await.ok();
    server.put_host(3, json!({"protected": true})).await.ok();
    server.put_host(6, json!({})).await.ok();

    let rest = json!({"hosts": {"n1": host(1, json!({})), "m5": host(5, json!({}))}});
    let going = ["deleted param x", "deleted group spare", "deleted host n3", "deleted host n4"];
    assert_eq!(names(&send(&server, "plan?source=a", rest.clone()).await.ok()["prunable"]), going);
    send(&server, "apply?prune=true", rest.clone()).await.refused(422, &["`source`"]);
    send(&server, "apply?source=git", rest.clone()).await.refused(422, &["server's own"]);
    send(&server, "apply?source=a&prune=true", rest.clone())
        .await
        .refused(409, &["host n3: it is protected"]);
    server.host("n4").await;

    server.put_host(3, json!({})).await.ok();
    let applied = send(&server, "apply?source=a&prune=true", rest).await.ok();
    assert_eq!(
        names(&applied["changes"]),
        [going[0], going[1], "renamed host m5", going[2], going[3]]
    );
    assert_eq!(server.host("n2").await["source"], "b");
}

async fn a_pruned_host_keeps_its_power_its_disk_and_its_addresses(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    let keys = json!({"bmc": {"url": format!("ipmi://{}", sim.address), "username": "admin", "password": PASSWORD}});
    let node = Node::built(&server, 1, keys.clone()).await;
    send(&server, "apply?source=a", json!({"hosts": {"n1": host(1, keys)}})).await.ok();
    let done = sim.actions();
    send(&server, "apply?source=a&prune=true", json!({})).await.ok();

    assert_eq!(server.get("/v1/hosts/n1").await.status, 404);
    assert!(!node.boots_the_installer(&server).await);
    assert_eq!(
        server.get("/v1/subnets/private").await.ok()["reserved"],
        json!({"198.18.11.10": "n1"})
    );
    assert_eq!(server.put_host(1, json!({})).await.ok()["needs_erase"], true);
    assert_eq!((sim.actions(), done.last().map(String::as_str)), (done.clone(), Some("power 1")));
}

async fn every_problem_is_told_at_once_with_the_name_that_was_meant(server: TestServer) {
    let pinned = |address: &str| json!({"pins": {"private": address}});
    let hosts = json!({
        "n1": host(1, json!({"group": "rakc", "pins": {"private": "198.18.11.20"}})),
        "n2": host(2, pinned("198.18.11.1")),
        "n3": host(3, json!({"roles": ["pupet"]})),
    });
    let refusal = send(&server, "apply", json!({"hosts": hosts})).await;
    refusal.refused(
        422,
        &["rakc: did you mean rack?", "n2: 198.18.11.1 is the gateway", "did you mean puppet?"],
    );
    assert_eq!(refusal.text.matches("host n").count(), 3, "{}", refusal.text);
}

/// Each is valid, whatever was applied before it.
fn inventories() -> impl Strategy<Value = Value> {
    let text = || "(no|0644|1\\.30|[ -~\n]{0,9})";
    let params = || {
        prop::collection::btree_map(
            "[a-c]",
            prop_oneof![text().prop_map(Value::from), any::<i32>().prop_map(|it| json!([it, 0.5]))],
            0..3,
        )
    };
    let options = [
        json!({"roles": ["a"]}),
        json!({"drift": "report"}),
        json!({"rollout": {"steps": [5, "manual", "50%"], "max_down": 2, "timeout": "120s"}}),
        json!({"disk": {"min_size": "1.5TiB"}}),
        json!({"puppet": {"classes": ["ntp"]}}),
        json!({"bmc_setup": false}),
        json!({"subnets": ["mgmt", "public"]}),
        json!({"kernel_args": []}),
    ];
    let keys = move || {
        (prop::sample::subsequence(options.to_vec(), 0..4), params()).prop_map(
            |(chosen, params)| {
                chosen.into_iter().fold(json!({"params": params}), super::roles::with)
            },
        )
    };
    let hosts = prop::collection::btree_map(
        1..9_u16,
        (keys(), "[mn]", prop::option::of("[a-z]{8}"), any::<bool>()),
        0..6,
    );
    (hosts, keys(), params(), "[a-z]{0,5}", prop::option::of("[ -)]{1,9}")).prop_map(
        |(hosts, group, params, motd, secret)| {
            let hosts =
                hosts.into_iter().map(|(number, (mut keys, letter, password, installed))| {
                    (keys["group"], keys["macs"], keys["installed"]) =
                        (json!("g"), json!([mac(number).to_uppercase()]), json!(installed));
                    keys["bmc"] =
                        json!(password.map(|it| json!({"username": "admin", "password": it})));
                    (format!("{letter}{number}"), keys)
                });
            json!({
                "params": params,
                "secrets": {"key": secret.map_or(json!({"generate": true}), Value::from)},
                "roles": {"a": files(&[("/etc/motd", &motd), ("/etc/key", "{{ secrets.key }}")])},
                "groups": {"g": super::roles::with(json!({"subnets": ["mgmt", "private"]}), group)},
                "hosts": hosts.collect::<Value>(),
            })
        },
    )
}

#[tokio::test]
async fn after_an_apply_nothing_is_planned_for_it_or_for_the_export() {
    let (server, mut runner) =
        (TestServer::start(Database::Sqlite).await, TestRunner::new(super::seeded()));
    for _ in 0..60 {
        let inventory = inventories().new_tree(&mut runner).unwrap().current();
        let planned = send(&server, "plan?source=a&prune=true", inventory.clone()).await.ok();
        let applied = send(&server, "apply?source=a&prune=true", inventory.clone()).await.ok();
        assert_eq!(names(&planned["changes"]), names(&applied["changes"]));

        let exported = serde_json::from_value(server.get("/v1/export").await.ok()).unwrap();
        let exported: Value =
            lariat_files::parse(&lariat_files::write(&exported).unwrap()).unwrap();
        for again in [inventory.clone(), exported] {
            let plan = send(&server, "plan?source=a&prune=true", again).await.ok();
            assert_eq!(
                (&plan["changes"], &plan["configs"]),
                (&json!([]), &json!([])),
                "{inventory}"
            );
        }
    }
}
