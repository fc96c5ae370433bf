//! Which login a host's BMC takes.

use std::net::SocketAddr;

use lariat_ipmi::{CipherSuite, Error as Ipmi, Login, Session, Timing};
use lariat_model::{bmc_setup::BmcSetupEvent, event::Event, inventory::BmcUrl};

use crate::{
    App, Error, Result,
    store::HostRow,
    timeline::{self, Actor},
    vault::Purpose,
};

/// How to log in to the host's BMC, or what the inventory lacks for that. While a change of
/// password is in doubt, this is the old one; the next session settles the doubt.
pub(crate) fn login(app: &App, host: &HostRow) -> Result<(BmcUrl, Login)> {
    let is_redfish = host.declared.bmc_url.is_some_and(|url| url.is_redfish());
    let (url, mut logins) = logins(app, host, is_redfish)?;
    Ok((url, logins.swap_remove(0).1))
}

/// At least one, the likeliest first, each with its password as it is stored.
pub(super) fn logins(
    app: &App,
    host: &HostRow,
    for_redfish: bool,
) -> Result<(BmcUrl, Vec<(String, Login)>)> {
    let (declared, account) = (&host.declared, host.bmc_account.clone().unwrap_or_default());
    let lacks = |what: &str| Error::Conflict(format!("{} has no {what}", declared.name));
    let url = declared
        .bmc_url
        .ok_or_else(|| lacks("BMC: add `bmc` to the host, or press its power button"))?;
    let username =
        if for_redfish { account.redfish_username(declared) } else { account.username(declared) };
    let username = username.ok_or_else(|| {
        lacks("`bmc.username`: add it to the host, or wait for `bmc_setup` to make a user")
    })?;
    let logins: Vec<_> = (account.passwords(declared, username, &app.vault).into_iter())
        .filter_map(|sealed| {
            login_with(app, host, url, username, &sealed).map(|login| (sealed, login))
        })
        .collect();
    if logins.is_empty() {
        return Err(lacks("`bmc.password`: add it to the host"));
    }
    Ok((url, logins))
}

fn login_with(
    app: &App,
    host: &HostRow,
    url: BmcUrl,
    username: &str,
    sealed: &str,
) -> Option<Login> {
    Some(Login {
        address: url.ipmi(),
        username: username.into(),
        password: app.vault.open(Purpose::BmcPassword, sealed)?,
        suite: host.bmc_suite.and_then(CipherSuite::from_id),
    })
}

/// An IPMI session with the host's BMC. Every session begins here.
pub(crate) async fn ipmi_session(app: &App, host: &HostRow, timing: Timing) -> Result<Session> {
    Ok(working_login(app, host, timing).await?.0)
}

/// The password may have been changed while the caller waited for its turn.
pub(super) async fn latest(app: &App, host: &HostRow) -> Result<HostRow> {
    let latest = app.store.read().await?.host(host.id).await?;
    let latest = latest.filter(|now| now.declared.bmc_url == host.declared.bmc_url);
    Ok(latest.unwrap_or_else(|| host.clone()))
}

/// A session, and the login that opened it.
pub(crate) async fn working_login(
    app: &App,
    host: &HostRow,
    timing: Timing,
) -> Result<(Session, Login)> {
    let host = &latest(app, host).await?;
    try_logins(app, host, timing).await?.map_err(|error| explain(host, error))
}

pub(super) async fn try_logins(
    app: &App,
    host: &HostRow,
    timing: Timing,
) -> Result<Result<(Session, Login), Ipmi>> {
    let (url, logins) = logins(app, host, false)?;
    if url.is_redfish() {
        refuse_if_shared(app, host, url).await?;
    }

    let mut opened = first_that_opens(&logins, url.ipmi(), timing).await;
    if let Err(Ipmi::Unreachable { .. } | Ipmi::Network { .. }) = opened
        && let Some(former) = former_address(app, host, url).await?
    {
        opened = first_that_opens(&logins, former, timing).await.or(opened);
    }
    let (session, sealed, login) = match opened {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error)),
    };
    match learn(app, host, &login.username, sealed).await {
        Ok(()) => Ok(Ok((session, login))),
        Err(error) => {
            session.close().await;
            Err(error)
        }
    }
}

/// IPMI cannot name a system, so keys meant for one host could reach another's console.
async fn refuse_if_shared(app: &App, host: &HostRow, url: BmcUrl) -> Result<()> {
    let bmcs = app.store.read().await?.bmcs_of_others(host.id).await?;
    match bmcs.iter().find(|(_, theirs)| theirs.ipmi() == url.ipmi()) {
        None => Ok(()),
        Some((other, _)) => Err(Error::Conflict(format!(
            "{} shares the BMC at {} with {other}, and this needs IPMI, which cannot tell them \
             apart: use the BMC's own tools",
            host.declared.name,
            url.ip()
        ))),
    }
}

/// Only a wrong password leads to the next: anything else would cost the account a failure for nothing.
async fn first_that_opens(
    logins: &[(String, Login)],
    address: SocketAddr,
    timing: Timing,
) -> Result<(Session, &str, Login), Ipmi> {
    let mut error = Ipmi::Unreachable { address };
    for (sealed, login) in logins {
        let login = Login { address, ..login.clone() };
        match Session::open(&login, timing).await {
            Ok(session) => return Ok((session, sealed, login)),
            Err(wrong @ Ipmi::WrongPassword { .. }) => error = wrong,
            Err(other) => return Err(other),
        }
    }
    Err(error)
}

/// A BMC stays where it was set up until the next set-up, and must be reached there to boot the
/// machine for that. Not once the address is another host's, whose account would be locked.
async fn former_address(app: &App, host: &HostRow, url: BmcUrl) -> Result<Option<SocketAddr>> {
    let made = host.bmc_account.as_ref().and_then(|account| account.made.as_ref());
    let Some(former) = made.map(|made| made.address).filter(|&former| url.ip() != former) else {
        return Ok(None);
    };
    let others = app.store.read().await?.bmcs_of_others(host.id).await?;
    let is_taken = others.iter().any(|(_, url)| url.ip() == former);
    Ok((!is_taken).then(|| (former, url.ipmi().port()).into()))
}

/// The operator cannot correct a password that only Lariat knows.
pub(super) fn explain(host: &HostRow, error: Ipmi) -> Error {
    let is_own = |username: &String| {
        let user = host.bmc_account.as_ref().and_then(|account| account.users.get(username));
        user.is_some_and(|user| user.proven.is_some())
    };
    match &error {
        Ipmi::WrongPassword { username, .. } | Ipmi::UnknownUser { username, .. }
            if is_own(username) =>
        {
            let message = format!(
                "{error}; Lariat has set that user's password, so if the BMC was reset or replaced, run \
                 `lariat host bmc forget {}`",
                host.declared.name
            );
            Error::Bmc { message, transient: false, silent: false }
        }
        _ => error.into(),
    }
}

/// Commits which password works, if that is news.
pub(crate) async fn learn(app: &App, host: &HostRow, username: &str, sealed: &str) -> Result<()> {
    let lesson = |host: &HostRow| {
        let mut account = host.bmc_account.clone()?;
        let was_pending = account.confirm(&host.declared, username, sealed, app.now());
        (host.bmc_account.as_ref() != Some(&account)).then_some((account, was_pending))
    };
    if lesson(host).is_none() {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    if let Some((account, was_pending)) = tx.lock_host(host.id).await?.as_ref().and_then(lesson) {
        tx.set_bmc_account(host.id, &account).await?;
        if was_pending {
            let event = BmcSetupEvent::BmcPasswordChanged { username: username.into() };
            timeline::record(app, &mut tx, Actor::Server, host.id, Event::BmcSetup(event)).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// Logs in with this password and no other, and gives the BMC's GUID. It commits nothing.
pub(crate) async fn try_password(
    app: &App,
    host: &HostRow,
    url: BmcUrl,
    username: &str,
    sealed: &str,
) -> Result<Result<Option<String>, Ipmi>> {
    let login = login_with(app, host, url, username, sealed).ok_or_else(|| {
        Error::Unavailable(
            "the password was sealed with another secret.key: give each server the same".into(),
        )
    })?;
    let trying = async {
        let mut session = Session::open(&login, Timing::default()).await?;
        let guid = session.system_guid().await;
        session.close().await;
        Ok(guid?.map(hex::encode))
    };
    Ok(trying.await)
}
