//! sushy-tools' Redfish emulator with its fake driver, whose power takes 1 to 11 s to change.

use std::{fs, net::SocketAddr};

use lariat_model::hash::sha256;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::tests::support::eventually;

/// Longer than IPMI allows.
pub(super) const PASSWORD: &str = "a password of more than twenty bytes";

pub(super) struct Sushy {
    pub(super) address: SocketAddr,
    pub(super) fingerprint: String,
    /// In PEM form.
    pub(super) ca: String,
    _process: Child,
    dir: TempDir,
}

impl Sushy {
    /// With a system for each UUID, and a certificate for `name`.
    pub(super) async fn start(uuids: &[&str], name: &str) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/scripts/install-sushy");
        let installed = Command::new(script).output().await.unwrap();
        assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));

        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "the BMCs' CA");
        let ca = CertifiedIssuer::self_signed(ca, crate::pki::new_key().unwrap()).unwrap();
        let (key, params) = (crate::pki::new_key().unwrap(), CertificateParams::new([name.into()]));
        let certificate = params.unwrap().signed_by(&key, &ca).unwrap();

        let dir = tempfile::tempdir().unwrap();
        let path = |name| dir.path().join(name);
        fs::write(path("certificate.pem"), certificate.pem()).unwrap();
        fs::write(path("key.pem"), key.serialize_pem()).unwrap();
        fs::write(path("sushy.conf"), include_str!("sushy.conf")).unwrap();
        let log = fs::File::create(path("log")).unwrap();
        let mut process = Command::new(String::from_utf8(installed.stdout).unwrap().trim())
            .args(["--fake", "--config"])
            .arg(path("sushy.conf"))
            .env("PASSWORD", PASSWORD)
            .env("SYSTEMS", uuids.join(" "))
            .env("TMPDIR", dir.path())
            .current_dir(&dir)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let address = eventually("sushy-emulator to listen", async || {
            let log = fs::read_to_string(path("log")).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "{log}");
            log.split_once("Running on https://")?.1.split_once('\n')?.0.parse().ok()
        });
        let (address, fingerprint) = (address.await, sha256(certificate.der()).to_string());
        Self { address, fingerprint, ca: ca.pem(), _process: process, dir }
    }

    /// A host's keys, with `path` after the address.
    pub(super) fn keys(&self, path: &str) -> Value {
        json!({"bmc": {
            "url": format!("redfish://{}{path}", self.address),
            "username": "admin", "password": PASSWORD, "fingerprint": self.fingerprint,
        }})
    }

    /// How many requests with this method it has logged.
    pub(super) fn count(&self, method: &str) -> usize {
        let log = fs::read_to_string(self.dir.path().join("log")).unwrap();
        log.matches(&format!("{method} /redfish")).count()
    }

    /// The system as the emulator itself shows it.
    pub(super) async fn system(&self, uuid: &str) -> Value {
        let ca = reqwest::Certificate::from_pem(self.ca.as_bytes()).unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build().unwrap();
        let request = http.get(format!("https://{}/redfish/v1/Systems/{uuid}", self.address));
        request.basic_auth("admin", Some(PASSWORD)).send().await.unwrap().json().await.unwrap()
    }
}
