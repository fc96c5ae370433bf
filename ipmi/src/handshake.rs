//! Logging in: which suite to try, what to retry, and when to stop.

use std::net::SocketAddr;

use ipmi_rs::app::auth::{GetChannelAuthenticationCapabilities as GetCapabilities, PrivilegeLevel};
use ipmi_rs::connection::{Channel, IpmiCommand};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::sleep;

use crate::commands::SetSessionPrivilege;
use crate::link::Link;
use crate::message::Request;
use crate::packet::{self, SessionIds};
use crate::rakp::{self, Agreement, Challenge, Refusal};
use crate::{CipherSuite, Error, Session, Timing, suite};

/// Enough for power and boot options (appendix G). Every Administrator account may ask for it
/// too, whereas asking an Operator account for more would count as a failed login.
const PRIVILEGE: PrivilegeLevel = PrivilegeLevel::Operator;

/// A BMC and an account on it.
#[derive(Clone, Debug)]
pub struct Login {
    pub address: SocketAddr,
    /// An account with Operator or Administrator privilege.
    pub username: String,
    pub password: SecretString,
    /// The suite to try first; 17 if none is given. The other is tried next.
    pub suite: Option<CipherSuite>,
}

impl Session {
    /// Logs in at Operator privilege.
    ///
    /// A wrong password or user name ends this at once, so it costs the account one failure.
    pub async fn open(login: &Login, timing: Timing) -> Result<Session, Error> {
        login.check_lengths()?;
        let claims_rmcp_plus = probe(login.address, timing).await?;

        // Get Channel Cipher Suites is no guide: some BMCs ignore it, and others list a suite
        // that they then refuse. Asking for a session is as quick, and conclusive.
        let suites = match login.suite {
            Some(CipherSuite::Three) => [CipherSuite::Three, CipherSuite::Seventeen],
            _ => [CipherSuite::Seventeen, CipherSuite::Three],
        };
        let mut error = Error::NoCipherSuite { address: login.address };
        for suite in suites {
            match (Handshake { login, suite, privilege: PRIVILEGE, timing }).run().await {
                Ok(session) => return Ok(session),
                Err(Error::NoCipherSuite { .. }) => {}
                Err(Error::LoginStalled { .. }) if !claims_rmcp_plus => {}
                // Another suite cannot mend these, and might add a failure to the account.
                Err(
                    last @ (Error::WrongPassword { .. }
                    | Error::UnknownUser { .. }
                    | Error::Busy { .. }
                    | Error::Network { .. }),
                ) => return Err(last),
                // A doubt outranks a no: the suite that stalled may be the one that works.
                Err(_) if error.is_transient() => {}
                // Even a lack of privilege is worth the next suite, as each has its own limit.
                Err(other) => error = other,
            }
        }
        Err(error)
    }

    /// Trades the session for one at Administrator privilege. It is for what the BMC has just
    /// refused an Operator: an account that is no more than that gets [`Error::Privilege`].
    pub(crate) async fn into_administrator(self) -> Result<Session, Error> {
        let port = self.address().port();
        self.log_in_again(port, PrivilegeLevel::Administrator).await
    }

    /// Closes the session, and opens another with the same account and suite.
    pub(crate) async fn log_in_again(
        self,
        port: u16,
        privilege: PrivilegeLevel,
    ) -> Result<Session, Error> {
        let (mut login, suite, timing) = (self.login.clone(), self.suite(), self.timing);
        self.close().await;
        login.address.set_port(port);
        Handshake { login: &login, suite, privilege, timing }.run().await
    }
}

impl Login {
    fn check_lengths(&self) -> Result<(), Error> {
        let password = self.password.expose_secret();
        for (field, value, limit) in
            [("user name", &*self.username, 16), ("password", password, 20)]
        {
            if value.len() > limit {
                return Err(Error::TooLong { address: self.address, field, limit });
            }
        }
        Ok(())
    }

    fn error(&self, refusal: Refusal) -> Error {
        let (address, username) = (self.address, self.username.clone());
        match refusal {
            Refusal::NoSlot => Error::Busy { address },
            Refusal::SlotLost => Error::LoginStalled { address },
            Refusal::Suite => Error::NoCipherSuite { address },
            Refusal::Privilege => Error::Privilege { address, username },
            Refusal::UnknownUser => Error::UnknownUser { address, username },
            Refusal::WrongPassword => Error::WrongPassword { address, username },
            Refusal::OtherKeys => Error::BmcKey { address },
            Refusal::Status(status) => Error::LoginRefused { address, status },
        }
    }
}

/// Finds out whether a BMC is there, without taking a slot, and whether it claims IPMI 2.0.
///
/// The claim only chooses the words of an error: firmware misreports its capabilities often
/// enough for FreeIPMI to have a switch that ignores them.
async fn probe(address: SocketAddr, timing: Timing) -> Result<bool, Error> {
    let link = Link::connect(address).await?;
    let message = GetCapabilities::new(Channel::Current, PRIVILEGE).into();
    let request = Request { message: &message, number: 0 };
    for wait in timing.back_off(timing.give_up) {
        link.send(&packet::write_sessionless(&request.write())).await?;
        let read = |datagram: &[u8]| request.read_reply(packet::read_sessionless(datagram)?);
        if let Some(reply) = link.receive(wait, read).await {
            let capabilities = GetCapabilities::parse_success_response(&reply.data);
            return Ok(capabilities.is_ok_and(|claimed| claimed.ipmi2_connections_supported));
        }
    }
    Err(Error::Unreachable { address })
}

/// A login with one suite.
struct Handshake<'a> {
    login: &'a Login,
    suite: CipherSuite,
    privilege: PrivilegeLevel,
    timing: Timing,
}

impl Handshake<'_> {
    /// Waits briefly for a free slot, and starts over once if the key exchange breaks off.
    ///
    /// RAKP messages are never repeated, because BMCs disagree on what a repeat means: a recent
    /// ipmi_sim ignores it, while OpenBMC draws a new random number and voids its first answer.
    async fn run(&self) -> Result<Session, Error> {
        let mut pauses = self.timing.back_off(self.timing.brief());
        let mut started_over = false;
        loop {
            // A new socket each time, as not every answer says which attempt it belongs to.
            let link = Link::connect(self.login.address).await?;
            let mut asked = Vec::new();
            let error = match self.ask_for_slot(&link, &mut asked).await {
                Ok(slot) => match self.log_in(link, slot, &asked).await {
                    Ok(session) => return Ok(session),
                    Err(Error::LoginStalled { .. }) if !started_over => {
                        started_over = true;
                        continue;
                    }
                    Err(error) => error,
                },
                Err(error) => error,
            };
            match (&error, pauses.next()) {
                (Error::Busy { .. }, Some(pause)) => sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    /// Each Open Session may take a slot, so each gets an id of its own, noted in `asked`.
    async fn ask_for_slot(&self, link: &Link, asked: &mut Vec<u32>) -> Result<rakp::Slot, Error> {
        for wait in self.timing.back_off(self.timing.brief()) {
            let id = u32::from_le_bytes(suite::random()).max(1);
            asked.push(id);
            link.send(&rakp::open_session(self.suite, self.privilege, id)).await?;
            if let Some(answer) = link.receive(wait, |bytes| rakp::read_slot(bytes, asked)).await {
                return answer.map_err(|refusal| self.login.error(refusal));
            }
        }
        Err(self.stalled())
    }

    async fn log_in(
        &self,
        mut link: Link,
        slot: rakp::Slot,
        asked: &[u32],
    ) -> Result<Session, Error> {
        link.farewell = Some(rakp::abandon(slot.ids));
        if slot.algorithms != self.suite.algorithms() {
            return Err(self.login.error(Refusal::Suite));
        }
        let Agreement { codec, rakp3, confirmation } =
            self.challenge(&link, slot.ids, asked).await?;

        // RAKP 3 makes the session live, so from here on dropping it must close it.
        let mut session =
            Session::new(link, codec, self.login.clone(), self.privilege, self.timing);
        session.link.send(&rakp3).await?;
        let rakp4 = session.link.receive(self.timing.brief(), |b| confirmation.read_rakp4(b)).await;
        // Silence is no reason to stop: a signed reply to the next command proves as much.
        if let Some(Err(refusal)) = rakp4 {
            return Err(self.login.error(refusal));
        }

        let error = match session.call(SetSessionPrivilege(self.privilege)).await {
            Ok(()) => {
                session.link.farewell = None;
                return Ok(session);
            }
            Err(Error::Unreachable { .. }) => return Err(self.stalled()),
            Err(error) if error.is_transient() => error,
            Err(_) => self.login.error(Refusal::Privilege),
        };
        session.link.farewell = None;
        session.close().await;
        Err(error)
    }

    async fn challenge(
        &self,
        link: &Link,
        ids: SessionIds,
        asked: &[u32],
    ) -> Result<Agreement, Error> {
        let challenge = Challenge {
            suite: self.suite,
            privilege: self.privilege,
            ids,
            username: self.login.username.as_bytes(),
            password: self.login.password.expose_secret().as_bytes(),
            random: suite::random(),
        };
        link.send(&challenge.rakp1()).await?;
        let read = |datagram: &[u8]| {
            // A slow BMC grants every Open Session that we sent while waiting for the first.
            if let Ok(Ok(spare)) = rakp::read_slot(datagram, asked)
                && spare.ids.theirs != ids.theirs
            {
                link.send_best_effort(&rakp::abandon(spare.ids));
            }
            challenge.read_rakp2(datagram)
        };
        let answer = link.receive(self.timing.brief(), read).await.ok_or_else(|| self.stalled())?;
        answer.map_err(|refusal| self.login.error(refusal))
    }

    fn stalled(&self) -> Error {
        Error::LoginStalled { address: self.login.address }
    }
}
