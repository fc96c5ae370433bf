//! Hosts as CSV, under the headings that an import reads.

use lariat_model::{api::HostView, lifecycle::HostState};

use crate::formula;

/// The last two are for people: an import ignores them.
const HEADINGS: [&str; 12] = [
    "name",
    "group",
    "macs",
    "addresses",
    "bmc_url",
    "bmc_mac",
    "bmc_username",
    "disk_serial",
    "installed",
    "protected",
    "state",
    "power",
];

/// It has no password, and no `params`, which may hold one.
pub fn to_csv(hosts: &[HostView]) -> String {
    let write = || {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(HEADINGS).ok()?;
        for host in hosts {
            writer.write_record(row(host).map(|cell| formula::guard(&cell))).ok()?;
        }
        String::from_utf8(writer.into_inner().ok()?).ok()
    };
    write().expect("rows of one length and of text can be written to memory")
}

fn row(HostView { name, declared, status }: &HostView) -> [String; HEADINGS.len()] {
    let bmc = declared.bmc.as_ref();
    // A role that writes another disk needs `erase` too, on a machine that never ran.
    let has_run = status.needs_erase && status.config.other_disks.is_empty();
    let yes_or_no = |yes| String::from(if yes { "yes" } else { "no" });
    [
        name.to_string(),
        declared.group.to_string(),
        spaced(&declared.macs),
        spaced(status.addresses.values()),
        spaced(status.bmc_url),
        spaced(bmc.and_then(|bmc| bmc.mac)),
        spaced(bmc.and_then(|bmc| bmc.username.as_ref())),
        spaced(declared.disk.as_ref().and_then(|disk| disk.serial.as_ref())),
        yes_or_no(declared.installed || has_run || status.state == HostState::Built),
        yes_or_no(declared.protected),
        status.state.to_string(),
        status.power.to_string(),
    ]
}

fn spaced<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}
