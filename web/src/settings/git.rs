//! The repository that the server follows. How that is going is shown above the rollouts.

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{Secret, access::Level, sync::Settings};
use lariat_server::{App, Result, sync};

use super::{form::Form, or_told};
use crate::{
    format::Message,
    visitor::{NoFields, Posted, Visitor},
};

pub(super) const PAGE: &str = "/settings/git";

pub(super) fn routes() -> Router<App> {
    Router::new().route(PAGE, get(page).post(save)).route("/settings/git/stop", post(stop))
}

#[derive(Template)]
#[template(path = "settings/git.html")]
struct GitPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    stored: Settings,
    form: Form,
}

/// The defaults, with no URL, while no repository is followed.
async fn stored(visitor: &Visitor) -> Result<Settings> {
    visitor.operator().needs_site(Level::Admin)?;
    let view = sync::status(&visitor.app, visitor.operator()).await?;
    Ok(view.map(|view| view.settings).unwrap_or_default())
}

async fn page(visitor: Visitor) -> Response {
    or_told(&visitor, PAGE, show(&visitor, None).await)
}

async fn show(visitor: &Visitor, form: Option<Form>) -> Result<Response> {
    let stored = stored(visitor).await?;
    let form = form.unwrap_or_else(|| filled(&stored));
    Ok((form.status(), visitor.show(&GitPage { visitor, tab: PAGE, stored, form })).into_response())
}

fn filled(settings: &Settings) -> Form {
    Form::default()
        .with("url", &settings.url)
        .with("branch", &settings.branch)
        .with("paths", settings.paths.join("\n"))
        .with("prune", settings.prune)
        .with("self_heal", settings.self_heal)
        .with("max_removals", settings.max_removals)
        .with("username", settings.username.as_deref().unwrap_or_default())
        .with("known_hosts", settings.known_hosts.as_deref().unwrap_or_default())
}

fn read(form: &Form, old: Settings) -> Result<Settings> {
    let kept =
        |field: &str, old: Option<Secret>| old.filter(|_| !form.is_on(&format!("remove_{field}")));
    // OpenSSH refuses a key whose last line has no end.
    let file = |field: &str| form.text(field).map(|text| text + "\n");
    let paths = form.typed("paths").lines().map(str::trim).filter(|path| !path.is_empty());
    Ok(Settings {
        url: form.text("url").unwrap_or_default(),
        branch: form.text("branch").unwrap_or_default(),
        paths: paths.map(String::from).collect(),
        prune: form.is_on("prune"),
        self_heal: form.is_on("self_heal"),
        max_removals: form.number("max_removals", "of hosts")?,
        username: form.text("username"),
        token: form.secret("token").or(kept("token", old.token)),
        ssh_key: file("ssh_key").map(|key| Secret::new(&key)).or(kept("ssh_key", old.ssh_key)),
        known_hosts: file("known_hosts"),
        webhook_secret: form
            .secret("webhook_secret")
            .or(kept("webhook_secret", old.webhook_secret)),
    })
}

async fn save(Posted(visitor, form): Posted<Form>) -> Response {
    let saved = async {
        let settings = read(&form, stored(&visitor).await?)?;
        sync::configure(&visitor.app, visitor.operator(), settings).await
    };
    match saved.await {
        Ok(view) => {
            let Settings { branch, url, .. } = view.settings;
            visitor.report(PAGE, Ok(format!("Following {branch} of {url}.")))
        }
        Err(error) => or_told(&visitor, PAGE, show(&visitor, Some(form.refused(error))).await),
    }
}

async fn stop(Posted(visitor, _): Posted<NoFields>) -> Response {
    let stopped = sync::stop(&visitor.app, visitor.operator()).await;
    visitor.report(PAGE, stopped.map(|()| "Stopped following Git.".into()))
}
