//! The agent's own files.

use std::{
    fs::{self, File, Permissions},
    io::{ErrorKind, Write},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use lariat_model::agent::{Config, files};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use serde::{Serialize, de::DeserializeOwned};

use crate::rota::Failures;

#[derive(Clone)]
pub(crate) struct State {
    root: PathBuf,
    /// In memory only.
    pub failures: Failures,
}

impl State {
    pub(crate) fn new(root: &Path) -> Self {
        Self { root: root.into(), failures: Failures::default() }
    }

    /// False under `--root`, which moves files only.
    pub(crate) fn is_this_machine(&self) -> bool {
        self.root == Path::new("/")
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.root.join(file.trim_start_matches('/'))
    }

    /// None only if the file does not exist: one that cannot be read is not to be made anew.
    pub(crate) fn read(&self, file: &str) -> Result<Option<String>> {
        let path = self.path(file);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub(crate) fn require(&self, file: &str) -> Result<String> {
        self.read(file)?.with_context(|| format!("{} is missing", self.path(file).display()))
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        // serde's own message may quote a value, and the config holds a token.
        let damaged = |error: serde_json::Error| {
            let (line, column) = (error.line(), error.column());
            anyhow!("{} is not valid at line {line}, column {column}", self.path(file).display())
        };
        self.read(file)?.map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    /// After a crash the file is the old one or the new one. Its mode is 0600 from the start.
    pub(crate) fn write(&self, file: &str, contents: &str) -> Result<()> {
        self.write_with_mode(file, contents, 0o600)
    }

    /// It is made in its own folder, and so has the SELinux type that files there inherit.
    pub(crate) fn write_with_mode(&self, file: &str, contents: &str, mode: u32) -> Result<()> {
        let path = self.path(file);
        let folder = path.parent().unwrap_or(&self.root);
        let write = || {
            fs::create_dir_all(folder)?;
            let mut new = tempfile::NamedTempFile::new_in(folder)?;
            new.write_all(contents.as_bytes())?;
            new.as_file().set_permissions(Permissions::from_mode(mode))?;
            new.as_file().sync_all()?;
            new.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn remove(&self, file: &str) -> Result<()> {
        let path = self.path(file);
        let folder = path.parent().unwrap_or(&self.root);
        let remove = || fs::remove_file(&path).and_then(|()| File::open(folder)?.sync_all());
        remove().with_context(|| format!("cannot remove {}", path.display()))
    }

    pub(crate) fn write_json(&self, file: &str, value: &impl Serialize) -> Result<()> {
        self.write(file, &serde_json::to_string(value)?)
    }

    pub(crate) fn config(&self) -> Result<Config> {
        self.read_json(files::CONFIG)?.with_context(|| {
            let path = self.path(files::CONFIG);
            format!("{} is missing: the agent runs on machines that Lariat boots", path.display())
        })
    }

    /// A damaged list is no reason to stop: the config names servers too.
    pub(crate) fn announced_servers(&self) -> Vec<SocketAddr> {
        let saved = self.read_json(files::SERVERS).inspect_err(|error| tracing::warn!("{error:#}"));
        saved.ok().flatten().unwrap_or_default()
    }

    /// The key is saved before any server sees it, so that an agent which is restarted while it
    /// enrolls is not taken for a second claimant.
    pub(crate) fn ensure_key(&self) -> Result<()> {
        if self.read(files::KEY)?.is_none() {
            let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
            self.write(files::KEY, &key.serialize_pem())?;
        }
        Ok(())
    }

    pub(crate) fn signing_request(&self) -> Result<String> {
        let key = KeyPair::from_pem(&self.require(files::KEY)?)
            .with_context(|| format!("{} is not a key", self.path(files::KEY).display()))?;
        Ok(CertificateParams::default().serialize_request(&key)?.pem()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_private_and_outlives_a_restart() {
        let root = tempfile::tempdir().unwrap();
        let state = State::new(root.path());
        state.ensure_key().unwrap();
        let first = state.require(files::KEY).unwrap();
        state.ensure_key().unwrap();
        assert_eq!(state.require(files::KEY).unwrap(), first);
        let mode = fs::metadata(state.path(files::KEY)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        assert!(state.signing_request().unwrap().contains("CERTIFICATE REQUEST"));
    }

    #[test]
    fn a_damaged_config_is_named_but_not_quoted() {
        let root = tempfile::tempdir().unwrap();
        let state = State::new(root.path());
        state.write(files::CONFIG, r#"{"servers": "s3cret"}"#).unwrap();
        let error = format!("{:#}", state.config().err().unwrap());
        assert!(error.contains("agent.json") && !error.contains("s3cret"), "{error}");
    }
}
