//! The roster: what each server says of itself, and when it last did by the database's clock.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::{SignedDuration, Timestamp};
use lariat_model::{Digest, api::ServerState, inventory::Architecture};
use serde::{Deserialize, Serialize};

use super::{
    Dialect, Result, Store, Tx,
    sql::{Row, args, json},
};

const LIVE_FOR: SignedDuration = SignedDuration::from_secs(15);
/// Time for a server's machine to restart.
const EXPECTED_FOR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct About {
    pub(crate) name: String,
    pub(crate) data_dir: String,
    pub(crate) version: String,
    pub(crate) advertised: Vec<IpAddr>,
    /// All that its machine has or is known by.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) interfaces: Vec<String>,
    pub(crate) http_port: u16,
    pub(crate) https_port: u16,
    /// The executables that it hands to nodes.
    pub(crate) agents: BTreeMap<Architecture, Digest>,
    /// The flags that all servers should agree on.
    pub(crate) settings: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub(crate) struct ServerRow {
    pub(crate) id: String,
    pub(crate) about: About,
    /// With their sizes.
    pub(crate) blobs: BTreeMap<Digest, u64>,
    pub(crate) started_at: Timestamp,
    pub(crate) seen_at: Timestamp,
    /// When the row was read.
    pub(crate) unseen_for: SignedDuration,
    pub(crate) prunes_due: i64,
    has_stopped: bool,
}

impl ServerRow {
    pub(crate) fn state(&self) -> ServerState {
        match self.has_stopped {
            true => ServerState::Stopped,
            false if self.unseen_for < LIVE_FOR => ServerState::Live,
            false => ServerState::Silent,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state() == ServerState::Live
    }

    /// Live, or down for so short a time that it is worth waiting for.
    pub(crate) fn is_expected(&self) -> bool {
        self.unseen_for < EXPECTED_FOR
    }
}

impl std::fmt::Display for ServerRow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.about.name, self.id)
    }
}

impl Store {
    /// Whether other servers may be using the database.
    pub(crate) fn is_shared(&self) -> bool {
        self.dialect == Dialect::Postgres
    }

    /// Puts this process on the roster. Whatever the server's last process had claimed is free at
    /// once: the caller has that one's data folder, so it is dead.
    pub(crate) async fn add_server(&self, id: &str, about: &About) -> Result<()> {
        let mut tx = self.write().await?;
        let now = tx.clock().await?;
        let sql = "UPDATE claims SET expires_at = 0
                   WHERE owner IN (SELECT owner FROM servers WHERE id = $1 AND owner <> $2)";
        tx.run(sql, args![id, self.owner.as_str()]).await?;
        if !self.is_shared() {
            tx.run("DELETE FROM servers WHERE id <> $1", args![id]).await?;
        }
        let sql = "INSERT INTO servers
                       (id, about, blobs, owner, started_at, seen_at, stopped, prunes_due)
                   VALUES ($1, $2, '{}', $3, $4, $4, 0, 0)
                   ON CONFLICT (id) DO UPDATE
                   SET about = excluded.about, owner = excluded.owner, stopped = 0,
                       started_at = excluded.started_at, seen_at = excluded.seen_at";
        tx.run(sql, args![id, json(about), self.owner.as_str(), now]).await?;
        tx.mark_directory_changed().await?;
        tx.commit().await
    }
}

impl Tx {
    /// In the order of their ids.
    pub(crate) async fn servers(&mut self) -> Result<Vec<ServerRow>> {
        let now = self.clock().await?;
        let read = |row: Row| {
            Ok(ServerRow {
                id: row.text("id")?,
                about: row.json("about")?,
                blobs: row.json("blobs")?,
                started_at: row.time("started_at")?,
                seen_at: row.time("seen_at")?,
                unseen_for: SignedDuration::from_millis(now - row.int("seen_at")?),
                prunes_due: row.int("prunes_due")?,
                has_stopped: row.flag("stopped")?,
            })
        };
        let mut all: Vec<_> = self.all("SELECT * FROM servers", args![], read).await?;
        all.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(all)
    }

    pub(crate) async fn set_server_seen(
        &mut self,
        id: &str,
        about: &About,
        blobs: &BTreeMap<Digest, u64>,
    ) -> Result<()> {
        let now = self.clock().await?;
        let sql = "UPDATE servers SET about = $2, blobs = $3, seen_at = $4 WHERE id = $1";
        self.run(sql, args![id, json(about), json(blobs), now]).await.map(drop)
    }

    pub(crate) async fn set_server_stopped(&mut self, id: &str) -> Result<()> {
        let now = self.clock().await?;
        let sql = "UPDATE servers SET stopped = 1, seen_at = $2 WHERE id = $1";
        self.run(sql, args![id, now]).await.map(drop)
    }

    /// With its `admin.token`, unless another server has the same.
    pub(crate) async fn delete_server(&mut self, id: &str) -> Result<()> {
        self.run("DELETE FROM servers WHERE id = $1", args![id]).await?;
        // Its row of `server_tokens` stays, by which it learns of that if it ever comes back.
        let sql = "DELETE FROM tokens WHERE access IS NULL
                   AND hash IN (SELECT hash FROM server_tokens WHERE server = $1)
                   AND hash NOT IN (SELECT hash FROM server_tokens JOIN servers ON servers.id = server)";
        self.run(sql, args![id]).await?;
        self.mark_directory_changed().await
    }

    /// Of every server but this one.
    pub(crate) async fn ask_servers_to_prune(&mut self, id: &str) -> Result<()> {
        let sql = "UPDATE servers SET prunes_due = prunes_due + 1 WHERE id <> $1";
        self.run(sql, args![id]).await.map(drop)
    }

    pub(crate) async fn set_prunes_followed(&mut self, id: &str, count: i64) -> Result<()> {
        let sql = "UPDATE servers SET prunes_due = prunes_due - $2 WHERE id = $1";
        self.run(sql, args![id, count]).await.map(drop)
    }

    /// The server that is doing this work, or was until it died.
    pub(crate) async fn claimant(&mut self, work: &str) -> Result<Option<About>> {
        let sql = "SELECT about FROM servers JOIN claims ON claims.owner = servers.owner
                   WHERE work = $1";
        self.first(sql, args![work], |row| row.json("about")).await
    }
}
