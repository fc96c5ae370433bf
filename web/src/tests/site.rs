//! A server with its pages, and the browsers that visit it.

use std::{fs, sync::OnceLock};

use axum::Router;
use lariat_server::{App, Config, Server, access};
use reqwest::{Certificate, Client, Identity, Method, redirect::Policy};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A server shows its `App` only to what makes its pages.
static APP: OnceLock<App> = OnceLock::new();

/// `node01` and `node02`, which is in rollout 1, are in `workers`. `other` is in `rack`.
pub(super) struct Site {
    server: Server,
    dir: TempDir,
}

pub(super) struct Browser {
    pub(super) http: Client,
    pub(super) cookie: String,
    pub(super) csrf: String,
}

impl Site {
    pub(super) async fn start() -> Self {
        lariat_server::install_crypto();
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("agents")).unwrap();
        fs::copy("/bin/true", dir.path().join("agents/x86_64")).unwrap();
        let config = Config {
            data_dir: dir.path().into(),
            advertise: vec![[127, 0, 0, 1].into()],
            no_dns: true,
            ..Config::default()
        };
        let pages = |app| crate::pages(APP.get_or_init(|| app).clone());
        let site = Self { server: Server::start(&config, pages).await.unwrap(), dir };

        let empty = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        site.api(Method::PUT, &format!("/v1/blobs/{empty}"), Value::Null).await;
        let image = json!({"family": "fedora-coreos", "kernel": empty, "initramfs": empty, "rootfs": empty});
        let host =
            |group, number| json!({"group": group, "macs": [format!("02:00:00:00:00:0{number}")]});
        let group = json!({"image": "sample", "subnets": ["sample"]});
        let reservations = json!({"198.18.11.99": "a printer"});
        let inventory = json!({
            "version": 1,
            "subnets": {"sample": {"purpose": "private", "cidr": "198.18.11.0/24", "reservations": reservations}},
            "images": {"sample": image},
            "artifacts": {"sample": {"file": empty}},
            "roles": {"sample": {"butane": "variant: fcos\nversion: 1.5.0\n"}},
            "secrets": {"sample": {"generate": true}},
            "groups": {"workers": group, "rack": group},
            "hosts": {"node01": host("workers", 1), "node02": host("workers", 2), "other": host("rack", 3)},
        });
        site.api(Method::POST, "/v1/apply", inventory).await;
        let rollout = json!({"kind": "reinstall", "hosts": ["node02"]});
        site.api(Method::POST, "/v1/rollouts", rollout).await;
        let user = json!({"level": "viewer", "password": "a long passphrase"});
        site.api(Method::PUT, "/v1/users/sample", user).await;
        site
    }

    pub(super) fn router(&self) -> Router {
        crate::pages(APP.get().unwrap().clone())
    }

    pub(super) fn https(&self) -> String {
        self.server.public_urls().remove(0)
    }

    fn client(&self, identity: Option<Identity>) -> Client {
        let ca = Certificate::from_pem(&fs::read(self.dir.path().join("ca.pem")).unwrap());
        let client = Client::builder().no_proxy().redirect(Policy::none());
        let client = client.tls_certs_only([ca.unwrap()]);
        identity.into_iter().fold(client, |client, it| client.identity(it)).build().unwrap()
    }

    /// As the admin. It must succeed.
    pub(super) async fn api(&self, method: Method, path: &str, body: Value) -> Value {
        let token = fs::read_to_string(self.dir.path().join("admin.token")).unwrap();
        let request = self.client(None).request(method, format!("{}{path}", self.server.url));
        let request = if body.is_null() { request } else { request.json(&body) };
        let reply = request.bearer_auth(token.trim()).send().await.unwrap();
        let (status, text) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{path}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub(super) fn stranger(&self) -> Browser {
        let cookie = format!("__Host-lariat-session={}", "0".repeat(64));
        Browser { http: self.client(None), cookie, csrf: String::new() }
    }

    /// With the certificate that the agent of `other` gets in a build.
    pub(super) async fn agent(&self) -> Browser {
        self.api(Method::POST, "/v1/hosts/other/provision", json!({})).await;
        let host = async || self.api(Method::GET, "/v1/hosts/other", Value::Null).await;
        while host().await["build"]["step"] != "boot" {
            assert_eq!(host().await["state"], "building");
        }
        self.api(Method::GET, "/boot/ipxe/02-00-00-00-00-03", Value::Null).await;
        let live = self.api(Method::GET, "/boot/ignition/02:00:00:00:00:03", Value::Null).await;
        let mut files = live["storage"]["files"].as_array().unwrap().iter();
        let file = files.find(|file| file["path"] == "/etc/lariat/agent.json").unwrap();
        let encoded = file["contents"]["source"].as_str().unwrap().replace("data:,", "json=");
        let [(_, config)]: [(String, String); 1] =
            serde_urlencoded::from_str::<Vec<_>>(&encoded).unwrap().try_into().unwrap();
        let config: Value = serde_json::from_str(&config).unwrap();

        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let csr = rcgen::CertificateParams::default().serialize_request(&key).unwrap();
        let request = self.client(None).post(format!("{}/agent/v1/enroll", self.https()));
        let request = request.json(&json!({"token": config["token"], "csr": csr.pem().unwrap()}));
        let signed: Value = request.send().await.unwrap().json().await.unwrap();
        let pem = key.serialize_pem() + signed["certificate"].as_str().unwrap();
        let http = self.client(Some(Identity::from_pem(pem.as_bytes()).unwrap()));
        Browser { http, cookie: String::new(), csrf: String::new() }
    }

    /// Signed in with a token that is made from this request.
    pub(super) async fn person(&self, request: Value) -> Browser {
        let (app, made) = (APP.get().unwrap(), self.api(Method::POST, "/v1/tokens", request).await);
        let secret =
            access::sign_in_with_token(app, made["token"].as_str().unwrap()).await.unwrap();
        let csrf = access::session(app, &secret).await.unwrap().unwrap().csrf_token;
        Browser { http: self.client(None), cookie: format!("__Host-lariat-session={secret}"), csrf }
    }
}
