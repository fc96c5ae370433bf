//! The simulated fleet: light machines that speak IPMI, DHCP, TFTP, HTTP and the agent's protocol
//! to the real `lariat` binary. `docs/fleet.md` says what is real in it and what is imitated.
//!
//! A [`Site`] is the whole of it. Its calls block; the machines are tasks on threads of its own.

mod api;
mod bmc;
mod bootstrap;
mod client;
mod dhcp;
mod firmware;
mod hall;
mod hardware;
mod hold;
mod http;
mod ignition;
mod image;
mod ipxe;
mod live;
mod machine;
mod production;
mod record;
#[path = "../../../agent/src/rota.rs"]
mod rota;
mod site;
mod tftp;
mod wiring;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use api::{Api, Reply};
pub use hall::Fleet;
pub use hold::{Hold, Moment};
pub use machine::Machine;
pub use record::{Lease, Record, Step};
pub use site::{Site, SiteSpec};
pub use wiring::Packets;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
