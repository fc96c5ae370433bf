//! Serial over LAN (chapter 15): a machine's serial port, carried in a session with its BMC.

mod activation;
mod commands;
mod stream;

use std::net::SocketAddr;
use std::time::Instant;

pub use activation::Evict;
use commands::{Deactivate, GetHolder};
use ipmi_rs::connection::{IpmiCommand, Message};
use stream::Stream;

use crate::message::{Reply, Request};
use crate::packet::{Dropped, Payload};
use crate::{Error, Session, suite};

/// How many of [`crate::Timing::poll`] lie between two keep-alives. Console traffic does not count
/// as activity on every BMC, and ipmi_sim ends a session after 30 seconds without a command.
const POLLS_BETWEEN_KEEP_ALIVES: u32 = 5;
/// How many of [`crate::Timing::give_up`] a BMC may be silent. Some are while the power changes.
const SILENCES: u32 = 3;

/// Why there is no console. Each message has the BMC's address, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("another program is using the console of BMC {0}")]
    InUse(SocketAddr),

    #[error(
        "BMC {0} has Serial over LAN switched off: enable it, and allow this account the SOL payload"
    )]
    Disabled(SocketAddr),

    #[error("BMC {0} offers no encrypted Serial over LAN: look at its licence and its firmware")]
    Unsupported(SocketAddr),

    #[error(
        "BMC {0} keeps its console for Administrators: make the account one, or lower the privilege that Serial over LAN needs"
    )]
    Privilege(SocketAddr),

    #[error("BMC {0} has ended the console, or another program has taken it over")]
    Deactivated(SocketAddr),

    #[error("BMC {0} takes no keystrokes: reset it if this lasts")]
    Deaf(SocketAddr),

    #[error(transparent)]
    Bmc(#[from] Error),
}

/// An active console. End it with [`Console::close`]; to drop it closes its session, which frees
/// the console too.
#[derive(Debug)]
pub struct Console {
    session: Session,
    stream: Stream,
    heard_at: Instant,
    next_keep_alive: Instant,
    /// The number of the last keep-alive.
    asked: u8,
    /// Until a BMC has named us as the holder, what else it names means nothing.
    names_holders: bool,
}

enum Heard {
    Sol(Vec<u8>),
    Holder(Reply),
}

impl Console {
    fn new(session: Session, largest_payload: u16) -> Self {
        let now = Instant::now();
        let stream = Stream::new(largest_payload, session.timing);
        Self {
            session,
            stream,
            heard_at: now,
            next_keep_alive: now,
            asked: 0,
            names_holders: false,
        }
    }

    /// What the BMC calls this session. After a crash, [`Evict::Session`] gets the console back.
    pub fn session_id(&self) -> u32 {
        self.session.codec.ids.theirs
    }

    /// How many keystrokes wait for the BMC to take them.
    pub fn unsent(&self) -> usize {
        self.stream.unsent()
    }

    /// Queues keystrokes, which [`Console::exchange`] sends.
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write(bytes);
    }

    /// Queues a serial break, which Linux takes as SysRq.
    pub fn send_break(&mut self) {
        self.stream.send_break();
    }

    /// Sends what is due and waits for the next packet. Gives what the machine has printed, which
    /// is often nothing. The console lives only while this is called; to cancel it loses nothing.
    pub async fn exchange(&mut self) -> Result<Vec<u8>, Trouble> {
        if self.stream.has_output() {
            return Ok(self.stream.take_output());
        }
        self.step().await.map(|()| self.stream.take_output())
    }

    /// Frees the console for others, and gives the session back.
    pub async fn close(self) {
        self.deactivate().await.close().await;
    }

    async fn deactivate(mut self) -> Session {
        // Should this be lost, the end of the session does the same.
        if let Err(error) = self.session.call_once(Deactivate).await {
            tracing::debug!(%error, "the console was not deactivated");
        }
        self.session
    }

    async fn step(&mut self) -> Result<(), Trouble> {
        let (address, timing, now) = (self.session.address(), self.session.timing, Instant::now());
        if now > self.heard_at + timing.give_up * SILENCES {
            return Err(Error::Unreachable { address }.into());
        }
        let keep_alive = Message::from(GetHolder);
        if now >= self.next_keep_alive {
            let request = self.session.next_request(&keep_alive);
            let datagram = self.session.seal(&request);
            self.session.link.send_best_effort(&datagram);
            self.asked = request.number;
            self.next_keep_alive = now + timing.poll * POLLS_BETWEEN_KEEP_ALIVES;
        }
        if let Some(packet) = self.stream.due(now).map_err(|_| Trouble::Deaf(address))? {
            self.send(&packet);
        }

        let wake = self
            .stream
            .next_due()
            .map_or(self.next_keep_alive, |due| due.min(self.next_keep_alive));
        let (request, codec) =
            (Request { message: &keep_alive, number: self.asked }, &mut self.session.codec);
        let read = |datagram: &[u8]| match codec.unseal(Payload::Sol, datagram) {
            Err(Dropped::OtherPayload) => {
                request.read_reply(&codec.unseal(Payload::Ipmi, datagram)?).map(Heard::Holder)
            }
            payload => payload.map(Heard::Sol),
        };
        let Some(heard) =
            self.session.link.receive(wake.saturating_duration_since(now), read).await
        else {
            return Ok(());
        };
        self.heard_at = Instant::now();
        let is_ours = match heard {
            Heard::Sol(packet) => {
                if let Some(acknowledgement) = self.stream.receive(&packet, self.heard_at) {
                    self.send(&acknowledgement);
                }
                !self.stream.is_deactivated()
            }
            Heard::Holder(reply) => self.is_still_ours(&reply),
        };
        if is_ours { Ok(()) } else { Err(Trouble::Deactivated(address)) }
    }

    /// Not every BMC tells a session that its console has been taken away.
    fn is_still_ours(&mut self, reply: &Reply) -> bool {
        let (0, Ok(holder)) = (reply.code, GetHolder::parse_success_response(&reply.data)) else {
            return true;
        };
        self.names_holders |= holder == self.session_id();
        holder == self.session_id() || !self.names_holders
    }

    fn send(&mut self, packet: &[u8]) {
        let datagram = self.session.codec.seal(Payload::Sol, packet, suite::random());
        self.session.link.send_best_effort(&datagram);
    }
}
