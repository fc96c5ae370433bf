//! Finds the kernel's device for the BMC.

use std::{path::Path, time::Duration};

use lariat_ipmi::setup::{Bmc, Device};
use lariat_model::identity::Identity;
use tokio::time::{sleep, timeout};

use super::setup::Machine;
use crate::{
    machine::{self, bmc::DEVICE},
    program,
};

/// KCS and BT; SMBus, as on most Arm servers; and the device file.
const MODULES: [&str; 3] = ["ipmi_si", "ipmi_ssif", "ipmi_devintf"];
const LOADS_WITHIN: Duration = Duration::from_secs(20);
const APPEARS_WITHIN: Duration = Duration::from_secs(10);

/// The machine that the agent runs on.
pub(super) struct Local;

impl Machine for Local {
    type Interface = Device;

    async fn identity(&self) -> Identity {
        // The server compares, and it alone knows which USB adapters are declared.
        machine::identity(&machine::macs_in_use()).await
    }

    async fn has_bmc(&self) -> bool {
        let loading = async {
            for module in MODULES {
                // A driver that finds no hardware fails to load, and one may be built in.
                if let Err(error) = program::output("modprobe", &[module]).await {
                    tracing::debug!("{error:#}");
                }
            }
        };
        let appearing = async {
            while !Path::new(DEVICE).exists() {
                sleep(Duration::from_millis(250)).await;
            }
        };
        if !Path::new(DEVICE).exists() {
            _ = timeout(LOADS_WITHIN, loading).await;
        }
        timeout(APPEARS_WITHIN, appearing).await.is_ok()
    }

    fn bmc(&self, total: Duration) -> Bmc<Device> {
        machine::bmc::open(total)
    }
}
