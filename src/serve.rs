//! `lariat serve`: flags, variables and the config file, in that order of precedence.

mod log;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    pin::pin,
    process,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lariat_server::{CertificateFiles, Config, Server, power};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use serde::{Deserialize, Deserializer};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

/// Also the keys of the config file.
#[derive(clap::Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Flags {
    /// A TOML file whose keys are these flags' names
    #[arg(long, env = "LARIAT_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    #[arg(skip)]
    #[serde(alias = "data-dir")]
    data_dir: Option<PathBuf>,
    /// Serve DHCP, TFTP and DNS on this interface; may be repeated [default: on none]
    #[arg(long, env = "LARIAT_INTERFACE", value_name = "NAME", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    interface: Vec<String>,
    /// For boot files, and for the pages and API on loopback [default: 0.0.0.0:8080]
    #[arg(long, env = "LARIAT_HTTP", value_name = "ADDR:PORT")]
    http: Option<SocketAddr>,
    /// For the pages, the API and the agents [default: 0.0.0.0:8443]
    #[arg(long, env = "LARIAT_HTTPS", value_name = "ADDR:PORT")]
    https: Option<SocketAddr>,
    /// postgres://…; with a password in it, use the variable [default: SQLite in the data folder]
    #[arg(long, env = "LARIAT_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    #[serde(alias = "database-url")]
    database_url: Option<String>,
    /// An address for boot URLs and the certificate; may be repeated [default: the interfaces']
    #[arg(long, env = "LARIAT_ADVERTISE", value_name = "ADDR", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    advertise: Vec<IpAddr>,
    /// Leave port 53 to another program
    #[arg(long, env = "LARIAT_NO_DNS", value_parser = clap::builder::BoolishValueParser::new())]
    #[serde(alias = "no-dns")]
    no_dns: bool,
    /// A DNS server to ask for names that are not Lariat's; may be repeated [default: ask none]
    #[arg(long, env = "LARIAT_DNS_FORWARD", value_name = "ADDR", value_delimiter = ',')]
    #[serde(alias = "dns-forward", deserialize_with = "one_or_many")]
    dns_forward: Vec<IpAddr>,
    /// How often to read each BMC's power state; 0 for never [default: 60]
    #[arg(long, env = "LARIAT_POWER_INTERVAL", value_name = "SECONDS")]
    #[serde(alias = "power-interval")]
    power_interval: Option<u32>,
    /// The least time between two power-ons, such as 0.5; 0 for none [default: 1]
    #[arg(long, env = "LARIAT_POWER_GAP", value_name = "SECONDS")]
    #[serde(alias = "power-gap")]
    power_gap: Option<f64>,
    /// A PEM file of CAs that vouch for Redfish BMCs, beside the system's
    #[arg(long, env = "LARIAT_BMC_CA", value_name = "FILE")]
    #[serde(alias = "bmc-ca")]
    bmc_ca: Option<PathBuf>,
    /// A variable that the Git repository may read, or a pattern such as 'BMC_*'; may be repeated [default: none]
    #[arg(long, env = "LARIAT_SYNC_ENV", value_name = "NAME", value_delimiter = ',')]
    #[serde(alias = "sync-env", deserialize_with = "one_or_many")]
    sync_env: Vec<String>,
    /// Your own certificate and its chain, in PEM, for clients that come by a name
    #[arg(long, env = "LARIAT_TLS_CERT", value_name = "FILE")]
    #[serde(alias = "tls-cert")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM. Both files are read again when they change
    #[arg(long, env = "LARIAT_TLS_KEY", value_name = "FILE")]
    #[serde(alias = "tls-key")]
    tls_key: Option<PathBuf>,
    /// How the log on standard error is written [default: text]
    #[arg(long, env = "LARIAT_LOG_FORMAT", value_name = "FORMAT")]
    #[serde(alias = "log-format")]
    log_format: Option<log::Format>,
}

pub(crate) async fn run(flags: Flags, data_dir: Option<PathBuf>) -> Result<()> {
    // A mistake in the file is told by `config`, in the format that is known without the file.
    let in_file = || read_config(flags.config.as_deref()?).ok()?.log_format;
    let format = flags.log_format.or_else(in_file).unwrap_or_default();
    let outcome = match log::start(format) {
        Ok(()) => serve(flags, data_dir).await,
        failed => failed,
    };
    // To return would be to wait for whatever a thread is still reading or hashing.
    match outcome {
        Ok(()) => process::exit(0),
        Err(error) if format == log::Format::Json => {
            tracing::error!("{error:#}");
            process::exit(1)
        }
        failed => failed,
    }
}

async fn serve(flags: Flags, data_dir: Option<PathBuf>) -> Result<()> {
    // A rack that boots at once needs more than the usual 1,024 open files. The limits on
    // connections follow from this, so it comes before them.
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let config = config(flags, data_dir)?;
    let mut stop = pin!(told_to_stop()?);
    let server = tokio::select! {
        server = Server::start(&config, lariat_web::pages) => server?,
        () = &mut stop => return Ok(()),
    };
    tracing::info!("serving at {} and {}", server.url, server.public_urls().join(", "));
    match config.interfaces.as_slice() {
        [] => tracing::info!("DHCP, TFTP and DNS are off: name an interface with --interface"),
        interfaces => tracing::info!("answering machines on {}", interfaces.join(", ")),
    }
    tracing::info!(
        "for a link to the pages: lariat sign-in --data-dir {}",
        config.data_dir.display()
    );
    tell_systemd(NotifyState::Ready);
    server.run_until(stop).await?;
    tracing::info!("stopped");
    Ok(())
}

/// Ready at the first SIGTERM or SIGINT. A second ends the process.
fn told_to_stop() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (stop, told) = oneshot::channel();
    tokio::spawn(async move {
        let mut stop = Some(stop);
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            let Some(stop) = stop.take() else {
                tracing::warn!("stopping at once");
                process::exit(1)
            };
            tracing::info!("stopping: a second signal ends the requests under way");
            tell_systemd(NotifyState::Stopping);
            _ = stop.send(());
        }
    });
    Ok(async { _ = told.await })
}

/// It does nothing unless systemd asked.
fn tell_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot reach systemd at NOTIFY_SOCKET");
    }
}

pub(crate) fn config(flags: Flags, data_dir: Option<PathBuf>) -> Result<Config> {
    fn either<T>(first: Vec<T>, second: Vec<T>) -> Vec<T> {
        if first.is_empty() { second } else { first }
    }
    let file = flags.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    let everywhere = |port| SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port);
    let interval = flags.power_interval.or(file.power_interval).unwrap_or(60);
    let gap = flags.power_gap.or(file.power_gap).unwrap_or(1.0);
    let longest_gap = power::Settings::LONGEST_GAP.as_secs_f64();
    ensure!((0.0..=longest_gap).contains(&gap), "--power-gap takes 0 to {longest_gap} seconds");
    let certificate = match (flags.tls_cert.or(file.tls_cert), flags.tls_key.or(file.tls_key)) {
        (Some(chain), Some(key)) => Some(CertificateFiles { chain, key }),
        (None, None) => None,
        _ => bail!("--tls-cert and --tls-key go together: give both"),
    };
    Ok(Config {
        data_dir: data_dir.or(file.data_dir).unwrap_or_else(|| crate::DEFAULT_DATA_DIR.into()),
        interfaces: either(flags.interface, file.interface),
        http: flags.http.or(file.http).unwrap_or(everywhere(8080)),
        https: flags.https.or(file.https).unwrap_or(everywhere(8443)),
        database_url: flags.database_url.or(file.database_url).map(Into::into),
        advertise: either(flags.advertise, file.advertise),
        no_dns: flags.no_dns || file.no_dns,
        dns_forward: either(flags.dns_forward, file.dns_forward),
        sync_env: either(flags.sync_env, file.sync_env),
        power: power::Settings {
            interval: (interval > 0).then(|| Duration::from_secs(interval.into())),
            gap: Duration::from_secs_f64(gap),
            bmc_ca: flags.bmc_ca.or(file.bmc_ca),
        },
        certificate,
        limits: Default::default(),
    })
}

fn read_config(path: &Path) -> Result<Flags> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The error's own form quotes the line, which may hold the database's password.
    let mut flags: Flags = toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("{}, line {}: {}", path.display(), before.split('\n').count(), error.message())
    })?;
    let paths = [&mut flags.data_dir, &mut flags.bmc_ca, &mut flags.tls_cert, &mut flags.tls_key];
    for relative in paths.into_iter().flatten() {
        *relative = path.with_file_name("").join(&*relative);
    }
    Ok(flags)
}

fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let values = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(many) => many,
        one => vec![one],
    };
    values
        .into_iter()
        .map(|value| T::deserialize(value).map_err(serde::de::Error::custom))
        .collect()
}

/// As text, for the agent.
pub(crate) fn start_logging() -> Result<()> {
    log::start(log::Format::Text)
}
