//! Against a fake BMC, for what real firmware does and ipmi_sim does not.

mod accounts;
mod boot;
mod power;
mod slots;
mod suites;

use std::sync::Arc;
use std::time::Duration;

use lariat_ipmi::{BootDevice, BootOverride, CipherSuite, Error, Login, Power, Session, Timing};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::support::fake::{
    CHASSIS_CONTROL, CHASSIS_STATUS, CLOSE_SESSION, Fake, Habits, SET_BOOT_OPTIONS, SET_PRIVILEGE,
    SLOTS, SYSTEM_GUID,
};
use crate::support::relay::Relay;
use crate::support::{HASTY, NETWORK_ONCE, PASSWORD, PATIENT, eventually, login, open};

async fn all_slots_come_free(fake: &Fake) {
    eventually("every slot is free", || fake.bmc().slots_taken() == 0).await;
}

/// `ipmitool power status`, which picks a suite from the BMC's list unless `options` name one.
async fn ipmitool(fake: &Fake, options: &[&str]) -> std::process::Output {
    tokio::process::Command::new("ipmitool")
        .args(["-I", "lanplus", "-H", "127.0.0.1", "-p", &fake.address.port().to_string()])
        .args(["-U", "admin", "-P", PASSWORD])
        .args(options)
        .args(["power", "status"])
        .output()
        .await
        .expect("ipmitool is needed: install the package ipmitool")
}
