//! Who may do what: `lariat user`, `token`, `oidc`, `whoami` and `audit`.

pub(crate) mod oidc;
pub(crate) mod tokens;
pub(crate) mod users;

use anyhow::Result;
use lariat_model::{
    access::{Audited, Me},
    api::Page,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, or_dash},
};

#[derive(clap::Args)]
pub(crate) struct AuditFlags {
    /// Only entries with this in who did it, the host or the event's fields
    text: Option<String>,
    /// Up to 1000
    #[arg(long, default_value_t = 50)]
    limit: u16,
    /// Only entries older than the one with this id
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
}

pub(crate) async fn whoami(client: &Client, out: Output) -> Result<()> {
    let me: Value = client.get("me").await?;
    out.data(&me, || {
        let Me { name, access } = Me::deserialize(&me)?;
        Ok(format!("{name} is {access} at {}", client.url()))
    })
}

pub(crate) async fn audit(client: &Client, out: Output, flags: AuditFlags) -> Result<()> {
    let request = client.request(Method::GET, "audit").query(&[
        ("q", flags.text.unwrap_or_default()),
        ("limit", flags.limit.to_string()),
        ("cursor", flags.before.map(|id| id.to_string()).unwrap_or_default()),
    ]);
    let page: Page<Value> = client.json(request).await?;
    out.table(&page.items, ["ID", "TIME", "BY", "HOST", "EVENT"], |Audited { host_name, entry }| {
        let time = format!("{:.0}", entry.at);
        [entry.id.to_string(), time, entry.actor, or_dash(host_name), entry.message]
    })
}
