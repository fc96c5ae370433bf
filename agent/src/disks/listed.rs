//! Which disks a wipe's list means. Every doubt refuses the whole list.

use super::{
    Drive, Kind,
    rules::{refusal, same_medium},
};
use crate::failure::Failure;

#[derive(Debug, PartialEq)]
pub(crate) struct Listed {
    /// One for each name, and in their sequence.
    pub drives: Vec<Drive>,
    pub spared: Vec<Drive>,
}

pub(crate) fn find_listed(drives: &[Drive], names: &[String]) -> Result<Listed, Failure> {
    // An array or a volume may show the numbers of a disk beneath it.
    let real: Vec<&Drive> = drives.iter().filter(|drive| drive.kind != Kind::Virtual).collect();
    let mut listed: Vec<Drive> = Vec::new();
    for name in names {
        let drive = find(&real, name)?;
        if listed.iter().any(|other| same_medium(other, drive)) {
            let cause = format!("{} is listed twice, the second time as {name}", drive.disk.device);
            return Err(refusal(cause, [drive], "wipe again, and name it once"));
        }
        listed.push(drive.clone());
    }
    let is_spared = |drive: &&Drive| !listed.iter().any(|other| same_medium(other, drive));
    let spared = real.into_iter().filter(is_spared).cloned().collect();
    Ok(Listed { drives: listed, spared })
}

fn find<'a>(drives: &[&'a Drive], name: &str) -> Result<&'a Drive, Failure> {
    let all = || drives.iter().copied();
    let paths: Vec<&Drive> = all().filter(|drive| drive.disk.is_named(name)).collect();
    let Some(&drive) = paths.first() else {
        let cause = format!("no disk has the serial number or WWN {name}");
        return Err(refusal(cause, all(), "wipe again, with the disks as they are named here"));
    };
    if !paths.iter().all(|path| same_medium(path, drive)) {
        let cause = format!("more than one disk is named {name}");
        return Err(refusal(cause, paths, "wipe again, and name each by a WWN that is its alone"));
    }
    if drive.read_only || drive.kind == Kind::Optical || drive.disk.size.0 == 0 {
        let cause = format!("{} is read-only or has no medium", drive.disk.device);
        return Err(refusal(cause, [drive], "make it writable, or wipe again without it"));
    }
    if let Some(busy) = paths.iter().find_map(|path| path.busy.as_ref()) {
        let remedy = "remove what mounts or assembles it at boot, then wipe again";
        return Err(refusal(format!("{busy} in the live system"), paths, remedy));
    }
    Ok(drive)
}
