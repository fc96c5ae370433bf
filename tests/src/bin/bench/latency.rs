//! How long a new client waits for its lease while a rack downloads, against Kea beside nginx.

use std::time::Duration;
use std::{fmt, panic, thread};

use anyhow::Result;

use crate::link::{Link, declare_pool};
use crate::peers::{self, Threads};
use crate::perfdhcp::{self, Load};
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median, percentile_99};
use crate::site::{IMAGE_SIZE, Lariat, Nginx};
use crate::wrk::{Download, Downloaded};

const RATE: u32 = 200;
const SECONDS: u32 = 5;

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let lariat = Lariat::start(IMAGE_SIZE)?;
    declare_pool(&lariat.server)?;
    let nginx = Nginx::beside(&lariat)?;
    // At this rate a pool of threads would only add a hand-over to each packet.
    let _kea = peers::kea(&nginx.link, Threads::One)?;

    let (mut our_batch, mut their_batch) = (0, 0);
    let [ours, theirs] = rounds.interleave([
        ("Lariat", &mut || measure(&lariat.link, lariat.image.verify()?, &mut our_batch)),
        ("Kea and nginx", &mut || measure(&nginx.link, nginx.image.verify()?, &mut their_batch)),
    ])?;
    let row = |job, target, figure: fn(&Waits) -> f64| Row {
        job,
        lariat: median(&ours, figure),
        peer: ("Kea", median(&theirs, figure)),
        target,
    };
    report.rows.extend([
        row("DHCP during the download, p99 ms", Target::AtMost(1.0), |waits| waits.whole),
        row("… DISCOVER to OFFER", Target::None, |waits| waits.offer),
        row("… REQUEST to ACK", Target::None, |waits| waits.ack),
    ]);
    Ok(())
}

/// 99th percentiles, in milliseconds.
struct Waits {
    whole: f64,
    offer: f64,
    ack: f64,
    lost: usize,
    meanwhile: Downloaded,
}

fn measure(link: &Link, image: &Download, batch: &mut u8) -> Result<Waits> {
    *batch += 1;
    let load = Load { clients: RATE * SECONDS, rate: RATE, batch: *batch };
    let (outcome, meanwhile) = thread::scope(|scope| {
        let download = scope.spawn(|| image.run(SECONDS + 1));
        thread::sleep(Duration::from_millis(500));
        let outcome = perfdhcp::run(link, &load);
        (outcome, download.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    });
    let mut waits: Vec<[f64; 3]> = (outcome?.leases.iter())
        .map(|perfdhcp::Lease { offer, ack, .. }| {
            [ack.answered - offer.sent, offer.answered - offer.sent, ack.answered - ack.sent]
        })
        .collect();
    // A server must not gain by dropping what it is slow to answer.
    let lost = load.clients as usize - waits.len();
    waits.resize(load.clients as usize, [f64::INFINITY; 3]);
    let [whole, offer, ack] = [0, 1, 2].map(|leg| percentile_99(&waits, |wait| wait[leg]) * 1e3);
    Ok(Waits { whole, offer, ack, lost, meanwhile: meanwhile? })
}

impl fmt::Display for Waits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { whole, offer, ack, lost, meanwhile } = self;
        write!(out, "{whole:.1} ms (offer {offer:.1}, ACK {ack:.1}), {lost} lost, at {meanwhile}")
    }
}
