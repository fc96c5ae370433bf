//! Import and export. How each format is read is tested with the readers.

use reqwest::Method;
use serde_json::{Value, json};

use super::support::{PASSWORD, Reply, TestServer, assert_says, mac};

super::on_both_databases!(
    a_preview_changes_nothing_and_the_import_does_what_it_showed,
    in_doubt_a_machine_is_installed,
    every_fault_is_told_at_once_by_row_and_column,
    a_known_host_keeps_all_that_the_file_does_not_mention,
    a_name_never_moves_to_another_machine,
    a_preview_that_is_out_of_date_imports_nothing,
    the_export_has_no_secret_or_formula_and_imports_to_no_change,
    a_bmcs_reservation_becomes_no_host,
    a_request_is_held_to_its_limits,
);

async fn import(server: &TestServer, options: &str, file: impl Into<String>) -> Reply {
    let path = format!("/v1/import?group=rack{options}");
    Reply::to(server.request(Method::POST, &path).body(file.into())).await
}

async fn all_hosts(server: &TestServer) -> Value {
    server.get("/v1/hosts").await.ok()["items"].take()
}

async fn a_preview_changes_nothing_and_the_import_does_what_it_showed(server: TestServer) {
    let file = format!(
        "Hostname;MAC;IP;iDRAC IP;iDRAC user;iDRAC password;Rack\n\
         n1.example.com;{};198.18.11.77 2001:db8:11::7;198.18.10.9;root;{PASSWORD};A\n\
         n2.example.net;{}\n",
        mac(1),
        mac(2)
    );
    let preview = import(&server, "&dry_run=true", &file).await;
    assert!(!preview.text.contains(PASSWORD));
    let preview = preview.ok();
    assert_eq!(preview["ignored"], json!(["Rack"]));
    assert_says(&preview["notes"], &["1 host is named without example.net"]);
    assert_eq!(all_hosts(&server).await, json!([]));

    let target = format!("&target={}", preview["target"].as_str().unwrap());
    assert_eq!(import(&server, &target, &file).await.ok(), preview);
    let host = server.host("n1").await;
    assert_eq!(host["pins"], json!({"private": "198.18.11.77", "public": "2001:db8:11::7"}));
    assert_eq!(host["addresses"]["mgmt"], "198.18.10.9");
    assert_eq!(
        host["bmc"],
        json!({"url": "ipmi://198.18.10.9:623", "username": "root", "password": "********"})
    );

    let again = import(&server, "", &file).await.ok();
    assert_eq!([&again["hosts"][0]["outcome"], &again["hosts"][1]["outcome"]], ["unchanged"; 2]);
    assert_eq!(server.timeline("n1").await, ["inventory_changed"]);
}

async fn in_doubt_a_machine_is_installed(server: TestServer) {
    let file =
        |a, b, said| format!("name,mac,installed\nn{a},{},\nn{b},{},{said}\n", mac(a), mac(b));
    assert_says(
        import(&server, "", file(1, 2, "no")).await.text,
        &["1 host is taken to be installed"],
    );
    import(&server, "&new=true", file(3, 4, "yes")).await.ok();
    // Of a host that is known there is no doubt.
    import(&server, "", file(3, 2, "")).await.ok();
    for (name, state) in [("n1", "built"), ("n2", "ready"), ("n3", "ready"), ("n4", "built")] {
        assert_eq!(server.host(name).await["state"], state, "{name}");
    }
    server.post("/v1/hosts/n1/provision", json!({})).await.refused(409, &["--erase"]);
}

async fn every_fault_is_told_at_once_by_row_and_column(server: TestServer) {
    server
        .put_host(9, json!({"pins": {"private": "198.18.11.99"}, "bmc": {"mac": mac(99)}}))
        .await
        .ok();
    let before = all_hosts(&server).await;
    let rows = [
        "name,mac,ip,group,bmc password".into(),
        format!("good,{},198.18.11.20", mac(1)),
        "typo,02:00:00:00:00".into(),
        format!("astray,{},192.0.2.7", mac(3)),
        format!("taken,{},198.18.11.99", mac(4)),
        format!("router,{},198.18.11.1", mac(5)),
        format!("copy,{}", mac(99)),
        format!("lost,{},,racks", mac(7)),
        format!("long,{},,,{PASSWORD}{PASSWORD}", mac(8)),
        format!("two,{},198.18.11.30 198.18.11.31", mac(10)),
    ];
    let reply = import(&server, "", rows.join("\n")).await;
    reply.refused(
        422,
        &[
            "nothing was imported",
            "row 3, column B (mac): `02:00:00:00:00` is not a MAC",
            "row 4, column C (ip): 192.0.2.7 is in no subnet of group rack (198.18.10.0/24, ",
            "row 5, column C (ip): host taken: 198.18.11.99 is already host n9's",
            "row 6, column C (ip): host router: 198.18.11.1 is the gateway",
            "row 7, column B (mac): host copy: the MAC 02:00:00:00:00:63 is also host n9's",
            "row 8, column D (group): there is no group named racks",
            "row 9, column E (bmc password): host long: `bmc.password` has at most 20 bytes",
            "row 10, column C (ip): 198.18.11.31 and 198.18.11.30 are both in subnet private",
        ],
    );
    assert!(!reply.text.contains(PASSWORD));
    import(&server, "", [&*rows[0], &rows[1], &rows[4]].join("\n")).await.refused(409, &["row 3"]);
    assert_eq!(all_hosts(&server).await, before);
}

async fn a_known_host_keeps_all_that_the_file_does_not_mention(server: TestServer) {
    server.put("/v1/groups/db", json!({"subnets": ["mgmt", "private"]})).await.ok();
    let bmc = json!({"url": "redfish://198.18.10.5:8443", "username": "a", "password": PASSWORD});
    let keys = json!({
        "group": "db", "macs": [mac(1), mac(11)], "bmc": bmc, "pins": {"mgmt": "198.18.10.5"},
        "params": {"rack": 1}, "disk": {"model": "PM883"}, "installed": true, "protected": true,
    });
    let before = server.put_host(1, keys).await.ok();
    let file = format!("name,mac,bmc,installed,protected\nn1,{},198.18.10.5,no,no\n", mac(11));
    let notes = ["stays in group db", "stays installed", "stays protected"];
    assert_says(&import(&server, "", file).await.ok()["notes"], &notes);
    assert_eq!(server.host("n1").await, before);

    let file = format!("name,macs,bmc,disk serial\nn1,{} {},198.18.10.6,S3Z9\n", mac(12), mac(1));
    assert_eq!(import(&server, "", file).await.ok()["hosts"][0]["outcome"], "changed");
    let host = server.host("n1").await;
    assert_eq!(host["macs"], json!([mac(1), mac(11), mac(12)]));
    assert_eq!(
        host["bmc"],
        json!({"url": "redfish://198.18.10.6:8443", "username": "a", "password": "********"})
    );
    assert_eq!(host["disk"], json!({"model": "PM883", "serial": "S3Z9"}));
    for key in ["id", "group", "params", "installed", "protected"] {
        assert_eq!(host[key], before[key], "{key}");
    }
}

async fn a_name_never_moves_to_another_machine(server: TestServer) {
    let first =
        server.put_host(1, json!({"macs": [mac(1), mac(11)], "params": {"a": 1}})).await.ok();
    server.put_host(2, json!({})).await.ok();
    let file = |rows: &[(&str, u16)]| {
        let rows = rows.iter().map(|(name, number)| format!("{name},{}\n", mac(*number)));
        format!("name,mac\n{}", rows.collect::<String>())
    };
    for options in ["", "&rename=true"] {
        let refused =
            async |rows, phrases| import(&server, options, file(rows)).await.refused(422, phrases);
        refused(&[("n1", 7)], &["row 2, column A", "another machine", "host replace n1"]).await;
        refused(&[("n1", 2), ("n2", 1)], &["row 2, column B", "row 3, column B"]).await;
        refused(&[("db", 1), ("n1", 7)], &["row 3, column A"]).await;
        refused(&[("n1", 1), ("db", 11)], &["row 3"]).await;
    }
    import(&server, "", file(&[("db", 11)])).await.refused(422, &["host n1's", "--rename"]);

    let renamed = import(&server, "&rename=true", file(&[("db", 11)])).await.ok();
    assert_eq!([&renamed["hosts"][0]["outcome"], &renamed["hosts"][0]["was"]], ["renamed", "n1"]);
    let host = server.host("db").await;
    for key in ["id", "macs", "params", "addresses", "state"] {
        assert_eq!(host[key], first[key], "{key}");
    }
}

async fn a_preview_that_is_out_of_date_imports_nothing(server: TestServer) {
    let file = format!("name,mac\nn1,{}\n", mac(1));
    let preview = import(&server, "&dry_run=true", &file).await.ok();
    // It takes the addresses that the preview showed.
    server.put_host(2, json!({})).await.ok();
    let target = format!("&target={}", preview["target"].as_str().unwrap());
    import(&server, &target, &file).await.refused(412, &["since the preview"]);
    assert_eq!(server.get("/v1/hosts/n1").await.status, 404);
}

async fn the_export_has_no_secret_or_formula_and_imports_to_no_change(server: TestServer) {
    server.put("/v1/groups/db", json!({"subnets": ["private"]})).await.ok();
    let bmc = json!({"username": "=cmd;@x", "password": PASSWORD, "mac": mac(91)});
    let disk = json!({"serial": "-0012, \"ü\""});
    server.put_host(1, json!({"bmc": bmc, "disk": disk, "params": {"key": PASSWORD}})).await.ok();
    server
        .put_host(2, json!({"macs": [mac(2), mac(12)], "installed": true, "protected": true}))
        .await
        .ok();
    server.put_host(3, json!({"group": "db", "installed": true})).await.ok();
    server.put_host(3, json!({"group": "db", "bmc": {"url": "redfish://[fd00::9]"}})).await.ok();
    let before = all_hosts(&server).await;

    let export = server.get("/v1/hosts.csv").await;
    assert_eq!(export.headers["content-type"], "text/csv; charset=utf-8");
    assert!(!export.text.contains(PASSWORD));
    assert_says(&export.text, &[",'=cmd;'@x,\"'-0012"]);
    let reply = import(&server, "", &export.text).await.ok();
    assert_eq!((&reply["ignored"], &reply["notes"]), (&json!(["state", "power"]), &json!([])));
    assert_eq!(all_hosts(&server).await, before);
    assert_eq!(server.get("/v1/hosts.csv?q=group=db").await.text.lines().count(), 2);

    server.delete("/v1/hosts/n1").await.ok();
    import(&server, "", &export.text).await.ok();
    assert_eq!(server.get("/v1/hosts.csv").await.text, export.text);
}

async fn a_bmcs_reservation_becomes_no_host(server: TestServer) {
    let file = |bmc| {
        format!("dhcp-host={},n1,198.18.11.20\ndhcp-host={},{bmc},198.18.10.20\n", mac(1), mac(2))
    };
    for name in ["mgmt1", "n1"] {
        import(&server, "", file(name)).await.refused(422, &["line 2", "for BMCs", "HOST-bmc"]);
    }
    assert_says(import(&server, "", file("n1-bmc")).await.text, &["without a login"]);
    let hosts = all_hosts(&server).await;
    assert_eq!((&hosts[0]["bmc"]["mac"], &hosts[1]), (&json!(mac(2)), &Value::Null));
}

async fn a_request_is_held_to_its_limits(server: TestServer) {
    let file = format!("name,mac\nn1,{}\n", mac(1));
    let post = |path| server.request(Method::POST, path).body(file.clone());
    Reply::to(post("/v1/import")).await.refused(422, &["group"]);
    Reply::to(post("/v1/import?group=racks")).await.refused(422, &["no group named racks"]);
    // A misspelt preview must not be an import.
    import(&server, "&dryrun=true", &file).await.refused(422, &["dryrun"]);
    import(&server, "", " ".repeat(32_000_001)).await.refused(413, &["32 MB"]);
    assert_eq!(
        Reply::to(server.anonymous(Method::POST, "/v1/import?group=rack")).await.status,
        401
    );
    assert_eq!(server.fetch("/v1/hosts.csv").await.status, 401);
}
