//! The server's clock. Live systems set theirs by it, and certificates and leases end by it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Name,
    doctor::{Check, Finding},
    inventory::Subnet,
    text,
};
use tokio::{net::UdpSocket, process::Command, time::timeout};

const TOLERANCE: SignedDuration = SignedDuration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_TIME_SERVERS: usize = 16;
const NTP_PORT: u16 = 123;
/// From NTP's epoch, 1900, to Unix's.
const SEVENTY_YEARS: i64 = 2_208_988_800;
const SET_IT: &str = "set the clock, and keep it set with chrony or systemd-timesyncd";

pub(super) async fn own() -> Finding {
    let now = Timestamp::now();
    let installed = std::fs::metadata("/proc/self/exe").and_then(|file| file.modified()).ok();
    let installed = installed.and_then(|time| Timestamp::try_from(time).ok());
    // A clock whose battery is dead starts years back.
    if let Some(installed) = installed.filter(|time| time.duration_since(now).as_hours() >= 24) {
        let message = format!("it says {now:.0}, before this program was made ({installed:.0})");
        return Check::Clock.problem(message, SET_IT);
    }
    let mut ask = Command::new("timedatectl");
    ask.args(["show", "--value", "--property=NTPSynchronized"]).kill_on_drop(true);
    let said = timeout(PATIENCE, ask.output()).await.ok().and_then(Result::ok);
    match said.as_ref().map(|said| said.stdout.trim_ascii()) {
        Some(b"yes") => Check::Clock.ok(format!("it says {now:.0}, and is synchronised")),
        Some(b"no") => {
            Check::Clock.warning(format!("it says {now:.0}, and is not synchronised"), SET_IT)
        }
        _ => Check::Clock.ok(format!("it says {now:.0}; whether it is synchronised is not known")),
    }
}

/// Servers that share a database must agree on what is overdue.
pub(super) fn database(milliseconds: i64) -> Option<Finding> {
    let gap = gap("the database", Timestamp::from_millisecond(milliseconds).ok()?)?;
    Some(Check::Clock.problem(gap, SET_IT))
}

/// Nodes follow these, and refuse the server's certificate if it is not valid by their time.
pub(super) async fn time_servers(subnets: &BTreeMap<Name, Subnet>) -> Vec<Finding> {
    let servers: BTreeSet<IpAddr> = subnets.values().flat_map(|it| it.ntp.clone()).collect();
    let check = |server: IpAddr| async move {
        let name = format!("the NTP server {server}");
        match timeout(PATIENCE, ask_time(server)).await.ok().flatten().map(|time| gap(&name, time))
        {
            Some(None) => Check::Clock.ok(format!("it agrees with {name}")),
            Some(Some(gap)) => Check::Clock.problem(gap, SET_IT),
            None => Check::Clock.warning(
                format!("{name} gave no time"),
                "check the subnet's `ntp`; Lariat itself serves no time",
            ),
        }
    };
    join_all(servers.into_iter().take(MOST_TIME_SERVERS).map(check)).await
}

fn gap(other: &str, its_time: Timestamp) -> Option<String> {
    let lead = Timestamp::now().duration_since(its_time);
    let side = if lead.is_positive() { "ahead of" } else { "behind" };
    (lead.abs() > TOLERANCE).then(|| format!("it is {} {side} {other}", text::span(lead.abs())))
}

/// To the second (RFC 4330).
async fn ask_time(server: IpAddr) -> Option<Timestamp> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await.ok()?;
    socket.connect((server, NTP_PORT)).await.ok()?;
    // Version 4, from a client. Some servers drop a request whose own time is zero.
    let mut packet = [0; 48];
    (packet[0], packet[47]) = (0x23, 1);
    socket.send(&packet).await.ok()?;
    let is_whole = socket.recv(&mut packet).await.ok()? == packet.len();
    let (is_unset, stratum) = (packet[0] >> 6 == 3, packet[1]);
    let seconds = i64::from(u32::from_be_bytes(*packet[40..].first_chunk()?));
    // The count starts again in 2036.
    let time = Timestamp::from_second((seconds - SEVENTY_YEARS).rem_euclid(1 << 32)).ok();
    time.filter(|_| is_whole && !is_unset && stratum != 0)
}
