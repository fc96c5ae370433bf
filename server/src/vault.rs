//! `secret.key`, and the random tokens that secrets are made of.

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{Digest, hash::sha256, revision::Part};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce},
    hkdf, hmac,
    rand::{SecureRandom, SystemRandom},
};
use secrecy::{ExposeSecret, SecretString};

/// What a sealed value is for. One sealed for one purpose does not open for another.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    CaKey,
    BmcPassword,
    RoleCaKey,
    RoleSecret,
    RolePart,
    SharedKey,
    GitLogin,
    OidcJourney,
    OidcSecret,
    Upload,
    WebhookSecret,
    WebhookUrl,
}

impl Purpose {
    fn label(self) -> Aad<&'static str> {
        Aad::from(match self {
            Self::CaKey => "ca key",
            Self::BmcPassword => "bmc password",
            Self::RoleCaKey => "role ca key",
            Self::RoleSecret => "role secret",
            Self::RolePart => "role part",
            Self::SharedKey => "shared key",
            Self::GitLogin => "git login",
            Self::OidcJourney => "oidc journey",
            Self::OidcSecret => "oidc secret",
            Self::Upload => "upload",
            Self::WebhookSecret => "webhook secret",
            Self::WebhookUrl => "webhook url",
        })
    }
}

pub(crate) struct Vault {
    sealing: LessSafeKey,
    deriving: hmac::Key,
}

impl Vault {
    /// None unless `key` is 64 hex digits, as [`random_token`] gives.
    pub(crate) fn new(key: &str) -> Option<Self> {
        let key = hex::decode(key).ok().filter(|key| key.len() == 32)?;
        let key = hkdf::Salt::new(hkdf::HKDF_SHA256, b"lariat").extract(&key);
        Some(Self {
            sealing: LessSafeKey::new(key.expand(&[b"seal"], &CHACHA20_POLY1305).ok()?.into()),
            deriving: key.expand(&[b"derive"], hmac::HMAC_SHA256).ok()?.into(),
        })
    }

    /// Base64 of a random nonce, then the ChaCha20-Poly1305 ciphertext.
    pub(crate) fn seal(&self, purpose: Purpose, secret: &SecretString) -> String {
        self.seal_bytes(purpose, secret.expose_secret().as_bytes())
    }

    pub(crate) fn seal_bytes(&self, purpose: Purpose, secret: &[u8]) -> String {
        let nonce = random::<NONCE_LEN>();
        let mut data = secret.to_vec();
        self.sealing
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                purpose.label(),
                &mut data,
            )
            .expect("only a secret of 256 GiB is too long to seal");
        BASE64_STANDARD.encode([&nonce[..], &data].concat())
    }

    pub(crate) fn open_part(&self, sealed: Option<&str>) -> crate::Result<Part> {
        let text = sealed.and_then(|sealed| self.open(Purpose::RolePart, sealed));
        let part = text.and_then(|text| serde_json::from_str(text.expose_secret()).ok());
        part.ok_or_else(|| crate::Error::Unavailable("a stored role cannot be read".into()))
    }

    /// None if another key sealed it.
    pub(crate) fn open(&self, purpose: Purpose, sealed: &str) -> Option<SecretString> {
        Some(std::str::from_utf8(&self.open_bytes(purpose, sealed)?).ok()?.into())
    }

    pub(crate) fn open_bytes(&self, purpose: Purpose, sealed: &str) -> Option<Vec<u8>> {
        let mut sealed = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, data) = sealed.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        Some(self.sealing.open_in_place(nonce, purpose.label(), data).ok()?.to_vec())
    }

    /// A token that can be made again from `seed`, but not from the database alone.
    pub(crate) fn derive(&self, seed: &str) -> String {
        hex::encode(hmac::sign(&self.deriving, seed.as_bytes()))
    }

    /// Names text that may hold a secret, and is no help in guessing that.
    pub(crate) fn fingerprint(&self, text: &str) -> Digest {
        sha256(self.derive(&format!("fingerprint {}", sha256(text))))
    }
}

/// 256 random bits in hex. They cannot be guessed, so a plain hash is enough to store.
pub(crate) fn random_token() -> String {
    hex::encode(random::<32>())
}

/// About 80 bits that vendors' rules accept: 15 characters, as a field of 16 bytes may need a NUL;
/// of four kinds, a letter first; and no two neighbours alike or in sequence, which Huawei's and
/// Lenovo's firmware refuse. None needs quoting in a shell.
pub(crate) fn random_bmc_password() -> SecretString {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let kinds = [
        u8::is_ascii_uppercase,
        u8::is_ascii_lowercase,
        u8::is_ascii_digit,
        u8::is_ascii_punctuation,
    ];
    loop {
        let password = random::<15>().map(|byte| ALPHABET[usize::from(byte % 64)]);
        let folded = password.map(|byte| byte.to_ascii_lowercase());
        if password[0].is_ascii_alphabetic()
            && kinds.iter().all(|kind| password.iter().any(kind))
            && folded.array_windows().all(|[a, b]| a.abs_diff(*b) > 1)
        {
            return password.into_iter().map(char::from).collect::<String>().into();
        }
    }
}

/// Letters and digits, which no file format or URL needs escaped.
pub(crate) fn random_word(length: usize) -> SecretString {
    let bytes = std::iter::repeat_with(random::<64>).flatten();
    bytes.filter(u8::is_ascii_alphanumeric).take(length).map(char::from).collect::<String>().into()
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel gives random numbers");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_secret_opens_only_with_its_key_and_purpose() {
        let [vault, other] = [(); 2].map(|()| Vault::new(&random_token()).unwrap());
        let sealed = vault.seal(Purpose::BmcPassword, &"hunter2".into());
        assert_eq!(vault.open(Purpose::BmcPassword, &sealed).unwrap().expose_secret(), "hunter2");
        assert!(vault.open(Purpose::CaKey, &sealed).is_none());
        assert!(other.open(Purpose::BmcPassword, &sealed).is_none());
    }
}
