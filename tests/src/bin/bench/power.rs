//! The power state of a fleet with some dead BMCs, against FreeIPMI's ipmipower.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use lariat_tests::{Daemon, Run, Server, wait_for};
use serde_json::{Map, Value, json};

use crate::link::Link;
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};

const BMCS: u8 = 100;
const PASSWORD: &str = "bench-password";
/// Lariat's own, in milliseconds: when it gives a silent BMC up, and when it first asks again.
const GIVE_UP: u32 = 6_000;
const RETRY: u32 = 500;

/// What each BMC said, by its number.
type Answers = BTreeMap<u8, String>;

struct Took(Duration);

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let link = Link::new()?;
    let all: Vec<u8> = (1..=BMCS).collect();
    let (dead, live): (Vec<u8>, Vec<u8>) = all.iter().partition(|&&bmc| truth(bmc) == "unknown");
    // A port that is open and never read sends no ICMP error either.
    let bind = |&bmc| Ok(UdpSocket::bind((Link::client_address(bmc), 623))?);
    let _dead: Vec<_> = link.client.enter(|| dead.iter().map(bind).collect())?;
    let _live = simulate(&link, &live)?;

    // Its watch would load the BMCs during ipmipower's rounds too.
    let server = Server::start_with(&link.server, &["--power-interval", "0"])?;
    declare(&server, &all)?;
    // Lariat learns that the simulator takes only cipher suite 3, which ipmipower is told.
    lariat(&link, &server, &live)?;
    ipmipower(&link, &live)?;

    for (job, bmcs, target) in [
        ("power of 100 BMCs, 10 dead, ms", &all, Target::AtMost(1.0)),
        ("… of the 90 live ones alone", &live, Target::None),
    ] {
        let results = rounds.interleave([
            ("Lariat", &mut || lariat(&link, &server, bmcs)),
            ("ipmipower", &mut || ipmipower(&link, bmcs)),
        ])?;
        let [ours, theirs] = results.map(|results| median(&results, Took::milliseconds));
        report.rows.push(Row { job, lariat: ours, peer: ("ipmipower", theirs), target });
    }
    Ok(())
}

fn truth(bmc: u8) -> &'static str {
    match bmc {
        _ if bmc.is_multiple_of(10) => "unknown",
        _ if bmc.is_multiple_of(3) => "off",
        _ => "on",
    }
}

/// An ipmi_sim for each, set up as for the IPMI crate's own tests.
fn simulate(link: &Link, bmcs: &[u8]) -> Result<Vec<Daemon>> {
    let start = |&bmc: &u8| {
        let folder = link.client.folder().join(format!("bmc{bmc}"));
        fs::create_dir(&folder)?;
        let lan = include_str!("../../../../ipmi/tests/bmc/support/lan.conf")
            .replace("@IP@", &Link::client_address(bmc).to_string())
            .replace("@PORT@", "623")
            .replace("@DIR@", &folder.to_string_lossy())
            .replace("@PASSWORD@", PASSWORD);
        for (name, content) in [
            ("lan.conf", lan.as_str()),
            ("sim.emu", include_str!("../../../../ipmi/tests/bmc/support/sim.emu")),
            ("chassis.sh", include_str!("../../../../ipmi/tests/bmc/support/chassis.sh")),
            ("power", if truth(bmc) == "on" { "1" } else { "0" }),
        ] {
            fs::write(folder.join(name), content)?;
        }
        let mut sim = link.client.command("ipmi_sim");
        sim.args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."]).current_dir(&folder);
        Daemon::start(&mut sim, &folder.join("log"))
    };
    let sims = bmcs.iter().map(start).collect::<Result<_>>()?;
    wait_for("the BMCs", Duration::from_secs(60), || {
        let open = link.client.command("ss").args(["-Hlnu", "sport = 623"]).run()?;
        Ok((open.lines().count() == usize::from(BMCS)).then_some(()))
    })?;
    Ok(sims)
}

fn declare(server: &Server, bmcs: &[u8]) -> Result<()> {
    let host = |&bmc: &u8| {
        let url = format!("ipmi://{}", Link::client_address(bmc));
        let login = json!({"url": url, "username": "admin", "password": PASSWORD});
        let macs = [format!("52:54:00:00:00:{bmc:02x}")];
        (format!("n{bmc}"), json!({"group": "rack", "macs": macs, "bmc": login}))
    };
    let hosts: Map<_, _> = bmcs.iter().map(host).collect();
    server.apply(&json!({"version": 1, "groups": {"rack": {}}, "hosts": hosts}))
}

fn lariat(link: &Link, server: &Server, bmcs: &[u8]) -> Result<Took> {
    let mut command = link.server.command(Server::binary()?);
    command.env("LARIAT_URL", "http://127.0.0.1:8080").env("LARIAT_TOKEN", server.token()?);
    command.args(["host", "power", "--json"]).args(bmcs.iter().map(|bmc| format!("n{bmc}")));
    measure(command.arg("status"), bmcs, |printed| {
        let read = |item: &Value| {
            let is_silent = item["error"].as_str().is_none_or(|it| it.contains("does not answer"));
            let power = item["power"].as_str().filter(|_| is_silent)?;
            Some((item["name"].as_str()?.strip_prefix('n')?.parse().ok()?, power.into()))
        };
        serde_json::from_str::<Vec<Value>>(printed).ok()?.iter().map(read).collect()
    })
}

fn ipmipower(link: &Link, bmcs: &[u8]) -> Result<Took> {
    let addresses: Vec<_> = bmcs.iter().map(|&bmc| Link::client_address(bmc).to_string()).collect();
    let mut command = link.server.command("ipmipower");
    command.args(["--stat", "-h", &addresses.join(","), "-u", "admin", "-p", PASSWORD]);
    command.args(["--driver-type=LAN_2_0", "--cipher-suite-id=3", "--privilege-level=OPERATOR"]);
    // ipmi_sim does not name the highest privilege when it is asked for that.
    command.arg("--workaround-flags=opensesspriv");
    command.arg(format!("--session-timeout={GIVE_UP}"));
    command.arg(format!("--retransmission-timeout={RETRY}"));
    measure(&mut command, bmcs, |printed| {
        let read = |line: &str| {
            let (address, said) = line.split_once(": ")?;
            let power = if said == "connection timeout" { "unknown" } else { said };
            Some((address.rsplit_once('.')?.1.parse().ok()?, power.into()))
        };
        printed.lines().map(read).collect()
    })
}

/// From the program's start to its exit. A wrong answer for any BMC is an error.
fn measure(
    command: &mut Command,
    bmcs: &[u8],
    read: impl Fn(&str) -> Option<Answers>,
) -> Result<Took> {
    let start = Instant::now();
    let output = command.output().context("starting it")?;
    let took = Took(start.elapsed());
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let expected = bmcs.iter().map(|&bmc| (bmc, truth(bmc).into())).collect();
    ensure!(read(&printed) == Some(expected), "its answers are wrong:\n{printed}{errors}");
    Ok(took)
}

impl Took {
    fn milliseconds(&self) -> f64 {
        self.0.as_secs_f64() * 1e3
    }
}

impl fmt::Display for Took {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.1} ms", self.milliseconds())
    }
}
