//! Retirement: the machine is known to be off before its host and its addresses go.

use jiff::SignedDuration;
use lariat_model::{
    HostName,
    access::Level,
    api::{Power, PowerAction},
    event::Event,
    inventory::Kind,
    service::{RetireReply, RetireRequest, ServiceEvent},
    text,
};

use super::{Subject, admit};
use crate::{
    App, Error, Result,
    access::Operator,
    inventory::{self, Edit},
    power,
    timeline::{self, Actor},
};

/// An installed agent checks in every minute, so by now a running one has missed two turns.
const SILENCE: SignedDuration = SignedDuration::from_secs(150);

pub async fn retire(
    app: &App,
    operator: &Operator,
    name: &HostName,
    RetireRequest { already_off, target }: RetireRequest,
) -> Result<RetireReply> {
    operator.needs(Level::Operator)?;
    let before = inventory::host(app, operator, name).await?;
    admit(&before, target.as_deref(), before.retire_obstacle())?;
    let confirmed_by_bmc = match (before.has_bmc_login(), already_off) {
        (true, _) => power_off(app, operator, name, already_off).await?,
        (false, true) => false,
        (false, false) => {
            return Err(Error::Conflict(format!(
                "{name} has no BMC that Lariat can log in to: switch it off, then give --already-off"
            )));
        }
    };

    // The BMC may have taken a minute, in which anything can have been done to the host.
    let (mut tx, actor) = (app.store.write().await?, Actor::Operator(operator));
    let Subject { host, view, .. } = Subject::lock(app, &mut tx, operator, name).await?;
    admit(&view, Some(&before.status.target), view.retire_obstacle())?;
    if confirmed_by_bmc && host.power != Power::Off {
        return Err(Error::Conflict(format!("{name} is no longer known to be off: try again")));
    }
    let silence = host.last_seen.map(|seen| app.now().duration_since(seen));
    if let Some(silence) = silence.filter(|&silence| !confirmed_by_bmc && silence < SILENCE) {
        return Err(Error::Conflict(format!(
            "{name} was heard from {} ago, so it may still run: if it is off, try again in {} s",
            text::span(silence),
            (SILENCE - silence).as_secs() + 1,
        )));
    }

    let edit = Edit { delete: Some((Kind::Host, name.to_string())), ..Edit::default() };
    inventory::edit_in(app, &mut tx, actor, edit).await?;
    // The deletion has reserved them, as earlier edits did any that the machine had before.
    let macs = host.declared.spec.macs;
    let mut freed: Vec<_> = host.declared.addresses.into_values().collect();
    for (address, former) in tx.reserved_addresses().await? {
        if former.macs.iter().all(|mac| macs.contains(mac)) {
            tx.unreserve_address(address).await?;
            tx.mark_freed(address, app.now()).await?;
            freed.push(address);
        }
    }
    freed.sort_unstable();
    freed.dedup();
    let event =
        ServiceEvent::Retired { name: name.clone(), macs, freed: freed.clone(), confirmed_by_bmc };
    let mut message = format!("{event}. Its disks are as they were.");
    timeline::record(app, &mut tx, actor, host.id, Event::Service(event)).await?;
    tx.commit().await?;
    app.directory.doubt();

    if let Some(url) = host.declared.bmc_url {
        message += &format!(
            " Its BMC keeps answering at {} until it is unplugged: do that before the address is \
             used again.",
            url.ip()
        );
    }
    message += &format!(" Remove {name} from the inventory file, or the next apply adds it again.");
    Ok(RetireReply { message, freed })
}

/// Gives whether the BMC says that the machine is off. The operator's word stands in for a BMC that
/// cannot be asked, and never against one that can.
async fn power_off(
    app: &App,
    operator: &Operator,
    name: &HostName,
    already_off: bool,
) -> Result<bool> {
    match power::switch(app, operator, name, PowerAction::Status).await {
        Ok(_) => {}
        Err(Error::Bmc { .. }) if already_off => return Ok(false),
        Err(Error::Bmc { message, transient, silent }) => {
            let remedy = "if the BMC is dead, switch the machine off, then give --already-off";
            let message = format!("{name} is not retired: {message}; {remedy}");
            return Err(Error::Bmc { message, transient, silent });
        }
        Err(error) => return Err(error),
    }
    // Even if it is off, as only this checks that the BMC is this machine's.
    match power::switch(app, operator, name, PowerAction::Off).await? {
        Power::Off => Ok(true),
        power => Err(Error::Conflict(format!("{name} is not retired: its power is still {power}"))),
    }
}
