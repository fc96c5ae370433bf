//! An established session: one command at a time, retried and matched to its reply.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use ipmi_rs::app::auth::PrivilegeLevel;
use ipmi_rs::connection::Message;
use tokio::time::sleep;

use crate::commands::{CloseSession, Command};
use crate::link::Link;
use crate::message::{Reply, Request};
use crate::packet::{Codec, Payload};
use crate::{CipherSuite, Error, Login, Timing, error, suite};

/// A login to one BMC, which forgets it after about a minute without a command.
///
/// End it with [`Session::close`]. Dropping it sends Close Session too, but only once.
pub struct Session {
    pub(crate) link: Link,
    pub(crate) timing: Timing,
    pub(crate) codec: Codec,
    pub(crate) login: Login,
    pub(crate) privilege: PrivilegeLevel,
    request_number: u8,
    closed: bool,
}

impl Session {
    pub(crate) fn new(
        link: Link,
        codec: Codec,
        login: Login,
        privilege: PrivilegeLevel,
        timing: Timing,
    ) -> Self {
        Self { link, timing, codec, login, privilege, request_number: 0, closed: false }
    }

    /// The suite that the BMC took. Pass it to the next login to save a round trip.
    pub fn suite(&self) -> CipherSuite {
        self.codec.suite
    }

    /// Gives the BMC its session slot back.
    pub async fn close(mut self) {
        // If it was the reply that got lost, the session is gone and no repeat is answered.
        let waits = self.timing.back_off(self.timing.give_up / 4);
        if let Err(error) = self.exchange(CloseSession(self.codec.ids.theirs).into(), waits).await {
            tracing::debug!(%error, "Close Session was not acknowledged");
        }
        self.closed = true;
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.link.address
    }

    /// Runs a command that does no harm when run twice, repeating it while the BMC is silent
    /// or says "not now".
    pub(crate) async fn call<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        let timing = self.timing;
        let mut pauses = timing.back_off(timing.brief());
        loop {
            let reply =
                self.exchange(command.clone().into(), timing.back_off(timing.give_up)).await?;
            match pauses.next() {
                Some(pause) if error::means_not_now(reply.code) => sleep(pause).await,
                _ => return self.interpret::<C>(reply),
            }
        }
    }

    /// Sends a command exactly once. After [`Error::Unreachable`] it may or may not have run.
    pub(crate) async fn call_once<C: Command>(&mut self, command: C) -> Result<C::Output, Error> {
        let reply = self.exchange(command.into(), [self.timing.brief()]).await?;
        self.interpret::<C>(reply)
    }

    fn interpret<C: Command>(&self, Reply { code, data }: Reply) -> Result<C::Output, Error> {
        let (address, command) = (self.address(), C::NAME);
        if code != 0 {
            return Err(Error::Refused { address, command, code });
        }
        C::parse_success_response(&data).map_err(|_| Error::Malformed { address, command })
    }

    /// Sends `message` before each of `waits`, until it is answered.
    async fn exchange(
        &mut self,
        message: Message,
        waits: impl IntoIterator<Item = Duration>,
    ) -> Result<Reply, Error> {
        let request = self.next_request(&message);
        for wait in waits {
            // A repeat keeps its request number, so that a late reply still counts. It is sealed
            // anew, or the BMC would drop it as a replay.
            let datagram = self.seal(&request);
            self.link.send(&datagram).await?;
            let read = |bytes: &[u8]| request.read_reply(&self.codec.unseal(Payload::Ipmi, bytes)?);
            if let Some(reply) = self.link.receive(wait, read).await {
                return Ok(reply);
            }
        }
        Err(Error::Unreachable { address: self.address() })
    }

    pub(crate) fn next_request<'a>(&mut self, message: &'a Message) -> Request<'a> {
        self.request_number = self.request_number.wrapping_add(1);
        Request { message, number: self.request_number }
    }

    pub(crate) fn seal(&mut self, request: &Request) -> Vec<u8> {
        self.codec.seal(Payload::Ipmi, &request.write(), suite::random())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.closed {
            let close = CloseSession(self.codec.ids.theirs).into();
            let request = self.next_request(&close);
            let datagram = self.seal(&request);
            self.link.send_best_effort(&datagram);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("address", &self.address())
            .field("suite", &self.suite())
            .finish_non_exhaustive()
    }
}
