//! `/metrics` and the example alerts, held to Prometheus's own promtool.

use std::{
    collections::BTreeMap,
    fs,
    io::{Seek, Write as _},
    process::Command,
};

use jiff::SignedDuration;
use lariat_ipmi::Power;
use lariat_model::lease::{ClientNotes, LeaseKind};
use serde_json::json;

use super::{
    on_both_databases,
    support::{Database, Node, Reply, Sim, TestServer, eventually, mac},
};
use crate::{
    CertificateFiles,
    store::{Lease, Write},
};

on_both_databases! {
    hosts_builds_and_addresses_are_counted_and_nobody_is_named,
    with_the_database_away_the_servers_own_series_are_still_given,
}

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/prometheus");

/// Each series without `lariat_`, as it is now.
async fn scrape(server: &TestServer) -> BTreeMap<String, f64> {
    server.app().skipped_seconds.fetch_add(5, std::sync::atomic::Ordering::SeqCst);
    series(&server.fetch("/metrics").await)
}

fn series(reply: &Reply) -> BTreeMap<String, f64> {
    reply.ok();
    let lines = reply.text.lines().filter(|line| !line.starts_with('#'));
    let pairs = lines.map(|line| line.strip_prefix("lariat_").unwrap().rsplit_once(' ').unwrap());
    pairs.map(|(name, value)| (name.replace('"', ""), value.parse().unwrap())).collect()
}

#[track_caller]
fn assert_has(series: &BTreeMap<String, f64>, expected: &[(&str, u32)]) {
    for &(name, value) in expected {
        assert_eq!(series.get(name), Some(&value.into()), "{name} in {series:#?}");
    }
}

#[track_caller]
fn promtool(arguments: &str, input: &str) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let mut command = Command::new("promtool");
    let output = command.args(arguments.split(' ')).current_dir(EXAMPLES).stdin(file).output();
    let output = output.expect("promtool is needed: install the package prometheus");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "promtool {arguments}: {said}");
}

async fn add_a_pool(server: &TestServer) {
    let guests = json!({
        "purpose": "private", "cidr": "198.18.12.0/24", "dhcp": "serve",
        "pool": "198.18.12.200-198.18.12.209",
    });
    server.put("/v1/subnets/guests", guests).await.ok();
}

async fn hosts_builds_and_addresses_are_counted_and_nobody_is_named(server: TestServer) {
    add_a_pool(&server).await;
    let now = server.app().now();
    for (number, hours) in [(200, 1), (209, 1), (201, -1), (210, 1)] {
        let lease = Lease {
            address: [198, 18, 12, number].into(),
            mac: mac(number.into()).parse().unwrap(),
            kind: LeaseKind::Pool,
            expires_at: now + SignedDuration::from_hours(hours),
            client: ClientNotes::default(),
        };
        server.app().journal.commit(Write::Lease(lease)).await.unwrap();
    }
    Node::built(&server, 71, json!({})).await;
    server.put_host(72, json!({})).await.ok();

    let series = scrape(&server).await;
    assert_has(
        &series,
        &[
            ("server_database_up", 1),
            ("site_hosts{state=built}", 1),
            ("site_hosts{state=ready}", 1),
            ("site_hosts{state=failed}", 0),
            ("site_host_configs{state=drifted}", 0),
            ("site_subnet_addresses_used{subnet=private}", 2),
            ("site_subnet_addresses{subnet=private}", 190),
            ("site_pool_addresses_used{subnet=guests}", 2),
            ("site_pool_addresses{subnet=guests}", 10),
            ("server_builds_total{grant=install,outcome=built}", 1),
            ("server_builds_total{grant=install,outcome=failed}", 0),
            ("server_build_duration_seconds_count", 1),
            ("server_dhcp_silences_total{reason=pool_full}", 0),
        ],
    );
    let configs = series.iter().filter(|(name, _)| name.starts_with("site_host_configs"));
    assert_eq!(configs.map(|(_, hosts)| hosts).sum::<f64>(), 2.);
    let names = format!("{:?}", series.keys());
    assert!(!["n71", "n72", "02:00", "198.18"].iter().any(|it| names.contains(it)), "{names}");

    server.skip_minutes(60);
    assert_has(&scrape(&server).await, &[("site_pool_addresses_used{subnet=guests}", 0)]);
}

async fn with_the_database_away_the_servers_own_series_are_still_given(server: TestServer) {
    assert_has(&scrape(&server).await, &[("site_hosts{state=ready}", 0)]);
    server.app().store.close().await;
    let series = series(&server.fetch("/metrics").await);
    assert_has(&series, &[("server_database_up", 0), ("server_dhcp_packets_total", 0)]);
    assert!(!series.keys().any(|name| name.starts_with("site_")), "{series:#?}");
}

#[tokio::test]
async fn a_bmc_that_refuses_the_login_is_counted() {
    let (server, sim) = (TestServer::start(Database::Sqlite).await, Sim::start(Power::Off).await);
    let bmc =
        json!({"url": format!("ipmi://{}", sim.address), "username": "admin", "password": "no"});
    server.put_host(1, json!({"bmc": bmc})).await.ok();
    assert_eq!(server.post("/v1/hosts/n1/power", json!({"action": "on"})).await.status, 502);
    assert_has(
        &scrape(&server).await,
        &[
            ("server_bmc_sessions_total", 1),
            ("server_bmc_errors_total{reason=login_refused}", 1),
            ("server_bmc_errors_total{reason=unreachable}", 0),
        ],
    );
}

#[tokio::test]
async fn promtool_takes_a_scrape_which_has_all_that_the_alerts_and_the_manual_name() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let own = rcgen::generate_simple_self_signed(["lariat.example.org".into()]).unwrap();
    let pem = server.dir().join("own.pem");
    fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    server.config.certificate = Some(CertificateFiles { chain: pem.clone(), key: pem });
    server.restart().await;
    add_a_pool(&server).await;
    server.post("/v1/clients/puppet", json!({"csr": Node::new(1).csr()})).await.ok();
    let missing = server.dir().with_file_name("no-repository");
    server.put("/v1/sync", json!({"url": missing})).await.ok();
    let series = eventually("the sync to fail", async || {
        Some(scrape(&server).await)
            .filter(|it| it.get("site_sync_state{state=failed}") == Some(&1.))
    })
    .await;
    promtool("check metrics", &server.fetch("/metrics").await.text);

    let alerts = fs::read_to_string(format!("{EXAMPLES}/alerts.yml")).unwrap().replace('"', "");
    let manual = fs::read_to_string(format!("{EXAMPLES}/../../docs/monitoring.md")).unwrap();
    let is_of_a_name = |c: char| c.is_ascii_lowercase() || c == '_';
    for rest in alerts.split("lariat_").skip(1) {
        let name = rest.split(|c| !is_of_a_name(c)).next().unwrap();
        let labels = rest[name.len()..].strip_prefix('{').map(|it| it.split('}').next().unwrap());
        let of_it = Vec::from_iter(series.keys().filter(|it| it.split('{').next() == Some(name)));
        assert!(!of_it.is_empty(), "there is no lariat_{name}");
        for word in labels.unwrap_or_default().split(|c| !is_of_a_name(c)) {
            assert!(of_it.iter().any(|it| it.contains(word)), "lariat_{name} has no {word}");
        }
    }
    for name in series.keys().map(|it| it.split('{').next().unwrap()) {
        let parts = ["_bucket", "_sum", "_count"];
        let name = parts.iter().find_map(|part| name.strip_suffix(part)).unwrap_or(name);
        assert!(manual.contains(&format!("`lariat_{name}`")), "the manual lacks lariat_{name}");
    }
}

#[test]
fn the_example_alerts_are_valid_and_fire_when_they_should() {
    promtool("check rules alerts.yml", "");
    promtool("test rules alerts.test.yml", "");
}
