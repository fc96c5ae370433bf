//! Adding and editing a host.

use askama::Template;
use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    HostName,
    api::{Applied, HostView},
    inventory::Kind,
    text,
};
use lariat_server::{
    App, Error,
    inventory::{self, Edit, Expected, Precondition, Renames},
};
use serde::Deserialize;

use super::{
    form::{HostForm, refusal_by_field},
    path,
};
use crate::{
    catalog::group_names,
    fields::Errors,
    format::Message,
    page::{Named, Params, Result},
    visitor::{Posted, Visitor},
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/add-host", get(blank).post(add))
        .route("/hosts/{name}/edit", get(filled).post(save))
        .route("/fragments/twin", post(twin))
}

#[derive(Template)]
#[template(path = "hosts/form.html")]
struct FormPage<'a> {
    visitor: &'a Visitor,
    /// None when a host is being added.
    old: Option<&'a HostView>,
    form: HostForm,
    errors: Errors,
    groups: Vec<String>,
}

impl FormPage<'_> {
    fn twin(&self) -> String {
        self.form.twin(self.old.map(|old| &old.declared))
    }

    fn has_password(&self) -> bool {
        self.old.and_then(|old| old.declared.bmc.as_ref()?.password.as_ref()).is_some()
    }
}

async fn blank(visitor: Visitor) -> Result<Response> {
    show(&visitor, None, HostForm::default(), Errors::default()).await
}

async fn filled(visitor: Visitor, Named(name): Named<HostName>) -> Result<Response> {
    let host = inventory::host(&visitor.app, visitor.operator(), &name).await?;
    show(&visitor, Some(&host), HostForm::of(&host), Errors::default()).await
}

async fn add(Posted(visitor, form): Posted<HostForm>) -> Result<Response> {
    submit(&visitor, None, form).await
}

async fn save(
    Named(name): Named<HostName>,
    Posted(visitor, mut form): Posted<HostForm>,
) -> Result<Response> {
    let (old, why) = match inventory::host(&visitor.app, visitor.operator(), &name).await {
        Ok(old) if inventory::etag(&old.declared) == form.etag => {
            return submit(&visitor, Some(&old), form).await;
        }
        Ok(old) => {
            // Having been told, the operator may overrule the other change.
            form.etag = inventory::etag(&old.declared);
            (Some(old), "has changed since you opened this form. Save again to overwrite that.")
        }
        Err(Error::NotFound(_)) => (None, "is renamed or deleted, so this form now adds a host."),
        Err(error) => return Err(error.into()),
    };
    let mut errors = Errors::default();
    errors.add("", format!("{name} {why}"));
    let page = show(&visitor, old.as_ref(), form, errors).await?;
    Ok((StatusCode::PRECONDITION_FAILED, page).into_response())
}

#[derive(Deserialize)]
struct Editing {
    host: Option<HostName>,
}

/// The form's command-line twin as plain text, for the script to show while someone types.
async fn twin(
    Params(Editing { host }): Params<Editing>,
    Posted(visitor, form): Posted<HostForm>,
) -> Result<String> {
    let old = match host {
        Some(name) => Some(inventory::host(&visitor.app, visitor.operator(), &name).await?),
        None => None,
    };
    Ok(form.twin(old.as_ref().map(|old| &old.declared)))
}

async fn submit(visitor: &Visitor, old: Option<&HostView>, form: HostForm) -> Result<Response> {
    let (status, errors) = match form.read(old.map(|old| &old.declared)) {
        Err(errors) => (StatusCode::UNPROCESSABLE_ENTITY, errors),
        Ok((name, host)) => {
            let mut edit = terms(old, &name, &form.etag);
            edit.declare.hosts.insert(name.clone(), host);
            match inventory::edit(&visitor.app, visitor.operator(), edit).await {
                Ok(applied) => return Ok(visitor.report(&path(&name), Ok(summary(&applied)))),
                Err(error) => (error.status(), refusal_by_field(&error.to_string(), &name)),
            }
        }
    };
    Ok((status, show(visitor, old, form, errors).await?).into_response())
}

/// Adding never replaces a host, and editing never undoes a change that the form has not seen.
fn terms(old: Option<&HostView>, name: &HostName, etag: &str) -> Edit {
    let (name, expected, renames) = match old {
        Some(old) => {
            (&old.name, Expected::Unchanged(vec![etag.into()]), Renames::Of(old.status.id))
        }
        None => (name, Expected::Absent, Renames::Never),
    };
    let only_if = Some(Precondition { kind: Kind::Host, name: name.to_string(), expected });
    Edit { renames, only_if, ..Edit::default() }
}

fn summary(applied: &Applied) -> String {
    match applied.changes.as_slice() {
        [] => "Nothing changed.".into(),
        changes => format!("Saved: {}.", text::list(changes)),
    }
}

async fn show(
    visitor: &Visitor,
    old: Option<&HostView>,
    mut form: HostForm,
    errors: Errors,
) -> Result<Response> {
    let mut groups = Vec::from_iter(group_names(visitor).await?.iter().map(ToString::to_string));
    if form.group.is_empty() {
        form.group = groups.first().cloned().unwrap_or_default();
    } else if !groups.contains(&form.group) {
        // It was deleted meanwhile. Left out, the browser would quietly choose another.
        groups.push(form.group.clone());
    }
    Ok(visitor.show(&FormPage { visitor, old, form, errors, groups }))
}
