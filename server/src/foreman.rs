//! Foreman's routes, in Foreman's shapes, for the clients that already speak to it.

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    App, Error, Result,
    access::{self, Operator},
    api::authorization,
    facts,
    http::read_json,
};

pub(crate) fn routes() -> Router<App> {
    let api = Router::new().route("/hosts/facts", post(upload_facts));
    let missing = async || Refusal(Error::NotFound("there is no such route".into()));
    Router::new().nest("/api", api.clone().nest("/v2", api).fallback(missing))
}

struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

/// Foreman puts the message under `error`, and for facts at the top. Clients read either.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, message) = (self.0.status(), self.0.to_string());
        let challenge = (status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Basic realm=\"Lariat\"")]);
        (status, challenge, Json(json!({"message": message, "error": {"message": message}})))
            .into_response()
    }
}

/// The token, as a Bearer token or as the Basic password of any user.
async fn operator(app: &App, parts: &Parts) -> Result<Operator> {
    let basic = || {
        let login =
            String::from_utf8(BASE64_STANDARD.decode(authorization(parts, "Basic")?).ok()?).ok()?;
        Some(login.split_once(':')?.1.to_owned())
    };
    // A browser repeats a Basic login by itself, for any site that posts a form here.
    if parts
        .headers
        .get("sec-fetch-site")
        .is_some_and(|site| site != "same-origin" && site != "none")
    {
        return Err(Error::Forbidden("these routes do not answer other sites' pages".into()));
    }
    let token = authorization(parts, "Bearer").map(String::from).or_else(basic);
    let missing = || Error::Unauthenticated("send a token as the Basic password".into());
    access::by_token(app, &token.ok_or_else(missing)?).await
}

#[derive(Deserialize)]
struct Upload {
    name: Option<String>,
    certname: Option<String>,
    facts: Map<String, Value>,
}

async fn upload_facts(
    State(app): State<App>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let (parts, body) = request.into_parts();
    let operator = operator(&app, &parts).await?;
    let Upload { name, certname, facts } = read_json(body, facts::LARGEST).await?;
    let names: Vec<&str> = certname.iter().chain(&name).map(String::as_str).collect();
    if names.is_empty() {
        return Err(
            Error::Invalid("missing field `name`: the host's short or full name".into()).into()
        );
    }
    let (id, fqdn) = facts::upload(&app, &operator, &names, facts).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id, "name": fqdn}))))
}
