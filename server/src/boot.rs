//! What booting machines fetch over plain HTTP. Nothing here needs a token, or may hold a secret
//! other than an attempt's.

use std::path::PathBuf;

use axum::{
    Extension, Router,
    extract::{Path, RawQuery, Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use lariat_model::{Mac, event::Event, inventory::Architecture};

use crate::{
    App, Error, Peer, Result, config, directory, discovery,
    http::{Parsed, files},
    loaders::Loader,
    provision::{boot, enrollment, updates},
    timeline::{self, Actor},
};

pub(crate) fn routes(app: &App) -> Router {
    Router::new()
        .route("/boot/ipxe", get(entry))
        .route("/boot/ipxe/{mac}", get(script))
        .route("/boot/ignition/{mac}", get(live_config))
        .route("/boot/files/{mac}/{name}", get(file))
        .route("/boot/flatcar/{mac}/{version}/{name}", get(flatcar_file))
        .route("/boot/loaders/{name}", get(loader))
        .route("/boot/enroll.sh", get(enroll_script))
        .route("/boot/agents/{architecture}", get(agent))
        .nest_service("/files", files::folder(app.data_dir.join("files")))
        .with_state(app.clone())
}

/// Ignition tries again for ever after a 503, and gives up after a 4xx.
fn text(kind: &'static str, rendered: Result<String>) -> Response {
    match rendered {
        Ok(text) => ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-store")], text)
            .into_response(),
        Err(error) => unavailable(&error),
    }
}

fn unavailable(error: &Error) -> Response {
    // A template's error is for the operator, and may quote what the boot network should not see.
    let why = match error {
        Error::Unavailable(why) => why,
        other => {
            tracing::error!("{other}");
            "see the server's log"
        }
    };
    (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")).into_response()
}

async fn entry(State(app): State<App>, Extension(peer): Extension<Peer>) -> Response {
    text("text/plain", config::hostless_script(&app, "entry.ipxe", peer.address))
}

async fn script(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    Path(mac): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let mut pairs = query.iter().flat_map(|query| query.split('&'));
    let arch = pairs.find_map(|pair| pair.strip_prefix("arch="));
    // A HEAD boots nothing, so it must not spend an attempt.
    let script = match mac.parse() {
        Ok(mac) if method == Method::GET => discovery::script(&app, mac, arch, peer.address).await,
        _ => config::hostless_script(&app, "disk.ipxe", peer.address),
    };
    text("text/plain", script)
}

async fn live_config(State(app): State<App>, Parsed(mac): Parsed<Mac>) -> Response {
    text("application/json", boot::live_config(&app, mac).await.map(|config| config.to_string()))
}

async fn file(
    State(app): State<App>,
    Path((mac, name)): Path<(String, String)>,
    request: Request,
) -> Result<Response> {
    let is_download = request.method() == Method::GET;
    send(boot::file(&app, mac.parse()?, &name, is_download).await, request).await
}

async fn flatcar_file(
    State(app): State<App>,
    Path((mac, version, name)): Path<(String, String, String)>,
    request: Request,
) -> Result<Response> {
    let is_download = request.method() == Method::GET;
    send(boot::flatcar_file(&app, mac.parse()?, &version, &name, is_download).await, request).await
}

async fn enroll_script(State(app): State<App>) -> Response {
    text("text/plain", enrollment::script(&app).await)
}

async fn agent(
    State(app): State<App>,
    Parsed(architecture): Parsed<Architecture>,
    request: Request,
) -> Result<Response> {
    let digest = updates::current(&app, architecture).await;
    let none = |_| Error::NotFound("the server has no agent for that architecture".into());
    send(digest.map(|digest| app.blobs.path(digest)).map_err(none), request).await
}

async fn send(blob: Result<PathBuf>, request: Request) -> Result<Response> {
    match blob {
        Ok(path) => Ok(files::blob(path, request).await),
        Err(error @ Error::NotFound(_)) => Err(error),
        Err(error) => Ok(unavailable(&error)),
    }
}

/// UEFI HTTP boot goes by the content type to tell a program from a disk image.
async fn loader(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    Path(name): Path<String>,
    request: Request,
) -> Result<Response> {
    let loader =
        Loader::named(&name).ok_or_else(|| Error::NotFound("there is no such loader".into()))?;
    let path = loader.find(&app.data_dir).map_err(|why| {
        tracing::error!(loader = name, "{why}");
        Error::NotFound("the loader is not installed".into())
    })?;
    if request.method() == Method::GET
        && let Some(host) = directory::host_at(&app, peer.address).await
    {
        timeline::note(&app, Actor::Machine, host, Event::HttpRequested { file: name });
    }
    Ok(files::file(path, "application/efi", request).await)
}
