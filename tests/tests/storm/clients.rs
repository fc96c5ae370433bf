//! Those who use the site throughout the storm, and note what they are promised.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{array, thread};

use anyhow::Result;
use lariat_tests::fleet::{Api, Fleet, Lease, Reply};
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_millis(500);

/// Opens every machine's build, through both servers.
pub(crate) fn provision(apis: &[Api; 2], fleet: &Fleet) -> Result<()> {
    const OPERATORS: usize = 8;
    let operator = |number: usize| {
        let mut share = fleet.machines().iter().skip(number).step_by(OPERATORS);
        share.try_for_each(|machine| apis[number % 2].provision(&machine.name(), false))
    };
    thread::scope(|scope| {
        let operators: [_; OPERATORS] = array::from_fn(|it| scope.spawn(move || operator(it)));
        operators.into_iter().try_for_each(|operator| operator.join().unwrap())
    })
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
