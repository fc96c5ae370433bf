//! A run that changes nothing, against `puppet apply` on the same files.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use lariat_tests::{Run, Server};
use serde_json::{Value, json};

use crate::link::{Link, SERVER};
use crate::report::{Report, Row, Target};
use crate::rounds::{Rounds, median};

const FILES: usize = 200;

struct Cost {
    milliseconds: f64,
    mebibytes: f64,
}

pub(crate) fn run(rounds: Rounds, report: &mut Report) -> Result<()> {
    let link = Link::new()?;
    let server = Server::start_with(&link.server, &["--advertise", &SERVER.to_string()])?;
    let root = link.client.folder().join("root");
    let files: Vec<_> = (0..FILES)
        .map(|n| (format!("/etc/bench/{n}.conf"), format!("setting = {n}\n").repeat(64)))
        .collect();
    enroll(&link, &server, &root, &files)?;
    let mut agent = timed(&link, Server::binary()?);
    agent.args(["agent", "--once", "--json", "--root"]).arg(&root).run()?;

    let (folder, manifest) =
        (link.client.folder().join("puppet"), link.client.folder().join("site.pp"));
    let resource = |(path, text): &(String, String)| {
        format!(
            "file {{ '{}{path}': content => '{text}', mode => '0644', owner => 0, group => 0 }}\n",
            root.display()
        )
    };
    fs::write(&manifest, files.iter().map(resource).collect::<String>())?;
    // Facter would otherwise ask the clouds' metadata services. Without its facts Puppet is faster, too.
    let mut puppet = timed(&link, "puppet");
    puppet.args(["apply", "--detailed-exitcodes", "--facts_terminus=memory", "--no-report"]);
    for setting in ["confdir", "vardir", "codedir", "logdir", "rundir", "ssldir", "publicdir"] {
        puppet.arg(format!("--{setting}={}", folder.join(setting).display()));
    }
    // It exits with 2 if it changes a file, so the two agree on every one.
    puppet.arg(&manifest).run()?;

    let results = rounds.interleave([
        ("Lariat", &mut || {
            let (cost, printed) = measure(&mut agent)?;
            let run: Value = serde_json::from_str(&printed)?;
            ensure!(run["ok"] == FILES && run["outcome"] == "ok", "{run}");
            Ok(cost)
        }),
        ("puppet apply", &mut || Ok(measure(&mut puppet)?.0)),
    ])?;
    let mut add = |job, figure: fn(&Cost) -> f64, most| {
        let [lariat, theirs] = results.each_ref().map(|results| median(results, figure));
        report.rows.push(Row {
            job,
            lariat,
            peer: ("puppet apply", theirs),
            target: Target::AtMost(most),
        });
    };
    add("run that changes nothing, 200 files, ms", |cost| cost.milliseconds, 0.05);
    add("… its peak memory, MiB", |cost| cost.mebibytes, 0.2);
    Ok(())
}

/// As the command of `lariat host enroll` does, but under `root`, and with no service.
fn enroll(link: &Link, server: &Server, root: &Path, files: &[(String, String)]) -> Result<()> {
    let files: Vec<_> = files
        .iter()
        .map(|(path, text)| json!({"path": path, "contents": {"inline": text}}))
        .collect();
    let butane = json!({"variant": "fcos", "version": "1.4.0", "storage": {"files": files}});
    let mac = link
        .client
        .command("sh")
        .args(["-c", "sort -r /sys/class/net/*/address | head -n 1"])
        .run()?;
    server.apply(&json!({
        "version": 1,
        "roles": {"files": {"butane": butane.to_string()}},
        "groups": {"rack": {"roles": ["files"]}},
        "hosts": {"node": {"group": "rack", "macs": [mac]}},
    }))?;
    let command = server.lariat("host enroll node")?;
    let token = command.split("then echo ").nth(1).and_then(|rest| rest.split(' ').next());
    let ca = fs::read_to_string(server.data_dir().join("ca.pem"))?;
    let invitation = link.client.folder().join("invitation");
    fs::write(
        &invitation,
        json!({"token": token, "servers": [format!("{SERVER}:8443")], "ca": ca}).to_string(),
    )?;
    let mut join = link.client.command(Server::binary()?);
    join.args(["agent", "--join", "--root"])
        .arg(root)
        .stdin(fs::File::open(invitation)?)
        .run()
        .map(drop)
}

/// Under GNU time, which prints the peak resident size last.
fn timed(link: &Link, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = link.client.command("/usr/bin/time");
    command.args(["--format", "%M"]).arg(program);
    command
}

/// From the program's start to its exit.
fn measure(command: &mut Command) -> Result<(Cost, String)> {
    let start = Instant::now();
    let output = command.output()?;
    let (milliseconds, errors) =
        (start.elapsed().as_secs_f64() * 1e3, String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{}: {errors}", output.status);
    let kibibytes: f64 = errors.lines().last().context("time printed nothing")?.parse()?;
    Ok((Cost { milliseconds, mebibytes: kibibytes / 1_024.0 }, String::from_utf8(output.stdout)?))
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.1} ms, {:.1} MiB", self.milliseconds, self.mebibytes)
    }
}
