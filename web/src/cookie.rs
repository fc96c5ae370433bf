//! The cookies, and the attributes that all of them have.

use axum::http::{HeaderMap, HeaderName, header};
use jiff::SignedDuration;
use lariat_server::{
    Peer,
    access::{SESSION_LIFE, oidc::JOURNEY_LIFE},
};

pub(crate) const SESSION: Cookie = Cookie { name: "lariat-session", life: SESSION_LIFE };
/// Ties the provider's answer to the browser that asked for it.
pub(crate) const JOURNEY: Cookie = Cookie { name: "lariat-oidc", life: JOURNEY_LIFE };
pub(crate) const NOTICE: Cookie =
    Cookie { name: "lariat-notice", life: SignedDuration::from_secs(30) };

pub(crate) struct Cookie {
    name: &'static str,
    life: SignedDuration,
}

type SetCookie = [(HeaderName, String); 1];

impl Cookie {
    /// Cookies ignore ports, and a plain page may not replace a `Secure` cookie, so the two web
    /// ports cannot share a name. `__Host-` also keeps sibling domains from setting this one.
    fn name(&self, peer: Peer) -> String {
        format!("{}{}", if peer.tls { "__Host-" } else { "" }, self.name)
    }

    pub(crate) fn read<'a>(&self, peer: Peer, headers: &'a HeaderMap) -> Option<&'a str> {
        let prefix = format!("{}=", self.name(peer));
        // As bytes: another program on this host may have set a cookie that is not text.
        let lines = headers.get_all(header::COOKIE).into_iter();
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        let value = pairs.find_map(|pair| pair.trim_ascii().strip_prefix(prefix.as_bytes()))?;
        str::from_utf8(value).ok()
    }

    pub(crate) fn set(&self, peer: Peer, value: &str) -> SetCookie {
        self.header(peer, value, self.life.as_secs())
    }

    pub(crate) fn clear(&self, peer: Peer) -> SetCookie {
        self.header(peer, "", 0)
    }

    fn header(&self, peer: Peer, value: &str, seconds: i64) -> SetCookie {
        let (name, secure) = (self.name(peer), if peer.tls { "; Secure" } else { "" });
        let attributes = format!("Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        [(header::SET_COOKIE, format!("{name}={value}; {attributes}"))]
    }
}
