//! Gives an admin a role's `login`: a file around a client certificate that soon expires.

use jiff::SignedDuration;
use lariat_model::{
    Name,
    access::Level,
    api::{LoginReply, LoginRequest},
    event::Event,
    role_event::RoleEvent,
    text,
};
use serde_json::json;

use super::{
    authorities::signer,
    spread::hosts_of,
    workshop::{Workshop, told},
};
use crate::{
    App, Error, Result,
    access::Operator,
    pki::{self, AgentKey},
    timeline::{self, Actor},
};

pub(crate) async fn login(
    app: &App,
    operator: &Operator,
    name: &Name,
    LoginRequest { csr, hours, host }: LoginRequest,
) -> Result<LoginReply> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.read().await?;
    let mut workshop = Workshop::open(app, &mut tx).await?;
    let login = workshop.role(name)?.login.clone();
    let login = login.ok_or_else(|| Error::Conflict(format!("role {name} has no `login`")))?;
    let (key, hours) = (AgentKey::from_csr(&csr)?, hours.unwrap_or(1));
    if !(1..=login.hours).contains(&hours) {
        let longest = text::count(login.hours.into(), "hour");
        return Err(Error::Invalid(format!("a login to role {name} lasts from 1 to {longest}")));
    }
    let hosts = hosts_of(&workshop.catalog, &mut tx, name).await?;
    let host = host.as_ref().unwrap_or(&hosts[0].declared.name);
    let lacks_it = || Error::Conflict(format!("{host} does not have role {name}"));
    let host = hosts.iter().find(|it| it.declared.name == *host).ok_or_else(lacks_it)?;

    let (role, mut variables) = workshop.compiled_for(&mut tx, host, name).await?;
    let mistaken = |all: Vec<_>| Error::Conflict(told(name, &all).join("\n"));

    let user = operator.name();
    variables.set("login", &json!({"user": user}));
    let subject = role.login_subject(&login, &variables).map_err(mistaken)?;
    let (now, life) = (app.now(), SignedDuration::from_hours(hours.into()));
    let certificate =
        signer(app, &mut tx, &login.ca).await?.sign_subject(&key, &subject, now, life);
    let (key, key_base64) = (LoginReply::KEY, LoginReply::KEY_BASE64);
    let certificate = certificate.map_err(pki::unsigned)?;
    let all =
        json!({"user": user, "certificate": certificate, "key": key, "key_base64": key_base64});
    variables.set("login", &all);
    let text = role.login_text(&variables).map_err(mistaken)?;
    drop(tx);

    let mut tx = app.store.write().await?;
    let common_name = subject.common_name;
    let event = RoleEvent::RoleLoginIssued { role: name.clone(), common_name, hours };
    timeline::record(app, &mut tx, Actor::Operator(operator), None, Event::Role(event)).await?;
    tx.commit().await?;
    Ok(LoginReply { text, expires_at: now + life })
}
