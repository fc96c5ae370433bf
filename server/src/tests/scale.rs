//! What keeps the work on a large fleet bounded, tried just past each bound.

use lariat_model::{event::Event, lifecycle::Step};
use serde_json::{Map, json};

use super::{
    on_both_databases,
    support::{TestServer, eventually, host},
};
use crate::{directory, store::NewEvent};

on_both_databases!(
    every_page_of_hosts_is_rendered_and_a_queue_longer_than_a_look_is_served,
    every_timeline_is_trimmed_though_that_takes_several_turns,
    a_build_from_before_the_queues_is_taken_up,
);

async fn every_page_of_hosts_is_rendered_and_a_queue_longer_than_a_look_is_served(
    server: TestServer,
) {
    const HOSTS: u16 = 260;
    let declared = |number| (format!("n{number}"), host(number, json!({"subnets": ["wide"]})));
    let hosts: Map<_, _> = (1..=HOSTS).map(declared).collect();
    let wide = json!({"purpose": "private", "cidr": "198.19.0.0/16"});
    server.apply(json!({"subnets": {"wide": wide}, "hosts": hosts})).await.ok();
    assert!(server.host(&format!("n{HOSTS}")).await["config"]["target"].is_string());
    assert_eq!(
        server.get("/v1/export").await.ok()["hosts"].as_object().unwrap().len(),
        hosts.len()
    );
    eventually("the directory", async || {
        (directory::current(server.app()).await.nics.len() == hosts.len()).then_some(())
    })
    .await;

    // Opened at once, as one request for each would take long.
    server.provision("n1", false).await;
    let mut tx = server.app().store.write().await.unwrap();
    let mut first = tx.open_builds().await.unwrap().remove(0);
    first.progress.step = Step::Image;
    for id in tx.host_ids().await.unwrap().into_iter().filter(|&id| id != first.host_id) {
        tx.add_build(id, &first.progress, &first.terms).await.unwrap();
    }
    assert_eq!(tx.heads_of_queues(256).await.unwrap().len(), 256);
    tx.commit().await.unwrap();
    assert_eq!(server.settled(&format!("n{HOSTS}")).await["build"]["step"], "boot");
}

async fn every_timeline_is_trimmed_though_that_takes_several_turns(server: TestServer) {
    let id = server.put_host(1, json!({})).await.ok()["id"].as_i64().unwrap();
    let (at, actor) = (server.app().now(), "machine".to_owned());
    let mut tx = server.app().store.write().await.unwrap();
    for host in [None, Some(id)] {
        let event = NewEvent { host, at, actor: actor.clone(), event: Event::IgnitionServed };
        for _ in 0..1_010 {
            tx.add_event(&event).await.unwrap();
        }
    }
    let count = "SELECT count(*) AS n FROM events WHERE exchange = 1";
    assert!(tx.trim_events(at).await.unwrap());
    while tx.trim_events(at).await.unwrap() {}
    assert_eq!(tx.raw_number(count).await, 2_000);

    while tx.trim_events(at + jiff::SignedDuration::from_hours(401 * 24)).await.unwrap() {}
    assert_eq!(tx.raw_number("SELECT count(*) AS n FROM events").await, 0);
}

async fn a_build_from_before_the_queues_is_taken_up(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let mut tx = server.app().store.write().await.unwrap();
    let mut build = tx.open_builds().await.unwrap().remove(0);
    build.progress.step = Step::Image;
    tx.save_build(&build).await.unwrap();
    // As the migration leaves it.
    tx.raw_number("UPDATE builds SET waits_for = 'machine', deadline = 0 RETURNING id AS n").await;
    tx.commit().await.unwrap();
    assert_eq!(server.settled("n1").await["build"]["step"], "boot");
}
