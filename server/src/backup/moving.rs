//! Moves a stopped site from SQLite to PostgreSQL. Nothing has happened in between, so unlike a
//! restore it cancels and pauses nothing.

use std::path::PathBuf;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use lariat_model::event::Event;
use serde::Serialize;

use super::{
    Result,
    additions::Additions,
    contents::ensure_no_planted_link,
    database::{Database, ON_POSTGRES, ON_POSTGRES_TEXT, SQLITE, SQLITE_ENDINGS},
    restore::occupied,
};
use crate::{
    Config, StartError,
    store::{
        NewEvent,
        dump::{Loader, Place, Snapshot},
    },
};

const MOVED: &str = "lariat.db.moved";

#[derive(Debug, Serialize)]
pub struct Moved {
    pub rows: u64,
    /// Where SQLite's file now is.
    pub old_file: PathBuf,
}

pub async fn move_to_postgres(config: &Config) -> Result<Moved> {
    let database = Database::of(config)?;
    let Some(url) = database.url else {
        let how = "by LARIAT_DATABASE_URL, or by `database_url` in the file of --config";
        return Err(StartError(format!("name an empty PostgreSQL database {how}")));
    };
    let source = Database { url: None, ..database };
    source.ensure_whole()?;
    if !source.has_sqlite()? {
        return Err(StartError(format!("there is no {} to move", source.file.display())));
    }
    ensure_no_planted_link(source.dir, SQLITE.as_ref())?;
    let mut folder = Additions::open(source.dir)?;
    // For its lock, which a server in another folder would hold too.
    folder.dir.sqlite_file()?;
    let mut loaded = Snapshot::with(source.place(), async |mut snapshot| {
        source.ensure_own(&mut snapshot).await?;
        let tables = snapshot.tables().await?;
        let loader = Loader::begin(Place::Postgres(url), &snapshot.migrations, &tables).await?;
        let mut loader = loader.ok_or_else(occupied)?;
        for (place, table) in tables.iter().enumerate() {
            let mut rows = snapshot.rows(table);
            while let Some(row) = rows.try_next().await? {
                loader.add(place, row).await?;
            }
        }
        Result::Ok(loader.finish().await?)
    })
    .await?;
    let (at, event, rows) = (Timestamp::now(), Event::MovedToPostgres, loaded.rows);
    loaded.tx.add_event(&NewEvent { host: None, at, actor: "move".into(), event }).await?;

    // First, so that at no moment could both be served.
    folder.mark(ON_POSTGRES, ON_POSTGRES_TEXT)?;
    loaded.commit().await?;
    folder.keep();
    for ending in SQLITE_ENDINGS {
        let (from, to) = (format!("{SQLITE}{ending}"), format!("{MOVED}{ending}"));
        // An earlier move's log must not be taken for this file's.
        folder.remove(&to)?;
        if source.dir.join(&from).exists() {
            folder.rename(&from, &to)?;
        }
    }
    Ok(Moved { rows, old_file: source.dir.join(MOVED) })
}
