//! Power, boot control and the serial console over IPMI 2.0.
//!
//! This crate is internal to the `lariat` binary and has no stable interface.
//!
//! Commands are [`ipmi_rs`]'s `IpmiCommand`s. The RMCP+ session beneath them is our own, because
//! that of ipmi-rs blocks, never retries and never closes. It speaks cipher suites 17 and 3 and
//! nothing weaker. Section numbers in comments are those of the IPMI 2.0 specification.
//!
//! | module | job | I/O |
//! |---|---|---|
//! | `chassis` | power and boot operations, and what makes them safe to interrupt | |
//! | `sol` | the serial console | |
//! | `health` | sensors, the event log, the identify light and the reset | |
//! | `setup` | LAN settings and users, from inside the machine | `/dev/ipmi0` |
//! | `handshake` | logging in: which suite, what to retry, when to stop | |
//! | `session` | one command at a time, retried and matched to its reply | |
//! | `link` | the UDP socket | the network |
//! | `commands`, `message`, `rakp`, `packet`, `suite` | bytes in, bytes out | none |
//!
//! A BMC has as few as four session slots, so callers should queue their work for each one.
//!
//! ```no_run
//! use lariat_ipmi::{BootDevice, BootOverride, Error, Login, Session, Timing};
//!
//! async fn boot_from_network(login: &Login) -> Result<(), Error> {
//!     let mut bmc = Session::open(login, Timing::default()).await?;
//!     let once = BootOverride { device: BootDevice::Network, uefi: true, persistent: false };
//!     bmc.set_boot(once).await?;
//!     bmc.power_cycle().await?;
//!     bmc.close().await;
//!     Ok(())
//! }
//! ```

mod chassis;
mod commands;
mod error;
mod handshake;
pub mod health;
mod link;
mod message;
mod packet;
mod rakp;
mod session;
pub mod setup;
pub mod sol;
mod suite;
mod timing;

pub use commands::{BootDevice, BootOverride, Power};
pub use error::Error;
pub use handshake::Login;
pub use session::Session;
pub use suite::CipherSuite;
pub use timing::Timing;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(623),
        failure_persistence: None,
        ..Default::default()
    }
}
