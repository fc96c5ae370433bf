//! The two cipher suites, and the primitives behind them.

use aes::Aes128;
use cbc::cipher::{BlockDecryptMut, BlockEncryptMut, KeyIvInit, block_padding::NoPadding};
use ring::{hmac, rand};
use subtle::ConstantTimeEq;

/// The algorithms of a session (table 22-20). Both suites encrypt with AES-128-CBC.
///
/// The others are left out on purpose: they lack encryption, rest on MD5, or, as suite 0 does,
/// accept any password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CipherSuite {
    /// HMAC-SHA1, which older BMCs are limited to.
    Three,
    /// HMAC-SHA256, which OpenBMC insists on.
    Seventeen,
}

impl CipherSuite {
    /// The suite's number, as given to `ipmitool -C`.
    pub fn id(self) -> u8 {
        match self {
            Self::Three => 3,
            Self::Seventeen => 17,
        }
    }

    /// The suite with this number, if it is one of the two.
    pub fn from_id(id: u8) -> Option<Self> {
        [Self::Three, Self::Seventeen].into_iter().find(|suite| suite.id() == id)
    }

    /// The numbers of the authentication, integrity and confidentiality algorithms (13.28).
    pub(crate) fn algorithms(self) -> [u8; 3] {
        match self {
            Self::Three => [1, 1, 1],
            Self::Seventeen => [3, 4, 1],
        }
    }

    /// How much of an HMAC signs a packet or RAKP 4.
    pub(crate) fn signature_len(self) -> usize {
        match self {
            Self::Three => 12,
            Self::Seventeen => 16,
        }
    }

    /// The HMAC of `parts`, one after another.
    pub(crate) fn hmac(self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        let algorithm = match self {
            Self::Three => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Self::Seventeen => hmac::HMAC_SHA256,
        };
        hmac::sign(&hmac::Key::new(algorithm, key), &parts.concat()).as_ref().to_vec()
    }

    /// The HMAC of `parts`, cut to [`Self::signature_len`].
    pub(crate) fn sign(self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        let mut signature = self.hmac(key, parts);
        signature.truncate(self.signature_len());
        signature
    }
}

/// Compares two codes in constant time.
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    rand::generate(&rand::SystemRandom::new()).expect("the kernel gives random numbers").expose()
}

/// The IV, then `plain` encrypted with its padding: 1, 2, … n, and n again (13.29).
pub(crate) fn encrypt(key: &[u8; 16], iv: [u8; 16], plain: &[u8]) -> Vec<u8> {
    let padding = 15 - (plain.len() % 16) as u8;
    let mut out = [&iv, plain].concat();
    out.extend((1..=padding).chain([padding]));
    let mut cipher = cbc::Encryptor::<Aes128>::new(key.into(), &iv.into());
    for block in out[16..].chunks_exact_mut(16) {
        cipher.encrypt_block_mut(block.into());
    }
    out
}

pub(crate) fn decrypt(key: &[u8; 16], payload: &[u8]) -> Option<Vec<u8>> {
    let (iv, blocks) = payload.split_first_chunk::<16>()?;
    let mut plain = blocks.to_vec();
    let cipher = cbc::Decryptor::<Aes128>::new(key.into(), iv.into());
    cipher.decrypt_padded_mut::<NoPadding>(&mut plain).ok()?;
    let padding = plain.pop()?;
    plain.truncate(plain.len().checked_sub(padding.into())?);
    Some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_suites_3_and_17_exist() {
        let ids: Vec<_> = (0..=255).filter_map(CipherSuite::from_id).map(CipherSuite::id).collect();
        assert_eq!(ids, [3, 17]);
    }
}
