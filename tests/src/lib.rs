//! The lab: virtual machines with simulated BMCs, beside the real `lariat` binary, on a network
//! that nothing leaves. `docs/lab.md` says what is real in it and what is imitated.
//!
//! A [`Lab`] is the whole of it. A test that needs no guest takes only a [`Network`] and a
//! [`Server`]. Each piece removes what it made when it is dropped, and all of them need root.

mod container;
mod disk;
pub mod fleet;
mod forwarder;
mod host;
mod image;
mod lab;
mod login;
mod machine;
mod namespace;
mod network;
mod postgres;
mod process;
mod server;
mod switch;
mod vlan;
mod wait;

use std::path::{Path, PathBuf};

pub use container::Container;
pub use disk::{Disk, DiskSpec};
pub use host::{Build, Event, Explanation, Failure, Host, LikelyCause};
pub use lab::{Lab, scenario};
pub use login::Login;
pub use machine::{BootDevice, Firmware, Machine, MachineSpec};
pub use namespace::Namespace;
pub use network::Network;
pub use postgres::Postgres;
pub use process::{Daemon, Run, with_deadline};
pub use server::Server;
pub use switch::Switch;
pub use vlan::Vlan;
pub use wait::{GUEST_DEADLINE, wait_for};

/// A file of the checkout, by its path from the top.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
