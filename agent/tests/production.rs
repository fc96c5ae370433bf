//! The production agent over real mutual TLS, against servers that follow a script.

#![allow(clippy::unwrap_used)]

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::agent::{files, routes};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned, crypto::CryptoProvider,
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A route, and the certificate that it was called with.
type Call = (String, Vec<u8>);

impl Authority {
    fn new() -> Self {
        #[allow(
            deprecated,
            reason = "the binary uses ring, which has no post-quantum key exchange"
        )]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(
            CertifiedIssuer::self_signed(
                params,
                KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
            )
            .unwrap(),
        )
    }

    fn sign(&self, name: &str, key: &KeyPair) -> rcgen::Certificate {
        CertificateParams::new([name.into()]).unwrap().signed_by(key, &self.0).unwrap()
    }

    /// Gives these replies in turn, and holds its port after the last.
    fn serve(&self, replies: Vec<(u16, Value)>) -> (SocketAddr, mpsc::UnboundedReceiver<Call>) {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let provider = CryptoProvider::get_default().unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(vec![self.sign("127.0.0.1", &key).into()], key.into());
        let config = Arc::new(config.unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, calls)) =
            (listener.local_addr().unwrap(), mpsc::unbounded_channel());
        std::thread::spawn(move || {
            let mut replies = replies.into_iter();
            for socket in listener.incoming().flatten() {
                let Some((status, body)) = replies.next() else { continue };
                let tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                let mut tls = BufReader::new(tls);
                let lines = tls.by_ref().lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
                let Some(length) = length else { continue };
                tls.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
                let (tls, body) = (tls.get_mut(), body.to_string());
                let length = body.len();
                write!(tls, "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}")
                    .unwrap();
                let route = head[0].split(' ').nth(1).unwrap().into();
                sender.send((route, tls.conn.peer_certificates().unwrap()[0].to_vec())).ok();
            }
        });
        (address, calls)
    }
}

fn node(contents: &[(&str, String)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in contents {
        let path = root.path().join(&file[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn orders(servers: &[SocketAddr]) -> (u16, Value) {
    let orders = json!({
        "order": {"type": "from_a_newer_server"}, "server_time": jiff::Timestamp::now(),
        "servers": servers, "next_check_in_seconds": 0, "renew": false,
    });
    (200, orders)
}

#[tokio::test]
async fn an_agent_outlasts_an_impostor_an_outage_expiry_a_move_and_a_refusal() {
    let (authority, key) =
        (Authority::new(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let (old, new) = (authority.sign("old", &key), authority.sign("new", &key));
    let nothing = |status| (status, Value::Null);
    let (impostor, mut leaked) = Authority::new().serve(vec![orders(&[]); 9]);
    let (second, mut moved) =
        authority.serve(vec![nothing(200), nothing(401), orders(&[]), orders(&[])]);
    let renewed = (200, json!({"certificate": new.pem()}));
    let (first, mut calls) =
        authority.serve(vec![nothing(503), nothing(403), renewed, orders(&[second])]);
    let root = node(&[
        (files::CONFIG, json!({"stage": "production", "servers": [impostor, first]}).to_string()),
        (files::CA, authority.0.pem()),
        (files::KEY, key.serialize_pem()),
        (files::CERTIFICATE, old.pem()),
        ("/oem/config.ign", BASE64_STANDARD.encode(key.serialize_pem())),
    ]);

    let script = async {
        let call =
            |route: &str, with: &rcgen::Certificate| Some((route.into(), with.der().to_vec()));
        for route in [routes::CHECK_IN, routes::CHECK_IN, routes::RENEW] {
            assert_eq!(calls.recv().await, call(route, &old));
        }
        assert_eq!(calls.recv().await, call(routes::CHECK_IN, &new));
        for route in [routes::FACTS, routes::CHECK_IN, routes::CHECK_IN] {
            assert_eq!(moved.recv().await, call(route, &new));
        }
    };
    tokio::select! {
        ended = lariat_agent::run(root.path()) => panic!("the agent ended: {ended:?}"),
        done = tokio::time::timeout(Duration::from_secs(60), script) => done.unwrap(),
    }
    assert!(leaked.try_recv().is_err());
    assert!(!root.path().join("oem/config.ign").exists());
    let saved = |file: &str| fs::read_to_string(root.path().join(&file[1..])).unwrap();
    assert_eq!(saved(files::SERVERS), json!([second]).to_string());
    assert_eq!(saved(files::CERTIFICATE), new.pem());
}

#[tokio::test]
async fn a_bootstrap_config_under_another_root_is_refused() {
    let root = node(&[(files::CONFIG, json!({"stage": "bootstrap", "servers": []}).to_string())]);
    // Spawned, as the binary may do: the agent's future must be `Send`.
    let run = tokio::spawn(async move { lariat_agent::run(root.path()).await });
    assert!(run.await.unwrap().unwrap_err().to_string().contains("--root"));
}
