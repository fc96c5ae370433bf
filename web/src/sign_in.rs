//! Signing in, with a token or a single-use link, and signing out.

use askama::Template;
use axum::{
    Extension, Router,
    routing::{get, post},
    extract::{Request, State},
    http::{HeaderMap, Method},
    response::{IntoResponse, Redirect, Response},
};
use lariat_server::{App, Peer, access};
use serde::Deserialize;

use crate::{
    cookie,
    format::Message,
    page::{self, Params, Result},
    visitor::{self, NoFields, Posted},
};

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/sign-in", get(page).post(with_token)).route("/sign-out", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Link {
    code: Option<String>,
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenForm {
    token: String,
    next: String,
}

pub(crate) async fn page(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    Params(link): Params<Link>,
) -> Response {
    // Link checkers send HEAD, which must not spend the code.
    match link.code.filter(|_| method == Method::GET) {
        Some(code) => admit(peer, access::sign_in_with_link(&app, &code).await, &link.next),
        None => page::render(&SignInPage { next: local(&link.next), error: None }),
    }
}

pub(crate) async fn with_token(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Response> {
    let form: TokenForm = page::fields(&visitor::form_body(request).await?)?;
    Ok(admit(peer, access::sign_in_with_token(&app, &form.token).await, &form.next))
}

pub(crate) async fn sign_out(
    headers: HeaderMap,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Result<Response> {
    if let Some(secret) = cookie::SESSION.read(visitor.peer, &headers) {
        access::sign_out(&visitor.app, secret).await?;
    }
    Ok((cookie::SESSION.clear(visitor.peer), Redirect::to("/sign-in")).into_response())
}

fn admit(peer: Peer, secret: lariat_server::Result<String>, next: &str) -> Response {
    let next = local(next);
    match secret {
        Ok(secret) => (cookie::SESSION.set(peer, &secret), Redirect::to(next)).into_response(),
        Err(error) => {
            let page = SignInPage { next, error: Some(error.to_string()) };
            (error.status(), page::render(&page)).into_response()
        }
    }
}

/// `target` if it is a path on this server, or else the front page. Browsers read `//` as the
/// start of another host, take `\` for `/`, and drop tabs and newlines before they look.
fn local(target: &str) -> &str {
    let is_plain = target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && target.starts_with('/') && !target.contains("//") { target } else { "/" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_never_leads_to_another_site() {
        assert_eq!(local("/hosts?q=state+%3D+failed"), "/hosts?q=state+%3D+failed");
        for target in ["", "https://a.test", "//a.test", "/\\a.test", "/\t/a.test", "/.//a.test"] {
            assert_eq!(local(target), "/", "{target:?}");
        }
    }
}
