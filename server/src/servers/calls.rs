//! Calls between servers, on the HTTPS port. The caller knows the other by the CA, and proves that
//! it has `secret.key` by a token that is good for that one server, and for these routes alone.

use std::{net::SocketAddr, time::Duration};

use lariat_model::hash::sha256;
use reqwest::{Certificate, Client, Response, StatusCode, redirect};

use crate::{App, Error, Result, error::chain, store::servers::ServerRow};

/// Followed by `/DIGEST`, it gives that blob.
pub(crate) const BLOBS: &str = "/servers/v1/blobs";
/// Gives what the doctor compares.
pub(crate) const FILES: &str = "/servers/v1/files";

/// A caller that has shown this server's token.
pub(crate) struct Fellow(());

impl Fellow {
    pub(crate) fn with_token(app: &App, presented: Option<&str>) -> Result<Self> {
        // By their hashes, so that the time taken tells nothing of the token.
        match presented.map(sha256) == Some(sha256(token(app, app.roster.id()))) {
            true => Ok(Self(())),
            false => Err(Error::Unauthenticated("this route is for the other servers".into())),
        }
    }
}

fn token(app: &App, id: &str) -> String {
    app.vault.derive(&format!("calls to server {id}"))
}

/// From the first of its addresses that answers with success. The error says what each did.
pub(crate) async fn get(app: &App, server: &ServerRow, path: &str) -> Result<Response, String> {
    let client = app.roster.client.get_or_init(|| client(app).map_err(|error| chain(&error)));
    let (client, token, mut errors) = (client.clone()?, token(app, &server.id), Vec::new());
    for &address in &server.about.advertised {
        let address = SocketAddr::new(address, server.about.https_port);
        let sent = client.get(format!("https://{address}{path}")).bearer_auth(&token).send().await;
        errors.push(match sent {
            Ok(reply) if reply.status() == StatusCode::OK => return Ok(reply),
            Ok(reply) if reply.status() == StatusCode::UNAUTHORIZED => {
                format!("{address} is another server")
            }
            Ok(reply) => format!("{address} answered {}", reply.status()),
            Err(error) => format!("{address}: {}", chain(&error.without_url())),
        });
    }
    Err(errors.join("; "))
}

fn client(app: &App) -> reqwest::Result<Client> {
    Client::builder()
        .tls_certs_only([Certificate::from_pem(app.ca.pem().as_bytes())?])
        .no_proxy()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("lariat/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(30))
        .pool_max_idle_per_host(0)
        .build()
}
