//! Hardware health: the BMC's side against ipmi_sim, and the agent's by its facts.

mod bmc;
mod parts;

use serde_json::Value;

use super::support::TestServer;

/// The events of `n1` that have one of these words in their kind.
async fn events(server: &TestServer, words: &[&str]) -> Vec<Value> {
    let all = server.get("/v1/hosts/n1/events").await.ok();
    let is_wanted = |kind: &str| words.iter().any(|word| kind.contains(word));
    let all = all["items"].as_array().unwrap().iter();
    all.filter(|event| is_wanted(event["kind"].as_str().unwrap())).cloned().collect()
}
