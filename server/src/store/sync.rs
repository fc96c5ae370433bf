//! The repository that the server follows, and how it stands with it.

use lariat_model::sync::{Settings, Status};
use serde::{Deserialize, Serialize};

use super::{
    Result, Tx,
    sql::{args, json},
};

/// Lock the inventory before changing it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredSync {
    /// With its secrets masked.
    pub(crate) settings: Settings,
    /// The settings with their secrets, sealed.
    pub(crate) sealed: String,
    pub(crate) status: Status,
    /// How often a look has been asked for, and how often it had been when the last one began.
    pub(crate) asked: i64,
    pub(crate) answered: i64,
    /// The next look is to apply its commit, even if that has been applied before.
    pub(crate) is_forced: bool,
    /// A commit, and the hosts that a person has allowed it to remove.
    pub(crate) approved: Option<(String, Vec<String>)>,
    /// Those that the present commit waits to remove.
    pub(crate) removals: Vec<String>,
}

impl Tx {
    pub(crate) async fn sync(&mut self) -> Result<Option<StoredSync>> {
        Ok(self.json_setting("sync").await?.flatten())
    }

    pub(crate) async fn set_sync(&mut self, sync: Option<&StoredSync>) -> Result<()> {
        self.set_setting("sync", &json(&sync)).await
    }

    pub(crate) async fn abort_commit(&mut self, id: &str) -> Result<()> {
        let sql = "INSERT INTO aborted_commits (id) VALUES ($1) ON CONFLICT DO NOTHING";
        self.run(sql, args![id]).await.map(drop)
    }

    pub(crate) async fn is_commit_aborted(&mut self, id: &str) -> Result<bool> {
        Ok(self
            .number("SELECT count(*) AS n FROM aborted_commits WHERE id = $1", args![id])
            .await?
            > 0)
    }
}
