//! The physical NICs, with the addresses that they were made with.

use std::{fs, path::Path};

use lariat_model::Mac;
use serde::Deserialize;

use super::buses;
use crate::{
    program,
    sysfs::{entries, read},
};

/// The drivers of devices that play a NIC over USB, as a BMC does towards its host.
const GADGET_DRIVERS: &[&str] = &["cdc_eem", "cdc_ether", "cdc_ncm", "cdc_subset", "rndis_host"];
/// Real adapters use those drivers too. These USB vendors make adapters and no BMCs: Microchip,
/// ASIX, Realtek, Linksys, DisplayLink, D-Link and TP-Link.
const ADAPTER_VENDORS: &[&str] = &["0424", "0b95", "0bda", "13b1", "17e9", "2001", "2357"];

#[derive(Debug)]
pub(super) struct Nic {
    pub name: String,
    pub mac: Mac,
    pub usb: bool,
    pub pci_address: Option<String>,
}

/// An item of `ip -json link`, which gives `permaddr` where it differs from the address in use.
#[derive(Deserialize)]
pub(super) struct Link {
    ifname: String,
    address: Option<String>,
    permaddr: Option<String>,
}

pub(super) async fn find(root: &Path) -> Vec<Nic> {
    let json = program::output("ip", &["-json", "link", "show"]).await.unwrap_or_default();
    physical(root, &serde_json::from_str::<Vec<Link>>(&json).unwrap_or_default())
}

pub(super) fn physical(root: &Path, links: &[Link]) -> Vec<Nic> {
    let folders = entries(&root.join("sys/class/net"));
    let mut nics: Vec<Nic> = folders.filter_map(|folder| nic(&folder, links)).collect();
    nics.sort_by(|a, b| a.name.cmp(&b.name));
    nics
}

fn nic(folder: &Path, links: &[Link]) -> Option<Nic> {
    let name = folder.file_name()?.to_str()?;
    // Bridges, bonds and VLANs have no device. An SR-IOV function has one, and a parent.
    let device = folder.join("device").canonicalize().ok()?;
    if device.join("physfn").exists() {
        return None;
    }
    let links_to = |link: &str, names: &[&str]| {
        fs::read_link(device.join(link)).is_ok_and(|to| names.iter().any(|name| to.ends_with(name)))
    };
    let vendor = read(device.join("../idVendor")).unwrap_or_default();
    if links_to("driver", GADGET_DRIVERS) && !ADAPTER_VENDORS.contains(&vendor.as_str()) {
        return None;
    }
    let mac = permanent_address(folder, links.iter().find(|link| link.ifname == name))?;
    let usb = links_to("subsystem", &["usb"]);
    let pci_address = buses::pci_address(&device).filter(|_| !usb);
    Some(Nic { name: name.into(), mac: mac.parse().ok()?, usb, pci_address })
}

fn permanent_address(folder: &Path, link: Option<&Link>) -> Option<String> {
    let enslaved = read(folder.join("bonding_slave/perm_hwaddr"));
    link.and_then(|link| link.permaddr.clone()).or(enslaved).or_else(|| {
        // NET_ADDR_PERM and NET_ADDR_SET. The others are random or borrowed.
        match read(folder.join("addr_assign_type"))?.as_str() {
            "0" => read(folder.join("address")),
            "3" => link?.address.clone(),
            _ => None,
        }
    })
}
