//! A line in memory for each host, so that a search, a count or a page of a large fleet reads from
//! the database only the hosts that have changed and those that it shows.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use lariat_model::{
    HostName, Name, Size,
    access::Access,
    api::{FactsView, HostView, Power},
    fleet::BuildTime,
    lifecycle::{Grant, HostState, Outcome},
    query::{self, OF_FACTS, OF_HOST, Query},
};
use tokio::sync::MutexGuard;

use super::views::{looks_different_at, view};
use crate::{
    App, Result, facts,
    store::{Catalog, HostId, Tx},
};

/// How many of `params.NAME`, and of `facts.PATH`, stay in memory once they have been searched.
const MOST_ASKED: usize = 16;
const READ_AT_ONCE: usize = 500;

#[derive(Default)]
pub(crate) struct Census {
    /// It has all changes below this. None before it is first read.
    mark: Option<i64>,
    revision: Option<i64>,
    pub(crate) catalog: Catalog,
    own_fields: Vec<String>,
    /// Empty until someone asks about facts.
    fact_fields: Vec<String>,
    /// In the order of their ids.
    entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) id: HostId,
    pub(crate) name: HostName,
    /// Its place in the natural order of names.
    pub(crate) rank: u32,
    pub(crate) group: Name,
    pub(crate) state: HostState,
    pub(crate) is_inactive: bool,
    pub(crate) urgency: Urgency,
    pub(crate) power: Power,
    pub(crate) last_seen: Option<Timestamp>,
    pub(crate) build: Option<BuildTime>,
    /// When time alone may change the above.
    review_at: Timestamp,
    own: Values,
    pub(crate) facts: FactLine,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Failed,
    Troubled,
    Busy,
    Discovered,
    Calm,
}

#[derive(Default)]
pub(crate) struct FactLine {
    values: Values,
    pub(crate) model: Option<String>,
    pub(crate) cpus: Option<u64>,
    pub(crate) memory: Option<Size>,
}

/// The values of a list of fields in one allocation, each ended by a NUL.
#[derive(Default)]
struct Values {
    text: Box<str>,
    /// Where each field begins, and then where the last ends.
    starts: Box<[u32]>,
}

impl Values {
    fn new(fields: &[String], host: Option<&HostView>, facts: &FactsView) -> Self {
        let (mut text, mut starts) = (String::new(), vec![0]);
        for field in fields {
            text.extend(
                query::values(host, facts, field).iter().map(|it| it.replace('\0', " ") + "\0"),
            );
            starts.push(text.len() as u32);
        }
        Self { text: text.into(), starts: starts.into() }
    }

    fn of(&self, field: usize) -> impl Iterator<Item = &str> {
        let span = self.starts.get(field..field + 2).map(|it| it[0] as usize..it[1] as usize);
        self.text[span.unwrap_or(0..0)].split_terminator('\0')
    }
}

/// The census as the transaction sees the database, with the fields that `query` asks about.
pub(crate) async fn take<'a>(app: &'a App, query: &Query) -> Result<(MutexGuard<'a, Census>, Tx)> {
    // The transaction begins under the lock, so that the census never goes back in time.
    let mut census = app.census.lock().await;
    let mut tx = app.store.read().await?;
    census.catch_up(&mut tx, query, app.now()).await?;
    Ok((census, tx))
}

/// Before the list of changes is trimmed. A census that nobody has asked for stays empty.
pub(crate) async fn keep_up(app: &App) -> Result<()> {
    if app.census.lock().await.mark.is_some() {
        drop(take(app, &Query::All(Vec::new())).await?);
    }
    Ok(())
}

/// None if `known` has all that is `asked`.
fn widened(known: &[String], usual: &[&str], asked: BTreeSet<String>) -> Option<Vec<String>> {
    if asked.iter().all(|field| known.contains(field)) {
        return None;
    }
    let others = known.get(usual.len()..).unwrap_or_default();
    let mut fields: Vec<String> = usual.iter().map(|&it| it.into()).collect();
    for field in others[others.len().saturating_sub(MOST_ASKED)..].iter().cloned().chain(asked) {
        if !fields.contains(&field) {
            fields.push(field);
        }
    }
    Some(fields)
}

impl Census {
    /// It changes nothing until it has read all, so a caller who hangs up leaves it whole.
    async fn catch_up(&mut self, tx: &mut Tx, query: &Query, now: Timestamp) -> Result<()> {
        let mut asked = vec![String::from("name")];
        query.prepare(&mut |field| asked.push(field.into()));
        let (of_facts, of_hosts) = asked.into_iter().partition(|it| query::is_of_facts(it));
        let own_fields = widened(&self.own_fields, OF_HOST, of_hosts);
        let fact_fields = widened(&self.fact_fields, OF_FACTS, of_facts);
        let (mark, revision) = (tx.change_mark().await?, Some(tx.directory_revision().await?));
        let catalog = if revision == self.revision { None } else { Some(tx.catalog().await?) };
        let catalog = catalog.filter(|catalog| *catalog != self.catalog);

        let changed =
            if let Some(mark) = self.mark { tx.hosts_changed_from(mark).await? } else { None };
        // Each with whether to read its facts too.
        let mut stale = BTreeMap::from_iter(changed.iter().flatten().copied());
        let for_all_facts = changed.is_none() || fact_fields.is_some();
        if for_all_facts || own_fields.is_some() || catalog.is_some() {
            for id in tx.host_ids().await?.into_iter().chain(self.entries.iter().map(|it| it.id)) {
                *stale.entry(id).or_default() |= for_all_facts;
            }
        }
        for entry in self.entries.iter().filter(|entry| entry.review_at <= now) {
            stale.entry(entry.id).or_default();
        }

        let (ids, mut fresh) = (Vec::from_iter(stale.keys().copied()), BTreeMap::new());
        let (fields, paths) = (
            own_fields.as_ref().unwrap_or(&self.own_fields),
            fact_fields.as_ref().unwrap_or(&self.fact_fields),
        );
        for ids in ids.chunks(READ_AT_ONCE) {
            for host in tx.hosts_among(ids).await? {
                let review_at = looks_different_at(&host, now);
                let host = view(catalog.as_ref().unwrap_or(&self.catalog), host, now);
                let mut entry = Entry::of(&host, fields, review_at);
                if stale[&entry.id] && !paths.is_empty() {
                    entry.facts = FactLine::of(facts::read(tx, entry.id).await?, paths);
                }
                fresh.insert(entry.id, entry);
            }
        }

        self.replace(&stale, fresh);
        (self.mark, self.revision) = (Some(mark), revision);
        self.own_fields = own_fields.unwrap_or_else(|| std::mem::take(&mut self.own_fields));
        self.fact_fields = fact_fields.unwrap_or_else(|| std::mem::take(&mut self.fact_fields));
        self.catalog = catalog.unwrap_or_else(|| std::mem::take(&mut self.catalog));
        Ok(())
    }

    /// Those that are stale and not fresh have been deleted.
    fn replace(&mut self, stale: &BTreeMap<HostId, bool>, mut fresh: BTreeMap<HostId, Entry>) {
        let (mut has_new_names, mut gone) = (false, BTreeSet::new());
        for (id, &has_new_facts) in stale {
            let Ok(at) = self.entries.binary_search_by_key(id, |entry| entry.id) else { continue };
            let (old, Some(mut new)) = (&mut self.entries[at], fresh.remove(id)) else {
                gone.insert(*id);
                continue;
            };
            if !has_new_facts {
                new.facts = std::mem::take(&mut old.facts);
            }
            has_new_names |= new.name != old.name;
            *old = Entry { rank: old.rank, ..new };
        }
        if has_new_names || !gone.is_empty() || !fresh.is_empty() {
            self.entries.retain(|entry| !gone.contains(&entry.id));
            self.entries.extend(fresh.into_values());
            self.entries.sort_by_key(|entry| entry.id);
            let mut by_name: Vec<_> = self.entries.iter_mut().collect();
            by_name.sort_by_cached_key(|entry| entry.name.natural_order());
            by_name.into_iter().zip(0..).for_each(|(entry, rank)| entry.rank = rank);
        }
    }

    pub(crate) fn seen_with<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(|entry| {
            access.groups.is_none()
                || entry.state != HostState::Discovered && access.reaches(&entry.group)
        })
    }

    /// `query` is the one that it was taken for.
    pub(crate) fn find<'a>(&'a self, access: &'a Access, query: &Query) -> Vec<&'a Entry> {
        let matcher = query.prepare(&mut |field| {
            let of_facts = query::is_of_facts(field);
            let fields = if of_facts { &self.fact_fields } else { &self.own_fields };
            (of_facts, fields.iter().position(|it| it == field).unwrap_or(fields.len()))
        });
        let matches = |entry: &&'a Entry| {
            let (own, facts) = (&entry.own, &entry.facts.values);
            matcher.matches(&|&(of_facts, field)| if of_facts { facts } else { own }.of(field))
        };
        self.seen_with(access).filter(matches).collect()
    }

    /// In the order given.
    pub(crate) async fn views(
        &self,
        tx: &mut Tx,
        entries: &[&Entry],
        now: Timestamp,
    ) -> Result<Vec<HostView>> {
        self.pick(tx, entries, now, Some).await
    }

    /// What `pick` takes from each of their views, of which only a few are held at a time.
    pub(super) async fn pick<T>(
        &self,
        tx: &mut Tx,
        entries: &[&Entry],
        now: Timestamp,
        mut pick: impl FnMut(HostView) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut views = Vec::with_capacity(entries.len());
        for entries in entries.chunks(READ_AT_ONCE) {
            let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
            let mut hosts = tx.hosts_among(&ids).await?;
            hosts.sort_by_cached_key(|host| ids.iter().position(|&id| id == host.id));
            views.extend(hosts.into_iter().filter_map(|host| pick(view(&self.catalog, host, now))));
        }
        Ok(views)
    }
}

/// The first `count` by `key`, in order, without sorting the rest.
pub(crate) fn first<'a, K: Ord>(
    entries: impl IntoIterator<Item = &'a Entry>,
    count: usize,
    key: impl Fn(&'a Entry) -> K,
) -> Vec<&'a Entry> {
    let mut keyed: Vec<_> = entries.into_iter().map(|entry| (key(entry), entry)).collect();
    if count < keyed.len() {
        keyed.select_nth_unstable_by(count, |a, b| a.0.cmp(&b.0));
        keyed.truncate(count);
    }
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    keyed.into_iter().map(|(_, entry)| entry).collect()
}

impl Entry {
    fn of(host: &HostView, fields: &[String], review_at: Timestamp) -> Self {
        let status = &host.status;
        let install = status
            .build
            .as_ref()
            .filter(|it| it.grant == Grant::Install && it.outcome != Some(Outcome::Cancelled));
        let build = install.and_then(|build| {
            let (outcome, ended_at) = build.outcome.zip(build.closed_at)?;
            Some(BuildTime {
                host: host.name.clone(),
                outcome,
                ended_at,
                seconds: ended_at.duration_since(build.opened_at).as_secs(),
            })
        });
        let urgency = match status.state {
            HostState::Failed => Urgency::Failed,
            HostState::Building | HostState::Rescuing | HostState::Wiping
                if status.warning.is_none() =>
            {
                Urgency::Busy
            }
            _ if host.trouble().is_some() => Urgency::Troubled,
            HostState::Discovered => Urgency::Discovered,
            _ => Urgency::Calm,
        };
        Self {
            id: status.id,
            name: host.name.clone(),
            rank: 0,
            group: host.declared.group.clone(),
            state: status.state,
            is_inactive: status.inactive,
            urgency,
            power: status.power,
            last_seen: status.last_seen,
            build,
            review_at,
            own: Values::new(fields, Some(host), &FactsView::default()),
            facts: FactLine::default(),
        }
    }
}

impl FactLine {
    fn of(facts: FactsView, fields: &[String]) -> Self {
        let (values, hardware) = (Values::new(fields, None, &facts), facts.hardware);
        Self { values, model: hardware.model, cpus: hardware.cpus, memory: hardware.memory }
    }
}
