//! One attempt to install: check, ask leave, write, read back.

mod commands;
mod efi;
mod first_boot;
mod flatcar;
mod installer;
mod written;

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, Result};
use lariat_model::{
    Digest,
    agent::{Install, Leave, Report, RoleCommand, files, routes},
    hash,
    inventory::{Disk, Firmware},
};
use serde::{Deserialize, Serialize};

use self::written::Expected;
use crate::{
    client::Client,
    disks::{self, Drive},
    failure::Failure,
    family::Family,
    machine, program,
    state::State,
};

/// A [`Record`]. The live system's /var is in memory, so it lasts for one boot.
const RECORD: &str = "/var/lib/lariat/install.json";
/// Private, since the first-boot config holds the agent's key.
const WORK: &str = "/run/lariat-install";
const FIRST_BOOT: &str = "/run/lariat-install/config.ign";
const MOUNT_POINT: &str = "/run/lariat-install/boot";

/// How far this boot has got, for an agent that is restarted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record<R = Report> {
    /// The installer may have started. It starts again only after fresh checks and fresh leave.
    Writing(Disk),
    Written(Written),
    Ended(R),
}

#[derive(Clone, Serialize, Deserialize)]
struct Written {
    disk: Disk,
    target: String,
    expected: Expected,
    commands: Vec<RoleCommand>,
}

/// The report of this boot's install, if the installer has already run to its end or been refused.
pub(crate) async fn resume(state: &State, client: &Client) -> Result<Option<Report>> {
    match state.read_json::<Record>(RECORD)? {
        None | Some(Record::Writing(_)) => Ok(None),
        Some(Record::Written(written)) => end(state, finish(client, &written).await).map(Some),
        Some(Record::Ended(report)) => Ok(Some(report)),
    }
}

/// Carries out the order, once in a boot: after that it gives the same report again.
pub(crate) async fn run(state: &State, client: &Client, order: &Install) -> Result<Report> {
    if let Some(report) = resume(state, client).await? {
        return Ok(report);
    }
    let begun = match state.read_json::<Record>(RECORD)? {
        Some(Record::Writing(disk)) => Some(disk),
        _ => None,
    };
    let (drive, digest) = match prepare(state, client, order, begun.as_ref()).await {
        Ok(ready) => ready,
        Err(failure) => {
            let consequence = match begun.as_ref().or(order.begun_disk.as_ref()) {
                None => "nothing was written".into(),
                Some(disk) => format!("nothing more was written after an earlier try on {disk}"),
            };
            return end(state, failure.report(&consequence));
        }
    };

    state.write_json(RECORD, &<Record>::Writing(drive.disk.clone()))?;
    let family = Family::of(&order.installer);
    let grub_lines = match family {
        Family::FedoraCoreos => String::new(),
        Family::Flatcar => flatcar::grub_lines(order),
    };
    let expected = Expected { family, digest, grub_lines };
    let commands = order.commands.clone();
    let written = Written { target: drive.target().into(), disk: drive.disk, expected, commands };
    let command = installer::command(&written.target, FIRST_BOOT, order);
    if let Err(stopped) = installer::run(command, client).await {
        return end(state, stopped.report(family, &written.disk));
    }
    state.write_json(RECORD, &<Record>::Written(written.clone()))?;
    end(state, finish(client, &written).await)
}

fn end(state: &State, report: Report) -> Result<Report> {
    state.write_json(RECORD, &Record::Ended(&report))?;
    Ok(report)
}

/// All that comes before the first write. Whatever can fail does so before leave is asked, because
/// leave ends the old system's certificate.
async fn prepare(
    state: &State,
    client: &Client,
    order: &Install,
    begun: Option<&Disk>,
) -> Result<(Drive, Digest), Failure> {
    let identity = machine::identity_as(&order.identity).await?;
    let drive = resolve(order, begun).await?;
    let digest = stage_first_boot(state, order).await.map_err(Failure::unexpected)?;
    installer::check(drive.target(), FIRST_BOOT, order).await?;

    let leave = Leave { identity, disk: drive.disk.clone() };
    client.call::<()>(routes::LEAVE, &leave).await.map_err(|refusal| {
        let cause = format!("the server gave no leave to write ({})", refusal.detail);
        Failure::new(cause, "see the host's timeline, then provision again")
    })?;

    // Leave can be long in coming, and a disk can be swapped meanwhile.
    if resolve(order, begun).await? != drive {
        let cause = format!("{} changed while the server was being asked", drive.disk);
        return Err(Failure::new(cause, "check the disks and their cables, then provision again"));
    }
    Ok((drive, digest))
}

async fn resolve(order: &Install, begun: Option<&Disk>) -> Result<Drive, Failure> {
    let drives = disks::survey().await.map_err(Failure::unexpected)?;
    let of_the_disks = |failure| Failure { of_the_disks: true, ..failure };
    let drive = disks::choose(&drives, order).map_err(of_the_disks)?;
    disks::may_overwrite(drive, &disks::inspect(drive).await, order, begun)
        .map_err(of_the_disks)?;
    Ok(drive.clone())
}

async fn stage_first_boot(state: &State, order: &Install) -> Result<Digest> {
    let (key, certificate) = (state.require(files::KEY)?, state.require(files::CERTIFICATE)?);
    let (base, family) = (order.ignition.clone(), Family::of(&order.installer));
    let staged = program::blocking(move || {
        let executable = fs::read("/proc/self/exe")?;
        let config = first_boot::compose(base, family, &executable, &key, &certificate)?;
        DirBuilder::new().recursive(true).mode(0o700).create(WORK)?;
        fs::write(FIRST_BOOT, &config)?;
        Ok(hash::sha256(&config))
    });
    staged.await.context("the first-boot config cannot be made")
}

/// All that comes after the installer. It can be repeated.
async fn finish(client: &Client, written: &Written) -> Report {
    let read_back = written::read_back(&written.target, &written.expected, Path::new(MOUNT_POINT));
    let partitions = match read_back.await {
        Ok(partitions) => partitions,
        Err(error) => {
            let cause = format!("the first-boot config cannot be read back ({error:#})");
            let failure = Failure::new(cause, "check the disk, then provision again with --erase");
            return failure.report(&format!("{} is written but not to be trusted", written.disk));
        }
    };
    client.note(&format!("Read the first-boot config back from {}", written.disk)).await;

    for command in &written.commands {
        client.note(&format!("Running the command of role {}", command.role)).await;
        if let Err(failure) = commands::run(command, &written.target).await {
            return failure.report(&format!("{} is written but was not booted", written.disk));
        }
    }
    if machine::firmware(Path::new("/")) == Firmware::Uefi {
        // Not a failure: most firmware finds the disk's fallback loader by itself.
        let note =
            match efi::boot_next_from(written.expected.family, &written.disk.device, &partitions)
                .await
            {
                Ok(entry) => format!("The next boot is from UEFI entry {entry}"),
                Err(error) => format!("The UEFI boot entry is not fully set up: {error:#}"),
            };
        client.note(&note).await;
    }
    Report::Installed
}

#[cfg(test)]
mod tests;
