//! Outages of the server and of its database, and writes that the database refuses.

use futures_util::future::join_all;
use jiff::SignedDuration;
use lariat_ipmi::Power;
use lariat_model::lease::ClientNotes;
use serde_json::json;

use super::{
    on_both_databases,
    support::{Database, Node, PASSWORD, Sim, TestServer, assert_says, eventually, mac},
};
use crate::store::{Lease, Write};

on_both_databases! {
    a_deadline_does_not_run_while_no_server_can_work,
    a_long_outage_ends_the_grant_and_is_named_as_the_cause,
    a_live_system_that_an_outage_cut_off_gets_another_attempt,
    nothing_of_a_transaction_is_saved_once_a_statement_has_failed,
    claims_that_are_given_back_can_be_taken_at_once,
}

/// A live system that is about to ask leave, as an outage of that length leaves the database.
async fn after_an_outage(server: &TestServer, minutes: i64) -> Node {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(server, 1).await;

    let mut tx = server.app().store.write().await.unwrap();
    tx.pulse().await.unwrap();
    let age = "UPDATE counters SET value = value - 60000 WHERE name = 'pulse' RETURNING value AS n";
    for _ in 0..minutes {
        tx.raw_number(age).await;
    }
    let mut build = tx.open_builds().await.unwrap().remove(0);
    build.progress.deadline -= SignedDuration::from_mins(minutes);
    tx.save_build(&build).await.unwrap();
    tx.commit().await.unwrap();
    node
}

/// The first answer that an agent would take as final.
async fn leave(server: &TestServer, node: &Node) -> u16 {
    let answer = async || Some(node.ask_leave(server).await.status).filter(|&it| it != 503);
    eventually("an answer", answer).await
}

async fn a_deadline_does_not_run_while_no_server_can_work(mut server: TestServer) {
    let node = after_an_outage(&server, 45).await;
    assert_ne!(node.ask_leave(&server).await.status, 409);
    server.restart().await;
    assert!((200..300).contains(&leave(&server, &node).await));
    node.report_installed(&server).await.ok();
    assert!(!server.timeline("n1").await.contains(&"build_failed".into()));
}

async fn a_long_outage_ends_the_grant_and_is_named_as_the_cause(mut server: TestServer) {
    let node = after_an_outage(&server, 90).await;
    server.restart().await;
    assert_eq!(leave(&server, &node).await, 409);
    let failure = &server.host("n1").await["build"]["failure"];
    assert_says(failure, &["a server or the database was away until", "provision again"]);
}

async fn a_live_system_that_an_outage_cut_off_gets_another_attempt(mut server: TestServer) {
    let sim = Sim::start(Power::Off).await;
    let url = format!("ipmi://{}", sim.address);
    let bmc = json!({"url": url, "username": "admin", "password": PASSWORD});
    server.put_host(1, json!({"bmc": bmc})).await.ok();
    server.provision("n1", false).await;
    let mut cut_off = Node::new(1);
    assert!(cut_off.boots_the_installer(&server).await);
    cut_off.fetch_token(&server).await;

    server.restart().await;
    server.skip_minutes(6);
    assert_eq!(server.settled("n1").await["state"], "building");
    assert_eq!(sim.actions(), ["boot pxe", "power 1", "power 0", "boot pxe", "power 1"]);
    assert!(server.timeline("n1").await.contains(&"restarting_after_outage".into()));
    cut_off.enroll(&server).await.refused(401, &["void"]);

    let node = Node::enrolled(&server, 1).await;
    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
}

async fn nothing_of_a_transaction_is_saved_once_a_statement_has_failed(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let store = &server.app().store;
    let mut tx = store.write().await.unwrap();
    tx.set_setting("half", "done").await.unwrap();
    let open = tx.open_builds().await.unwrap().remove(0);
    assert!(tx.add_build(open.host_id, &open.progress, &open.terms).await.is_err());
    assert!(tx.commit().await.is_err());
    assert_eq!(store.read().await.unwrap().setting("half").await.unwrap(), None);
}

async fn claims_that_are_given_back_can_be_taken_at_once(server: TestServer) {
    let store = &server.app().store;
    drop(store.claim("work").await.unwrap().unwrap());
    assert!(store.claim("work").await.unwrap().is_none());
    store.give_back_claims().await.unwrap();
    assert!(store.claim("work").await.unwrap().is_some());
}

#[tokio::test]
async fn a_write_that_is_refused_takes_no_other_of_its_batch_with_it() {
    let server = TestServer::start(Database::Postgres).await;
    let app = server.app();
    let lease = |number: u8| Lease {
        address: [198, 18, 11, number].into(),
        mac: mac(number.into()).parse().unwrap(),
        kind: "pool".parse().unwrap(),
        expires_at: app.now() + SignedDuration::from_hours(1),
        // PostgreSQL takes no NUL.
        client: ClientNotes {
            client_name: (number == 60).then(|| "\0".into()),
            ..ClientNotes::default()
        },
    };
    let writes = (0..100).map(|number| app.journal.commit(Write::Lease(lease(number))));
    let outcomes = join_all(writes).await;
    let refused: Vec<_> = (0..100).filter(|&number| outcomes[number].is_err()).collect();
    assert_eq!(refused, [60]);
    assert_eq!(app.store.read().await.unwrap().leases(app.now()).await.unwrap().len(), 99);
}
