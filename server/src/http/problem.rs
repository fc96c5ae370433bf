//! Errors as RFC 9457 problem documents, and extractors that refuse in that form.

use std::str::FromStr;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use lariat_model::{Invalid, api::Problem};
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
    let document = Json(document(status, detail));
    let mut response =
        (status, [(header::CONTENT_TYPE, "application/problem+json")], document).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    response
}

/// A whole reply, for a connection on which there is no request to answer.
pub(super) fn last_word(status: StatusCode, detail: String) -> String {
    let body = serde_json::json!(document(status, detail)).to_string();
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/problem+json\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    )
}

fn document(status: StatusCode, detail: String) -> Problem {
    let title = status.canonical_reason().unwrap_or_default().into();
    Problem { title, status: status.as_u16(), detail }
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
