//! `lariat doctor`, of a server that runs.

use axum::{Json, Router, extract::State, routing::post};
use lariat_model::doctor::{Diagnosis, Examination};

use crate::{App, Result, access::Operator, doctor, http::Body};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/doctor", post(examine))
}

async fn examine(
    State(app): State<App>,
    operator: Operator,
    Body(examination): Body<Examination>,
) -> Result<Json<Diagnosis>> {
    doctor::examine(&app, &operator, examination).await.map(Json)
}
