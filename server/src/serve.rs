//! Starts the server, and stops it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use futures_util::{FutureExt, future::LocalBoxFuture};
use secrecy::SecretString;
use tokio::task::JoinSet;

use crate::{
    App, backup, blobs::Blobs, bmc_setup, console, data_dir::DataDir, dhcp, dns, doctor, http,
    images, pki, power, servers, sockets::Sockets, store, tftp, vault, worker,
};

/// What a stop gives the database, after the requests have had their time.
const LAST_WRITES: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    pub interfaces: Vec<String>,
    pub http: SocketAddr,
    pub https: SocketAddr,
    /// None for SQLite in the data folder.
    pub database_url: Option<SecretString>,
    pub advertise: Vec<IpAddr>,
    pub no_dns: bool,
    pub dns_forward: Vec<IpAddr>,
    pub power: power::Settings,
    /// Names or patterns of the variables that a Git repository may read.
    pub sync_env: Vec<String>,
    /// For clients that come by a name.
    pub certificate: Option<pki::CertificateFiles>,
    pub limits: http::Limits,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: PathBuf::new(),
            interfaces: Vec::new(),
            http: (Ipv4Addr::LOCALHOST, 0).into(),
            https: (Ipv4Addr::LOCALHOST, 0).into(),
            database_url: None,
            advertise: Vec::new(),
            no_dns: false,
            dns_forward: Vec::new(),
            power: power::Settings::default(),
            sync_env: Vec::new(),
            certificate: None,
            limits: http::Limits::default(),
        }
    }
}

/// Why the server cannot start or go on, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(pub(crate) String);

impl From<store::Error> for StartError {
    fn from(error: store::Error) -> Self {
        Self(format!("cannot use the database: {error}"))
    }
}

/// To drop it stops everything at once, as a crash would.
pub struct Server {
    pub(crate) app: App,
    /// Where a client on this machine reaches the pages and the API.
    pub url: String,
    gate: Arc<http::Gate>,
    /// The two web ports, which end after the gate has closed.
    ports: JoinSet<io::Result<()>>,
    /// Each runs for as long as all is well.
    tasks: JoinSet<io::Result<()>>,
    _data_dir: DataDir,
}

impl Server {
    /// [`crate::install_crypto`] must have been called.
    pub fn start(
        config: &Config,
        pages: fn(App) -> Router,
    ) -> LocalBoxFuture<'_, Result<Self, StartError>> {
        // Boxed, or each crate that awaits it would compile most of the server again.
        Self::assemble(config, pages).boxed_local()
    }

    async fn assemble(config: &Config, pages: fn(App) -> Router) -> Result<Self, StartError> {
        let fleet = power::Fleet::new(&config.power).map_err(StartError)?;
        let supplied = config.certificate.as_ref().map(pki::Supplied::load);
        let supplied = supplied.transpose().map_err(StartError)?;
        let sockets = Sockets::bind(config)?;
        sockets.site.unserved.iter().for_each(|why| tracing::warn!("{why}"));
        let data_dir = DataDir::open(&config.data_dir)?;
        let owner = vault::random_token()[..16].to_owned();
        let store = backup::open_store(config, &data_dir, owner).await?;
        let (vault, ca) = data_dir.keys(&store).await?;
        let blobs = Blobs::open(data_dir.path.join("blobs"))
            .map_err(|error| data_dir.failed("blobs", error))?;
        let local = (data_dir.path.clone(), config.sync_env.clone());
        let app = App::new(local, sockets.site, store, blobs, vault, ca, fleet);
        let joined = servers::join(&app, data_dir.server_id()?, doctor::shared_settings(config));
        joined.await.map_err(|error| StartError(error.to_string()))?;
        data_dir.admit_admin_token(&app.store).await?;

        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let mut names = [&app.site.advertised[..], &loopback, &[config.https.ip()]].concat();
        names.retain(|address| !address.is_unspecified());
        let tls = pki::server_config(app.ca.clone(), names, supplied.clone());
        let tls = tls.map_err(|error| {
            StartError(format!("cannot make the server's certificate: {error}"))
        })?;
        let leases = app.store.read().await?.all_leases().await?;

        let (plain, secure) = http::routers(&app, pages(app.clone()));
        let gate = http::Gate::new(app.clone(), config.limits.clone());
        let (mut ports, mut tasks) = (JoinSet::new(), JoinSet::new());
        ports.spawn(http::serve(gate.clone(), sockets.http, None, plain).map(Ok));
        let tls = Some(Arc::new(tls).into());
        ports.spawn(http::serve(gate.clone(), sockets.https, tls, secure).map(Ok));
        if let Some(supplied) = supplied {
            let app = app.clone();
            let report = move |expiry, has_failed| app.counters.certificate(expiry, has_failed);
            tasks.spawn(async move { supplied.follow(report).map(Ok).await });
        }
        tasks.spawn(worker::run(app.clone()).map(Ok));
        tasks.spawn(power::watch::run(app.clone()).map(Ok));
        tasks.spawn(servers::run(app.clone()).map(Ok));
        tasks.spawn(images::follow(app.clone()).map(Ok));
        tasks.spawn(console::run(app.clone()).map(Ok));
        tasks.spawn(bmc_setup::run(app.clone()).map(Ok));
        if !sockets.boot.dhcp.is_empty() {
            tasks.spawn(dhcp::serve(app.clone(), leases, sockets.boot.dhcp));
        }
        for socket in sockets.boot.tftp {
            tasks.spawn(tftp::serve(app.clone(), socket));
        }
        if !sockets.boot.dns.is_empty() {
            let upstreams = config.dns_forward.iter().map(|&address| (address, dns::PORT).into());
            tasks.spawn(dns::serve(app.clone(), sockets.boot.dns, upstreams.collect()));
        }

        // The command line finds a local server by this file.
        let url = local_url(config, &app);
        data_dir.write("url", &format!("{url}\n"), 0o644)?;
        Ok(Self { app, url, gate, ports, tasks, _data_dir: data_dir })
    }

    /// Where other machines reach the pages and the API.
    pub fn public_urls(&self) -> Vec<String> {
        self.app.site.servers_for(None).iter().map(|server| format!("https://{server}")).collect()
    }

    /// Serves until `stop`, or until a part of the server fails: half a server would hide that.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<(), StartError> {
        let ended = tokio::select! {
            () = stop => None,
            ended = self.ports.join_next() => ended,
            ended = self.tasks.join_next() => ended,
        };
        let failure = ended.map(|ended| match ended {
            Ok(Ok(())) => "it ended".into(),
            Ok(Err(error)) => error.to_string(),
            Err(crash) => crash.to_string(),
        });
        self.stop().await;
        failure
            .map_or(Ok(()), |why| Err(StartError(format!("a part of the server stopped: {why}"))))
    }

    /// The rest of the server works on while the last requests end, which may be waiting for it.
    async fn stop(&mut self) {
        self.gate.close();
        while self.ports.join_next().await.is_some() {}
        self.tasks.shutdown().await;
        let app = &self.app;
        let last_writes = async {
            app.journal.flush().await;
            if let Err(error) = app.store.give_back_claims().await {
                tracing::warn!(%error, "other servers will wait for this one's claims to run out");
            }
            servers::leave(app).await;
            app.store.close().await;
        };
        if tokio::time::timeout(LAST_WRITES, last_writes).await.is_err() {
            tracing::warn!("stopping without the database, which does not answer");
        }
    }
}

fn local_url(config: &Config, app: &App) -> String {
    let reach = |address: IpAddr, port| match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => SocketAddr::new(Ipv6Addr::LOCALHOST.into(), port),
        address => SocketAddr::new(address, port),
    };
    match reach(config.http.ip(), app.site.http_port) {
        http if http.ip().is_loopback() => format!("http://{http}"),
        _ => format!("https://{}", reach(config.https.ip(), app.site.https_port)),
    }
}
