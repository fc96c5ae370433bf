//! Hosts from a spreadsheet or another tool's list, all or nothing; and hosts as CSV.
//!
//! A file says far less of a host than the inventory does, so it is merged with what is known, and
//! then declared like any other edit. A preview is the same transaction, not committed.

mod blame;
mod merge;
mod report;

use std::collections::BTreeMap;

use axum::body::Bytes;
use blame::Faults;
use lariat_import::Listing;
use lariat_model::{
    HostName,
    access::Level,
    import::{ImportReply, ImportRequest},
    inventory::Host,
};

use crate::{
    App, Error, Result,
    access::Operator,
    inventory::{self, Edit, Renames},
    store::Tx,
    timeline::Actor,
    vault::Purpose,
};

/// The planner stops at the first of its stages that finds something, and lists only so much.
const MOST_PLANS: usize = 4;

pub async fn import(
    app: &App,
    operator: &Operator,
    file: Bytes,
    request: &ImportRequest,
) -> Result<ImportReply> {
    operator.needs_group(Level::Operator, &request.group)?;
    let listing = read(file, request).await?;
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let (catalog, before) = (tx.catalog().await?, tx.machines().await?);
    if !catalog.groups.contains_key(&request.group) {
        return Err(Error::Invalid(merge::no_such_group(&request.group)));
    }
    let merged = merge::merge(&catalog, &before, &listing, request);
    let faults = Faults::new(&listing, merged.faults);
    declare(app, &mut tx, operator, merged.hosts, faults).await?;

    let reply = report::report(&catalog, &before, &tx.machines().await?, &listing, merged.notes);
    if request.target.as_ref().is_some_and(|confirmed| *confirmed != reply.target) {
        let why =
            "the inventory has changed since the preview, so nothing was imported: look again";
        return Err(Error::Stale(why.into()));
    }
    if !request.dry_run && reply.changed_hosts().next().is_some() {
        tx.commit().await?;
        app.directory.doubt();
    }
    Ok(reply)
}

async fn read(file: Bytes, request: &ImportRequest) -> Result<Listing> {
    let (format, sheet) = (request.format, request.sheet.clone());
    let reading =
        tokio::task::spawn_blocking(move || lariat_import::read(&file, format, sheet.as_deref()));
    let crashed = |_| Err("the file cannot be read: save it again, as CSV".into());
    reading.await.unwrap_or_else(crashed).map_err(Error::Invalid)
}

/// The planner is asked even if the file has faults, and again without the hosts that it refuses,
/// so that one round of corrections is enough. It writes nothing when it refuses.
async fn declare(
    app: &App,
    tx: &mut Tx,
    operator: &Operator,
    mut hosts: BTreeMap<HostName, Host>,
    mut faults: Faults<'_>,
) -> Result<()> {
    for _ in 0..MOST_PLANS {
        let mut edit = Edit { renames: Renames::ByMacs, ..Edit::default() };
        edit.declare.hosts = hosts.clone();
        let blamed = match inventory::edit_in(app, tx, Actor::Operator(operator), edit).await {
            Ok(_) => {
                faults.planner_is_done();
                break;
            }
            Err(refusal) => faults.add_planners(refusal)?,
        };
        let count = hosts.len();
        hosts.retain(|name, _| !blamed.contains(name));
        if hosts.len() == count {
            break;
        }
    }
    faults.into_result()
}

/// The hosts that match `search`. A machine that is only discovered is none yet.
pub async fn export(app: &App, operator: &Operator, search: &str) -> Result<String> {
    let mut hosts = inventory::hosts(app, operator, search).await?;
    hosts.retain(|host| host.status.discovered.is_none());
    Ok(lariat_import::to_csv(&hosts))
}

/// For a page to carry from the preview to the confirmation, on any server. It is sealed, since the
/// file may hold passwords.
pub fn keep(app: &App, _: &Operator, file: &[u8]) -> String {
    app.vault.seal_bytes(Purpose::Upload, file)
}

/// None unless [`keep`] gave it.
pub fn kept(app: &App, _: &Operator, sealed: &str) -> Option<Bytes> {
    app.vault.open_bytes(Purpose::Upload, sealed).map(Bytes::from)
}
