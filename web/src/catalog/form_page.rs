//! The page that holds a kind's form.

use askama::Template;
use axum::response::Response;
use lariat_model::{Name, access::Level, api::View, inventory::Kind, text};
use lariat_server::{artifacts, inventory, roles};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    FromGit,
    form::{Form, Keys},
    sheets::{self, Field, Shape},
};
use crate::{fields::Errors, format::Message, page::Result, visitor::Visitor};

/// A thing as the server has it.
pub(super) struct Stored {
    pub(super) name: Name,
    pub(super) keys: Keys,
    pub(super) etag: String,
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

pub(super) fn back(kind: Kind, form: &Form) -> &'static str {
    match kind {
        _ if form.get("guide") == "true" => "/welcome",
        Kind::Subnet => "/subnets",
        _ => "/catalog",
    }
}

pub(super) async fn all(visitor: &Visitor, kind: Kind) -> Result<Vec<Stored>> {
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
        Kind::Artifact => stored(artifacts::artifacts(app, operator).await?),
        Kind::Group => stored(inventory::groups(app, operator).await?),
        Kind::Role => stored(roles::roles(app, operator).await?),
        Kind::Secret | Kind::Host => Vec::new(),
    })
}

pub(super) async fn show(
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
    let page =
        FormPage { visitor, kind, old, form, errors, too_large, known, is_from_git, refusal };
    Ok(visitor.show(&page))
}
