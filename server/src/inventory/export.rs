//! The whole inventory, as it was declared.

use lariat_model::{
    access::Level,
    inventory::{Inventory, Version},
};

use crate::{App, Result, access::Operator, store::Catalog};

/// Its secrets are masked, so to apply it changes nothing.
pub(crate) async fn export(app: &App, operator: &Operator) -> Result<Inventory> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let Catalog { domain, params, subnets, images, artifacts, groups } = tx.catalog().await?;
    let book = tx.book().await?;
    let hosts = tx.pick_hosts(|host| Some((host.declared.name, host.declared.spec))).await?;
    Ok(Inventory {
        version: Version,
        domain,
        params,
        subnets,
        images,
        artifacts,
        roles: book.roles,
        secrets: book.secrets.into_iter().map(|(name, secret)| (name, secret.declared)).collect(),
        groups,
        hosts: hosts.into_iter().collect(),
    })
}
