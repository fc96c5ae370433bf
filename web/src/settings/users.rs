//! The users, and everyone's tokens.

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name,
    access::{Access, Level, TokenView, User, UserName, UserView},
};
use lariat_server::{
    App, Result,
    access::{tokens, users},
};

use super::{form::Form, or_told};
use crate::{
    catalog::group_names,
    format::{Message, Moment},
    page::Named,
    visitor::{NoFields, Posted, Visitor},
};

pub(super) const PAGE: &str = "/settings/users";

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PAGE, get(list).post(add))
        .route("/settings/users/{name}", get(edit).post(save))
        .route("/settings/users/{name}/delete", post(delete))
}

#[derive(Template)]
#[template(path = "settings/users.html")]
struct ListPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    users: Vec<UserView>,
    tokens: Vec<TokenView>,
    groups: Vec<Name>,
    form: Form,
}

#[derive(Template)]
#[template(path = "settings/user.html")]
struct UserPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    user: UserView,
    groups: Vec<Name>,
    form: Form,
}

async fn list(visitor: Visitor) -> Response {
    let form = Form::default().with_access(&Access { level: Level::Viewer, groups: None });
    or_told(&visitor, PAGE, show_list(&visitor, form).await)
}

async fn show_list(visitor: &Visitor, form: Form) -> Result<Response> {
    let users = users::list(&visitor.app, visitor.operator()).await?;
    let tokens = tokens::list(&visitor.app, visitor.operator()).await?;
    let groups = group_names(visitor).await?;
    let page = ListPage { visitor, tab: PAGE, users, tokens, groups, form };
    Ok((page.form.status(), visitor.show(&page)).into_response())
}

async fn edit(visitor: Visitor, Named(name): Named<UserName>) -> Response {
    or_told(&visitor, PAGE, show_user(&visitor, &name, None).await)
}

async fn show_user(visitor: &Visitor, name: &UserName, form: Option<Form>) -> Result<Response> {
    let user = users::show(&visitor.app, visitor.operator(), name).await?;
    let form = form.unwrap_or_else(|| Form::default().with_access(&user.access));
    let page = UserPage { visitor, tab: PAGE, user, groups: group_names(visitor).await?, form };
    Ok((page.form.status(), visitor.show(&page)).into_response())
}

async fn store(visitor: &Visitor, name: &UserName, form: &Form, is_new: bool) -> Result<Response> {
    let (level, groups) = (form.parse("level")?, form.groups()?);
    let user = User { level, groups, password: form.secret("password") };
    users::save(&visitor.app, visitor.operator(), name, user, is_new).await?;
    let verb = if is_new { "Added" } else { "Saved" };
    Ok(visitor.report(PAGE, Ok(format!("{verb} user {name}."))))
}

async fn add(Posted(visitor, form): Posted<Form>) -> Response {
    let added = async { store(&visitor, &form.parse("name")?, &form, true).await };
    match added.await {
        Ok(done) => done,
        Err(error) => or_told(&visitor, PAGE, show_list(&visitor, form.refused(error)).await),
    }
}

async fn save(Named(name): Named<UserName>, Posted(visitor, form): Posted<Form>) -> Response {
    let saved = async {
        // A form that was left open must not bring a deleted user back.
        users::show(&visitor.app, visitor.operator(), &name).await?;
        store(&visitor, &name, &form, false).await
    };
    match saved.await {
        Ok(done) => done,
        Err(error) => {
            or_told(&visitor, PAGE, show_user(&visitor, &name, Some(form.refused(error))).await)
        }
    }
}

async fn delete(Named(name): Named<UserName>, Posted(visitor, _): Posted<NoFields>) -> Response {
    let deleted = users::delete(&visitor.app, visitor.operator(), &name).await;
    visitor.report(PAGE, deleted.map(|()| format!("Deleted user {name}.")))
}
