//! What monitoring asks: `/healthz`, `/readyz` and `/metrics`. None needs a token, so nothing here
//! names a host, and no number of requests makes more work for the database.

mod recent;
mod site;

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, http::header, response::IntoResponse, routing::get};
use jiff::SignedDuration;
use prometheus_client::{
    encoding::prometheus_text::{self, CONTENT_TYPE},
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use recent::Recent;
use tokio::time::timeout;

use crate::{App, Error, Result, store::Outage};

/// Together less than the 10 s after which Prometheus gives a scrape up.
const PATIENCE_WITH_DATABASE: Duration = Duration::from_secs(3);
const PATIENCE_WITH_SITE: Duration = Duration::from_secs(5);
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(5);

struct Monitor {
    app: App,
    probe: Recent<()>,
    site: Recent<Arc<str>>,
}

pub(crate) fn routes(app: &App) -> Router {
    let monitor = Monitor { app: app.clone(), probe: Recent::default(), site: Recent::default() };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(Arc::new(monitor))
}

impl Monitor {
    async fn outage(&self) -> Option<Outage> {
        let app = self.app.clone();
        let probe = async move {
            let reading =
                async { Result::<_>::Ok(app.store.read().await?.directory_revision().await?) };
            timeout(PATIENCE_WITH_DATABASE, reading).await.ok()?.ok().map(drop)
        };
        let answer = self.probe.get(self.app.now(), SignedDuration::ZERO, probe).await;
        self.app.store.outages.present().or(answer.is_none().then_some(Outage::Away))
    }

    /// None if it cannot be read in time. The reading goes on, for the next scrape.
    async fn site(&self) -> Option<Arc<str>> {
        let app = self.app.clone();
        let reading = async move {
            let registry = timeout(Duration::from_secs(60), site::read(&app)).await.ok()?.ok()?;
            Some(text(&registry).into())
        };
        timeout(PATIENCE_WITH_SITE, self.site.get(self.app.now(), FRESH_FOR, reading)).await.ok()?
    }
}

async fn ready(State(monitor): State<Arc<Monitor>>) -> Result<&'static str> {
    let trouble = |outage: Outage| Err(Error::Unavailable(outage.to_string()));
    monitor.outage().await.map_or(Ok("ok\n"), trouble)
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let (app, outage) = (&monitor.app, monitor.outage().await);
    // A database whose disk is full can still be read.
    let site = if outage != Some(Outage::Away) { monitor.site().await } else { None };

    let mut own = Registry::with_prefix("lariat_server");
    let version = [(env!("CARGO_PKG_VERSION"), 1)];
    gauges(&mut own, "info", "Always 1", "version", version);
    gauge(&mut own, "start_time_seconds", "When it started", app.started_at.as_second());
    gauge(
        &mut own,
        "database_up",
        "1 if it can read and write the database",
        outage.is_none().into(),
    );
    let waiting = app.journal.waiting() as i64;
    gauge(&mut own, "waiting_writes", "Leases, check-ins and events not yet on disk", waiting);
    if let Ok(disk) = rustix::fs::statvfs(&app.data_dir) {
        let free = disk.f_bavail.saturating_mul(disk.f_frsize).try_into().unwrap_or(i64::MAX);
        gauge(&mut own, "disk_free_bytes", "Room on the data folder's file system", free);
    }
    app.counters.register(&mut own);
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], text(&own) + site.as_deref().unwrap_or_default())
}

fn text(registry: &Registry) -> String {
    let mut text = String::new();
    // A string takes whatever is written.
    _ = prometheus_text::encode(&mut text, registry);
    text
}

fn gauge(registry: &mut Registry, name: &str, help: &str, value: i64) {
    let gauge: Gauge = Gauge::default();
    gauge.set(value);
    registry.register(name, help, gauge);
}

fn gauges(
    registry: &mut Registry,
    name: &str,
    help: &str,
    label: &'static str,
    values: impl IntoIterator<Item = (impl ToString, i64)>,
) {
    let family = Family::<[(&str, String); 1], Gauge>::default();
    for (word, value) in values {
        family.get_or_create(&[(label, word.to_string())]).set(value);
    }
    registry.register(name, help, family);
}
