//! What flatcar-install needs before it runs, and what it leaves undone.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use lariat_model::agent::Install;
use reqwest::Url;
use tokio::{process::Command, time::sleep};

use crate::{failure::Failure, family::Family, program};

const IMAGE: &str = "flatcar_production_image.bin.bz2";
/// The smallest OEM partition is 128 MiB, and btrfs keeps much of that for itself.
const LARGEST_CONFIG: u64 = 64 << 20;
const MIRROR_TRIES: u32 = 6;
pub(super) const MIRROR_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub(super) struct Release<'a> {
    pub base_url: &'a str,
    pub version: &'a str,
    pub board: &'a str,
}

impl Release<'_> {
    /// Without `-u`, which would put the disk ahead of the network in the boot order.
    pub(super) fn command(self, device: &str, first_boot: &str) -> Command {
        let mut command = program::command(Family::Flatcar.installer());
        command.args(["-d", device, "-i", first_boot]);
        command.args(["-b", self.base_url, "-V", self.version, "-B", self.board]);
        // Left to itself it asks for the image of the live system's OEM, which is not mirrored.
        command.args(["-o", ""]);
        // wget may have a proxy from the environment or from a wgetrc, and this overrules both.
        if let Some(host) = Url::parse(self.base_url).ok().as_ref().and_then(Url::host_str) {
            command.env("no_proxy", host.trim_matches(['[', ']']));
        }
        command
    }

    pub(super) fn check_board(self, architecture: &str) -> Result<(), Failure> {
        match (self.board, architecture) {
            ("amd64-usr", "x86_64") | ("arm64-usr", "aarch64") => Ok(()),
            (board, _) => Err(Failure::new(
                format!("the image is for {board} and the machine is {architecture}"),
                "give the host an image for its architecture",
            )),
        }
    }

    /// Asks as the installer will. A server that is restarting gets a few more tries.
    pub(super) async fn check_mirror(self, pause: Duration) -> Result<(), Failure> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.timeout(Duration::from_secs(20)).build();
        let http = http.map_err(|error| Failure::unexpected(error.into()))?;
        for file in [IMAGE, &format!("{IMAGE}.sig")] {
            let url = format!("{}/{}/{file}", self.base_url.trim_end_matches('/'), self.version);
            for tries_left in (0..MIRROR_TRIES).rev() {
                let (why, is_final) = match http.head(&url).send().await.map(|it| it.status()) {
                    Ok(status) if status.is_success() => break,
                    Ok(status) => (status.to_string(), !status.is_server_error()),
                    Err(error) => (anyhow!(error).root_cause().to_string(), false),
                };
                if is_final || tries_left == 0 {
                    let remedy = "check that the machine reaches the server's HTTP port and that \
                                  `lariat image pull` has finished, then provision again";
                    return Err(Failure::new(format!("{url} cannot be fetched ({why})"), remedy));
                }
                sleep(pause).await;
            }
        }
        Ok(())
    }
}

/// With `-y` it looks for its tools and at its arguments, and writes nothing.
pub(super) async fn dry_run(mut command: Command) -> Result<(), Failure> {
    program::output_of(command.arg("-y")).await.map(drop).map_err(|error| {
        let remedy = "give the host an image of Flatcar's live system, and a whole disk";
        Failure::new(format!("{error:#}"), remedy)
    })
}

/// The installer would find out only when the old system is gone.
pub(super) fn check_room(first_boot: &Path) -> Result<(), Failure> {
    let size = fs::metadata(first_boot).map_err(|error| Failure::unexpected(error.into()))?.len();
    if size <= LARGEST_CONFIG {
        return Ok(());
    }
    let (size, most) = (size.div_ceil(1 << 20), LARGEST_CONFIG >> 20);
    Err(Failure::new(
        format!("the first-boot config is {size} MiB, and Flatcar's OEM partition takes {most}"),
        "give nodes a stripped release build as their agent, and fetch large files by URL",
    ))
}

/// The lines of grub.cfg for the order's console and arguments, neither of which can hold a
/// character that GRUB treats specially within quotes. Ignition's `kernelArguments` understands
/// `linux_append` in this form only.
pub(super) fn grub_lines(order: &Install) -> String {
    let args: Vec<&str> = order.kernel_args.iter().map(|arg| arg.as_str()).collect();
    let console = order.console.as_ref().map(|it| ("linux_console", format!("console={it}")));
    let append =
        (!args.is_empty()).then(|| ("linux_append", format!("$linux_append {}", args.join(" "))));
    console.into_iter().chain(append).map(|(key, text)| format!("set {key}=\"{text}\"\n")).collect()
}

/// Adds the lines to whatever the image has in the file. It can be repeated.
pub(super) fn extend_grub_config(oem: &Path, lines: &str) -> Result<()> {
    let present = grub_config(oem)?;
    if present.ends_with(lines) {
        return Ok(());
    }
    let gap = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
    let mut file = OpenOptions::new().create(true).append(true).open(oem.join("grub.cfg"))?;
    file.write_all(format!("{gap}{lines}").as_bytes())?;
    Ok(file.sync_all()?)
}

pub(super) fn grub_config(oem: &Path) -> Result<String> {
    match fs::read_to_string(oem.join("grub.cfg")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        result => result.context("cannot read grub.cfg"),
    }
}
