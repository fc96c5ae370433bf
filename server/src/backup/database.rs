//! Which database a data folder's site is in. The folder remembers, so that a flag that is
//! forgotten never brings up an empty site or an old one.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use secrecy::ExposeSecret;

use super::{Result, cannot};
use crate::{
    Config, StartError,
    data_dir::{DataDir, site_is_lost},
    store::{
        Store,
        dump::{Place, Snapshot},
    },
    vault::{Purpose, Vault},
};

pub(super) const SQLITE: &str = "lariat.db";
/// SQLite's file, and those that go with it.
pub(super) const SQLITE_ENDINGS: [&str; 3] = ["", "-wal", "-shm"];
pub(super) const ON_POSTGRES: &str = "on-postgres";
pub(super) const ON_POSTGRES_TEXT: &str =
    "This folder's site is in PostgreSQL. While this file is here, Lariat uses no lariat.db.\n";
/// It is there from the first change that a restore makes until after the last.
pub(super) const RESTORING: &str = "restoring";

pub(super) struct Database<'a> {
    pub(super) dir: &'a Path,
    pub(super) file: PathBuf,
    pub(super) url: Option<&'a str>,
}

impl<'a> Database<'a> {
    pub(super) fn of(config: &'a Config) -> Result<Self> {
        let (dir, url) = (&config.data_dir, config.database_url.as_ref());
        let url = url.map(ExposeSecret::expose_secret);
        let is_postgres =
            |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
        match url {
            Some(url) if !is_postgres(url) => Err(StartError(
                "--database-url takes postgres://…; leave it out for SQLite in the data folder"
                    .into(),
            )),
            None if dir.join(ON_POSTGRES).exists() => Err(StartError(format!(
                "the site of {} is in PostgreSQL: name its database by --config or \
                 LARIAT_DATABASE_URL, as for the server. To use SQLite after all, delete {}",
                dir.display(),
                dir.join(ON_POSTGRES).display()
            ))),
            _ => Ok(Self { dir, file: dir.join(SQLITE), url }),
        }
    }

    pub(super) fn place(&self) -> Place<'_> {
        self.url.map_or(Place::Sqlite(&self.file), Place::Postgres)
    }

    pub(super) fn has_sqlite(&self) -> Result<bool> {
        has_content(&self.file)
    }

    pub(super) fn ensure_whole(&self) -> Result<()> {
        match self.dir.join(RESTORING).exists() {
            true => Err(StartError(format!(
                "a restore into {} has not ended: let it, or run it again",
                self.dir.display()
            ))),
            false => Ok(()),
        }
    }

    /// That the snapshot is of the site which the folder last served, and that its key opens it.
    pub(super) async fn ensure_own(&self, snapshot: &mut Snapshot) -> Result<()> {
        if snapshot.migrations.is_empty() {
            return Err(self.no_site());
        }
        let tx = &mut snapshot.tx;
        let stored = tx.setting("ca_certificate").await?.zip(tx.setting("ca_key").await?);
        let (certificate, sealed) = stored.ok_or_else(|| self.no_site())?;
        let key_file = self.dir.join("secret.key");
        let key = fs::read_to_string(&key_file).map_err(cannot("read", &key_file))?;
        if !opens(&key, &sealed) || self.last_served().is_some_and(|it| it != certificate) {
            return Err(StartError(format!(
                "this database is not the one that goes with the keys in {}: {AS_THE_SERVER}",
                self.dir.display()
            )));
        }
        Ok(())
    }

    pub(super) fn no_site(&self) -> StartError {
        let name = self.url.map_or(self.file.display().to_string(), |_| "the database".into());
        StartError(format!("{name} holds no site: {AS_THE_SERVER}"))
    }

    /// Before an empty database is migrated, after which a restore would refuse it.
    fn ensure_never_served(&self) -> Result<()> {
        match self.last_served() {
            Some(_) => Err(site_is_lost(self.dir)),
            None => Ok(()),
        }
    }

    /// Each start writes the CA's certificate into the folder.
    fn last_served(&self) -> Option<String> {
        fs::read_to_string(self.dir.join("ca.pem")).ok()
    }
}

const AS_THE_SERVER: &str =
    "give the --data-dir, --config or LARIAT_DATABASE_URL that the server has";

pub(super) fn opens(key: &str, sealed_ca_key: &str) -> bool {
    Vault::new(key.trim()).is_some_and(|vault| vault.open(Purpose::CaKey, sealed_ca_key).is_some())
}

pub(super) fn has_content(file: &Path) -> Result<bool> {
    match file.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => Ok(found.map_err(cannot("read", file))?.len() > 0),
    }
}

/// For a server.
pub(crate) async fn open_store(
    config: &Config,
    data_dir: &DataDir,
    owner: String,
) -> Result<Store> {
    let database = Database::of(config)?;
    database.ensure_whole()?;
    let Some(url) = database.url else {
        let file = data_dir.sqlite_file()?;
        // To open it as a server does would change a newer release's file before refusing it.
        if database.has_sqlite()? {
            Snapshot::level(database.place()).await?;
        } else {
            database.ensure_never_served()?;
        }
        return Ok(Store::sqlite(&file, owner).await?);
    };
    let has_sqlite = database.has_sqlite()?;
    let is_empty = Snapshot::level(database.place()).await?.is_empty();
    if has_sqlite && is_empty {
        return Err(StartError(format!(
            "the database is empty, and {} holds a site: bring it along with \
             `lariat move-to-postgres`, or move that file and ca.pem away to begin anew",
            database.file.display()
        )));
    } else if is_empty {
        database.ensure_never_served()?;
    }
    let store = Store::postgres(url, owner).await?;
    // The URL of some other site must not shut the folder's own out.
    let certificate = store.read().await?.setting("ca_certificate").await?;
    if !has_sqlite || certificate == database.last_served() {
        data_dir.write(ON_POSTGRES, ON_POSTGRES_TEXT, 0o644)?;
    }
    Ok(store)
}
