//! The server's own CA, which signs for the server, its agents and its clients, and the roles' CAs,
//! which the server trusts for nothing.

mod supplied;
mod tls;

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use lariat_model::{Digest, Name, hash::sha256, inventory::Usage, revision::Subject};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
    SanType,
};
use secrecy::{ExposeSecret, SecretString};
pub use supplied::CertificateFiles;
pub(crate) use supplied::Supplied;
pub use tls::install_crypto;
pub(crate) use tls::server_config;

use crate::{Error, store::HostId, vault};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const CA_DAYS: i32 = 30 * 365;
const AGENT_DAYS: i32 = 90;
/// Puppet's scripts do not renew.
pub(crate) const CLIENT_DAYS: i32 = 5 * 365;
const SERVER_DAYS: i32 = 365;

pub(crate) struct Ca {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
}

/// A key whose holder has asked for a certificate.
pub(crate) struct AgentKey(rcgen::PublicKey);

/// What a client proved in the TLS handshake.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ClientCertificate {
    pub(crate) key_hash: Digest,
    pub(crate) expires_at: Timestamp,
}

impl Ca {
    /// A new CA's certificate and key, in PEM.
    pub(crate) fn generate(
        name: &str,
        now: Timestamp,
    ) -> Result<(String, SecretString), rcgen::Error> {
        let key = new_key()?;
        // Browsers confuse two CAs of one name.
        let mut params =
            params(&format!("{name} CA {}", &vault::random_token()[..8]), now, CA_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok((params.self_signed(&key)?.pem(), key.serialize_pem().into()))
    }

    pub(crate) fn load(pem: String, key: &SecretString) -> Result<Self, rcgen::Error> {
        let issuer = Issuer::from_ca_cert_pem(&pem, KeyPair::from_pem(key.expose_secret())?)?;
        Ok(Self { issuer, pem })
    }

    pub(crate) fn pem(&self) -> &str {
        &self.pem
    }

    /// It is for clients only, so that no node can pose as the server to another.
    pub(crate) fn sign_agent(
        &self,
        key: &AgentKey,
        host: HostId,
        now: Timestamp,
    ) -> Result<String, rcgen::Error> {
        let params =
            leaf(&format!("host {host}"), ExtendedKeyUsagePurpose::ClientAuth, now, AGENT_DAYS);
        Ok(params.signed_by(&key.0, &self.issuer)?.pem())
    }

    pub(crate) fn sign_client(
        &self,
        key: &AgentKey,
        name: &Name,
        now: Timestamp,
    ) -> Result<String, rcgen::Error> {
        let params =
            leaf(&format!("client {name}"), ExtendedKeyUsagePurpose::ClientAuth, now, CLIENT_DAYS);
        Ok(params.signed_by(&key.0, &self.issuer)?.pem())
    }

    /// Only for a role's CA.
    pub(crate) fn sign_subject(
        &self,
        key: &AgentKey,
        subject: &Subject,
        now: Timestamp,
        life: SignedDuration,
    ) -> Result<String, rcgen::Error> {
        let purpose = |usage: &Usage| match usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        };
        let mut params = leaf(&subject.common_name, ExtendedKeyUsagePurpose::ClientAuth, now, 0);
        params.not_after += life.unsigned_abs();
        params.extended_key_usages = subject.usages.iter().map(purpose).collect();
        params.subject_alt_names = CertificateParams::new(subject.names.clone())?.subject_alt_names;
        if let Some(organization) = &subject.organization {
            params.distinguished_name.push(DnType::OrganizationName, organization);
        }
        Ok(params.signed_by(&key.0, &self.issuer)?.pem())
    }

    fn sign_server(
        &self,
        key: &KeyPair,
        addresses: &[IpAddr],
        now: Timestamp,
    ) -> Result<rcgen::Certificate, rcgen::Error> {
        let mut params = leaf("Lariat", ExtendedKeyUsagePurpose::ServerAuth, now, SERVER_DAYS);
        params.subject_alt_names = addresses.iter().copied().map(SanType::IpAddress).collect();
        params.subject_alt_names.push(SanType::DnsName("localhost".try_into()?));
        params.signed_by(key, &self.issuer)
    }
}

/// P-256, since each of an agent's calls is a handshake: ring takes ten times as long over P-384.
pub(crate) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn leaf(
    name: &str,
    purpose: ExtendedKeyUsagePurpose,
    now: Timestamp,
    days: i32,
) -> CertificateParams {
    let mut params = params(name, now, days);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    params
}

fn params(name: &str, now: Timestamp, days: i32) -> CertificateParams {
    let date =
        |at: Timestamp| time::OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(at.as_second());
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // rcgen would derive it from the key, which a renewal keeps.
    params.serial_number = Some(sha256(vault::random_token()).0[..16].to_vec().into());
    // A hardware clock that keeps local time is hours out.
    params.not_before = date(now - 2 * DAY);
    params.not_after = date(now + days * DAY);
    params
}

impl AgentKey {
    /// Checks the request's signature, and takes nothing from it but the key.
    pub(crate) fn from_csr(pem: &str) -> crate::Result<Self> {
        let request = CertificateSigningRequestParams::from_pem(pem);
        let unread = |error| Error::Invalid(format!("`csr` is not a certificate request: {error}"));
        Ok(Self(request.map_err(unread)?.public_key))
    }

    pub(crate) fn hash(&self) -> Digest {
        sha256(self.0.der_bytes())
    }
}

pub(crate) fn unsigned(error: rcgen::Error) -> Error {
    Error::Invalid(format!("cannot sign that key: {error}"))
}

impl ClientCertificate {
    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        Some(Self {
            key_hash: sha256(&certificate.public_key().subject_public_key.data),
            expires_at: Timestamp::from_second(certificate.validity().not_after.timestamp())
                .ok()?,
        })
    }

    pub(crate) fn is_due_for_renewal(&self, now: Timestamp) -> bool {
        now.duration_until(self.expires_at) < AGENT_DAYS / 2 * DAY
    }
}
