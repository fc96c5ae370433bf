//! The filters that Lariat adds to MiniJinja's. Users' templates depend on them.

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use minijinja::{Environment, Error, ErrorKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(super) fn add_to(env: &mut Environment<'_>) {
    env.add_filter("data_url", data_url);
    env.add_filter("base64", |text: &str| BASE64_STANDARD.encode(text));
    env.add_filter("shell", shell);
    env.add_filter("address", |cidr: &str| network(cidr).map(|net| net.addr().to_string()));
    env.add_filter("netmask", |cidr: &str| network(cidr).map(|net| net.netmask().to_string()));
}

/// Percent-encoded, so that a rendered config can still be read and searched.
pub(crate) fn data_url(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'/')
        .remove(b':')
        .remove(b'=')
        .remove(b'*');
    format!("data:,{}", utf8_percent_encode(text, ESCAPED))
}

/// One word to a shell, and to kickstart. It adds no backslash, which a preseed file might eat.
fn shell(text: &str) -> String {
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

fn network(cidr: &str) -> Result<IpNet, Error> {
    let why = "`address` and `netmask` take an address with its prefix length";
    cidr.parse().map_err(|_| Error::new(ErrorKind::InvalidOperation, why))
}
