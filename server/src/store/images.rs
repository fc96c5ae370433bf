//! The image versions that the server holds, and how the latest pull of each upstream stands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use lariat_model::{
    Digest,
    api::{Pull, Release},
    inventory::{Architecture, Family, Image, ImageFiles, ImageSource, Upstream},
};

use super::{
    Result, Tx,
    servers::ServerRow,
    sql::{Row, args, json, text},
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionId {
    pub(crate) family: Family,
    /// None for local files.
    pub(crate) source: Option<String>,
    pub(crate) version: String,
    pub(crate) architecture: Architecture,
}

impl VersionId {
    pub(crate) fn of(image: &Image, release: &Release) -> Self {
        let source = match image.source() {
            Ok(ImageSource::Mirrored(url)) => Some(url),
            _ => None,
        };
        Self::new(image.family, source, release)
    }

    fn pulled(upstream: &Upstream, release: &Release) -> Self {
        Self::new(upstream.family, Some(upstream.url.clone()), release)
    }

    fn new(family: Family, source: Option<String>, release: &Release) -> Self {
        Self { family, source, version: release.version(), architecture: release.architecture }
    }
}

pub(crate) struct Stream {
    /// What the last pull that succeeded brought.
    pub(crate) latest: Option<Release>,
    pub(crate) pull: Pull,
}

/// What the database says is there. A file may have been lost since.
pub(crate) struct Holdings {
    pub(crate) streams: BTreeMap<Upstream, Stream>,
    pub(crate) versions: BTreeMap<VersionId, ImageFiles>,
    /// For who has which file.
    pub(crate) servers: Vec<ServerRow>,
}

impl Holdings {
    /// What a build of the image would boot.
    pub(crate) fn release(&self, image: &Image, architecture: Architecture) -> Option<Release> {
        let Some(upstream) = image.upstream(architecture) else {
            return Release::local(image).filter(|release| release.architecture == architecture);
        };
        match &upstream.version {
            Some(pinned) => self.version(&upstream, pinned.as_str()),
            None => self.streams.get(&upstream)?.latest.clone(),
        }
    }

    pub(crate) fn releases(&self, image: &Image) -> Vec<Release> {
        image.architectures().iter().filter_map(|&each| self.release(image, each)).collect()
    }

    pub(crate) fn version(&self, upstream: &Upstream, version: &str) -> Option<Release> {
        let Upstream { family, architecture, .. } = *upstream;
        let (source, version) = (Some(upstream.url.clone()), version.to_owned());
        let id = VersionId { family, source, version, architecture };
        Some(Release { files: *self.versions.get(&id)?, version: Some(id.version), architecture })
    }
}

impl Tx {
    pub(crate) async fn streams(&mut self) -> Result<BTreeMap<Upstream, Stream>> {
        self.all("SELECT url, latest, pull FROM streams", args![], |row| {
            let stream = Stream { latest: row.json_or_null("latest")?, pull: row.json("pull")? };
            Ok((row.text("url")?, stream))
        })
        .await
    }

    pub(crate) async fn holdings(&mut self) -> Result<Holdings> {
        let read = |row: Row| {
            let id = VersionId {
                family: row.text("family")?,
                source: Some(row.text::<String>("source")?).filter(|url| !url.is_empty()),
                version: row.text("version")?,
                architecture: row.text("architecture")?,
            };
            Ok((id, row.json("files")?))
        };
        let versions = self.all("SELECT * FROM image_versions", args![], read).await?;
        Ok(Holdings { streams: self.streams().await?, versions, servers: self.servers().await? })
    }

    /// Without a `release`, the one before stays.
    pub(crate) async fn save_pull(
        &mut self,
        upstream: &Upstream,
        pull: &Pull,
        release: Option<&Release>,
    ) -> Result<()> {
        if let Some(release) = release {
            self.add_version(&VersionId::pulled(upstream, release), &release.files).await?;
        }
        let sql = "INSERT INTO streams (url, pull, latest) VALUES ($1, $2, $3)
                   ON CONFLICT (url) DO UPDATE
                   SET pull = excluded.pull, latest = coalesce(excluded.latest, streams.latest)";
        self.run(sql, args![text(upstream), json(pull), release.map(json)]).await.map(drop)
    }

    /// Lists an image's local files as a version, if it has such.
    pub(super) async fn add_local_version(&mut self, image: &Image) -> Result<()> {
        let Some(release) = Release::local(image) else { return Ok(()) };
        self.add_version(&VersionId::of(image, &release), &release.files).await
    }

    /// Its files are awaited no longer.
    async fn add_version(&mut self, id: &VersionId, files: &ImageFiles) -> Result<()> {
        let sql = "INSERT INTO image_versions (family, source, version, architecture, files)
                   VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (family, source, version, architecture)
                   DO UPDATE SET files = excluded.files";
        let mut args = key(id);
        args.push(json(files).into());
        self.run(sql, args).await?;
        for digest in files.digests() {
            self.run("DELETE FROM awaited_blobs WHERE digest = $1", args![text(digest)]).await?;
        }
        Ok(())
    }

    pub(crate) async fn delete_version(&mut self, id: &VersionId) -> Result<()> {
        let sql = "DELETE FROM image_versions
                   WHERE family = $1 AND source = $2 AND version = $3 AND architecture = $4";
        self.run(sql, key(id)).await.map(drop)
    }

    pub(crate) async fn await_blob(&mut self, digest: Digest, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO awaited_blobs (digest, since) VALUES ($1, $2)
                   ON CONFLICT (digest) DO UPDATE SET since = excluded.since";
        self.run(sql, args![text(digest), now]).await.map(drop)
    }

    /// Forgets those that were last asked for before `since`, and gives the rest.
    pub(crate) async fn awaited_blobs(&mut self, since: Timestamp) -> Result<BTreeSet<Digest>> {
        self.run("DELETE FROM awaited_blobs WHERE since < $1", args![since]).await?;
        self.all("SELECT digest FROM awaited_blobs", args![], |row| row.text("digest")).await
    }

    /// Once for each database: lists the versions that its images, streams and builds tell of.
    pub(super) async fn list_earlier_versions(&mut self) -> Result<()> {
        let sql = "DELETE FROM settings WHERE name = 'image_versions_unlisted'";
        if self.run(sql, args![]).await? == 0 {
            return Ok(());
        }
        for host in self.hosts().await? {
            let Some(build) = host.build else { continue };
            if let Some(release) = &build.terms.release {
                self.add_version(&VersionId::of(&build.terms.image, release), &release.files)
                    .await?;
            }
            self.set_built_from(host.id, build.built_from().as_ref()).await?;
        }
        for (upstream, stream) in self.streams().await? {
            self.save_pull(&upstream, &stream.pull, stream.latest.as_ref()).await?;
        }
        for image in self.catalog().await?.images.values() {
            self.add_local_version(image).await?;
        }
        Ok(())
    }
}

fn key(id: &VersionId) -> Vec<super::sql::Arg> {
    let source = id.source.as_deref().unwrap_or_default();
    args![id.family.as_str(), source, id.version.as_str(), id.architecture.as_str()]
}
