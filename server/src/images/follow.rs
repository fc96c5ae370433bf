//! Keeps this server's blobs like the other servers': it copies what they have, removes what they
//! have pruned, and pulls again what an open build needs and only a dead one had.

use std::time::Duration;

use lariat_model::api::Pull;
use tokio::time::sleep;

use super::{pull_of, request_pulls, versions::follow_prune};
use crate::{
    App, Result,
    servers::{self, Stock},
    timeline::Actor,
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A full disk or a closed port would otherwise cost a transfer or a warning every second.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs for as long as the server does.
pub(crate) async fn follow(app: App) {
    let mut pause = LOOK_EVERY;
    loop {
        sleep(pause).await;
        pause = match look(&app).await {
            Ok(false) => LONGEST_PAUSE.min(pause * 2),
            // The database's trouble has been logged, and the next look tries again.
            Ok(true) | Err(_) => LOOK_EVERY,
        };
    }
}

/// Gives false if something could not be done.
async fn look(app: &App) -> Result<bool> {
    if !app.store.is_shared() {
        return Ok(true);
    }
    let (roster, id) = (app.store.read().await?.servers().await?, app.roster.id());
    if let Some(own) = roster.iter().find(|server| server.id == id && server.prunes_due > 0) {
        if let Err(error) = follow_prune(app).await {
            tracing::warn!(%error, "cannot follow another server's prune");
            return Ok(false);
        }
        let mut tx = app.store.write().await?;
        tx.set_prunes_followed(id, own.prunes_due).await?;
        tx.commit().await?;
    }
    let fellows = app.roster.others(roster);
    if fellows.is_empty() {
        return Ok(true);
    }
    let is_whole = servers::copy_from_fellows(app).await?;
    if fellows.iter().any(|server| !server.is_live()) {
        pull_for_builds(app).await?;
    }
    Ok(is_whole)
}

/// A pull may move an image to a newer release, so it is only for one that a build waits for.
async fn pull_for_builds(app: &App) -> Result<()> {
    let mut tx = app.store.read().await?;
    let holdings = tx.holdings().await?;
    let stock = Stock::of(app, &holdings.servers);
    let is_lost = |&digest: &_| {
        let holders: Vec<_> = stock.holders(digest).collect();
        !app.blobs.has(digest) && !holders.is_empty() && !holders.iter().any(|it| it.is_live())
    };
    let images = tx.catalog().await?.images;
    let current = Vec::from_iter(images.values().flat_map(|image| holdings.releases(image)));
    if !current.iter().any(|release| release.files.digests().iter().any(is_lost)) {
        return Ok(());
    }
    let builds = tx.open_builds().await?;
    drop(tx);
    let wanted = builds.iter().map(|build| &build.terms).find_map(|terms| {
        let (release, upstream) =
            terms.release.as_ref().zip(terms.image.upstream(terms.architecture))?;
        let is_worth_it = release.files.digests().iter().any(is_lost)
            && holdings.release(&terms.image, terms.architecture).as_ref() == Some(release)
            && matches!(pull_of(&upstream, &holdings), None | Some(Pull::Done));
        is_worth_it.then_some((&terms.image_name, upstream))
    });
    let Some((name, upstream)) = wanted else { return Ok(()) };
    let mut tx = app.store.write().await?;
    request_pulls(app, &mut tx, Actor::Server, name, vec![upstream]).await?;
    Ok(tx.commit().await?)
}
