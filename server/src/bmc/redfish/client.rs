//! HTTPS to one BMC: logging in and out, and requests that go nowhere else.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use lariat_ipmi::Timing;
use reqwest::{
    Method, RequestBuilder, StatusCode, Url,
    header::{ACCEPT, HeaderValue, IF_MATCH, LOCATION},
    redirect::Policy,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Error, Login,
    reply::Reply,
    tls::{Authorities, Check},
};
use crate::error::chain;

const TOKEN: &str = "x-auth-token";
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 3;
/// For a BMC that says "not now". Each pause is twice the last.
const MOST_REPEATS: u32 = 3;

/// To drop it logs out too.
pub(super) struct Client {
    http: reqwest::Client,
    origin: Url,
    check: Arc<Check>,
    timing: Timing,
    username: String,
    password: SecretString,
    proof: Proof,
}

/// How a request shows whose it is.
enum Proof {
    None,
    Session { token: HeaderValue, url: Option<Url> },
    Basic { for_want_of_a_slot: bool },
}

impl Client {
    pub(super) fn new(login: &Login, cas: &Authorities, timing: Timing) -> Result<Self, Error> {
        let check = Check::new(login.fingerprint, cas);
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(check.config()?)
            .https_only(true)
            .no_proxy()
            .redirect(Policy::none())
            .connect_timeout(timing.give_up)
            .timeout(LONGEST_REQUEST)
            // A command sent just as the BMC hangs up could not safely be sent again.
            .pool_idle_timeout(Duration::from_secs(2))
            .http1_title_case_headers()
            .build();
        Ok(Self {
            http: http.map_err(|error| Error::Tls(chain(&error)))?,
            origin: origin(login.address),
            check,
            timing,
            username: login.username.clone(),
            password: login.password.clone(),
            proof: Proof::None,
        })
    }

    /// Opens a session. Where there are none, or none is free, each request carries the password.
    /// A wrong one costs the account one failure.
    pub(super) async fn log_in(mut self) -> Result<Self, Error> {
        let root = self.send(Method::GET, "/redfish/v1/", None, None).await?.body;
        let sessions = root["Links"]["Sessions"]["@odata.id"]
            .as_str()
            .or_else(|| root.get("SessionService").map(|_| "/redfish/v1/SessionService/Sessions"));
        let Some(sessions) = sessions else {
            self.proof = Proof::Basic { for_want_of_a_slot: false };
            return Ok(self);
        };
        let login = json!({"UserName": self.username, "Password": self.password.expose_secret()});
        let reply = self.send_once(&Method::POST, sessions, Some(&login), None).await?;
        self.proof = match reply.headers.get(TOKEN).cloned() {
            Some(mut token) if reply.status.is_success() => {
                token.set_sensitive(true);
                Proof::Session { token, url: self.session_url(&reply) }
            }
            _ if reply.lacks_a_slot() => Proof::Basic { for_want_of_a_slot: true },
            _ if reply.refuses_login() => return Err(Error::WrongLogin(self.username.clone())),
            _ => Proof::Basic { for_want_of_a_slot: false },
        };
        Ok(self)
    }

    /// Only the path counts, since a BMC may call itself by a name or by another address.
    fn session_url(&self, created: &Reply) -> Option<Url> {
        let link = created.header(LOCATION).or(created.body["@odata.id"].as_str())?;
        let mut url = self.origin.clone();
        url.set_path(self.origin.join(link).ok()?.path());
        Some(url)
    }

    /// Gives the BMC its session slot back.
    pub(super) async fn log_out(mut self) {
        if let Some(farewell) = self.farewell() {
            // A task of its own, which goes on if the caller is dropped.
            _ = tokio::spawn(farewell.send()).await;
        }
    }

    fn farewell(&mut self) -> Option<RequestBuilder> {
        let Proof::Session { token, url } = std::mem::replace(&mut self.proof, Proof::None) else {
            return None;
        };
        Some(self.http.delete(url?).header(TOKEN, token).timeout(self.timing.give_up))
    }

    pub(super) async fn get(&self, link: &str) -> Result<Reply, Error> {
        let reply = self.send(Method::GET, link, None, None).await?.accepted()?;
        match reply.body.is_object() {
            true => Ok(reply),
            false => Err(Error::Malformed(format!("no JSON object for {}", reply.request))),
        }
    }

    /// Null for a resource that the BMC links to and does not serve.
    pub(super) async fn get_if_there(&self, link: &str) -> Result<Value, Error> {
        match self.get(link).await {
            Err(Error::Refused { passing: false, .. }) => Ok(Value::Null),
            reply => Ok(reply?.body),
        }
    }

    /// Sends a change to `resource`, or one of its actions, with whichever `If-Match` the BMC takes.
    ///
    /// Some answer 428 to a request without one. Others answer 412 to their own ETag, and want it
    /// without its `W/`, or `*`, or none. Neither answer changes anything, so each is tried.
    pub(super) async fn change(
        &self,
        method: Method,
        link: &str,
        body: &Value,
        resource: &str,
    ) -> Result<(), Error> {
        let mut reply = self.send(method.clone(), link, Some(body), None).await?;
        if reply.wants_another_condition() {
            for etag in self.get(resource).await?.etags() {
                reply = self.send(method.clone(), link, Some(body), Some(&etag)).await?;
                if !reply.wants_another_condition() {
                    break;
                }
            }
        }
        reply.accepted().map(drop)
    }

    /// Repeats the request while the BMC says that it did nothing because it is not ready.
    async fn send(
        &self,
        method: Method,
        link: &str,
        body: Option<&Value>,
        etag: Option<&HeaderValue>,
    ) -> Result<Reply, Error> {
        let mut pauses = (0..MOST_REPEATS).map(|repeat| self.timing.retry * (2 << repeat));
        loop {
            let reply = self.send_once(&method, link, body, etag).await?;
            let is_unauthorized = reply.status == StatusCode::UNAUTHORIZED;
            match (&self.proof, pauses.next()) {
                (_, Some(pause)) if reply.says_not_now() => sleep(pause).await,
                (Proof::Basic { for_want_of_a_slot }, _) if is_unauthorized => {
                    return Err(match *for_want_of_a_slot || reply.lacks_a_slot() {
                        true => Error::Busy,
                        false => Error::WrongLogin(self.username.clone()),
                    });
                }
                _ => return Ok(reply),
            }
        }
    }

    /// Follows a redirect within the BMC with the same method, which reqwest would turn into GET.
    async fn send_once(
        &self,
        method: &Method,
        link: &str,
        body: Option<&Value>,
        etag: Option<&HeaderValue>,
    ) -> Result<Reply, Error> {
        let mut url = within(&self.origin, link)?;
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.request(method.clone(), url.clone());
            if let Some(body) = body {
                request = request.json(body);
            }
            if let Some(etag) = etag {
                request = request.header(IF_MATCH, etag);
            }
            let response = request.send().await.map_err(|error| self.explain(&error))?;
            let reply = Reply::read(method, response).await?;
            match (reply.status.as_u16(), reply.header(LOCATION)) {
                (301 | 302 | 307 | 308, Some(next)) => url = within(&url, next)?,
                _ => return Ok(reply),
            }
        }
        Err(Error::Malformed(format!("more than {MOST_REDIRECTS} redirects")))
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url);
        let request = request.header(ACCEPT, "application/json").header("odata-version", "4.0");
        match &self.proof {
            Proof::None => request,
            Proof::Session { token, .. } => request.header(TOKEN, token),
            Proof::Basic { .. } => {
                request.basic_auth(&self.username, Some(self.password.expose_secret()))
            }
        }
    }

    fn explain(&self, error: &reqwest::Error) -> Error {
        self.check.take_refusal().unwrap_or_else(|| Error::of_transport(error))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let (Some(farewell), Ok(runtime)) =
            (self.farewell(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(farewell.send());
        }
    }
}

fn origin(address: SocketAddr) -> Url {
    Url::parse(&format!("https://{address}")).expect("an address and a port make a URL")
}

/// A link that leads off the BMC would take the login with it.
fn within(base: &Url, link: &str) -> Result<Url, Error> {
    let url = base.join(link).ok().filter(|url| url.origin() == base.origin());
    url.ok_or_else(|| Error::Elsewhere(lariat_model::text::line(link, 100)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn no_link_leads_off_the_bmc(
            link in r"(https?:)?[/\\]{0,3}(192\.0\.2\.[12](:44[34])?[@/.]?){0,2}\PC{0,4}"
        ) {
            if let Ok(url) = within(&origin(([192, 0, 2, 1], 443).into()), &link) {
                prop_assert_eq!((url.scheme(), url.host_str(), url.port()), ("https", Some("192.0.2.1"), None));
            }
        }
    }
}
