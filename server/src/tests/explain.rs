//! Builds that stop, and the cause that Explain names. Those of DHCP and TFTP need a network, and
//! are in the lab's `dhcp_clients`.

use std::{sync::Arc, time::Duration};

use lariat_ipmi::Power;
use lariat_model::agent::routes;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    time_provider::TimeProvider,
};
use serde_json::{Value, json};
use tokio::net::{TcpStream, UdpSocket};
use tokio_rustls::TlsConnector;

use super::{
    on_both_databases,
    support::{Database, Node, PASSWORD, Sim, TestServer, assert_says, eventually},
};

on_both_databases! {
    a_bmc_that_refuses_the_login_is_named,
    each_step_after_the_script_has_its_own_cause,
    no_disk_an_installer_error_and_a_refusal_are_told_apart,
    a_built_host_that_never_checks_in_is_named_once_that_is_late,
}

const YEAR: u64 = 365 * 24 * 60 * 60;

/// Waits until Explain names these causes for `n1` and no other: exchanges are written in batches.
async fn explains(server: &TestServer, missing: &str, causes: &[&str]) -> Value {
    let mut said = Value::Null;
    for _ in 0..400 {
        said = server.get("/v1/hosts/n1/explain").await.ok();
        let named = said["causes"].as_array().unwrap().iter().filter_map(|it| it["cause"].as_str());
        if said["missing"] == missing && named.eq(causes.iter().copied()) {
            return said;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("expected {causes:?} at {missing}, and got {said:#}");
}

async fn provision_through(server: &TestServer, bmc: std::net::SocketAddr, password: &str) {
    let bmc = json!({"url": format!("ipmi://{bmc}"), "username": "admin", "password": password});
    server.put_host(1, json!({"bmc": bmc})).await.ok();
    server.post("/v1/hosts/n1/provision", json!({})).await.ok();
}

/// Requests from loopback are then host n1's.
async fn sent_to_the_installer(server: &TestServer) -> Node {
    let here = json!({"purpose": "private", "cidr": "127.0.0.0/24"});
    server.put("/v1/subnets/here", here).await.ok();
    server.put_host(1, json!({"subnets": ["here"], "pins": {"here": "127.0.0.1"}})).await.ok();
    server.provision("n1", false).await;
    let node = Node::new(1);
    assert!(node.boots_the_installer(server).await);
    node
}

#[derive(Debug)]
struct Clock(u64);

impl TimeProvider for Clock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(self.0)))
    }
}

/// A handshake by the agent's TLS library, which must reject the server's certificate.
async fn reject(server: &TestServer, clock: Clock, name: &'static str) {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(server.dir().join("ca.pem")).unwrap()).unwrap();
    let provider = CryptoProvider::get_default().unwrap().clone();
    let config = ClientConfig::builder_with_details(provider, Arc::new(clock))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(("127.0.0.1", server.app().site.https_port)).await.unwrap();
    let shaken = TlsConnector::from(Arc::new(config)).connect(name.try_into().unwrap(), stream);
    assert_says(shaken.await.unwrap_err(), &["invalid peer certificate"]);
}

#[tokio::test]
async fn a_bmc_that_does_not_answer_is_named_before_the_build_gives_up() {
    let server = TestServer::start(Database::Sqlite).await;
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    provision_through(&server, address, PASSWORD).await;
    let has_failed = async || server.timeline("n1").await.into_iter().find(|it| it == "bmc_failed");
    eventually("the first try to fail", has_failed).await;

    let said = explains(&server, "power", &["bmc_unreachable"]).await;
    assert_says(&said["causes"][0]["evidence"], &[&address.to_string()]);
    assert_eq!(said["overdue"], true);
}

async fn a_bmc_that_refuses_the_login_is_named(server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    provision_through(&server, sim.address, "not-the-one").await;
    assert_eq!(server.settled("n1").await["state"], "failed");

    let said = explains(&server, "power", &["bmc_refusing"]).await;
    let standings = said["steps"].as_array().unwrap().iter().map(|step| &step["standing"]);
    assert_eq!(standings.take(3).collect::<Vec<_>>(), ["done", "failed", "pending"]);
    assert!(!said.to_string().contains("not-the-one"));
}

#[tokio::test]
async fn a_server_that_answers_no_dhcp_says_so_and_keeps_the_cause_past_the_deadline() {
    let (server, sim) = (TestServer::start(Database::Sqlite).await, Sim::start(Power::Off).await);
    provision_through(&server, sim.address, PASSWORD).await;
    let causes = ["dhcp_not_served", "no_dhcp"];
    server.settled("n1").await;
    let said = explains(&server, "dhcp", &causes).await;
    assert_eq!(said["overdue"], false);
    assert_eq!(said["next_boot"]["boots"], "installer");

    server.skip_minutes(31);
    let has_failed = async || (server.host("n1").await["state"] == "failed").then_some(());
    eventually("the deadline", has_failed).await;
    let said = explains(&server, "dhcp", &causes).await;
    assert_eq!(said["summary"], "its build failed while it waited for a DHCP request");
    assert_eq!(said["next_boot"]["boots"], "disk");
}

async fn each_step_after_the_script_has_its_own_cause(server: TestServer) {
    let mut node = sent_to_the_installer(&server).await;
    explains(&server, "kernel", &["no_kernel"]).await;

    server.fetch(&format!("/boot/files/{}/kernel", node.mac)).await.ok();
    assert_eq!(explains(&server, "ignition", &["no_ignition"]).await["overdue"], false);
    server.skip_minutes(6);
    assert_eq!(explains(&server, "ignition", &["no_ignition"]).await["overdue"], true);

    node.fetch_token(&server).await;
    explains(&server, "agent", &["no_agent"]).await;
    node.enroll(&server).await.ok();
    explains(&server, "disk", &["silent"]).await;
}

#[tokio::test]
async fn a_clock_that_is_behind_or_ahead_is_told_from_another_distrust() {
    let now = UnixTime::now().as_secs();
    for (clock, name, cause) in [
        (now - 10 * YEAR, "127.0.0.1", "wrong_clock"),
        (now + 10 * YEAR, "127.0.0.1", "wrong_clock"),
        (now, "not-advertised.example.com", "untrusted_server"),
    ] {
        let server = TestServer::start(Database::Sqlite).await;
        sent_to_the_installer(&server).await.fetch_token(&server).await;
        reject(&server, Clock(clock), name).await;
        assert_eq!(explains(&server, "agent", &[cause, "no_agent"]).await["overdue"], true);
    }
}

async fn no_disk_an_installer_error_and_a_refusal_are_told_apart(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    for (missing, of_the_disks, cause) in [
        ("disk", true, "no_disk"),
        ("disk", false, "refused"),
        ("install", false, "installer_error"),
    ] {
        server.provision("n1", false).await;
        let node = Node::enrolled(&server, 1).await;
        if missing == "install" {
            node.ask_leave(&server).await.ok();
        }
        let report = json!({
            "result": "failed", "cause": "what happened", "remedy": "what to try",
            "log": "its last line", "of_the_disks": of_the_disks,
        });
        node.post(&server, routes::REPORT, report).await.ok();

        let said = explains(&server, missing, &[cause]).await;
        assert_eq!(said["causes"][0]["evidence"], json!(["what happened", "its last line"]));
        assert_eq!(said["causes"][0]["remedy"], "what to try");
    }
}

async fn a_built_host_that_never_checks_in_is_named_once_that_is_late(server: TestServer) {
    let node = Node::built(&server, 1, json!({})).await;
    assert_eq!(explains(&server, "check_in", &["no_check_in"]).await["overdue"], false);
    server.skip_minutes(11);
    assert_eq!(explains(&server, "check_in", &["no_check_in"]).await["overdue"], true);

    for _ in 0..2 {
        assert!(!node.boots_the_installer(&server).await);
    }
    explains(&server, "check_in", &["disk_not_booted", "no_check_in"]).await;

    node.check_in(&server, "production").await.ok();
    let said = server.get("/v1/hosts/n1/explain").await.ok();
    assert_eq!((&said["missing"], &said["causes"]), (&Value::Null, &json!([])));
    assert!(said["steps"].as_array().unwrap().iter().all(|step| step["standing"] == "done"));
}
