//! Lists of hosts. A search is in the language of [`Query`]; empty, it finds all.

use std::cmp::Reverse;

use lariat_model::{
    api::HostView,
    fleet::{Counts, SortKey},
    query::Query,
};

use super::census::{self, Entry, first};
use crate::{App, Result, access::Operator};

/// In the order of their names.
pub async fn hosts(app: &App, operator: &Operator, search: &str) -> Result<Vec<HostView>> {
    pick(app, operator, search, Some).await
}

/// What `pick` takes from each of [`hosts`].
pub(crate) async fn pick<T>(
    app: &App,
    operator: &Operator,
    search: &str,
    pick: impl FnMut(HostView) -> Option<T>,
) -> Result<Vec<T>> {
    let query: Query = search.parse()?;
    let (census, mut tx) = census::take(app, &query).await?;
    let found = first(census.find(operator.access(), &query), usize::MAX, |entry| &entry.name);
    census.pick(&mut tx, &found, app.now(), pick).await
}

/// The first of those whose names come after `name`.
pub async fn hosts_after(
    app: &App,
    operator: &Operator,
    search: &str,
    name: &str,
    limit: usize,
) -> Result<Vec<HostView>> {
    let query: Query = search.parse()?;
    let (census, mut tx) = census::take(app, &query).await?;
    let rest =
        census.find(operator.access(), &query).into_iter().filter(|it| it.name.as_str() > name);
    let shown = first(rest, limit, |entry| &entry.name);
    census.views(&mut tx, &shown, app.now()).await
}

pub struct Order {
    pub by: SortKey,
    pub is_reversed: bool,
    /// From 1. One past the end is the last.
    pub page: usize,
    pub page_size: usize,
}

pub struct HostPage {
    pub hosts: Vec<HostView>,
    pub matches: usize,
    /// Of all that the operator may see, whatever the search.
    pub counts: Counts,
}

pub async fn host_page(
    app: &App,
    operator: &Operator,
    query: &Query,
    order: Order,
) -> Result<HostPage> {
    let (census, mut tx) = census::take(app, query).await?;
    let (mut counts, found) = (Counts::default(), census.find(operator.access(), query));
    census.seen_with(operator.access()).for_each(|it| counts.add(it.state, it.is_inactive));

    let groups = Vec::from_iter(census.catalog.groups.keys());
    let key = |entry: &Entry| {
        let value = match order.by {
            SortKey::Name => 0,
            SortKey::Urgency => entry.urgency as i64,
            SortKey::State => entry.state as i64,
            SortKey::Power => entry.power as i64,
            SortKey::Group => groups.binary_search(&&entry.group).map_or(-1, |at| at as i64),
            SortKey::LastSeen => entry.last_seen.map_or(0, |at| at.as_millisecond()),
        };
        (value, entry.rank)
    };
    let (matches, size) = (found.len(), order.page_size);
    let end = order.page.min(matches.div_ceil(size)).max(1) * size;
    let shown = if order.is_reversed {
        first(found, end, |it| Reverse(key(it)))
    } else {
        first(found, end, key)
    };
    let hosts = census.views(&mut tx, &shown[end - size..], app.now()).await?;
    Ok(HostPage { hosts, matches, counts })
}
