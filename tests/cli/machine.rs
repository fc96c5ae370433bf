//! A light machine. When its BMC powers it on, it makes the requests of iPXE, Ignition and the live
//! system, and "writes its disk": a new folder, under which the real agent then runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
};

use lariat_model::agent::{files, routes};
use rcgen::{CertificateParams, KeyPair};
use reqwest::{Certificate, Client, Identity, RequestBuilder};
use serde_json::json;

use super::*;
use crate::bmc::Bmc;

pub(crate) struct Machine {
    board: Arc<Board>,
    thread: Option<JoinHandle<()>>,
    _bmc: Bmc,
}

struct Board {
    /// Its BMC's.
    folder: PathBuf,
    mac: String,
    http: String,
    https: String,
    ca: String,
    is_scrapped: AtomicBool,
}

impl Machine {
    /// It is on, with a blank disk.
    pub(crate) fn new(site: &Site, name: &str, group: &str) -> Self {
        lariat_server::install_crypto();
        let bmc = Bmc::of(site, name);
        let host = site.json(&format!("host set {name} group={group}"));
        let board = Arc::new(Board {
            folder: site.path(name),
            mac: host["macs"][0].as_str().unwrap().into(),
            http: site.read("data/url").trim().into(),
            https: site.https(),
            ca: site.read("data/ca.pem"),
            is_scrapped: AtomicBool::new(false),
        });
        let running = board.clone();
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(running.run());
        };
        Self { board, thread: Some(thread::spawn(run)), _bmc: bmc }
    }

    /// How often its power has been cut.
    pub(crate) fn lives(&self) -> usize {
        self.board.count("power 0")
    }

    /// None from the moment that its power is cut until its next system has the file.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.board.root(self.lives()).join(&path[1..])).ok()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.board.is_scrapped.store(true, Ordering::SeqCst);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Board {
    fn count(&self, action: &str) -> usize {
        fs::read_to_string(self.folder.join("actions")).unwrap_or_default().matches(action).count()
    }

    fn root(&self, life: usize) -> PathBuf {
        self.folder.join(format!("disk{life}"))
    }

    async fn run(&self) {
        while !self.is_scrapped.load(Ordering::SeqCst) {
            let life = self.count("power 0");
            let live = async {
                until(|| life > 0 && self.count("power 1") >= life).await;
                self.install(life).await;
                let mut agent = tokio::process::Command::new(env!("CARGO_BIN_EXE_lariat"));
                agent
                    .args(["agent", "--root"])
                    .arg(self.root(life))
                    .env_clear()
                    .stderr(Stdio::null());
                panic!("the agent ended: {:?}", agent.kill_on_drop(true).status().await);
            };
            tokio::select! {
                () = live => {}
                () = until(|| self.count("power 0") > life || self.is_scrapped.load(Ordering::SeqCst)) => {}
            }
        }
    }

    async fn install(&self, life: usize) {
        let client = |identity: Option<String>| {
            let client = Client::builder()
                .no_proxy()
                .tls_certs_only([Certificate::from_pem(self.ca.as_bytes()).unwrap()]);
            let identity = identity.map(|pem| Identity::from_pem(pem.as_bytes()).unwrap());
            identity.into_iter().fold(client, |client, it| client.identity(it)).build().unwrap()
        };
        let get = |what: &str| {
            answer(client(None).get(format!("{}/boot/{what}/{}", self.http, self.mac)))
        };
        assert!(
            get("ipxe").await.contains("\nkernel "),
            "it was powered on, and given no installer"
        );
        let ignition = get("ignition").await;
        // In a data URL, which the token's hex digits come through unchanged.
        let token =
            ignition.split("token").nth(1).unwrap().split("%22").find(|it| it.len() == 64).unwrap();

        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let csr = CertificateParams::default().serialize_request(&key).unwrap().pem().unwrap();
        let post = |identity, route: &str, body: Value| {
            answer(client(identity).post(format!("https://{}{route}", self.https)).json(&body))
        };
        let enrolled: Value = serde_json::from_str(
            &post(None, routes::ENROLL, json!({"token": token, "csr": csr})).await,
        )
        .unwrap();
        let (key, certificate) =
            (key.serialize_pem(), enrolled["certificate"].as_str().unwrap().to_owned());
        let identity = || Some(format!("{key}{certificate}"));
        let disk = json!({"device": "/dev/sda", "serial": "DISK1", "size": 1_000_000_000});
        post(identity(), routes::LEAVE, json!({"identity": {"macs": [self.mac]}, "disk": disk}))
            .await;

        let config = json!({"stage": "production", "servers": [self.https]}).to_string();
        for (path, text) in [
            (files::CONFIG, &config),
            (files::CA, &self.ca),
            (files::KEY, &key),
            (files::CERTIFICATE, &certificate),
        ] {
            let path = self.root(life).join(&path[1..]);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        // Long enough for a second machine to be taken down, if the server would.
        tokio::time::sleep(Duration::from_secs(2)).await;
        post(identity(), routes::REPORT, json!({"result": "installed"})).await;
    }
}

async fn until(is_so: impl Fn() -> bool) {
    while !is_so() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// It is asked again for as long as the server is away.
async fn answer(request: RequestBuilder) -> String {
    loop {
        if let Ok(response) = request.try_clone().unwrap().send().await
            && let (status, Ok(text)) = (response.status(), response.text().await)
            && !status.is_server_error()
        {
            assert!(status.is_success(), "{status} {text}");
            return text;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
