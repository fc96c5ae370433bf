//! What the API says of the servers that share a database.

use std::net::IpAddr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServerView {
    /// It lasts as long as the server's data folder.
    pub id: String,
    /// Its machine's host name.
    pub name: String,
    pub state: ServerState,
    /// It is the one that gave this answer.
    pub this: bool,
    pub version: String,
    /// Those that machines and the other servers are told to use.
    pub advertised: Vec<IpAddr>,
    pub http_port: u16,
    pub https_port: u16,
    /// Where it runs DHCP, TFTP and DNS.
    pub interfaces: Vec<String>,
    /// How many files of images, artifacts and agents a live server has, and this one has not.
    pub files_lacking: u64,
    #[schemars(with = "crate::Time")]
    pub started_at: Timestamp,
    #[schemars(with = "crate::Time")]
    pub seen_at: Timestamp,
}

words! {
    ServerState {
        Live = "live",
        /// It has crashed, or cannot reach the database.
        Silent = "silent",
        Stopped = "stopped",
    }
}
