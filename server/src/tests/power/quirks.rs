//! Redfish firmware that is awkward, broken or not what it claims to be.

use std::time::Duration;

use axum::{
    Json,
    http::{Method, StatusCode},
    response::{IntoResponse, Redirect},
};
use futures_util::future::join_all;
use lariat_ipmi::Timing;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};

use super::{
    fake::{ETAG, Fake, RESET_INFO, SETTINGS, SYSTEM, refusal},
    switch,
};
use crate::{
    bmc::redfish::{Authorities, Error, Login, Session},
    tests::support::{Database, PASSWORD, Reply, TestServer, assert_says, eventually},
};

async fn start(power: &str) -> (TestServer, Fake) {
    let (server, fake) = (TestServer::start(Database::Sqlite).await, Fake::start(power).await);
    server.put_host(1, fake.keys()).await.ok();
    (server, fake)
}

async fn boot(server: &TestServer, device: &str, persistent: bool) -> Reply {
    server.post("/v1/hosts/n1/boot", json!({"device": device, "persistent": persistent})).await
}

fn overriding(target: &str, enabled: &str) -> Value {
    json!({"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": enabled})
}

/// A build and its two changes get through, though the BMC takes only this `If-Match`.
async fn builds_with_only(wanted: Option<&'static str>) {
    let (server, fake) = start("Off").await;
    fake.set_quirk(move |request| match request.if_match.as_deref() {
        _ if ![Method::PATCH, Method::POST].contains(&request.method) => None,
        sent if sent == wanted => None,
        Some(_) => Some(StatusCode::PRECONDITION_FAILED.into_response()),
        None => Some(StatusCode::PRECONDITION_REQUIRED.into_response()),
    });
    assert_eq!(server.provision("n1", false).await["build"]["step"], "boot");
    assert_eq!(fake.changes(), json!([{SYSTEM: overriding("Pxe", "Once")}, "On"]));
}

#[tokio::test]
async fn a_bmc_that_answers_428_without_if_match_gets_its_etag() {
    builds_with_only(Some(ETAG)).await;
}

#[tokio::test]
async fn a_bmc_that_answers_412_to_its_own_etag_gets_the_form_that_it_takes() {
    for wanted in [None, Some("\"7\""), Some("*")] {
        builds_with_only(wanted).await;
    }
}

#[tokio::test]
async fn twenty_calls_at_once_fit_in_one_session_slot_and_a_failure_frees_it_too() {
    let (server, fake) = start("On").await;
    fake.bmc().slots = 1;
    for reply in join_all((0..20).map(|_| switch(&server, "status"))).await {
        assert_eq!(reply.ok()["power"], "on");
    }
    for failing in [Method::POST, Method::GET] {
        fake.set_quirk(move |request| (request.method == failing).then(|| refusal(400, "Broken")));
        switch(&server, "off").await.refused(502, &["400", "Broken"]);
        assert!(fake.bmc().sessions.is_empty());
    }
}

#[tokio::test]
async fn with_no_slot_free_each_request_carries_the_login_and_busy_is_not_a_wrong_password() {
    let (server, fake) = start("On").await;
    fake.bmc().slots = 0;
    switch(&server, "status").await.refused(502, &["no free session"]);
    fake.bmc().takes_basic = true;
    assert_eq!(switch(&server, "off").await.ok()["power"], "off");
}

/// It has turned the build away as often as a silent one would be asked.
async fn building_on_a_busy_bmc() -> (TestServer, Fake) {
    let (server, fake) = start("Off").await;
    fake.bmc().slots = 0;
    server.post("/v1/hosts/n1/provision", json!({})).await.ok();
    eventually("the BMC to refuse three times", async || {
        let timeline = server.timeline("n1").await;
        (timeline.iter().filter(|kind| *kind == "bmc_failed").count() >= 3).then_some(())
    })
    .await;
    (server, fake)
}

#[tokio::test]
async fn a_build_waits_for_a_bmc_that_is_busy_for_a_while() {
    let (server, fake) = building_on_a_busy_bmc().await;
    fake.bmc().slots = 1;
    assert_eq!(server.settled("n1").await["build"]["step"], "boot");
    assert_eq!(fake.changes(), json!([{SYSTEM: overriding("Pxe", "Once")}, "On"]));
}

#[tokio::test]
async fn a_bmc_that_stays_busy_fails_the_build_with_its_own_error() {
    let (server, _fake) = building_on_a_busy_bmc().await;
    server.skip_minutes(4);
    assert_says(&server.settled("n1").await["build"]["failure"], &["no free session"]);
}

#[tokio::test]
async fn a_wrong_password_costs_a_build_one_login() {
    let (server, fake) = start("On").await;
    let mut keys = fake.keys();
    keys["bmc"]["password"] = "not-the-one".into();
    server.put_host(1, keys).await.ok();
    assert_eq!(server.provision("n1", false).await["state"], "failed");
    assert_eq!(fake.bmc().failed_logins, 1);
}

#[tokio::test]
async fn only_reset_types_that_the_bmc_allows_are_sent() {
    let (server, fake) = start("Off").await;
    let allowed = json!(["ForceOn", "PushPowerButton"]);
    fake.bmc().reset_action()["@Redfish.ActionInfo"] = RESET_INFO.into();
    let info = json!({"Parameters": [{"Name": "ResetType", "AllowableValues": allowed}]});
    fake.set_quirk(move |it| (it.path == RESET_INFO).then(|| Json(&info).into_response()));
    switch(&server, "on").await.ok();
    switch(&server, "cycle").await.refused(502, &["does not offer ForceOff", "ForceOn"]);

    fake.bmc().reset_action()["ResetType@Redfish.AllowableValues"] = json!(["PushPowerButton"]);
    for (action, power) in [("soft", "off"), ("soft", "off"), ("on", "on"), ("on", "on")] {
        assert_eq!(switch(&server, action).await.ok()["power"], power);
    }
    assert_eq!(fake.changes(), json!(["ForceOn", "PushPowerButton", "PushPowerButton"]));
}

#[tokio::test]
async fn a_machine_is_on_while_its_power_changes_and_is_started_only_once_it_is_off() {
    let (server, fake) = start("PoweringOn").await;
    assert_eq!(switch(&server, "on").await.ok()["power"], "on");
    fake.bmc().system["PowerState"] = "PoweringOff".into();
    assert_eq!(switch(&server, "soft").await.ok()["power"], "on");
    assert_eq!(fake.changes(), json!([]));

    let mut still_going = vec![fake.bmc().system.clone(); 3];
    fake.bmc().system["PowerState"] = "Off".into();
    fake.set_quirk(move |request| match request.method {
        Method::POST if !still_going.is_empty() => Some(refusal(409, "Conflict")),
        _ => still_going.pop_if(|_| request.path == SYSTEM).map(|it| Json(it).into_response()),
    });
    assert_eq!(switch(&server, "on").await.ok()["power"], "on");
    assert_eq!(fake.changes(), json!(["On"]));

    fake.bmc().system["PowerState"] = Value::Null;
    switch(&server, "cycle").await.refused(502, &["power state as null"]);
}

#[tokio::test]
async fn a_reset_that_is_accepted_and_ignored_is_an_error() {
    let fake = Fake::start("On").await;
    fake.set_quirk(|it| (it.method == Method::POST).then(|| StatusCode::OK.into_response()));
    let login = Login {
        address: fake.address,
        system: None,
        fingerprint: fake.fingerprint.parse().ok(),
        username: "admin".into(),
        password: PASSWORD.into(),
    };
    let timing = Timing { power_change: Duration::ZERO, ..Timing::default() };
    let session = Session::open(&login, &Authorities::load(None).unwrap(), timing).await.unwrap();
    let error = session.power_cycle_after(async { panic!("it is not off") }).await.unwrap_err();
    assert!(matches!(error, Error::PowerUnchanged(lariat_ipmi::Power::Off)), "{error}");
}

#[tokio::test]
async fn a_bmc_that_is_not_ready_is_asked_again() {
    let (server, fake) = start("Off").await;
    let mut excuses = vec![refusal(400, "SYS518"), refusal(503, "ServiceTemporarilyUnavailable")];
    fake.set_quirk(move |request| excuses.pop_if(|_| request.method == Method::PATCH));
    boot(&server, "disk", true).await.ok();
    assert_eq!(fake.changes(), json!([{SYSTEM: overriding("Hdd", "Continuous")}]));
}

#[tokio::test]
async fn a_boot_mode_that_cannot_be_changed_is_left_and_the_timeline_says_which_it_is() {
    let (server, fake) = start("Off").await;
    fake.bmc().system["Boot"]["BootSourceOverrideMode"] = "Legacy".into();
    fake.set_quirk(|request| {
        request.body["Boot"].get("BootSourceOverrideMode").map(|_| refusal(400, "NotWritable"))
    });
    boot(&server, "network", false).await.ok();
    assert_eq!(fake.changes(), json!([{SYSTEM: overriding("Pxe", "Once")}]));
    assert!(server.get("/v1/hosts/n1/events").await.text.contains("network once (BIOS)"));
}

#[tokio::test]
async fn an_override_goes_to_the_settings_resource_that_has_it() {
    let (server, fake) = start("Off").await;
    fake.bmc().system["@Redfish.Settings"] = json!({"SettingsObject": {"@odata.id": SETTINGS}});
    fake.set_quirk(|request| {
        let pending = Json(json!({"Boot": overriding("None", "Disabled")}));
        (request.method == Method::GET && request.path == SETTINGS).then(|| pending.into_response())
    });
    boot(&server, "network", false).await.ok();
    assert_eq!(fake.changes(), json!([{SETTINGS: overriding("Pxe", "Once")}]));
}

#[tokio::test]
async fn links_and_redirects_are_followed_within_the_bmc_and_nowhere_else() {
    let (server, fake) = start("Off").await;
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let elsewhere = format!("https://{}/x", other.local_addr().unwrap());

    let real = fake.bmc().reset_action()["target"].as_str().unwrap().to_owned();
    fake.bmc().reset_action()["target"] = "/moved".into();
    let moved = move |to: String| (StatusCode::MOVED_PERMANENTLY, [("location", to)]);
    fake.set_quirk(move |it| (it.path == "/moved").then(|| moved(real.clone()).into_response()));
    assert_eq!(switch(&server, "on").await.ok()["power"], "on");

    fake.bmc().reset_action()["target"] = elsewhere.as_str().into();
    switch(&server, "off").await.refused(502, &[&elsewhere, "not followed"]);
    for (to, phrase) in [
        (elsewhere.clone(), "not followed"),
        (format!("http://{}{SYSTEM}", fake.address), "not followed"),
        (SYSTEM.into(), "more than 3 redirects"),
    ] {
        fake.set_quirk(move |it| {
            (it.path == SYSTEM).then(|| Redirect::temporary(&to).into_response())
        });
        switch(&server, "status").await.refused(502, &[phrase]);
    }
    assert!(other.accept().is_err());
}

#[tokio::test]
async fn a_reply_that_is_huge_or_not_json_is_an_error() {
    let (server, fake) = start("On").await;
    for (body, phrase) in [
        (" ".repeat(2_000_000), "more than 1.0 MB"),
        ("<html>".into(), "no JSON object"),
        ("[".repeat(100_000), "no JSON object"),
    ] {
        fake.set_quirk(move |it| (it.path == SYSTEM).then(|| body.clone().into_response()));
        switch(&server, "status").await.refused(502, &[phrase]);
    }
}

#[tokio::test]
async fn a_copy_of_the_pinned_certificate_gets_no_password_without_its_key() {
    let server = TestServer::start(Database::Sqlite).await;
    for tls in [&TLS12, &TLS13] {
        let real = Fake::start_with("On", tls, true).await;
        server.put_host(1, real.keys()).await.ok();
        switch(&server, "status").await.ok();

        let copy = Fake::start_with("On", tls, false).await;
        server.put_host(1, copy.keys()).await.ok();
        switch(&server, "status").await.refused(502, &["TLS", "BadSignature"]);
        assert_eq!(copy.bmc().logins, 0);
    }
}
