//! Roles: renders them for hosts, and gives each host a target revision. See docs/roles.md.
//!
//! [`lariat_render`] says what a role means. Here it is given its variables, and the result stored.

mod authorities;
mod built_in;
mod changes;
mod counts;
mod first_boot;
mod keys;
mod login;
mod order;
mod secrets;
mod shared_keys;
mod show;
mod spread;
mod staging;
mod targets;
mod variables;
mod workshop;

use std::collections::BTreeMap;

pub(crate) use authorities::{authorities, replace_authority, signer};
pub(crate) use built_in::all as built_in;
pub(crate) use changes::{Revisions, diff};
pub(crate) use first_boot::{FirstBoot, first_boot, preflight};
use lariat_model::{
    Name,
    access::Level,
    api::{RoleStatus, RoleView, View},
};
pub(crate) use login::login;
pub use secrets::{rotate_secret, secrets};
pub(crate) use secrets::{seal_secret, secret_values};
pub(crate) use shared_keys::private_keys;
pub(crate) use show::show;
pub(crate) use spread::{Refresh, refresh};
pub(crate) use staging::open_rollout;
pub(crate) use targets::{Upkeep, keep_up, retarget, target};

use crate::{App, Result, access::Operator};

/// Those that are declared, and the built-in ones that they do not replace.
pub async fn roles(app: &App, operator: &Operator) -> Result<Vec<RoleView>> {
    operator.needs_site(Level::Viewer)?;
    let mut tx = app.store.read().await?;
    let (catalog, declared) = (tx.catalog().await?, tx.book().await?.roles);
    let mut users = BTreeMap::<Name, u64>::new();
    let lists = tx.pick_hosts(|host| Some(catalog.effective(&host.declared.spec).roles)).await?;
    for name in lists.into_iter().flatten() {
        *users.entry(name).or_default() += 1;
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
