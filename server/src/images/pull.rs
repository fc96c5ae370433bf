//! Runs the pulls that have been asked for. A pull is a row, so it outlives a crash.

use std::time::Duration;

use jiff::Timestamp;
use lariat_model::{
    Digest, Size,
    api::{Pull, Release},
    event::Event,
    inventory::{Family, Upstream},
    text,
};
use tokio::sync::watch;

use super::{await_blobs, fedora_coreos, flatcar};
use crate::{
    App, Error, Result,
    blobs::Health,
    download::{Advice, Downloader},
    servers,
    timeline::{self, Actor},
};

const FOR_IMAGES: Advice = Advice {
    if_refused: "check the image's `stream` or `channel`, `version` and `mirror`",
    if_unreachable: "give the image a `mirror` or local files",
    voucher: "the stream's metadata",
};

/// One pull under way. Its errors are for the operator.
pub(super) struct Puller<'a> {
    pub(super) app: &'a App,
    pub(super) upstream: &'a Upstream,
    pub(super) downloader: Downloader,
    progress: watch::Sender<Option<Pull>>,
}

impl Puller<'_> {
    /// To be told the bytes so far of this file, and in all.
    pub(super) fn reporter(&self, file: &'static str) -> impl Fn(u64, Option<u64>) {
        move |done, total| {
            let (done, total) = (Size(done), total.map(Size));
            self.progress.send_replace(Some(Pull::Running { file: file.into(), done, total }));
        }
    }

    pub(super) async fn keep(&self, digests: &[Digest]) -> Result<(), String> {
        await_blobs(self.app, digests).await.map_err(|error| error.to_string())
    }

    /// What an earlier pull brought of this version. Its files may be damaged or gone.
    pub(super) async fn held(&self, version: &str) -> Result<Option<Release>, String> {
        let holdings = async { Result::<_>::Ok(self.app.store.read().await?.holdings().await?) };
        let holdings = holdings.await.map_err(|error| error.to_string())?;
        let Some(release) = holdings.version(self.upstream, version) else { return Ok(None) };
        self.keep(&release.files.digests()).await.map(|()| Some(release))
    }

    pub(super) async fn is_intact(&self, digest: Digest) -> bool {
        servers::verify(self.app, digest).await.is_ok_and(|health| health == Health::Intact)
    }

    async fn mirror(&self) -> Result<Release, String> {
        // The mirror may have dropped a pinned version long ago.
        if let Some(pinned) = &self.upstream.version
            && let Some(held) = self.held(pinned.as_str()).await?
        {
            let mut is_whole = true;
            for digest in held.files.digests() {
                is_whole &= self.is_intact(digest).await;
            }
            if is_whole {
                return Ok(held);
            }
        }
        match self.upstream.family {
            Family::Flatcar => flatcar::mirror(self).await,
            _ => fedora_coreos::mirror(self).await,
        }
    }
}

/// The pulls that have been asked for and have not ended.
pub(crate) async fn pending_pulls(app: &App) -> Result<Vec<Upstream>> {
    let streams = app.store.read().await?.streams().await?.into_iter();
    Ok(streams
        .filter(|(_, stream)| matches!(stream.pull, Pull::Running { .. }))
        .map(|(upstream, _)| upstream)
        .collect())
}

/// Does nothing if another server is at it.
pub(crate) async fn run_pull(app: &App, upstream: &Upstream) -> Result<()> {
    let work = upstream.to_string();
    let Some(claim) = app.store.claim(&work).await? else { return Ok(()) };
    claim.hold(pull(app, upstream)).await?
}

async fn pull(app: &App, upstream: &Upstream) -> Result<()> {
    if !pending_pulls(app).await?.contains(upstream) {
        return Ok(());
    }
    let (progress, mut latest) = watch::channel(None);
    let began = Timestamp::now();
    let mirroring = async {
        Puller { app, upstream, downloader: Downloader::new(&FOR_IMAGES)?, progress }.mirror().await
    };
    let saving = async {
        while latest.changed().await.is_ok() {
            let Some(pull) = latest.borrow_and_update().clone() else { continue };
            let mut tx = app.store.write().await?;
            tx.save_pull(upstream, &pull, None).await?;
            tx.commit().await?;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Result::<()>::Ok(())
    };
    // A failure to save progress is logged, and is no reason to stop.
    let (mirrored, _) = tokio::join!(mirroring, saving);
    let outages = &app.store.outages;
    if mirrored.is_err() && (outages.present().is_some() || outages.last_ended() > began) {
        // That may be all that was wrong, and a failed pull fails every build that waits for it.
        return Err(Error::Unavailable(format!("an outage broke off the pull of {upstream}")));
    }
    // Whoever sees that it is done must also see where the files are.
    servers::note(app).await?;

    let mut tx = app.store.write().await?;
    // Pruning must see the files either as awaited or as a version.
    tx.lock_inventory().await?;
    match mirrored {
        Ok(release) => {
            tx.save_pull(upstream, &Pull::Done, Some(&release)).await?;
            for (image, spec) in tx.catalog().await?.images {
                if spec.upstreams().contains(upstream) {
                    let pulled = Event::ImagePulled { image, version: release.version() };
                    timeline::record(app, &mut tx, Actor::Server, None, pulled).await?;
                }
            }
        }
        Err(error) => {
            let error = text::line(&error, 1_000);
            tracing::warn!(%upstream, error, "a pull failed");
            tx.save_pull(upstream, &Pull::Failed { error }, None).await?;
        }
    }
    Ok(tx.commit().await?)
}
