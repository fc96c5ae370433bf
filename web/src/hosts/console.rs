//! The live console, the records of it, and their panel on the host page.

use askama::Template;
use axum::{
    Extension, Router,
    extract::ws::WebSocketUpgrade,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use lariat_model::{
    HostName,
    api::HostView,
    console::{Record, RecordText},
    lifecycle::Outcome,
    text,
};
use lariat_server::{
    App, Error,
    console::{self, Tether, Viewer},
    inventory,
};
use serde::Deserialize;

use crate::{
    assets::HAS_XTERM,
    format::{Message, Moment},
    guard,
    page::{Named, Params, Result, Trouble},
    visitor::Visitor,
};

/// The host page fetches its panel every second or so.
const PANEL_BYTES: usize = 6 << 10;
const PANEL_LINES: usize = 40;
/// A script can set no header of a WebSocket but its list of protocols. Ours is this one, and then
/// the CSRF token, which in the URL would end up in a proxy's log.
const PROTOCOL: &str = "lariat-console";

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/hosts/{name}/console", get(live))
        .route("/hosts/{name}/console/socket", get(socket))
        .route("/hosts/{name}/console/records", get(records))
}

/// What `hosts/console.html` shows on the host page.
pub(super) struct Panel {
    /// The latest, and its last lines.
    pub(super) record: Option<(Record, String)>,
    /// Of the latest build, unless the machine has come up since.
    pub(super) panic: Option<String>,
    pub(super) is_open: bool,
}

impl Panel {
    pub(super) async fn load(visitor: &Visitor, host: &HostView) -> Result<Self> {
        let latest =
            console::record(&visitor.app, visitor.operator(), &host.name, None, Some(PANEL_BYTES));
        let record = match latest.await {
            Err(Error::NotFound(_)) => {
                return Ok(Self { record: None, panic: None, is_open: false });
            }
            latest => latest?,
        };
        let RecordText { record, text, .. } = record;
        let build = host.status.build.as_ref().filter(|build| build.opened_at == record.opened_at);
        let has_come_up = build.is_none_or(|build| {
            build.first_check_in.is_some() || build.outcome == Some(Outcome::Done)
        });
        let panic = record.panic.clone().filter(|_| !has_come_up);
        let is_open = panic.is_some() || build.is_some_and(|build| build.failure.is_some());
        Ok(Self { record: Some((record, text::tail(&text, PANEL_LINES))), panic, is_open })
    }
}

#[derive(Template)]
#[template(path = "hosts/console_live.html")]
struct LivePage<'a> {
    visitor: &'a Visitor,
    name: HostName,
}

async fn live(visitor: Visitor, Named(name): Named<HostName>) -> Result<Response> {
    inventory::host(&visitor.app, visitor.operator(), &name).await?;
    let page = visitor.show(&LivePage { visitor: &visitor, name });
    Ok((HAS_XTERM.then(guard::allow_inline_styles), page).into_response())
}

/// The guard has checked its origin.
async fn socket(
    visitor: Visitor,
    Named(name): Named<HostName>,
    Extension(tether): Extension<Tether>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let protocols = headers.get(header::SEC_WEBSOCKET_PROTOCOL).and_then(|list| list.to_str().ok());
    let token = protocols.and_then(|list| list.split_once(','));
    if !token.is_some_and(|(_, token)| visitor.accepts_csrf_token(token.trim())) {
        let why = "That console is not from this session. Reload its page.";
        return Err(Trouble::new(StatusCode::FORBIDDEN, why));
    }
    let upgrade = upgrade.protocols([PROTOCOL]);
    Ok(match Viewer::join(&visitor.app, visitor.operator(), &name).await {
        Ok(viewer) => viewer.serve(upgrade, tether),
        Err(error) => Viewer::turn_away(upgrade, tether, &error),
    })
}

#[derive(Template)]
#[template(path = "hosts/console_records.html")]
struct RecordsPage<'a> {
    visitor: &'a Visitor,
    name: HostName,
    records: Vec<Record>,
    shown: RecordText,
}

#[derive(Deserialize)]
struct Chosen {
    id: Option<i64>,
}

async fn records(
    visitor: Visitor,
    Named(name): Named<HostName>,
    Params(Chosen { id }): Params<Chosen>,
) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let shown = console::record(app, operator, &name, id, None).await?;
    let records = console::records(app, operator, &name).await?;
    Ok(visitor.show(&RecordsPage { visitor: &visitor, name, records, shown }))
}
