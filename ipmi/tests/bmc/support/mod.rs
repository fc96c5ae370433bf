//! The peers that the tests talk to.

pub(crate) mod fake;
mod fake_bmc;
mod fake_wire;
pub(crate) mod relay;
pub(crate) mod sim;

use std::net::SocketAddr;
use std::time::Duration;

use lariat_ipmi::{BootDevice, BootOverride, Login, Session, Timing};

/// Shorter than the 20 bytes that IPMI allows, of which ipmi_sim's configuration keeps only 19.
pub(crate) const PASSWORD: &str = "sixteen-bytes-ok";

pub(crate) const NETWORK_ONCE: BootOverride =
    BootOverride { device: BootDevice::Network, uefi: false, persistent: false };

/// For tests that lose nothing, and so never wait, however loaded the machine is.
pub(crate) const PATIENT: Timing = Timing {
    retry: Duration::from_secs(5),
    give_up: Duration::from_secs(30),
    poll: Duration::from_millis(10),
    power_change: Duration::from_secs(30),
};

/// For tests that sit through timeouts.
pub(crate) const HASTY: Timing = Timing {
    retry: Duration::from_millis(100),
    give_up: Duration::from_secs(2),
    poll: Duration::from_millis(10),
    power_change: Duration::from_secs(10),
};

pub(crate) fn login(address: SocketAddr) -> Login {
    Login { address, username: "admin".into(), password: PASSWORD.into(), suite: None }
}

pub(crate) async fn open(address: SocketAddr, timing: Timing) -> Session {
    Session::open(&login(address), timing).await.unwrap()
}

/// Waits for something that happens in the background.
pub(crate) async fn eventually(what: &str, happened: impl Fn() -> bool) {
    for _ in 0..2000 {
        if happened() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("waited in vain until {what}");
}
