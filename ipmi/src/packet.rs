//! RMCP+ datagrams (13.6): framing, signatures, encryption and sequence numbers.

use crate::suite::{self, CipherSuite};

/// RMCP version 1.0, no acknowledgement wanted, class IPMI.
const RMCP: [u8; 4] = [0x06, 0x00, 0xff, 0x07];
const RMCP_PLUS: u8 = 0x06;
const ENCRYPTED_AND_SIGNED: u8 = 0xc0;
const NEXT_HEADER: u8 = 0x07;

/// What a datagram carries (table 13-16).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    Ipmi = 0x00,
    Sol = 0x01,
    OpenSessionRequest = 0x10,
    OpenSessionResponse = 0x11,
    Rakp1 = 0x12,
    Rakp2 = 0x13,
    Rakp3 = 0x14,
    Rakp4 = 0x15,
}

/// Why a datagram was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dropped {
    Malformed,
    OtherPayload,
    OtherSession,
    OtherRequest,
    BadSignature,
    Replayed,
}

/// Takes fields off the front of bytes that nobody has vouched for.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8], Dropped> {
        self.0.split_off(..len).ok_or(Dropped::Malformed)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Dropped> {
        self.bytes(N)?.try_into().map_err(|_| Dropped::Malformed)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Dropped> {
        self.array().map(u32::from_le_bytes)
    }
}

struct Frame<'a> {
    kind: u8,
    session: u32,
    sequence: u32,
    payload: &'a [u8],
}

impl<'a> Frame<'a> {
    fn write(&self) -> Vec<u8> {
        let mut out = RMCP.to_vec();
        out.extend([RMCP_PLUS, self.kind]);
        out.extend(self.session.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend((self.payload.len() as u16).to_le_bytes());
        out.extend(self.payload);
        out
    }

    fn read(datagram: &'a [u8], expected: u8) -> Result<Self, Dropped> {
        let mut reader = Reader(datagram);
        let [0x06, _, _, 0x07, RMCP_PLUS, kind] = reader.array()? else {
            return Err(Dropped::Malformed);
        };
        if kind != expected {
            return Err(Dropped::OtherPayload);
        }
        let (session, sequence) = (reader.u32()?, reader.u32()?);
        let len = u16::from_le_bytes(reader.array()?);
        Ok(Self { kind, session, sequence, payload: reader.bytes(len.into())? })
    }
}

/// A datagram of the handshake, which has no keys yet.
pub(crate) fn write_clear(kind: Payload, payload: &[u8]) -> Vec<u8> {
    Frame { kind: kind as u8, session: 0, sequence: 0, payload }.write()
}

pub(crate) fn read_clear(kind: Payload, datagram: &[u8]) -> Result<&[u8], Dropped> {
    Ok(Frame::read(datagram, kind as u8)?.payload)
}

/// A message outside any session, framed as in IPMI 1.5 so that a BMC of any age answers (13.14).
pub(crate) fn write_sessionless(message: &[u8]) -> Vec<u8> {
    [&RMCP[..], &[0; 9], &[message.len() as u8], message].concat()
}

pub(crate) fn read_sessionless(datagram: &[u8]) -> Result<&[u8], Dropped> {
    let mut reader = Reader(datagram);
    match reader.array::<14>()? {
        [0x06, _, _, 0x07, 0x00, .., len] => reader.bytes(len.into()),
        _ => read_clear(Payload::Ipmi, datagram),
    }
}

/// Each end picks the id under which it receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SessionIds {
    pub(crate) ours: u32,
    pub(crate) theirs: u32,
}

/// The keys and counters of an established session.
pub(crate) struct Codec {
    pub(crate) suite: CipherSuite,
    pub(crate) ids: SessionIds,
    signing_key: Vec<u8>,
    aes_key: [u8; 16],
    sent: u32,
    received: Option<u32>,
}

impl Codec {
    /// Derives the keys from the session integrity key (13.32).
    pub(crate) fn new(suite: CipherSuite, ids: SessionIds, sik: &[u8]) -> Self {
        // The constants stay 20 bytes long under SHA-256.
        let [k1, k2] = [1, 2].map(|n| suite.hmac(sik, &[&[n; 20]]));
        let aes_key = std::array::from_fn(|i| k2[i]);
        Self { suite, ids, signing_key: k1, aes_key, sent: 0, received: None }
    }

    /// Encrypts and signs `payload` under the next sequence number.
    pub(crate) fn seal(&mut self, kind: Payload, payload: &[u8], iv: [u8; 16]) -> Vec<u8> {
        // Zero is for packets outside a session.
        self.sent = self.sent.checked_add(1).unwrap_or(1);
        let frame = Frame {
            kind: kind as u8 | ENCRYPTED_AND_SIGNED,
            session: self.ids.theirs,
            sequence: self.sent,
            payload: &suite::encrypt(&self.aes_key, iv, payload),
        };
        let mut out = frame.write();
        // What is signed must be a multiple of four bytes long. After whole AES blocks, that
        // always takes two bytes of padding, then their count.
        out.extend([0xff, 0xff, 2, NEXT_HEADER]);
        out.extend(self.suite.sign(&self.signing_key, &[&out[RMCP.len()..]]));
        out
    }

    /// The payload, if the datagram is the BMC's, intact, and newer than any before it.
    pub(crate) fn unseal(&mut self, kind: Payload, datagram: &[u8]) -> Result<Vec<u8>, Dropped> {
        let (signed, signature) =
            datagram.split_at(datagram.len().saturating_sub(self.suite.signature_len()));
        let frame = Frame::read(signed, kind as u8 | ENCRYPTED_AND_SIGNED)?;
        if frame.session != self.ids.ours {
            return Err(Dropped::OtherSession);
        }
        if !suite::same(signature, &self.suite.sign(&self.signing_key, &[&signed[RMCP.len()..]])) {
            return Err(Dropped::BadSignature);
        }
        // 6.12.13 allows a window of late packets. With one request in flight, an overtaken
        // reply is of no use, and console text is sent again, so we keep none.
        if self.received.is_some_and(|last| frame.sequence.wrapping_sub(last).cast_signed() <= 0) {
            return Err(Dropped::Replayed);
        }
        self.received = Some(frame.sequence);
        suite::decrypt(&self.aes_key, frame.payload).ok_or(Dropped::Malformed)
    }
}

#[cfg(test)]
mod tests;
