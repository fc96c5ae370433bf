//! Fetches each declared artifact that has a URL and no file, one at a time.

use std::time::Duration;

use jiff::SignedDuration;
use lariat_model::{Name, Size, event::Event, text};
use tokio::sync::watch;

use crate::{
    App, Result,
    download::{Advice, Downloader},
    servers,
    store::{
        Tx,
        artifacts::{Mirror, Origin},
    },
    timeline::{self, Actor},
};

/// It doubles with each failure in a row.
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_hours(1);
const SAVE_EVERY: Duration = Duration::from_millis(500);

const ADVICE: Advice = Advice {
    if_refused: "check the artifact's `url`",
    if_unreachable: "give the artifact a `file`",
    voucher: "the artifact's `sha256`",
};

/// Does nothing if another server is at it.
pub(crate) async fn mirror_what_is_due(app: App) -> Result<()> {
    if next_due(&app).await?.is_none() {
        return Ok(());
    }
    let Some(claim) = app.store.claim("artifacts").await? else { return Ok(()) };
    let work = async {
        while let Some((origin, mirror)) = next_due(&app).await? {
            if !servers::fetch(&app, origin.digest).await {
                try_once(&app, &origin, mirror).await?;
            }
            // So that the next to have the claim fetches it from here.
            servers::note(&app).await?;
        }
        Ok(())
    };
    claim.hold(work).await?
}

/// One that keeps failing does not go before the others.
async fn next_due(app: &App) -> Result<Option<(Origin, Mirror)>> {
    let mut tx = app.store.read().await?;
    let declared = tx.artifacts().await?;
    let mut absent = (declared.values().filter_map(Origin::of))
        .filter(|origin| origin.url.is_some() && !app.blobs.has(origin.digest))
        .peekable();
    if absent.peek().is_none() {
        return Ok(None);
    }
    let absent: Vec<_> = absent.collect();
    let mirrors = tx.mirrors().await?;
    let with_state = absent.into_iter().map(|origin| {
        let mirror = mirrors.get(&origin).cloned().unwrap_or_default();
        (origin, mirror)
    });
    let due = with_state.filter(|(_, mirror)| mirror.next_try.is_none_or(|at| at <= app.now()));
    Ok(due.min_by_key(|(_, mirror)| mirror.failures))
}

async fn try_once(app: &App, origin: &Origin, before: Mirror) -> Result<()> {
    let (progress, latest) = watch::channel((0, None));
    let download = async {
        let (url, report) = (origin.url.as_deref().unwrap_or_default(), |done, total| {
            progress.send_replace((done, total));
        });
        Downloader::new(&ADVICE)?.blob(&app.blobs, url, origin.digest, report).await
    };
    // A slow URL that has been corrected must not keep the right one waiting.
    let while_declared = async {
        let mut saved = before.clone();
        while !names_of(&mut app.store.read().await?, origin).await?.is_empty() {
            let (done, total): (u64, Option<u64>) = *latest.borrow();
            let (done, total) = (Size(done), total.map(Size));
            let now = Mirror { done, total, next_try: None, ..before.clone() };
            if now != saved {
                let mut tx = app.store.write().await?;
                tx.save_mirror(origin, &now).await?;
                tx.commit().await?;
                saved = now;
            }
            tokio::time::sleep(SAVE_EVERY).await;
        }
        Result::<()>::Ok(())
    };
    let downloaded = tokio::select! {
        downloaded = download => downloaded,
        dropped = while_declared => return dropped,
    };

    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let mut mirror = Mirror::default();
    match downloaded {
        Ok(()) => {
            for artifact in names_of(&mut tx, origin).await? {
                let event = Event::ArtifactPulled { artifact };
                timeline::record(app, &mut tx, Actor::Server, None, event).await?;
            }
        }
        Err(error) => {
            let error = text::line(&error, 2_500);
            tracing::warn!(error, "an artifact cannot be pulled");
            let pause = LONGEST_RETRY.min(FIRST_RETRY * 2_i32.pow(before.failures.min(10)));
            (mirror.error, mirror.next_try) = (Some(error), Some(app.now() + pause));
            mirror.failures = before.failures.saturating_add(1);
        }
    }
    tx.save_mirror(origin, &mirror).await?;
    Ok(tx.commit().await?)
}

async fn names_of(tx: &mut Tx, origin: &Origin) -> Result<Vec<Name>> {
    let mut declared = tx.artifacts().await?;
    declared.retain(|_, artifact| Origin::of(artifact).as_ref() == Some(origin));
    Ok(declared.into_keys().collect())
}
