//! Power and boot control over Redfish (DMTF DSP0266).
//!
//! As over IPMI, an acknowledgement does not mean that a command ran, nor silence that it did not.
//! So the state is read before and after, and a command is never repeated blindly.

mod boot;
mod client;
mod error;
mod power;
mod reply;
mod tls;

use std::net::SocketAddr;

use client::Client;
pub(crate) use error::Error;
use lariat_ipmi::Timing;
use lariat_model::{
    inventory::{Fingerprint, SystemId},
    text,
};
use reqwest::StatusCode;
use secrecy::SecretString;
use serde_json::Value;
pub(crate) use tls::Authorities;

/// How many of a BMC's systems an error names.
const MOST_LISTED: usize = 32;

pub(crate) struct Login {
    pub(crate) address: SocketAddr,
    /// None for the BMC's only one.
    pub(crate) system: Option<SystemId>,
    pub(crate) fingerprint: Option<Fingerprint>,
    pub(crate) username: String,
    pub(crate) password: SecretString,
}

/// A login to one of a BMC's systems.
pub(crate) struct Session {
    pub(crate) address: SocketAddr,
    client: Client,
    timing: Timing,
    path: String,
    /// As it was at the login, for what does not change: its UUID and its actions.
    system: Value,
}

impl Session {
    pub(crate) async fn open(
        login: &Login,
        authorities: &Authorities,
        timing: Timing,
    ) -> Result<Self, Error> {
        // A task of its own, so that a session which is granted after the caller has gone is closed.
        let client = tokio::spawn(Client::new(login, authorities, timing)?.log_in()).await;
        let client = client.map_err(|error| Error::Unreachable(error.to_string()))??;
        match find_system(&client, login).await {
            Ok((path, system)) => Ok(Self { address: login.address, client, timing, path, system }),
            Err(error) => {
                client.log_out().await;
                Err(error)
            }
        }
    }

    pub(crate) async fn close(self) {
        self.client.log_out().await;
    }

    /// In lower case and with its dashes, or None if the BMC gives none.
    pub(crate) fn uuid(&self) -> Option<String> {
        let uuid = self.system["UUID"].as_str()?.trim().to_ascii_lowercase();
        let is_uuid =
            uuid.len() == 36 && uuid.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit());
        is_uuid.then_some(uuid)
    }
}

async fn find_system(client: &Client, login: &Login) -> Result<(String, Value), Error> {
    let urls = |paths: &[String]| {
        let url = |path: &String| format!("redfish://{}{}", login.address, text::line(path, 100));
        text::list(paths.iter().take(MOST_LISTED).map(url))
    };
    let path = match login.system {
        Some(system) => system.to_string(),
        None => match systems(client).await? {
            (paths, 1) => paths.concat(),
            (paths, count) => return Err(Error::SeveralSystems { count, urls: urls(&paths) }),
        },
    };
    match client.get(&path).await {
        Ok(reply) => Ok((path, reply.body)),
        Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) if login.system.is_some() => {
            Err(Error::NoSuchSystem { wanted: path, urls: urls(&systems(client).await?.0) })
        }
        Err(error) => Err(error),
    }
}

/// The paths on the collection's first page, at least one, and how many systems there are in all.
async fn systems(client: &Client) -> Result<(Vec<String>, usize), Error> {
    let page = client.get("/redfish/v1/Systems").await?.body;
    let members = page["Members"].as_array().map_or(&[][..], Vec::as_slice);
    let paths: Vec<String> =
        members.iter().filter_map(|member| Some(member["@odata.id"].as_str()?.into())).collect();
    if paths.is_empty() {
        return Err(Error::Malformed("an empty list of systems".into()));
    }
    let at_least = members.len() + usize::from(page["Members@odata.nextLink"].is_string());
    let counted = page["Members@odata.count"].as_u64().and_then(|count| count.try_into().ok());
    Ok((paths, at_least.max(counted.unwrap_or(0))))
}

/// The first of `wanted` that is among the `allowed` values. A BMC that lists none may take any.
fn choose(wanted: &[&'static str], allowed: &Value) -> Result<&'static str, Error> {
    let allowed: Vec<&str> =
        allowed.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let chosen = wanted.iter().find(|value| allowed.is_empty() || allowed.contains(value));
    chosen.copied().ok_or_else(|| Error::Unsupported {
        wanted: wanted.join(" or "),
        offered: text::line(&text::list(allowed), 200),
    })
}
