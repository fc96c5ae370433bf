//! Who is on the roster, and what the servers share.

use std::fs;

use reqwest::Method;

use super::*;
use crate::tests::support::Reply;

/// Each as `STATE THIS`, by its id.
async fn roster(server: &TestServer) -> Value {
    let list = server.get("/v1/servers").await.ok();
    let entry = |it: &Value| (it["id"].as_str().unwrap().into(), json!([it["state"], it["this"]]));
    Value::Object(list["items"].as_array().unwrap().iter().map(entry).collect())
}

fn id(server: &TestServer) -> String {
    fs::read_to_string(server.dir().join("server.id")).unwrap().trim().into()
}

async fn takes(server: &TestServer, token: &str) -> bool {
    let reply = Reply::to(server.anonymous(Method::GET, "/v1/me").bearer_auth(token)).await;
    assert!(reply.status == 401 || reply.ok()["name"] == "admin", "{reply:?}");
    reply.status == 200
}

/// What the doctor finds of the other servers, a line each.
async fn doctor(server: &TestServer) -> String {
    let diagnosis = server.post("/v1/doctor", json!({})).await.ok();
    let findings = diagnosis["findings"].as_array().unwrap().iter();
    let line = |it: &Value| format!("{} {} {}\n", it["verdict"], it["message"], it["remedy"]);
    findings.filter(|it| it["check"] == "server").map(line).collect::<String>().replace('"', "")
}

#[tokio::test]
async fn a_server_keeps_its_id_and_its_place_until_it_is_forgotten() {
    let (first, mut second) = pair().await;
    let (one, two, token) = (id(&first), id(&second), second.token());
    let forget = async |which: &str| first.delete(&format!("/v1/servers/{which}")).await;
    second.restart().await;
    assert_eq!(roster(&first).await, json!({&one: ["live", true], &two: ["live", false]}));
    forget(&two).await.refused(409, &["is live", "stop it first"]);
    forget(&one).await.refused(409, &["is live"]);
    forget("nobody").await.refused(404, &["lariat server list"]);
    let name = first.get("/v1/servers").await.ok()["items"][0]["name"].clone();
    forget(name.as_str().unwrap()).await.refused(409, &["several", &one, &two]);

    second.stop().await;
    assert_eq!(roster(&first).await[&two], json!(["stopped", false]));
    assert_says(doctor(&first).await, &["warning", "is stopped", &format!("forget {two}")]);
    assert!(takes(&first, &token).await);
    forget(&two).await.ok();
    assert_eq!(roster(&first).await, json!({&one: ["live", true]}));
    assert!(!takes(&first, &token).await);
    assert_says(first.get("/v1/audit").await.text, &["server_forgotten", &two]);
    second.resume().await.unwrap();
    assert!(!takes(&first, &token).await && takes(&first, &second.token()).await);
}

#[tokio::test]
async fn a_server_that_crashed_falls_silent_and_frees_its_claims_when_it_is_back() {
    let (first, mut second) = pair().await;
    let store = second.app().store.clone();
    std::mem::forget(store.claim("some work").await.unwrap().unwrap());
    second.crash();
    let is_claimed = async || first.app().store.read().await.unwrap().is_claimed("some work").await;
    assert!(is_claimed().await.unwrap());
    eventually("its silence", async || {
        let mut tx = first.app().store.write().await.unwrap();
        tx.raw_number("UPDATE servers SET seen_at = seen_at - 16000 RETURNING seen_at AS n").await;
        tx.commit().await.unwrap();
        (roster(&first).await[id(&second)][0] == "silent").then_some(())
    })
    .await;
    second.resume().await.unwrap();
    assert!(!is_claimed().await.unwrap());
    assert_eq!(roster(&first).await[id(&second)][0], "live");
}

#[tokio::test]
async fn a_new_server_needs_the_key_and_an_id_of_its_own() {
    let first = TestServer::start(Database::Postgres).await;
    let mut second = first.unstarted_twin();
    let (key, own_id) = (second.dir().join("secret.key"), second.dir().join("server.id"));
    fs::remove_file(&key).unwrap();
    assert_says(second.resume().await.unwrap_err(), &["is missing", "copy it from a server"]);
    fs::write(&key, "ab".repeat(32)).unwrap();
    assert_says(second.resume().await.unwrap_err(), &["not the key", "copy it from a server"]);

    for file in ["secret.key", "server.id"] {
        fs::copy(first.dir().join(file), second.dir().join(file)).unwrap();
    }
    assert_says(second.resume().await.unwrap_err(), &["same id", "delete", "server.id"]);
    assert!(takes(&first, &first.token()).await);
    fs::write(&own_id, "../x").unwrap();
    assert_says(second.resume().await.unwrap_err(), &["server.id is damaged"]);
    fs::remove_file(own_id).unwrap();
    second.resume().await.unwrap();
    assert_eq!(second.app().ca.pem(), first.app().ca.pem());
    assert_eq!(roster(&first).await.as_object().unwrap().len(), 2);
}

#[tokio::test]
async fn each_admin_token_works_on_both_until_its_own_file_is_deleted() {
    let (mut first, mut second) = pair().await;
    let (one, two) = (first.token(), second.token());
    first.restart().await;
    assert!(one != two && takes(&first, &two).await && takes(&second, &one).await);

    fs::remove_file(second.dir().join("admin.token")).unwrap();
    second.restart().await;
    assert!(!takes(&first, &two).await);
    assert!(takes(&first, &second.token()).await && takes(&second, &one).await);

    // One that both have is revoked on either, and the other's restart does not bring it back.
    fs::write(second.dir().join("admin.token"), &one).unwrap();
    second.restart().await;
    assert!(takes(&second, &one).await);
    fs::remove_file(first.dir().join("admin.token")).unwrap();
    first.restart().await;
    assert!(!takes(&second, &one).await);
    second.restart().await;
    assert!(!takes(&first, &one).await && takes(&first, &second.token()).await);
}

#[tokio::test]
async fn the_doctor_names_what_differs_between_servers() {
    let (first, mut second) = pair().await;
    assert_says(doctor(&first).await, &["ok server", "set up like this one"]);

    let write = |server: &TestServer, path: &str, text: &str| {
        let path = server.dir().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write(&first, "files/deep/notes", "one");
    write(&second, "files/deep/notes", "two");
    write(&second, "boot-templates/disk.ipxe", "#!ipxe\nexit 1\n");
    write(&second, "ipxe/undionly.kpxe", "mine");
    write(&first, "boot-templates/roles/base/apply", "#!/bin/sh\n");
    fs::copy("/bin/false", second.dir().join("agents/x86_64")).unwrap();
    second.config.power.gap = std::time::Duration::from_secs(3);
    second.restart().await;
    let found = eventually("both agents to be known", async || {
        Some(doctor(&first).await).filter(|found| found.contains("another agent"))
    })
    .await;
    let line = |phrase| found.lines().find(|line| line.contains(phrase)).expect(&found);
    assert_says(line("roles/base/apply"), &["problem"]);
    assert_says(line("files/deep/notes"), &["warning", "disk.ipxe", "ipxe/undionly.kpxe"]);
    assert_says(line("--power-gap"), &["warning"]);
    assert_eq!(found.lines().count(), 4, "{found}");
}

#[tokio::test]
async fn a_session_and_the_limit_on_guessing_hold_on_both() {
    let (first, second) = pair().await;
    let user = json!({"level": "viewer", "password": "a long passphrase"});
    first.put("/v1/users/ada", user).await.ok();
    let sign_in = async |server: &TestServer, password: &str| {
        let from = [127, 0, 0, 1].into();
        crate::access::sign_in_with_password(server.app(), "ada", password, from).await
    };
    let cookie = sign_in(&first, "a long passphrase").await.unwrap();
    assert!(crate::access::session(second.app(), &cookie).await.unwrap().is_some());
    for server in [&first, &second, &first, &second, &first] {
        sign_in(server, "a wrong guess").await.unwrap_err();
    }
    let refusal = sign_in(&second, "a long passphrase").await.unwrap_err();
    assert!(matches!(refusal, crate::Error::TooMany(_)), "{refusal}");
}
