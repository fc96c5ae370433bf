//! Artifacts: pinned files that the server keeps for nodes. See docs/artifacts.md.

mod mirror;
mod uses;

use std::collections::BTreeMap;

use lariat_model::{
    Name, Size,
    access::Level,
    api::{ArtifactState, ArtifactStatus, ArtifactView, View},
    event::Event,
    inventory::{Artifact, ArtifactSource},
};
pub(crate) use mirror::mirror_what_is_due;
use serde_json::{Value, json};
pub(crate) use uses::{file_for, sweep};

use crate::{
    App, Error, Result,
    access::Operator,
    servers::Stock,
    store::{
        Catalog,
        artifacts::{Mirror, Origin},
    },
    timeline::{self, Actor},
};

const LOST: &str = "its file is not in the server's data folder: apply the inventory again, \
                    with the file's path, to upload it";

pub async fn artifacts(app: &App, operator: &Operator) -> Result<Vec<ArtifactView>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let (declared, mirrors) = (tx.artifacts().await?, tx.mirrors().await?);
    let stock = Stock::read(app, &mut tx).await?;
    let view =
        |(name, declared)| View { name, status: status(&stock, &declared, &mirrors), declared };
    Ok(declared.into_iter().map(view).collect())
}

fn status(
    stock: &Stock<'_>,
    artifact: &Artifact,
    mirrors: &BTreeMap<Origin, Mirror>,
) -> ArtifactStatus {
    let bare =
        |state| ArtifactStatus { state, size: None, pulled: None, error: None, next_try: None };
    match Origin::of(artifact) {
        Some(Origin { digest, .. }) if stock.has(digest) => {
            ArtifactStatus { size: stock.size(digest).map(Size), ..bare(ArtifactState::Ready) }
        }
        Some(origin @ Origin { url: Some(_), .. }) => {
            let Mirror { done, total, error, next_try, .. } =
                mirrors.get(&origin).cloned().unwrap_or_default();
            let (state, pulled) = match next_try {
                Some(_) => (ArtifactState::Failed, None),
                None => (ArtifactState::Pulling, Some(done)),
            };
            ArtifactStatus { state, size: total, pulled, error, next_try }
        }
        _ => ArtifactStatus { error: Some(LOST.into()), ..bare(ArtifactState::Missing) },
    }
}

/// Checks the server's copy, and has it mirrored now if there is no sound one.
pub async fn pull(app: &App, operator: &Operator, name: &Name) -> Result<()> {
    operator.needs_site(Level::Operator)?;
    let declared = app.store.read().await?.artifacts().await?;
    let origin = (declared.get(name).and_then(Origin::of))
        .ok_or_else(|| Error::NotFound(format!("there is no artifact named {name}")))?;
    if uses::is_intact(app, origin.digest).await? {
        return Ok(());
    }
    if origin.url.is_none() {
        return Err(Error::Conflict(format!("artifact {name} has no `url`, and {LOST}")));
    }
    let mut tx = app.store.write().await?;
    tx.save_mirror(&origin, &Mirror::default()).await?;
    let event = Event::ArtifactPullRequested { artifact: name.clone() };
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.commit().await?;
    app.work_waiting.notify_one();
    Ok(())
}

/// What templates see. It has no URL and no state, so that neither changes a revision.
pub(crate) fn variable(catalog: &Catalog) -> Value {
    let one = |(name, artifact): (&Name, &Artifact)| {
        let (digest, architecture) = (artifact.digest().ok()?, artifact.architecture);
        let source = ArtifactSource { name: name.clone(), digest, member: None }.to_string();
        let keys = json!({"source": source, "sha256": digest.hex(), "architecture": architecture});
        Some((name.to_string(), keys))
    };
    Value::Object(catalog.artifacts.iter().filter_map(one).collect())
}
