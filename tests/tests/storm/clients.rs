//! Those who use the site throughout the storm, and note what they are promised.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use lariat_tests::fleet::{Api, Fleet, Lease, Reply};
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_millis(500);

/// Asks for every machine's build, of the two servers in turn.
pub(crate) fn provision(apis: &[Api; 2], fleet: &Fleet, is_over: &AtomicBool) -> Result<()> {
    for (number, machine) in fleet.machines().iter().enumerate() {
        let path = format!("/v1/hosts/{}/provision", machine.name());
        for tries in turns(is_over).map(|turn| turn as usize) {
            match apis[(number + tries) % 2].send("POST", &path, Some(&json!({}))) {
                Ok(Reply { status: 202, .. }) => break,
                // The try before was carried out, though it was not answered.
                Ok(Reply { status: 409, .. }) if tries > 0 => break,
                Ok(Reply { status: 503, .. }) | Err(_) if tries % 2 == 0 => {}
                Ok(Reply { status: 503, .. }) | Err(_) => thread::sleep(PAUSE),
                Ok(reply) => bail!("{path}: {reply:?}"),
            }
        }
    }
    Ok(())
}

/// Declares new hosts, each of which is allocated addresses. Gives those that were acknowledged.
pub(crate) fn write(api: &Api, writer: usize, is_over: &AtomicBool) -> Vec<Value> {
    let declare = |turn: u16| {
        thread::sleep(2 * PAUSE);
        let [high, low] = turn.to_be_bytes();
        let mac = format!("02:57:00:{writer:02x}:{high:02x}:{low:02x}");
        let host = json!({"group": "fleet", "macs": [mac], "params": {"turn": turn}});
        match api.send("PUT", &format!("/v1/hosts/w{writer}-{turn}"), Some(&host)) {
            Ok(Reply { status: 200 | 201, body }) => Some(body),
            Ok(Reply { status: 503, .. }) | Err(_) => None,
            Ok(reply) => panic!("a write was refused: {reply:?}"),
        }
    };
    turns(is_over).filter_map(declare).collect()
}

/// Plays one new client of the pool after another.
pub(crate) fn lease(fleet: &Fleet, visitor: u32, is_over: &AtomicBool) -> Vec<Lease> {
    let ask = |turn: u16| {
        thread::sleep(PAUSE);
        fleet.lease(visitor << 16 | u32::from(turn)).ok()
    };
    turns(is_over).filter_map(ask).collect()
}

fn turns(is_over: &AtomicBool) -> impl Iterator<Item = u16> {
    (0..).take_while(|_| !is_over.load(Ordering::Relaxed))
}
