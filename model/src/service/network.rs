//! The network files that an installed system asks for when its NICs have been replaced.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Mac, identity::Identity, words};

words! {
    /// What reads the files.
    NetworkDaemon { NetworkManager = "networkmanager", Networkd = "networkd" }
}

impl NetworkDaemon {
    pub fn folder(self) -> &'static str {
        match self {
            Self::NetworkManager => "/etc/NetworkManager/system-connections",
            Self::Networkd => "/etc/systemd/network",
        }
    }

    /// Whether a file of that folder is one that `network.yaml` makes. The others are not Lariat's.
    pub fn owns(self, name: &str) -> bool {
        let (prefix, suffixes): (_, &[_]) = match self {
            Self::NetworkManager => ("lariat", &[".nmconnection"]),
            Self::Networkd => ("20-lariat", &[".network", ".netdev"]),
        };
        let mut stems = suffixes.iter().filter_map(|suffix| name.strip_suffix(suffix));
        let link = stems.next().and_then(|stem| stem.strip_prefix(prefix));
        link.is_some_and(|link| link.is_empty() || link.starts_with('-') && !link.contains('/'))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NetworkRequest {
    pub identity: Identity,
    pub daemon: NetworkDaemon,
    /// The new NIC through which this is asked, if it is asked through one.
    pub mac: Option<Mac>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NetworkFiles {
    /// Their text, by their names in the daemon's folder.
    pub files: BTreeMap<String, String>,
}

#[cfg(test)]
mod tests {
    use super::NetworkDaemon::*;

    #[test]
    fn only_lariats_own_files_in_the_folder_itself_are_owned() {
        assert!(NetworkManager.owns("lariat.nmconnection"));
        assert!(NetworkManager.owns("lariat-bond0.7.nmconnection"));
        assert!(Networkd.owns("20-lariat.network") && Networkd.owns("20-lariat-bond0.netdev"));
        for name in ["lariat2.nmconnection", "own.nmconnection", "lariat-/../x.nmconnection", ""] {
            assert!(!NetworkManager.owns(name), "{name}");
        }
        assert!(!Networkd.owns("zz-default.network"));
    }
}
