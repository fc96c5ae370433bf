//! DHCP leases, as they are stored and listed.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{HostName, Mac, Name, words};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub address: Ipv4Addr,
    pub mac: Mac,
    pub kind: LeaseKind,
    pub expires_at: Timestamp,
    #[serde(flatten)]
    pub client: ClientNotes,
}

words! {
    LeaseKind {
        Host = "host",
        Bmc = "bmc",
        Pool = "pool",
        /// The client found the address in use, so it is kept from the pool for a while.
        Declined = "declined",
    }
}

/// What the client and its relay said. It is text from the network, and decides nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientNotes {
    pub client_name: Option<String>,
    pub vendor_class: Option<String>,
    /// From option 82: as a rule the switch port, and the switch.
    pub circuit_id: Option<String>,
    pub remote_id: Option<String>,
}

impl ClientNotes {
    /// Where the relay says that the client is plugged in.
    pub fn port(&self) -> Option<String> {
        match (&self.circuit_id, &self.remote_id) {
            (Some(circuit), Some(remote)) => Some(format!("{circuit} on {remote}")),
            (circuit, remote) => circuit.clone().or(remote.clone()),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeaseView {
    #[serde(flatten)]
    pub lease: Lease,
    pub subnet: Option<Name>,
    /// The host that the MAC is declared for.
    pub host: Option<HostName>,
}

words! {
    /// The DHCP servers that Lariat can write boot settings for.
    OtherServer { Dnsmasq = "dnsmasq", Kea = "kea" }
}
