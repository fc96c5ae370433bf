//! A set-up from inside the machine.

mod firmware;
mod inside;
mod quirks;
mod simulator;

use std::time::Duration;

use lariat_ipmi::setup::{Bmc, Interface, Patience, Wanted};

const NEW_PASSWORD: &str = "Fresh-password7";

fn bmc<I: Interface>(interface: I) -> Bmc<I> {
    Bmc::new(interface, Patience { pause: Duration::ZERO, total: Duration::from_secs(600) })
}

fn wanted() -> Wanted {
    Wanted {
        channel: None,
        address: [198, 18, 10, 69].into(),
        netmask: [255, 255, 254, 0].into(),
        gateway: Some([198, 18, 10, 1].into()),
        vlan: Some(300),
        username: "lariat".into(),
        password: NEW_PASSWORD.into(),
    }
}
