//! Adding, editing and deleting a subnet, an image, an artifact, a group or a role.

use axum::{
    Extension, Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{Name, api::Applied, inventory::Kind, text};
use lariat_server::{
    App, Error,
    inventory::{self, Edit, Expected, Precondition},
};

use super::{
    form::{Form, Keys},
    form_page::{Stored, all, back, show},
    refusal,
};
use crate::{
    fields::Errors,
    page::{Named, Params, Result},
    visitor::{NoFields, Posted, Visitor},
};

pub(super) fn routes(kind: Kind) -> Router<App> {
    Router::new()
        .route(&format!("/add-{kind}"), get(blank).post(add))
        .route(&format!("/{kind}s/{{name}}/edit"), get(filled).post(save))
        .route(&format!("/{kind}s/{{name}}/delete"), post(delete))
        .route_layer(Extension(kind))
}

async fn blank(
    Extension(kind): Extension<Kind>,
    visitor: Visitor,
    Params(mut form): Params<Form>,
) -> Result<Response> {
    // A second DHCP server breaks a network, so no link may make that choice for the operator.
    form.0.retain(|key, value| (key.as_str(), value.trim()) != ("dhcp", "serve"));
    show(&visitor, kind, None, form, Errors::default()).await
}

async fn filled(
    Extension(kind): Extension<Kind>,
    visitor: Visitor,
    Named(name): Named<Name>,
    Params(query): Params<Form>,
) -> Result<Response> {
    let old = all(&visitor, kind).await?.into_iter().find(|it| it.name == name);
    let old = old.ok_or_else(|| Error::NotFound(format!("there is no {kind} named {name}")))?;
    let mut form = Form::of(kind, &old.keys);
    form.0.insert("name".into(), name.to_string());
    form.0.insert("guide".into(), query.get("guide").into());
    show(&visitor, kind, Some(&old), form, Errors::default()).await
}

async fn add(
    Extension(kind): Extension<Kind>,
    Posted(visitor, form): Posted<Form>,
) -> Result<Response> {
    submit(&visitor, kind, None, form).await
}

async fn save(
    Extension(kind): Extension<Kind>,
    Named(name): Named<Name>,
    Posted(visitor, form): Posted<Form>,
) -> Result<Response> {
    let old = all(&visitor, kind).await?.into_iter().find(|it| it.name == name);
    let why = match &old {
        Some(old) if old.etag == form.get("etag") => {
            return submit(&visitor, kind, Some(old), form).await;
        }
        Some(_) => "has changed since you opened this form. Save again to overwrite that.",
        None => "has been deleted, so this form now adds it.",
    };
    let mut errors = Errors::default();
    errors.add("", format!("{name} {why}"));
    let page = show(&visitor, kind, old.as_ref(), form, errors).await?;
    Ok((StatusCode::PRECONDITION_FAILED, page).into_response())
}

async fn delete(
    Extension(kind): Extension<Kind>,
    Named(name): Named<Name>,
    Posted(visitor, NoFields {}): Posted<NoFields>,
) -> Response {
    let edit = Edit { delete: Some((kind, name.to_string())), ..Edit::default() };
    let deleted = inventory::edit(&visitor.app, visitor.operator(), edit).await;
    visitor.report(back(kind, &Form::default()), deleted.map(|_| format!("Deleted {kind} {name}.")))
}

async fn submit(
    visitor: &Visitor,
    kind: Kind,
    old: Option<&Stored>,
    form: Form,
) -> Result<Response> {
    let (name, keys, expected) = match old {
        Some(old) => (old.name.as_str(), &old.keys, Expected::Unchanged(vec![old.etag.clone()])),
        None => (form.get("name").trim(), &Keys::new(), Expected::Absent),
    };
    let (status, errors) = match form.read(kind, name, keys) {
        Err(errors) => (StatusCode::UNPROCESSABLE_ENTITY, errors),
        Ok(declare) => {
            let only_if = Some(Precondition { kind, name: name.into(), expected });
            let edit = Edit { declare, only_if, ..Edit::default() };
            match inventory::edit(&visitor.app, visitor.operator(), edit).await {
                Ok(applied) => return Ok(visitor.report(back(kind, &form), Ok(summary(&applied)))),
                Err(why) => (why.status(), refusal::by_field(kind, name, &why.to_string(), &form)),
            }
        }
    };
    Ok((status, show(visitor, kind, old, form, errors).await?).into_response())
}

fn summary(applied: &Applied) -> String {
    let began = if applied.rollouts.is_empty() { "" } else { " A rollout has begun." };
    match applied.changes.as_slice() {
        [] => "Nothing changed.".into(),
        changes => format!("Saved: {}.{began}", text::line(&text::list(changes), 500)),
    }
}
