//! Each host's latest build.

use lariat_model::{
    Digest, Name,
    api::{BuiltFrom, Release},
    inventory::{Architecture, Disk, Image},
    lifecycle::{Build, Outcome},
    service::WipeTerms,
};
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx, VersionId,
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
    /// What the machine is taken to be, until it boots and says.
    #[serde(default)]
    pub(crate) architecture: Architecture,
    /// Settled once the image has been checked, as are `agent` and `spare`.
    pub(crate) release: Option<Release>,
    pub(crate) agent: Option<Digest>,
    #[serde(default)]
    pub(crate) spare: Option<Spare>,
    /// Of the BMC that powered the machine on.
    pub(crate) bmc_guid: Option<String>,
    /// The disk that an attempt has had leave to write.
    pub(crate) begun_disk: Option<Disk>,
    #[serde(default)]
    pub(crate) wipe: Option<WipeTerms>,
    /// The machine is waiting in a live system that cannot do this build, and must boot again.
    #[serde(default)]
    pub(crate) restarts_live: bool,
    /// What the operator has allowed its bootstrap roles to write.
    #[serde(default)]
    pub(crate) other_disks: Vec<String>,
}

/// What a build has for a machine that turns out to be of the other architecture.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a build has one")]
pub(crate) enum Spare {
    Ready { release: Release, agent: Option<Digest> },
    Lacking { remedy: String },
}

impl Terms {
    /// With nothing settled, and no leave to overwrite anything.
    pub(crate) fn new(image_name: &Name, image: &Image, architecture: Architecture) -> Self {
        Self {
            image_name: image_name.clone(),
            image: image.clone(),
            erase: false,
            architecture,
            release: None,
            agent: None,
            spare: None,
            bmc_guid: None,
            begun_disk: None,
            wipe: None,
            restarts_live: false,
            other_disks: Vec::new(),
        }
    }

    pub(crate) fn releases(&self) -> impl Iterator<Item = &Release> {
        self.release.iter().chain(self.ready_spare().map(|(release, _)| release))
    }

    /// All that the build may serve.
    pub(crate) fn blobs(&self) -> Vec<Digest> {
        let files = self.releases().flat_map(|release| release.files.digests());
        files.chain(self.agent).chain(self.ready_spare().and_then(|(_, agent)| agent)).collect()
    }

    fn ready_spare(&self) -> Option<(&Release, Option<Digest>)> {
        match &self.spare {
            Some(Spare::Ready { release, agent }) => Some((release, *agent)),
            _ => None,
        }
    }
}

impl BuildRow {
    /// None unless it ended `built`.
    pub(crate) fn built_from(&self) -> Option<BuiltFrom> {
        let Terms { image_name, image, release, .. } = &self.terms;
        let release = release.as_ref().filter(|_| self.progress.outcome == Some(Outcome::Built))?;
        let VersionId { family, source, version, architecture } = VersionId::of(image, release);
        Some(BuiltFrom { image: image_name.clone(), family, source, version, architecture })
    }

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
        self.forget_closed_build(host).await?;
        let sql = "INSERT INTO builds (host_id, is_open, progress, terms) VALUES ($1, 1, $2, $3)";
        self.run(sql, args![host, json(progress), json(terms)]).await.map(drop)
    }

    pub(crate) async fn forget_closed_build(&mut self, host: HostId) -> Result<()> {
        let sql = "DELETE FROM builds WHERE host_id = $1 AND is_open = 0";
        self.run(sql, args![host]).await.map(drop)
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
