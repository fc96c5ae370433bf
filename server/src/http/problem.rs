//! Errors as RFC 9457 problem documents, and extractors that refuse in that form.

use std::str::FromStr;

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use lariat_model::{Invalid, Size, api::Problem, text};
use serde::de::DeserializeOwned;

use crate::{Error, Result};

impl Error {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Stale(_) => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Bmc { .. } => StatusCode::BAD_GATEWAY,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        problem(self.status(), self.to_string())
    }
}

pub(crate) fn problem(status: StatusCode, detail: String) -> Response {
    let title = status.canonical_reason().unwrap_or_default().into();
    let document = Json(Problem { title, status: status.as_u16(), detail });
    let mut response =
        (status, [(header::CONTENT_TYPE, "application/problem+json")], document).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    response
}

/// A JSON body of at most `LIMIT` bytes. No body at all is read as `{}`.
pub(crate) struct Body<T, const LIMIT: usize = { 64 << 10 }>(pub(crate) T);

impl<S: Sync, T: DeserializeOwned, const LIMIT: usize> FromRequest<S> for Body<T, LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read_json(request.into_body(), LIMIT).await.map(Self)
    }
}

pub(crate) async fn read_json<T: DeserializeOwned>(
    body: axum::body::Body,
    limit: usize,
) -> Result<T> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        bytes.extend_from_slice(
            &chunk.map_err(|error| Error::Invalid(format!("the body broke off: {error}")))?,
        );
        if bytes.len() > limit {
            return Err(Error::TooLarge(format!(
                "this route takes a body of {} at most",
                Size(limit as u64)
            )));
        }
    }
    let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) {
        [] => b"{}",
        json => json,
    };
    // serde_json stops at 128 levels of nesting.
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = from_json(&mut reader)?;
    reader
        .end()
        .map(|()| value)
        .map_err(|error| Error::Invalid(format!("the body is not JSON: {error}")))
}

/// The error names the field.
pub(crate) fn from_json<'de, T, D>(json: D) -> Result<T>
where
    T: DeserializeOwned,
    D: serde::Deserializer<'de, Error = serde_json::Error>,
{
    serde_path_to_error::deserialize(json).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner());
        let message = match path.as_str() {
            _ if !cause.is_data() => format!("the body is not JSON: {cause}"),
            "." => cause.to_string(),
            _ => format!("`{path}`: {cause}"),
        };
        Error::Invalid(text::line(&message, 1_000))
    })
}

/// A route's one parameter.
pub(crate) struct Parsed<T>(pub(crate) T);

impl<S: Send + Sync, T: FromStr<Err = Invalid>> FromRequestParts<S> for Parsed<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Ok(Self(Path::<String>::from_request_parts(parts, state).await?.0.parse()?))
    }
}

/// A route's parameters.
pub(crate) struct Path<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| Error::Invalid(refusal.body_text()))
    }
}
