//! What this process has counted since it started. `/metrics` shows it to anyone, so every label is
//! one of a few fixed words.

use jiff::Timestamp;
use lariat_dhcp::Silence;
use lariat_model::lifecycle::{Build, Grant, Outcome};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::Error;

const BUILD_SECONDS: [f64; 11] =
    [30., 60., 120., 180., 300., 450., 600., 900., 1_800., 3_600., 7_200.];
/// Those of [`Counters::dhcp_silence`], then those of [`Counters::dhcp_dropped`].
const SILENCES: [&str; 14] = [
    "unknown_mac",
    "wrong_network",
    "other_server_chosen",
    "held_by_other_nic",
    "held_by_stranger",
    "pool_full",
    "not_our_lease",
    "nothing_to_boot",
    "not_for_servers",
    "malformed",
    "throttled",
    "not_stored",
    "leased_elsewhere",
    "fellow_chosen",
];

/// Why a packet got no answer, where that was not for [`lariat_dhcp::answer`] to say.
#[derive(Clone, Copy)]
pub(crate) enum Dropped {
    Malformed,
    Throttled,
    /// The database did not take the lease, or is too far behind to be asked.
    NotStored,
    /// Another server had given the address out.
    LeasedElsewhere,
    /// The client took the offer of another server on the same database.
    FellowChosen,
}

/// Why a client of the web ports was turned away.
#[derive(Clone, Copy)]
pub(crate) enum Refused {
    Connections,
    NoRoom,
    TooLarge,
    TooSlow,
}

/// By [`Refused`].
const REFUSALS: [&str; 4] = ["too_many_connections", "no_room", "too_large", "too_slow"];

type By<const N: usize> = Family<[(&'static str, &'static str); N], Counter>;

pub(crate) struct Counters {
    builds: By<2>,
    build_seconds: Histogram,
    dhcp_packets: Counter,
    dhcp_silences: By<1>,
    bmc_sessions: Counter,
    bmc_errors: By<1>,
    refusals: By<1>,
    connections: Family<[(&'static str, &'static str); 1], Gauge>,
    /// When the operator's certificate expires, or 0 if there is none.
    certificate_expiry: Gauge,
    certificate_reload_failed: Gauge,
}

/// Each series begins at 0: Prometheus sees no increase in one that appears with 1.
impl Default for Counters {
    fn default() -> Self {
        let builds = By::default();
        for (grant, outcome) in Grant::ALL.iter().flat_map(|grant| {
            let success = if *grant == Grant::Install { Outcome::Built } else { Outcome::Done };
            [success, Outcome::Failed, Outcome::Cancelled].map(|outcome| (grant, outcome))
        }) {
            drop(builds.get_or_create(&[("grant", grant.as_str()), ("outcome", outcome.as_str())]));
        }
        Self {
            builds,
            build_seconds: Histogram::new(BUILD_SECONDS),
            dhcp_packets: Counter::default(),
            dhcp_silences: by_reason(&SILENCES),
            bmc_sessions: Counter::default(),
            bmc_errors: by_reason(&["login_refused", "unreachable", "other"]),
            refusals: by_reason(&REFUSALS),
            connections: Family::default(),
            certificate_expiry: Gauge::default(),
            certificate_reload_failed: Gauge::default(),
        }
    }
}

fn by_reason(reasons: &[&'static str]) -> By<1> {
    let family = By::default();
    reasons.iter().for_each(|&reason| drop(family.get_or_create(&[("reason", reason)])));
    family
}

impl Counters {
    pub(crate) fn build_ended(&self, build: &Build) {
        let Some((outcome, closed_at)) = build.outcome.zip(build.closed_at) else { return };
        let labels = [("grant", build.grant.as_str()), ("outcome", outcome.as_str())];
        self.builds.get_or_create(&labels).inc();
        if outcome == Outcome::Built {
            let seconds = closed_at.duration_since(build.opened_at).as_secs_f64();
            self.build_seconds.observe(seconds.max(0.));
        }
    }

    pub(crate) fn dhcp_packet(&self) {
        self.dhcp_packets.inc();
    }

    pub(crate) fn dhcp_silence(&self, silence: &Silence) {
        self.no_answer(match silence {
            Silence::UnknownMac => "unknown_mac",
            Silence::WrongNetwork { .. } => "wrong_network",
            Silence::OtherServerChosen(_) => "other_server_chosen",
            Silence::HeldByOtherNic(_) => "held_by_other_nic",
            Silence::HeldByStranger(_) => "held_by_stranger",
            Silence::PoolFull { .. } => "pool_full",
            Silence::NotOurLease(_) => "not_our_lease",
            Silence::NothingToBoot => "nothing_to_boot",
            Silence::NotForServers => "not_for_servers",
        });
    }

    pub(crate) fn dhcp_dropped(&self, why: Dropped) {
        self.no_answer(match why {
            Dropped::Malformed => "malformed",
            Dropped::Throttled => "throttled",
            Dropped::NotStored => "not_stored",
            Dropped::LeasedElsewhere => "leased_elsewhere",
            Dropped::FellowChosen => "fellow_chosen",
        });
    }

    fn no_answer(&self, reason: &'static str) {
        debug_assert!(SILENCES.contains(&reason));
        self.dhcp_silences.get_or_create(&[("reason", reason)]).inc();
    }

    pub(crate) fn bmc_session(&self) {
        self.bmc_sessions.inc();
    }

    /// The server's own trouble is not the BMC's, and is not counted.
    pub(crate) fn bmc_failed(&self, error: &Error, login_was_refused: bool) {
        let reason = match error {
            _ if login_was_refused => "login_refused",
            Error::Bmc { transient: true, .. } => "unreachable",
            Error::Unavailable(_) => return,
            _ => "other",
        };
        self.bmc_errors.get_or_create(&[("reason", reason)]).inc();
    }

    pub(crate) fn refused(&self, why: Refused) {
        self.refusals.get_or_create(&[("reason", REFUSALS[why as usize])]).inc();
    }

    pub(crate) fn connections(&self, with_tls: bool) -> Gauge {
        self.connections.get_or_create(&[("port", if with_tls { "https" } else { "http" })]).clone()
    }

    pub(crate) fn certificate(&self, expires_at: Timestamp, reload_failed: bool) {
        self.certificate_expiry.set(expires_at.as_second());
        self.certificate_reload_failed.set(reload_failed.into());
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("builds", "Grants that ended on this server", self.builds.clone());
        registry.register(
            "build_duration_seconds",
            "From an install's opening to `built`",
            self.build_seconds.clone(),
        );
        registry.register("dhcp_packets", "DHCP packets received", self.dhcp_packets.clone());
        registry.register(
            "dhcp_silences",
            "DHCP packets that got no answer",
            self.dhcp_silences.clone(),
        );
        registry.register(
            "bmc_sessions",
            "Sessions begun with BMCs, to read or switch the power",
            self.bmc_sessions.clone(),
        );
        registry.register("bmc_errors", "Those sessions that failed", self.bmc_errors.clone());
        registry.register(
            "http_refusals",
            "Requests and connections that were over a limit",
            self.refusals.clone(),
        );
        registry.register("connections", "Open connections", self.connections.clone());
        if self.certificate_expiry.get() != 0 {
            registry.register(
                "certificate_expiry_timestamp_seconds",
                "When the certificate of --tls-cert that is in use expires",
                self.certificate_expiry.clone(),
            );
            registry.register(
                "certificate_reload_failed",
                "1 while its files hold a pair that cannot be used",
                self.certificate_reload_failed.clone(),
            );
        }
    }
}
