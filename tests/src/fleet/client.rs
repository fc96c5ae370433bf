//! The agent's calls, with the timeouts and the retries of `agent::client`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use lariat_model::Digest;
use lariat_model::agent::{Certificate, CheckIn, Config, Executable, Orders, Stage, files, routes};
use lariat_model::inventory::Architecture;
use rcgen::{CertificateParams, KeyPair};
use reqwest::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::rota::{Failures, Rota, Turn};
use super::{Machine, Step, http, ignition, lock};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
const HASTY_CONNECT: Duration = Duration::from_secs(3);
const PATIENT_CONNECT: Duration = Duration::from_secs(10);

/// What a system's agent keeps: in memory while it is live, and on the disk once it is installed.
pub(super) struct Files {
    pub(super) config: Config,
    address: Ipv4Addr,
    executable: Digest,
    ca: String,
    key: String,
    certificate: Mutex<Option<String>>,
    announced: Mutex<Vec<SocketAddr>>,
    failures: Failures,
}

pub(super) struct Client<'a> {
    machine: &'a Machine,
    files: &'a Files,
    hasty: OnceCell<reqwest::Client>,
    patient: OnceCell<reqwest::Client>,
}

/// The server understood and said no.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) detail: String,
}

impl Files {
    pub(super) fn live(config: &Value, address: Ipv4Addr, executable: Digest) -> Result<Self> {
        Self::new(
            config,
            address,
            executable,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_pem(),
            None,
        )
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
        Ok(Self {
            config,
            address,
            executable,
            ca,
            key,
            certificate,
            announced,
            failures: Failures::default(),
        })
    }

    pub(super) fn signing_request(&self) -> Result<String> {
        Ok(CertificateParams::default().serialize_request(&KeyPair::from_pem(&self.key)?)?.pem()?)
    }

    pub(super) fn has_checked_in(&self) -> bool {
        !lock(&self.announced).is_empty()
    }

    fn servers(&self) -> Vec<SocketAddr> {
        let announced = lock(&self.announced);
        let others = self.config.servers.iter().filter(|server| !announced.contains(server));
        announced.iter().chain(others).copied().collect()
    }

    fn https(&self, to_connect: Duration) -> Result<reqwest::Client> {
        let mut https = http::client(self.address)
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(self.ca.as_bytes())?)
            .connect_timeout(to_connect)
            .tcp_keepalive(Duration::from_secs(10))
            .tcp_keepalive_interval(Duration::from_secs(2))
            .tcp_user_timeout(Duration::from_secs(20))
            .timeout(Duration::from_secs(60));
        if let Some(certificate) = &*lock(&self.certificate) {
            let pem = format!("{}\n{certificate}", self.key);
            https = https.identity(reqwest::Identity::from_pem(pem.as_bytes())?);
        }
        Ok(https.build()?)
    }
}

impl<'a> Client<'a> {
    pub(super) fn new(machine: &'a Machine, files: &'a Files) -> Self {
        Self { machine, files, hasty: OnceCell::new(), patient: OnceCell::new() }
    }

    pub(super) fn adopt(&mut self, Certificate { certificate }: Certificate) {
        *lock(&self.files.certificate) = Some(certificate);
        *self = Self::new(self.machine, self.files);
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
            sleep(self.machine.shortened(pause, 0.75)).await;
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
        let mut rota = Rota::new(self.files.servers(), &self.files.failures);
        while let Some(turn) = rota.next() {
            let posted = Box::pin(self.post(turn, route, body));
            let answer = match step {
                Some(step) => self.machine.exchange(step, posted).await,
                None => posted.await,
            };
            match answer {
                Ok(answer) => {
                    if let Err(Refusal { status, detail }) = &answer {
                        self.machine.log(format!("{route} was refused: {detail} ({status})"));
                    }
                    rota.answered(turn);
                    return Some(answer);
                }
                Err(error) => {
                    let cause = error.downcast_ref::<reqwest::Error>();
                    rota.failed(turn, cause.is_some_and(|it| it.is_connect() && it.is_timeout()));
                }
            }
        }
        None
    }

    async fn post<R: DeserializeOwned>(
        &self,
        Turn { server, is_hasty }: Turn,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Result<R, Refusal>> {
        let (https, to_connect) =
            if is_hasty { (&self.hasty, HASTY_CONNECT) } else { (&self.patient, PATIENT_CONNECT) };
        let https = https.get_or_try_init(|| async { self.files.https(to_connect) }).await?;
        let reply = https.post(format!("https://{server}{route}")).json(body).send().await?;
        let (status, body) = (reply.status(), reply.bytes().await?);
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
