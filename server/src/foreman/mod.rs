//! Foreman's routes, in Foreman's shapes, for the clients that already speak to it.

mod classifier;
mod hosts;
mod listing;
mod power;
mod uploads;

use axum::{
    Json, Router,
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    App, Error, Peer,
    access::{self, Operator, Tool},
    api::authorization,
};

type Result<T> = std::result::Result<T, Refusal>;

pub(crate) fn routes() -> Router<App> {
    let api = Router::new()
        .route("/status", get(status))
        .route("/hosts", get(hosts::list))
        .route("/hosts/facts", post(uploads::facts))
        .route("/hosts/{id}", get(hosts::show))
        .route("/hosts/{id}/facts", get(hosts::facts))
        .route("/hosts/{id}/power", get(power::state).put(power::switch))
        .route("/hosts/{id}/boot", put(power::boot))
        .route("/config_reports", post(uploads::report));
    let missing = async || Refusal(Error::NotFound("there is no such route".into()));
    Router::new()
        .nest("/api", api.clone().nest("/v2", api).fallback(missing))
        .route("/node/{name}", get(classifier::node))
}

/// From 1.24 on, Ansible's inventory plugin first asks for a report that Lariat does not have.
async fn status(_: Tool) -> Json<Value> {
    let lariat = env!("CARGO_PKG_VERSION");
    Json(
        json!({"result": "ok", "status": 200, "version": "1.23.0", "api_version": 2, "lariat_version": lariat}),
    )
}

pub(crate) struct Refusal(Error);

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

/// A token, as a Bearer token or as the Basic password of any user, or else a client's certificate.
impl FromRequestParts<App> for Tool {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let basic = || {
            let login =
                String::from_utf8(BASE64_STANDARD.decode(authorization(parts, "Basic")?).ok()?)
                    .ok()?;
            Some(login.split_once(':')?.1.to_owned())
        };
        // A browser repeats a Basic login by itself, for any site that posts a form here.
        let site = parts.headers.get("sec-fetch-site");
        if site.is_some_and(|site| site != "same-origin" && site != "none") {
            return Err(
                Error::Forbidden("these routes do not answer other sites' pages".into()).into()
            );
        }
        let token = authorization(parts, "Bearer").map(String::from).or_else(basic);
        Ok(match (token, parts.extensions.get::<Peer>().and_then(|peer| peer.certificate)) {
            (Some(token), _) => Self::Operator(access::by_token(app, &token).await?),
            (None, Some(certificate)) => access::by_certificate(app, certificate).await?,
            (None, None) => {
                let why = "send a token as the Basic password, or a certificate from `lariat client issue`";
                return Err(Error::Unauthenticated(why.into()).into());
            }
        })
    }
}

fn operator(tool: &Tool) -> Result<&Operator> {
    match tool {
        Tool::Operator(operator) => Ok(operator),
        Tool::Client(_) => {
            let why =
                "a client's certificate is for facts, reports and the classifier: send a token";
            Err(Error::Forbidden(why.into()).into())
        }
    }
}
