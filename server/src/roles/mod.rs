//! Roles: renders them for hosts, and gives each host a target revision. See docs/roles.md.
//!
//! [`lariat_render`] says what a role means. Here it is given its variables, and the result stored.

mod built_in;
mod changes;
mod first_boot;
mod secrets;
mod show;
mod staging;
mod targets;
mod variables;
mod workshop;

use std::collections::BTreeMap;

pub(crate) use built_in::all as built_in;
pub(crate) use changes::{Revisions, diff};
pub(crate) use first_boot::{FirstBoot, first_boot};
use lariat_model::{
    Name,
    access::Level,
    api::{Authority, RoleStatus, RoleView, View},
};
pub use secrets::{rotate_secret, secrets};
pub(crate) use secrets::{seal_secret, secret_values};
pub(crate) use show::show;
pub(crate) use staging::open_rollout;
pub(crate) use targets::{Upkeep, keep_up, retarget, target};

use crate::{App, Result, access::Operator};

/// Those that are declared, and the built-in ones that they do not replace.
pub async fn roles(app: &App, operator: &Operator) -> Result<Vec<RoleView>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let (catalog, declared) = (tx.catalog().await?, tx.book().await?.roles);
    let mut users = BTreeMap::<Name, u64>::new();
    for host in tx.hosts().await? {
        for name in catalog.effective(&host.declared.spec).roles {
            *users.entry(name).or_default() += 1;
        }
    }
    let mut all = built_in(app)?;
    all.extend(declared.clone());
    let view = |(name, role)| {
        let hosts = users.get(&name).copied().unwrap_or_default();
        let status = RoleStatus { hosts, built_in: !declared.contains_key(&name) };
        View { name, declared: role, status }
    };
    Ok(all.into_iter().map(view).collect())
}

pub(crate) async fn authorities(app: &App, operator: &Operator) -> Result<Vec<Authority>> {
    operator.needs_site(Level::Viewer)?;
    Ok(app.store.read().await?.authorities().await?)
}
