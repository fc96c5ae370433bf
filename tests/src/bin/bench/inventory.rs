//! Planning and applying 10,000 hosts, against 1,000.

use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Result, ensure};
use lariat_tests::{Run, Server};

use crate::link::Link;
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};

const SITE: &str = r#"version: 1
subnets:
  mgmt: {purpose: ipmi, cidr: 198.18.0.0/16}
  private: {purpose: private, cidr: 198.19.0.0/16}
  public: {purpose: public, cidr: "2001:db8:11::/64"}
roles:
  motd:
    template: true
    butane: |
      variant: fcos
      version: 1.5.0
      storage:
        files:
          - path: /etc/motd
            contents:
              inline: "Welcome to {{ host.name }} at {{ host.address }}"
groups:
  rack: {subnets: [mgmt, private, public], roles: [motd]}
hosts:
"#;

/// In milliseconds: a plan and an apply that add the hosts, and those that change each one's config.
struct Cost([f64; 4]);

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let results = rounds.interleave([
        ("10,000 hosts", &mut || measure(10_000)),
        ("1,000 hosts", &mut || measure(1_000)),
    ])?;
    for (job, first) in
        [("plan and apply 10,000 new hosts, ms", 0), ("… a change to each one's config", 2)]
    {
        let [large, small] =
            results.each_ref().map(|costs| median(costs, |cost| cost.0[first] + cost.0[first + 1]));
        report.rows.push(Row {
            job,
            lariat: large,
            peer: ("1,000 hosts", small),
            target: Target::AtMost(12.0),
        });
    }
    Ok(())
}

/// An inventory of `node1` and so on.
pub(crate) fn declare(hosts: u16) -> String {
    let host = |number: u16| {
        let (mac, rack) =
            (format!("02:00:00:00:{:02x}:{:02x}", number >> 8, number & 0xff), number / 40);
        format!(
            "  node{number}: {{group: rack, macs: [{mac}], params: {{rack: r{rack}}}, bmc: {{username: admin, password: secret}}}}\n"
        )
    };
    SITE.to_owned() + &(1..=hosts).map(host).collect::<String>()
}

/// The same, with another config for each host.
pub(crate) fn changed(hosts: u16) -> String {
    declare(hosts).replace("Welcome to", "This is")
}

fn measure(hosts: u16) -> Result<Cost> {
    let link = Link::new()?;
    let server = Server::start_with(&link.server, &["--power-interval", "0"])?;
    let (file, first) = (link.server.folder().join("fleet.yaml"), declare(hosts));
    let timed = |verb: &str, expected: &str| {
        let start = Instant::now();
        let printed = server.command()?.args([verb, "-f"]).arg(&file).run()?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        ensure!(printed.contains(expected), "`lariat {verb}` did not print `{expected}`");
        Ok(milliseconds)
    };
    fs::write(&file, &first)?;
    let adding = [
        timed("plan", &format!("{} to add", hosts + 5))?,
        timed("apply", &format!("added host node{hosts} "))?,
    ];
    fs::write(&file, changed(hosts))?;
    let changing =
        [timed("plan", &format!("config of {hosts} hosts"))?, timed("apply", "changed role motd")?];
    timed("plan", "no changes")?;
    Ok(Cost([adding[0], adding[1], changing[0], changing[1]]))
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d] = self.0;
        write!(
            out,
            "adding: plan {a:.0} ms, apply {b:.0} ms; changing: plan {c:.0} ms, apply {d:.0} ms"
        )
    }
}
