//! Which login a host's BMC takes.

use lariat_ipmi::{CipherSuite, Login, Session, Timing};
use lariat_model::inventory::BmcUrl;

use crate::{App, Error, Result, store::HostRow, vault::Purpose};

/// How to log in to the host's BMC, or what the inventory lacks for that.
pub(crate) fn login(app: &App, host: &HostRow) -> Result<(BmcUrl, Login)> {
    let declared = &host.declared;
    let lacks = |what: &str| Error::Conflict(format!("{} has no {what}", declared.name));
    let url = declared
        .bmc_url
        .ok_or_else(|| lacks("BMC: add `bmc` to the host, or press its power button"))?;
    let username = declared.spec.bmc.as_ref().and_then(|bmc| bmc.username.clone());
    let username = username.ok_or_else(|| lacks("`bmc.username`: add it to the host"))?;
    let password = declared
        .bmc_password
        .as_ref()
        .and_then(|sealed| app.vault.open(Purpose::BmcPassword, sealed));
    let password = password.ok_or_else(|| lacks("`bmc.password`: add it to the host"))?;
    Ok((
        url,
        Login {
            address: url.ipmi(),
            username,
            password,
            suite: host.bmc_suite.and_then(CipherSuite::from_id),
        },
    ))
}

/// An IPMI session with the host's BMC. Every session begins here.
pub(crate) async fn ipmi_session(app: &App, host: &HostRow, timing: Timing) -> Result<Session> {
    Ok(Session::open(&login(app, host)?.1, timing).await?)
}
