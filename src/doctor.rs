//! `lariat doctor`: has a running server examine itself, or else sees whether one could start.

use std::path::PathBuf;

use anyhow::{Result, bail};
use jiff::Timestamp;
use lariat_model::{
    doctor::{Check, Diagnosis, Examination, Finding, Verdict},
    text,
};

use crate::{
    client::{Client, Refusal},
    output::Output,
    serve,
};

pub(crate) async fn run(out: Output, flags: serve::Flags, data_dir: Option<PathBuf>) -> Result<()> {
    let config = serve::config(flags, data_dir)?;
    let asked = async {
        let client = Client::new(&config.data_dir)?;
        let examination = Examination { interfaces: config.interfaces.clone() };
        let diagnosis: Diagnosis = client.post("doctor", &examination).await?;
        anyhow::Ok((Check::Server.ok(format!("running at {}", client.url())), diagnosis))
    };
    let findings = match asked.await {
        Ok((running, Diagnosis { findings, at })) => {
            [running].into_iter().chain(findings).chain(own_clock(at)).collect()
        }
        // This machine's ports say nothing of a server that is elsewhere.
        Err(error) if error.is::<Refusal>() || std::env::var_os("LARIAT_URL").is_some() => {
            return Err(error);
        }
        Err(error) => {
            let absent = Check::Server.warning(
                "none answers, so this is whether one could start",
                format!(
                    "start it, to have its images and subnets checked too; if it runs: {error}"
                ),
            );
            [vec![absent], lariat_server::doctor::before_start(&config).await].concat()
        }
    };
    out.data(&findings, || Ok(findings.iter().map(lines).collect()))?;
    match findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count() {
        0 => Ok(()),
        1 => bail!("found a problem"),
        problems => bail!("found {problems} problems"),
    }
}

fn own_clock(servers: Timestamp) -> Option<Finding> {
    let gap = Timestamp::now().duration_since(servers).abs();
    let message = format!("the server's differs from this machine's by {}", text::span(gap));
    (gap.as_secs() > 60).then(|| Check::Clock.warning(message, "set whichever is wrong"))
}

fn lines(Finding { check, verdict, message, remedy }: &Finding) -> String {
    let remedy = remedy.as_ref().map(|remedy| format!("{:21}→ {remedy}\n", ""));
    format!("{verdict:<9}{check:<12}{message}\n{}", remedy.unwrap_or_default())
}
