//! A saved reply of Foreman's `GET /api/v2/hosts`, its `results` alone, or one host of it.

use std::collections::BTreeMap;

use lariat_model::import::Format;
use serde_json::value::RawValue;

use crate::{
    At, Listing, Machine, Place, Unreadable,
    values::{self, quoted},
};

/// Of Foreman's sixty fields, those that an operator may expect to come along.
const MISSED: [&str; 6] =
    ["hostgroup_title", "operatingsystem_name", "comment", "parameters", "interfaces", "disk"];
const WHAT: &str = "save the reply of Foreman's /api/v2/hosts?per_page=all";

/// Values stay unparsed, since most are not read.
type Object<'a> = BTreeMap<String, &'a RawValue>;

/// A table's title may begin with a bracket too.
pub(crate) fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let inner = text.strip_prefix('[').map(str::trim_start);
    // With something before it, the reader says that it is not JSON, and where.
    let is_wrapped = text.contains("\"results\":") && text.contains("\"subtotal\":");
    is_wrapped || text.starts_with('{') || inner.is_some_and(|inner| inner.starts_with(['{', ']']))
}

pub(crate) fn read(text: &str) -> Result<Listing, Unreadable> {
    let whole: &RawValue = serde_json::from_str(text)
        .map_err(|error| format!("the file is not JSON ({error}): {WHAT}"))?;
    let reply: Object<'_> = serde_json::from_str(whole.get()).unwrap_or_default();
    let hosts: Vec<&RawValue> = match reply.get("results") {
        None if reply.contains_key("name") => vec![whole],
        None if reply.contains_key("error") => {
            return Err(format!("this is Foreman's refusal: check the login, and {WHAT}"));
        }
        results => serde_json::from_str(results.unwrap_or(&whole).get())
            .map_err(|_| format!("the JSON has no list of `results`: {WHAT}"))?,
    };

    let mut listing = Listing::new(Format::Foreman);
    for (index, host) in hosts.iter().enumerate() {
        let place = Place::entry(index + 1);
        let fields = serde_json::from_str(host.get()).map_err(|_| "it is not a host");
        if let Some(At { value: fields, place }) = listing.take(&place, fields) {
            Entry { fields, place, listing: &mut listing }.read();
        }
        listing.check_size()?;
    }
    let matches = reply.get("subtotal").and_then(|count| count.get().parse::<usize>().ok());
    if let Some(matches) = matches.filter(|&matches| matches > hosts.len()) {
        listing.notes.push(Place::entry(hosts.len()).remark(format!(
            "the reply ends here, and Foreman has {matches} hosts: for the rest, {WHAT}"
        )));
    }
    Ok(listing)
}

struct Entry<'a> {
    fields: Object<'a>,
    place: Place,
    listing: &'a mut Listing,
}

impl Entry<'_> {
    fn read(mut self) {
        if !self.has("name") {
            return self
                .listing
                .faults
                .push(self.place.remark(format!("it has no `name`: {WHAT}")));
        }
        // Foreman makes a host of whatever sends it a report.
        if !self.has("mac") {
            let name = quoted(self.fields["name"].get().trim_matches('"'));
            let note = format!("{name} is left out, as it has no `mac`");
            return self.listing.notes.push(self.place.remark(note));
        }
        for field in MISSED {
            if self.has(field) {
                self.listing.ignore(field);
            }
        }
        let name = self.take("name", values::host_name);
        let macs = self.take("mac", values::mac).into_iter().collect();
        let addresses = ["ip", "ip6"].map(|field| self.take(field, values::address));
        let addresses = addresses.into_iter().flatten().collect();
        // "Service processor" is Foreman's older word for the BMC.
        let (bmc, bmc_mac) =
            (self.take("sp_ip", values::bmc_address), self.take("sp_mac", values::mac));
        // A machine that Foreman did not install has no `installed_at`, and may well be running.
        // Only one that waits for its first build is known not to.
        let has_run = ["installed_at", "last_report", "last_compile"].iter().any(|it| self.has(it));
        let is_building = self.fields.get("build").is_some_and(|build| build.get() == "true");
        let installed = (has_run || is_building).then_some(has_run);
        let machine =
            |name| Machine { macs, addresses, bmc, bmc_mac, installed, ..Machine::new(name) };
        self.listing.machines.extend(name.map(machine));
    }

    fn has(&self, field: &str) -> bool {
        self.fields.get(field).is_some_and(|value| !["null", "\"\"", "[]"].contains(&value.get()))
    }

    fn take<T>(&mut self, field: &str, parse: fn(&str) -> Result<T, String>) -> Option<At<T>> {
        let value = self.fields.get(field).filter(|_| self.has(field))?;
        let text = serde_json::from_str::<String>(value.get());
        let parsed =
            text.map_err(|_| format!("it is not text: {WHAT}")).and_then(|it| parse(it.trim()));
        self.listing.take(&self.place.within(format!("`{field}`")), parsed)
    }
}
