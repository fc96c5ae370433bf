//! From power to an operating system: UEFI, with the disk first in its order and the network next.

use std::mem;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::bootstrap::Ending;
use super::machine::Contents;
use super::{Machine, Step, dhcp, image, ipxe, live, production, tftp};

/// Servers' firmware goes through its boot order again when nothing in it has booted.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// Runs for as long as the machine is on.
pub(super) async fn run(machine: Machine) {
    loop {
        machine.take_time().await;
        // Boxed, so that a machine has memory only for the stage that it is in.
        match Box::pin(boot(&machine)).await {
            Ok(Ending::Reboot) => {}
            Ok(Ending::PowerOff) => return machine.switch(&mut machine.state(), false),
            Err(error) => return machine.state().record.stuck = Some(format!("{error:#}")),
        }
    }
}

async fn boot(machine: &Machine) -> Result<Ending> {
    let is_overridden = {
        let mut state = machine.state();
        state.bmc.take_network_boot() | mem::take(&mut state.network_chosen)
    };
    if is_overridden && let Some(kernel_line) = Box::pin(from_network(machine)).await {
        return Box::pin(live::run(machine, &kernel_line)).await;
    }
    loop {
        let disk = machine.state().disk.clone();
        if let Contents::System(files) = disk {
            machine.take_time().await;
            return Box::pin(production::run(machine, &files)).await;
        }
        if let Some(kernel_line) = Box::pin(from_network(machine)).await {
            return Box::pin(live::run(machine, &kernel_line)).await;
        }
        sleep(RETRY_AFTER).await;
    }
}

/// The kernel's line, if one is started.
async fn from_network(machine: &Machine) -> Option<String> {
    let booted = async {
        let dhcp::Bound { lease, next_server, file } = dhcp::FIRMWARE.bind(machine).await?;
        machine.exchange(Step::Loader, load(lease.address, next_server, &file)).await?;
        ipxe::run(machine).await
    };
    booted.await.unwrap_or_else(|error| {
        machine.state().record.fell_through += 1;
        machine.log(format!("the network boot failed: {error:#}"));
        None
    })
}

async fn load(own: Ipv4Addr, server: Ipv4Addr, file: &str) -> Result<()> {
    image::check(image::LOADER, &tftp::fetch(own, server, file).await?)
}
