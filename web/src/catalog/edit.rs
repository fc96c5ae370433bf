//! Adding, editing and deleting a subnet, an image, a group or a role.

use askama::Template;
use axum::{
    Extension, Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    access::Level,
    api::{Applied, View},
    inventory::Kind,
    text,
};
use lariat_server::{
    App, Error,
    inventory::{self, Edit, Expected, Precondition},
    roles,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    FromGit,
    errors::Errors,
    form::{Form, Keys},
    sheets::{self, Field, OTHERS, Shape},
};
use crate::{
    format::Message,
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

/// A thing as the server has it.
struct Stored {
    name: Name,
    keys: Keys,
    etag: String,
}

#[derive(Template)]
#[template(path = "catalog/form.html")]
struct FormPage<'a> {
    visitor: &'a Visitor,
    kind: Kind,
    /// None when one is being added.
    old: Option<&'a Stored>,
    form: Form,
    errors: Errors,
    too_large: Vec<&'static str>,
    /// What a field may name.
    known: Vec<(Kind, String)>,
    is_from_git: bool,
    /// Why this visitor could not save it.
    refusal: Option<String>,
}

impl FormPage<'_> {
    fn title(&self) -> String {
        match self.old {
            Some(old) => format!("Edit {} {}", self.kind, old.name),
            None => format!("Add {}", self.kind),
        }
    }

    fn back(&self) -> &'static str {
        back(self.kind, &self.form)
    }

    fn names(&self, kind: &Kind) -> Vec<&str> {
        self.known.iter().filter(|(of, _)| of == kind).map(|(_, name)| name.as_str()).collect()
    }

    /// Empty unless the field is a choice.
    fn options(&self, field: &Field) -> Vec<&str> {
        let mut options = match field.shape {
            Shape::Choice(words) => words.to_vec(),
            Shape::One(kind) => [vec![""], self.names(&kind)].concat(),
            _ => return Vec::new(),
        };
        // Left out, the browser would quietly choose another.
        let chosen = self.form.get(field.key);
        if !chosen.is_empty() && !options.contains(&chosen) {
            options.push(chosen);
        }
        options
    }

    fn hint(&self, field: &Field) -> String {
        match field.shape {
            Shape::Several(kind) if !self.names(&kind).is_empty() => {
                let names = text::line(&text::list(self.names(&kind)), 200);
                format!("{} To choose from: {names}.", field.hint)
            }
            _ => field.hint.into(),
        }
    }

    /// 0 for a field of one line.
    fn rows(&self, field: &Field) -> usize {
        let least = match field.shape {
            Shape::Text if field.key == "butane" => 10,
            Shape::Text | Shape::Lines | Shape::Addresses | Shape::Yaml => 2,
            _ => return 0,
        };
        (self.form.get(field.key).lines().count() + 1).clamp(least, 24)
    }

    fn is_too_large(&self, field: &Field) -> bool {
        self.too_large.contains(&field.key)
    }
}

async fn blank(
    Extension(kind): Extension<Kind>,
    visitor: Visitor,
    Params(mut form): Params<Form>,
) -> Result<Response> {
    // A second DHCP server breaks a network, so no link may make that choice for the operator.
    form.0.retain(|key, value| (key.as_str(), value.trim()) != ("dhcp", "serve") && key != OTHERS);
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

async fn submit(visitor: &Visitor, kind: Kind, old: Option<&Stored>, form: Form) -> Result<Response> {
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
                Err(why) => {
                    (why.status(), Errors::from_refusal(kind, name, &why.to_string(), form.get(OTHERS)))
                }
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

fn back(kind: Kind, form: &Form) -> &'static str {
    match kind {
        _ if form.get("guide") == "true" => "/welcome",
        Kind::Subnet => "/subnets",
        _ => "/catalog",
    }
}

async fn all(visitor: &Visitor, kind: Kind) -> Result<Vec<Stored>> {
    fn stored<D: Serialize, S>(views: Vec<View<Name, D, S>>) -> Vec<Stored> {
        let stored = views.into_iter().filter_map(|View { name, declared, .. }| {
            let Value::Object(keys) = json!(declared) else { return None };
            Some(Stored { name, keys, etag: inventory::etag(&declared) })
        });
        stored.collect()
    }

    let (app, operator) = (&visitor.app, visitor.operator());
    Ok(match kind {
        Kind::Subnet => stored(inventory::subnets(app, operator).await?),
        Kind::Image => stored(inventory::images(app, operator).await?),
        Kind::Group => stored(inventory::groups(app, operator).await?),
        Kind::Role => stored(roles::roles(app, operator).await?),
        Kind::Secret | Kind::Host => Vec::new(),
    })
}

async fn show(
    visitor: &Visitor,
    kind: Kind,
    old: Option<&Stored>,
    form: Form,
    mut errors: Errors,
) -> Result<Response> {
    let stored = old.map(|old| Form::of(kind, &old.keys)).unwrap_or_default();
    let (mut known, mut too_large) = (Vec::new(), Vec::new());
    for field in sheets::fields(kind) {
        if let Shape::One(of) | Shape::Several(of) = field.shape
            && (of != Kind::Role || visitor.sees_site())
        {
            known.extend(all(visitor, of).await?.iter().map(|it| (of, it.name.to_string())));
        }
        if stored.is_too_large(field.key) {
            errors.move_to_top(field.key);
            too_large.push(field.key);
        }
    }
    let from_git = FromGit::read(visitor).await?;
    let is_from_git = old.is_some_and(|old| from_git.has(kind.as_str(), &old.name));
    let may = match (kind, old) {
        (Kind::Group, Some(_)) => visitor.operator().needs(Level::Admin),
        _ => visitor.operator().needs_site(Level::Admin),
    };
    let refusal = may.err().map(|why| why.to_string());
    let page = FormPage { visitor, kind, old, form, errors, too_large, known, is_from_git, refusal };
    Ok(visitor.show(&page))
}
