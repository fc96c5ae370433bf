//! The OpenID Connect provider, and the rules that give its teams access.

use std::collections::BTreeSet;

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    access::{Oidc, OidcRule},
    text,
};
use lariat_server::{App, Result, access::oidc};

use super::{
    form::{Form, invalid},
    or_told,
};
use crate::{
    fields::words,
    format::Message,
    visitor::{NoFields, Posted, Visitor},
};

pub(super) const PAGE: &str = "/settings/oidc";

pub(super) fn routes() -> Router<App> {
    Router::new().route(PAGE, get(page).post(save)).route("/settings/oidc/stop", post(stop))
}

#[derive(Template)]
#[template(path = "settings/oidc.html")]
struct OidcPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    stored: Option<Oidc>,
    form: Form,
}

impl OidcPage<'_> {
    fn has_secret(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.client_secret.is_some())
    }
}

async fn page(visitor: Visitor) -> Response {
    or_told(&visitor, PAGE, show(&visitor, None).await)
}

async fn show(visitor: &Visitor, form: Option<Form>) -> Result<Response> {
    let stored = oidc::settings(&visitor.app, visitor.operator()).await?;
    let form = form.or_else(|| stored.as_ref().map(filled)).unwrap_or_default();
    Ok((form.status(), visitor.show(&OidcPage { visitor, tab: PAGE, stored, form }))
        .into_response())
}

fn filled(settings: &Oidc) -> Form {
    let rules: Vec<_> = settings.rules.iter().map(line).collect();
    let scopes = settings.scopes.as_ref().map(|scopes| format!("openid {}", scopes.join(" ")));
    Form::default()
        .with("issuer", &settings.issuer)
        .with("url", &settings.url)
        .with("client_id", &settings.client_id)
        .with("scopes", scopes.unwrap_or_default().trim_end())
        .with("name_claim", settings.name_claim.as_deref().unwrap_or_default())
        .with("teams_claim", settings.teams_claim.as_deref().unwrap_or_default())
        .with("rules", rules.join("\n"))
}

fn read(form: &Form) -> Result<Oidc> {
    let lines = form.typed("rules").lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let rules = lines.map(|(line, number): (_, usize)| {
        rule(line).map_err(|why| invalid("rules", format!("line {number}: {why}")))
    });
    let scopes = form.words("scopes").filter(|scope| *scope != "openid").map(String::from);
    Ok(Oidc {
        issuer: form.text("issuer").unwrap_or_default(),
        client_id: form.text("client_id").unwrap_or_default(),
        client_secret: form.secret("client_secret"),
        url: form.text("url").unwrap_or_default(),
        scopes: form.text("scopes").map(|_| scopes.collect()),
        name_claim: form.text("name_claim"),
        teams_claim: form.text("teams_claim"),
        rules: rules.collect::<Result<_>>()?,
    })
}

fn line(OidcRule { team, level, groups }: &OidcRule) -> String {
    match groups {
        Some(groups) => format!("{team}: {level} of {}", text::list(groups)),
        None => format!("{team}: {level}"),
    }
}

/// A team's name may have colons and spaces of its own.
fn rule(line: &str) -> Result<OidcRule, String> {
    let form = "write `TEAM: LEVEL`, or `TEAM: LEVEL of GROUP, GROUP`";
    let (team, access) = line.rsplit_once(':').filter(|it| !it.0.trim().is_empty()).ok_or(form)?;
    let words: Vec<_> = words(access).collect();
    let (level, groups) = match words.as_slice() {
        [level] => (level, None),
        [level, "of", groups @ ..] if !groups.is_empty() => (level, Some(groups)),
        _ => return Err(form.into()),
    };
    let groups: Option<Result<BTreeSet<Name>, _>> =
        groups.map(|groups| groups.iter().map(|group| group.parse::<Name>()).collect());
    Ok(OidcRule {
        team: team.trim().into(),
        level: level.parse().map_err(|why: lariat_model::Invalid| why.to_string())?,
        groups: groups.transpose().map_err(|why| why.to_string())?,
    })
}

async fn save(Posted(visitor, form): Posted<Form>) -> Response {
    let saved = async { oidc::configure(&visitor.app, visitor.operator(), read(&form)?).await };
    match saved.await {
        Ok(saved) => visitor.report(PAGE, Ok(format!("People can sign in by {}.", saved.issuer))),
        Err(error) => or_told(&visitor, PAGE, show(&visitor, Some(form.refused(error))).await),
    }
}

async fn stop(Posted(visitor, _): Posted<NoFields>) -> Response {
    let stopped = oidc::stop(&visitor.app, visitor.operator()).await;
    visitor.report(PAGE, stopped.map(|()| "Stopped sign-in by OpenID Connect.".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reads_back_as_it_is_shown_and_half_of_one_gives_no_access() {
        for shown in ["*: viewer", "acme:Site ops: operator of gpu, workers"] {
            assert_eq!(line(&rule(shown).unwrap()), shown);
        }
        for half in ["ops", ": admin", "ops:", "ops: admin of", "ops: admin gpu", "ops: root"] {
            assert!(rule(half).is_err(), "{half}");
        }
    }
}
