//! Gathers all that is wrong with an import, and finds the row for what the planner says of a host.

use std::collections::{BTreeSet, HashMap};

use lariat_import::{Listing, Machine, Place, Remark};
use lariat_model::HostName;

use crate::{Error, Result};

const MOST_SHOWN: usize = 500;

pub(super) struct Faults<'a> {
    machines: HashMap<&'a str, &'a Machine>,
    placed: BTreeSet<Remark>,
    /// About no host of the file.
    others: BTreeSet<String>,
    /// The planner found clashes, and nothing else is wrong.
    only_clashes: bool,
    /// The planner has cut its latest list short.
    has_more: bool,
}

impl<'a> Faults<'a> {
    pub(super) fn new(listing: &'a Listing, of_merging: Vec<Remark>) -> Self {
        let placed: BTreeSet<_> = listing.faults.iter().cloned().chain(of_merging).collect();
        let machines = listing.machines.iter().map(|it| (it.name.value.as_str(), it)).collect();
        let only_clashes = placed.is_empty();
        Self { machines, placed, others: BTreeSet::new(), only_clashes, has_more: false }
    }

    /// Gives the hosts that it is about. Any other error than a refusal is passed on.
    pub(super) fn add_planners(&mut self, refusal: Error) -> Result<BTreeSet<&'a HostName>> {
        self.only_clashes &= matches!(refusal, Error::Conflict(_));
        let (Error::Invalid(lines) | Error::Conflict(lines)) = refusal else { return Err(refusal) };
        let mut blamed = BTreeSet::new();
        self.has_more = false;
        for line in lines.lines() {
            // `host A: … host B's` is about B, if A is not in the file.
            let named =
                words(line).zip(words(line).skip(1)).filter(|(before, _)| *before == "host");
            match named.filter_map(|(_, name)| self.machines.get(name)).next() {
                Some(machine) => {
                    blamed.insert(&machine.name.value);
                    self.placed.insert(place(machine, line).remark(line));
                }
                None if line.starts_with("and ") => self.has_more = true,
                None => _ = self.others.insert(line.into()),
            }
        }
        Ok(blamed)
    }

    /// The planner has nothing against the hosts that are left.
    pub(super) fn planner_is_done(&mut self) {
        self.has_more = false;
    }

    pub(super) fn into_result(self) -> Result<()> {
        let count = self.placed.len() + self.others.len();
        let all = self.placed.iter().map(Remark::to_string).chain(self.others);
        let mut lines: Vec<String> = all.take(MOST_SHOWN).collect();
        match count - lines.len() {
            _ if self.has_more => lines.push("and more".into()),
            0 if lines.is_empty() => return Ok(()),
            0 => {}
            more => lines.push(format!("and {more} more")),
        }
        let lines = format!("nothing was imported\n{}", lines.join("\n"));
        Err(if self.only_clashes { Error::Conflict(lines) } else { Error::Invalid(lines) })
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split([' ', '`', '\'', ',', ';', '(', ')']);
    // An IPv6 address may end in two colons.
    words.map(|word| word.strip_suffix(':').filter(|it| !it.ends_with(':')).unwrap_or(word))
}

/// That of the first value or key of the machine's that the line mentions.
fn place<'a>(machine: &'a Machine, line: &str) -> &'a Place {
    let macs = machine.all_macs().map(|mac| (mac.value.to_string(), &mac.place));
    let addresses = machine.addresses.iter().map(|it| (it.value.to_string(), &it.place));
    let bmc = machine.bmc.iter().map(|it| (it.value.ip().to_string(), &it.place));
    let keys = [
        ("macs", machine.macs.first().map(|it| &it.place)),
        ("MACs", machine.macs.first().map(|it| &it.place)),
        ("addresses", machine.addresses.first().map(|it| &it.place)),
        ("BMC", machine.bmc.as_ref().map(|it| &it.place)),
        ("bmc.username", machine.bmc_username.as_ref().map(|it| &it.place)),
        ("bmc.password", machine.bmc_password.as_ref().map(|it| &it.place)),
        ("disk", machine.disk_serial.as_ref().map(|it| &it.place)),
    ];
    let keys = keys.into_iter().filter_map(|(key, place)| Some((key.to_owned(), place?)));
    let places: HashMap<String, &Place> = macs.chain(addresses).chain(bmc).chain(keys).collect();
    let what = line.split_once(": ").map_or(line, |(_, what)| what);
    words(what).find_map(|word| places.get(word).copied()).unwrap_or(&machine.name.place)
}
