//! Importing hosts from a spreadsheet, or from another tool's list.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HostName, Mac, Name, Size, inventory::BmcUrl, words};

/// Room for Foreman's reply about 10,000 hosts.
pub const LARGEST_FILE: usize = 32_000_000;

pub fn too_large() -> String {
    format!("a file to import may have {} at most: split it", Size(LARGEST_FILE as u64))
}

words! {
    Format { Csv = "csv", Xlsx = "xlsx", Foreman = "foreman", Dhcpd = "dhcpd", Dnsmasq = "dnsmasq" }
}

/// The query of `POST /v1/import`, whose body is the file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportRequest {
    /// For the new hosts whose group the file does not give.
    pub group: Name,
    /// By default, as the content suggests.
    pub format: Option<Format>,
    /// By default, the one sheet that lists hosts.
    pub sheet: Option<String>,
    /// The machines are not installed, where the file does not say.
    #[serde(default)]
    pub new: bool,
    /// A known machine under another name is renamed, and not refused.
    #[serde(default)]
    pub rename: bool,
    #[serde(default)]
    pub dry_run: bool,
    /// Of the preview that someone confirmed. If the outcome would differ, nothing is imported.
    pub target: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImportReply {
    pub format: Format,
    pub sheet: Option<String>,
    /// In the file's order.
    pub hosts: Vec<Imported>,
    /// The columns, fields or statements that were not read.
    pub ignored: Vec<String>,
    /// What was left out or taken for granted.
    pub notes: Vec<String>,
    /// See [`ImportRequest::target`].
    pub target: String,
}

/// A host as it is after the import.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub name: HostName,
    /// Such as `row 7`.
    pub place: String,
    pub outcome: Outcome,
    /// The name before a rename.
    pub was: Option<HostName>,
    /// What differs of a host that was known, in words.
    pub changes: Vec<String>,
    pub group: Name,
    pub macs: Vec<Mac>,
    pub addresses: Vec<IpAddr>,
    pub bmc_url: Option<BmcUrl>,
    /// The selector of the disk that a build would write.
    pub disk: Option<String>,
    /// To install it will take `erase`.
    pub installed: bool,
}

words! {
    Outcome { Added = "added", Changed = "changed", Renamed = "renamed", Unchanged = "unchanged" }
}

impl ImportReply {
    pub fn changed_hosts(&self) -> impl Iterator<Item = &Imported> {
        self.hosts.iter().filter(|host| host.outcome != Outcome::Unchanged)
    }

    /// `2 added, 1 unchanged`
    pub fn summary(&self) -> String {
        crate::text::list(Outcome::ALL.iter().filter_map(|&outcome| {
            let count = self.hosts.iter().filter(|host| host.outcome == outcome).count();
            (count > 0).then(|| format!("{count} {outcome}"))
        }))
    }
}
