//! New DHCP leases a second, against Kea.

use std::collections::HashSet;
use std::fmt;
use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::link::{Link, declare_pool};
use crate::peers::{self, Threads};
use crate::perfdhcp::{self, Load, Outcome};
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};

const CLIENTS: u32 = 48_000;

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let (threads, for_kea) = Threads::faster(
        |threads| best_rate(&format!("Kea, {threads}"), |load| kea(threads, load)),
        |rate| rate.leased,
    )?;
    let for_lariat = best_rate("Lariat", lariat)?;

    let full = |rate| Load { clients: CLIENTS, rate, batch: 0 };
    let [ours, theirs] = rounds.interleave([
        ("Lariat", &mut || lariat(&full(for_lariat.offered))),
        ("Kea", &mut || kea(threads, &full(for_kea.offered))),
    ])?;
    report.rows.push(Row {
        job: "new DHCP leases a second",
        lariat: median(&ours, |rate| rate.leased),
        peer: ("Kea", median(&theirs, |rate| rate.leased)),
        target: Target::AtLeast(1.5),
    });
    for (name, rates) in [("Lariat".into(), ours), (format!("Kea ({threads})"), theirs)] {
        let mut note = format!(
            "{name} was offered {} clients a second, and {:.1}% of them got no lease.",
            rates[0].offered,
            median(&rates, |rate| rate.lost) * 100.0
        );
        if median(&rates, |rate| rate.unread.max(rate.behind)) > 0.02 {
            note += " perfdhcp did not keep up, so the server may be faster than its figure.";
        }
        report.notes.push(note);
    }
    Ok(())
}

/// The offered rate at which a server leases most. Too little leaves it idle, and too much wastes
/// it on offers whose REQUESTs are then dropped. Each trial is two seconds on a new server.
fn best_rate(name: &str, measure: impl Fn(&Load) -> Result<Rate>) -> Result<Rate> {
    let trial = |rate: u32| {
        let result = measure(&Load { clients: CLIENTS.min(rate * 2), rate, batch: 0 })?;
        eprintln!("trial    {name:<16} {result}");
        anyhow::Ok(result)
    };
    // Doubles while the server keeps up, and then tries the fifths in between.
    let mut trials = vec![trial(2_000)?];
    let mut ceiling = trials[0].offered;
    while trials.last().is_some_and(Rate::kept_up) {
        ceiling *= 2;
        trials.push(trial(ceiling)?);
    }
    for tenths in 6..10 {
        let result = trial(ceiling / 10 * tenths)?;
        trials.push(result);
        if result.leased < f64::from(result.offered) * 0.8 {
            break;
        }
    }
    Ok(trials.into_iter().reduce(Rate::better).expect("there was a first trial"))
}

fn kea(threads: Threads, load: &Load) -> Result<Rate> {
    let link = Link::new()?;
    let _kea = peers::kea(&link, threads)?;
    Ok(Rate::of(load, &perfdhcp::run(&link, load)?))
}

/// Fails unless each lease that was acknowledged is there after `kill -9`.
fn lariat(load: &Load) -> Result<Rate> {
    #[derive(Deserialize, PartialEq, Eq, Hash)]
    struct Listed {
        address: Ipv4Addr,
        mac: String,
    }

    let link = Link::new()?;
    let mut lariat = link.start_lariat()?;
    declare_pool(&lariat)?;
    let outcome = perfdhcp::run(&link, load)?;
    lariat.restart()?;
    let kept: HashSet<Listed> = lariat.lariat_json("subnet leases")?;
    let missing = (outcome.leases.iter())
        .filter(|lease| !kept.contains(&Listed { address: lease.address, mac: lease.mac.clone() }))
        .count();
    ensure!(missing == 0, "{missing} acknowledged leases were gone after a restart");
    Ok(Rate::of(load, &outcome))
}

#[derive(Clone, Copy)]
struct Rate {
    /// Clients a second.
    offered: u32,
    /// New leases a second, from perfdhcp's start to the last ACK.
    leased: f64,
    /// The share of the clients that got no lease.
    lost: f64,
    /// The share whose answer perfdhcp did not read in time.
    unread: f64,
    /// The share by which perfdhcp sent more slowly than it was told to.
    behind: f64,
}

impl Rate {
    fn of(load: &Load, Outcome { leases, unread }: &Outcome) -> Self {
        let last_ack = leases.iter().map(|lease| lease.ack.answered).fold(0.0, f64::max);
        let last_discover = leases.iter().map(|lease| lease.offer.sent).fold(0.0, f64::max);
        let clients = f64::from(load.clients);
        Self {
            offered: load.rate,
            leased: leases.len() as f64 / last_ack,
            lost: 1.0 - leases.len() as f64 / clients,
            unread: *unread as f64 / clients,
            behind: (1.0 - clients / last_discover / f64::from(load.rate)).max(0.0),
        }
    }

    fn kept_up(&self) -> bool {
        self.leased > f64::from(self.offered) * 0.9
    }

    fn better(self, other: Self) -> Self {
        if other.leased > self.leased { other } else { self }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { offered, leased, .. } = self;
        let [lost, unread, behind] = [self.lost, self.unread, self.behind].map(|part| part * 100.0);
        write!(
            out,
            "{leased:.0} leases/s of {offered} offered, {lost:.1}% lost \
             (perfdhcp: {unread:.1}% unread, {behind:.1}% behind)"
        )
    }
}
