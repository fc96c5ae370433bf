//! What is done to a machine after its build: rescue, wipe, a board swap and retirement.
//!
//! A rescue and a wipe are grants, which [`crate::provision`] takes through power and boot.

mod replace;
mod retire;

use lariat_model::{
    HostName,
    api::{HostView, ProvisionReply},
    event::Event,
    lifecycle::Grant,
    service::{RescueRequest, ServiceEvent, WipeRequest, WipeTerms},
};
pub(crate) use replace::network_files;
pub use replace::replace;
pub use retire::retire;

use crate::{
    App, Error, Result,
    access::Operator,
    inventory, provision, quorum,
    store::{Catalog, HostRow, Terms, Tx},
    timeline::{self, Actor},
};

/// Boots the live system for someone to log in to. Its agent is given no order.
pub async fn rescue(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: RescueRequest,
) -> Result<ProvisionReply> {
    let mut tx = app.store.write().await?;
    let Subject { host, catalog, view } = Subject::lock(app, &mut tx, operator, name).await?;
    admit(&view, request.target.as_deref(), view.rescue_obstacle())?;
    let terms = provision::live_terms(&catalog, &view, request.image.as_ref())?;
    let actor = Actor::Operator(operator);
    quorum::admit(app, &mut tx, actor, &host, false).await?;
    let mut reply = provision::open(app, &mut tx, actor, &host, Grant::Rescue, terms).await?;
    tx.commit().await?;
    app.announce_work();

    let subnet = view.status.effective.boot_subnet(&catalog.subnets);
    let address = subnet.and_then(|(subnet, _)| view.status.addresses.get(subnet));
    let address = address.map_or(view.status.fqdn.clone(), ToString::to_string);
    reply.message += &format!(
        " Once the live system is up, log in with `ssh core@{address}`; its host key is a new one. \
         To leave, reboot it or run `lariat host cancel {name}`."
    );
    Ok(reply)
}

/// Boots the live system to wipe the disks that the request names.
pub async fn wipe(
    app: &App,
    operator: &Operator,
    name: &HostName,
    request: WipeRequest,
) -> Result<ProvisionReply> {
    request.check().map_err(Error::Invalid)?;
    let WipeRequest { disks, method, image, target } = request;
    let mut tx = app.store.write().await?;
    let Subject { host, catalog, view } = Subject::lock(app, &mut tx, operator, name).await?;
    admit(&view, target.as_deref(), view.wipe_obstacle())?;
    let wipe = Some(WipeTerms { disks: disks.clone(), method, ..WipeTerms::default() });
    let terms = Terms { wipe, ..provision::live_terms(&catalog, &view, image.as_ref())? };
    let actor = Actor::Operator(operator);
    quorum::admit(app, &mut tx, actor, &host, false).await?;
    let mut reply = provision::open(app, &mut tx, actor, &host, Grant::Wipe, terms).await?;
    let event = Event::Service(ServiceEvent::WipeConfirmed { disks, method });
    timeline::record(app, &mut tx, actor, host.id, event).await?;
    tx.commit().await?;
    app.announce_work();

    if view.declared.installed {
        reply.message +=
            " Remove `installed` from the host, or its next edit marks it `built` again.";
    }
    Ok(reply)
}

/// A host that no edit and no other operation can change before the transaction ends.
struct Subject {
    host: HostRow,
    catalog: Catalog,
    view: HostView,
}

impl Subject {
    async fn lock(app: &App, tx: &mut Tx, operator: &Operator, name: &HostName) -> Result<Self> {
        tx.lock_inventory().await?;
        let (host, catalog) = (operator.lock_host(tx, name).await?, tx.catalog().await?);
        Ok(Self { view: inventory::view(&catalog, host.clone(), app.now()), host, catalog })
    }
}

/// `confirmed` is the host's `target` as it was when someone said yes.
fn admit(host: &HostView, confirmed: Option<&str>, obstacle: Option<&str>) -> Result<()> {
    if let Some(why) = host.changed_since(confirmed) {
        return Err(Error::Stale(format!("{} {why}", host.name)));
    }
    obstacle.map_or(Ok(()), |why| Err(Error::Conflict(format!("{} {why}", host.name))))
}
