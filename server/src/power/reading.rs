//! Reads the power of a BMC that nobody is using. It costs no commit of its own: no claim is
//! taken, and the journal writes all the readings that are waiting at once.

use lariat_model::{api::Power, event::Event};

use super::{
    connection::{Connection, Failure},
    login,
};
use crate::{
    App, Result,
    store::{HostRow, NewEvent, Write, power::Reading},
    timeline::Actor,
};

/// None if someone on this server has the BMC or came to want it. The caller has seen that no other
/// server has a claim on it.
pub(super) async fn take(app: &App, actor: Actor<'_>, host: &HostRow) -> Result<Option<Power>> {
    let (bmc, _) = login(app, host)?;
    let Some(read) = app.bmcs.while_idle(bmc, ask(app, host)).await else { return Ok(None) };

    if let Err(failure) = &read {
        app.counters.bmc_failed(&failure.error, failure.refused_login.is_some());
    }
    let (power, suite) = *read.as_ref().unwrap_or(&(Power::Unknown, None));
    let refused_login = read.as_ref().err().and_then(|failure| failure.refused_login.clone());
    let has_changed = power != host.power || host.power_seen.is_none();
    // The watch never repeats a refused login, so each refusal is news.
    let is_news = has_changed || refused_login.is_some() || matches!(actor, Actor::Operator(_));
    let event = match &read {
        Ok(_) => has_changed.then_some(Event::PowerRead { power }),
        Err(failure) => is_news.then(|| failure.event()),
    };
    let (id, follows, at) = (host.id, host.power_seen, app.now());
    let actor = if let Actor::Operator(operator) = actor { operator.name() } else { "lariat" };
    let event = event.map(|event| NewEvent { host: Some(id), at, actor: actor.into(), event });
    let has_started = (host.power, power) == (Power::Off, Power::On);
    let reading =
        Reading { host: id, bmc, follows, at, power, has_started, suite, refused_login, event };
    app.journal.commit(Write::Power(reading.into())).await?;
    read.map(|_| Some(power)).map_err(|failure| failure.error)
}

async fn ask(app: &App, host: &HostRow) -> Result<(Power, Option<u8>), Failure> {
    let mut connection = Connection::open(app, host).await?;
    let (power, suite) = (connection.power().await, connection.suite());
    connection.close().await;
    Ok((power?, suite))
}
