//! A fleet's facts and reports, when they come faster than the database takes them.

use futures_util::{StreamExt, stream::FuturesUnordered};
use lariat_model::{agent::routes::FACTS, revision::routes::WATCH};
use serde_json::json;

use super::support::{Database, Node, Reply, TestServer, assert_says};

async fn server_with_places(places: usize) -> TestServer {
    let mut server = TestServer::start(Database::Sqlite).await;
    server.config.limits.uploads = places;
    server.restart().await;
    server
}

async fn upload(server: &TestServer, node: &Node) -> Reply {
    node.post(server, FACTS, json!({"facts": {"a": 1}})).await
}

#[tokio::test]
async fn an_upload_over_the_servers_or_its_clients_places_is_refused_and_the_queue_is_served() {
    for (places, taken) in [(12, 12), (100, 16)] {
        let server = server_with_places(places).await;
        let node = Node::built(&server, 1, json!({})).await;

        let writer = server.app().store.write().await.unwrap();
        let mut uploads: FuturesUnordered<_> =
            (0..=taken).map(|_| upload(&server, &node)).collect();
        let refused = uploads.next().await.unwrap();
        assert_eq!(refused.status, 503);
        assert_says(refused.text, &["many agents are reporting"]);
        node.post(&server, WATCH, json!({})).await.ok();

        drop(writer);
        assert_eq!(uploads.map(|reply| reply.status).collect::<Vec<_>>().await, vec![204; taken]);
        assert_eq!(upload(&server, &node).await.status, 204);
    }
}

#[tokio::test]
async fn a_build_needs_no_place_in_the_queue() {
    let server = server_with_places(0).await;
    server.put_host(1, json!({})).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    assert_eq!(upload(&server, &node).await.status, 204);

    node.ask_leave(&server).await.ok();
    node.report_installed(&server).await.ok();
    node.check_in(&server, "production").await.ok();
    assert_eq!(upload(&server, &node).await.status, 503);
}
