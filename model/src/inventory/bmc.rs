//! How a host's BMC is reached.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::is_default;
use crate::{Invalid, Mac, Secret, serde_as_text};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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
    Option::deserialize(deserializer).map_err(|error| match error.to_string().contains("unknown field") {
        true => de::Error::custom("`bmc` takes only url, username, password and mac; quote a password that has a comma"),
        false => error,
    })
}

/// `ipmi://ADDRESS[:PORT]`. Never a name: two names may be one BMC, and DNS may be down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BmcUrl(pub SocketAddr);

impl BmcUrl {
    pub fn ip(&self) -> IpAddr {
        self.0.ip()
    }

    /// Where the BMC speaks IPMI.
    pub fn ipmi(&self) -> SocketAddr {
        self.0
    }
}

impl From<IpAddr> for BmcUrl {
    fn from(address: IpAddr) -> Self {
        Self(SocketAddr::new(address.to_canonical(), 623))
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
        let place = text.strip_prefix("ipmi://").unwrap_or_default().trim_end_matches('/');
        let with_port = place.parse().map(|place: SocketAddr| {
            Self(SocketAddr::new(place.ip().to_canonical(), place.port()))
        });
        with_port
            .or_else(|_| place.trim_matches(['[', ']']).parse::<IpAddr>().map(Self::from))
            .ok()
            .filter(|Self(at)| {
                at.port() != 0 && !at.ip().is_unspecified() && !at.ip().is_multicast()
            })
            .ok_or_else(|| {
                let remedy = "write ipmi://ADDRESS or ipmi://ADDRESS:PORT, with an IP address";
                Invalid::new(text, "a supported BMC URL", remedy)
            })
    }
}

impl fmt::Display for BmcUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ipmi://{}", self.0)
    }
}

serde_as_text!(BmcUrl);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bmc_has_one_spelling() {
        for text in ["ipmi://10.0.0.9", "ipmi://10.0.0.9:623/", "ipmi://[::ffff:10.0.0.9]:623"] {
            assert_eq!(text.parse::<BmcUrl>().unwrap().to_string(), "ipmi://10.0.0.9:623");
        }
    }

    #[test]
    fn a_login_in_the_url_is_refused_without_being_repeated() {
        let error = "ipmi://admin:hunter2@10.0.0.9".parse::<BmcUrl>().unwrap_err().to_string();
        assert!(error.contains("`password`") && !error.contains("hunter2"));
    }
}
