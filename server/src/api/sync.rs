//! Git sync, and the webhook by which a Git server tells of a push.

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use futures_util::StreamExt;
use lariat_model::{
    hash::sha256,
    sync::{Decision, Settings, SyncView},
};
use ring::hmac;
use secrecy::ExposeSecret;

use crate::{App, Error, Result, access::Operator, http::Body, sync};

/// As GitHub's limit. It is hashed as it comes, and not kept.
const LARGEST_PUSH: usize = 25 << 20;

pub(super) fn routes() -> Router<App> {
    let look = |heal| {
        post(async move |State(app): State<App>, operator: Operator| {
            sync::look_now(&app, &operator, heal)
                .await
                .map(|view| (StatusCode::ACCEPTED, Json(view)))
        })
    };
    Router::new()
        .route("/sync", get(show).put(configure).delete(stop))
        .route("/sync/check", look(false))
        .route("/sync/heal", look(true))
        .route("/sync/approve", post(approve))
        .route("/sync/reject", post(reject))
        .route("/sync/webhook", post(webhook))
}

async fn show(State(app): State<App>, operator: Operator) -> Result<Json<SyncView>> {
    sync::status(&app, &operator).await?.map(Json).ok_or_else(sync::not_set)
}

async fn configure(
    State(app): State<App>,
    operator: Operator,
    Body(settings): Body<Settings>,
) -> Result<Json<SyncView>> {
    sync::configure(&app, &operator, settings).await.map(Json)
}

async fn stop(State(app): State<App>, operator: Operator) -> Result<StatusCode> {
    sync::stop(&app, &operator).await.map(|()| StatusCode::NO_CONTENT)
}

async fn approve(
    State(app): State<App>,
    operator: Operator,
    Body(decision): Body<Decision>,
) -> Result<Json<SyncView>> {
    sync::approve(&app, &operator, decision).await.map(Json)
}

async fn reject(
    State(app): State<App>,
    operator: Operator,
    Body(decision): Body<Decision>,
) -> Result<Json<SyncView>> {
    sync::reject(&app, &operator, decision).await.map(Json)
}

async fn webhook(
    State(app): State<App>,
    headers: HeaderMap,
    request: Request,
) -> Result<StatusCode> {
    let refused = || {
        Error::Unauthenticated("the request is not signed with the sync's `webhook_secret`".into())
    };
    let secret = sync::webhook_secret(&app).await?.ok_or_else(refused)?;
    let (secret, header) = (secret.expose_secret(), |name| headers.get(name)?.to_str().ok());
    // GitHub, Gitea and Forgejo send the first, and Bitbucket the second. GitLab sends the secret itself.
    let (sent, expected) = match header("x-hub-signature-256").or(header("x-hub-signature")) {
        Some(sent) => (sent, format!("sha256={}", signature(secret, request).await?)),
        None => (header("x-gitlab-token").ok_or_else(refused)?, secret.into()),
    };
    // Comparing hashes tells a timing attack nothing.
    if sha256(sent) != sha256(expected) {
        return Err(refused());
    }
    sync::hear_of_push(&app).await.map(|()| StatusCode::ACCEPTED)
}

async fn signature(secret: &str, request: Request) -> Result<String> {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
    let (mut chunks, mut size) = (request.into_body().into_data_stream(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|error| Error::Invalid(format!("the body broke off: {error}")))?;
        size += chunk.len();
        if size > LARGEST_PUSH {
            return Err(Error::TooLarge("this route takes a body of 25 MiB at most".into()));
        }
        signer.update(&chunk);
    }
    Ok(hex::encode(signer.sign()))
}
