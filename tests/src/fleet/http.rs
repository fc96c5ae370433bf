//! Plain HTTP, as iPXE, curl and Ignition use it. What each does about a failure is its own affair.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;
use std::{error, fmt};

use anyhow::Result;
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use tokio::time::timeout;

use super::hold::Lost;

#[derive(Debug)]
pub(super) enum Failure {
    Unanswered(String),
    Status(StatusCode),
    /// In the middle of the body.
    Cut,
}

/// Each request has a connection of its own, from the machine's address.
pub(super) fn client(own: Ipv4Addr) -> ClientBuilder {
    Client::builder().local_address(IpAddr::V4(own)).no_proxy().pool_max_idle_per_host(0)
}

pub(super) fn plain_client(own: Ipv4Addr, connect_timeout: Duration) -> Result<Client> {
    // It would otherwise read the system's CAs, for each machine.
    Ok(client(own).tls_certs_only([]).connect_timeout(connect_timeout).build()?)
}

/// `patience` is for the head of the answer.
pub(super) async fn fetch(request: RequestBuilder, patience: Duration) -> Result<Vec<u8>, Failure> {
    let reply = timeout(patience, request.send()).await.map_err(unanswered)?.map_err(unanswered)?;
    if !reply.status().is_success() {
        return Err(Failure::Status(reply.status()));
    }
    reply.bytes().await.map(Vec::from).map_err(|_| Failure::Cut)
}

fn unanswered(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Unanswered(error.into().root_cause().to_string())
}

impl From<Lost> for Failure {
    fn from(lost: Lost) -> Self {
        unanswered(lost)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unanswered(why) => write!(out, "no answer: {why}"),
            Self::Status(status) => write!(out, "{status}"),
            Self::Cut => write!(out, "the download was cut off"),
        }
    }
}

impl error::Error for Failure {}
