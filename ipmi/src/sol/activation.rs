//! Getting the console: from whom, at what privilege, and on which port.

use super::commands::{Activate, Activated, Deactivate, GetHolder};
use super::{Console, Trouble};
use crate::{Error, Session};

// Completion codes of Activate Payload (table 24-2), and general ones (table 5-2).
const ALREADY_ACTIVE: u8 = 0x80;
const DISABLED: u8 = 0x81;
const LIMIT_REACHED: u8 = 0x82;
const NO_ENCRYPTION: u8 = 0x83;
const NO_SUCH_COMMAND: u8 = 0xc1;
const NO_SUCH_PAYLOAD: u8 = 0xcc;
const TOO_LITTLE_PRIVILEGE: u8 = 0xd4;

/// Whom to take the console from, if it is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evict {
    Nobody,
    /// The one with this [`Console::session_id`].
    Session(u32),
    Anyone,
}

impl Console {
    /// Turns a session into the machine's console.
    pub async fn open(mut session: Session, evict: Evict) -> Result<Self, Trouble> {
        let address = session.address();
        let mut activated = activate(&mut session, evict).await;
        // A BMC may keep the console for Administrators, and OpenBMC lets only them evict a user.
        if let Err(Trouble::Privilege(_)) = activated {
            session = session.into_administrator().await.map_err(|error| match error {
                Error::Privilege { .. } => Trouble::Privilege(address),
                other => other.into(),
            })?;
            activated = activate(&mut session, evict).await;
        }
        let Activated { largest_payload, port } = match activated {
            Ok(activated) => activated,
            Err(trouble) => {
                session.close().await;
                return Err(trouble);
            }
        };

        // 24.1 has us log in again if the BMC names another port. But the one named is wrong behind
        // a port forwarder, and on boards that swap its bytes or make it up (FreeIPMI's
        // `ignoresolport`). So we move only if the console does not answer where we are.
        let mut console = Self::new(session, largest_payload);
        let is_here = [0, address.port(), address.port().swap_bytes()].contains(&port);
        if is_here || console.answers().await? {
            return Ok(console);
        }
        let session = console.deactivate().await;
        let privilege = session.privilege;
        let mut session = session.log_in_again(port, privilege).await?;
        let activated = activate(&mut session, evict).await?;
        Ok(Self::new(session, activated.largest_payload))
    }

    async fn answers(&mut self) -> Result<bool, Trouble> {
        while self.stream.is_greeting() && !self.stream.is_answered() {
            self.step().await?;
        }
        Ok(self.stream.is_answered())
    }
}

async fn activate(session: &mut Session, evict: Evict) -> Result<Activated, Trouble> {
    match session.call(Activate).await.map_err(explain) {
        Err(Trouble::InUse(_)) if may_evict(session, evict).await => {}
        activated => return activated,
    }
    match session.call(Deactivate).await {
        // The same code says here that it is inactive already.
        Ok(()) | Err(Error::Refused { code: ALREADY_ACTIVE, .. }) => {}
        Err(error) => return Err(explain(error)),
    }
    session.call(Activate).await.map_err(explain)
}

async fn may_evict(session: &mut Session, evict: Evict) -> bool {
    // This very session is the holder if a reply was lost and the command repeated.
    let ours = session.codec.ids.theirs;
    let is_ours = |holder| holder == ours || evict == Evict::Session(holder);
    evict == Evict::Anyone || session.call(GetHolder).await.is_ok_and(is_ours)
}

fn explain(error: Error) -> Trouble {
    let Error::Refused { address, code, .. } = error else { return error.into() };
    match code {
        ALREADY_ACTIVE | LIMIT_REACHED => Trouble::InUse(address),
        DISABLED => Trouble::Disabled(address),
        NO_ENCRYPTION | NO_SUCH_COMMAND | NO_SUCH_PAYLOAD => Trouble::Unsupported(address),
        TOO_LITTLE_PRIVILEGE => Trouble::Privilege(address),
        _ => error.into(),
    }
}
