//! Reports of runs, and the fleet's recap. What is in one came from a machine, and is not trusted.

use std::collections::HashMap;

use lariat_model::{
    HostName, Secret,
    access::Level,
    report::{Item, LARGEST_DIFF, LARGEST_TEXT, MOST_ITEMS, Recap, Report, Reporter, Run, Summary},
    text,
};
use secrecy::ExposeSecret;

use crate::{
    App, Result,
    access::{Operator, Tool},
    app::lock_host_known_as,
    inventory, roles,
    store::{HostId, Tx},
};

/// To mask a shorter secret would garble the text, and show by the gaps what it is.
const SHORTEST_MASKED: usize = 6;

/// Newest first, from the one before `before`.
pub async fn of(
    app: &App,
    operator: &Operator,
    name: &HostName,
    before: i64,
    limit: u16,
) -> Result<Vec<Report>> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(tx.reports_before(host.id, before, limit.into()).await?)
}

/// For the hosts that `search` finds, in the order of their names.
pub async fn recap(app: &App, operator: &Operator, search: &str) -> Result<Vec<Recap>> {
    let mut latest = HashMap::<HostId, Vec<Summary>>::new();
    for (host, summary) in app.store.read().await?.summaries().await? {
        latest.entry(host).or_default().push(summary);
    }
    inventory::pick(app, operator, search, |host| {
        host.status.discovered.is_none().then(|| Recap {
            reports: latest.remove(&host.status.id).unwrap_or_default(),
            name: host.name,
            group: host.declared.group,
            config: host.status.config,
        })
    })
    .await
}

/// Takes Puppet's or Ansible's, for the host with this short or full name.
pub(crate) async fn upload(
    app: &App,
    tool: &Tool,
    name: &str,
    reporter: Reporter,
    run: Run,
) -> Result<HostId> {
    let run = cleaned(app, &mut app.store.read().await?, run).await?;
    let mut tx = app.store.write().await?;
    let host = lock_host_known_as(&mut tx, &[name]).await?;
    tool.needs_host(Level::Operator, &host)?;
    tx.add_report(host.id, reporter, &run, app.now()).await?;
    tx.commit().await?;
    Ok(host.id)
}

/// Within the limits, without control characters, and with any role's secret masked. The agent
/// sends none that it knows of, but someone may have pasted one into a file.
pub(crate) async fn cleaned(app: &App, tx: &mut Tx, mut run: Run) -> Result<Run> {
    run.unproven.truncate(MOST_ITEMS);
    run.healthy.truncate(MOST_ITEMS);
    if run.items.is_empty() {
        return Ok(run);
    }
    let mut secrets = roles::private_keys(app, tx).await?;
    secrets.extend(roles::secret_values(app, tx).await?.into_values());
    // A diff puts a sign before each line.
    let lines = secrets.iter().flat_map(|secret| secret.expose_secret().lines().map(str::trim));
    let mut lines: Vec<&str> = lines.filter(|line| line.len() >= SHORTEST_MASKED).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
    let masked = |text: &str| {
        let text = &text[..text.floor_char_boundary(2 * LARGEST_DIFF)];
        lines.iter().fold(text.to_owned(), |text, line| match text.contains(line) {
            true => text.replace(line, Secret::MASK),
            false => text,
        })
    };

    run.items.sort_by_key(|item| item.status);
    run.items.truncate(MOST_ITEMS);
    let mut room = LARGEST_TEXT;
    let mut fits = |text: &String| room.checked_sub(text.len()).map(|left| room = left).is_some();
    for Item { role, resource, message, diff, .. } in &mut run.items {
        *role = text::line(role, 63);
        *resource = text::line(&masked(resource), 300);
        let told = text::block(&masked(message), 2_000);
        *message = if fits(&told) { told } else { text::line(&told, 80) };
        *diff =
            diff.as_deref().map(|diff| text::block(&masked(diff), LARGEST_DIFF)).filter(&mut fits);
    }
    Ok(run)
}
