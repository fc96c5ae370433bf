//! Rescue, wipe, a board swap and retirement.

mod replace;
mod rescue;
mod retire;
mod wipe;

use serde_json::{Value, json};

use super::support::{Node, PASSWORD, Reply, Sim, TestServer, eventually};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBjFSk4B0vVLbJ1sZfYKxXqLRc0cEoVfJqE6vXWc0lqn ops";

async fn ask(server: &TestServer, action: &str, body: Value) -> Reply {
    server.post(&format!("/v1/hosts/n1/{action}"), body).await
}

/// Opens the grant, and boots `n1` as far as the agent's first orders.
async fn live(server: &TestServer, action: &str, body: Value) -> Node {
    assert_eq!(ask(server, action, body).await.status, 202);
    awaits_boot(server).await;
    Node::enrolled(server, 1).await
}

async fn awaits_boot(server: &TestServer) {
    eventually("the grant to wait for its machine", async || {
        (server.host("n1").await["build"]["step"] == "boot").then_some(())
    })
    .await;
}

/// `n1`, on the disk DISK1 and the board BOARD1, after its first check-in.
async fn in_production(server: &TestServer, keys: Value) -> Node {
    let node = Node::built(server, 1, keys).await;
    node.check_in(server, "production").await.ok();
    node
}

fn bmc(sim: &Sim) -> Value {
    json!({"url": format!("ipmi://{}", sim.address), "username": "admin", "password": PASSWORD})
}

async fn count(server: &TestServer, kind: &str) -> usize {
    server.timeline("n1").await.iter().filter(|it| *it == kind).count()
}
