//! The operator's own certificate, from files that something else renews.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use lariat_model::{Digest, hash::sha256};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::ClientCertificate;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const LARGEST: u64 = 1 << 20;

/// PEM files. They may be one and the same.
#[derive(Debug, Clone)]
pub struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
}

pub(crate) struct Supplied {
    files: CertificateFiles,
    current: Mutex<Loaded>,
}

#[derive(Clone)]
struct Loaded {
    key: Arc<CertifiedKey>,
    /// Of the chain, which no other key goes with.
    digest: Digest,
    expires_at: Timestamp,
}

impl Supplied {
    pub(crate) fn load(files: &CertificateFiles) -> Result<Arc<Self>, String> {
        let loaded = files.load()?;
        loaded.announce();
        Ok(Arc::new(Self { files: files.clone(), current: loaded.into() }))
    }

    pub(super) fn key(&self) -> Arc<CertifiedKey> {
        self.current().key.clone()
    }

    fn current(&self) -> std::sync::MutexGuard<'_, Loaded> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Goes by what the files hold, since tools replace them by link, by rename and in place.
    /// `report` is given the expiry of the pair in use, and whether the files hold a bad one.
    pub(crate) async fn follow(&self, report: impl Fn(Timestamp, bool)) {
        let mut told = None;
        loop {
            report(self.current().expires_at, told.is_some());
            tokio::time::sleep(LOOK_EVERY).await;
            let files = self.files.clone();
            let Ok(loaded) = tokio::task::spawn_blocking(move || files.load()).await else {
                continue;
            };
            match &loaded {
                Ok(new) if new.digest == self.current().digest => {}
                Ok(new) => {
                    *self.current() = new.clone();
                    new.announce();
                }
                Err(why) if told.as_ref() == Some(why) => {}
                Err(why) => tracing::warn!("keeping the certificate that is in use: {why}"),
            }
            told = loaded.err();
        }
    }
}

impl Loaded {
    /// One that has expired is no reason to keep machines from booting.
    fn announce(&self) {
        match self.expires_at {
            at if at < Timestamp::now() => tracing::warn!("--tls-cert expired at {at}: renew it"),
            at => tracing::info!("using the certificate of --tls-cert, which expires at {at}"),
        }
    }
}

impl CertificateFiles {
    /// The PEM parser's own errors may quote the key.
    fn load(&self) -> Result<Loaded, String> {
        let (chain_name, key_name) = (self.chain.display(), self.key.display());
        let (pem, key) = (read("--tls-cert", &self.chain)?, read("--tls-key", &self.key)?);
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
        let chain = chain.unwrap_or_default();
        let leaf = chain.first().and_then(|der| ClientCertificate::from_der(der));
        let leaf = leaf.ok_or_else(|| {
            format!("--tls-cert: {chain_name} is not certificates in PEM, with the server's first")
        })?;
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| {
            format!("--tls-key: {key_name} has no private key in PEM, without a passphrase")
        })?;
        let provider = CryptoProvider::get_default().ok_or("no crypto provider")?;
        let key = CertifiedKey::from_der(chain, key, provider).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("--tls-key: {key_name} is not the key of the first certificate in {chain_name}")
            }
            _ => format!(
                "{chain_name} and {key_name} cannot be used ({error}): give an X.509 v3 certificate, \
                 with a key of RSA (2048 to 4096 bits), P-256, P-384 or Ed25519"
            ),
        })?;
        Ok(Loaded { key: key.into(), digest: sha256(&pem), expires_at: leaf.expires_at })
    }
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= LARGEST => Ok(bytes),
        Ok(_) => Err(format!("{flag}: {} is over 1 MiB, and so no PEM file", path.display())),
        Err(error) => Err(format!("{flag}: cannot read {}: {error}", path.display())),
    }
}
