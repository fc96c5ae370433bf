//! The data folder, and the keys that the first start makes.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use jiff::Timestamp;
use lariat_model::hash::sha256;
use rustix::fs::OFlags;

use crate::{
    StartError,
    pki::Ca,
    store::Store,
    vault::{Purpose, Vault, random_token},
};

/// Locked for as long as this is held.
pub(crate) struct DataDir {
    pub(crate) path: PathBuf,
    /// SQLite's file, locked. To close any descriptor of a file drops all POSIX locks that the
    /// process has on it, and SQLite's are such: so it is opened once, and outlives the store.
    database: OnceLock<File>,
    _lock: File,
}

impl DataDir {
    pub(crate) fn open(path: &Path) -> Result<Self, StartError> {
        let unusable = |error: io::Error| {
            StartError(format!(
                "cannot use {} as the data folder: {error}; give another with --data-dir",
                path.display()
            ))
        };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let path = path.canonicalize().map_err(unusable)?;
        // Root may be at work in a folder in which the service's user can leave a link.
        let mut options = OpenOptions::new();
        options.append(true).create(true).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
        let lock = options.open(path.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                StartError(format!("another lariat is using {}: stop it first", path.display()))
            }
            TryLockError::Error(error) => unusable(error),
        })?;
        for folder in ["files", "boot-templates"] {
            fs::create_dir_all(path.join(folder)).map_err(unusable)?;
        }
        Ok(Self { path, database: OnceLock::new(), _lock: lock })
    }

    /// Made here so that it is private, as SQLite then makes its other files too. The lock is on
    /// the file itself, which a link or a mount can bring into another folder.
    pub(crate) fn sqlite_file(&self) -> Result<PathBuf, StartError> {
        let path = self.path.join("lariat.db");
        if self.database.get().is_some() {
            return Ok(path);
        }
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let file = file.map_err(|error| self.failed("lariat.db", error))?;
        // This is flock, which neither sees SQLite's own locks nor is in their way.
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StartError(format!(
                "another lariat is using {}, from another data folder: stop it first, or give \
                 both a PostgreSQL with --database-url, since SQLite is for one server",
                path.display()
            )),
            TryLockError::Error(error) => self.failed("lariat.db", error),
        })?;
        _ = self.database.set(file);
        Ok(path)
    }

    /// What this folder's server is known by on the roster. The first call makes it.
    pub(crate) fn server_id(&self) -> Result<String, StartError> {
        let Some(id) = self.read("server.id")? else {
            let id = random_token()[..12].to_owned();
            return self.write("server.id", &format!("{id}\n"), 0o644).map(|()| id);
        };
        if id.len() != 12 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let file = self.path.join("server.id");
            let remedy = "delete it to have a new one made";
            return Err(StartError(format!("{} is damaged: {remedy}", file.display())));
        }
        Ok(id)
    }

    /// Opens the CA with `secret.key`, or makes both.
    pub(crate) async fn keys(&self, store: &Store) -> Result<(Vault, Ca), StartError> {
        let key_file = self.path.join("secret.key").display().to_string();
        let mut tx = store.write().await?;
        // Two servers that start at once on one database must not both make a CA.
        tx.lock_inventory().await?;
        let stored = tx.setting("ca_certificate").await?.zip(tx.setting("ca_key").await?);
        // A new site would disown every agent, and its backup would replace the last good one.
        if stored.is_none() && self.read("ca.pem")?.is_some() {
            return Err(site_is_lost(&self.path));
        }
        let key = match (self.read("secret.key")?, &stored) {
            (Some(key), _) => key,
            (None, None) => self.new_secret("secret.key")?,
            (None, Some(_)) => {
                return Err(StartError(format!(
                    "{key_file} is missing, and the database's secrets are sealed with it: put it \
                     back, or copy it from a server that uses this database"
                )));
            }
        };
        let wrong_key = || {
            StartError(format!(
                "{key_file} is not the key of this database: put back the one that was made with \
                 it, or copy it from a server that uses this database"
            ))
        };
        let vault = Vault::new(&key).ok_or_else(wrong_key)?;

        let unusable = |error| StartError(format!("the CA cannot be used: {error}"));
        let (certificate, key) = match stored {
            Some((certificate, sealed)) => {
                (certificate, vault.open(Purpose::CaKey, &sealed).ok_or_else(wrong_key)?)
            }
            None => {
                let (certificate, key) =
                    Ca::generate("Lariat", Timestamp::now()).map_err(unusable)?;
                tx.set_setting("ca_certificate", &certificate).await?;
                tx.set_setting("ca_key", &vault.seal(Purpose::CaKey, &key)).await?;
                (certificate, key)
            }
        };
        tx.commit().await?;

        self.write("ca.pem", &certificate, 0o644)?;
        Ok((vault, Ca::load(certificate, &key).map_err(unusable)?))
    }

    /// The one in `admin.token`, or a new one if that is gone or revoked. Only once the server is on
    /// the roster, or a copy of a folder would revoke the token of the original.
    pub(crate) async fn admit_admin_token(&self, store: &Store) -> Result<(), StartError> {
        let (id, mut tx) = (self.server_id()?, store.write().await?);
        tx.lock_inventory().await?;
        let token = match self.read("admin.token")? {
            Some(token) if !tx.is_admin_token_revoked(&id, sha256(&token)).await? => token,
            _ => self.new_secret("admin.token")?,
        };
        if token.len() < 32 {
            return Err(StartError(
                "admin.token is too short to be safe: delete it to have a new one made".into(),
            ));
        }
        tx.set_admin_token(&id, sha256(token)).await?;
        Ok(tx.commit().await?)
    }

    fn read(&self, name: &str) -> Result<Option<String>, StartError> {
        match fs::read_to_string(self.path.join(name)) {
            Ok(text) => Ok(Some(text.trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(name, error)),
        }
    }

    fn new_secret(&self, name: &str) -> Result<String, StartError> {
        let secret = random_token();
        self.write(name, &format!("{secret}\n"), 0o600).map(|()| secret)
    }

    /// Whole or not at all, and on disk when it returns.
    pub(crate) fn write(&self, name: &str, text: &str, mode: u32) -> Result<(), StartError> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
            file.as_file().sync_all()?;
            file.persist(self.path.join(name))?;
            File::open(&self.path)?.sync_all()
        };
        write().map_err(|error| self.failed(name, error))
    }

    pub(crate) fn failed(&self, name: &str, error: io::Error) -> StartError {
        StartError(format!("cannot use {}: {error}", self.path.join(name).display()))
    }
}

/// For a folder that has a `ca.pem`, and a database that has no CA.
pub(crate) fn site_is_lost(dir: &Path) -> StartError {
    StartError(format!(
        "{} has served a site, and the database holds none: check the database, restore a backup, \
         or delete ca.pem there to begin anew",
        dir.display()
    ))
}
