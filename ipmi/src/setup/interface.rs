//! Commands to a BMC from inside its machine.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ipmi_rs::connection::{IpmiConnection, LogicalUnit, Message, Request, RequestTargetAddress};

use super::{Error, optional};
use crate::error::means_not_now;

pub(super) const APP: u8 = 0x06;
pub(super) const TRANSPORT: u8 = 0x0c;

/// Quanta's firmware is busy for seconds after each change to a user.
const MOST_TRIES: u32 = 10;

/// A way to a BMC that needs no session.
pub trait Interface {
    /// Gives the completion code and the rest of the reply.
    fn exchange(&mut self, netfn: u8, command: u8, data: &[u8]) -> io::Result<(u8, Vec<u8>)>;
}

/// Linux's `/dev/ipmi0`.
pub struct Device {
    path: PathBuf,
    file: Option<ipmi_rs::File>,
}

impl Device {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: None }
    }
}

impl Interface for Device {
    fn exchange(&mut self, netfn: u8, command: u8, data: &[u8]) -> io::Result<(u8, Vec<u8>)> {
        // A reply that came late would be read as the next one's, so an error closes the file.
        let mut file = match self.file.take() {
            Some(file) => file,
            None => ipmi_rs::File::new(&self.path, Duration::from_secs(10))?,
        };
        let message = Message::new_raw(netfn, command, data.to_vec());
        let target = RequestTargetAddress::Bmc(LogicalUnit::Zero);
        let reply = file.send_recv(&mut Request::new(message, target))?;
        self.file = Some(file);
        Ok((reply.cc(), reply.data().to_vec()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// Before asking again a BMC that is busy, or has not yet taken a setting.
    pub pause: Duration,
    /// From [`Bmc::new`] until no more is sent.
    pub total: Duration,
}

/// The BMC of this machine.
pub struct Bmc<I> {
    interface: I,
    pause: Duration,
    deadline: Instant,
}

/// A command's name in the specification, its network function and its number.
#[derive(Clone, Copy)]
pub(super) struct Op(pub(super) &'static str, pub(super) u8, pub(super) u8);

impl<I: Interface> Bmc<I> {
    pub fn new(interface: I, Patience { pause, total }: Patience) -> Self {
        Self { interface, pause, deadline: Instant::now() + total }
    }

    /// As [`crate::Session::system_guid`].
    pub fn system_guid(&mut self) -> Result<Option<[u8; 16]>, Error> {
        optional(self.read(Op("Get System GUID", APP, 0x37), &[]))
    }

    /// Repeats it while the BMC is silent or says "not now". None of ours does harm when run twice.
    pub(super) fn call(&mut self, op: Op, data: &[u8]) -> Result<Vec<u8>, Error> {
        let Op(command, netfn, number) = op;
        let mut error = Error::OutOfTime { command };
        for _ in 0..MOST_TRIES {
            if Instant::now() >= self.deadline {
                break;
            }
            error = match self.interface.exchange(netfn, number, data) {
                Ok((0, reply)) => return Ok(reply),
                Ok((code, _)) if means_not_now(code) => Error::Refused { command, code },
                Ok((code, _)) => return Err(Error::Refused { command, code }),
                Err(cause) => Error::Silent { command, cause },
            };
            self.pause();
        }
        Err(error)
    }

    /// The first `N` bytes of the reply.
    pub(super) fn read<const N: usize>(&mut self, op: Op, data: &[u8]) -> Result<[u8; N], Error> {
        self.call(op, data)?.first_chunk().copied().ok_or(Error::Malformed { command: op.0 })
    }

    pub(super) fn pause(&self) {
        std::thread::sleep(self.pause);
    }
}
