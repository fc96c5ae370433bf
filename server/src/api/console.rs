//! A host's serial console, and the records of it.

use axum::{
    Extension, Json, Router,
    extract::{
        State,
        ws::{WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
    routing::get,
};
use lariat_model::{
    HostName,
    access::Level,
    api::Page,
    console::{Record, RecordText},
};

use super::paging::Paging;
use crate::{
    App, Error, Result,
    access::Operator,
    console::{self, Tether, Viewer},
    http::{Parsed, Path},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/console", get(socket))
        .route("/hosts/{name}/console/records", get(records))
        .route("/hosts/{name}/console/records/{id}", get(record))
}

async fn socket(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    Extension(tether): Extension<Tether>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    operator.host(Level::Operator, &mut app.store.read().await?, &name).await?;
    let upgrade = upgrade.map_err(|_| {
        Error::Invalid(format!(
            "this route is a WebSocket: use `lariat host console {name}`, and have any proxy pass `Upgrade` on"
        ))
    })?;
    let viewer = Viewer::join(&app, &operator, &name).await?;
    Ok(viewer.serve(upgrade, tether))
}

async fn records(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<HostName>,
    paging: Paging,
) -> Result<Json<Page<Record>>> {
    let before = paging.before()?;
    let records = console::records(&app, &operator, &name).await?.into_iter();
    Ok(Json(
        paging.page(records.filter(|record| record.id < before), |record| record.id.to_string()),
    ))
}

async fn record(
    State(app): State<App>,
    operator: Operator,
    Path((name, id)): Path<(String, String)>,
) -> Result<Json<RecordText>> {
    let id = (id != "latest").then(|| id.parse()).transpose();
    let id =
        id.map_err(|_| Error::Invalid("a record is named by its `id`, or by `latest`".into()))?;
    console::record(&app, &operator, &name.parse()?, id, None).await.map(Json)
}
