//! Each host's latest build.

use lariat_model::{
    Digest, Name,
    api::Release,
    inventory::{Disk, Image},
    lifecycle::Build,
};
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx,
    sql::{Row, args, json},
};

#[derive(Debug, Clone)]
pub(crate) struct BuildRow {
    pub(crate) id: i64,
    pub(crate) host_id: HostId,
    pub(crate) progress: Build,
    pub(crate) terms: Terms,
}

/// What a build installs and may do. No later edit or pull changes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) image_name: Name,
    pub(crate) image: Image,
    pub(crate) erase: bool,
    /// Settled once the image has been checked, as is `agent`.
    pub(crate) release: Option<Release>,
    pub(crate) agent: Option<Digest>,
    /// Of the BMC that powered the machine on.
    pub(crate) bmc_guid: Option<String>,
    /// The disk that an attempt has had leave to write.
    pub(crate) begun_disk: Option<Disk>,
}

impl BuildRow {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.int("build_id")?,
            host_id: row.int("host_id")?,
            progress: row.json("progress")?,
            terms: row.json("terms")?,
        })
    }
}

impl Tx {
    /// Takes the place of the host's closed build. The constraint refuses it beside an open one.
    pub(crate) async fn add_build(
        &mut self,
        host: HostId,
        progress: &Build,
        terms: &Terms,
    ) -> Result<()> {
        self.run("DELETE FROM builds WHERE host_id = $1 AND is_open = 0", args![host]).await?;
        let sql = "INSERT INTO builds (host_id, is_open, progress, terms) VALUES ($1, 1, $2, $3)";
        self.run(sql, args![host, json(progress), json(terms)]).await.map(drop)
    }

    pub(crate) async fn save_build(&mut self, build: &BuildRow) -> Result<()> {
        let BuildRow { id, progress, terms, .. } = build;
        let sql = "UPDATE builds SET is_open = $2, progress = $3, terms = $4 WHERE id = $1";
        self.run(sql, args![*id, progress.is_open(), json(progress), json(terms)]).await.map(drop)
    }

    pub(crate) async fn open_builds(&mut self) -> Result<Vec<BuildRow>> {
        let sql = "SELECT id AS build_id, host_id, progress, terms FROM builds WHERE is_open = 1";
        self.all(sql, args![], |row| BuildRow::read(&row)).await
    }
}
