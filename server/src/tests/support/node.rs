//! Plays a machine in a build: the requests of iPXE, Ignition and the agent, one at a time.

use std::fs;

use lariat_model::agent::routes;
use rcgen::{CertificateParams, KeyPair};
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};

use super::{Reply, TestServer, mac};

pub(in crate::tests) struct Node {
    pub(in crate::tests) mac: String,
    pub(in crate::tests) key: KeyPair,
    pub(in crate::tests) token: String,
    pub(in crate::tests) certificate: Option<String>,
}

impl Node {
    pub(in crate::tests) fn new(number: u16) -> Self {
        Self {
            mac: mac(number),
            key: crate::pki::new_key().unwrap(),
            token: String::new(),
            certificate: None,
        }
    }

    /// Boots host `nNUMBER`, whose build is open, as far as the agent's first orders.
    pub(in crate::tests) async fn enrolled(server: &TestServer, number: u16) -> Self {
        let mut node = Self::new(number);
        assert!(node.boots_the_installer(server).await);
        node.fetch_token(server).await;
        node.enroll(server).await.ok();
        node
    }

    /// Declares host `nNUMBER`, and takes it to `built`.
    pub(in crate::tests) async fn built(server: &TestServer, number: u16, keys: Value) -> Self {
        server.put_host(number, keys).await.ok();
        server.provision(&format!("n{number}"), false).await;
        let node = Self::enrolled(server, number).await;
        node.ask_leave(server).await.ok();
        node.report_installed(server).await.ok();
        node
    }

    /// Otherwise it is sent to its disk.
    pub(in crate::tests) async fn boots_the_installer(&self, server: &TestServer) -> bool {
        let script = server.fetch(&format!("/boot/ipxe/{}", self.mac.replace(':', "-"))).await;
        assert!(
            script.text.starts_with("#!ipxe\n") && script.text.contains("exit 1"),
            "{}",
            script.text
        );
        script.text.contains("\nkernel ")
    }

    pub(in crate::tests) async fn fetch_token(&mut self, server: &TestServer) {
        let config = server.fetch(&format!("/boot/ignition/{}", self.mac)).await.ok();
        let agent: Value =
            serde_json::from_str(&Self::file(&config, "/etc/lariat/agent.json")).unwrap();
        self.token = agent["token"].as_str().unwrap().into();
    }

    /// The text of a file in an Ignition config.
    pub(in crate::tests) fn file(config: &Value, path: &str) -> String {
        let file =
            config["storage"]["files"].as_array().unwrap().iter().find(|file| file["path"] == path);
        let source =
            file.unwrap_or_else(|| panic!("no {path}"))["contents"]["source"].as_str().unwrap();
        percent_encoding::percent_decode_str(source.strip_prefix("data:,").unwrap())
            .decode_utf8()
            .unwrap()
            .into()
    }

    pub(in crate::tests) fn csr(&self) -> String {
        CertificateParams::default().serialize_request(&self.key).unwrap().pem().unwrap()
    }

    pub(in crate::tests) async fn enroll(&mut self, server: &TestServer) -> Reply {
        self.obtain(server, routes::ENROLL, json!({"token": self.token, "csr": self.csr()})).await
    }

    pub(in crate::tests) async fn renew(&mut self, server: &TestServer) -> Reply {
        self.obtain(server, routes::RENEW, json!({"csr": self.csr()})).await
    }

    async fn obtain(&mut self, server: &TestServer, route: &str, request: Value) -> Reply {
        let reply = self.post(server, route, request).await;
        if reply.status == 200 {
            self.certificate = reply.ok()["certificate"].as_str().map(String::from);
        }
        reply
    }

    pub(in crate::tests) async fn check_in(&self, server: &TestServer, stage: &str) -> Reply {
        self.post(server, routes::CHECK_IN, json!({"stage": stage, "knows_roles": true})).await
    }

    pub(in crate::tests) async fn order(&self, server: &TestServer) -> Value {
        self.check_in(server, "bootstrap").await.ok()["order"].clone()
    }

    pub(in crate::tests) async fn ask_leave(&self, server: &TestServer) -> Reply {
        self.ask_leave_as(server, json!({"macs": [self.mac], "serial": "BOARD1"})).await
    }

    pub(in crate::tests) async fn ask_leave_as(
        &self,
        server: &TestServer,
        identity: Value,
    ) -> Reply {
        let disk = json!({"device": "/dev/sda", "serial": "DISK1", "size": 480_000_000_000_u64});
        self.post(server, routes::LEAVE, json!({"identity": identity, "disk": disk})).await
    }

    pub(in crate::tests) async fn report_installed(&self, server: &TestServer) -> Reply {
        self.post(server, routes::REPORT, json!({"result": "installed"})).await
    }

    pub(in crate::tests) async fn post(
        &self,
        server: &TestServer,
        route: &str,
        body: Value,
    ) -> Reply {
        Reply::to(self.request(server, route).json(&body)).await
    }

    /// Over TLS that trusts `ca.pem` alone, with the certificate once there is one.
    pub(in crate::tests) fn request(
        &self,
        server: &TestServer,
        route: &str,
    ) -> reqwest::RequestBuilder {
        let ca = Certificate::from_pem(&fs::read(server.dir().join("ca.pem")).unwrap()).unwrap();
        let mut client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]);
        if let Some(certificate) = &self.certificate {
            client = client.identity(
                Identity::from_pem((self.key.serialize_pem() + certificate).as_bytes()).unwrap(),
            );
        }
        client
            .build()
            .unwrap()
            .post(format!("https://127.0.0.1:{}{route}", server.app().site.https_port))
    }
}
