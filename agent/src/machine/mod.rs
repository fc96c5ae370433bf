//! What the kernel says of this machine. The readers take the folder that holds `sys` and `proc`.

pub(crate) mod bmc;
mod buses;
mod dimms;
mod facts;
mod lldp;
mod neighbours;
mod nics;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
};

use lariat_model::{Mac, agent::Stage, identity::Identity, inventory::Firmware};
use serde_json::{Map, Value};

use self::{neighbours::Neighbours, nics::Nic};
use crate::{
    disks,
    failure::Failure,
    sysfs::{entries, read},
};

static NEIGHBOURS: Mutex<Neighbours> = Mutex::new(Neighbours::new());

pub(crate) async fn facts(stage: Stage) -> Map<String, Value> {
    let root = Path::new("/");
    let drives = disks::list().await.inspect_err(|error| tracing::debug!("{error:#}"));
    let nics = nics::find(root).await;
    let neighbours = NEIGHBOURS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let mut facts = facts::gather(root, stage, &nics, &drives.unwrap_or_default(), &neighbours);
    facts.extend(bmc::facts().await);
    facts
}

/// Waits for the switches to say who they are. [`facts`] then has what they said.
pub(crate) async fn listen_for_neighbours() {
    let root = Path::new("/");
    match neighbours::listen(root, &nics::find(root).await).await {
        Ok(heard) => NEIGHBOURS.lock().unwrap_or_else(PoisonError::into_inner).extend(heard),
        Err(error) => tracing::warn!("cannot listen for LLDP: {error:#}"),
    }
}

pub(crate) async fn identity(declared: &[Mac]) -> Identity {
    let root = Path::new("/");
    identify(root, &nics::find(root).await, declared)
}

/// Its identity, if it is the machine that an order to write disks is for.
pub(crate) async fn identity_as(expected: &Identity) -> Result<Identity, Failure> {
    let identity = identity(&expected.macs).await;
    match expected.admits(&identity) {
        Ok(()) => Ok(identity),
        Err(mismatch) => Err(Failure::new(mismatch.to_string(), mismatch.remedy())),
    }
}

/// Of every interface. A container has no physical NIC.
pub(crate) fn macs_in_use() -> Vec<Mac> {
    let interfaces = entries(Path::new("/sys/class/net"));
    interfaces.filter_map(|it| read(it.join("address"))?.parse().ok()).take(256).collect()
}

/// A USB adapter goes from machine to machine, so it counts only where the operator says so.
fn identify(root: &Path, nics: &[Nic], declared: &[Mac]) -> Identity {
    let own = nics.iter().filter(|nic| !nic.usb || declared.contains(&nic.mac));
    Identity {
        macs: own.map(|nic| nic.mac).collect(),
        serial: dmi(root, "product_serial"),
        uuid: dmi(root, "product_uuid"),
    }
}

pub(crate) fn firmware(root: &Path) -> Firmware {
    if root.join("sys/firmware/efi").exists() { Firmware::Uefi } else { Firmware::Bios }
}

fn dmi(root: &Path, name: &str) -> Option<String> {
    read(root.join("sys/class/dmi/id").join(name))
}
