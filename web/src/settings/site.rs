//! The site's domain, and the parameters that every host has.

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::get,
};
use lariat_model::{inventory::Params, text};
use lariat_server::{
    App, Error, Result,
    inventory::{self, Edit},
};
use serde_json::{Value, json};

use super::{
    form::{Form, invalid},
    or_told,
};
use crate::{
    fields::yaml,
    format::Message,
    visitor::{Posted, Visitor},
};

pub(super) const PAGE: &str = "/settings";

pub(super) fn routes() -> Router<App> {
    Router::new().route(PAGE, get(page).post(save))
}

#[derive(Template)]
#[template(path = "settings/site.html")]
struct SitePage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    form: Form,
}

/// The domain, the parameters, and the ETag of both.
async fn present(visitor: &Visitor) -> Result<(String, Params, String)> {
    let params = inventory::params(&visitor.app, visitor.operator()).await?;
    let domain = inventory::domain(&visitor.app, visitor.operator()).await?;
    let etag = inventory::etag(&(&domain, &params));
    Ok((domain.map(|domain| domain.to_string()).unwrap_or_default(), params, etag))
}

async fn page(visitor: Visitor) -> Response {
    or_told(&visitor, PAGE, filled(&visitor).await.map(|form| show(&visitor, form)))
}

async fn filled(visitor: &Visitor) -> Result<Form> {
    let (domain, params, etag) = present(visitor).await?;
    let yaml = if params.is_empty() { String::new() } else { yaml(&json!(params)) };
    Ok(Form::default().with("domain", domain).with("params", yaml).with("etag", etag))
}

fn show(visitor: &Visitor, form: Form) -> Response {
    (form.status(), visitor.show(&SitePage { visitor, tab: PAGE, form })).into_response()
}

async fn save(Posted(visitor, form): Posted<Form>) -> Response {
    let (domain, params, etag) = match present(&visitor).await {
        Ok(present) => present,
        Err(error) => return or_told(&visitor, PAGE, Err(error)),
    };
    if form.typed("etag") != etag {
        let why = "the site has changed since you opened this form: save again to overwrite that";
        return show(&visitor, form.with("etag", etag).refused(Error::Stale(why.into())));
    }
    let saved = async {
        inventory::edit(&visitor.app, visitor.operator(), read(&form, &domain, params)?).await
    };
    let told = match saved.await {
        Ok(applied) if applied.changes.is_empty() => "Nothing changed.".into(),
        Ok(applied) => format!("Saved: {}.", text::list(&applied.changes)),
        Err(error) => return show(&visitor, form.refused(error)),
    };
    visitor.report(PAGE, Ok(told))
}

fn read(form: &Form, old_domain: &str, old_params: Params) -> Result<Edit> {
    let mut edit = Edit::default();
    if form.text("domain").is_some() {
        edit.declare.domain = Some(form.parse("domain")?);
    } else if !old_domain.is_empty() {
        return Err(invalid("domain", "a domain can be changed, but not removed"));
    }
    // Parameters are merged by key, and null removes one.
    edit.declare.params = old_params.into_keys().map(|key| (key, Value::Null)).collect();
    if form.text("params").is_some() {
        let typed = lariat_files::parse::<Option<Params>>(form.typed("params")).map_err(|why| {
            let why = why.to_string();
            let why = why.lines().next().unwrap_or_default();
            invalid("params", format!("give YAML, as `key: value` ({})", text::line(why, 200)))
        })?;
        edit.declare.params.extend(typed.unwrap_or_default());
    }
    Ok(edit)
}
