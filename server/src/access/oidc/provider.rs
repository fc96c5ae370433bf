//! The authorization code flow with PKCE (OpenID Connect Core 1.0, section 3.1; RFC 7636).

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use lariat_model::{access::Oidc, hash::sha256, text};
use reqwest::{Client, RequestBuilder, header};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use url::{Host, Url, form_urlencoded};

use crate::{Error, Result, error::chain, outbound};

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 1 << 20;

pub(super) type Claims = Map<String, Value>;

pub(super) struct Provider {
    pub(super) settings: Oidc,
    secret: Option<SecretString>,
    client: Client,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

/// Secrets and codes go there, so plain HTTP is for loopback alone.
pub(super) fn checked_url(key: &str, text: &str) -> Result<Url> {
    let is_safe = |url: &Url| match (url.scheme(), url.host()) {
        _ if url.password().is_some() || text.len() > 1_000 || text.contains(char::is_control) => {
            false
        }
        ("https", _) | ("http", Some(Host::Domain("localhost"))) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    let refused = || Error::Invalid(format!("`{key}` must be an https:// URL with no password"));
    Url::parse(text).ok().filter(is_safe).ok_or_else(refused)
}

fn failed(what: impl std::fmt::Display) -> Error {
    let what = text::line(&what.to_string(), 500);
    tracing::warn!("OpenID Connect: {what}");
    Error::Unauthenticated(format!("the sign-in at the provider failed: {what}"))
}

async fn fetch<T: DeserializeOwned>(what: &str, request: RequestBuilder) -> Result<T> {
    let unreachable =
        |error: reqwest::Error| failed(format!("{what}: {}", chain(&error.without_url())));
    let mut response = request.send().await.map_err(unreachable)?;
    let body = outbound::body(&mut response, LARGEST_REPLY).await.map_err(unreachable)?;
    let body = body.ok_or_else(|| failed(format!("{what} is over 1 MiB")))?;
    if !response.status().is_success() {
        let told: Value = serde_json::from_slice(&body).unwrap_or_default();
        return Err(failed(format!(
            "{what}: {} {}",
            response.status(),
            told["error"].as_str().unwrap_or_default()
        )));
    }
    // Serde's own words could quote a token.
    serde_json::from_slice(&body)
        .map_err(|_| failed(format!("{what} is not as OpenID Connect has it")))
}

impl Provider {
    pub(super) async fn discover(settings: Oidc, secret: Option<SecretString>) -> Result<Self> {
        let client = outbound::client(PATIENCE).await.map_err(failed)?;
        let url =
            format!("{}/.well-known/openid-configuration", settings.issuer.trim_end_matches('/'));
        let metadata: Metadata = fetch("its discovery document", client.get(url)).await?;
        if metadata.issuer.trim_end_matches('/') != settings.issuer.trim_end_matches('/') {
            return Err(failed(format!(
                "it calls itself {}, so that must be the `issuer`",
                metadata.issuer
            )));
        }
        Ok(Self { settings, secret, client, metadata })
    }

    pub(super) fn authorization_url(
        &self,
        state: &str,
        nonce: &str,
        verifier: &str,
    ) -> Result<String> {
        let scopes =
            self.settings.scopes.as_ref().map_or("profile email".into(), |all| all.join(" "));
        let mut url = checked_url("authorization_endpoint", &self.metadata.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &self.settings.redirect_uri()),
            ("scope", format!("openid {scopes}").trim_end()),
            ("state", state),
            ("nonce", nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(sha256(verifier).0)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url.into())
    }

    /// The ID token's claims, and under them those that only the UserInfo endpoint gives.
    pub(super) async fn redeem(&self, code: &str, verifier: &str, nonce: &str) -> Result<Claims> {
        let Tokens { id_token, access_token } =
            fetch("its token endpoint", self.token_request(code, verifier)?).await?;
        let keys = self.client.get(checked_url("jwks_uri", &self.metadata.jwks_uri)?);
        let keys: Value = fetch("its keys", keys).await?;
        let expected = (self.metadata.issuer.as_str(), self.settings.client_id.as_str(), nonce);
        let mut claims = verify(&id_token, &keys, expected)
            .map_err(|why| failed(format!("its ID token {why}")))?;

        let has_teams =
            claims.contains_key(self.settings.teams_claim.as_deref().unwrap_or("groups"));
        let has_name = claims
            .contains_key(self.settings.name_claim.as_deref().unwrap_or("preferred_username"));
        if let (Some(url), Some(token), false) =
            (&self.metadata.userinfo_endpoint, access_token, has_teams && has_name)
        {
            let request =
                self.client.get(checked_url("userinfo_endpoint", url)?).bearer_auth(token);
            let more: Claims = fetch("its UserInfo endpoint", request).await?;
            if more.get("sub") != claims.get("sub") {
                return Err(failed("its UserInfo is of another user"));
            }
            claims = more.into_iter().chain(claims).collect();
        }
        Ok(claims)
    }

    fn token_request(&self, code: &str, verifier: &str) -> Result<RequestBuilder> {
        let mut request =
            self.client.post(checked_url("token_endpoint", &self.metadata.token_endpoint)?);
        let (redirect, id) = (self.settings.redirect_uri(), self.settings.client_id.as_str());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect),
            ("code_verifier", verifier),
        ];
        let methods = self.metadata.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic =
            methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic"));
        match self.secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if takes_basic => {
                // RFC 6749, section 2.3.1.
                let [id, secret]: [String; 2] =
                    [id, secret].map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect());
                request = request.basic_auth(id, Some(secret));
            }
            Some(secret) => form.extend([("client_id", id), ("client_secret", secret)]),
            None => form.push(("client_id", id)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        Ok(request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(body))
    }
}

/// Section 3.1.3.7. `keys` is a JWK set, in which one of an unknown kind must not spoil the rest.
fn verify(
    token: &str,
    keys: &Value,
    (issuer, client, nonce): (&str, &str, &str),
) -> Result<Claims, String> {
    let header =
        jsonwebtoken::decode_header(token).map_err(|error| format!("cannot be read ({error})"))?;
    if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
        return Err("is signed with a shared secret: have the provider use RS256 or ES256".into());
    }
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[client]);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);

    let keys =
        keys["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
    let mut outcome = Err("is signed with none of its keys".into());
    for key in keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid) {
        let decoded = DecodingKey::from_jwk(&key)
            .and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &validation));
        outcome = outcome
            .or(decoded.map(|it| it.claims).map_err(|error| format!("is refused ({error})")));
    }
    let claims: Claims = outcome?;
    let is_ours = claims.get("nonce").is_some_and(|it| it == nonce)
        && claims.get("azp").is_none_or(|it| it == client);
    if is_ours { Ok(claims) } else { Err("is for another sign-in".into()) }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::*;

    /// A real provider cannot be made to sign these.
    #[test]
    fn a_token_for_anyone_else_or_from_anyone_else_is_refused() {
        let [own, other] =
            [(); 2].map(|()| rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
        let (x, y) = own.public_key_raw()[1..].split_at(32);
        let [x, y] = [x, y].map(|half| BASE64_URL_SAFE_NO_PAD.encode(half));
        let keys = json!({"keys": [{"kty": "new"}, {"kty": "EC", "crv": "P-256", "x": x, "y": y}]});
        let good = json!({"iss": "idp", "aud": "lariat", "sub": "1", "nonce": "n", "exp": 4_000_000_000_u64});
        let check = |algorithm, key: &EncodingKey, claims: &Value| {
            let token = jsonwebtoken::encode(&Header::new(algorithm), claims, key).unwrap();
            verify(&token, &keys, ("idp", "lariat", "n")).is_ok()
        };
        let [own, other] = [own, other].map(|key| EncodingKey::from_ec_der(&key.serialize_der()));
        assert!(check(Algorithm::ES256, &own, &good));
        assert!(!check(Algorithm::ES256, &other, &good));
        assert!(!check(Algorithm::HS256, &EncodingKey::from_secret(x.as_bytes()).unwrap(), &good));
        for (claim, wrong) in [
            ("iss", json!("x")),
            ("aud", json!("x")),
            ("nonce", json!("x")),
            ("azp", json!("x")),
            ("exp", json!(1)),
            ("sub", Value::Null),
        ] {
            let mut claims = good.clone();
            claims[claim] = wrong;
            assert!(!check(Algorithm::ES256, &own, &claims), "{claim}");
        }
    }
}
