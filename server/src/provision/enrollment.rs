//! Adds the agent to a machine that already runs.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::SignedDuration;
use lariat_model::{
    HostName,
    agent::{Certificate, Join},
    api::EnrollReply,
    event::Event,
    hash::sha256,
    inventory::Architecture,
    lifecycle::HostState,
    report::ConfigEvent,
    text,
};
use serde_json::json;

use super::{agent::expected_identity, credentials::sign, updates};
use crate::{
    App, Error, Result,
    access::Operator,
    pki::AgentKey,
    servers,
    store::HostRow,
    templates,
    timeline::{self, Actor},
    vault::random_token,
};

const TOKEN_LIFE: SignedDuration = SignedDuration::from_hours(1);

/// It is the same for every machine, holds no secret, and pins the agent and the CA.
pub(crate) async fn script(app: &App) -> Result<String> {
    let (mut agents, mut objections) = (BTreeMap::new(), Vec::new());
    for &architecture in Architecture::ALL {
        match updates::current(app, architecture).await {
            Ok(digest) => _ = agents.insert(architecture, digest.hex()),
            Err(why) => objections.push(why),
        }
    }
    if agents.is_empty() {
        return Err(Error::Conflict(objections.join("\n")));
    }
    let context =
        json!({"agents": agents, "servers": servers::for_agent(app, None), "ca": app.ca.pem()});
    let script =
        templates::render(&app.data_dir, "enroll.sh", &context).map_err(Error::Conflict)?;
    Ok(format!("{}\n", script.trim_end()))
}

pub(crate) async fn open(app: &App, operator: &Operator, name: &HostName) -> Result<EnrollReply> {
    let hash = sha256(script(app).await?).hex();
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    check_idle(&host)?;
    let catalog = tx.catalog().await?;
    let keys = catalog.effective(&host.declared.spec);
    let address =
        keys.boot_subnet(&catalog.subnets).and_then(|(it, _)| host.declared.addresses.get(it));
    let (token, expires_at) = (random_token(), app.now() + TOKEN_LIFE);
    let context = json!({"url": app.site.boot_url(address.copied()), "hash": hash, "token": token});
    let command = templates::render(&app.data_dir, "enroll-command.txt", &context)
        .map_err(Error::Conflict)?;

    tx.set_enrollment(host.id, sha256(&token), expires_at).await?;
    let event = Event::Config(ConfigEvent::EnrollmentOpened);
    timeline::record(app, &mut tx, Actor::Operator(operator), host.id, event).await?;
    tx.commit().await?;
    Ok(EnrollReply { command: command.trim().into(), expires_at })
}

fn check_idle(host: &HostRow) -> Result<()> {
    let name = &host.declared.name;
    match host.open_build() {
        _ if host.discovered.is_some() => {
            Err(Error::Conflict(format!("{name} is not adopted yet")))
        }
        Some(build) => {
            let noun = build.progress.grant.noun();
            Err(Error::Conflict(format!("{name} has a {noun} open: cancel it first")))
        }
        None => Ok(()),
    }
}

/// Trades the token for a certificate. The host's earlier one dies.
pub(crate) async fn join(
    app: &App,
    from: IpAddr,
    Join { enroll, identity }: Join,
) -> Result<Certificate> {
    let void = || {
        Error::Unauthenticated(
            "the command is used or expired: `lariat host enroll` prints another".into(),
        )
    };
    let (token, key) = (sha256(&enroll.token), AgentKey::from_csr(&enroll.csr)?);
    // A stranger's guess must not wait for the one writer, or make others wait.
    let id = app.store.read().await?.enrolling_host(token, app.now()).await?.ok_or_else(void)?;
    let mut tx = app.store.write().await?;
    let host = tx.lock_host(id).await?.ok_or_else(void)?;
    tx.enrolling_host(token, app.now()).await?.ok_or_else(void)?;
    check_idle(&host)?;
    // The command may have been pasted into the wrong terminal.
    expected_identity(&host).admits(&identity).map_err(|mismatch| {
        let (name, why) = (&host.declared.name, text::line(&mismatch.to_string(), 300));
        Error::Conflict(format!(
            "this is not {name}: {why}; run it there, or {}",
            mismatch.remedy()
        ))
    })?;
    if tx.credential_by_key(key.hash()).await?.is_some() {
        return Err(Error::Conflict("that key is already in use: make a new one".into()));
    }
    let macs = &host.declared.spec.macs;
    let mac = identity.macs.iter().find(|mac| macs.contains(mac)).ok_or_else(void)?;
    tx.enroll(id, *mac, key.hash(), app.now()).await?;
    tx.remember_installed(macs).await?;
    if host.state() == HostState::Failed {
        tx.forget_closed_build(id).await?;
    }
    let event = Event::Config(ConfigEvent::Enrolled { from });
    timeline::record(app, &mut tx, Actor::Agent, id, event).await?;
    tx.commit().await?;
    sign(app, &key, &host)
}
