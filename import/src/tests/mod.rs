//! Files as they are saved, and what is read of them.

mod others;
mod properties;
mod tables;
mod workbooks;

use lariat_model::text;

use crate::{Listing, Machine, read};

#[track_caller]
fn listing(file: impl AsRef<[u8]>) -> Listing {
    read(file.as_ref(), None, None).unwrap()
}

/// `NAME MACS ADDRESSES`, and what else it has.
fn describe(machine: &Machine) -> String {
    let mut words = vec![machine.name.value.to_string()];
    words.extend(machine.macs.iter().map(|mac| mac.value.to_string()));
    words.extend(machine.addresses.iter().map(|address| address.value.to_string()));
    words.extend(machine.group.iter().map(|group| format!("group={}", group.value)));
    words.extend(machine.bmc.iter().map(|bmc| format!("bmc={}", bmc.value.ip())));
    words.extend(machine.bmc_mac.iter().map(|mac| format!("bmc={}", mac.value)));
    words.extend(machine.bmc_username.iter().map(|name| format!("user={}", name.value)));
    words.extend(machine.installed.map(|installed| format!("installed={installed}")));
    words.join(" ")
}

/// Of a file that has no fault.
#[track_caller]
fn machines(file: impl AsRef<[u8]>) -> Vec<String> {
    let listing = listing(file);
    assert_eq!(text::list(&listing.faults), "");
    listing.machines.iter().map(describe).collect()
}

/// Its faults, or why it cannot be read, must have each phrase.
#[track_caller]
fn refused(file: impl AsRef<[u8]>, phrases: &[&str]) {
    let why = read(file.as_ref(), None, None).map_or_else(|why| why, |it| text::list(it.faults));
    says(why, phrases);
}

#[track_caller]
fn says(text: String, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is missing from: {text}");
    }
}
