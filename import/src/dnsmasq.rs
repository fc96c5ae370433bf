//! dnsmasq's `dhcp-host` lines, whose fields come in any order and are told apart by their look.

use lariat_model::import::Format;

use crate::{Listing, Machine, Place, Unreadable, reservations, values};

const MOST_FIELDS: usize = 64;

pub(crate) fn has_hosts(text: &str) -> bool {
    text.lines().any(|line| host_line(line).is_some())
}

/// A file of `dhcp-hostsfile` has only what follows the `=`. It looks like CSV that has lost its
/// headings, so it is read only when `may_be_bare`.
pub(crate) fn read(text: &str, may_be_bare: bool) -> Result<Listing, Unreadable> {
    let (mut listing, is_bare) = (Listing::new(Format::Dnsmasq), may_be_bare && !has_hosts(text));
    for (index, line) in text.lines().enumerate() {
        let (place, line) = (Place::line(index + 1), uncommented(line).trim());
        let key = line.split('=').next().unwrap_or_default().trim();
        if let Some(fields) = host_line(line).or((is_bare && !line.is_empty()).then_some(line)) {
            read_host(fields, &place, &mut listing);
        } else if ["conf-file", "conf-dir", "dhcp-hostsfile", "dhcp-hostsdir"].contains(&key) {
            let note = format!("`{key}` is not followed: import what it names by itself");
            listing.notes.push(place.remark(note));
        }
        listing.check_size()?;
    }
    reservations::join(&mut listing);
    Ok(listing)
}

fn host_line(line: &str) -> Option<&str> {
    let (key, fields) = line.split_once('=')?;
    (key.trim().trim_start_matches("--") == "dhcp-host").then_some(fields)
}

/// A `#` begins a comment only at the start of a word.
fn uncommented(line: &str) -> &str {
    let begins =
        |&(at, _): &(usize, _)| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    line.match_indices('#').find(begins).map_or(line, |(at, _)| &line[..at])
}

fn read_host(fields: &str, place: &Place, listing: &mut Listing) {
    let fields = fields.split(',').map(|field| field.trim().trim_matches('"'));
    let fields: Vec<&str> = fields.filter(|it| !it.is_empty()).take(MOST_FIELDS + 1).collect();
    if fields.len() > MOST_FIELDS {
        return listing
            .faults
            .push(place.remark(format!("it may have {MOST_FIELDS} fields at most")));
    }
    let (mut macs, mut addresses, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for &field in &fields {
        match field.split_once(':') {
            Some((key @ ("id" | "set" | "tag" | "net"), _)) => listing.ignore(&format!("{key}:")),
            _ if field.starts_with('[') => addresses.push(field),
            Some(_) => macs.push(field),
            None if field.matches('-').count() == 5 && mac(field).is_ok() => macs.push(field),
            None if is_lease_time(field) => listing.ignore("lease time"),
            None if field.chars().all(|c| c.is_ascii_digit() || c == '.') => addresses.push(field),
            None => names.push(field),
        }
    }
    let reason = match () {
        () if names.contains(&"ignore") => Some("it says `ignore`"),
        () if macs.is_empty() => Some("it has no MAC"),
        () if macs.iter().any(|mac| mac.contains('*')) => Some("its MAC is a pattern"),
        () if names.is_empty() && addresses.is_empty() => Some("it has no name and no address"),
        () => None,
    };
    if let Some(reason) = reason {
        return listing.notes.push(place.remark(format!("left out, as {reason}")));
    }

    let name = match names[..] {
        [name] => values::host_name(name),
        [] => Err("it has no host name: add one, after a comma".into()),
        _ => Err("it has more than one host name: keep one".into()),
    };
    let name = listing.take(place, name);
    let macs = macs.into_iter().filter_map(|it| listing.take(place, mac(it))).collect();
    let addresses =
        addresses.into_iter().filter_map(|it| listing.take(place, address(it))).collect();
    listing.machines.extend(name.map(|name| Machine { macs, addresses, ..Machine::new(name) }));
}

fn is_lease_time(field: &str) -> bool {
    let number = field.strip_suffix(['s', 'm', 'h', 'd', 'w', 'S', 'M', 'H', 'D', 'W']);
    field == "infinite" || number.unwrap_or(field).parse::<u32>().is_ok()
}

/// It may have its ARP type before it, which for Ethernet is 1.
fn mac(field: &str) -> Result<lariat_model::Mac, String> {
    let bare = field.strip_prefix("01-").or(field.strip_prefix("1-"));
    values::mac(bare.filter(|_| field.contains(':')).unwrap_or(field))
}

/// `[::56]` is only the host's part, and `[2001:db8::50/126]` is four addresses.
fn address(field: &str) -> Result<std::net::IpAddr, String> {
    if field.starts_with("[::") || field.contains('/') {
        return Err(format!("{} is not one whole address: write that out", values::quoted(field)));
    }
    values::address(field)
}
