//! The disk's UEFI boot entry, which coreos-installer does not make and flatcar-install would
//! put first.

use std::env::consts::ARCH;

use anyhow::{Context, Result};

use super::written::Partition;
use crate::{family::Family, program};

const SYSTEM_PARTITION: &str = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b";

/// Makes the entry and boots from it next. Gives its number.
pub(super) async fn boot_next_from(
    family: Family,
    device: &str,
    partitions: &[Partition],
) -> Result<String> {
    let loader =
        family.uefi_loader(ARCH).with_context(|| format!("no loader is known for {ARCH}"))?;
    let esp = (partitions.iter().find(|partition| partition.type_uuid == SYSTEM_PARTITION))
        .context("the disk has no EFI system partition")?;

    let before = Menu::read().await?;
    let kept = before.entry_for(&esp.uuid, loader);
    // Before the new one is made, in case the firmware's store is full.
    for stale in before.ours().filter(|entry| Some(&entry.number) != kept) {
        efibootmgr(&["--bootnum", &stale.number, "--delete-bootnum"]).await?;
    }
    if kept.is_none() {
        // `--create` would also put it first in BootOrder.
        let place = ["--create-only", "--disk", device, "--part", &esp.number];
        efibootmgr(&[&place[..], &["--label", family.uefi_label(), "--loader", loader]].concat())
            .await?;
    }

    let after = Menu::read().await?;
    let number = after.entry_for(&esp.uuid, loader).context("the firmware dropped the entry")?;
    efibootmgr(&["--bootnext", number]).await?;
    let order = before.order_with(number);
    if order != after.order {
        efibootmgr(&["--bootorder", &order.join(",")]).await?;
    }
    Ok(number.clone())
}

async fn efibootmgr(args: &[&str]) -> Result<String> {
    program::output("efibootmgr", args).await
}

#[derive(Debug)]
struct Menu {
    order: Vec<String>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    number: String,
    active: bool,
    label: String,
    /// The device path, in lower case: some firmware rewrites it in capitals.
    path: String,
}

impl Menu {
    async fn read() -> Result<Self> {
        Ok(Self::parse(&efibootmgr(&["--verbose"]).await?))
    }

    fn parse(listing: &str) -> Self {
        let order = listing.lines().find_map(|line| line.strip_prefix("BootOrder:"));
        Self {
            order: order
                .iter()
                .flat_map(|list| list.trim().split(','))
                .filter_map(number)
                .collect(),
            entries: listing.lines().filter_map(Entry::parse).collect(),
        }
    }

    fn ours(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_ours())
    }

    fn entry_for(&self, partition_uuid: &str, loader: &str) -> Option<&String> {
        let names = |entry: &Entry, part: &str| entry.path.contains(&part.to_lowercase());
        let fits = |entry: &&Entry| names(entry, partition_uuid) && names(entry, loader);
        self.ours().filter(fits).find(|entry| entry.active).map(|entry| &entry.number)
    }

    /// BootOrder with `number` where the last install's entry was. Failing that it goes ahead of
    /// the other disks, but behind the network entries that were ahead of those.
    fn order_with(&self, number: &str) -> Vec<String> {
        let is = |test: fn(&Entry) -> bool| {
            move |number: &String| self.entries.iter().any(|it| it.number == *number && test(it))
        };
        let ours = is(Entry::is_ours);
        // A number in BootOrder need not have an entry, and the new one may have taken it.
        let mut order: Vec<String> =
            self.order.iter().filter(|it| *it != number || ours(it)).cloned().collect();
        let place = order.iter().position(ours).unwrap_or_else(|| {
            let disk = order.iter().position(is(Entry::is_disk));
            let ahead = &order[..disk.unwrap_or(order.len())];
            let network = ahead.iter().rposition(is(Entry::is_network));
            network.map(|last| last + 1).or(disk).unwrap_or(0)
        });
        order.retain(|it| !ours(it));
        order.insert(place, number.into());
        order
    }
}

fn number(text: &str) -> Option<String> {
    (text.len() == 4 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.into())
}

impl Entry {
    /// `Boot0003* LABEL`, a tab, and the device path.
    fn parse(line: &str) -> Option<Self> {
        let (digits, rest) = line.strip_prefix("Boot")?.split_at_checked(4)?;
        let (label, path) = rest.split_once('\t').unwrap_or((rest, ""));
        Some(Self {
            number: number(digits)?,
            active: label.starts_with('*'),
            label: label.trim_start_matches('*').trim().into(),
            path: path.to_lowercase(),
        })
    }

    /// No other entry is ever changed or deleted. The last install may have been of either family.
    fn is_ours(&self) -> bool {
        Family::ALL.iter().any(|family| self.label == family.uefi_label())
    }

    fn is_disk(&self) -> bool {
        self.active && self.path.split('/').any(|node| node.starts_with("hd("))
    }

    /// Dell's entries have a vendor's path, so that only the label tells.
    fn is_network(&self) -> bool {
        let label = self.label.to_lowercase();
        let by_path = ["mac(", "uri(", "bbs(network"].iter().any(|node| self.path.contains(node));
        let by_label = ["pxe", "http", "network"].iter().any(|word| label.contains(word));
        self.active && (by_path || by_label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABEL: &str = "Fedora CoreOS (Lariat)";
    const UUID: &str = "0b5e7c1a-3f42-4d6b-9a10-52c8e1d7f903";
    const SHIM: &str = r"\EFI\fedora\shimx64.efi";

    /// efibootmgr 17 wraps the loader in `File()`; 18 does not, and adds lines of bytes.
    fn menus(order: &str, label: &str) -> [Menu; 2] {
        let disk = format!("HD(2,GPT,{UUID},0x1000,0x3f800)");
        let old = format!("{disk}/File({})", SHIM.to_uppercase());
        let new = format!("{disk}/{SHIM}\n      dp: 04 01 2a 00 02 00 / 7f ff 04 00");
        [old, new].map(|path| {
            Menu::parse(&format!(
                "BootCurrent: 0001\nBootNext: 0002\nTimeout: 0 seconds\nBootOrder: {order}\n\
                 Boot0001* UEFI PXEv4\tPciRoot(0x0)/Pci(0x3,0x0)/MAC(525400000001,1)/IPv4(0.0.0.0)\n\
                 Boot0002* PXE Device 1: Embedded NIC 1\tVenHw(3a191845-5f86-4e78-8fce-c4cff59f9daa)\n\
                 Boot0003* EFI Internal Shell\tFvVol(7cb8bdc9)/FvFile(7c04a583)\n\
                 Boot0004  off\tHD(1,GPT,11111111,0x800,0x1000)/File(\\a.efi)\n\
                 Boot000A* {label}\t{path}\n"
            ))
        })
    }

    #[test]
    fn a_reinstall_finds_its_own_entry_and_no_other() {
        for menu in menus("0001,000A", LABEL) {
            assert_eq!(menu.entries.len(), 5);
            assert_eq!(menu.entry_for(UUID, SHIM).unwrap(), "000A");
            assert_eq!(menu.entry_for("22222222", SHIM), None);
        }
        for menu in menus("0001,000A", "Fedora") {
            assert_eq!((menu.entry_for(UUID, SHIM), menu.ours().count()), (None, 0));
        }
    }

    #[test]
    fn the_operators_boot_order_is_kept() {
        for (label, before, after) in [
            ("ubuntu", "0001,0002,000A,0003", "0001,0002,0005,000A,0003"),
            ("ubuntu", "000A,0001", "0005,000A,0001"),
            ("ubuntu", "0004,0001,0003", "0004,0001,0005,0003"),
            ("ubuntu", "0005,0001", "0001,0005"),
            ("ubuntu", "0003", "0005,0003"),
            ("ubuntu", "", "0005"),
            ("Flatcar (Lariat)", "0001,0003,000A", "0001,0003,0005"),
            (LABEL, "0001,0003,000A,0002", "0001,0003,0005,0002"),
        ] {
            for menu in menus(before, label) {
                assert_eq!(menu.order_with("0005").join(","), after);
            }
        }
    }
}
