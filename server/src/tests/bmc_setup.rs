//! A BMC's set-up and its password, against ipmi_sim. ipmitool plays the agent's hands.

mod rotation;
mod setup;

use lariat_ipmi::Power;
use lariat_model::bmc_setup::routes;
use serde_json::{Value, json};
use tokio::process::Command;

use super::support::{Node, PASSWORD, Reply, Sim, TestServer, eventually, mac};

const ADDRESS: [u8; 4] = [127, 0, 10, 5];

/// `n1`, whose live system has been told to set up a BMC that is at its address already.
async fn ordered(server: &TestServer, setup: Value) -> (Node, Sim) {
    let sim = Sim::start_on(ADDRESS.into(), Power::Off).await;
    let near =
        json!({"purpose": "ipmi", "cidr": "127.0.10.0/24", "gateway": "127.0.10.1", "vlan": 30});
    server.put("/v1/subnets/near", near).await.ok();
    server.put_host(1, keys(&sim, setup)).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(server, 1).await;
    assert_eq!(node.order(server).await["type"], "set_up_bmc");
    eventually("the order to be noted", async || {
        (account(server).await["setup"] == "running").then_some(())
    })
    .await;
    (node, sim)
}

fn keys(sim: &Sim, setup: Value) -> Value {
    let url = format!("ipmi://{}", sim.address);
    let bmc = json!({"url": url, "username": "admin", "password": PASSWORD});
    json!({"subnets": ["near", "private"], "bmc": bmc, "bmc_setup": setup})
}

fn found() -> Value {
    json!({
        "identity": {"macs": [mac(1)]}, "guid": null,
        "addresses": ["127.0.10.5"], "usernames": ["admin", "operator"],
    })
}

/// Takes `n1` through its set-up and its build, and gives the password that it was sent.
async fn set_up(server: &TestServer, setup: Value) -> (Sim, String) {
    let (node, sim) = ordered(server, setup).await;
    let assignment = node.post(server, routes::BEGIN, found()).await.ok();
    let password = assignment["password"].as_str().unwrap().to_owned();
    make_user(&sim, &password).await;
    assert_eq!(node.post(server, routes::PROVE, Value::Null).await.ok()["result"], "proven");
    node.post(server, routes::END, json!({"result": "kept"})).await.ok();
    assert_eq!(node.order(server).await["type"], "install");
    node.ask_leave(server).await.ok();
    node.report_installed(server).await.ok();
    (sim, password)
}

async fn make_user(sim: &Sim, password: &str) {
    let set_password = format!("user set password 4 {password} 16");
    let grant = "channel setaccess 1 4 ipmi=on privilege=4";
    for command in ["user set name 4 lariat", &set_password, "user enable 4", grant] {
        assert!(ipmitool(sim, "admin", PASSWORD, command).await, "{command}");
    }
}

async fn opens(sim: &Sim, username: &str, password: &str) -> bool {
    ipmitool(sim, username, password, "power status").await
}

async fn ipmitool(sim: &Sim, username: &str, password: &str, command: &str) -> bool {
    let (ip, port) = (sim.address.ip().to_string(), sim.address.port().to_string());
    let mut tool = Command::new("ipmitool");
    tool.args(["-I", "lanplus", "-C", "3", "-H", &ip, "-p", &port, "-U", username, "-E"]);
    let output = tool.args(command.split(' ')).env("IPMI_PASSWORD", password).output().await;
    output.expect("ipmitool is needed").status.success()
}

async fn account(server: &TestServer) -> Value {
    server.host("n1").await["bmc_account"].take()
}

async fn power(server: &TestServer, name: &str) -> Reply {
    server.post(&format!("/v1/hosts/{name}/power"), json!({"action": "status"})).await
}
