//! Redfish, against sushy-tools' emulator.

use serde_json::json;

use super::{restart_with, sushy::Sushy, switch};
use crate::{
    Config, Server,
    power::Settings,
    tests::support::{Database, Node, TestServer, assert_says},
};

const ONE: &str = "27946b59-9e44-4fa7-8e91-f3527a1ef094";
const TWO: &str = "8a1c7e52-03b6-4d1e-b7a0-5c9d2f64e318";

async fn start(uuids: &[&str]) -> (TestServer, Sushy) {
    (TestServer::start(Database::Sqlite).await, Sushy::start(uuids, "127.0.0.1").await)
}

fn path(uuid: &str) -> String {
    format!("/redfish/v1/Systems/{uuid}")
}

#[tokio::test]
async fn each_action_is_confirmed_and_sent_only_if_it_is_needed() {
    let (server, sushy) = start(&[ONE]).await;
    server.put_host(1, sushy.keys("")).await.ok();
    for (action, power, resets) in [
        ("status", "Off", 0),
        ("off", "Off", 0),
        ("soft", "Off", 0),
        ("on", "On", 1),
        ("on", "On", 1),
        ("cycle", "On", 3),
        ("off", "Off", 4),
    ] {
        assert_eq!(switch(&server, action).await.ok()["power"], power.to_lowercase());
        assert_eq!(sushy.system(ONE).await["PowerState"], power);
        assert_eq!(sushy.count("POST"), resets, "{action}");
    }
}

#[tokio::test]
async fn a_build_boots_from_the_network_and_a_soft_off_shuts_down() {
    let (server, sushy) = start(&[ONE]).await;
    server.put_host(1, sushy.keys("")).await.ok();
    assert_eq!(server.provision("n1", false).await["build"]["step"], "boot");
    let system = sushy.system(ONE).await;
    assert_eq!(system["PowerState"], "On");
    assert_eq!(system["Boot"]["BootSourceOverrideTarget"], "Pxe");

    switch(&server, "soft").await.ok();
    let is_off = async || (sushy.system(ONE).await["PowerState"] == "Off").then_some(());
    crate::tests::support::eventually("the shutdown", is_off).await;
}

#[tokio::test]
async fn the_boot_override_carries_the_device_and_the_firmware() {
    let (server, sushy) = start(&[ONE]).await;
    for (firmware, device, mode, target) in
        [("bios", "network", "Legacy", "Pxe"), ("uefi", "disk", "UEFI", "Hdd")]
    {
        let mut keys = sushy.keys("");
        keys["firmware"] = firmware.into();
        server.put_host(1, keys).await.ok();
        server.post("/v1/hosts/n1/boot", json!({"device": device})).await.ok();
        let boot = &sushy.system(ONE).await["Boot"];
        assert_eq!(boot["BootSourceOverrideMode"], mode);
        assert_eq!(boot["BootSourceOverrideTarget"], target);
    }
}

#[tokio::test]
async fn an_unverified_certificate_gets_no_request_and_the_refusal_has_the_line_to_add() {
    let (server, sushy) = start(&[ONE]).await;
    let (mut keys, line) = (sushy.keys(""), format!("`fingerprint: {}`", sushy.fingerprint));
    for (pin, phrase) in [(json!(null), "no known CA"), ("ab".repeat(32).into(), "another")] {
        keys["bmc"]["fingerprint"] = pin;
        server.put_host(1, keys.clone()).await.ok();
        switch(&server, "on").await.refused(502, &[&line, phrase, "no password was sent"]);
    }
    assert_eq!(sushy.count("GET") + sushy.count("POST"), 0);
}

#[tokio::test]
async fn a_given_ca_vouches_for_the_address_that_it_named_and_does_not_overrule_a_pin() {
    let (mut server, sushy) = start(&[ONE]).await;
    let misnamed = Sushy::start(&[TWO], "bmc.example.com").await;
    let file = server.dir().join("bmc-ca.pem");
    let settings = Settings { bmc_ca: Some(file.clone()), ..Settings::default() };

    std::fs::write(&file, "no certificate").unwrap();
    let config = Config { power: settings.clone(), ..server.config.clone() };
    let refusal = Server::start(&config, |_| axum::Router::new()).await.err().unwrap();
    assert_says(refusal, &["--bmc-ca", "no certificate in PEM"]);

    std::fs::write(&file, format!("{}{}", sushy.ca, misnamed.ca)).unwrap();
    restart_with(&mut server, settings).await;
    let status = async |bmc: &Sushy, pin: Option<&str>| {
        let mut keys = bmc.keys("");
        keys["bmc"]["fingerprint"] = pin.into();
        server.put_host(1, keys).await.ok();
        switch(&server, "status").await
    };
    assert_eq!(status(&sushy, None).await.ok()["power"], "off");
    status(&misnamed, None).await.refused(502, &["does not name this IP address"]);
    status(&sushy, Some(&misnamed.fingerprint)).await.refused(502, &["another certificate"]);
}

#[tokio::test]
async fn a_wrong_password_is_named_and_never_shown() {
    let (server, sushy) = start(&[ONE]).await;
    let mut keys = sushy.keys("");
    keys["bmc"]["password"] = "not-the-one".into();
    server.put_host(1, keys).await.ok();
    switch(&server, "on").await.refused(502, &["refuses the password", &sushy.address.to_string()]);
    assert!(!server.get("/v1/hosts/n1/events").await.text.contains("not-the-one"));
}

#[tokio::test]
async fn of_several_systems_one_must_be_named_and_its_uuid_vetoes_another() {
    let (server, sushy) = start(&[ONE, TWO]).await;
    let urls = [ONE, TWO].map(|uuid| format!("redfish://{}{}", sushy.address, path(uuid)));
    for (path, phrase) in [(String::new(), "has 2 systems"), (path("3"), "has no system")] {
        server.put_host(1, sushy.keys(&path)).await.ok();
        switch(&server, "on").await.refused(502, &[phrase, &urls[0], &urls[1]]);
    }

    Node::built(&server, 1, sushy.keys(&path(TWO))).await;
    server.put_host(1, sushy.keys(&path(ONE))).await.ok();
    switch(&server, "on").await.refused(502, &["another machine's", ONE, TWO]);
    assert_eq!(sushy.count("POST"), 1);
    assert_eq!(sushy.system(TWO).await["PowerState"], "On");
}

#[tokio::test]
async fn a_bmc_has_one_host_whatever_the_scheme_unless_each_names_a_system() {
    let server = TestServer::start(Database::Sqlite).await;
    let (ipmi, whole) = ("ipmi://127.0.0.9", "redfish://127.0.0.9");
    let [one, two] = ["a", "b"].map(|id| format!("{whole}{}", path(id)));
    for (first, second, clashes) in [
        (ipmi, whole, true),
        (ipmi, &one, true),
        (whole, &one, true),
        (&one, &one.replace("/a", "/A"), true),
        (&one, &two, false),
        (ipmi, "ipmi://127.0.0.9:624", false),
        (whole, "redfish://127.0.0.9:8443", false),
    ] {
        server.put_host(1, json!({"bmc": {"url": first}})).await.ok();
        let reply = server.put_host(2, json!({"bmc": {"url": second}})).await;
        if clashes {
            reply.refused(409, &["is also host n1's"]);
        } else {
            reply.ok();
            server.delete("/v1/hosts/n2").await.ok();
        }
    }
}

#[tokio::test]
async fn a_login_and_a_fingerprint_must_suit_the_scheme() {
    let server = TestServer::start(Database::Sqlite).await;
    for (scheme, key, value, phrase) in [
        ("ipmi", "fingerprint", "ab".repeat(32), "redfish://"),
        ("ipmi", "password", "x".repeat(21), "20 bytes in IPMI"),
        ("redfish", "password", "x".repeat(256), "255 bytes in Redfish"),
        ("redfish", "username", "a:b".into(), "no colon"),
        ("redfish", "fingerprint", "ab".repeat(20), "SHA-256"),
    ] {
        let bmc = json!({"url": format!("{scheme}://127.0.0.9"), key: value});
        server.put_host(1, json!({"bmc": bmc})).await.refused(422, &[key, phrase]);
    }
}
