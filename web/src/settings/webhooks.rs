//! Webhooks, and what has been sent to each.

use askama::Template;
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use lariat_model::{
    Name, text,
    webhook::{Delivery, DeliveryState, Topic, Webhook, WebhookView},
};
use lariat_server::{App, Error, Result, inventory::Expected, webhooks};

use super::{
    form::{Form, invalid},
    or_told,
};
use crate::{
    format::{Message, Moment},
    page::Named,
    visitor::{NoFields, Posted, Visitor},
};

pub(super) const PAGE: &str = "/settings/webhooks";
const DELIVERIES_SHOWN: i64 = 50;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PAGE, get(list).post(add))
        .route("/settings/webhooks/{name}", get(edit).post(save))
        .route("/settings/webhooks/{name}/ping", post(ping))
        .route("/settings/webhooks/{name}/delete", post(delete))
}

#[derive(Template)]
#[template(path = "settings/webhooks.html")]
struct ListPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    webhooks: Vec<WebhookView>,
    form: Form,
}

#[derive(Template)]
#[template(path = "settings/webhook.html")]
struct WebhookPage<'a> {
    visitor: &'a Visitor,
    tab: &'static str,
    webhook: WebhookView,
    deliveries: Vec<Delivery>,
    form: Form,
}

fn events(webhook: &WebhookView) -> String {
    text::list(webhook.declared.events.iter().flatten())
}

fn tone(delivery: &Delivery) -> &'static str {
    match delivery.state {
        DeliveryState::Pending => "warning",
        DeliveryState::Delivered => "success",
        DeliveryState::Failed => "failed",
    }
}

async fn list(visitor: Visitor) -> Response {
    let form = Form::default().with("events", Topic::lifecycle());
    or_told(&visitor, PAGE, show_list(&visitor, form).await)
}

async fn show_list(visitor: &Visitor, form: Form) -> Result<Response> {
    let webhooks = webhooks::list(&visitor.app, visitor.operator()).await?;
    let page = ListPage { visitor, tab: PAGE, webhooks, form };
    Ok((page.form.status(), visitor.show(&page)).into_response())
}

async fn edit(visitor: Visitor, Named(name): Named<Name>) -> Response {
    or_told(&visitor, PAGE, show_one(&visitor, &name, None).await)
}

async fn show_one(visitor: &Visitor, name: &Name, form: Option<Form>) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let (webhook, _) = webhooks::show(app, operator, name).await?;
    let deliveries = webhooks::deliveries(app, operator, name, i64::MAX, DELIVERIES_SHOWN).await?;
    let deliveries = deliveries.into_iter().map(|(_, delivery)| delivery).collect();
    let form = form.unwrap_or_else(|| Form::default().with("events", events(&webhook)));
    let page = WebhookPage { visitor, tab: PAGE, webhook, deliveries, form };
    Ok((page.form.status(), visitor.show(&page)).into_response())
}

fn read(form: &Form) -> Result<Webhook> {
    let events = form.words("events").map(|it| it.parse().map_err(|why| invalid("events", why)));
    let events = Some(events.collect::<Result<Vec<Topic>>>()?).filter(|all| !all.is_empty());
    Ok(Webhook { url: form.secret("url"), secret: form.secret("secret"), events })
}

async fn store(visitor: &Visitor, name: &Name, form: &Form, only_if: Expected) -> Result<Response> {
    webhooks::save(&visitor.app, visitor.operator(), name, read(form)?, Some(only_if)).await?;
    Ok(visitor.report(&format!("{PAGE}/{name}"), Ok(format!("Saved webhook {name}."))))
}

async fn add(Posted(visitor, form): Posted<Form>) -> Response {
    let added = async { store(&visitor, &form.parse("name")?, &form, Expected::Absent).await };
    match added.await {
        Ok(done) => done,
        Err(error) => or_told(&visitor, PAGE, show_list(&visitor, form.refused(error)).await),
    }
}

async fn save(Named(name): Named<Name>, Posted(visitor, form): Posted<Form>) -> Response {
    match store(&visitor, &name, &form, Expected::Present).await {
        Ok(done) => done,
        Err(error) => {
            or_told(&visitor, PAGE, show_one(&visitor, &name, Some(form.refused(error))).await)
        }
    }
}

async fn ping(Named(name): Named<Name>, Posted(visitor, _): Posted<NoFields>) -> Response {
    let sent = webhooks::ping(&visitor.app, visitor.operator(), &name).await;
    let told = sent.and_then(|delivery| match delivery.error {
        Some(error) => Err(Error::Unavailable(format!("The test was not accepted: {error}"))),
        None => Ok("The test was accepted.".into()),
    });
    visitor.report(&format!("{PAGE}/{name}"), told)
}

async fn delete(Named(name): Named<Name>, Posted(visitor, _): Posted<NoFields>) -> Response {
    let deleted = webhooks::delete(&visitor.app, visitor.operator(), &name, None).await;
    visitor.report(PAGE, deleted.map(|()| format!("Deleted webhook {name}.")))
}
