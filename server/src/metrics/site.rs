//! The series that come from the database, and so are the same on all of a site's servers.

use std::cmp::Reverse;

use lariat_model::{
    access::Access, lifecycle::HostState, query::Query, report::ConfigState, rollout, sync,
};
use prometheus_client::registry::Registry;

use super::{gauge, gauges};
use crate::{
    App, Result,
    inventory::{
        self,
        census::{self, Urgency},
    },
    servers,
    store::Tx,
};

/// The fullest are shown.
const MOST_SUBNETS: usize = 500;

pub(super) async fn read(app: &App) -> Result<Registry> {
    let mut site = Registry::with_prefix("lariat_site");
    hosts(app, &mut site).await?;
    addresses(app, &mut site).await?;
    let (up, down) = servers::count(app).await?;
    let states = [("up", up as i64), ("down", down as i64)];
    gauges(&mut site, "servers", "The servers that the database knows", "state", states);
    work(&mut app.store.read().await?, &mut site).await?;
    Ok(site)
}

async fn hosts(app: &App, site: &mut Registry) -> Result<()> {
    let (census, _) = census::take(app, &Query::Has("config".into())).await?;
    let whole = Access::WHOLE;
    let count = |is_one: &dyn Fn(&census::Entry) -> bool| {
        census.seen_with(&whole).filter(|host| is_one(host)).count() as i64
    };
    let states = HostState::ALL.iter().map(|&state| (state, count(&|host| host.state == state)));
    gauges(site, "hosts", "Hosts, by state", "state", states);
    let inactive = count(&|host| host.is_inactive);
    gauge(site, "inactive_hosts", "Hosts that are built, and silent for 30 minutes", inactive);
    let troubled = count(&|host| matches!(host.urgency, Urgency::Failed | Urgency::Troubled));
    gauge(site, "troubled_hosts", "Hosts that the overview says need attention", troubled);

    let configs = ConfigState::ALL.iter().filter_map(|state| {
        let query: Query = format!("config = {state}").parse().ok()?;
        Some((state, census.find(&whole, &query).len() as i64))
    });
    gauges(site, "host_configs", "Hosts, by how they stand with their roles", "state", configs);
    Ok(())
}

async fn addresses(app: &App, site: &mut Registry) -> Result<()> {
    let subnets = inventory::subnet_use(app).await?;
    let leased = app.store.read().await?.addresses_out_of_pools(app.now()).await?;
    let ranges = subnets.iter().map(|it| (&it.name, it.status.used, it.status.capacity));
    fullest(site, "subnet", "Addresses of a subnet that are for hosts", ranges.collect());
    let pools = subnets.iter().filter_map(|subnet| {
        let pool = subnet.declared.pool?;
        let size = pool.size().try_into().unwrap_or(u64::MAX);
        let (first, last) = pool.numbers().into_inner();
        let used = leased.range(pool.address(first)..=pool.address(last)).count();
        Some((&subnet.name, used as u64, size))
    });
    fullest(site, "pool", "Addresses of a subnet's DHCP pool", pools.collect());
    Ok(())
}

/// Each is a name, what is used, and what there is.
fn fullest(site: &mut Registry, kind: &str, help: &str, mut all: Vec<(impl ToString, u64, u64)>) {
    all.sort_by_key(|&(_, used, size)| Reverse(u128::from(used) * 1_000 / u128::from(size.max(1))));
    all.truncate(MOST_SUBNETS);
    let number = |count: u64| count.try_into().unwrap_or(i64::MAX);
    let sizes = all.iter().map(|(name, _, size)| (name.to_string(), number(*size)));
    gauges(site, &format!("{kind}_addresses"), help, "subnet", sizes);
    let used = all.iter().map(|(name, used, _)| (name.to_string(), number(*used)));
    gauges(site, &format!("{kind}_addresses_used"), "Those that are taken", "subnet", used);
}

async fn work(tx: &mut Tx, site: &mut Registry) -> Result<()> {
    if let Some(status) = tx.sync().await?.map(|sync| sync.status) {
        let states = sync::State::ALL.iter().map(|&state| (state, (state == status.state).into()));
        gauges(site, "sync_state", "1 for the state that Git sync is in", "state", states);
        if let Some(at) = status.checked_at {
            let help = "When the repository was last looked at";
            gauge(site, "sync_check_timestamp_seconds", help, at.as_second());
        }
    }

    use rollout::State::{Aborting, Failed, Paused, Running};
    let open = tx.open_rollouts().await?;
    let states = [Running, Paused, Failed, Aborting]
        .map(|state| (state, open.iter().filter(|(_, it)| it.state == state).count() as i64));
    gauges(site, "rollouts", "Rollouts that have not ended, by state", "state", states);

    let failing = tx.webhooks().await?.iter().filter(|webhook| webhook.failures > 0).count();
    gauge(site, "failing_webhooks", "Webhooks whose last delivery failed", failing as i64);
    if let Some(at) = tx.first_client_expiry().await? {
        let help = "When the first of the certificates from `lariat client issue` expires";
        gauge(site, "client_certificate_expiry_timestamp_seconds", help, at.as_second());
    }
    Ok(())
}
