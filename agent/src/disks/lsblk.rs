//! Reads the drives from lsblk, so that serials and WWNs are spelled as the operator sees them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use lariat_model::{Size, inventory::Disk};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Drive, Kind};
use crate::{
    program,
    sysfs::{entries, read},
};

const HARDWARE: &str = "NAME,KNAME,TYPE,SIZE,RO,RM,ROTA,TRAN,SUBSYSTEMS,SERIAL,WWN,MODEL";
/// lsblk has these from udev, which must have settled.
const CONTENTS: &str = "FSTYPE,LABEL,UUID,PTUUID,PARTLABEL,PARTUUID,PARTTYPE,MOUNTPOINT,LOG-SEC";
/// lsblk gives these the type `disk`.
const VIRTUAL: &[&str] = &["bcache", "drbd", "nbd", "nullb", "ram", "rbd", "ublk", "zd", "zram"];

#[derive(Deserialize)]
struct Listing {
    blockdevices: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    name: String,
    kname: String,
    r#type: String,
    #[serde(deserialize_with = "number")]
    size: u64,
    #[serde(deserialize_with = "number")]
    ro: u64,
    #[serde(deserialize_with = "number")]
    rm: u64,
    #[serde(deserialize_with = "number")]
    rota: u64,
    tran: Option<String>,
    subsystems: Option<String>,
    serial: Option<String>,
    wwn: Option<String>,
    model: Option<String>,
    fstype: Option<String>,
    label: Option<String>,
    uuid: Option<String>,
    ptuuid: Option<String>,
    partlabel: Option<String>,
    partuuid: Option<String>,
    parttype: Option<String>,
    mountpoint: Option<String>,
    #[serde(default, rename = "log-sec", deserialize_with = "number")]
    sector_size: u64,
    #[serde(default)]
    children: Vec<Node>,
}

/// Before util-linux 2.33 every value is a string. A device with no medium may have no size.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let number = match Value::deserialize(deserializer)? {
        Value::Null => Some(0),
        Value::Bool(flag) => Some(flag.into()),
        Value::String(text) => text.parse().ok(),
        other => other.as_u64(),
    };
    number.ok_or_else(|| de::Error::custom("not a number"))
}

/// The drives, without a look at what is on them.
pub(crate) async fn list() -> Result<Vec<Drive>> {
    parse(&lsblk(HARDWARE, &[]).await?, Path::new("/"))
}

pub(super) async fn list_with_contents() -> Result<Vec<Drive>> {
    parse(&lsblk(&format!("{HARDWARE},{CONTENTS}"), &[]).await?, Path::new("/"))
}

/// The partitions of this device, and of no other.
pub(crate) async fn partitions(device: &str) -> Result<Vec<String>> {
    let nodes = nodes(&lsblk(HARDWARE, &[device]).await?)?;
    let own = nodes.iter().flat_map(Node::own).filter(|node| node.r#type == "part");
    Ok(own.map(|node| node.name.clone()).collect())
}

async fn lsblk(columns: &str, devices: &[&str]) -> Result<String> {
    let args = ["--json", "--bytes", "--paths", "--output", columns];
    program::output("lsblk", &[&args, devices].concat()).await
}

fn nodes(json: &str) -> Result<Vec<Node>> {
    // Older versions print nothing for a machine without disks.
    if json.trim().is_empty() {
        return Ok(Vec::new());
    }
    let listing: Listing =
        serde_json::from_str(json).context("lsblk's output is not understood")?;
    Ok(listing.blockdevices)
}

/// `root` holds `dev` and `sys`.
pub(super) fn parse(json: &str, root: &Path) -> Result<Vec<Drive>> {
    let nodes = nodes(json)?;
    let links = links(root);
    let whole = nodes.iter().flat_map(|node| node.family(|_| true)).filter(|node| !node.is_view());
    let mut drives: Vec<Drive> = whole.map(|node| node.drive(&links, root)).collect();
    // An array is listed once under each of its members.
    drives.sort_by(|a, b| a.disk.device.cmp(&b.disk.device));
    drives.dedup_by(|a, b| a.disk.device == b.disk.device);
    Ok(drives)
}

/// udev's links in order, each with where it leads.
fn links(root: &Path) -> Vec<(String, PathBuf)> {
    let links = entries(&root.join("dev/disk")).flat_map(|folder| entries(&folder));
    let mut links: Vec<_> = links
        .filter_map(|link| {
            let name = format!("/{}", link.strip_prefix(root).ok()?.to_str()?);
            Some((name, Path::new("/dev").join(fs::read_link(&link).ok()?.file_name()?)))
        })
        .collect();
    links.sort();
    links
}

/// The aacraid driver calls every array removable. To pass one over could leave a data disk as the
/// only candidate.
fn is_adaptec_raid(sysfs: &Path) -> bool {
    let has_driver = |folder: &Path| {
        fs::read_link(folder.join("driver")).is_ok_and(|to| to.ends_with("aacraid"))
    };
    sysfs.join("device").canonicalize().is_ok_and(|device| device.ancestors().any(has_driver))
}

impl Node {
    /// Whether this only shows its parent's blocks, and is no device in its own right.
    fn is_view(&self) -> bool {
        self.r#type == "part" || self.r#type == "mpath"
    }

    fn family(&self, follow: fn(&Self) -> bool) -> Vec<&Self> {
        let children = self.children.iter().filter(|child| follow(child));
        [self].into_iter().chain(children.flat_map(|child| child.family(follow))).collect()
    }

    fn own(&self) -> Vec<&Self> {
        self.family(Self::is_view)
    }

    fn kind(&self, sysfs: &Path) -> Kind {
        let name = self.kname.trim_start_matches("/dev/");
        let mut buses = self.subsystems.iter().chain(&self.tran).flat_map(|list| list.split(':'));
        if self.r#type == "rom" {
            Kind::Optical
        } else if self.r#type != "disk" || VIRTUAL.iter().any(|prefix| name.starts_with(prefix)) {
            Kind::Virtual
        } else if buses.any(|bus| bus == "usb") {
            Kind::Usb
        } else if self.rm != 0 && !is_adaptec_raid(sysfs) {
            Kind::Removable
        } else {
            Kind::Fixed
        }
    }

    /// `boot` or `root`, by which labels CoreOS finds its own file systems at its first boot.
    fn coreos_label(&self) -> Option<&'static str> {
        let label = self.label.as_deref()?;
        let label = match self.fstype.as_deref() {
            // Half of a mirror that Butane makes, which the first boot would assemble.
            Some("linux_raid_member") => label.rsplit_once("md-")?.1,
            _ => label,
        };
        ["boot", "root"].into_iter().find(|&known| known == label)
    }

    /// Flatcar mounts `/`, `/oem` and `/boot` by label, and its GRUB finds the OEM partition by
    /// name. `/usr` is found by name or by a UUID that all installs share.
    fn flatcar_part(&self) -> Option<String> {
        const USR: [&str; 2] =
            ["7130c94a-213a-4e5a-8e26-6cce9662f132", "e03dd35c-7c2d-4a47-b3fe-27f15780a57c"];
        // Its initramfs assembles the members of this type, to look for ROOT on them.
        const ROOT_ON_RAID: &str = "be9067b9-ea49-4f15-b4f6-f36f8c9e1818";
        let signs: [(_, &[&str], _); 4] = [
            (&self.label, &["ROOT", "OEM", "EFI-SYSTEM"], "a file system labelled"),
            (&self.partlabel, &["OEM", "USR-A", "USR-B"], "a partition named"),
            (&self.partuuid, &USR, "a partition with the UUID"),
            (&self.parttype, &[ROOT_ON_RAID], "a RAID member of the type"),
        ];
        signs.into_iter().find_map(|(value, known, what)| {
            let value = value.as_deref().filter(|value| known.contains(value))?;
            Some(format!("{what} `{value}`"))
        })
    }

    fn label_links(&self) -> impl Iterator<Item = String> {
        let labels = [("label", &self.label), ("partlabel", &self.partlabel)].into_iter();
        labels.filter_map(|(by, label)| Some(format!("/dev/disk/by-{by}/{}", label.as_ref()?)))
    }

    fn busy(&self) -> Option<String> {
        let holder = self.children.iter().find(|child| !child.is_view());
        match (self.mountpoint.as_deref(), holder) {
            (Some("[SWAP]"), _) => Some(format!("{} is active swap", self.name)),
            (Some(place), _) => Some(format!("{} is mounted at {place}", self.name)),
            (None, Some(holder)) => Some(format!("{} is held by {}", self.name, holder.name)),
            (None, None) => None,
        }
    }

    fn drive(&self, links: &[(String, PathBuf)], root: &Path) -> Drive {
        let own = self.own();
        let multipath = self.children.iter().find(|child| child.r#type == "mpath");
        let mut names = Vec::new();
        for node in [self].into_iter().chain(multipath) {
            let leading_here = links.iter().filter(|(_, to)| to == Path::new(&node.kname));
            names.extend(leading_here.map(|(link, _)| link.clone()));
            names.extend([node.name.clone(), node.kname.clone()]);
        }
        let text = |value: &Option<String>| value.clone().filter(|text| !text.trim().is_empty());
        let disk = Disk {
            device: self.name.clone(),
            serial: text(&self.serial),
            wwn: text(&self.wwn),
            path: names.iter().find(|link| link.starts_with("/dev/disk/by-path/")).cloned(),
            model: text(&self.model),
            size: Size(self.size),
            rotational: Some(self.rota != 0),
            ..Disk::default()
        };
        let sysfs = root.join("sys/block").join(self.kname.trim_start_matches("/dev/"));
        let uuids = own.iter().flat_map(|node| [&node.ptuuid, &node.uuid]).flatten();
        let partitions = own.iter().filter(|node| node.r#type == "part");
        Drive {
            disk: disk.cleaned(),
            kind: self.kind(&sysfs),
            read_only: self.ro != 0,
            links: names,
            sequence: read(sysfs.join("diskseq")),
            // The kernel merges an NVMe namespace's paths itself.
            may_have_twins: !matches!(self.tran.as_deref(), Some("ata" | "sata" | "usb" | "nvme")),
            multipath: multipath.map(|node| node.name.clone()),
            uuids: uuids.cloned().collect(),
            partitions: partitions.map(|node| node.name.clone()).collect(),
            labelled: own.iter().find_map(|node| Some((node.name.clone(), node.coreos_label()?))),
            flatcar_part: own
                .iter()
                .find_map(|node| Some((node.name.clone(), node.flatcar_part()?))),
            label_links: own.iter().flat_map(|node| node.label_links()).collect(),
            has_large_sectors: self.sector_size > 512,
            busy: own.iter().find_map(|node| node.busy()),
        }
    }
}
