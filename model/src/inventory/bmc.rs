//! How a host's BMC is reached.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::is_default;
use crate::{Digest, Invalid, Mac, Secret, serde_as_text, text};

const IPMI_PORT: u16 = 623;
const HTTPS_PORT: u16 = 443;
const SYSTEMS: &str = "redfish/v1/Systems/";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bmc {
    /// By default, the host's address in its IPMI subnet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<BmcUrl>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub username: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub password: Option<Secret>,
    /// Lets DHCP hand the BMC its address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mac: Option<Mac>,
    /// The one certificate that a Redfish BMC may present. Without it, a CA must vouch for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
}

impl Bmc {
    pub fn has_login(&self) -> bool {
        self.username.is_some() && self.password.is_some()
    }
}

/// In YAML's braces, what follows a comma in a password is read as a key. So it is not quoted.
pub(super) fn discreetly<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Bmc>, D::Error> {
    Option::deserialize(deserializer).map_err(|error| {
        let told = error.to_string();
        if !told.contains("unknown field") {
            return error;
        }
        let is_meant = |key: &&str| told.ends_with(&format!("did you mean `{key}`?"));
        let keys = ["url", "username", "password", "mac", "fingerprint"];
        let meant =
            keys.into_iter().find(is_meant).map(|key| format!(", or did you mean `{key}`?"));
        let (keys, meant) = (text::list(keys), meant.unwrap_or_default());
        de::Error::custom(format!(
            "`bmc` takes only {keys}; quote a password that has a comma{meant}"
        ))
    })
}

/// Always an address and never a name: two names may be one BMC, and DNS may be down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BmcUrl {
    /// `ipmi://ADDRESS[:PORT]`
    Ipmi(SocketAddr),
    /// `redfish://ADDRESS[:PORT][/redfish/v1/Systems/ID]`. Without an ID, it is the only system.
    Redfish(SocketAddr, Option<SystemId>),
}

impl BmcUrl {
    pub fn ip(&self) -> IpAddr {
        self.ipmi().ip()
    }

    /// Where the BMC speaks IPMI.
    pub fn ipmi(&self) -> SocketAddr {
        match *self {
            Self::Ipmi(address) => address,
            Self::Redfish(address, _) => SocketAddr::new(address.ip(), IPMI_PORT),
        }
    }

    pub fn is_redfish(&self) -> bool {
        matches!(self, Self::Redfish(..))
    }

    /// Whether the two may switch the same machine. If so, they have the same [`Self::ipmi`].
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Redfish(a, Some(x)), Self::Redfish(b, Some(y))) => {
                a == b && x.0.eq_ignore_ascii_case(&y.0)
            }
            (Self::Redfish(a, _), Self::Redfish(b, _)) => a == b,
            _ => self.ipmi() == other.ipmi(),
        }
    }
}

impl From<IpAddr> for BmcUrl {
    fn from(address: IpAddr) -> Self {
        Self::Ipmi(SocketAddr::new(address.to_canonical(), IPMI_PORT))
    }
}

impl FromStr for BmcUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.contains('@') {
            return Err(Invalid(
                "a BMC's login goes in `username` and `password`, not its URL".into(),
            ));
        }
        let url = match text.trim_end_matches('/').split_once("://") {
            Some(("ipmi", place)) => address(place, IPMI_PORT).map(Self::Ipmi),
            Some(("redfish", rest)) => redfish(rest),
            _ => None,
        };
        url.ok_or_else(|| {
            let remedy = "write ipmi://ADDRESS[:PORT] or \
                          redfish://ADDRESS[:PORT][/redfish/v1/Systems/ID], with an IP address";
            Invalid::new(text, "a supported BMC URL", remedy)
        })
    }
}

fn redfish(text: &str) -> Option<BmcUrl> {
    let (place, system) = match text.split_once('/') {
        Some((place, path)) => (place, Some(SystemId::new(path.strip_prefix(SYSTEMS)?)?)),
        None => (text, None),
    };
    Some(BmcUrl::Redfish(address(place, HTTPS_PORT)?, system))
}

fn address(place: &str, default_port: u16) -> Option<SocketAddr> {
    let (ip, port) = match place.parse::<SocketAddr>() {
        Ok(address) => (address.ip(), address.port()),
        Err(_) => (place.trim_matches(['[', ']']).parse().ok()?, default_port),
    };
    let ip = ip.to_canonical();
    (port != 0 && !ip.is_unspecified() && !ip.is_multicast()).then(|| SocketAddr::new(ip, port))
}

impl fmt::Display for BmcUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ipmi(address) => write!(f, "ipmi://{address}"),
            Self::Redfish(address, None) => write!(f, "redfish://{address}"),
            Self::Redfish(address, Some(system)) => write!(f, "redfish://{address}{system}"),
        }
    }
}

serde_as_text!(BmcUrl);

/// One of a Redfish service's systems, which prints as its path. It is padded with zeros, so that
/// a URL is as cheap to copy as an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemId([u8; 64]);

impl SystemId {
    fn new(id: &str) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:+".contains(&byte);
        if !id.bytes().all(is_plain) || id.bytes().all(|byte| byte == b'.') {
            return None;
        }
        let mut padded = [0; 64];
        padded.get_mut(..id.len())?.copy_from_slice(id.as_bytes());
        Some(Self(padded))
    }
}

impl fmt::Display for SystemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{SYSTEMS}{}", String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

impl fmt::Debug for SystemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The SHA-256 of a certificate. It is also read as browsers and OpenSSL show it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(pub Digest);

impl FromStr for Fingerprint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.to_ascii_lowercase().replace([':', ' '], "");
        digits.strip_prefix("sha256").unwrap_or(&digits).parse().map(Self).map_err(|_| {
            let remedy = "write `sha256:` and 64 hex digits, with or without colons";
            Invalid::new(text, "a SHA-256 fingerprint", remedy)
        })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Fingerprint);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn url(text: &str) -> BmcUrl {
        text.parse().unwrap()
    }

    #[test]
    fn one_bmc_has_one_spelling() {
        for text in ["ipmi://10.0.0.9", "ipmi://10.0.0.9:623/", "ipmi://[::ffff:10.0.0.9]:623"] {
            assert_eq!(url(text).to_string(), "ipmi://10.0.0.9:623");
        }
        assert_eq!(url("redfish://10.0.0.9/").to_string(), "redfish://10.0.0.9:443");
        assert_eq!(
            url("redfish://[fd00::9]/redfish/v1/Systems/System.Embedded.1/").to_string(),
            "redfish://[fd00::9]:443/redfish/v1/Systems/System.Embedded.1"
        );
    }

    #[test]
    fn a_redfish_url_names_an_address_and_at_most_a_system() {
        for id in ["", "..", "1/Bios", "1?x", "1#x", "%2e%2e", "é", &"1".repeat(65)] {
            assert!(format!("redfish://10.0.0.9/{SYSTEMS}{id}").parse::<BmcUrl>().is_err(), "{id}");
        }
        for text in ["redfish://bmc1", "redfish+http://10.0.0.9", "redfish://10.0.0.9/x"] {
            assert!(text.parse::<BmcUrl>().unwrap_err().to_string().contains("redfish://ADDRESS"));
        }
    }

    #[test]
    fn a_redfish_bmc_speaks_ipmi_on_the_usual_port() {
        assert_eq!(url("redfish://10.0.0.9:8443").ipmi(), url("ipmi://10.0.0.9").ipmi());
    }

    #[test]
    fn a_login_in_the_url_is_refused_without_being_repeated() {
        let error = "ipmi://admin:hunter2@10.0.0.9".parse::<BmcUrl>().unwrap_err().to_string();
        assert!(error.contains("`password`") && !error.contains("hunter2"));
    }

    #[test]
    fn a_fingerprint_is_read_as_other_tools_show_it_but_never_as_sha_1() {
        let pairs = ["AB"; 32];
        for text in [pairs.join(":"), pairs.join(" "), format!("SHA256:{}", pairs.concat())] {
            assert_eq!(text.parse(), Ok(Fingerprint(Digest([0xab; 32]))));
        }
        assert!(pairs[..20].join(":").parse::<Fingerprint>().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_parses_prints_as_itself(
            text in r"(ipmi|redfish)://(10\.0\.0\.9|\[?fd00::9\]?)(:[0-9]{1,5})?(/redfish/v1/Systems/([a-zA-Z0-9.]{0,70}|\PC{0,4}))?/?"
        ) {
            if let Ok(parsed) = text.parse::<BmcUrl>() {
                prop_assert_eq!(parsed.to_string().parse(), Ok(parsed));
                prop_assert!(parsed.overlaps(&parsed));
            }
        }
    }
}
