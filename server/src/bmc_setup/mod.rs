//! Sets a BMC up from inside its machine, and keeps its password.
//!
//! One rule holds throughout: a password is committed as pending before a BMC can have it, and
//! none is dropped before another has been seen to work. So no crash leaves Lariat locked out.

pub(crate) mod agent;
mod rotation;
pub(crate) mod upkeep;

use lariat_model::{HostName, bmc_setup::BmcSetupEvent, event::Event};
pub use rotation::rotate;
use secrecy::SecretString;
pub(crate) use upkeep::run;

use crate::{
    App, Error, Result,
    access::Operator,
    bmc_account::{account_of, order, wanted},
    provision::agent::is_listening,
    store::{
        HostRow, Tx,
        bmc_accounts::{BmcAccount, Password},
    },
    timeline::{self, Actor},
    vault,
};

/// Has the BMC set up, or set up again, as soon as a live system can. It boots nothing.
pub async fn request(app: &App, operator: &Operator, name: &HostName) -> Result<String> {
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    if wanted(&tx.catalog().await?, &host.declared).is_none() {
        let why = format!("{name} has no `bmc_setup`: add it to the host or to its group");
        return Err(Error::Conflict(why));
    }
    let account = BmcAccount { requested: true, attempt: None, ..idle_account(app, &host)? };
    save(
        app,
        &mut tx,
        Actor::Operator(operator),
        &host,
        &account,
        BmcSetupEvent::BmcSetupRequested,
    )
    .await?;
    tx.commit().await?;
    let is_at_hand = is_listening(&host, app.now())
        && host.open_build().is_some_and(|build| order::has_time(&build.progress, app.now()));
    Ok(if is_at_hand {
        format!("The live system on {name} will now set up its BMC")
    } else {
        format!("The BMC of {name} will be set up when the machine is next provisioned")
    })
}

/// Goes back to the declared login. The BMC is not touched.
pub async fn forget(app: &App, operator: &Operator, name: &HostName) -> Result<String> {
    let mut tx = app.store.write().await?;
    let host = operator.lock_host(&mut tx, name).await?;
    let mut account = idle_account(app, &host)?;
    let username = account.step_back(&host.declared).ok_or_else(|| {
        Error::Conflict(format!("Lariat has no login of its own for the BMC of {name}"))
    })?;
    let event = BmcSetupEvent::BmcLoginForgotten { username };
    save(app, &mut tx, Actor::Operator(operator), &host, &account, event).await?;
    tx.commit().await?;
    Ok(match account.username(&host.declared) {
        Some(username) => format!("Lariat now logs in to the BMC of {name} as {username}"),
        None => format!("{name} now has no login for its BMC: declare one, or have it set up"),
    })
}

fn idle_account(app: &App, host: &HostRow) -> Result<BmcAccount> {
    Some(account_of(host)).filter(|account| !account.is_being_set_up(app.now())).ok_or_else(|| {
        let name = &host.declared.name;
        Error::Conflict(format!("the BMC of {name} is being set up: wait for that to end"))
    })
}

fn seal(app: &App, password: &SecretString) -> Password {
    Password { sealed: app.vault.seal(vault::Purpose::BmcPassword, password), made_at: app.now() }
}

async fn save(
    app: &App,
    tx: &mut Tx,
    actor: Actor<'_>,
    host: &HostRow,
    account: &BmcAccount,
    event: BmcSetupEvent,
) -> Result<()> {
    tx.set_bmc_account(host.id, account).await?;
    timeline::record(app, tx, actor, host.id, Event::BmcSetup(event)).await
}
