//! Which disk may be written. Every doubt is a refusal.

use lariat_model::{
    agent::Install,
    inventory::{Disk, DiskSelector, bare_wwn},
};

use super::{Contents, Drive, Kind};
use crate::{failure::Failure, family::Family};

const CHOOSE: &str = "choose one with `disk: {serial: …}`, or by `wwn` or `path`";
const MOST_LISTED: usize = 32;

/// The one drive that the order means, if an install on it can work.
pub(crate) fn choose<'a>(drives: &'a [Drive], order: &Install) -> Result<&'a Drive, Failure> {
    let wanted = Wanted::of(order)?;
    let mut candidates: Vec<&Drive> = Vec::new();
    for drive in drives.iter().filter(|drive| wanted.admits(drive)) {
        if !candidates.iter().any(|other| same_medium(other, drive)) {
            candidates.push(drive);
        }
    }
    let chosen = match candidates[..] {
        [only] => only,
        [] => return Err(refusal(wanted.none(), drives, CHOOSE)),
        _ => return Err(refusal(wanted.several(candidates.len()), candidates, CHOOSE)),
    };
    let device = &chosen.disk.device;
    if chosen.read_only || chosen.disk.size.0 == 0 {
        let cause = format!("{device} is read-only or has no medium");
        return Err(refusal(cause, drives, "make it writable, or select another with `disk`"));
    }

    let (paths, others): (Vec<_>, Vec<_>) =
        drives.iter().partition(|drive| same_medium(drive, chosen));
    if let Some(busy) = paths.iter().find_map(|path| path.busy.as_ref()) {
        let cause = format!("{busy} in the live system, which not even --erase overrides");
        let remedy = "remove what mounts or assembles it at boot, or select another with `disk`";
        return Err(refusal(cause, paths, remedy));
    }
    let family = Family::of(&order.installer);
    if let Some((place, what)) = others.iter().find_map(|other| lookalike(other, family)) {
        let cause =
            format!("{place} holds {what}, which a system on {device} would take for its own");
        let remedy = match family {
            Family::FedoraCoreos => {
                "install on that disk instead, or remove or wipe it, or relabel its `boot` and `root`"
            }
            Family::Flatcar => "install on that disk instead, or remove or wipe it",
        };
        return Err(refusal(cause, drives, remedy));
    }
    for (link, home) in &order.own_labels {
        let is_home = |it: &Drive| home.as_ref().is_some_and(|home| it.links.contains(home));
        let is_stranger =
            |it: &Drive| !drives.iter().any(|home| is_home(home) && same_medium(home, it));
        if let Some(other) =
            others.iter().find(|it| it.label_links.contains(link) && is_stranger(it))
        {
            let cause =
                format!("{link}, which a role may format, could lead to {}", other.disk.device);
            let remedy = "give the role another label, or relabel, remove or wipe that disk";
            return Err(refusal(cause, drives, remedy));
        }
    }
    // The image's partition table counts in sectors of 512 bytes, and is copied as it is.
    if family == Family::Flatcar && chosen.has_large_sectors {
        let cause = format!(
            "{device} has sectors of more than 512 bytes, which Flatcar's image does not fit"
        );
        let remedy = "format it with sectors of 512 bytes, or select another with `disk`";
        return Err(refusal(cause, [chosen], remedy));
    }
    Ok(chosen)
}

/// What on this drive the new system would mistake for a part of itself, and where.
fn lookalike(drive: &Drive, family: Family) -> Option<(String, String)> {
    match family {
        // CoreOS refuses to start beside a second `boot`. A second `root` is worse: the first boot
        // may take it for its own, and grow or reformat it.
        Family::FedoraCoreos => (drive.labelled.clone())
            .map(|(place, label)| (place, format!("a file system labelled `{label}`"))),
        Family::Flatcar => drive.flatcar_part.clone(),
    }
}

/// `begun` is the disk that this same boot has had leave to write.
pub(crate) fn may_overwrite(
    drive: &Drive,
    contents: &Contents,
    order: &Install,
    begun: Option<&Disk>,
) -> Result<(), Failure> {
    let device = &drive.disk.device;
    let ours = begun == Some(&drive.disk)
        || order.begun_disk.as_ref().is_some_and(|begun| begun.is_found_again(&drive.disk));
    match contents {
        Contents::Blank => Ok(()),
        Contents::Used(_) if order.erase || ours => Ok(()),
        Contents::Used(found) => {
            let cause = format!("{device} is in use and the build was opened without --erase");
            let remedy = "provision again with --erase if what it holds may be lost, or select \
                          another with `disk`";
            let mut failure = refusal(cause, [drive], remedy);
            failure.disks.push(format!("it has {found}"));
            Err(failure)
        }
        Contents::Unreadable(error) => {
            let remedy = "check the disk and its cable, or select another with `disk`";
            Err(refusal(format!("{device} cannot be read ({error})"), [drive], remedy))
        }
    }
}

enum Wanted<'a> {
    Selected(&'a DiskSelector),
    Recorded(&'a Disk),
    TheOnlyOne,
}

impl<'a> Wanted<'a> {
    fn of(order: &'a Install) -> Result<Self, Failure> {
        match (&order.selector, &order.recorded_disk) {
            (Some(selector), _) => (selector.check().map(|()| Self::Selected(selector)))
                .map_err(|why| Failure::new(why, "correct the host's `disk`")),
            (None, Some(recorded)) => Ok(Self::Recorded(recorded)),
            (None, None) => Ok(Self::TheOnlyOne),
        }
    }

    fn admits(&self, drive: &Drive) -> bool {
        let eligible = ineligible(drive).is_none();
        match self {
            Self::Selected(selector) => {
                // A size or a model describes disks. Only these name one.
                let named = [&selector.serial, &selector.wwn, &selector.path];
                matches(selector, drive) && (eligible || named.iter().any(|key| key.is_some()))
            }
            Self::Recorded(recorded) => eligible && recorded.is_found_again(&drive.disk),
            Self::TheOnlyOne => eligible,
        }
    }

    fn none(&self) -> String {
        match self {
            Self::Selected(selector) => format!("no eligible disk matches `{selector}`"),
            Self::Recorded(disk) => {
                format!("the disk of the last install, then {disk}, is gone or no longer eligible")
            }
            Self::TheOnlyOne => "the machine has no eligible disk".into(),
        }
    }

    fn several(&self, count: usize) -> String {
        match self {
            Self::Selected(selector) => format!("{count} disks match `{selector}`"),
            Self::Recorded(disk) => {
                format!("{count} disks look like that of the last install, {disk}")
            }
            Self::TheOnlyOne => format!("{count} disks are eligible and none is selected"),
        }
    }
}

/// Why a drive is passed over unless it is named.
fn ineligible(drive: &Drive) -> Option<&'static str> {
    match drive.kind {
        Kind::Usb => Some("USB"),
        Kind::Removable => Some("removable"),
        Kind::Optical => Some("optical"),
        Kind::Virtual => Some("virtual"),
        Kind::Fixed if drive.read_only => Some("read-only"),
        Kind::Fixed if drive.disk.size.0 == 0 => Some("empty"),
        Kind::Fixed => None,
    }
}

fn matches(selector: &DiskSelector, Drive { disk, links, .. }: &Drive) -> bool {
    // Some versions of udev write a model's spaces as underscores.
    let plain = |model: &str| model.to_lowercase().replace('_', " ");
    let is_model = |part| disk.model.as_deref().is_some_and(|it| plain(it).contains(&plain(part)));
    selector.serial.as_ref().is_none_or(|serial| disk.serial.as_ref() == Some(serial))
        && selector.wwn.as_deref().is_none_or(|it| disk.real_wwn() == Some(bare_wwn(it)))
        && selector.path.as_ref().is_none_or(|path| *path == disk.device || links.contains(path))
        && selector.model.as_deref().is_none_or(is_model)
        && selector.min_size.is_none_or(|least| disk.size >= least)
        && selector.max_size.is_none_or(|most| disk.size <= most)
        && selector.rotational.is_none_or(|spins| disk.rotational == Some(spins))
}

/// Whether two devices are one, or two paths to one disk. Disks whose maker gave them the same
/// numbers are not, so all else that can be seen must agree too.
pub(super) fn same_medium(a: &Drive, b: &Drive) -> bool {
    let assembled = a.multipath.is_some() && a.multipath == b.multipath;
    let twins = (a.may_have_twins && b.may_have_twins)
        && (a.disk.real_wwn().is_some() && a.disk.real_wwn() == b.disk.real_wwn())
        && (&a.disk.serial, a.disk.size, &a.uuids) == (&b.disk.serial, b.disk.size, &b.uuids);
    a.disk.device == b.disk.device || assembled || twins
}

pub(super) fn refusal<'a>(
    cause: String,
    drives: impl IntoIterator<Item = &'a Drive>,
    remedy: &str,
) -> Failure {
    let mut disks: Vec<String> = drives.into_iter().map(describe).collect();
    if disks.len() > MOST_LISTED {
        let more = disks.split_off(MOST_LISTED).len();
        disks.push(format!("and {more} more"));
    }
    Failure { disks, ..Failure::new(cause, remedy) }
}

/// `/dev/sda  S45NNA0M  480 GB  PM883`, with more where that would not let the operator name it.
fn describe(drive: &Drive) -> String {
    let disk = &drive.disk;
    let columns = [
        Some(disk.device.clone()),
        disk.serial.clone().or_else(|| disk.path.clone()),
        Some(disk.size.to_string()),
        disk.model.clone(),
        disk.wwn.clone(),
        ineligible(drive).map(|why| format!("({why})")),
    ];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}
