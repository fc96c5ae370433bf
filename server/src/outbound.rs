//! Requests to services that an operator names, such as webhooks' receivers and the OpenID provider.

use std::time::Duration;

use reqwest::{Client, Response, redirect};

use crate::error::chain;

/// It goes through the proxy variables, and trusts the system's CAs.
pub(crate) async fn client(patience: Duration) -> Result<Client, String> {
    let builder = move || {
        Client::builder()
            .user_agent(concat!("lariat/", env!("CARGO_PKG_VERSION")))
            // A redirect would take what is sent to wherever the other side says.
            .redirect(redirect::Policy::none())
            .timeout(patience)
    };
    // This reads the CAs from disk. A minimal system has none, and plain HTTP needs none.
    let build = move || builder().build().or_else(|_| builder().tls_certs_only([]).build());
    let built = tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?;
    built.map_err(|error| chain(&error))
}

/// None as soon as it is longer than `most` bytes.
pub(crate) async fn body(response: &mut Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(body))
}
