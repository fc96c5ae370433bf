//! The inventory as the API and the pages show it. Lists are in the order of names.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Domain, HostName,
    access::Level,
    api::{
        GroupStatus, GroupView, HostStatus, HostView, ImageView, SubnetStatus, SubnetView, View,
    },
    hash,
    inventory::{Family, Params},
    lifecycle::{HostState, Outcome, Step},
    query::Query,
    text,
};
use serde::Serialize;

use super::census;
use crate::{
    App, Error, Result,
    access::{Operator, Tool},
    app::host_known_as,
    servers,
    store::{Catalog, HostRow, Tx},
};

/// As Foreman's "out of sync".
const INACTIVE_AFTER: SignedDuration = SignedDuration::from_mins(30);
const GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);
const FIRST_CHECK_IN_WITHIN: SignedDuration = SignedDuration::from_mins(20);

/// Stands for a thing's declared keys, so a check-in does not change it.
pub fn etag(declared: &impl Serialize) -> String {
    format!("\"{}\"", &hash::of_json(declared).hex()[..32])
}

/// The subnets as last counted, which takes every address, and what that count depends on.
#[derive(Default)]
pub(crate) struct SubnetUse((Option<i64>, Vec<IpAddr>), Vec<SubnetView>);

pub async fn subnets(app: &App, _: &Operator) -> Result<Vec<SubnetView>> {
    subnet_use(app).await
}

pub(crate) async fn subnet_use(app: &App) -> Result<Vec<SubnetView>> {
    let mut known = app.subnet_use.lock().await;
    let mut tx = app.store.read().await?;
    let inputs = (Some(tx.directory_revision().await?), servers::addresses(app, &mut tx).await?);
    if known.0 != inputs {
        let views = count_addresses(&mut tx, &inputs.1).await?;
        *known = SubnetUse(inputs, views);
    }
    Ok(known.1.clone())
}

async fn count_addresses(tx: &mut Tx, own: &[IpAddr]) -> Result<Vec<SubnetView>> {
    let held = BTreeSet::from_iter(tx.held_addresses().await?);
    let reserved = tx.reserved_addresses().await?;
    let views = tx.catalog().await?.subnets.into_iter().map(|(name, subnet)| {
        let (whole, range) =
            (subnet.cidr.network()..=subnet.cidr.broadcast(), subnet.allocatable());
        let reserved = reserved.range(whole.clone());
        let used: BTreeSet<_> =
            held.range(whole).chain(reserved.clone().map(|(address, _)| address)).collect();
        let is_for_hosts = |address| range.contains(address) && !subnet.is_in_pool(address);
        let skipped: BTreeSet<_> =
            (subnet.services().chain(own.iter().chain(subnet.reservations.keys()).copied()))
                .filter(|address| is_for_hosts(*address) && !used.contains(address))
                .collect();
        let pinned_outside = used.iter().filter(|address| !is_for_hosts(***address)).count();
        let pooled = subnet.pool.map_or(0, |pool| pool.overlap(range).size());
        let capacity =
            (range.size() - pooled).saturating_add(pinned_outside as u128) - skipped.len() as u128;
        let status = SubnetStatus {
            used: used.len() as u64,
            capacity: capacity.min((1 << 53) - 1) as u64,
            reserved: reserved
                .map(|(address, former)| (*address, former.name.to_string()))
                .collect(),
        };
        View { name, declared: subnet, status }
    });
    Ok(views.collect())
}

pub async fn images(app: &App, _: &Operator) -> Result<Vec<ImageView>> {
    let mut tx = app.store.read().await?;
    let holdings = tx.holdings().await?;
    let images = tx.catalog().await?.images.into_iter();
    Ok(images
        .map(|(name, image)| View {
            name,
            status: crate::images::status(app, &image, &holdings),
            declared: image,
        })
        .collect())
}

pub async fn groups(app: &App, operator: &Operator) -> Result<Vec<GroupView>> {
    let ((census, _), mut counts) =
        (census::take(app, &Query::All(Vec::new())).await?, BTreeMap::new());
    for host in census.seen_with(operator.access()).filter(|it| it.state != HostState::Discovered) {
        *counts.entry(&host.group).or_default() += 1;
    }
    let own = census.catalog.groups.iter().filter(|(name, _)| operator.access().reaches(name));
    let views = own.map(|(name, group)| {
        let status = GroupStatus { hosts: counts.get(name).copied().unwrap_or_default() };
        View { name: name.clone(), declared: group.clone(), status }
    });
    Ok(views.collect())
}

pub async fn host(app: &App, operator: &Operator, name: &HostName) -> Result<HostView> {
    let mut tx = app.store.read().await?;
    let host = operator.host(Level::Viewer, &mut tx, name).await?;
    Ok(view(&tx.catalog().await?, host, app.now()))
}

/// By its id, or by its short or full name. A machine that is only discovered is no host there.
pub(crate) async fn host_as_foreman_knows_it(
    app: &App,
    tool: &Tool,
    name: &str,
) -> Result<HostView> {
    let mut tx = app.store.read().await?;
    let id = host_known_as(&mut tx, &[name]).await?;
    let missing = || {
        Error::NotFound(format!("there is no host {}", text::line(name.trim_end_matches('.'), 255)))
    };
    let numbered = match name.parse() {
        Ok(number) => tx.host(number).await?.map(|host| host.id),
        Err(_) => None,
    };
    if id.zip(numbered).is_some_and(|(named, numbered)| named != numbered) {
        let why = format!("{name} is one host's name and another's id: end the name with a dot");
        return Err(Error::Conflict(why));
    }
    let host = tx.host(numbered.or(id).ok_or_else(missing)?).await?;
    let host = host.filter(|host| host.discovered.is_none()).ok_or_else(missing)?;
    tool.needs_host(Level::Viewer, &host)?;
    Ok(view(&tx.catalog().await?, host, app.now()))
}

/// Those for every host.
pub async fn params(app: &App, operator: &Operator) -> Result<Params> {
    operator.needs_site(Level::Viewer)?;
    Ok(app.store.read().await?.catalog().await?.params)
}

pub async fn domain(app: &App, _: &Operator) -> Result<Option<Domain>> {
    Ok(app.store.read().await?.catalog().await?.domain)
}

/// The soonest that time alone can change what [`view`] says of the host.
pub(super) fn looks_different_at(host: &HostRow, now: Timestamp) -> Timestamp {
    let closed_at = host.build.as_ref().and_then(|build| build.progress.closed_at);
    let starts = [host.last_seen, closed_at, Some(host.created_at)].into_iter().flatten();
    let ends = starts.flat_map(|start| {
        [GONE_AFTER, FIRST_CHECK_IN_WITHIN, INACTIVE_AFTER].map(|wait| start + wait)
    });
    ends.filter(|&end| end > now).min().unwrap_or(Timestamp::MAX)
}

pub(crate) fn view(catalog: &Catalog, host: HostRow, now: Timestamp) -> HostView {
    let effective = catalog.keys_of(&host);
    let (state, build) = (host.state(), host.build.map(|build| build.progress));
    // What a custom installer wrote has no agent to hear from.
    let came_with_agent =
        host.built_from.as_ref().is_none_or(|image| image.family != Family::Custom);
    let has_agent = came_with_agent || host.config.last_run.is_some();
    let built =
        build.as_ref().filter(|build| came_with_agent && build.outcome == Some(Outcome::Built));
    let built_at = built.and_then(|build| build.closed_at);
    let silence = now.duration_since(host.last_seen.max(built_at).unwrap_or(host.created_at));
    let inactive = has_agent && state == HostState::Built && silence >= INACTIVE_AFTER;

    let is_waiting = build
        .as_ref()
        .is_some_and(|it| it.is_open() && matches!(it.step, Step::Waiting | Step::Wipe));
    let awaited = built_at.filter(|_| built.is_some_and(|build| build.first_check_in.is_none()));
    let warning = match awaited.map(|built_at| now.duration_since(built_at)) {
        Some(wait) if wait >= FIRST_CHECK_IN_WITHIN => Some(format!(
            "its disk was written {} ago, and it has not checked in from it: look at its console and boot order",
            text::span(wait)
        )),
        _ if is_waiting && silence >= GONE_AFTER => Some(format!(
            "its live system has been silent for {}: check that it is on",
            text::span(silence)
        )),
        _ if inactive => Some(format!(
            "it has been silent for {}: check that it is on, and `systemctl status lariat-agent` there",
            text::span(silence)
        )),
        _ => host.bmc_account.as_ref().and_then(|account| account.warning(catalog, &host.declared)),
    };

    let declared = host.declared;
    let bmc_account = host.bmc_account.map(|account| account.status(catalog, &declared));
    let image = effective.image.as_ref().and_then(|name| catalog.images.get(name));
    let image_family = image.map(|image| image.family);
    let disk = (&effective.disk, &host.record.disk, image_family == Some(Family::Custom));
    let mut config = host.config.status();
    if image_family == Some(Family::Custom) {
        config.other_disks.clear();
    }
    let target = etag(&(host.id, &declared.spec.macs, declared.bmc_url, disk, &config.other_disks));
    let status = HostStatus {
        id: host.id,
        target: target.trim_matches('"').into(),
        fqdn: declared.name.fqdn(catalog.domain.as_ref()),
        effective,
        state,
        inactive,
        warning,
        addresses: declared.addresses,
        bmc_url: declared.bmc_url,
        power: host.power,
        power_seen: host.power_seen,
        lifecycle_stage: host.stage,
        last_seen: host.last_seen,
        last_seen_from: host.last_seen_from,
        needs_erase: host.ever_installed || !config.other_disks.is_empty(),
        config,
        recorded_disk: host.record.disk,
        build,
        built_from: host.built_from,
        image_family,
        seen_architecture: host.architecture,
        bmc_account,
        discovered: host.discovered,
        source: host.source,
    };
    View { name: declared.name, declared: declared.spec, status }
}
