//! What the command line prints about a host. The lab declares these types itself, so that a
//! change to the product's JSON fails a test as it would fail a user's script.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Host {
    pub state: String,
    pub power: Option<String>,
    /// By the name of the subnet.
    pub addresses: BTreeMap<String, IpAddr>,
    pub lifecycle_stage: Option<String>,
    pub last_seen: Option<String>,
    pub last_seen_from: Option<IpAddr>,
    /// The latest one.
    pub build: Option<Build>,
}

#[derive(Debug, Deserialize)]
pub struct Build {
    pub step: String,
    pub outcome: Option<String>,
    pub attempts: u32,
    pub first_check_in: Option<String>,
    pub failure: Option<Failure>,
}

#[derive(Debug, Deserialize)]
pub struct Failure {
    pub step: String,
    pub cause: String,
    pub remedy: String,
    /// The installer's last lines.
    pub log: Option<String>,
}

/// An entry of a host's timeline.
#[derive(Debug, Deserialize)]
pub struct Event {
    pub at: String,
    pub kind: String,
    pub message: String,
}

/// Why its latest build has come no further.
#[derive(Debug, Deserialize)]
pub struct Explanation {
    pub missing: Option<String>,
    /// The likeliest first.
    pub causes: Vec<LikelyCause>,
}

#[derive(Debug, Deserialize)]
pub struct LikelyCause {
    pub cause: String,
    pub evidence: Vec<String>,
}
