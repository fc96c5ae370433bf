//! A Redfish service with the faults of real ones, which the emulator cannot produce.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use lariat_model::hash::sha256;
use rcgen::CertificateParams;
use rustls::{
    ServerConfig, SupportedProtocolVersion,
    crypto::{CryptoProvider, ring::sign::any_supported_type},
    pki_types::PrivatePkcs8KeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::RwLock, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use crate::{pki::new_key, tests::support::PASSWORD};

pub(super) const SYSTEM: &str = "/redfish/v1/Systems/1";
pub(super) const SETTINGS: &str = "/redfish/v1/Systems/1/Pending";
pub(super) const RESET_INFO: &str = "/redfish/v1/Systems/1/ResetActionInfo";
const RESET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";
pub(super) const ETAG: &str = "W/\"7\"";

pub(super) struct Fake {
    pub(super) address: SocketAddr,
    pub(super) fingerprint: String,
    bmc: Arc<Mutex<Bmc>>,
    /// Whoever holds this for writing keeps the system from being read.
    pub(super) stall: Arc<RwLock<()>>,
    _task: JoinSet<()>,
}

/// A quirk: it may answer a request that has shown a good login.
type Quirk = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) if_match: Option<String>,
    pub(super) body: Value,
}

pub(super) struct Bmc {
    pub(super) system: Value,
    pub(super) quirk: Quirk,
    pub(super) slots: usize,
    pub(super) takes_basic: bool,
    pub(super) sessions: Vec<String>,
    pub(super) logins: usize,
    pub(super) failed_logins: usize,
    /// Each reset type and each patch that it took, in order.
    pub(super) changes: Vec<Value>,
}

impl Fake {
    pub(super) async fn start(power: &str) -> Self {
        Self::start_with(power, &rustls::version::TLS13, true).await
    }

    /// One that lacks its key shows a certificate that it has copied.
    pub(super) async fn start_with(
        power: &str,
        tls: &'static SupportedProtocolVersion,
        has_its_key: bool,
    ) -> Self {
        crate::install_crypto();
        let own = new_key().unwrap();
        let certificate =
            CertificateParams::new(["bmc".into()]).unwrap().self_signed(&own).unwrap();
        let key = if has_its_key { own } else { new_key().unwrap() };
        let key = any_supported_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        let certified = CertifiedKey::new(vec![certificate.der().clone()], key.unwrap());
        let config =
            ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
                .with_protocol_versions(&[tls])
                .unwrap()
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));

        let (bmc, stall) = (Arc::new(Mutex::new(Bmc::new(power))), Arc::new(RwLock::new(())));
        let shared = (bmc.clone(), stall.clone());
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let (bmc, stall) = shared;
            if uri.path() == SYSTEM {
                drop(stall.read().await);
            }
            let if_match = header(&headers, "if-match").map(String::from);
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let request = Request { method, path: uri.path().into(), if_match, body };
            bmc.lock().unwrap().answer(&request, &headers)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut task) = (listener.local_addr().unwrap(), JoinSet::new());
        let routes = Router::new().fallback(answer);
        task.spawn(serve(listener, Arc::new(config).into(), routes));
        Self {
            address,
            fingerprint: sha256(certificate.der()).to_string(),
            bmc,
            stall,
            _task: task,
        }
    }

    pub(super) fn bmc(&self) -> MutexGuard<'_, Bmc> {
        self.bmc.lock().unwrap()
    }

    pub(super) fn set_quirk(
        &self,
        quirk: impl FnMut(&Request) -> Option<Response> + Send + 'static,
    ) {
        self.bmc().quirk = Box::new(quirk);
    }

    pub(super) fn changes(&self) -> Value {
        self.bmc().changes.clone().into()
    }

    pub(super) fn keys(&self) -> Value {
        json!({"bmc": {
            "url": format!("redfish://{}", self.address),
            "username": "admin", "password": PASSWORD, "fingerprint": self.fingerprint,
        }})
    }
}

impl Bmc {
    fn new(power: &str) -> Self {
        let system = json!({
            "PowerState": power,
            "Boot": {"BootSourceOverrideMode": "UEFI"},
            "Actions": {"#ComputerSystem.Reset": {"target": RESET}},
        });
        Self {
            system,
            quirk: Box::new(|_| None),
            slots: 4,
            takes_basic: false,
            sessions: vec![],
            logins: 0,
            failed_logins: 0,
            changes: vec![],
        }
    }

    pub(super) fn reset_action(&mut self) -> &mut Value {
        &mut self.system["Actions"]["#ComputerSystem.Reset"]
    }

    fn answer(&mut self, request: &Request, headers: &HeaderMap) -> Response {
        let route = (request.method.as_str(), request.path.as_str());
        match route {
            ("GET", "/redfish/v1/") => {
                return Json(json!({"Links": {"Sessions": {"@odata.id": SESSIONS}}}))
                    .into_response();
            }
            ("POST", SESSIONS) => return self.log_in(&request.body),
            _ if !self.admits(headers) => return refusal(401, "NoValidSession"),
            _ => {}
        }
        if let Some(response) = (self.quirk)(request) {
            return response;
        }
        match route {
            ("GET", "/redfish/v1/Systems") => {
                return Json(json!({"Members": [{"@odata.id": SYSTEM}]})).into_response();
            }
            ("GET", SYSTEM) => return ([("etag", ETAG)], Json(&self.system)).into_response(),
            ("PATCH", path) => self.changes.push(json!({path: request.body["Boot"]})),
            ("POST", RESET) => self.reset(&request.body["ResetType"]),
            ("DELETE", path) => self.sessions.retain(|id| path != format!("{SESSIONS}/{id}")),
            _ => return refusal(404, "ResourceMissingAtURI"),
        }
        StatusCode::NO_CONTENT.into_response()
    }

    fn log_in(&mut self, login: &Value) -> Response {
        self.logins += 1;
        if *login != json!({"UserName": "admin", "Password": PASSWORD}) {
            self.failed_logins += 1;
            return refusal(401, "ResourceAtUriUnauthorized");
        }
        if self.sessions.len() >= self.slots {
            return refusal(400, "SessionLimitExceeded");
        }
        let id = self.logins.to_string();
        self.sessions.push(id.clone());
        let location = format!("https://bmc.invalid{SESSIONS}/{id}");
        (StatusCode::CREATED, [("x-auth-token", id), ("location", location)]).into_response()
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{PASSWORD}")));
        self.sessions.iter().any(|id| header(headers, "x-auth-token") == Some(id))
            || self.takes_basic && header(headers, "authorization") == Some(&basic)
    }

    fn reset(&mut self, kind: &Value) {
        self.changes.push(kind.clone());
        let is_on = match kind.as_str() {
            Some("PushPowerButton") => self.system["PowerState"] == "Off",
            kind => matches!(kind, Some("On" | "ForceOn")),
        };
        self.system["PowerState"] = if is_on { "On" } else { "Off" }.into();
    }
}

pub(super) fn refusal(status: u16, id: &str) -> Response {
    let error =
        json!({"error": {"@Message.ExtendedInfo": [{"MessageId": format!("Base.1.8.{id}")}]}});
    (StatusCode::from_u16(status).unwrap(), Json(error)).into_response()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// To drop it closes every connection.
async fn serve(listener: TcpListener, tls: TlsAcceptor, routes: Router) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (handshake, routes) = (tls.accept(stream), routes.clone());
        connections.spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            let service = service_fn(|request| routes.clone().oneshot(request));
            http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}
