//! Hosts from a file, and as one.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Query, Request, State, rejection::QueryRejection},
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use lariat_model::{
    import::{ImportReply, ImportRequest, LARGEST_FILE, too_large},
    text,
};

use super::paging::Paging;
use crate::{App, Error, Result, access::Operator, http::make_room, import};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/import", post(upload).layer(DefaultBodyLimit::max(LARGEST_FILE)))
        .route("/hosts.csv", get(export))
}

async fn upload(
    State(app): State<App>,
    operator: Operator,
    query: Result<Query<ImportRequest>, QueryRejection>,
    file: Request,
) -> Result<Json<ImportReply>> {
    let Query(request) =
        query.map_err(|refusal| Error::Invalid(text::line(&refusal.body_text(), 500)))?;
    let file = Bytes::from_request(make_room(file, LARGEST_FILE).await?, &()).await;
    let file = file.map_err(|refusal| match refusal.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Error::TooLarge(too_large()),
        _ => Error::Invalid("the file broke off: send it again".into()),
    })?;
    import::import(&app, &operator, file, &request).await.map(Json)
}

/// All that match `?q=`, in one page.
async fn export(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<impl IntoResponse> {
    let csv = import::export(&app, &operator, &paging.q).await?;
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv))
}
