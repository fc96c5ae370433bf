//! Rendering, the error page, and readers of the URL that fail with that page.

use std::str::FromStr;

use askama::Template;
use axum::{
    extract::{FromRequestParts, Path},
    http::{StatusCode, request::Parts},
    response::{Html, IntoResponse, Response},
};
use serde::de::DeserializeOwned;

use crate::format::Message;

pub(crate) type Result<T, E = Trouble> = std::result::Result<T, E>;

pub(crate) fn render(template: &impl Template) -> Response {
    match template.render() {
        Ok(html) => Html(html).into_response(),
        Err(error) => {
            tracing::error!(%error, "a page could not be rendered");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}

/// The page that stands in for one that cannot be given.
#[derive(Template)]
#[template(path = "trouble.html")]
pub(crate) struct Trouble {
    status: StatusCode,
    message: String,
}

impl Trouble {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no page at this address.")
    }

    pub(crate) fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "This address cannot be used in that way.")
    }

    fn title(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or("Error")
    }
}

impl From<lariat_server::Error> for Trouble {
    fn from(error: lariat_server::Error) -> Self {
        Self::new(error.status(), error.to_string())
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}

/// The name in the path. What cannot be a name has no page.
pub(crate) struct Named<T>(pub(crate) T);

impl<T: FromStr, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let name = Path::<String>::from_request_parts(parts, state).await.ok();
        name.and_then(|name| name.parse().ok()).map(Self).ok_or_else(Trouble::not_found)
    }
}

/// The query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        fields(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

/// Reads a query string or a form's body.
pub(crate) fn fields<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    serde_urlencoded::from_bytes(encoded).map_err(|error| {
        Trouble::new(StatusCode::BAD_REQUEST, format!("The request cannot be read: {error}."))
    })
}

/// `path?name=value&…`, without the values that are empty.
pub(crate) fn link(path: &str, params: &[(&str, &str)]) -> String {
    let given: Vec<_> = params.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(given) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.into(),
    }
}
