//! Calls to the server.

use std::{
    fs::File,
    io::{Seek, Write},
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use lariat_model::{
    Digest, Size,
    agent::{
        Certificate, CheckIn, Config, Executable, Orders, Progress, Renew, Stage, files, routes,
    },
    api::Problem,
    revision::{self, Fetch},
    text,
};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{error::Elapsed, timeout};

use crate::{
    rota::{Rota, Turn},
    state::State,
};

/// Orders hold an Ignition config, with whatever files the operator put in it.
const LARGEST_REPLY: usize = 32 << 20;
const LARGEST_DOWNLOAD: u64 = 1 << 30;
/// As much as the server holds.
const LARGEST_ARTIFACT: u64 = 8 << 30;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// With the handshake. The first allows for a SYN that is lost.
const HASTY_CONNECT: Duration = Duration::from_secs(3);
const PATIENT_CONNECT: Duration = Duration::from_secs(10);

/// The server understood and said no, so to ask again at once would not help.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error(transparent)]
    Refused(Refusal),
    #[error("no server answers: {0}")]
    Unanswered(String),
}

/// The server will send it shortly, and says why not now.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NotYet(String);

struct Https {
    hasty: reqwest::Client,
    patient: reqwest::Client,
}

pub(crate) struct Client {
    http: Https,
    state: State,
    announced: Vec<SocketAddr>,
    configured: Vec<SocketAddr>,
}

impl Client {
    /// Presents the saved certificate, if there is one yet.
    pub(crate) fn new(state: &State, config: &Config) -> anyhow::Result<Self> {
        let announced = state.announced_servers();
        ensure!(announced.len() + config.servers.len() > 0, "{} names no server", files::CONFIG);
        let http = https(state, state.read(files::CERTIFICATE)?.as_deref())?;
        Ok(Self { http, state: state.clone(), announced, configured: config.servers.clone() })
    }

    /// A certificate that does not fit the key never replaces one that does.
    pub(crate) fn adopt_certificate(&mut self, certificate: &str) -> anyhow::Result<()> {
        let http = https(&self.state, Some(certificate))?;
        self.state.write(files::CERTIFICATE, certificate)?;
        self.http = http;
        Ok(())
    }

    pub(crate) async fn renew(&mut self) -> anyhow::Result<()> {
        let request = Renew { csr: self.state.signing_request()? };
        let Certificate { certificate } = self.call_once(routes::RENEW, &request).await?;
        self.adopt_certificate(&certificate)?;
        tracing::info!("renewed the certificate");
        Ok(())
    }

    /// Asks for orders, and remembers the servers that they announce.
    pub(crate) async fn check_in(
        &mut self,
        stage: Stage,
        executable: Option<Executable>,
    ) -> Result<Orders, Refusal> {
        let orders: Orders =
            self.call(routes::CHECK_IN, &CheckIn { stage, executable, knows_roles: true }).await?;
        if !orders.servers.is_empty() && orders.servers != self.announced {
            self.announced.clone_from(&orders.servers);
            if let Err(error) = self.state.write_json(files::SERVERS, &self.announced) {
                tracing::warn!("{error:#}");
            }
        }
        Ok(orders)
    }

    /// Puts a line on the host's timeline if that can be done now. No install waits for one.
    pub(crate) async fn note(&self, message: &str) {
        tracing::info!("{message}");
        let progress = Progress { message: text::line(message, 400) };
        let call = self.call_once::<()>(routes::PROGRESS, &progress);
        if !matches!(timeout(Duration::from_secs(10), call).await, Ok(Ok(()))) {
            tracing::debug!("the server did not take that line");
        }
    }

    /// Tries until a server accepts or refuses, however long that takes.
    pub(crate) async fn call<R: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<R, Refusal> {
        let mut pause = Duration::from_millis(500);
        let mut complaint = Complaint::default();
        loop {
            match self.call_once(route, body).await {
                Ok(reply) => return Ok(reply),
                Err(CallError::Refused(refusal)) => return Err(refusal),
                Err(error) => complaint.make(format!("{route}: {error}; still trying")),
            }
            // Machines that lost their servers in one instant must not all come back in one.
            tokio::time::sleep(pause.mul_f64(0.25 + fastrand::f64() * 0.75)).await;
            pause = LONGEST_BACK_OFF.min(pause * 2);
        }
    }

    /// Tries each server once.
    pub(crate) async fn call_once<R: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<R, CallError> {
        let (mut rota, mut errors) = (self.rota(), Vec::new());
        while let Some(turn) = rota.next() {
            match self.post(turn, route, body).await {
                Ok(answer) => {
                    rota.answered(turn);
                    return answer.map_err(CallError::Refused);
                }
                Err(error) => errors.push(failed(&mut rota, turn, &error)),
            }
        }
        Err(CallError::Unanswered(errors.join("; ")))
    }

    /// For a reply that is a file, from the first server that sends all of it.
    pub(crate) async fn download(
        &self,
        route: &str,
        body: &impl Serialize,
        file: &mut File,
    ) -> anyhow::Result<()> {
        let (body, limit) = (serde_json::to_value(body)?, Size(LARGEST_DOWNLOAD));
        self.file(route, &body, limit, file).await.context("no server is sending it now")
    }

    /// As [`Self::download`]. It may be [`NotYet`].
    pub(crate) async fn artifact(&self, digest: Digest, file: &mut File) -> anyhow::Result<()> {
        let (body, limit) = (serde_json::to_value(Fetch { digest })?, Size(LARGEST_ARTIFACT));
        self.file(revision::routes::ARTIFACT, &body, limit, file).await
    }

    /// Each server has its own files, so here a refusal is not the last word.
    async fn file(
        &self,
        route: &str,
        body: &serde_json::Value,
        limit: Size,
        file: &mut File,
    ) -> anyhow::Result<()> {
        let (mut rota, mut errors) = (self.rota(), Vec::new());
        let (mut not_yet, mut refusal) = (None, None);
        while let Some(turn) = rota.next() {
            file.set_len(0).and_then(|()| file.rewind())?;
            match receive(self.request(turn, route).json(body), limit, file).await {
                Ok(()) => return Ok(()),
                Err(error) if error.is::<NotYet>() => not_yet = Some(error),
                Err(error) if error.is::<Refusal>() => refusal = Some(error),
                Err(error) if error.is::<reqwest::Error>() || error.is::<Elapsed>() => {
                    errors.push(failed(&mut rota, turn, &error));
                }
                Err(error) => return Err(error),
            }
        }
        Err(not_yet.or(refusal).unwrap_or_else(|| CallError::Unanswered(errors.join("; ")).into()))
    }

    fn rota(&self) -> Rota {
        let others = self.configured.iter().filter(|server| !self.announced.contains(server));
        Rota::new(self.announced.iter().chain(others).copied().collect(), &self.state.failures)
    }

    fn request(&self, Turn { server, is_hasty }: Turn, route: &str) -> RequestBuilder {
        let http = if is_hasty { &self.http.hasty } else { &self.http.patient };
        http.post(format!("https://{server}{route}"))
    }

    async fn post<R: DeserializeOwned>(
        &self,
        turn: Turn,
        route: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<Result<R, Refusal>> {
        let mut reply = self.request(turn, route).json(body).send().await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            ensure!(bytes.len() + chunk.len() <= LARGEST_REPLY, "the reply is too large");
            bytes.extend_from_slice(&chunk);
        }
        interpret(reply.status(), &bytes)
    }
}

/// Gives what to say of it.
fn failed(rota: &mut Rota, turn: Turn, error: &anyhow::Error) -> String {
    let cause = error.downcast_ref::<reqwest::Error>();
    rota.failed(turn, cause.is_some_and(|it| it.is_connect() && it.is_timeout()));
    format!("{}: {}", turn.server, error.root_cause())
}

async fn receive(request: RequestBuilder, limit: Size, file: &mut File) -> anyhow::Result<()> {
    let request = request.timeout(60 * LONGEST_SILENCE);
    // The server may first have to hash its copy, or to fetch one.
    let mut reply = timeout(5 * LONGEST_SILENCE, request.send()).await??;
    let (status, mut size) = (reply.status(), 0);
    if status != StatusCode::OK {
        let mut body = Vec::new();
        while body.len() < 64 << 10
            && let Some(chunk) = timeout(LONGEST_SILENCE, reply.chunk()).await??
        {
            body.extend_from_slice(&chunk);
        }
        return Err(match status {
            StatusCode::SERVICE_UNAVAILABLE => NotYet(reason(&body)).into(),
            _ => Refusal { status, detail: reason(&body) }.into(),
        });
    }
    while let Some(chunk) = timeout(LONGEST_SILENCE, reply.chunk()).await?? {
        size += chunk.len() as u64;
        ensure!(size <= limit.0, "it is larger than {limit}");
        file.write_all(&chunk).context("cannot keep it on this machine's disk")?;
    }
    Ok(())
}

/// The server's answer, or an error where there is none and another try may bring one.
fn interpret<R: DeserializeOwned>(
    status: StatusCode,
    body: &[u8],
) -> anyhow::Result<Result<R, Refusal>> {
    if status.is_success() {
        let json = if body.is_empty() { b"null" } else { body };
        // serde's own message may quote a value, and orders hold secrets.
        return serde_json::from_slice(json)
            .map(Ok)
            .map_err(|error| anyhow!("the reply is not understood at column {}", error.column()));
    }
    let detail = reason(body);
    let busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    if busy || !status.is_client_error() {
        bail!("{detail} ({status})");
    }
    Ok(Err(Refusal { status, detail }))
}

fn reason(body: &[u8]) -> String {
    serde_json::from_slice::<Problem>(body)
        .map_or_else(|_| "no reason was given".into(), |problem| text::line(&problem.detail, 400))
}

fn https(state: &State, certificate: Option<&str>) -> anyhow::Result<Https> {
    let client = |patience| https_client(state, certificate, patience);
    Ok(Https { hasty: client(HASTY_CONNECT)?, patient: client(PATIENT_CONNECT)? })
}

fn https_client(
    state: &State,
    certificate: Option<&str>,
    to_connect: Duration,
) -> anyhow::Result<reqwest::Client> {
    let authorities = reqwest::Certificate::from_pem_bundle(state.require(files::CA)?.as_bytes());
    let authorities = (authorities.ok().filter(|found| !found.is_empty()))
        .with_context(|| format!("{} holds no certificate", files::CA))?;
    let mut builder = reqwest::Client::builder()
        .tls_certs_only(authorities)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("lariat-agent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(to_connect)
        // A server that loses its power closes no connection, and a wait for news is silent anyway.
        .tcp_keepalive(Duration::from_secs(10))
        .tcp_keepalive_interval(Duration::from_secs(2))
        .tcp_user_timeout(Duration::from_secs(20))
        .timeout(Duration::from_secs(60))
        // A fleet's idle connections would each cost the server a descriptor.
        .pool_max_idle_per_host(0);
    let unusable = "the agent's key and certificate cannot be used";
    if let Some(certificate) = certificate {
        let pem = format!("{}\n{certificate}", state.require(files::KEY)?);
        builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).context(unusable)?);
    }
    builder.build().context(unusable)
}

/// The time until the next check-in: what the server asks for, within reason.
pub(crate) fn interval(orders: &Orders) -> Duration {
    Duration::from_secs(orders.next_check_in_seconds.clamp(1, 3_600))
}

/// Up to a fifth less, so that machines which were powered on together drift apart.
pub(crate) fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - fastrand::f64() / 5.0)
}

/// Logs a trouble when it begins or changes, and not at each try while it lasts.
#[derive(Default)]
pub(crate) struct Complaint(Option<String>);

impl Complaint {
    pub(crate) fn make(&mut self, message: String) {
        if self.0.as_ref() != Some(&message) {
            tracing::warn!("{message}");
            self.0 = Some(message);
        }
    }

    pub(crate) fn withdraw(&mut self) {
        self.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, body: &str) -> anyhow::Result<Result<(), Refusal>> {
        interpret(StatusCode::from_u16(status).unwrap(), body.as_bytes())
    }

    #[test]
    fn a_refusal_is_final_and_carries_the_servers_reason() {
        let problem = r#"{"title": "Conflict", "status": 409, "detail": "the host is protected"}"#;
        assert_eq!(answer(409, problem).unwrap().unwrap_err().detail, "the host is protected");
        assert_eq!(answer(401, "").unwrap().unwrap_err().status, 401);
    }

    #[test]
    fn only_a_well_formed_success_is_taken_for_leave() {
        assert!(matches!(answer(204, ""), Ok(Ok(()))));
        for (status, body) in [(200, "<html>"), (302, ""), (408, ""), (429, ""), (503, "")] {
            assert!(answer(status, body).is_err(), "{status}");
        }
    }
}
