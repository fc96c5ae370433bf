//! The roster, and what servers ask of each other.

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, request::Parts},
    response::Response,
    routing::{delete, get},
};
use lariat_model::{
    Digest,
    api::{Page, ServerView},
};

use super::{authorization, paging::Paging};
use crate::{
    App, Error, Result,
    access::Operator,
    blobs::Health,
    doctor,
    http::{Parsed, Path, files},
    servers::{
        self,
        calls::{self, Fellow},
    },
};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/servers", get(list)).route("/servers/{name}", delete(forget))
}

/// For the HTTPS port alone.
pub(super) fn fellow_routes() -> Router<App> {
    Router::new()
        .route(&format!("{}/{{digest}}", calls::BLOBS), get(blob))
        .route(calls::FILES, get(own_files))
}

impl FromRequestParts<App> for Fellow {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Self::with_token(app, authorization(parts, "Bearer"))
    }
}

async fn list(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<ServerView>>> {
    Ok(Json(paging.by_name(servers::list(&app, &operator).await?, |server| server.id.clone())))
}

async fn forget(
    State(app): State<App>,
    operator: Operator,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    servers::forget(&app, &operator, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Only from its own folder: two servers that both lack a file must not ask each other in a ring.
async fn blob(
    State(app): State<App>,
    _: Fellow,
    Parsed(digest): Parsed<Digest>,
    request: Request,
) -> Result<Response> {
    match app.blobs.verify(digest).await {
        Ok(Health::Intact) => Ok(files::blob(app.blobs.path(digest), request).await),
        _ => Err(Error::NotFound("this server has no sound copy of that file".into())),
    }
}

async fn own_files(State(app): State<App>, _: Fellow) -> Json<BTreeMap<String, String>> {
    Json(doctor::own_files(&app).await)
}
