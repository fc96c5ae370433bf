//! Calls the API.

use std::{env, fs, io, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use lariat_model::api::{Page, Problem};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Upgraded, Url, header};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::client::generate_key, protocol::Role},
};

pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
    token: SecretString,
}

/// The server answered, and said no.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    detail: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refusal {}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The variable, or else the file of the data folder.
fn setting(data_dir: &Path, name: &str, file: &str) -> Result<String> {
    let path = data_dir.join(file);
    let value = variable(name).map_or_else(|| fs::read_to_string(&path), Ok).map_err(|error| {
        let is_lost = error.kind() == io::ErrorKind::NotFound && data_dir.join("url").exists();
        let remedy = match is_lost {
            true => "restart the server, which then makes another",
            false => "give the --data-dir of a server that has run",
        };
        anyhow!("cannot read {} ({error}): set {name}, or {remedy}", path.display())
    })?;
    Ok(value.trim().to_owned())
}

/// `lariat ready`, for a container that has no curl.
pub(crate) async fn ready(data_dir: &Path) -> Result<()> {
    let client = Client::without_token(data_dir)?;
    let request = client.http.get(format!("{}/readyz", client.url));
    client.send(request.timeout(Duration::from_secs(5))).await.map(drop)
}

impl Client {
    pub(crate) fn new(data_dir: &Path) -> Result<Self> {
        let client = Self::without_token(data_dir)?;
        Ok(Self { token: setting(data_dir, "LARIAT_TOKEN", "admin.token")?.into(), ..client })
    }

    fn without_token(data_dir: &Path) -> Result<Self> {
        let url = setting(data_dir, "LARIAT_URL", "url")?.trim_end_matches('/').to_owned();
        let parsed = Url::parse(&url)
            .ok()
            .filter(|url| url.scheme().starts_with("http") && url.password().is_none());
        let parsed = parsed.context("LARIAT_URL is written like https://10.11.0.1:8443")?;
        let host = parsed.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        if parsed.scheme() == "http" && !is_local {
            bail!(
                "the token would cross the network in the clear: use the server's https:// URL, port 8443"
            );
        }

        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if is_local {
            http = http.no_proxy();
        }
        let ca = match variable("LARIAT_CA") {
            Some(path) => {
                Some(fs::read(&path).with_context(|| format!("cannot read LARIAT_CA, {path}"))?)
            }
            // Under a name the server shows the operator's certificate, which `ca.pem` did not sign.
            None if parsed.domain().is_some() && !is_local => None,
            None => fs::read(data_dir.join("ca.pem")).ok(),
        };
        let ca = ca
            .map(|pem| Certificate::from_pem_bundle(&pem))
            .transpose()
            .context("the CA file is not PEM")?;
        // Plain HTTP needs no CA, and a minimal system has none to load.
        if ca.is_some() || parsed.scheme() == "http" {
            http = http.tls_certs_only(ca.unwrap_or_default());
        }
        Ok(Self { http: http.build()?, url, token: SecretString::default() })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// `route` is what follows `/v1/`.
    pub(crate) fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}/v1/{route}", self.url))
            .bearer_auth(self.token.expose_secret())
    }

    /// An answer that is not a success is a [`Refusal`].
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            let remedy = match cause.contains("certificate") {
                true => "set LARIAT_CA to the path of the server's ca.pem, and use an address that it advertises; under a name, LARIAT_CA is the CA of --tls-cert",
                false => "is `lariat serve` running there?",
            };
            anyhow!("cannot reach {} ({cause}): {remedy}", self.url)
        })?;
        let status = response.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let detail = response
            .json::<Problem>()
            .await
            .ok()
            .map(|problem| problem.detail)
            .filter(|detail| !detail.is_empty());
        Err(Refusal {
            status,
            detail: detail.unwrap_or_else(|| format!("{} answered {status}", self.url)),
        }
        .into())
    }

    /// As [`Self::send`], with None for a 404.
    pub(crate) async fn find(&self, request: RequestBuilder) -> Result<Option<Response>> {
        match self.send(request).await {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &Refusal| it.status == StatusCode::NOT_FOUND) =>
            {
                Ok(None)
            }
            response => response.map(Some),
        }
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.context("the server's answer cannot be read")
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.json(self.request(Method::GET, route)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(self.request(Method::POST, route).json(body)).await
    }

    /// It begins as any other request, and so has the same token, CA and proxy.
    pub(crate) async fn websocket(&self, route: &str) -> Result<WebSocketStream<Upgraded>> {
        let request = self
            .request(Method::GET, route)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let stream = self.send(request).await?.upgrade().await;
        let stream = stream.with_context(|| format!("{} did not open a WebSocket", self.url))?;
        Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
    }

    /// For a route that takes nothing and gives nothing.
    pub(crate) async fn call(&self, method: Method, route: &str) -> Result<()> {
        self.send(self.request(method, route)).await.map(drop)
    }

    /// Every page from `cursor` on.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        search: &str,
        cursor: &str,
    ) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), Some(cursor.to_owned()));
        while let Some(from) = cursor {
            let request =
                self.request(Method::GET, route).query(&[("q", search), ("cursor", &from)]);
            let page: Page<T> = self.json(request).await?;
            items.extend(page.items);
            cursor = page.next;
        }
        Ok(items)
    }
}

/// Whether to go on waiting: a server that is restarting has lost nothing.
pub(crate) fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_none_or(|refusal: &Refusal| refusal.status.is_server_error())
}
