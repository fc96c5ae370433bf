//! The messages of a login (13.17 to 13.23) and the proofs in them (13.31).
//!
//! ```text
//! Open Session  ->  the BMC sets a slot aside, for one cipher suite
//! RAKP 1, 2     ->  random numbers cross, and the BMC proves that it knows the password
//! RAKP 3, 4     ->  we prove the same, and the BMC that it derived the same keys
//! ```

use ipmi_rs::app::auth::PrivilegeLevel;

use crate::packet::{self, Codec, Dropped, Payload, Reader, SessionIds};
use crate::suite::{self, CipherSuite};

/// Without this bit, the account's privilege must be exactly the one that we ask for.
const NAME_ONLY_LOOKUP: u8 = 0x10;

/// Why a login stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoSlot,
    /// The BMC no longer knows the slot that it gave us.
    SlotLost,
    Suite,
    Privilege,
    UnknownUser,
    WrongPassword,
    /// The password is right, yet the BMC derived other keys.
    OtherKeys,
    Status(u8),
}

impl Refusal {
    /// Table 13-15.
    fn from_status(status: u8) -> Self {
        match status {
            0x01 | 0x0b => Self::NoSlot,
            0x02 | 0x08 => Self::SlotLost,
            0x04..=0x07 | 0x10 | 0x11 => Self::Suite,
            0x09 | 0x0a => Self::Privilege,
            0x0c | 0x0d => Self::UnknownUser,
            0x0f => Self::WrongPassword,
            _ => Self::Status(status),
        }
    }
}

/// A datagram is either not the awaited answer, or a yes or a no.
pub(crate) type Answer<T> = Result<Result<T, Refusal>, Dropped>;

/// Reads the eight bytes that all three answers start with, and has `rest` read a yes.
fn read_answer<T>(
    kind: Payload,
    datagram: &[u8],
    ours: &[u32],
    rest: impl FnOnce(u32, Reader) -> Answer<T>,
) -> Answer<T> {
    let mut reader = Reader(packet::read_clear(kind, datagram)?);
    let [_tag, status] = reader.array()?;
    let id = reader.bytes(2).and_then(|_| reader.u32());
    match (status, id) {
        (0, Ok(id)) if ours.contains(&id) => rest(id, reader),
        (0, _) => Err(Dropped::OtherSession),
        (_, Ok(id)) if id != 0 && !ours.contains(&id) => Err(Dropped::OtherSession),
        // A no may name no session: ipmi_sim ends it after the status, and OpenBMC leaves
        // zeros in both the tag and the id.
        _ => Ok(Err(Refusal::from_status(status))),
    }
}

pub(crate) fn open_session(suite: CipherSuite, privilege: PrivilegeLevel, our_id: u32) -> Vec<u8> {
    // Zero would mean "the highest there is", which several firmwares get wrong (FreeIPMI's
    // `opensesspriv`), so the privilege is named here as well as in RAKP 1.
    let mut payload = vec![0, privilege.into(), 0, 0];
    payload.extend(our_id.to_le_bytes());
    for (position, algorithm) in (0..).zip(suite.algorithms()) {
        payload.extend([position, 0, 0, 8, algorithm, 0, 0, 0]);
    }
    packet::write_clear(Payload::OpenSessionRequest, &payload)
}

/// A session that the BMC has set aside, and the algorithms that it means to use there.
pub(crate) struct Slot {
    pub(crate) ids: SessionIds,
    pub(crate) algorithms: [u8; 3],
}

/// Reads the answer to an Open Session that was sent under any of the ids in `ours`.
pub(crate) fn read_slot(datagram: &[u8], ours: &[u32]) -> Answer<Slot> {
    read_answer(Payload::OpenSessionResponse, datagram, ours, |ours, mut reader| {
        let ids = SessionIds { ours, theirs: reader.u32()? };
        let records: [u8; 24] = reader.array()?;
        Ok(Ok(Slot { ids, algorithms: [4, 12, 20].map(|at| records[at] & 0x3f) }))
    })
}

/// Gives a slot back before the login is complete: RAKP 3 with an error in it (13.22).
pub(crate) fn abandon(ids: SessionIds) -> Vec<u8> {
    // "Insufficient resources" is the status that does not speak of a bad password.
    let payload = [[0, 0x01, 0, 0], ids.theirs.to_le_bytes()].concat();
    packet::write_clear(Payload::Rakp3, &payload)
}

/// Our half of the key exchange.
pub(crate) struct Challenge<'a> {
    pub(crate) suite: CipherSuite,
    pub(crate) privilege: PrivilegeLevel,
    pub(crate) ids: SessionIds,
    pub(crate) username: &'a [u8],
    pub(crate) password: &'a [u8],
    pub(crate) random: [u8; 16],
}

/// All that follows from a good RAKP 2.
pub(crate) struct Agreement {
    pub(crate) codec: Codec,
    pub(crate) rakp3: Vec<u8>,
    pub(crate) confirmation: Confirmation,
}

impl Challenge<'_> {
    fn role(&self) -> u8 {
        NAME_ONLY_LOOKUP | u8::from(self.privilege)
    }

    pub(crate) fn rakp1(&self) -> Vec<u8> {
        let account = [self.role(), 0, 0, self.username.len() as u8];
        let theirs = self.ids.theirs.to_le_bytes();
        let payload = [&[0; 4][..], &theirs, &self.random, &account, self.username].concat();
        packet::write_clear(Payload::Rakp1, &payload)
    }

    pub(crate) fn read_rakp2(&self, datagram: &[u8]) -> Answer<Agreement> {
        read_answer(Payload::Rakp2, datagram, &[self.ids.ours], |_, mut reader| {
            let (their_random, guid) = (reader.bytes(16)?, reader.bytes(16)?);
            Ok(self.agree(their_random, guid, reader.0))
        })
    }

    fn agree(&self, their_random: &[u8], guid: &[u8], proof: &[u8]) -> Result<Agreement, Refusal> {
        let Self { suite, ids, username, password, random, .. } = self;
        let (ours, theirs) = (ids.ours.to_le_bytes(), ids.theirs.to_le_bytes());
        let account = [&[self.role(), username.len() as u8], *username].concat();

        let expected =
            suite.hmac(password, &[&ours, &theirs, random, their_random, guid, &account]);
        // Some Supermicro firmware sends bytes too many (FreeIPMI's `supermicro20`). Too few
        // come from another hash than the one agreed on, and say nothing of the password.
        let proof = proof.get(..expected.len()).ok_or(Refusal::Suite)?;
        if !suite::same(proof, &expected) {
            return Err(Refusal::WrongPassword);
        }

        let our_proof = suite.hmac(password, &[their_random, &ours, &account]);
        let sik = suite.hmac(password, &[random, their_random, &account]);
        Ok(Agreement {
            codec: Codec::new(*suite, *ids, &sik),
            rakp3: packet::write_clear(
                Payload::Rakp3,
                &[&[0; 4][..], &theirs, &our_proof].concat(),
            ),
            confirmation: Confirmation {
                our_id: ids.ours,
                signature: suite.sign(&sik, &[random, &theirs, guid]),
            },
        })
    }
}

/// What the BMC must say in RAKP 4.
pub(crate) struct Confirmation {
    our_id: u32,
    signature: Vec<u8>,
}

impl Confirmation {
    pub(crate) fn read_rakp4(&self, datagram: &[u8]) -> Answer<()> {
        read_answer(Payload::Rakp4, datagram, &[self.our_id], |_, mut reader| {
            let agreed = suite::same(reader.bytes(self.signature.len())?, &self.signature);
            Ok(if agreed { Ok(()) } else { Err(Refusal::OtherKeys) })
        })
    }
}

#[cfg(test)]
mod tests;
