//! Which certificate a BMC may present: the pinned one, or else one that a CA vouches for.

use std::{
    path::Path,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use lariat_model::{hash::sha256, inventory::Fingerprint};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use x509_parser::x509::SubjectPublicKeyInfo;

use super::Error;

/// The system's CAs, and those of `--bmc-ca`.
#[derive(Debug)]
pub(crate) struct Authorities {
    provider: Arc<CryptoProvider>,
    given: RootCertStore,
    /// Made on first use, as most fleets never need it. None within if there is no CA at all.
    verifier: OnceLock<Option<Arc<WebPkiServerVerifier>>>,
}

impl Authorities {
    pub(crate) fn load(file: Option<&Path>) -> Result<Self, String> {
        let mut given = RootCertStore::empty();
        if let Some(file) = file {
            let refuse = |why: &dyn std::fmt::Display| {
                format!("cannot use --bmc-ca {}: {why}", file.display())
            };
            for certificate in CertificateDer::pem_file_iter(file).map_err(|why| refuse(&why))? {
                given.add(certificate.map_err(|why| refuse(&why))?).map_err(|why| refuse(&why))?;
            }
            if given.is_empty() {
                return Err(refuse(&"it holds no certificate in PEM form"));
            }
        }
        let provider = CryptoProvider::get_default().ok_or("no crypto provider")?.clone();
        Ok(Self { provider, given, verifier: OnceLock::new() })
    }

    fn verifier(&self) -> Option<Arc<WebPkiServerVerifier>> {
        let make = || {
            let mut roots = self.given.clone();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone())
                .build()
                .ok()
        };
        self.verifier.get_or_init(make).clone()
    }
}

#[derive(Debug)]
enum Trust {
    Pinned(Fingerprint),
    Vouched(Option<Arc<WebPkiServerVerifier>>),
}

/// Checks one BMC's certificate, and keeps why it refused: the HTTP client would only say that it did.
#[derive(Debug)]
pub(super) struct Check {
    trust: Trust,
    provider: Arc<CryptoProvider>,
    refusal: Mutex<Option<Error>>,
}

impl Check {
    pub(super) fn new(pin: Option<Fingerprint>, authorities: &Authorities) -> Arc<Self> {
        Arc::new(Self {
            trust: pin.map_or_else(|| Trust::Vouched(authorities.verifier()), Trust::Pinned),
            provider: authorities.provider.clone(),
            refusal: Mutex::default(),
        })
    }

    pub(super) fn config(self: &Arc<Self>) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Tls(error.to_string()))?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self.clone()).with_no_client_auth())
    }

    fn algorithms(&self) -> &crypto::WebPkiSupportedAlgorithms {
        &self.provider.signature_verification_algorithms
    }

    pub(super) fn take_refusal(&self) -> Option<Error> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl ServerCertVerifier for Check {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let presented = Fingerprint(sha256(certificate));
        let unverified = |error| Error::Unverified { presented, why: explain(error) };
        let refusal = match &self.trust {
            Trust::Pinned(pin) if *pin == presented => return Ok(ServerCertVerified::assertion()),
            Trust::Pinned(_) => Error::NotPinned(presented),
            Trust::Vouched(None) => unverified(CertificateError::UnknownIssuer.into()),
            Trust::Vouched(Some(cas)) => {
                match cas.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                    Ok(verified) => return Ok(verified),
                    Err(error) => unverified(error),
                }
            }
        };
        *self.refusal.lock().unwrap_or_else(PoisonError::into_inner) = Some(refusal);
        Err(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?.subject_public_key.data;
        // In TLS 1.2 an ECDSA scheme names no curve, so it stands for several algorithms.
        let schemes =
            self.algorithms().mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|it| it.verify_signature(&key, message, signed.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?.raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, self.algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms().supported_schemes()
    }
}

/// rustls's own reader takes only X.509 version 3, and a pin must hold for an older one too.
fn public_key(certificate: &[u8]) -> Result<SubjectPublicKeyInfo<'_>, CertificateError> {
    let parsed = x509_parser::parse_x509_certificate(certificate);
    Ok(parsed.map_err(|_| CertificateError::BadEncoding)?.1.tbs_certificate.subject_pki)
}

fn explain(error: rustls::Error) -> &'static str {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "it has expired",
        rustls::Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "it is not valid yet"
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "it does not name this IP address"
        }
        _ => "no known CA vouches for it",
    }
}
