//! The BMC's side of RMCP+. It shares no code with the crate, and ipmitool vouches for it.

use std::time::Instant;

use aes::Aes128;
use cbc::cipher::{BlockDecryptMut, BlockEncryptMut, KeyIvInit, block_padding::NoPadding};
use ring::hmac;

pub(super) const GUID: [u8; 16] = *b"a fake BMC's id.";
/// The kinds of payload in a session, encrypted and signed.
pub(super) const IPMI: u8 = 0xc0;
pub(super) const SOL: u8 = 0xc1;
const RANDOM: [u8; 16] = *b"not very random.";

/// One session, from Open Session on.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) sha256: bool,
    pub(super) id: Vec<u8>,
    pub(super) client_id: Vec<u8>,
    pub(super) privilege: u8,
    pub(super) heard: Option<Instant>,
    client_random: Vec<u8>,
    /// Role, length of the name, and name.
    account: Vec<u8>,
    sik: Vec<u8>,
    sequence: u32,
}

impl Slot {
    pub(super) fn new(id: u32, client_id: &[u8], sha256: bool) -> Self {
        let (id, client_id) = (id.to_le_bytes().to_vec(), client_id.to_vec());
        Self { sha256, id, client_id, privilege: 2, heard: Some(Instant::now()), ..Self::default() }
    }

    fn hmac(&self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        let hash =
            if self.sha256 { hmac::HMAC_SHA256 } else { hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY };
        hmac::sign(&hmac::Key::new(hash, key), &parts.concat()).as_ref().to_vec()
    }

    fn short(&self) -> usize {
        if self.sha256 { 16 } else { 12 }
    }

    fn key(&self, n: u8) -> Vec<u8> {
        self.hmac(&self.sik, &[&[n; 20]])
    }

    pub(super) fn rakp2(&mut self, rakp1: &[u8], password: &str) -> Vec<u8> {
        self.client_random = rakp1[8..24].to_vec();
        self.account = [&[rakp1[24]], &rakp1[27..]].concat();
        let Self { id, client_id, client_random, account, .. } = &*self;
        let proof = self
            .hmac(password.as_bytes(), &[client_id, id, client_random, &RANDOM, &GUID, account]);
        [&[rakp1[0], 0, 0, 0][..], client_id, &RANDOM, &GUID, &proof].concat()
    }

    /// `None` if the client gave up or does not know the password.
    pub(super) fn rakp4(
        &mut self,
        rakp3: &[u8],
        password: &str,
        kg: Option<&str>,
    ) -> Option<Vec<u8>> {
        let proof = self.hmac(password.as_bytes(), &[&RANDOM, &self.client_id, &self.account]);
        if rakp3[1] != 0 || rakp3[8..] != proof {
            return None;
        }
        let kg = kg.unwrap_or(password).as_bytes();
        self.sik = self.hmac(kg, &[&self.client_random, &RANDOM, &self.account]);
        let check = self.hmac(&self.sik, &[&self.client_random, &self.id, &GUID]);
        Some([&[rakp3[0], 0, 0, 0][..], &self.client_id, &check[..self.short()]].concat())
    }

    pub(super) fn unseal(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let (signed, signature) = datagram[4..].split_at(datagram.len() - 4 - self.short());
        if signed.len() % 4 != 0 || !self.hmac(&self.key(1), &[signed]).starts_with(signature) {
            return None;
        }
        let (iv, blocks) = payload(datagram).split_at(16);
        let mut plain = blocks.to_vec();
        let aes = cbc::Decryptor::<Aes128>::new_from_slices(&self.key(2)[..16], iv).unwrap();
        aes.decrypt_padded_mut::<NoPadding>(&mut plain).unwrap();
        let count = plain.pop()?;
        plain.strip_suffix(&Vec::from_iter(1..=count)[..]).map(Vec::from)
    }

    pub(super) fn seal(&mut self, kind: u8, mut message: Vec<u8>) -> Vec<u8> {
        let count = 15 - message.len() as u8 % 16;
        message.extend((1..=count).chain([count]));
        let len = message.len();
        let aes = cbc::Encryptor::<Aes128>::new_from_slices(&self.key(2)[..16], &RANDOM).unwrap();
        let encrypted = aes.encrypt_padded_mut::<NoPadding>(&mut message, len).unwrap();
        self.sequence += 1;
        let mut out =
            frame(kind, &self.client_id, self.sequence, &[&RANDOM[..], encrypted].concat());
        out.extend([0xff, 0xff, 2, 7]);
        let signature = self.hmac(&self.key(1), &[&out[4..]]);
        [&out, &signature[..self.short()]].concat()
    }
}

pub(super) fn payload(datagram: &[u8]) -> &[u8] {
    &datagram[16..][..datagram[14].into()]
}

pub(super) fn frame(kind: u8, session: &[u8], sequence: u32, payload: &[u8]) -> Vec<u8> {
    let len = [payload.len() as u8, 0];
    [&[6, 0, 0xff, 7, 6, kind], session, &sequence.to_le_bytes(), &len, payload].concat()
}

/// The IPMI message that answers `request` with a completion code and data.
pub(super) fn reply(request: &[u8], answer: &[u8]) -> Vec<u8> {
    let summed = |bytes: Vec<u8>| {
        let sum = bytes.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
        [bytes, vec![sum.wrapping_neg()]].concat()
    };
    [summed(vec![0x81, request[1] | 4]), summed([&[0x20], &request[4..6], answer].concat())]
        .concat()
}
