//! The visitor's own password and API tokens.

use askama::Template;
use axum::{
    Router,
    response::{AppendHeaders, IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    access::{ADMIN, Level, NewToken, TokenRequest, TokenView},
};
use lariat_server::{
    App, Error,
    access::{self, tokens},
};

use super::{
    form::{Form, invalid},
    users,
};
use crate::{
    catalog::group_names,
    cookie,
    format::{Message, Moment},
    page::{Named, Result},
    visitor::{Posted, Visitor},
};

const PAGE: &str = "/account";

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PAGE, get(page))
        .route("/account/password", post(change_password))
        .route("/account/tokens", post(make_token))
        .route("/account/tokens/{id}/revoke", post(revoke))
}

#[derive(Template)]
#[template(path = "settings/account.html")]
struct AccountPage<'a> {
    visitor: &'a Visitor,
    tokens: Vec<TokenView>,
    groups: Vec<Name>,
    forms: Forms,
}

#[derive(Default)]
struct Forms {
    password: Form,
    token: Form,
    made: Option<NewToken>,
}

impl AccountPage<'_> {
    fn came_by_token(&self) -> bool {
        let name = self.visitor.operator().name();
        name == ADMIN || name.contains('/')
    }

    fn levels(&self) -> Vec<Level> {
        let own = self.visitor.operator().access().level;
        Level::ALL.iter().copied().filter(|level| *level <= own).collect()
    }
}

async fn page(visitor: Visitor) -> Result<Response> {
    show(&visitor, Forms::default()).await
}

async fn show(visitor: &Visitor, mut forms: Forms) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let mut status = forms.token.status();
    if !forms.token.is_refused() {
        forms.token =
            forms.token.with("days", 90).with("level", Level::Viewer).with("groups", true);
        status = forms.password.status();
    }
    let mut tokens = tokens::list(app, operator).await?;
    tokens.retain(|token| owner(&token.name) == owner(operator.name()));
    let page = AccountPage { visitor, tokens, groups: group_names(visitor).await?, forms };
    Ok((status, visitor.show(&page)).into_response())
}

fn owner(name: &str) -> &str {
    name.split_once('/').map_or(name, |(owner, _)| owner)
}

async fn change_password(Posted(visitor, form): Posted<Form>) -> Result<Response> {
    let (old, new, peer) = (form.typed("old"), form.typed("password"), visitor.peer);
    let changed = if new == form.typed("again") {
        access::change_password(&visitor.app, visitor.operator(), (old, new), peer.address).await
    } else {
        Err(invalid("again", "this is not the same as the new password"))
    };
    let error = match changed {
        Ok(secret) => {
            let told = "Your password is changed, and your other sessions have ended.";
            let session = AppendHeaders(cookie::SESSION.set(peer, &secret));
            return Ok((session, visitor.report(PAGE, Ok(told.into()))).into_response());
        }
        Err(Error::Unauthenticated(_)) => invalid("old", "this is not your present password"),
        Err(error) => error,
    };
    show(&visitor, Forms { password: form.refused(error), ..Forms::default() }).await
}

/// It answers with the page itself, so that the token is in no cookie and no URL.
async fn make_token(Posted(visitor, form): Posted<Form>) -> Result<Response> {
    let made = async {
        let request = TokenRequest {
            name: form.parse("name")?,
            days: Some(form.number("days", "from 1 to 3650")?),
            level: Some(form.parse("level")?),
            groups: form.groups()?,
        };
        tokens::create(&visitor.app, visitor.operator(), request).await
    };
    let forms = match made.await {
        Ok(made) => Forms { made: Some(made), ..Forms::default() },
        Err(error) => Forms { token: form.refused(error), ..Forms::default() },
    };
    show(&visitor, forms).await
}

async fn revoke(Named(id): Named<i64>, Posted(visitor, form): Posted<Form>) -> Response {
    let revoked = tokens::revoke(&visitor.app, visitor.operator(), id).await;
    let back = if form.typed("back") == users::PAGE { users::PAGE } else { PAGE };
    visitor.report(back, revoked.map(|name| format!("Revoked token {name}.")))
}
