//! One attempt: a POST that is signed as Standard Webhooks says.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{text, webhook::SECRET_PREFIX};
use reqwest::{Client, Response, header};
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    App, Error, Result,
    error::chain,
    outbound,
    store::webhooks::{Attempt, Endpoint},
    vault::Purpose,
};

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_URL: usize = 2_048;
/// Of an answer's body, which is read only so that the connection can be used again.
const MOST_READ: u64 = 16 << 10;
pub(super) const HOW_TO_MAKE_A_SECRET: &str =
    "`echo whsec_$(openssl rand -base64 32)` makes one, as does `lariat webhook add`";

/// The refusal does not quote it.
pub(super) fn url(text: &SecretString) -> Result<Url> {
    let text = Some(text.expose_secret().trim());
    let text = text.filter(|text| text.len() <= LONGEST_URL && !text.contains(char::is_whitespace));
    let url = text.and_then(|text| Url::parse(text).ok());
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::Invalid(format!(
            "`url` is written like https://chat.example.org/hook, in {LONGEST_URL} bytes at most"
        ))
    })
}

pub(super) fn key(secret: &SecretString) -> Result<hmac::Key> {
    let encoded = secret.expose_secret().trim().strip_prefix(SECRET_PREFIX);
    let key = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let key = key.filter(|key| (24..=64).contains(&key.len())).ok_or_else(|| {
        Error::Invalid(format!(
            "`secret` is `{SECRET_PREFIX}` and 24 to 64 bytes in base64: {HOW_TO_MAKE_A_SECRET}"
        ))
    })?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &key))
}

pub(super) struct Sender(Result<Client, String>);

pub(super) struct Sent {
    /// With no `next`.
    pub(super) attempt: Attempt,
    /// How long the receiver asks to be left alone.
    pub(super) retry_after: SignedDuration,
}

impl Sender {
    pub(super) async fn new() -> Self {
        Self(outbound::client(PATIENCE).await)
    }

    pub(super) async fn send(&self, app: &App, to: &Endpoint, id: &str, body: String) -> Sent {
        let mut attempt = Attempt { at: app.now(), status: None, error: None, next: None };
        let mut retry_after = SignedDuration::ZERO;
        match self.post(app, to, id, body).await {
            Ok(response) => {
                let status = response.status();
                attempt.status = Some(status.as_u16());
                // Its body is not kept: it may repeat the URL.
                attempt.error = match status.as_u16() {
                    200..300 => None,
                    300..400 => Some(format!(
                        "the receiver answered {status}, and no redirect is followed: set the final URL"
                    )),
                    _ => Some(format!("the receiver answered {status}: see its log")),
                };
                let asked = response.headers().get(header::RETRY_AFTER);
                let seconds = asked.and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
                retry_after = SignedDuration::from_secs(seconds.unwrap_or(0).into());
                if response.content_length().is_some_and(|length| length <= MOST_READ) {
                    _ = response.bytes().await;
                }
            }
            Err(why) => attempt.error = Some(text::line(&why, 500)),
        }
        Sent { attempt, retry_after }
    }

    async fn post(
        &self,
        app: &App,
        to: &Endpoint,
        id: &str,
        body: String,
    ) -> Result<Response, String> {
        let open = |purpose, sealed| {
            app.vault
                .open(purpose, sealed)
                .ok_or("another secret.key sealed it: set its URL and secret again")
        };
        let url =
            url(&open(Purpose::WebhookUrl, &to.sealed_url)?).map_err(|why| why.to_string())?;
        let key = key(&open(Purpose::WebhookSecret, &to.sealed_secret)?)
            .map_err(|why| why.to_string())?;
        // The attempt's time and not the event's, as receivers refuse what is minutes old.
        let time = Timestamp::now().as_second();
        let signature = hmac::sign(&key, format!("{id}.{time}.{body}").as_bytes());
        let request = (self.0.as_ref()?.post(url))
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        request.body(body).send().await.map_err(|error| match error.is_timeout() {
            true => format!(
                "the receiver did not answer in {} s: have it answer first, and work later",
                PATIENCE.as_secs()
            ),
            false => format!(
                "{}; check the URL, and the server's proxy variables and CAs",
                chain(&error.without_url())
            ),
        })
    }
}
