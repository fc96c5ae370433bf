use jiff::SignedDuration;
use lariat_model::lease::{ClientNotes, LeaseKind};
use serde_json::{Value, json};

use super::support::{TestServer, column, mac};
use crate::store::{Lease, Write};

super::on_both_databases!(
    leases_are_listed_in_order_by_page_subnet_and_search,
    hosts_are_kept_out_of_the_pool_and_off_its_leases,
    a_reservation_is_given_to_no_host_and_is_on_the_map,
    a_leased_address_has_one_holder_whichever_server_writes,
    what_a_subnet_cannot_have_is_refused_with_the_reason,
);

/// For an hour, to the MAC of the same number.
fn lease(server: &TestServer, number: u8, kind: LeaseKind) -> Lease {
    Lease {
        address: [198, 18, 11, number].into(),
        mac: mac(number.into()).parse().unwrap(),
        kind,
        expires_at: server.app().now() + SignedDuration::from_hours(1),
        client: ClientNotes::default(),
    }
}

async fn commit(server: &TestServer, leases: impl IntoIterator<Item = Lease>) {
    let writes = leases.into_iter().map(|lease| server.app().journal.commit(Write::Lease(lease)));
    futures_util::future::try_join_all(writes).await.unwrap();
}

fn subnet(keys: Value) -> Value {
    let mut subnet = json!({"purpose": "private", "cidr": "198.18.11.0/24", "dhcp": "serve"});
    subnet.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    subnet
}

async fn leases_are_listed_in_order_by_page_subnet_and_search(mut server: TestServer) {
    server.put_host(9, json!({})).await.ok();
    let name = Some(r#"a "quoted' \ name"#.to_owned());
    let client = ClientNotes { client_name: name.clone(), ..Default::default() };
    let pooled = |number| lease(&server, number, LeaseKind::Pool);
    let ended = Lease { expires_at: server.app().now(), ..pooled(202) };
    let own = lease(&server, 9, LeaseKind::Host);
    commit(&server, [Lease { client, ..pooled(200) }, pooled(202), pooled(21), ended, own]).await;
    server.restart().await;

    let first = server.get("/v1/leases?limit=2").await.ok();
    let host = &first["items"][0];
    assert_eq!([&host["host"], &host["subnet"], &host["kind"]], ["n9", "private", "host"]);
    assert_eq!([&first["items"][1]["address"], &first["next"]], ["198.18.11.21"; 2]);
    let last = server.get("/v1/leases?cursor=198.18.11.21").await.ok();
    assert_eq!((&last["items"][0]["client_name"], &last["next"]), (&json!(name), &Value::Null));

    for (path, count) in [
        ("/v1/leases", 3),
        ("/v1/subnets/mgmt/leases", 0),
        ("/v1/subnets/private/leases?q=QUOTED", 1),
        ("/v1/leases?q=02-00-00-00-00-15", 1),
    ] {
        assert_eq!(server.get(path).await.ok()["items"].as_array().unwrap().len(), count, "{path}");
    }
    server.get("/v1/subnets/other/leases").await.refused(404, &["no subnet named other"]);
    server.get("/v1/leases?cursor=x").await.refused(422, &["`cursor`"]);
    assert_eq!(server.fetch("/v1/leases").await.status, 401);
}

async fn hosts_are_kept_out_of_the_pool_and_off_its_leases(server: TestServer) {
    let set_pool = async |pool: &str| {
        let keys = json!({"range": "198.18.11.10-198.18.11.19", "pool": pool});
        server.put("/v1/subnets/private", subnet(keys)).await
    };
    let pinned = |number: u8| json!({"pins": {"private": format!("198.18.11.{number}")}});
    let address = async |number| {
        server.put_host(number, json!({})).await.ok()["addresses"]["private"].clone()
    };

    assert_eq!(set_pool("198.18.11.5-198.18.11.13").await.ok()["capacity"], 6);
    assert_eq!(address(1).await, "198.18.11.14");
    server.put_host(2, pinned(12)).await.refused(409, &["in the pool of subnet private"]);
    set_pool("198.18.11.14-198.18.11.15").await.refused(409, &["host n1", "in the pool"]);

    let bmc = json!({"bmc": {"url": "ipmi://198.18.11.12"}});
    server.put_host(2, bmc).await.refused(409, &["`bmc.url`", "in the pool of subnet private"]);

    commit(&server, [lease(&server, 10, LeaseKind::Bmc), lease(&server, 11, LeaseKind::Pool)])
        .await;
    set_pool("198.18.11.200-198.18.11.209").await.ok();
    assert_eq!(address(2).await, "198.18.11.12");
    server.put_host(3, pinned(10)).await.refused(409, &["leased to", &mac(10)]);
    server.put_host(11, pinned(11)).await.ok();
    server.skip_minutes(61);
    server.put_host(3, pinned(10)).await.ok();
}

async fn a_reservation_is_given_to_no_host_and_is_on_the_map(server: TestServer) {
    let reserve = async |number: u8| {
        let reservations = json!({format!("198.18.11.{number}"): "the printer"});
        let keys = json!({"range": "198.18.11.10-198.18.11.11", "reservations": reservations});
        server.put("/v1/subnets/private", subnet(keys)).await
    };
    assert_eq!(reserve(10).await.ok()["capacity"], 1);
    assert_eq!(server.put_host(1, json!({})).await.ok()["addresses"]["private"], "198.18.11.11");
    server.put_host(2, json!({})).await.refused(409, &["private"]);
    let pinned = json!({"pins": {"private": "198.18.11.10"}});
    server.put_host(2, pinned).await.refused(409, &["the printer", "host n2"]);
    reserve(11).await.refused(409, &["the printer", "host n1"]);

    commit(&server, [lease(&server, 200, LeaseKind::Pool)]).await;
    let map = async |field| column(server.get("/v1/subnets/private/addresses").await, field);
    assert_eq!(map("use").await, "reserved allocated leased");
    assert_eq!(map("holder").await, format!("the printer n1 {}", mac(200)));
}

async fn a_leased_address_has_one_holder_whichever_server_writes(server: TestServer) {
    let first = lease(&server, 200, LeaseKind::Pool);
    let second = Lease { mac: mac(2).parse().unwrap(), ..first.clone() };
    let hosts = Lease { kind: LeaseKind::Host, ..second.clone() };
    let released = Lease { expires_at: server.app().now(), ..first.clone() };
    let writes = [&first, &second, &hosts, &first, &released, &second]
        .map(|lease| server.app().journal.commit(Write::Lease(lease.clone())));
    let rivals = futures_util::future::try_join_all(writes).await.unwrap();
    assert_eq!(rivals, [None, Some(first.clone()), Some(first), None, None, None]);
    assert_eq!(server.get("/v1/leases").await.ok()["items"][0]["mac"], mac(2));
}

async fn what_a_subnet_cannot_have_is_refused_with_the_reason(server: TestServer) {
    let route = |to: &str, via: &str| json!({"routes": [{"to": to, "via": via}]});
    for (keys, phrase) in [
        (json!({"pool": "198.18.11.200-198.18.12.9"}), "not inside"),
        (json!({"cidr": "10.0.0.0/8", "pool": "10.1.0.0-10.2.0.0"}), "may have 65536"),
        (json!({"cidr": "2001:db8:9::/64", "dhcp": "proxy"}), "`dhcp: proxy` is for IPv4"),
        (json!({"lease_seconds": 5}), "from 30 to"),
        (json!({"reservations": {"198.18.12.1": "a switch"}}), "not a usable address"),
        (json!({"reservations": {"198.18.11.9": "two\nlines"}}), "in one line"),
        (json!({"mtu": 500}), "576 or more"),
        (json!({"search": ["a", "b", "c", "d", "e", "f"]}), "may have 5"),
        (json!({"search": ["a b"]}), "not a domain"),
        (route("10.0.0.0/8", "10.0.0.1"), "not a usable address"),
        (route("10.0.0.1/8", "198.18.11.1"), "host bits"),
        (route("2001:db8::/32", "198.18.11.1"), "family"),
        (route("0.0.0.0/0", "198.18.11.1"), "`gateway`"),
    ] {
        server.put("/v1/subnets/new", subnet(keys)).await.refused(422, &[phrase]);
    }
}

#[tokio::test]
async fn a_release_that_was_held_up_does_not_end_the_lease_given_since() {
    let server = TestServer::start(super::support::Database::Postgres).await;
    let (app, held) = (server.app(), lease(&server, 200, LeaseKind::Pool));
    let savings = async || app.store.read().await.unwrap().leases_since(None).await.unwrap().0;
    let standing_after_a_release_at = async |known| {
        let ended = Lease { expires_at: app.now(), ..held.clone() };
        app.journal.commit(Write::LeaseEnd(ended, known)).await.unwrap();
        app.store.read().await.unwrap().leases(app.now()).await.unwrap().len()
    };
    commit(&server, [held.clone()]).await;
    let before_the_renewal = savings().await;
    commit(&server, [held.clone()]).await;
    assert_eq!(standing_after_a_release_at(before_the_renewal).await, 1);
    assert_eq!(standing_after_a_release_at(savings().await).await, 0);
}
