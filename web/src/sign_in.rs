//! Signing in, with a password, a token, a single-use link or OpenID Connect, and signing out.

use askama::Template;
use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderMap, Method},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use lariat_model::access::Oidc;
use lariat_server::{
    App, Error, Peer,
    access::{self, oidc},
};
use serde::Deserialize;

use crate::{
    cookie,
    format::Message,
    page::{self, Params, Result},
    visitor::{self, NoFields, Posted},
};

/// Sealed and in Base64, it must fit a cookie's 4,096 bytes.
const LONGEST_NEXT: usize = 1_000;

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/sign-in", get(page).post(submit))
        .route("/sign-in/oidc", get(to_provider))
        .route(Oidc::CALLBACK, get(from_provider))
        .route("/sign-out", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    name: &'a str,
    next: &'a str,
    /// A link, since `form-action 'self'` stops a form that redirects to the provider.
    provider: Option<String>,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Link {
    code: Option<String>,
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    name: String,
    password: String,
    token: String,
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    state: String,
    code: String,
    error: Option<String>,
}

async fn page(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    method: Method,
    Params(link): Params<Link>,
) -> Response {
    // Link checkers send HEAD, which must not spend the code.
    let Some(code) = link.code.filter(|_| method == Method::GET) else {
        return show(&app, "", &link.next, None).await;
    };
    match access::sign_in_with_link(&app, &code).await {
        Ok(secret) => admit(peer, &secret, &link.next),
        Err(error) => show(&app, "", &link.next, Some(error)).await,
    }
}

async fn submit(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Response> {
    let Credentials { name, password, token, next } =
        page::fields(&visitor::form_body(request).await?)?;
    let secret = if !token.is_empty() {
        access::sign_in_with_token(&app, &token).await
    } else if name.is_empty() || password.is_empty() {
        Err(Error::Unauthenticated("give your name and your password, or a token".into()))
    } else {
        access::sign_in_with_password(&app, &name, &password, peer.address).await
    };
    Ok(match secret {
        Ok(secret) => admit(peer, &secret, &next),
        Err(error) => show(&app, &name, &next, Some(error)).await,
    })
}

async fn to_provider(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    Params(Link { next, .. }): Params<Link>,
) -> Response {
    let next = if next.len() <= LONGEST_NEXT { local(&next) } else { "/" };
    match oidc::begin(&app, next).await {
        Ok((url, journey)) => {
            (cookie::JOURNEY.set(peer, &journey), Redirect::to(&url)).into_response()
        }
        Err(error) => show(&app, "", next, Some(error)).await,
    }
}

async fn from_provider(
    State(app): State<App>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Params(answer): Params<Answer>,
) -> Response {
    let journey = cookie::JOURNEY.read(peer, &headers).unwrap_or_default();
    let outcome = match answer.error {
        Some(code) => Err(Error::Unauthenticated(refusal(&code).into())),
        None => oidc::finish(&app, journey, &answer.state, &answer.code).await,
    };
    match outcome {
        Ok((secret, next)) => {
            let spent = AppendHeaders(cookie::JOURNEY.clear(peer));
            (spent, admit(peer, &secret, &next)).into_response()
        }
        Err(error) => show(&app, "", "", Some(error)).await,
    }
}

/// RFC 6749, section 4.1.2.1. Anyone's link can bring an error, so its words are not repeated.
fn refusal(code: &str) -> &'static str {
    match code {
        "access_denied" => "the provider did not let you in: try again, or ask its admin",
        "invalid_scope" => "the provider refuses one of the `scopes`: an admin can change them",
        _ => "the provider refused the request: its log says why",
    }
}

async fn sign_out(
    headers: HeaderMap,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Result<Response> {
    if let Some(secret) = cookie::SESSION.read(visitor.peer, &headers) {
        access::sign_out(&visitor.app, secret).await?;
    }
    Ok((cookie::SESSION.clear(visitor.peer), Redirect::to("/sign-in")).into_response())
}

fn admit(peer: Peer, secret: &str, next: &str) -> Response {
    (cookie::SESSION.set(peer, secret), Redirect::to(local(next))).into_response()
}

async fn show(app: &App, name: &str, next: &str, error: Option<Error>) -> Response {
    let (next, has_provider) = (local(next), oidc::is_set(app).await.unwrap_or_default());
    let provider = has_provider.then(|| page::link("/sign-in/oidc", &[("next", next)]));
    let status = error.as_ref().map(Error::status).unwrap_or_default();
    let page = SignInPage { name, next, provider, error: error.map(|error| error.to_string()) };
    (status, page::render(&page)).into_response()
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
