//! The list of groups, images, artifacts, roles and secrets, and its buttons.

use askama::Template;
use axum::{
    Router,
    response::Response,
    routing::{get, post},
};
use lariat_model::{
    Name,
    api::{
        ArtifactState, ArtifactView, GroupView, ImageVersion, ImageView, PruneRequest, Pull,
        RoleView, SecretView,
    },
    inventory::RoleSecret,
    text,
};
use lariat_server::{App, artifacts, images, inventory, roles};
use serde::Deserialize;

use super::FromGit;
use crate::{
    format::{Count, Message, Moment},
    page::{self, Named, Result},
    visitor::{NoFields, Posted, Visitor},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/catalog", get(whole))
        .route("/fragments/images", get(fragment))
        .route("/images/{name}/pull", post(pull))
        .route("/artifacts/{name}/pull", post(pull_artifact))
        .route("/prune-images", post(prune))
        .route("/secrets/{name}/rotate", post(rotate))
}

#[derive(Template)]
#[template(path = "catalog/list.html")]
struct CatalogPage<'a> {
    visitor: &'a Visitor,
    from_git: &'a FromGit,
    groups: Vec<GroupView>,
    images: Images<'a>,
    roles: Vec<RoleView>,
    secrets: Vec<SecretView>,
}

/// The part of the page that updates by itself.
#[derive(Template)]
#[template(path = "catalog/images.html")]
struct Images<'a> {
    visitor: &'a Visitor,
    from_git: &'a FromGit,
    images: Vec<ImageView>,
    versions: Vec<ImageVersion>,
    artifacts: Vec<ArtifactView>,
}

impl<'a> Images<'a> {
    async fn read(visitor: &'a Visitor, from_git: &'a FromGit) -> Result<Self> {
        let (app, operator) = (&visitor.app, visitor.operator());
        let images = inventory::images(app, operator).await?;
        let (versions, artifacts) = if visitor.sees_site() {
            (images::versions(app, operator).await?, artifacts::artifacts(app, operator).await?)
        } else {
            (Vec::new(), Vec::new())
        };
        Ok(Self { visitor, from_git, images, versions, artifacts })
    }

    fn is_busy(&self) -> bool {
        self.images.iter().any(|image| matches!(image.status.pull, Some(Pull::Running { .. })))
            || self.artifacts.iter().any(|it| it.status.state == ArtifactState::Pulling)
    }
}

fn origin(image: &ImageView) -> String {
    let keys = &image.declared;
    match (keys.stream.as_ref().or(keys.channel.as_ref()), &keys.version) {
        (Some(line), Some(version)) => format!("{}, {line} at {version}", keys.family),
        (Some(line), None) => format!("{}, {line}", keys.family),
        (None, _) => format!("{}, local files", keys.family),
    }
}

fn short_hash(artifact: &ArtifactView) -> String {
    artifact.declared.digest().map(|digest| digest.hex()[..12].to_owned()).unwrap_or_default()
}

fn uses(version: &ImageVersion) -> String {
    let hosts = [(&version.building, "building"), (&version.built, "built")];
    let hosts = hosts.into_iter().filter(|(hosts, _)| !hosts.is_empty());
    let hosts = hosts.map(|(hosts, state)| format!("{} {state}", text::count(hosts.len(), "host")));
    let uses: Vec<_> =
        version.images.iter().map(|name| format!("image {name}")).chain(hosts).collect();
    if uses.is_empty() { "nothing".into() } else { uses.join(", ") }
}

fn is_generated(secret: &SecretView) -> bool {
    matches!(secret.declared, RoleSecret::Generated { .. })
}

async fn whole(visitor: Visitor) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let from_git = &FromGit::read(&visitor).await?;
    let groups = inventory::groups(app, operator).await?;
    let images = Images::read(&visitor, from_git).await?;
    let (roles, secrets) = if visitor.sees_site() {
        (roles::roles(app, operator).await?, roles::secrets(app, operator).await?)
    } else {
        (Vec::new(), Vec::new())
    };
    Ok(visitor.show(&CatalogPage { visitor: &visitor, from_git, groups, images, roles, secrets }))
}

async fn fragment(visitor: Visitor) -> Result<Response> {
    let from_git = FromGit::read(&visitor).await?;
    let images = Images::read(&visitor, &from_git).await?;
    Ok(page::render(&images))
}

async fn pull(
    Named(name): Named<Name>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let asked = images::pull(&visitor.app, visitor.operator(), &name).await;
    visitor.report("/catalog", asked.map(|()| format!("Began to pull {name}.")))
}

async fn pull_artifact(
    Named(name): Named<Name>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let asked = artifacts::pull(&visitor.app, visitor.operator(), &name).await;
    visitor.report("/catalog", asked.map(|()| format!("Began to pull {name}.")))
}

#[derive(Deserialize)]
struct Prune {
    #[serde(default)]
    include_built: bool,
}

async fn prune(Posted(visitor, Prune { include_built }): Posted<Prune>) -> Response {
    let request = PruneRequest { dry_run: false, include_built };
    let pruned = images::prune(&visitor.app, visitor.operator(), request).await.map(|pruned| {
        let versions = text::count(pruned.versions.len(), "version");
        format!("Removed {versions}, and freed {}.", pruned.freed)
    });
    visitor.report("/catalog", pruned)
}

async fn rotate(
    Named(name): Named<Name>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let rotated = roles::rotate_secret(&visitor.app, visitor.operator(), &name).await;
    visitor.report("/catalog", rotated.map(|()| format!("Rotated {name}.")))
}
