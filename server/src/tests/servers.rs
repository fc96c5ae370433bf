//! Two servers on one PostgreSQL.

mod agents;
mod blobs;
mod dhcp;
mod roster;

use serde_json::{Value, json};

use super::support::{Database, Node, TestServer, assert_says, eventually};
use crate::servers;

/// Each knows of the other.
async fn pair() -> (TestServer, TestServer) {
    let first = TestServer::start(Database::Postgres).await;
    let second = first.twin().await;
    servers::note(first.app()).await.unwrap();
    (first, second)
}

/// Has the servers that were stopped be down for an hour.
async fn long_after_their_stop(server: &TestServer) {
    let mut tx = server.app().store.write().await.unwrap();
    let sql = "UPDATE servers SET seen_at = seen_at - 3600000 WHERE stopped = 1
               RETURNING seen_at AS n";
    tx.raw_number(sql).await;
    tx.commit().await.unwrap();
    servers::note(server.app()).await.unwrap();
}

fn https(server: &TestServer) -> String {
    format!("127.0.0.1:{}", server.app().site.https_port)
}
