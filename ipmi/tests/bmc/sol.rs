//! The serial console: against ipmi_sim, and against the fake for what that cannot do.

mod firmware;
// The server's tests share this file, and so find `sim` beside it.
#[path = "support/serial.rs"]
mod serial;

use lariat_ipmi::sol::{Console, Evict, Trouble};
use lariat_ipmi::{Error, Power, Timing};
use serial::Serial;
use tokio::process::Command;

use crate::support::relay::Relay;
use crate::support::sim::{self, Sim};
use crate::support::{HASTY, PASSWORD, PATIENT, open};

async fn console(address: std::net::SocketAddr, timing: Timing) -> Console {
    Console::open(open(address, timing).await, Evict::Nobody).await.unwrap()
}

async fn read(console: &mut Console, count: usize) -> Vec<u8> {
    let mut printed = Vec::new();
    while printed.len() < count {
        printed.extend(console.exchange().await.unwrap());
    }
    printed
}

async fn flush(console: &mut Console) {
    while console.unsent() > 0 {
        console.exchange().await.unwrap();
    }
}

async fn end_of(mut console: Console) -> Trouble {
    loop {
        if let Err(trouble) = console.exchange().await {
            return trouble;
        }
    }
}

/// Every byte, in an order that shows a packet that is lost or doubled.
fn text(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at + at / 256) as u8).collect()
}

#[tokio::test]
async fn every_byte_passes_both_ways_and_the_power_still_works() {
    let (mut serial, sim) = Serial::with_sim(Power::Off).await;
    let mut console = console(sim.address, PATIENT).await;
    open(sim.address, PATIENT).await.power_on().await.unwrap();

    serial.print(text(20_000)).await;
    assert_eq!(read(&mut console, 20_000).await, text(20_000));
    console.write(&text(2_000));
    flush(&mut console).await;
    assert_eq!(serial.typed(2_000).await, text(2_000));

    // ipmi_sim passes a break on as Telnet's.
    console.send_break();
    console.write(b"h");
    flush(&mut console).await;
    assert_eq!(serial.typed(3).await, b"\xff\xf3h");
}

#[tokio::test]
async fn a_network_that_loses_and_doubles_packets_changes_no_byte() {
    let (mut serial, sim) = Serial::with_sim(Power::On).await;
    let relay = Relay::to(sim.address).await;
    let mut console = console(relay.address, Timing { retry: HASTY.retry, ..PATIENT }).await;
    let mut count = 0;
    relay.set(move |reply| {
        // Only the console's are counted: keep-alives come when they will.
        count += usize::from(reply[5] == 0xc1);
        if count % 4 == 0 { vec![] } else { vec![reply.clone(), reply] }
    });

    serial.print(text(1_200)).await;
    assert_eq!(read(&mut console, 1_200).await, text(1_200));
    console.write(&text(300));
    flush(&mut console).await;
    assert_eq!(serial.typed(300).await, text(300));
}

#[tokio::test]
async fn the_first_keystroke_of_each_session_arrives() {
    let (mut serial, sim) = Serial::with_sim(Power::On).await;
    for key in [b"a", b"b", b"c"] {
        let mut console = console(sim.address, PATIENT).await;
        console.write(key);
        flush(&mut console).await;
        console.close().await;
    }
    assert_eq!(serial.typed(3).await, b"abc");
}

#[tokio::test]
async fn a_console_in_use_is_taken_only_from_whom_it_may_be_and_the_loser_notices() {
    let (mut serial, sim) = Serial::with_sim(Power::On).await;
    let take = async |evict| Console::open(open(sim.address, PATIENT).await, evict).await;
    let mut first = console(sim.address, PATIENT).await;
    first.write(b"x");
    flush(&mut first).await;
    for evict in [Evict::Nobody, Evict::Session(first.session_id() + 1)] {
        assert!(matches!(take(evict).await, Err(Trouble::InUse(_))));
    }

    let _crashed = take(Evict::Session(first.session_id())).await.unwrap();
    assert!(matches!(end_of(first).await, Trouble::Deactivated(_)));
    let mut last = take(Evict::Anyone).await.unwrap();
    serial.print("mine").await;
    assert_eq!(read(&mut last, 4).await, b"mine");
}

#[tokio::test]
async fn a_lost_answer_to_the_activation_is_not_taken_for_another_program() {
    let (mut serial, sim) = Serial::with_sim(Power::On).await;
    let relay = Relay::to(sim.address).await;
    let session = open(relay.address, Timing { retry: HASTY.retry, ..PATIENT }).await;
    relay.lose(|reply| reply == 0);
    let mut console = Console::open(session, Evict::Nobody).await.unwrap();
    serial.print("ok").await;
    assert_eq!(read(&mut console, 2).await, b"ok");
}

#[tokio::test]
async fn a_bmc_that_falls_silent_ends_the_console() {
    let (_serial, sim) = Serial::with_sim(Power::On).await;
    let mut console = console(sim.address, HASTY).await;
    console.write(b"x");
    flush(&mut console).await;
    drop(sim);
    assert!(matches!(end_of(console).await, Trouble::Bmc(Error::Unreachable { .. })));
}

#[tokio::test]
async fn a_console_that_is_switched_off_or_absent_is_named() {
    let (_serial, sim) = Serial::with_sim(Power::On).await;
    let port = sim.address.port().to_string();
    let disabled = Command::new("ipmitool")
        .args(["-I", "lanplus", "-C", "3", "-H", "127.0.0.1", "-p", &port, "-U", "admin"])
        .args(["-P", PASSWORD, "sol", "set", "enabled", "false", "1", "noguard"])
        .output();
    assert!(disabled.await.unwrap().status.success());
    let refused = Console::open(open(sim.address, PATIENT).await, Evict::Anyone).await;
    assert!(matches!(refused, Err(Trouble::Disabled(_))), "{refused:?}");

    let sim = Sim::start(Power::On).await;
    let refused = Console::open(open(sim.address, PATIENT).await, Evict::Anyone).await;
    assert!(matches!(refused, Err(Trouble::Unsupported(_))), "{refused:?}");
}
