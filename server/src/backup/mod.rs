//! Backups, restores and the move from SQLite to PostgreSQL. See docs/backup.md.
//!
//! These run in a process of their own, so they block on files freely.

mod additions;
mod archive;
mod contents;
mod database;
mod moving;
mod restore;
mod save;
mod settle;

pub(crate) use database::open_store;
pub use moving::{Moved, move_to_postgres};
pub use restore::{Restored, restore};
pub use save::{Saved, save};
pub use settle::Settled;

use crate::StartError;

type Result<T> = std::result::Result<T, StartError>;

fn cannot(verb: &str, path: &std::path::Path) -> impl Fn(std::io::Error) -> StartError + use<> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| StartError(format!("{what}: {error}"))
}
