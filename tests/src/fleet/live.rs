//! Fedora CoreOS's initramfs. An error here is its emergency shell, which waits for a person.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_model::agent::files;
use reqwest::header::RANGE;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::time::sleep;

use super::bootstrap::{self, Ending};
use super::client::Files;
use super::http::{self, Failure};
use super::{Machine, Step, dhcp, ignition, image};

/// Each lasts up to half a minute, and NetworkManager is given 90 seconds.
const DHCP_ROUNDS: u32 = 3;
/// When Linux gives up on a SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(127);
const CURL_RETRIES: u32 = 5;
const IGNITION_PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn run(machine: &Machine, kernel_line: &str) -> Result<Ending> {
    let argument = |name: &str| {
        let mut pairs = kernel_line.split(' ').filter_map(|word| word.split_once('='));
        let found = pairs.find_map(|(key, value)| (key == name).then_some(value));
        found.with_context(|| format!("the kernel's line has no {name}"))
    };
    machine.take_time().await;
    let address = address(machine).await?;
    let http = http::plain_client(address, CONNECT_TIMEOUT)?;
    rootfs(machine, &http, argument("coreos.live.rootfs_url")?).await.context("the rootfs")?;

    let url = argument("ignition.config.url")?;
    let config = ignition_fetch(machine, Step::Ignition, || http.get(url)).await?;
    let config: Value = serde_json::from_slice(&config).context("the Ignition config")?;
    let (url, digest) = ignition::remote(&config, files::EXECUTABLE)?;
    // The whole agent is tens of megabytes.
    let start = || http.get(url).header(RANGE, "bytes=0-4095");
    let start = ignition_fetch(machine, Step::Agent, start).await?;
    ensure!(start.starts_with(b"\x7fELF"), "the agent is no executable");
    bootstrap::run(machine, Files::live(&config, address, digest)?).await
}

async fn address(machine: &Machine) -> Result<Ipv4Addr> {
    for _ in 1..DHCP_ROUNDS {
        if let Ok(bound) = dhcp::LINUX.bind(machine).await {
            return Ok(bound.lease.address);
        }
    }
    Ok(dhcp::LINUX.bind(machine).await?.lease.address)
}

/// As `coreos-livepxe-rootfs.sh` does: only the first HEAD outlasts a server that is down.
async fn rootfs(machine: &Machine, http: &Client, url: &str) -> Result<()> {
    let once = |step, method| {
        machine.exchange(step, http::fetch(http.request(method, url), Duration::MAX))
    };
    while let Err(Failure::Unanswered(_)) = once(Step::RootfsProbe, Method::HEAD).await {
        sleep(Duration::from_secs(5)).await;
    }
    curl(|| once(Step::RootfsProbe, Method::HEAD)).await?;
    image::check(image::ROOTFS, &curl(|| once(Step::Rootfs, Method::GET)).await?)
}

/// `--retry` is for these statuses, and not for a connection that is refused or lost.
async fn curl<F>(once: impl Fn() -> F) -> Result<Vec<u8>, Failure>
where
    F: Future<Output = Result<Vec<u8>, Failure>>,
{
    for retry in 0..CURL_RETRIES {
        match once().await {
            Err(Failure::Status(status))
                if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) => {}
            last => return last,
        }
        sleep(Duration::from_secs(1 << retry)).await;
    }
    once().await
}

/// Ignition tries for ever after silence or a 5xx, and gives up after anything else.
async fn ignition_fetch(
    machine: &Machine,
    step: Step,
    request: impl Fn() -> RequestBuilder,
) -> Result<Vec<u8>> {
    let mut pause = Duration::from_millis(200);
    loop {
        match machine.exchange(step, http::fetch(request(), IGNITION_PATIENCE)).await {
            Err(Failure::Unanswered(_)) => {}
            Err(Failure::Status(status)) if status.is_server_error() => {}
            last => return last.with_context(|| format!("Ignition failed at {step:?}")),
        }
        sleep(pause).await;
        pause = Duration::from_secs(5).min(pause * 2);
    }
}
