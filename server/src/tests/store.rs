//! What the database itself guarantees, whatever the code above it does.

use jiff::SignedDuration;
use lariat_model::event::Event;
use serde_json::json;

use super::{
    on_both_databases,
    support::{Database, TestServer, assert_says, mac},
};
use crate::store::{Declared, Lease, NewEvent, Write};

on_both_databases! {
    constraints_give_an_address_a_mac_and_a_bmc_one_holder,
    work_has_one_claimant_and_a_stale_one_cannot_renew,
    a_committed_lease_outlives_the_server,
    exchanges_are_capped_and_push_out_nothing_else,
}

#[test]
fn both_databases_have_the_same_migrations() {
    let names = |folder: &str| {
        let files =
            std::fs::read_dir(format!("{}/../migrations/{folder}", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        files.map(|file| file.unwrap().file_name()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(names("sqlite"), names("postgres"));
}

#[tokio::test]
async fn sqlite_syncs_every_commit() {
    let server = TestServer::start(Database::Sqlite).await;
    let sql = "SELECT synchronous AS n FROM pragma_synchronous, pragma_journal_mode WHERE journal_mode = 'wal'";
    const FULL: i64 = 2;
    assert_eq!(server.app().store.write().await.unwrap().raw_number(sql).await, FULL);
}

async fn constraints_give_an_address_a_mac_and_a_bmc_one_holder(server: TestServer) {
    server.put_host(1, json!({"bmc": {}})).await.ok();
    let (store, now) = (&server.app().store, server.app().now());
    let first = store.read().await.unwrap().hosts().await.unwrap().remove(0).declared;
    let mut apart = Declared {
        name: "n2".parse().unwrap(),
        bmc_url: None,
        addresses: [].into(),
        ..first.clone()
    };
    apart.spec.macs = vec![mac(2).parse().unwrap()];
    for (second, is_allowed) in [
        (Declared { addresses: first.addresses, ..apart.clone() }, false),
        (Declared { bmc_url: first.bmc_url, ..apart.clone() }, false),
        (Declared { spec: first.spec, ..apart.clone() }, false),
        (apart, true),
    ] {
        assert_eq!(
            store.write().await.unwrap().save_host(None, &second, now).await.is_ok(),
            is_allowed
        );
    }
}

async fn work_has_one_claimant_and_a_stale_one_cannot_renew(server: TestServer) {
    let store = &server.app().store;
    let stale = store.claim("work").await.unwrap().unwrap();
    assert!(store.claim("work").await.unwrap().is_none());
    store.expire_all_claims().await.unwrap();
    let successor = store.claim("work").await.unwrap().unwrap();

    assert_says(stale.hold(std::future::pending::<()>()).await.unwrap_err(), &["taken over"]);
    assert!(store.claim("work").await.unwrap().is_none());
    successor.hold(async {}).await.unwrap();
    assert!(store.claim("work").await.unwrap().is_some());
}

async fn a_committed_lease_outlives_the_server(mut server: TestServer) {
    let now = server.app().now();
    let expires_at = now + SignedDuration::from_hours(1);
    let lease = Lease {
        address: [198, 18, 11, 10].into(),
        mac: mac(1).parse().unwrap(),
        kind: "host".parse().unwrap(),
        expires_at,
        client: Default::default(),
    };
    server.app().journal.commit(Write::Lease(lease.clone())).await.unwrap();
    server.restart().await;
    assert_eq!(
        server.app().store.read().await.unwrap().leases(now).await.unwrap(),
        std::slice::from_ref(&lease)
    );

    server.app().store.close().await;
    assert!(server.app().journal.commit(Write::Lease(lease)).await.is_err());
}

async fn exchanges_are_capped_and_push_out_nothing_else(server: TestServer) {
    let id = server.put_host(1, json!({})).await.ok()["id"].as_i64().unwrap();
    let flood = NewEvent {
        host: Some(id),
        at: server.app().now(),
        actor: "machine".into(),
        event: Event::IgnitionServed,
    };
    let mut tx = server.app().store.write().await.unwrap();
    for _ in 0..1_100 {
        tx.add_event(&flood).await.unwrap();
    }
    tx.trim_events(flood.at).await.unwrap();
    let kept = tx.events_after(id, 0, 5_000).await.unwrap();
    assert_eq!((kept.len(), kept[0].kind.as_str()), (1_001, "inventory_changed"));
}
