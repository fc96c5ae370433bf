//! The files of artifacts: how the mirroring of each stands, and which hosts have had it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lariat_model::{
    Digest, Name, Size,
    inventory::{Artifact, Kind},
};
use serde::{Deserialize, Serialize};

use super::{
    HostId, Result, Tx,
    sql::{args, json, text},
};

/// Artifacts with the same file and URL share one pull.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) digest: Digest,
    /// None for a file that is uploaded.
    pub(crate) url: Option<String>,
}

impl Origin {
    /// None only for keys that an edit refuses.
    pub(crate) fn of(artifact: &Artifact) -> Option<Self> {
        Some(Self { digest: artifact.digest().ok()?, url: artifact.url.clone() })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mirror {
    pub(crate) done: Size,
    pub(crate) total: Option<Size>,
    pub(crate) error: Option<String>,
    /// In a row.
    pub(crate) failures: u32,
    /// None while a try is under way, or may begin.
    pub(crate) next_try: Option<Timestamp>,
}

impl Tx {
    pub(crate) async fn artifacts(&mut self) -> Result<BTreeMap<Name, Artifact>> {
        self.declarations(Kind::Artifact).await
    }

    pub(super) async fn replace_artifacts(
        &mut self,
        old: &BTreeMap<Name, Artifact>,
        new: &BTreeMap<Name, Artifact>,
    ) -> Result<()> {
        // Those that go as well: an apply that changed nothing leaves their files awaited.
        for (one, other) in [(old, new), (new, old)] {
            for (name, artifact) in one {
                if let Some(origin) = Origin::of(artifact)
                    && other.get(name) != Some(artifact)
                {
                    self.save_mirror(&origin, &Mirror::default()).await?;
                    let sql = "DELETE FROM awaited_blobs WHERE digest = $1";
                    self.run(sql, args![text(origin.digest)]).await?;
                }
            }
        }
        self.replace_declarations(Kind::Artifact, old, new).await
    }

    /// With those that no artifact names any more.
    pub(crate) async fn mirrors(&mut self) -> Result<BTreeMap<Origin, Mirror>> {
        self.all("SELECT digest, url, mirror FROM artifact_files", args![], |row| {
            let url = Some(row.text::<String>("url")?).filter(|url| !url.is_empty());
            Ok((Origin { digest: row.text("digest")?, url }, row.json("mirror")?))
        })
        .await
    }

    pub(crate) async fn save_mirror(&mut self, origin: &Origin, mirror: &Mirror) -> Result<()> {
        let sql = "INSERT INTO artifact_files (digest, url, mirror) VALUES ($1, $2, $3)
                   ON CONFLICT (digest, url) DO UPDATE SET mirror = excluded.mirror";
        let url = origin.url.as_deref().unwrap_or_default();
        self.run(sql, args![text(origin.digest), url, json(mirror)]).await.map(drop)
    }

    pub(crate) async fn forget_artifact_file(&mut self, digest: Digest) -> Result<()> {
        self.run("DELETE FROM artifact_files WHERE digest = $1", args![text(digest)]).await?;
        self.run("DELETE FROM artifact_grants WHERE digest = $1", args![text(digest)]).await?;
        Ok(())
    }

    pub(crate) async fn grant_artifact(&mut self, host: HostId, digest: Digest) -> Result<()> {
        let sql = "INSERT INTO artifact_grants (host_id, digest) VALUES ($1, $2)
                   ON CONFLICT DO NOTHING";
        self.run(sql, args![host, text(digest)]).await.map(drop)
    }

    pub(crate) async fn was_granted(&mut self, host: HostId, digest: Digest) -> Result<bool> {
        let sql = "SELECT count(*) AS n FROM artifact_grants WHERE host_id = $1 AND digest = $2";
        Ok(self.number(sql, args![host, text(digest)]).await? > 0)
    }

    /// Of every revision that a host has, awaits or may go back to.
    pub(crate) async fn part_ids(&mut self) -> Result<Vec<Digest>> {
        self.all("SELECT id FROM role_parts", args![], |row| row.text("id")).await
    }
}
