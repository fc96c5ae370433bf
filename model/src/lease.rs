//! DHCP leases, as they are stored and listed.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostName, Mac, Name, words};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub address: Ipv4Addr,
    pub mac: Mac,
    pub kind: LeaseKind,
    #[schemars(with = "crate::Time")]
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
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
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

words! {
    /// Of an address that is not free.
    AddressUse {
        /// A host's, or its BMC's.
        Allocated = "allocated",
        /// From the pool.
        Leased = "leased",
        /// For what is no host, or for a deleted host that may still be running.
        Reserved = "reserved",
    }
}

/// An entry of a subnet's address map.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UsedAddress {
    pub address: std::net::IpAddr,
    #[serde(rename = "use")]
    pub used_as: AddressUse,
    /// Who or what has it, in words.
    pub holder: String,
    pub host: Option<HostName>,
}
