//! What hosts are made from: subnets, images, artifacts, groups, roles and secrets.

mod drawing;
mod edit;
mod form;
mod form_page;
mod list;
mod map;
mod refusal;
mod sheets;
mod upload;

use axum::Router;
use lariat_model::{Name, inventory::Kind, plan::Owned};
use lariat_server::{App, inventory};

use crate::{page::Result, visitor::Visitor};

pub(crate) fn routes() -> Router<App> {
    let forms =
        [Kind::Subnet, Kind::Image, Kind::Artifact, Kind::Group, Kind::Role].map(edit::routes);
    forms
        .into_iter()
        .fold(list::routes().merge(map::routes()).merge(upload::routes()), Router::merge)
}

/// Those that the visitor may see, for a form to choose from.
pub(crate) async fn group_names(visitor: &Visitor) -> lariat_server::Result<Vec<Name>> {
    let groups = inventory::groups(&visitor.app, visitor.operator()).await?;
    Ok(groups.into_iter().map(|group| group.name).collect())
}

/// The things that Git owns, as far as the visitor may know.
pub(crate) struct FromGit(Vec<Owned>);

impl FromGit {
    pub(crate) async fn read(visitor: &Visitor) -> Result<Self> {
        if !visitor.sees_site() {
            return Ok(Self(Vec::new()));
        }
        Ok(Self(inventory::sources(&visitor.app, visitor.operator()).await?))
    }

    pub(crate) fn has(&self, kind: &str, name: &Name) -> bool {
        self.0.iter().any(|it| it.kind == kind && it.name == name.as_str() && it.source.is_git())
    }
}
