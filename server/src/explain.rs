//! Gathers the evidence from which [`lariat_model::explain`] says why a machine did not boot.

use lariat_model::{
    HostName,
    access::Level,
    explain::{Evidence, Explanation, explain},
};

use crate::{App, Result, access::Operator, inventory, provision};

pub async fn of(app: &App, operator: &Operator, name: &HostName) -> Result<Explanation> {
    let (mut tx, now) = (app.store.read().await?, app.now());
    let (host, catalog) = (operator.host(Level::Viewer, &mut tx, name).await?, tx.catalog().await?);
    let start = host.build.as_ref().map_or(now, |build| build.progress.opened_at);
    let (events, strangers) =
        (&tx.events_since(host.id, start).await?, &tx.strangers_since(start).await?);
    let answers_its_dhcp =
        host.discovered.is_some() || provision::is_served_by_dhcp(app, &catalog, &host);
    let host = &inventory::view(&catalog, host, now);
    Ok(explain(&Evidence { host, events, strangers, answers_its_dhcp, now }))
}
