//! Each host's latest build.

use jiff::Timestamp;
use lariat_model::{
    Digest, Name,
    api::{BuiltFrom, Release},
    inventory::{Architecture, Disk, Image},
    lifecycle::{Build, Outcome, Step},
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

/// Who has the next move.
fn waits_for(progress: &Build, terms: &Terms) -> String {
    match progress.step {
        Step::Image => format!("server: image {} {}", terms.image_name, terms.architecture),
        Step::PowerOff | Step::PowerOn => "server: power".into(),
        Step::Boot | Step::Live | Step::Checks | Step::Install | Step::Wipe => "machine".into(),
        Step::Waiting => "operator".into(),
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
        let sql = "INSERT INTO builds (host_id, is_open, progress, terms, waits_for, deadline)
                   VALUES ($1, 1, $2, $3, $4, $5)";
        let (waits_for, deadline) = (waits_for(progress, terms), progress.deadline);
        self.run(sql, args![host, json(progress), json(terms), waits_for, deadline]).await.map(drop)
    }

    pub(crate) async fn forget_closed_build(&mut self, host: HostId) -> Result<()> {
        let sql = "DELETE FROM builds WHERE host_id = $1 AND is_open = 0";
        self.run(sql, args![host]).await.map(drop)
    }

    pub(crate) async fn save_build(&mut self, build: &BuildRow) -> Result<()> {
        let BuildRow { id, progress, terms, .. } = build;
        let sql = "UPDATE builds SET is_open = $2, progress = $3, terms = $4, waits_for = $5, deadline = $6
                   WHERE id = $1";
        let (is_open, waits_for) = (progress.is_open(), waits_for(progress, terms));
        let args = args![*id, is_open, json(progress), json(terms), waits_for, progress.deadline];
        self.run(sql, args).await.map(drop)
    }

    /// The ids of the oldest builds in each of the server's queues: one for power, and one for each
    /// image, so that a long pull holds up no other.
    pub(crate) async fn heads_of_queues(&mut self, most: i64) -> Result<Vec<i64>> {
        let sql =
            "SELECT DISTINCT waits_for FROM builds WHERE is_open = 1 AND waits_for LIKE 'server%'";
        let (queues, mut heads): (Vec<String>, Vec<i64>) =
            (self.all(sql, args![], |row| row.text("waits_for")).await?, Vec::new());
        for queue in queues {
            let sql =
                "SELECT id FROM builds WHERE is_open = 1 AND waits_for = $1 ORDER BY id LIMIT $2";
            heads.append(&mut self.all(sql, args![queue, most], |row| row.int("id")).await?);
        }
        Ok(heads)
    }

    /// The ids of the builds in the server's queues whose deadline is before `time`, and of their hosts.
    pub(crate) async fn queued_until(&mut self, time: Timestamp) -> Result<Vec<(i64, HostId)>> {
        let sql = "SELECT id, host_id FROM builds
                   WHERE is_open = 1 AND deadline < $1 AND waits_for LIKE 'server%'";
        self.all(sql, args![time], |row| Ok((row.int("id")?, row.int("host_id")?))).await
    }

    /// Their ids, and their hosts'.
    pub(crate) async fn overdue_builds(
        &mut self,
        now: Timestamp,
        most: i64,
    ) -> Result<Vec<(i64, HostId)>> {
        let sql = "SELECT id, host_id FROM builds WHERE is_open = 1 AND deadline < $1 ORDER BY deadline LIMIT $2";
        self.all(sql, args![now, most], |row| Ok((row.int("id")?, row.int("host_id")?))).await
    }

    pub(crate) async fn open_build(&mut self, id: i64) -> Result<Option<BuildRow>> {
        let sql = "SELECT id AS build_id, host_id, progress, terms FROM builds WHERE id = $1 AND is_open = 1";
        self.first(sql, args![id], |row| BuildRow::read(&row)).await
    }

    pub(crate) async fn open_builds(&mut self) -> Result<Vec<BuildRow>> {
        let sql = "SELECT id AS build_id, host_id, progress, terms FROM builds WHERE is_open = 1";
        self.all(sql, args![], |row| BuildRow::read(&row)).await
    }
}
