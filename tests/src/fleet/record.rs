//! What a machine has been through, for a test to judge.

use std::net::Ipv4Addr;
use std::time::SystemTime;

use lariat_model::Mac;

/// An exchange of a build, in the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// At the BMC, as are the next two. A machine that is off is not sent it.
    PowerOff,
    BootFlags,
    PowerOn,
    FirmwareDiscover,
    FirmwareRequest,
    /// By TFTP.
    Loader,
    IpxeDiscover,
    IpxeRequest,
    Script,
    Kernel,
    Initramfs,
    LiveDiscover,
    LiveRequest,
    /// Either of the two HEADs.
    RootfsProbe,
    Rootfs,
    Ignition,
    Agent,
    Enroll,
    Facts,
    Orders,
    Leave,
    /// Of the disk. No server has a part in it.
    Write,
    Report,
    /// The installed system's, as are the rest.
    CheckIn,
    ProductionFacts,
    Revision,
    /// The report of a run.
    Run,
    /// The request that waits for news.
    Wait,
}

impl Step {
    #[rustfmt::skip]
    pub const ALL: [Self; 28] = {
        use Step::*;
        [
            PowerOff, BootFlags, PowerOn, FirmwareDiscover, FirmwareRequest, Loader, IpxeDiscover,
            IpxeRequest, Script, Kernel, Initramfs, LiveDiscover, LiveRequest, RootfsProbe, Rootfs,
            Ignition, Agent, Enroll, Facts, Orders, Leave, Write, Report, CheckIn, ProductionFacts,
            Revision, Run, Wait,
        ]
    };
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub on: bool,
    /// The last that it began since it was switched on.
    pub step: Option<Step>,
    /// Through the BMC, as are `power_offs`.
    pub power_ons: u32,
    pub power_offs: u32,
    /// Scripts received that boot a kernel.
    pub installers: u32,
    /// Scripts received that sent it to its disk.
    pub disk_boots: u32,
    /// Network boots that ended in an error, after which the firmware tried its next entry.
    pub fell_through: u32,
    /// How often it was given leave to write.
    pub leaves: u32,
    /// Writes of the disk that were begun.
    pub installs: u32,
    /// Those of the installed system that were answered, since the disk was last written.
    pub check_ins: u32,
    /// Reports of runs that were accepted.
    pub runs: u32,
    /// The request that waits for news is open.
    pub waiting: bool,
    pub leases: Vec<Lease>,
    /// Why it has come to a halt that only a power cycle ends.
    pub stuck: Option<String>,
    /// Its latest troubles.
    pub log: Vec<String>,
}

/// A DHCP ACK that a client took.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub mac: Mac,
    pub address: Ipv4Addr,
    pub server: Ipv4Addr,
    /// When the request was first sent, which is when the lease begins (RFC 2131, 4.4.1).
    pub at: SystemTime,
    pub seconds: u32,
}
