//! The agent's calls, with the timeouts, the retries and the order of servers of `agent::client`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use lariat_model::Digest;
use lariat_model::agent::{Certificate, CheckIn, Config, Executable, Orders, Stage, files, routes};
use lariat_model::inventory::Architecture;
use rcgen::{CertificateParams, KeyPair};
use reqwest::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use super::{Machine, Step, http, ignition, lock};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

/// What a system's agent keeps: in memory while it is live, and on the disk once it is installed.
pub(super) struct Files {
    pub(super) config: Config,
    address: Ipv4Addr,
    executable: Digest,
    ca: String,
    key: String,
    certificate: Mutex<Option<String>>,
    announced: Mutex<Vec<SocketAddr>>,
}

pub(super) struct Client<'a> {
    machine: &'a Machine,
    files: &'a Files,
    http: reqwest::Client,
}

/// The server understood and said no.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) detail: String,
}

impl Files {
    pub(super) fn live(config: &Value, address: Ipv4Addr, executable: Digest) -> Result<Self> {
        Self::new(config, address, executable, KeyPair::generate()?.serialize_pem(), None)
    }

    /// Those of the system that this one installs.
    pub(super) fn installed(&self, config: &Value) -> Result<Self> {
        let certificate = lock(&self.certificate).clone();
        Self::new(config, self.address, self.executable, self.key.clone(), certificate)
    }

    fn new(
        config: &Value,
        address: Ipv4Addr,
        executable: Digest,
        key: String,
        certificate: Option<String>,
    ) -> Result<Self> {
        let ca = ignition::text(config, files::CA)?;
        let config = serde_json::from_str(&ignition::text(config, files::CONFIG)?)?;
        let (certificate, announced) = (Mutex::new(certificate), Mutex::default());
        Ok(Self { config, address, executable, ca, key, certificate, announced })
    }

    pub(super) fn signing_request(&self) -> Result<String> {
        Ok(CertificateParams::default().serialize_request(&KeyPair::from_pem(&self.key)?)?.pem()?)
    }

    fn servers(&self) -> Vec<SocketAddr> {
        let announced = lock(&self.announced);
        let others = self.config.servers.iter().filter(|server| !announced.contains(server));
        announced.iter().chain(others).copied().collect()
    }
}

impl<'a> Client<'a> {
    pub(super) fn new(machine: &'a Machine, files: &'a Files) -> Result<Self> {
        let mut http = http::client(files.address)
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(files.ca.as_bytes())?)
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60));
        if let Some(certificate) = &*lock(&files.certificate) {
            let pem = format!("{}\n{certificate}", files.key);
            http = http.identity(reqwest::Identity::from_pem(pem.as_bytes())?);
        }
        Ok(Self { machine, files, http: http.build()? })
    }

    pub(super) fn adopt(&mut self, Certificate { certificate }: Certificate) -> Result<()> {
        *lock(&self.files.certificate) = Some(certificate);
        *self = Self::new(self.machine, self.files)?;
        Ok(())
    }

    /// Asks for orders, and remembers the servers that they announce.
    pub(super) async fn check_in(&self) -> Result<Orders, Refusal> {
        let (stage, digest) = (self.files.config.stage, self.files.executable);
        let (step, executable) = match stage {
            Stage::Bootstrap => (Step::Orders, None),
            Stage::Production => {
                (Step::CheckIn, Some(Executable { architecture: Architecture::X86_64, digest }))
            }
        };
        let request = CheckIn { stage, executable, knows_roles: true };
        let orders: Orders = self.call(step, routes::CHECK_IN, &request).await?;
        if !orders.servers.is_empty() {
            lock(&self.files.announced).clone_from(&orders.servers);
        }
        Ok(orders)
    }

    /// Tries until a server accepts or refuses.
    pub(super) async fn call<R: DeserializeOwned>(
        &self,
        step: Step,
        route: &str,
        body: &impl Serialize,
    ) -> Result<R, Refusal> {
        let mut pause = Duration::from_millis(500);
        loop {
            if let Some(answer) = self.call_once(Some(step), route, body).await {
                return answer;
            }
            sleep(self.machine.jittered(pause)).await;
            pause = LONGEST_BACK_OFF.min(pause * 2);
        }
    }

    /// Tries each server once, and gives None if none answers.
    pub(super) async fn call_once<R: DeserializeOwned>(
        &self,
        step: Option<Step>,
        route: &str,
        body: &impl Serialize,
    ) -> Option<Result<R, Refusal>> {
        for server in self.files.servers() {
            let posted = Box::pin(self.post(server, route, body));
            let answer = match step {
                Some(step) => self.machine.exchange(step, posted).await,
                None => posted.await,
            };
            if let Ok(Err(Refusal { status, detail })) = &answer {
                self.machine.log(format!("{route} was refused: {detail} ({status})"));
            }
            if let Ok(answer) = answer {
                return Some(answer);
            }
        }
        None
    }

    async fn post<R: DeserializeOwned>(
        &self,
        server: SocketAddr,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Result<R, Refusal>> {
        let brief = |error| anyhow!("{server}: {}", anyhow::Error::from(error).root_cause());
        let request = self.http.post(format!("https://{server}{route}")).json(body);
        let reply = request.send().await.map_err(brief)?;
        let (status, body) = (reply.status(), reply.bytes().await.map_err(brief)?);
        if status.is_success() {
            return Ok(Ok(serde_json::from_slice(if body.is_empty() { b"null" } else { &body })?));
        }
        let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or_default().to_owned();
        let is_busy = matches!(status.as_u16(), 408 | 429);
        ensure!(status.is_client_error() && !is_busy, "{server}: {detail} ({status})");
        Ok(Err(Refusal { status, detail }))
    }
}

/// The time until the next check-in.
pub(super) fn interval(orders: &Orders) -> Duration {
    Duration::from_secs(orders.next_check_in_seconds.clamp(1, 3_600))
}
