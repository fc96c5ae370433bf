//! What network files say of NICs, and the trials that follow from it. No I/O.

use std::collections::BTreeMap;

use lariat_model::{Mac, service::NetworkDaemon};
use serde::{Deserialize, Serialize};

/// What binds a file to a NIC: NetworkManager's key, and networkd's.
const NIC_KEYS: [&str; 2] = ["mac-address", "PermanentMACAddress"];
const CONTROLLER_KEYS: [&str; 4] = ["master", "controller", "Bond", "Bridge"];

/// Their text, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Files(pub BTreeMap<String, String>);

/// One file that may give a new NIC a way to the server.
pub(super) struct Trial {
    pub nic: Mac,
    pub text: String,
    pub description: String,
}

fn value<'a>(line: &'a str, keys: &[&str]) -> Option<&'a str> {
    line.split_once('=').filter(|(key, _)| keys.contains(&key.trim())).map(|(_, it)| it.trim())
}

/// The NIC that a file is for, unless it is for a bond, a bridge or a VLAN.
pub(super) fn nic(text: &str) -> Option<Mac> {
    text.lines().find_map(|line| value(line, &NIC_KEYS)?.parse().ok())
}

fn controller(text: &str) -> Option<&str> {
    text.lines().find_map(|line| value(line, &CONTROLLER_KEYS))
}

impl Files {
    pub(super) fn macs(&self) -> Vec<Mac> {
        self.0.values().filter_map(|text| nic(text)).collect()
    }

    /// Those of its files that `other` lacks, or has otherwise.
    pub(super) fn unlike<'a>(&'a self, other: &Self) -> Vec<(&'a String, &'a String)> {
        self.0.iter().filter(|(name, text)| other.0.get(*name) != Some(text)).collect()
    }

    /// DHCP on each idle NIC, which claims no address that is not given. Then each NIC in the place
    /// of each that is gone, for a subnet without DHCP or a port that takes only a VLAN or LACP.
    pub(super) fn trials(&self, daemon: NetworkDaemon, gone: &[Mac], idle: &[Mac]) -> Vec<Trial> {
        let is_gone = |text: &&String| nic(text).is_some_and(|mac| gone.contains(&mac));
        let (lost, left): (Vec<_>, Vec<_>) =
            self.0.values().filter(|text| nic(text).is_some()).partition(is_gone);
        // A bond that has a NIC left is working, and it is the server that is away.
        let is_covered = |text: &str| {
            controller(text).is_some() && left.iter().any(|it| controller(it) == controller(text))
        };
        let lost: Vec<_> = lost.into_iter().filter(|text| !is_covered(text)).collect();
        if lost.is_empty() {
            return Vec::new();
        }
        let by_dhcp = idle.iter().map(|&nic| Trial {
            nic,
            text: dhcp(daemon, nic, left.is_empty()),
            description: format!("by DHCP on {nic}"),
        });
        let in_place = lost.iter().flat_map(|text| {
            idle.iter().map(move |&nic| Trial {
                nic,
                text: moved(daemon, text, nic),
                description: format!("with the settings of a NIC that is gone on {nic}"),
            })
        });
        by_dhcp.chain(in_place).collect()
    }
}

/// A lease must not take the default route from a NIC that works.
fn dhcp(daemon: NetworkDaemon, nic: Mac, is_alone: bool) -> String {
    let template = match daemon {
        NetworkDaemon::NetworkManager => include_str!("dhcp.nmconnection"),
        NetworkDaemon::Networkd => include_str!("dhcp.network"),
    };
    template
        .replace("@MAC@", &nic.to_string())
        .replace("@IS_ALONE@", &is_alone.to_string())
        .replace("@HAS_OTHER_NICS@", &(!is_alone).to_string())
}

/// The file for another NIC. It takes no IPv4 address for which some machine answers ARP, as the
/// host does if this is its disk in a foreign machine.
fn moved(daemon: NetworkDaemon, text: &str, nic: Mac) -> String {
    let (mut moved, mut sections) = (String::new(), String::new());
    for line in text.lines() {
        let key = line.split('=').next().unwrap_or_default();
        match daemon {
            _ if value(line, &NIC_KEYS).is_some() => moved += &format!("{key}={nic}\n"),
            NetworkDaemon::NetworkManager if line == "[ipv4]" => {
                moved += "[ipv4]\ndad-timeout=3000\n";
            }
            NetworkDaemon::Networkd if key == "Address" && line.contains('.') => {
                sections += &format!("\n[Address]\n{line}\nDuplicateAddressDetection=ipv4\n");
            }
            _ => moved += &format!("{line}\n"),
        }
    }
    moved + &sections
}
