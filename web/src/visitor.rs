//! Who is signed in, and the forms that they send. A handler gets an operator from [`Visitor`]
//! or, with the CSRF token checked, from [`Posted`].

use askama::Template;
use axum::{
    Extension, RequestPartsExt,
    body::Bytes,
    extract::{
        FromRequest, FromRequestParts, Multipart, Request,
        multipart::{MultipartError, MultipartRejection},
    },
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use lariat_model::{Size, access::Level};
use lariat_server::{
    App, Peer,
    access::{self, Operator, Session},
    make_room,
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    cookie,
    notice::Notice,
    page::{self, Result, Trouble},
};

pub(crate) const LARGEST_FORM: usize = 64_000;

pub(crate) struct Visitor {
    pub(crate) app: App,
    pub(crate) peer: Peer,
    pub(crate) notice: Option<Notice>,
    session: Session,
}

impl Visitor {
    pub(crate) fn operator(&self) -> &Operator {
        &self.session.operator
    }

    pub(crate) fn csrf_token(&self) -> &str {
        &self.session.csrf_token
    }

    pub(crate) fn accepts_csrf_token(&self, sent: &str) -> bool {
        self.session.accepts_csrf_token(sent)
    }

    // These three only choose what to draw. The operations decide.

    pub(crate) fn is_operator(&self) -> bool {
        self.operator().needs(Level::Operator).is_ok()
    }

    pub(crate) fn sees_site(&self) -> bool {
        self.operator().needs_site(Level::Viewer).is_ok()
    }

    pub(crate) fn is_site_admin(&self) -> bool {
        self.operator().needs_site(Level::Admin).is_ok()
    }

    /// Renders a whole page, which uses up the notice.
    pub(crate) fn show(&self, page: &impl Template) -> Response {
        let spent = self.notice.as_ref().map(|_| cookie::NOTICE.clear(self.peer));
        (spent, page::render(page)).into_response()
    }

    /// Answers a form by sending the browser to a page that says how it went.
    pub(crate) fn report(&self, path: &str, outcome: lariat_server::Result<String>) -> Response {
        let notice = cookie::NOTICE.set(self.peer, &Notice::from(outcome).encode());
        (notice, Redirect::to(path)).into_response()
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        let peer = parts.extract::<Extension<Peer>>().await;
        let Extension(peer) = peer.map_err(IntoResponse::into_response)?;
        let secret = cookie::SESSION.read(peer, &parts.headers).ok_or_else(|| to_sign_in(parts))?;
        let session = access::session(app, secret).await;
        let session = session.map_err(|error| Trouble::from(error).into_response())?;
        let session = session.ok_or_else(|| to_sign_in(parts))?;
        let notice = cookie::NOTICE.read(peer, &parts.headers).and_then(Notice::decode);
        Ok(Self { app: app.clone(), peer, notice, session })
    }
}

fn to_sign_in(parts: &Parts) -> Response {
    // A form's target is no page to come back to.
    let here = parts.uri.path_and_query().filter(|here| parts.method.is_safe() && *here != "/");
    let next = here.map_or("", |here| here.as_str());
    Redirect::to(&page::link("/sign-in", &[("next", next)])).into_response()
}

/// A form that a signed-in visitor sent from one of our own pages.
pub(crate) struct Posted<T>(pub(crate) Visitor, pub(crate) T);

/// The fields of a form that is only a button.
#[derive(Deserialize)]
pub(crate) struct NoFields {}

impl<T: DeserializeOwned> FromRequest<App> for Posted<T> {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, app).await?;
        let form = checked_form(&visitor.session, Request::from_parts(parts, body)).await;
        form.map(|form| Self(visitor, form)).map_err(IntoResponse::into_response)
    }
}

async fn checked_form<T: DeserializeOwned>(session: &Session, request: Request) -> Result<T> {
    #[derive(Deserialize)]
    struct Token {
        csrf: String,
    }

    let body = form_body(request).await?;
    if !page::fields(&body).is_ok_and(|Token { csrf }| session.accepts_csrf_token(&csrf)) {
        return Err(foreign_form());
    }
    page::fields(&body)
}

/// The fields of a form with files, after its CSRF token. Browsers keep the order of the fields, so
/// that is checked before a file is read.
pub(crate) async fn checked_parts(
    visitor: &Visitor,
    parts: Result<Multipart, MultipartRejection>,
    unread: fn(MultipartError) -> Trouble,
) -> Result<Multipart> {
    let mut parts = parts.map_err(|_| foreign_form())?;
    let token = parts.next_field().await.map_err(unread)?;
    let token = token.filter(|field| field.name() == Some("csrf")).ok_or_else(foreign_form)?;
    let is_ours = visitor.accepts_csrf_token(&token.text().await.map_err(unread)?);
    if is_ours { Ok(parts) } else { Err(foreign_form()) }
}

pub(crate) fn foreign_form() -> Trouble {
    let why = "That form is not from this session, so nothing was done. Reload its page.";
    Trouble::new(StatusCode::FORBIDDEN, why)
}

pub(crate) async fn form_body(request: Request) -> Result<Bytes> {
    let request = make_room(request, LARGEST_FORM).await?;
    Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Trouble::new(status, format!("A form may have {} at most.", Size(LARGEST_FORM as u64)))
        }
        status => Trouble::new(status, "The form did not arrive whole. Send it again."),
    })
}
