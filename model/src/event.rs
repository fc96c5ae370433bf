//! What happens, as it is stored. Timelines read these, so a variant is never renamed or removed.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Mac, Name, Size,
    access::AccessEvent,
    agent::Stage,
    api::{BootDevice, Change, Power, PowerAction},
    bmc_setup::BmcSetupEvent,
    console::ConsoleEvent,
    discovery::DiscoveryEvent,
    health::HealthEvent,
    inventory::{Architecture, Disk},
    lifecycle::{Failure, Grant, MOST_ATTEMPTS, Outcome},
    power::PowerEvent,
    report::ConfigEvent,
    role_event::RoleEvent,
    rollout::RolloutEvent,
    service::ServiceEvent,
    sync::SyncEvent,
    text,
    webhook::WebhookEvent,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    InventoryChanged {
        change: Change,
        /// Those that differ, of something that was changed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keys: Vec<String>,
    },
    AddressReleased {
        address: IpAddr,
    },
    IdentityForgotten,
    ImagePullRequested {
        image: Name,
    },
    ImagePulled {
        image: Name,
        version: String,
    },
    ArtifactPullRequested {
        artifact: Name,
    },
    ArtifactPulled {
        artifact: Name,
    },
    ImagesPruned {
        versions: Vec<String>,
        freed: Size,
    },
    SignedIn,
    Restored {
        made_at: Timestamp,
    },
    MovedToPostgres,

    BuildOpened {
        image: Name,
        erase: bool,
    },
    ImageReady {
        version: Option<String>,
    },
    WaitingForPowerButton,
    InstallScriptServed {
        mac: Mac,
        attempt: u32,
    },
    DiskScriptServed {
        mac: Mac,
    },
    OtherArchitecture {
        architecture: Architecture,
    },
    IgnitionServed,
    AgentEnrolled {
        from: IpAddr,
    },
    SecondClaimant {
        from: IpAddr,
    },
    AgentProgress {
        note: String,
    },
    DisksRefused,
    LeaveGranted {
        disk: Disk,
    },
    InstallerAdmitted {
        from: IpAddr,
    },
    Built,
    BuildFailed {
        failure: Failure,
    },
    BuildCancelled,
    GrantOpened {
        grant: Grant,
        image: Name,
    },
    LiveScriptServed {
        grant: Grant,
        mac: Mac,
        attempt: u32,
    },
    GrantEnded {
        grant: Grant,
        outcome: Outcome,
    },
    FirstCheckIn {
        from: IpAddr,
    },
    CertificateRenewed,
    FactsReceived {
        stage: Option<Stage>,
    },

    PowerRequested {
        action: PowerAction,
    },
    PowerRead {
        power: Power,
    },
    BootDeviceSet {
        device: BootDevice,
        uefi: bool,
        persistent: bool,
    },
    BmcFailed {
        error: String,
        /// It answered, and turned the login down.
        #[serde(default)]
        refused: bool,
        /// It did not answer, or was too busy to.
        #[serde(default)]
        unreachable: bool,
    },

    DhcpOffered {
        mac: Mac,
        address: Ipv4Addr,
        client: String,
        file: Option<String>,
    },
    DhcpProxied {
        mac: Mac,
        client: String,
        file: String,
    },
    DhcpAcknowledged {
        mac: Mac,
        address: Ipv4Addr,
    },
    DhcpRefused {
        mac: Mac,
        reason: String,
    },
    DhcpDeclined {
        mac: Mac,
        address: Ipv4Addr,
    },
    DhcpUnanswered {
        mac: Mac,
        reason: String,
        /// The one whose offer it took.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        other_server: Option<Ipv4Addr>,
    },
    UnknownArchitecture {
        mac: Mac,
        number: u16,
    },
    TftpSent {
        file: String,
        size: Size,
    },
    TftpFailed {
        file: String,
        reason: String,
    },
    HttpRequested {
        file: String,
    },
    CertificateDistrusted {
        /// It said that the server's certificate is expired or not yet valid.
        by_its_clock: bool,
    },

    // Each of these has a `kind` of its own.
    #[serde(untagged)]
    Access(AccessEvent),
    #[serde(untagged)]
    BmcSetup(BmcSetupEvent),
    #[serde(untagged)]
    Config(ConfigEvent),
    #[serde(untagged)]
    Role(RoleEvent),
    #[serde(untagged)]
    Console(ConsoleEvent),
    #[serde(untagged)]
    Discovery(DiscoveryEvent),
    #[serde(untagged)]
    Health(HealthEvent),
    #[serde(untagged)]
    Power(PowerEvent),
    #[serde(untagged)]
    Rollout(RolloutEvent),
    #[serde(untagged)]
    Service(ServiceEvent),
    #[serde(untagged)]
    Sync(SyncEvent),
    #[serde(untagged)]
    Webhook(WebhookEvent),
}

impl Event {
    /// Whether it is the routine traffic of machines, which comes in any amount.
    pub fn is_exchange(&self) -> bool {
        match self {
            Self::DiskScriptServed { .. }
            | Self::IgnitionServed
            | Self::AgentProgress { .. }
            | Self::CertificateRenewed
            | Self::FactsReceived { .. }
            | Self::PowerRead { .. }
            | Self::BmcFailed { .. }
            | Self::DhcpOffered { .. }
            | Self::DhcpProxied { .. }
            | Self::DhcpAcknowledged { .. }
            | Self::DhcpRefused { .. }
            | Self::DhcpDeclined { .. }
            | Self::DhcpUnanswered { .. }
            | Self::UnknownArchitecture { .. }
            | Self::TftpSent { .. }
            | Self::TftpFailed { .. }
            | Self::HttpRequested { .. }
            | Self::CertificateDistrusted { .. } => true,
            Self::BmcSetup(event) => event.is_exchange(),
            Self::Config(event) => event.is_exchange(),
            Self::Console(event) => event.is_exchange(),
            Self::Discovery(event) => event.is_exchange(),
            Self::Health(event) => event.is_exchange(),
            Self::Power(event) => event.is_exchange(),
            Self::Service(event) => event.is_exchange(),
            _ => false,
        }
    }

    pub fn is_trouble(&self) -> bool {
        match self {
            Self::SecondClaimant { .. }
            | Self::BuildFailed { .. }
            | Self::BmcFailed { .. }
            | Self::DhcpRefused { .. }
            | Self::DhcpDeclined { .. }
            | Self::DhcpUnanswered { .. }
            | Self::UnknownArchitecture { .. }
            | Self::TftpFailed { .. }
            | Self::CertificateDistrusted { .. }
            | Self::Access(AccessEvent::SignInRefused { .. }) => true,
            Self::BmcSetup(event) => event.is_trouble(),
            Self::Config(event) => event.is_trouble(),
            Self::Console(event) => event.is_trouble(),
            Self::Discovery(event) => event.is_trouble(),
            Self::Health(event) => event.is_trouble(),
            Self::Power(event) => event.is_trouble(),
            Self::Rollout(event) => event.is_trouble(),
            Self::Service(event) => event.is_trouble(),
            Self::Sync(event) => event.is_trouble(),
            _ => false,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InventoryChanged { change, keys } if keys.is_empty() => {
                write!(f, "Inventory: {change}")
            }
            Self::InventoryChanged { change, keys } => {
                write!(f, "Inventory: {change}: {}", text::list(keys))
            }
            Self::AddressReleased { address } => write!(f, "Released {address}"),
            Self::IdentityForgotten => {
                write!(f, "Forgot the recorded serial number, UUID and disk")
            }
            Self::ImagePullRequested { image } => write!(f, "Pulling image {image}"),
            Self::ImagePulled { image, version } => write!(f, "Pulled image {image}, {version}"),
            Self::ArtifactPullRequested { artifact } => write!(f, "Pulling artifact {artifact}"),
            Self::ArtifactPulled { artifact } => write!(f, "Pulled artifact {artifact}"),
            Self::ImagesPruned { versions, freed } => {
                write!(f, "Pruned {} image versions, and freed {freed}", versions.len())
            }
            Self::SignedIn => write!(f, "Signed in"),
            Self::Restored { made_at } => write!(f, "Restored the backup of {made_at:.0}"),
            Self::MovedToPostgres => write!(f, "Moved the site from SQLite to PostgreSQL"),

            Self::BuildOpened { image, erase: false } => {
                write!(f, "Build opened with image {image}")
            }
            Self::BuildOpened { image, erase: true } => {
                write!(f, "Build opened with image {image}, allowed to erase")
            }
            Self::ImageReady { version: None } => write!(f, "Image checked"),
            Self::ImageReady { version: Some(version) } => write!(f, "Image checked: {version}"),
            Self::WaitingForPowerButton => write!(f, "No BMC: boot the machine from the network"),
            Self::InstallScriptServed { mac, attempt } => {
                write!(f, "Sent {mac} to the installer, attempt {attempt} of {MOST_ATTEMPTS}")
            }
            Self::DiskScriptServed { mac } => write!(f, "Sent {mac} to its disk"),
            Self::OtherArchitecture { architecture } => {
                write!(f, "The machine turns out to be {architecture}, and gets the files for that")
            }
            Self::IgnitionServed => write!(f, "The live system fetched its Ignition config"),
            Self::AgentEnrolled { from } => write!(f, "The agent at {from} got its certificate"),
            Self::SecondClaimant { from } => write!(
                f,
                "A second machine, at {from}, presented this build's token; the certificate is suspended"
            ),
            Self::AgentProgress { note } => f.write_str(note),
            Self::DisksRefused => write!(f, "The agent found no one disk that it may write"),
            Self::LeaveGranted { disk } => write!(f, "Gave leave to write {disk}"),
            Self::InstallerAdmitted { from } => {
                write!(
                    f,
                    "The installer at {from} has its answers, and may write the disk that it chooses"
                )
            }
            Self::Built => write!(f, "Built: the disk is written"),
            Self::BuildFailed { failure } => {
                let cause = failure.cause.lines().next().unwrap_or_default();
                write!(f, "Failed while {}: {cause}", failure.step.doing())
            }
            Self::BuildCancelled => write!(f, "Build cancelled"),
            Self::GrantOpened { grant, image } => {
                write!(f, "Began a {} with image {image}", grant.noun())
            }
            Self::LiveScriptServed { grant, mac, attempt } => write!(
                f,
                "Sent {mac} to the live system for the {}, attempt {attempt} of {MOST_ATTEMPTS}",
                grant.noun()
            ),
            Self::GrantEnded { grant, outcome } => write!(f, "The {} is {outcome}", grant.noun()),
            Self::FirstCheckIn { from } => write!(f, "Booted from disk and checked in from {from}"),
            Self::CertificateRenewed => write!(f, "Renewed the agent's certificate"),
            Self::FactsReceived { stage: None } => write!(f, "Received facts"),
            Self::FactsReceived { stage: Some(stage) } => write!(f, "Received {stage} facts"),

            Self::PowerRequested { action } => write!(f, "Asking the BMC for power {action}"),
            Self::PowerRead { power } => write!(f, "The BMC says that power is {power}"),
            Self::BootDeviceSet { device, uefi, persistent } => {
                let when = if *persistent { "always" } else { "once" };
                let firmware = if *uefi { "UEFI" } else { "BIOS" };
                write!(f, "The BMC will boot from {device} {when} ({firmware})")
            }
            Self::BmcFailed { error, .. } => f.write_str(error),

            Self::DhcpOffered { mac, address, client, file } => {
                write!(f, "DHCP offered {address} to {client} on {mac}")?;
                file.as_ref().map_or(Ok(()), |file| write!(f, ", with {file}"))
            }
            Self::DhcpProxied { mac, client, file } => {
                write!(f, "ProxyDHCP gave {file} to {client} on {mac}")
            }
            Self::DhcpAcknowledged { mac, address } => write!(f, "DHCP leased {address} to {mac}"),
            Self::DhcpRefused { mac, reason } => write!(f, "DHCP refused {mac}: {reason}"),
            Self::DhcpDeclined { mac, address } => {
                write!(f, "{mac} declined {address}: another machine is using that address")
            }
            Self::DhcpUnanswered { mac, reason, .. } => {
                write!(f, "DHCP did not answer {mac}: {reason}")
            }
            Self::UnknownArchitecture { mac, number } => {
                write!(f, "No boot loader for {mac}: its firmware gives architecture {number}")
            }
            Self::TftpSent { file, size } => write!(f, "TFTP sent {file} ({size})"),
            Self::TftpFailed { file, reason } => write!(f, "TFTP could not send {file}: {reason}"),
            Self::HttpRequested { file } => write!(f, "HTTP is sending {file}"),
            Self::CertificateDistrusted { by_its_clock: true } => {
                write!(f, "By its clock, the server's certificate is expired or not yet valid")
            }
            Self::CertificateDistrusted { by_its_clock: false } => {
                write!(f, "It does not trust the server's certificate")
            }

            Self::Access(event) => event.fmt(f),
            Self::BmcSetup(event) => event.fmt(f),
            Self::Config(event) => event.fmt(f),
            Self::Role(event) => event.fmt(f),
            Self::Console(event) => event.fmt(f),
            Self::Discovery(event) => event.fmt(f),
            Self::Health(event) => event.fmt(f),
            Self::Power(event) => event.fmt(f),
            Self::Rollout(event) => event.fmt(f),
            Self::Service(event) => event.fmt(f),
            Self::Sync(event) => event.fmt(f),
            Self::Webhook(event) => event.fmt(f),
        }
    }
}
