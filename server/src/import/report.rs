//! What an import did, read from the hosts as they were and as they are. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lariat_import::{Listing, Machine, Remark};
use lariat_model::{
    import::{ImportReply, Imported, Outcome},
    inventory::Bmc,
    lifecycle::HostState,
    text,
};

use crate::{
    inventory,
    store::{Catalog, Declared, HostRow},
};

const MOST_NOTES: usize = 500;

pub(super) fn report(
    catalog: &Catalog,
    before: &[HostRow],
    after: &[HostRow],
    listing: &Listing,
    mut remarks: Vec<Remark>,
) -> ImportReply {
    let by_id: HashMap<_, _> = before.iter().map(|host| (host.id, host)).collect();
    let by_name: HashMap<_, _> = after.iter().map(|host| (&host.declared.name, host)).collect();
    let listed = listing.machines.iter().filter_map(|machine| {
        let new = *by_name.get(&machine.name.value)?;
        Some((machine, by_id.get(&new.id).copied(), new))
    });
    let listed: Vec<_> = listed.collect();
    let hosts: Vec<_> =
        listed.iter().map(|&(machine, old, new)| imported(machine, old, new)).collect();

    let mut notes = about_many(catalog, &listed);
    let stays: BTreeSet<_> = after.iter().map(|host| host.id).collect();
    notes.extend(before.iter().filter(|host| !stays.contains(&host.id)).map(|host| {
        format!(
            "the discovered machine {} is dropped, as a host takes its name or MAC",
            host.declared.name
        )
    }));
    remarks.extend(listing.notes.iter().cloned());
    remarks.sort();
    notes.extend(remarks.iter().map(Remark::to_string));
    if notes.len() > MOST_NOTES {
        let more = notes.drain(MOST_NOTES..).count();
        notes.push(format!("and {more} more"));
    }
    let Listing { format, sheet, ignored, .. } = listing;
    let (target, sheet, ignored) = (inventory::etag(&hosts), sheet.clone(), ignored.clone());
    ImportReply {
        format: *format,
        sheet,
        hosts,
        ignored,
        notes,
        target: target.trim_matches('"').into(),
    }
}

fn imported(machine: &Machine, old: Option<&HostRow>, new: &HostRow) -> Imported {
    let Declared { name, spec, bmc_url, addresses, .. } = &new.declared;
    let was = old.map(|old| old.declared.name.clone()).filter(|was| was != name);
    let known = old.filter(|old| old.discovered.is_none()).map(|old| &old.declared);
    let outcome = match known {
        None => Outcome::Added,
        Some(_) if was.is_some() => Outcome::Renamed,
        Some(known) if *known != new.declared => Outcome::Changed,
        Some(_) => Outcome::Unchanged,
    };
    Imported {
        name: name.clone(),
        place: machine.name.place.whole().to_string(),
        outcome,
        was,
        changes: known.map(|known| changes(known, &new.declared)).unwrap_or_default(),
        group: spec.group.clone(),
        macs: spec.macs.clone(),
        addresses: addresses.values().copied().collect(),
        bmc_url: *bmc_url,
        disk: spec.disk.as_ref().map(ToString::to_string),
        installed: new.ever_installed || new.state() == HostState::Built,
    }
}

fn changes(old: &Declared, new: &Declared) -> Vec<String> {
    let shown = |host: &Declared| {
        let Bmc { mac, username, .. } = host.spec.bmc.clone().unwrap_or_default();
        [
            ("group", host.spec.group.to_string()),
            ("MACs", text::list(&host.spec.macs)),
            ("addresses", text::list(host.addresses.values())),
            ("BMC", text::list(host.bmc_url)),
            ("BMC MAC", text::list(mac)),
            ("BMC username", text::list(username)),
            ("disk", text::list(&host.spec.disk)),
        ]
    };
    let differing = shown(old).into_iter().zip(shown(new)).filter(|(old, new)| old != new);
    let mut changes: Vec<String> = differing
        .map(|((key, old), (_, new))| match old.is_empty() {
            true => format!("{key}: {new}"),
            false => format!("{key}: {old} to {new}"),
        })
        .collect();
    let flags = [
        (old.bmc_password != new.bmc_password, "a new BMC password"),
        (old.spec.installed != new.spec.installed, "now installed"),
        (old.spec.protected != new.spec.protected, "now protected"),
    ];
    changes.extend(flags.into_iter().filter(|(differs, _)| *differs).map(|(_, what)| what.into()));
    changes
}

/// What would be said of every row is said once, with a count.
fn about_many(catalog: &Catalog, listed: &[(&Machine, Option<&HostRow>, &HostRow)]) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for &(machine, old, new) in listed {
        let is_new = old.is_none_or(|old| old.discovered.is_some());
        let Declared { spec, .. } = &new.declared;
        let mut count = |note| *counts.entry(note).or_default() += 1;
        if is_new && machine.installed.is_none() && spec.installed {
            count(
                "taken to be installed, as the file does not say; for blank machines, give `--new`"
                    .into(),
            );
        }
        if let Some(theirs) =
            machine.domain.as_ref().filter(|&it| Some(it) != catalog.domain.as_ref())
        {
            let ours = catalog.domain.as_ref().map_or("not set".into(), ToString::to_string);
            count(format!("named without {theirs}, as the inventory's `domain` is {ours}"));
        }
        let lacks_login = spec.bmc.is_some() && !new.has_bmc_login();
        let is_as_before = old.is_some_and(|old| old.declared == new.declared);
        if lacks_login && !is_as_before && catalog.effective(spec).bmc_setup.is_none() {
            count(
                "without a login for the BMC: set `bmc.username` and `bmc.password` before a build"
                    .into(),
            );
        }
    }
    let note =
        |(note, count)| format!("{count} host{} {note}", if count == 1 { " is" } else { "s are" });
    counts.into_iter().map(note).collect()
}
