//! Keeps what each host's roles come to up to date. That is its target, at once or by a rollout.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use lariat_model::{
    Digest, HostName, agent::Stage, event::Event, hash, inventory::Effective, report::ConfigEvent,
    revision::Revision, text,
};
use lariat_render::Rendered;
use serde_json::json;
use tokio::sync::watch;

use super::{
    built_in,
    staging::{Cause, Staging},
    variables,
    workshop::Workshop,
};
use crate::{
    App, Error, Result,
    store::{HostConfig, HostId, HostRow, LastRendering, StoredRevision, Tx},
    timeline::{self, Actor},
    vault::Purpose,
};

const MOST_TOLD: usize = 100;

/// After an edit, in its transaction. It is refused if it breaks a host's roles. Gives the
/// rollouts that it began.
pub(crate) async fn retarget(app: &App, tx: &mut Tx, actor: Actor<'_>) -> Result<Vec<i64>> {
    let mut by_error = BTreeMap::<String, Vec<HostName>>::new();
    let mut pass = Pass::open(app, tx, Cause::Edit).await?;
    for Broken { name, error, .. } in pass.run_for_all(tx).await? {
        for line in error.lines() {
            by_error.entry(line.into()).or_default().push(name.clone());
        }
    }
    let told = by_error.iter().take(MOST_TOLD).map(|(error, hosts)| match hosts.as_slice() {
        [one] => format!("host {one}: {error}"),
        [first, rest @ ..] if rest.len() > 2 => {
            format!("host {first} and {} more: {error}", rest.len())
        }
        few => format!("hosts {}: {error}", text::list(few)),
    });
    let untold = by_error.len().saturating_sub(MOST_TOLD);
    let told = told.chain((untold > 0).then(|| format!("and {untold} more")));
    match told.collect::<Vec<_>>().join("\n") {
        lines if lines.is_empty() => pass.staging.begin(app, tx, actor).await,
        lines => Err(Error::Invalid(lines)),
    }
}

/// What this process remembers between two of the worker's looks.
#[derive(Default)]
pub(crate) struct Upkeep {
    /// Of the built-in roles with which it last rendered every host.
    built_in: Mutex<Option<Digest>>,
    /// The inventory's counter at the last look, and the agents that wait for news.
    waiting: Mutex<(i64, HashMap<HostId, watch::Sender<()>>)>,
}

impl Upkeep {
    /// Ends when the host has news, on this server or another. Ask for it before looking.
    pub(crate) fn news_of(&self, host: HostId) -> impl Future<Output = ()> + use<> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let mut receiver = waiting.1.entry(host).or_default().subscribe();
        async move { _ = receiver.changed().await }
    }

    pub(crate) async fn spread_news(&self, app: &App) -> Result<()> {
        let after = self.waiting.lock().unwrap_or_else(PoisonError::into_inner).0;
        let news = app.store.read().await?.hosts_with_news(after).await?;
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        for (host, counter) in news {
            waiting.0 = waiting.0.max(counter);
            waiting.1.remove(&host);
        }
        Ok(())
    }
}

/// Renders again for what no edit announces: new facts, and other built-in roles after an upgrade
/// or an override. A host that this breaks keeps its target, and says why.
pub(crate) async fn keep_up(app: App) -> Result<()> {
    let known = || app.upkeep.built_in.lock().unwrap_or_else(PoisonError::into_inner);
    // An override that cannot be read is told to whoever edits next.
    let Ok(built_in) = built_in::digest(&app).map(Some) else {
        return Ok(());
    };
    let (stale, is_for_all) = (app.store.read().await?.stale_hosts().await?, *known() != built_in);
    if stale.is_empty() && !is_for_all {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    tx.lock_inventory().await?;
    let mut pass =
        Pass::open(&app, &mut tx, if is_for_all { Cause::Upgrade } else { Cause::Facts }).await?;
    let broken = if is_for_all {
        pass.run_for_all(&mut tx).await?
    } else {
        let hosts = tx.hosts_among(&stale).await?;
        let named = hosts.iter().flat_map(|host| &host.declared.spec.roles).flatten();
        pass.workshop.make_keys(&mut tx, named.cloned().collect()).await?;
        pass.run(&mut tx, &hosts).await?
    };
    for Broken { host, error, .. } in broken {
        let event = Event::Config(ConfigEvent::ConfigUnrendered { error: text::line(&error, 600) });
        timeline::record(&app, &mut tx, Actor::Server, host, event).await?;
    }
    pass.staging.begin(&app, &mut tx, Actor::Server).await?;
    tx.commit().await?;
    *known() = built_in;
    Ok(())
}

/// The revision that the host should have, with its secrets.
pub(crate) async fn target(app: &App, tx: &mut Tx, host: &HostRow) -> Result<Revision> {
    let none = || Error::Conflict("the host's roles have not been rendered".into());
    let id = host.config.target.ok_or_else(none)?;
    let StoredRevision { drift, parts: ids } = tx.revision(id).await?.ok_or_else(none)?;
    let mut parts = Vec::new();
    for id in ids {
        parts.push(app.vault.open_part(tx.sealed_part(id).await?.as_deref())?);
    }
    Ok(Revision { id: Some(id), drift, parts })
}

/// A host whose roles have come to an error that they did not have.
struct Broken {
    host: HostId,
    name: HostName,
    error: String,
}

struct Pass<'a> {
    app: &'a App,
    workshop: Workshop<'a>,
    staging: Staging,
    /// By the digest of the inputs, which hosts with no templates share.
    results: HashMap<Digest, (Option<Digest>, LastRendering)>,
    /// The id of each role's part as it was last stored. Most are the same for the next host.
    parts: HashMap<String, (Arc<Rendered>, Digest)>,
}

impl<'a> Pass<'a> {
    async fn open(app: &'a App, tx: &mut Tx, cause: Cause) -> Result<Self> {
        let workshop = Workshop::open(app, tx).await?;
        let staging = Staging::open(tx, cause, &workshop.roles).await?;
        Ok(Self { app, workshop, staging, results: HashMap::new(), parts: HashMap::new() })
    }

    async fn run_for_all(&mut self, tx: &mut Tx) -> Result<Vec<Broken>> {
        // Any host's templates may read the keys of another's roles, so those are all made first.
        let named = tx.hosts_own_roles().await?;
        self.workshop.make_keys(tx, named).await?;
        let mut broken = Vec::new();
        for page in tx.host_pages().await? {
            let mut hosts = tx.machines_on(page).await?;
            hosts.retain(|host| host.discovered.is_none());
            broken.extend(self.run(tx, &hosts).await?);
        }
        Ok(broken)
    }

    /// Renders the hosts whose inputs have changed.
    async fn run(&mut self, tx: &mut Tx, hosts: &[HostRow]) -> Result<Vec<Broken>> {
        let mut broken = Vec::new();
        for host in hosts {
            let (keys, old) = (self.workshop.catalog.effective(&host.declared.spec), &host.config);
            let (needs, shared) = self.workshop.prepare(tx, &keys.roles).await?;
            let own = needs.host.then(|| variables::own(&self.workshop.catalog, host, &keys));
            let facts = needs.facts.then_some(old.facts_changes);
            // Another release may render the same inputs otherwise.
            let release = env!("CARGO_PKG_VERSION");
            let inputs = hash::of_json(&(release, shared, &keys.ssh_keys, &keys.drift, own, facts));
            if old.rendering.inputs == Some(inputs) {
                continue;
            }
            let (wanted, mut rendering) = match self.results.get(&inputs) {
                Some(known) => known.clone(),
                None => self.render(tx, host, &keys).await?,
            };
            rendering.inputs = Some(inputs);
            if !needs.host {
                self.results.insert(inputs, (wanted, rendering.clone()));
            }
            let is_new = !rendering.waiting && rendering.error != old.rendering.error;
            if let Some(error) = rendering.error.clone().filter(|_| is_new) {
                broken.push(Broken { host: host.id, name: host.declared.name.clone(), error });
            }
            // A host keeps its last target, but not one with the secrets of a role that it has lost.
            let is_still_its = old.rendering.roles.iter().all(|role| keys.roles.contains(role));
            rendering.roles.clone_from(if wanted.is_some() {
                &keys.roles
            } else {
                &old.rendering.roles
            });
            let wanted = wanted.or(old.wanted.filter(|_| is_still_its));
            let mut config = HostConfig { wanted, rendering, ..old.clone() };
            if self.staging.is_at_once(tx, host, &keys, wanted, self.app.now()).await? {
                (config.target, config.target_roles) = (wanted, config.rendering.roles.clone());
            }
            tx.save_rendering(host.id, &config, needs.facts).await?;
        }
        Ok(broken)
    }

    async fn render(
        &mut self,
        tx: &mut Tx,
        host: &HostRow,
        keys: &Effective,
    ) -> Result<(Option<Digest>, LastRendering)> {
        let first_boot = self.workshop.render(tx, host, keys, Stage::Bootstrap).await?;
        let other_disks =
            first_boot.as_ref().map_or_else(|it| &it.other_disks, |it| &it.other_disks).clone();
        let mut rendering = LastRendering { other_disks, ..LastRendering::default() };
        let all = self.workshop.render(tx, host, keys, Stage::Production).await?;
        let roles = match all.and_then(|all| first_boot.map(|_| all.roles)) {
            Ok(roles) => roles,
            Err(unrendered) => {
                (rendering.error, rendering.waiting) = (Some(unrendered.error), unrendered.waiting);
                return Ok((None, rendering));
            }
        };
        let mut revision = StoredRevision { drift: keys.drift.clone(), parts: Vec::new() };
        for role in roles {
            revision.parts.push(self.store(tx, role).await?);
        }
        let id = hash::of_json(&revision);
        tx.add_revision(id, &revision).await?;
        Ok((Some(id), rendering))
    }

    async fn store(&mut self, tx: &mut Tx, role: Arc<Rendered>) -> Result<Digest> {
        let last = self.parts.get(&role.part.role);
        if let Some((_, id)) = last.filter(|(last, _)| Arc::ptr_eq(last, &role)) {
            return Ok(*id);
        }
        let text = json!(role.part).to_string();
        let id = self.app.vault.fingerprint(&text);
        if last.is_none_or(|(_, last)| *last != id) {
            tx.add_part(id, &self.app.vault.seal(Purpose::RolePart, &text.into())).await?;
        }
        self.parts.insert(role.part.role.clone(), (role, id));
        Ok(id)
    }
}
