//! The host list, a search of facts and the overview at 10,000 hosts, against 1,000.

use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use lariat_tests::{Run, Server};
use serde_json::Value;

use crate::http::Connection;
use crate::inventory;
use crate::link::Link;
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};

/// Of each page, in each round.
const REQUESTS: usize = 100;
const FACTS: &str = include_str!("facts.json");
/// The search is for the first.
const MODELS: [&str; 4] = ["R660", "R650", "R640", "R7525"];

#[derive(Clone, Copy)]
enum Page {
    List,
    Search,
    Overview,
}

const PAGES: [Page; 3] = [Page::List, Page::Search, Page::Overview];

/// In milliseconds, for each of [`PAGES`].
pub(crate) struct Times([f64; 3]);

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let (mut large, mut small) = (Fleet::new(10_000)?, Fleet::new(1_000)?);
    let cold = [large.cold()?, small.cold()?];
    let warm = rounds.interleave([
        ("10,000 hosts", &mut || large.warm()),
        ("1,000 hosts", &mut || small.warm()),
    ])?;
    let jobs = [
        "host list of 10,000 hosts, ms",
        "fact search of 10,000 hosts, ms",
        "overview of 10,000 hosts, ms",
    ];
    let row = |job, [lariat, small]: [f64; 2], target| Row {
        job,
        lariat,
        peer: ("1,000 hosts", small),
        target,
    };
    for (page, job) in jobs.into_iter().enumerate() {
        let medians = warm.each_ref().map(|rounds| median(rounds, |times| times.0[page]));
        report.rows.extend([
            row(job, medians, Target::AtMost(3.0)),
            row("… the first after a restart", cold.each_ref().map(|it| it.0[page]), Target::None),
        ]);
    }
    Ok(())
}

pub(crate) struct Fleet {
    pub(crate) server: Server,
    link: Link,
    authorization: String,
    cookie: String,
    /// Each host's place in [`MODELS`].
    models: Vec<usize>,
    writes: usize,
}

impl Fleet {
    fn new(hosts: u16) -> Result<Self> {
        let mut fleet = Self::start(&["--power-interval", "0"])?;
        fleet.fill(hosts).map(|()| fleet)
    }

    /// With no hosts yet.
    pub(crate) fn start(arguments: &[&str]) -> Result<Self> {
        let link = Link::new()?;
        let server = Server::start_with(&link.server, arguments)?;
        let mut http = Connection::open(&link.server)?;
        let authorization = format!("Authorization: Bearer {}", server.token()?);
        let reply = http.ask("POST /v1/sign-in-links", &authorization, "", 201)?;
        let reply: Value = serde_json::from_str(&reply.body)?;
        let path = reply["path"].as_str().context("the sign-in link has no path")?;
        let reply = http.ask(&format!("GET {path}"), "Accept: text/html", "", 303)?;
        let session = reply.header("set-cookie")?.split(';').next().unwrap_or_default();

        let cookie = format!("Cookie: {session}");
        Ok(Self { server, link, authorization, cookie, models: Vec::new(), writes: 0 })
    }

    pub(crate) fn fill(&mut self, hosts: u16) -> Result<()> {
        let start = Instant::now();
        self.send("apply", &inventory::declare(hosts))?;
        self.models = (0..usize::from(hosts)).map(|host| host % MODELS.len()).collect();
        let mut http = Connection::open(&self.link.server)?;
        (0..self.models.len()).try_for_each(|host| self.upload_facts(&mut http, host))?;
        eprintln!("made {hosts} hosts with facts in {:.0?}", start.elapsed());
        Ok(())
    }

    /// Plans and applies another config for each host, then lists and exports them all.
    pub(crate) fn change_all(&self, hosts: u16) -> Result<()> {
        let changed = inventory::changed(hosts);
        ensure!(self.send("plan", &changed)?.contains(&format!("config of {hosts} hosts")));
        ensure!(self.send("apply", &changed)?.contains("changed role motd"));
        for command in ["host list", "export"] {
            ensure!(self.server.lariat(command)?.contains(&format!("node{hosts}")));
        }
        Ok(())
    }

    fn send(&self, verb: &str, inventory: &str) -> Result<String> {
        let file = self.link.server.folder().join("fleet.yaml");
        fs::write(&file, inventory)?;
        self.server.command()?.args([verb, "-f"]).arg(&file).run()
    }

    fn upload_facts(&self, http: &mut Connection, host: usize) -> Result<()> {
        let number = host + 1;
        let facts = FACTS
            .replace("$NUMBER", &number.to_string())
            .replace("$MAC", &format!("{:02x}:{:02x}", number >> 8, number & 0xff))
            .replace("$MODEL", MODELS[self.models[host]]);
        http.ask("POST /api/hosts/facts", &self.authorization, &facts, 201).map(drop)
    }

    /// Each page on a server that has not yet read its census.
    fn cold(&mut self) -> Result<Times> {
        let mut times = [0.0; 3];
        for (time, page) in times.iter_mut().zip(PAGES) {
            self.server.restart()?;
            *time = self.time(&mut Connection::open(&self.link.server)?, page)?;
        }
        Ok(Times(times))
    }

    pub(crate) fn warm(&mut self) -> Result<Times> {
        let (mut http, mut turns) = (Connection::open(&self.link.server)?, Vec::new());
        for _ in 0..REQUESTS {
            let [list, search, overview] = PAGES.map(|page| self.time(&mut http, page));
            turns.push([list?, search?, overview?]);
        }
        Ok(Times([0, 1, 2].map(|page| median(&turns, |turn| turn[page]))))
    }

    /// First a host joins or leaves those that the search finds, so a stale reply has a wrong count.
    fn time(&mut self, http: &mut Connection, page: Page) -> Result<f64> {
        let (all, host) = (self.models.len(), self.writes % self.models.len());
        self.models[host] = usize::from(self.models[host] == 0);
        self.writes += 1;
        self.upload_facts(http, host)?;

        let (model, found) = (MODELS[0], self.models.iter().filter(|&&it| it == 0).count());
        let (route, expected) = match page {
            Page::List => ("GET /hosts".into(), format!("of {all}")),
            Page::Search => {
                (format!("GET /hosts?q=facts.dmi.product.name+~+{model}"), format!("of {found}"))
            }
            Page::Overview => ("GET /".into(), format!("{model} {found}")),
        };
        let start = Instant::now();
        let reply = http.ask(&route, &self.cookie, "", 200)?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let text = words(&reply.body);
        for expected in [expected, format!("all {all}")] {
            ensure!(
                text.contains(&format!(" {expected} ")),
                "{route} lacks `{expected}`: {text:.1500}"
            );
        }
        Ok(milliseconds)
    }
}

/// A page's text, with a space on each side of each word and no commas.
fn words(html: &str) -> String {
    let texts = html.split('<').filter_map(|part| Some(part.split_once('>')?.1));
    let words: Vec<_> = texts.flat_map(str::split_whitespace).collect();
    format!(" {} ", words.join(" ").replace(',', ""))
}

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [list, search, overview] = self.0;
        write!(out, "list {list:.1} ms, search {search:.1} ms, overview {overview:.1} ms")
    }
}
