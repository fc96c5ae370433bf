//! Changes a BMC's password over the LAN.

use std::time::Duration;

use lariat_ipmi::{Error as Ipmi, Login, Timing, setup::OwnUser};
use lariat_model::{
    HostName, Secret,
    access::Level,
    bmc_setup::{BmcSetupEvent, RotateRequest},
    event::Event,
    inventory::BmcUrl,
};
use secrecy::{ExposeSecret, SecretString};

use super::{idle_account, save, seal};
use crate::{
    App, Error, Result,
    access::Operator,
    app::no_such_host,
    bmc,
    power::{guid, login},
    store::{HostRow, bmc_accounts::Password},
    timeline::{self, Actor},
    vault,
};

/// Some firmware acknowledges a password seconds before logins take it.
const TAKES_EFFECT_WITHIN: Duration = Duration::from_secs(5);

/// Gives the user that Lariat logs in as a new password, and logs in with it.
pub async fn rotate(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: RotateRequest,
) -> Result<String> {
    let password =
        request.password.map(chosen).transpose()?.unwrap_or_else(vault::random_bmc_password);
    let host = operator.host(Level::Operator, &mut app.store.read().await?, name).await?;
    let (app, operator) = (app.clone(), operator.clone());
    let rotating = async move { run(&app, Actor::Operator(&operator), &host, &password).await };
    let username = bmc::to_the_end(rotating).await?;
    Ok(format!("Changed the password of {username} on the BMC of {name}"))
}

/// Firmware that knows only 16 bytes may cut a longer one short, and then neither would work.
fn chosen(password: Secret) -> Result<SecretString> {
    let fits = |text: &str| {
        (8..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
    };
    match password {
        Secret::Plain(password) if fits(password.expose_secret()) => Ok(password),
        _ => Err(Error::Invalid(
            "the new password must be 8 to 16 ASCII letters, digits or marks, with no space".into(),
        )),
    }
}

/// Gives the user's name.
pub(super) async fn run(
    app: &App,
    actor: Actor<'_>,
    host: &HostRow,
    password: &SecretString,
) -> Result<String> {
    idle_account(app, host)?;
    let url = login::login(app, host)?.0;
    let done = app.bmcs.in_turn(&app.store, url, change(app, actor, host, password)).await;
    if let Err(error @ Error::Bmc { .. }) = &done {
        let event = Event::BmcSetup(BmcSetupEvent::BmcRotationFailed { error: error.to_string() });
        let mut tx = app.store.write().await?;
        timeline::record(app, &mut tx, actor, host.id, event).await?;
        tx.commit().await?;
    }
    done
}

async fn change(
    app: &App,
    actor: Actor<'_>,
    host: &HostRow,
    password: &SecretString,
) -> Result<String> {
    let (user, Login { address, username, .. }) = log_in(app, host).await?;
    let pending = seal(app, password);
    let host = &announce(app, actor, host, &username, pending.clone()).await?;

    let in_doubt = |error: Ipmi| Error::Bmc {
        message: format!(
            "{error}; Lariat keeps both passwords, and the next login shows which one the BMC has"
        ),
        transient: error.is_transient(),
        silent: false,
    };
    match user.set_password(password).await {
        // It may be only the reply that was lost.
        Ok(()) | Err(Ipmi::Unreachable { .. }) => {}
        Err(Ipmi::Refused { code: code @ (0x80..=0x82 | 0xc7 | 0xcc | 0xff), .. }) => {
            let message = format!(
                "BMC {address} refused the new password with code {code:#04x}: look at its password rules, \
                 and choose one that meets them"
            );
            return Err(Error::Bmc { message, transient: false, silent: false });
        }
        Err(error) => return Err(in_doubt(error)),
    }
    let trying =
        || login::try_password(app, host, BmcUrl::Ipmi(address), &username, &pending.sealed);
    if trying().await?.is_err() {
        tokio::time::sleep(TAKES_EFFECT_WITHIN).await;
        trying().await?.map_err(in_doubt)?;
    }
    login::learn(app, host, &username, &pending.sealed).await?;
    Ok(username)
}

/// Any earlier doubt is settled by this, before there can be another.
async fn log_in(app: &App, host: &HostRow) -> Result<(OwnUser, Login)> {
    let (mut session, login) = login::working_login(app, host, Timing::default()).await?;
    if let Err(error) = guid::check_session(app, host, &mut session).await {
        session.close().await;
        return Err(error);
    }
    match session.into_own_user().await {
        Ok(user) => Ok((user, login)),
        Err(Ipmi::Privilege { address, username }) => {
            let message = format!(
                "BMC {address} does not let {username:?} be an Administrator, and only one may change a \
                 password: raise its privilege"
            );
            Err(Error::Bmc { message, transient: false, silent: false })
        }
        Err(error) => Err(error.into()),
    }
}

/// From here on, every login knows of the new password. Gives the host as it now is.
async fn announce(
    app: &App,
    actor: Actor<'_>,
    host: &HostRow,
    username: &str,
    password: Password,
) -> Result<HostRow> {
    let name = &host.declared.name;
    let mut tx = app.store.write().await?;
    let latest = tx.lock_host(host.id).await?.ok_or_else(|| no_such_host(name))?;
    let mut account = idle_account(app, &latest)?;
    if latest.declared.bmc_url != host.declared.bmc_url
        || account.username(&latest.declared) != Some(username)
    {
        return Err(Error::Conflict(format!("the BMC of {name} has just been edited: try again")));
    }
    account.expect(username, password);
    let event = BmcSetupEvent::BmcRotationBegun { username: username.into() };
    save(app, &mut tx, actor, &latest, &account, event).await?;
    tx.commit().await?;
    Ok(HostRow { bmc_account: Some(account), ..latest })
}
