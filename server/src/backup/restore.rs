//! Puts a backup into a data folder and a database that hold no site.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use jiff::Timestamp;
use lariat_model::{Size, hash};
use serde::Serialize;

use super::{
    Result,
    additions::Additions,
    archive::{Reader, Span},
    cannot,
    contents::BLOBS,
    database::{
        Database, ON_POSTGRES, ON_POSTGRES_TEXT, RESTORING, SQLITE, SQLITE_ENDINGS, has_content,
        opens,
    },
    settle::{self, Settled},
};
use crate::{
    Config, StartError,
    store::dump::{Loaded, Loader, Place},
};

/// SQLite's file until it is whole.
const UNFINISHED: &str = "lariat.db.restoring";

#[derive(Debug, Serialize)]
pub struct Restored {
    pub made_at: Timestamp,
    pub release: String,
    pub rows: u64,
    pub files: usize,
    /// Files that the folder had, and that stay though the backup's differ.
    pub kept: Vec<String>,
    #[serde(flatten)]
    pub settled: Settled,
}

pub async fn restore(config: &Config, file: &Path) -> Result<Restored> {
    let (database, mut backup) = (Database::of(config)?, Reader::open(file)?);
    settle::skip_ids(&mut backup.manifest.tables);
    let key = key_in(&backup).map_err(cannot("restore", file))?;
    let mut folder = Additions::open(database.dir)?;
    ensure_vacant(&database, &key)?;
    ensure_room(database.dir, &backup)?;

    folder.mark(RESTORING, "A restore into this folder has not ended.\n")?;
    let unfinished = database.dir.join(UNFINISHED);
    let place = match database.url {
        Some(url) => folder.mark(ON_POSTGRES, ON_POSTGRES_TEXT).map(|()| Place::Postgres(url))?,
        None => {
            folder.remove(UNFINISHED)?;
            folder.add(UNFINISHED.as_ref(), 0o600, io::empty())?;
            Place::Sqlite(&unfinished)
        }
    };
    let mut loaded = load(&backup, file, place).await?;
    if !loaded.tx.setting("ca_key").await?.is_some_and(|sealed| opens(&key, &sealed)) {
        let why = "is damaged: its secret.key does not open its database";
        return Err(StartError(format!("{} {why}", file.display())));
    }
    let (made_at, rows) = (backup.manifest.made_at, loaded.rows);
    let settled = settle::settle(&mut loaded.tx, made_at).await?;
    let kept = unpack(&backup, database.dir, &mut folder)?;

    loaded.commit().await?;
    if database.url.is_none() {
        folder.rename(UNFINISHED, SQLITE)?;
    }
    folder.keep();
    folder.remove(RESTORING)?;
    let files = backup.files.len() - kept.len();
    Ok(Restored { made_at, release: backup.manifest.release, rows, files, kept, settled })
}

fn key_in(backup: &Reader) -> io::Result<String> {
    let found = backup.files.iter().find(|(path, ..)| path == Path::new("secret.key"));
    let (.., span) = found.ok_or_else(|| io::Error::other("it has no secret.key"))?;
    io::read_to_string(backup.content(*span)?.take(1_024))
}

/// A folder that has lost only its database is vacant for a backup of the same site.
fn ensure_vacant(database: &Database, key: &str) -> Result<()> {
    let taken = |by: &str, remedy: &str| {
        Err(StartError(format!("{} already holds a site ({by}): {remedy}", database.dir.display())))
    };
    let key_file = database.dir.join("secret.key");
    match fs::read_to_string(&key_file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok(own) if own.trim() == key.trim() => {}
        Ok(_) => {
            return taken("another secret.key", "move all that is in it away, or name another");
        }
        Err(error) => return Err(cannot("read", &key_file)(error)),
    }
    for ending in SQLITE_ENDINGS {
        let name = format!("{SQLITE}{ending}");
        if has_content(&database.dir.join(&name))? {
            return taken(&name, "to replace it, first move lariat.db* away");
        }
    }
    Ok(())
}

/// Of the files alone, which are most of it and would be written last.
fn ensure_room(dir: &Path, backup: &Reader) -> Result<()> {
    let missing = backup.files.iter().filter(|(path, ..)| !dir.join(path).exists());
    let needed: u64 = missing.map(|(.., span)| span.size).sum();
    let blobs = Path::new(BLOBS).ancestors().map(|it| dir.join(it)).find(|it| it.exists());
    let disk = rustix::fs::statvfs(blobs.as_deref().unwrap_or(dir));
    let disk = disk.map_err(|error| cannot("read", dir)(error.into()))?;
    match disk.f_bavail.saturating_mul(disk.f_frsize) {
        free if free < needed => Err(StartError(format!(
            "the backup's files take {}, and {} has room for {}: free some",
            Size(needed),
            dir.display(),
            Size(free)
        ))),
        _ => Ok(()),
    }
}

async fn load(backup: &Reader, file: &Path, place: Place<'_>) -> Result<Loaded> {
    let (manifest, unread) = (&backup.manifest, cannot("restore", file));
    let loader = Loader::begin(place, &manifest.migrations, &manifest.tables).await?;
    let mut loader = loader.ok_or_else(occupied)?;
    for &(table, part) in &backup.parts {
        for row in backup.rows(part).map_err(&unread)? {
            loader.add(table, row.map_err(&unread)?).await?;
        }
    }
    Ok(loader.finish().await?)
}

pub(super) fn occupied() -> StartError {
    let remedy = "name an empty one, or stop its servers and drop and create it again";
    StartError(format!("the PostgreSQL database already holds a site: {remedy}"))
}

/// Gives the files that were there and differ. They are likely the newer, so they stay.
fn unpack(backup: &Reader, dir: &Path, folder: &mut Additions) -> Result<Vec<String>> {
    let is_same = |own: &Path, span: Span| {
        io::Result::Ok(
            hash::of_reader(File::open(own)?)? == hash::of_reader(backup.content(span)?)?,
        )
    };
    let mut kept = Vec::new();
    for (path, mode, span) in &backup.files {
        let own = dir.join(path);
        if own.symlink_metadata().is_err() {
            let is_secret = ["secret.key", "admin.token"].iter().any(|it| path == Path::new(it));
            let mode = if is_secret { 0o600 } else { mode & 0o755 | 0o600 };
            folder.add(path, mode, backup.content(*span).map_err(cannot("restore", &own))?)?;
        } else if !is_same(&own, *span).map_err(cannot("read", &own))? {
            kept.push(path.display().to_string());
        }
    }
    folder.sync().map(|()| kept)
}
