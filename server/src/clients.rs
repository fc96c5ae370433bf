//! Certificates for programs that cannot send a token, as Puppet's scripts cannot.

use jiff::SignedDuration;
use lariat_model::{
    Name,
    access::Level,
    api::{ClientRequest, ClientView},
    event::Event,
    report::ConfigEvent,
    revision::Signed,
};

use crate::{
    App, Error, Result,
    access::Operator,
    pki::{self, AgentKey},
    timeline::{self, Actor},
};

pub(crate) async fn list(app: &App, operator: &Operator) -> Result<Vec<ClientView>> {
    operator.needs_site(Level::Admin)?;
    let mut clients = app.store.read().await?.clients().await?;
    clients.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(clients)
}

pub(crate) async fn issue(
    app: &App,
    operator: &Operator,
    name: &Name,
    request: &ClientRequest,
) -> Result<Signed> {
    operator.needs_site(Level::Admin)?;
    let (key, now) = (AgentKey::from_csr(&request.csr)?, app.now());
    let certificate = app.ca.sign_client(&key, name, now).map_err(pki::unsigned)?;
    let expires_at = now + SignedDuration::from_hours(24) * pki::CLIENT_DAYS;
    let mut tx = app.store.write().await?;
    if !tx
        .add_client(&ClientView { name: name.clone(), issued_at: now, expires_at }, key.hash())
        .await?
    {
        let why = format!("there is a client named {name}, or with that key: revoke it first");
        return Err(Error::Conflict(why));
    }
    let event = Event::Config(ConfigEvent::ClientIssued { client: name.clone() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.commit().await?;
    Ok(Signed { certificate, ca_certificate: app.ca.pem().into() })
}

pub(crate) async fn revoke(app: &App, operator: &Operator, name: &Name) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    if !tx.delete_client(name).await? {
        return Err(Error::NotFound(format!("there is no client named {name}")));
    }
    let event = Event::Config(ConfigEvent::ClientRevoked { client: name.clone() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    Ok(tx.commit().await?)
}
