//! A role's certificates. The key is made here and stays here.
//!
//! Once it is signed, a certificate is three files like any other of the role's, so it is healed,
//! rolled back and removed as they are, and its renewal restarts the units that watch them.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Digest, hash,
    revision::{Bytes, Certificate, Form, Node, Sign, Signed, Source, routes},
};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use serde::{Deserialize, Serialize};

use super::ledger::Shelf;
use crate::{client::Client, state::State};

#[derive(Serialize, Deserialize)]
pub(super) struct Issued {
    key: String,
    signed: Signed,
    at: Timestamp,
}

pub(super) fn name(role: &str, wanted: &Certificate) -> Digest {
    hash::of_json(&(role, &wanted.name, &wanted.subject))
}

/// What the node has of it, if anything, and why that is not fresh, if it is not.
pub(super) async fn obtain(
    state: &State,
    client: &Client,
    role: &str,
    wanted: &Certificate,
) -> (Option<Issued>, Result<()>) {
    let file = Shelf::Certificates.file(name(role, wanted));
    let old: Option<Issued> = state.read_json(&file).ok().flatten();
    // It is also due if the clock was far ahead when it was signed.
    let is_fresh = |old: &Issued| {
        let fresh = SignedDuration::from_hours(-24)..renewal_age(wanted.subject.days, &old.key);
        fresh.contains(&Timestamp::now().duration_since(old.at))
    };
    if old.as_ref().is_some_and(is_fresh) {
        return (old, Ok(()));
    }
    let renewed = async {
        // The key is kept, so that a service never reads a certificate beside the wrong one.
        let key = match &old {
            Some(old) => KeyPair::from_pem(&old.key)?,
            None => KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?,
        };
        let csr = CertificateParams::default().serialize_request(&key)?.pem()?;
        let signed =
            client.call_once(routes::SIGN, &Sign { subject: wanted.subject.clone(), csr }).await?;
        let issued = Issued { key: key.serialize_pem(), signed, at: Timestamp::now() };
        state.write_json(&file, &issued).map(|()| issued)
    };
    match renewed.await {
        Ok(issued) => (Some(issued), Ok(())),
        Err(error) => (old, Err(error)),
    }
}

/// From a half to two thirds of its life, as the key happens to say. A cluster's certificates are
/// all signed together, and its members must not all restart together.
fn renewal_age(days: u16, key: &str) -> SignedDuration {
    let [high, low, ..] = hash::of_json(&key).0;
    let day = SignedDuration::from_hours(12)
        + SignedDuration::from_hours(4) * i32::from(u16::from_be_bytes([high, low])) / 65_536;
    day * i32::from(days)
}

pub(super) fn paths(wanted: &Certificate) -> impl Iterator<Item = &String> {
    [&wanted.key, &wanted.certificate].into_iter().chain(&wanted.ca_certificate)
}

pub(super) fn nodes(wanted: &Certificate, issued: Issued) -> impl Iterator<Item = Node> {
    let Issued { key, signed: Signed { certificate, ca_certificate }, .. } = issued;
    let ca_certificate = wanted.trusted.clone().unwrap_or(ca_certificate);
    let key_mode = if wanted.group.is_some() { 0o640 } else { 0o600 };
    let files = [(key, key_mode), (certificate, 0o644), (ca_certificate, 0o644)];
    paths(wanted).zip(files).map(|(path, (text, mode))| Node {
        path: path.clone(),
        form: Form::File(vec![Source::Inline(Bytes(text.into()))]),
        mode: Some(mode),
        user: wanted.user.clone(),
        group: wanted.group.clone(),
        // A diff of base64 tells nobody anything.
        secret: true,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn certificates_of_one_age_are_renewed_on_different_days() {
        let days = (0..200).map(|key| renewal_age(90, &key.to_string()).as_hours() / 24);
        assert_eq!(BTreeSet::from_iter(days), BTreeSet::from_iter(45..60));
    }
}
