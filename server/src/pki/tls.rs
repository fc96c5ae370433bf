//! The HTTPS port's TLS: the server's certificate, and the check of an agent's.

use std::{
    fmt,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig,
    SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{
        CryptoProvider,
        ring::{kx_group, sign::any_supported_type},
    },
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime, pem::PemObject},
    server::{
        ClientHello, ResolvesServerCert, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};

use super::{Ca, ClientCertificate, DAY, SERVER_DAYS, Supplied, new_key};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Makes ring the provider for all TLS in this process. It may be called again.
pub fn install_crypto() {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and is far quicker to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // It would prefer P-384, which takes longer than all the rest of an agent's call.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let _already_installed = CryptoProvider { kx_groups, ..provider }.install_default();
}

pub(crate) fn server_config(
    ca: Arc<Ca>,
    addresses: Vec<IpAddr>,
    supplied: Option<Arc<Supplied>>,
) -> Result<ServerConfig, Failure> {
    let provider = CryptoProvider::get_default().ok_or("no crypto provider")?.clone();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.pem().as_bytes())?)?;
    let chain =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let current = Mutex::new(issue(&ca, &addresses, Timestamp::now())?);
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(EvenIfExpired(chain)))
        .with_cert_resolver(Arc::new(ServerCertificate { ca, addresses, current, supplied })))
}

/// The server's own lives in memory alone, and is replaced at half of its life.
struct ServerCertificate {
    ca: Arc<Ca>,
    addresses: Vec<IpAddr>,
    current: Mutex<(Timestamp, Arc<CertifiedKey>)>,
    supplied: Option<Arc<Supplied>>,
}

fn issue(
    ca: &Ca,
    addresses: &[IpAddr],
    now: Timestamp,
) -> Result<(Timestamp, Arc<CertifiedKey>), Failure> {
    let key = new_key()?;
    let certificate = ca.sign_server(&key, addresses, now)?.der().clone();
    let key = any_supported_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok((now, Arc::new(CertifiedKey::new(vec![certificate], key))))
}

impl ResolvesServerCert for ServerCertificate {
    /// Those who trust only Lariat's CA come by address, and TLS sends no name for an address.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(match (&self.supplied, hello.server_name()) {
            (Some(supplied), Some(name)) if name != "localhost" => supplied.key(),
            _ => self.own(Timestamp::now()),
        })
    }
}

impl ServerCertificate {
    fn own(&self, now: Timestamp) -> Arc<CertifiedKey> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let age = now.duration_since(current.0);
        // A negative age means that the clock was wrong when the server started.
        if !(-DAY..SERVER_DAYS / 2 * DAY).contains(&age) {
            match issue(&self.ca, &self.addresses, now) {
                Ok(renewed) => *current = renewed,
                Err(error) => tracing::error!(%error, "could not renew the server's certificate"),
            }
        }
        current.1.clone()
    }
}

impl fmt::Debug for ServerCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerCertificate").field("addresses", &self.addresses).finish()
    }
}

/// Lets in browsers, which have no certificate, and agents whose certificate has expired: a node
/// that was off for months must be able to renew. The routes check expiry and revocation.
#[derive(Debug)]
struct EvenIfExpired(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for EvenIfExpired {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let parsed =
            ClientCertificate::from_der(certificate).ok_or(CertificateError::BadEncoding)?;
        let last_second = Duration::from_secs(parsed.expires_at.as_second().unsigned_abs());
        self.0.verify_client_cert(
            certificate,
            intermediates,
            UnixTime::since_unix_epoch(last_second),
        )
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rustls::{
        NamedGroup::{X25519, secp256r1, secp384r1},
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    };

    use super::*;

    #[test]
    fn a_handshake_needs_no_p384_unless_the_peer_has_nothing_else() {
        install_crypto();
        let groups = CryptoProvider::get_default().unwrap().kx_groups.iter().map(|it| it.name());
        assert_eq!(Vec::from_iter(groups), [X25519, secp256r1, secp384r1]);

        let (pem, key) = Ca::generate("Test", Timestamp::now()).unwrap();
        let ca = Ca::load(pem, &key).unwrap();
        assert_eq!(ca.issuer.key().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
        let (_, own) = issue(&ca, &[], Timestamp::now()).unwrap();
        assert!(own.key.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256]).is_some());
    }

    #[test]
    fn the_servers_certificate_is_renewed_at_half_of_its_life_and_when_the_clock_goes_back() {
        install_crypto();
        let (start, address) = (Timestamp::now(), IpAddr::from([198, 18, 0, 1]));
        let (pem, key) = Ca::generate("Test", start - 30 * DAY).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let client =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let ca = Arc::new(Ca::load(pem, &key).unwrap());
        let current = issue(&ca, &[address], start).unwrap().into();
        let server = ServerCertificate { ca, addresses: vec![address], current, supplied: None };

        let mut last = server.own(start).cert[0].clone();
        for (day, is_new) in [(181, false), (183, true), (184, false), (900, true), (-20, true)] {
            let now = start + day * DAY;
            let shown = server.own(now).cert[0].clone();
            let time = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second() as u64));
            client.verify_server_cert(&shown, &[], &address.into(), &[], time).unwrap();
            assert_eq!(shown != last, is_new, "on day {day}");
            last = shown;
        }
    }
}
