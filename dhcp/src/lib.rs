//! DHCPv4 and ProxyDHCP. A packet and the time go in; a reply, or a named reason for silence, comes
//! out. The server owns the sockets and the disk.
//!
//! A client is its MAC: firmware, iPXE and Linux each send another client id from one NIC.
//!
//! Internal to the `lariat` binary: no stable interface.

mod answer;
mod client;
mod exchange;
mod guest;
mod host;
mod leases;
mod network;
mod options;
mod pool;
pub mod probe;
mod proxy;
mod throttle;
mod wire;

#[cfg(test)]
mod tests;

pub use answer::{Answer, Datagram, Silence, answer};
pub use dhcproto::v4::{CLIENT_PORT, SERVER_PORT};
pub use leases::Leases;
pub use network::{Arrival, Network, Nic};
pub use throttle::Throttle;
pub use wire::Request;

/// Where firmware asks a proxy what to boot, once it has an address (PXE 2.1, section 2.2.3).
pub const PROXY_PORT: u16 = 4011;
