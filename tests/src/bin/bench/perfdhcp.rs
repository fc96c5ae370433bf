//! Runs perfdhcp, which plays a relay with new clients behind it, and reads what each client got.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use lariat_tests::Run;

use crate::link::{Link, SERVER, enlarge_dhcp_socket};

pub(crate) struct Load {
    pub(crate) clients: u32,
    /// DISCOVERs a second, whether or not they are answered.
    pub(crate) rate: u32,
    /// Loads with different numbers share no MAC.
    pub(crate) batch: u8,
}

pub(crate) struct Outcome {
    /// One a client that was acknowledged. perfdhcp never asks twice.
    pub(crate) leases: Vec<Lease>,
    /// Answers that the kernel dropped because perfdhcp's socket was full.
    pub(crate) unread: u64,
}

pub(crate) struct Lease {
    pub(crate) mac: String,
    pub(crate) address: Ipv4Addr,
    pub(crate) offer: Leg,
    pub(crate) ack: Leg,
}

/// In seconds since perfdhcp started.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    pub(crate) sent: f64,
    pub(crate) answered: f64,
}

/// Fails if two clients were given one address.
pub(crate) fn run(link: &Link, &Load { clients, rate, batch }: &Load) -> Result<Outcome> {
    let overflows_before = overflows(link)?;
    // Ahead of the other load, so that its own wait for a core is not taken for the server's.
    let mut perfdhcp = link.client.command("nice");
    let arguments = format!(
        "-n -10 perfdhcp -4 -l eth0 -g single -b mac=02:00:{batch:02x}:00:00:00 -R {clients} \
         -n {clients} -n {clients} -r {rate} -d 5 -W 500000 -x lt {SERVER}"
    );
    perfdhcp.args(arguments.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let running = perfdhcp.spawn()?;
    let enlarged = enlarge_dhcp_socket(&link.client);
    let output = running.wait_with_output()?;
    // 3 says that some exchanges were not completed.
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        matches!(output.status.code(), Some(0 | 3)),
        "perfdhcp: {}\n{complaint}",
        output.status
    );
    enlarged?;

    let leases = leases(&String::from_utf8_lossy(&output.stdout))?;
    ensure!(!leases.is_empty(), "no client got a lease");
    let addresses: HashSet<_> = leases.iter().map(|lease| lease.address).collect();
    ensure!(addresses.len() == leases.len(), "an address was leased to two clients");
    Ok(Outcome { leases, unread: overflows(link)? - overflows_before })
}

fn leases(output: &str) -> Result<Vec<Lease>> {
    let offers = answers(output, "DISCOVER-OFFER")?;
    let acks = answers(output, "REQUEST-ACK")?;
    let lease = |(mac, (address, ack))| {
        let &(_, offer) = offers.get(&mac).context("an ACK came without an offer")?;
        Ok(Lease { mac, address, offer, ack })
    };
    acks.into_iter().map(lease).collect()
}

/// Each MAC's first answer. perfdhcp overshoots by a few exchanges, which are of known clients.
fn answers(output: &str, exchange: &str) -> Result<HashMap<String, (Ipv4Addr, Leg)>> {
    let section = |title: String| {
        let after = output.lines().skip_while(move |line| *line != title).skip(1);
        after.take_while(|line| !line.is_empty() && !line.starts_with("***"))
    };
    // Both lists are in the order of arrival.
    let times: Vec<_> = section(format!("***Timestamps for packets: {exchange}***"))
        .filter_map(|line| line.strip_prefix("sent / received: "))
        .collect();
    let leases: Vec<_> = section(format!("***Leases for {exchange}***")).skip(1).collect();
    ensure!(times.len() == leases.len(), "perfdhcp's lists for {exchange} differ in length");

    let mut answers = HashMap::new();
    for (lease, times) in leases.into_iter().zip(times) {
        let (mac, address, leg) = answer(lease, times)
            .with_context(|| format!("cannot read perfdhcp's `{lease}` and `{times}`"))?;
        // A NAK has no address.
        if !address.is_unspecified() {
            answers.entry(mac).or_insert((address, leg));
        }
    }
    Ok(answers)
}

fn answer(lease: &str, times: &str) -> Option<(String, Ipv4Addr, Leg)> {
    let (client_id, address) = lease.trim_end_matches(',').split_once(',')?;
    let octets: Option<Vec<_>> = (1..=6).map(|at| client_id.get(at * 2..at * 2 + 2)).collect();
    let (sent, answered) = times.split_once(" / ")?;
    let leg = Leg { sent: sent.parse().ok()?, answered: answered.parse().ok()? };
    Some((octets?.join(":"), address.parse().ok()?, leg))
}

fn overflows(link: &Link) -> Result<u64> {
    let counters = link.client.command("nstat").args(["-asz", "UdpRcvbufErrors"]).run()?;
    let count = counters.split_whitespace().skip_while(|word| *word != "UdpRcvbufErrors").nth(1);
    Ok(count.context("nstat has no UdpRcvbufErrors")?.parse()?)
}
