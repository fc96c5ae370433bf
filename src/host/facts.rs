//! `lariat host facts`.

use anyhow::Result;
use lariat_model::{
    HostName,
    api::FactsView,
    hardware::{Dimm, Nic},
};

use crate::{
    client::Client,
    output::{Output, ago, fields},
};

pub(super) async fn run(client: &Client, out: Output, name: HostName) -> Result<()> {
    let facts: FactsView = client.get(&format!("hosts/{name}/facts")).await?;
    out.data(&facts, || Ok(describe(&facts)))
}

fn describe(FactsView { updated_at, hardware, .. }: &FactsView) -> String {
    let lines = |lines: Vec<String>| Some(lines.join("\n"));
    let cpu = hardware.cpu.as_deref().unwrap_or("CPU");
    let bmc = [
        hardware.bmc_mac.map(|mac| mac.to_string()),
        hardware.bmc_address.map(|ip| ip.to_string()),
    ];
    fields(&[
        ("updated", Some(ago(*updated_at))),
        ("vendor", hardware.vendor.clone()),
        ("model", hardware.model.clone()),
        ("serial", hardware.serial.clone()),
        ("uuid", hardware.uuid.clone()),
        ("cpu", hardware.cpus.map(|count| format!("{count} × {cpu}"))),
        ("memory", hardware.memory.map(|size| size.to_string())),
        ("dimms", lines(hardware.dimms.iter().map(dimm).collect())),
        ("os", hardware.os.clone()),
        ("nics", lines(hardware.nics.iter().map(nic).collect())),
        ("bmc", Some(bmc.into_iter().flatten().collect::<Vec<_>>().join(" "))),
        ("disks", lines(hardware.disks.iter().map(ToString::to_string).collect())),
    ])
}

fn dimm(dimm: &Dimm) -> String {
    let serial = dimm.serial.as_ref().map(|serial| format!(" ({serial})"));
    format!("{}: {}{}", dimm.slot(), dimm.kind(), serial.unwrap_or_default())
}

fn nic(Nic { name, mac, neighbour }: &Nic) -> String {
    let Some(neighbour) = neighbour else { return format!("{mac} {name}") };
    let vlan = neighbour.vlan.map(|id| format!(", VLAN {id}"));
    format!("{mac} {name} to {neighbour}{}", vlan.unwrap_or_default())
}
