//! Reads the lists of machines that operators already keep, and writes one. No I/O.
//!
//! Internal to the `lariat` binary. Nothing here knows the inventory: a [`Listing`] is what the
//! file says and where it says it, for the server to merge.

mod cell;
mod columns;
mod delimited;
mod dhcpd;
mod dnsmasq;
mod encoding;
mod export;
mod foreman;
mod formula;
mod listing;
mod reservations;
mod table;
mod values;
mod workbook;

#[cfg(test)]
mod tests;

pub use export::to_csv;
use lariat_model::import::{self, Format};
pub use listing::{At, BmcAddress, Listing, Machine, Place, Remark};

/// Why a file cannot be read at all, and what to do.
pub type Unreadable = String;

const ZIP: &[u8] = b"PK\x03\x04";
/// Excel 97's container, which also wraps a workbook that has a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// What is wrong with single machines is in [`Listing::faults`], so that all is told at once.
pub fn read(
    file: &[u8],
    format: Option<Format>,
    sheet: Option<&str>,
) -> Result<Listing, Unreadable> {
    if file.len() > import::LARGEST_FILE {
        return Err(import::too_large());
    }
    if file.starts_with(COMPOUND_FILE) {
        return Err("this is an .xls workbook, or one with a password: save it as .xlsx without \
                    one, or as CSV"
            .into());
    }
    if format.map_or(file.starts_with(ZIP), |format| format == Format::Xlsx) {
        return workbook::read(file, sheet)?.finished();
    }
    if sheet.is_some() {
        return Err("only an .xlsx workbook has sheets: name none".into());
    }
    let decoded = encoding::decode(file)?;
    let text = decoded.text.as_str();
    match format.unwrap_or_else(|| guess_format(&decoded)) {
        Format::Foreman => foreman::read(text),
        Format::Dhcpd => dhcpd::read(text),
        Format::Dnsmasq => dnsmasq::read(text, format.is_some()),
        Format::Csv | Format::Xlsx => delimited::read(&decoded),
    }?
    .finished()
}

/// By content, since `dhcpd.conf.bak` and `export.txt` say nothing.
fn guess_format(decoded: &encoding::Decoded) -> Format {
    let text = decoded.text.as_str();
    // A table's notes may quote a DHCP server's lines.
    let is_table =
        || delimited::read(decoded).is_ok_and(|it| it.faults.is_empty() && !it.machines.is_empty());
    match () {
        () if foreman::is_json(text) => Format::Foreman,
        () if dnsmasq::has_hosts(text) && !is_table() => Format::Dnsmasq,
        () if dhcpd::has_hosts(text) && !is_table() => Format::Dhcpd,
        () => Format::Csv,
    }
}
