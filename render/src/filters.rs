//! The filters that Lariat adds to MiniJinja's. Users' templates depend on them.

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use minijinja::{Environment, Error, ErrorKind};

use crate::{source::percent_encoded, veil::unveil};

pub fn add_to(env: &mut Environment<'_>) {
    env.add_filter("data_url", |text: &str| percent_encoded(&unveil(text)));
    env.add_filter("base64", |text: &str| BASE64_STANDARD.encode(unveil(text)));
    env.add_filter("shell", shell);
    env.add_filter("address", |cidr: &str| network(cidr).map(|net| net.addr().to_string()));
    env.add_filter("netmask", |cidr: &str| network(cidr).map(|net| net.netmask().to_string()));
}

/// One word to a shell, and to kickstart. It adds no backslash, which a preseed file might eat.
pub(crate) fn shell(text: &str) -> String {
    format!("'{}'", unveil(text).replace('\'', r#"'"'"'"#))
}

fn network(cidr: &str) -> Result<IpNet, Error> {
    let why = "`address` and `netmask` take an address with its prefix length";
    cidr.parse().map_err(|_| Error::new(ErrorKind::InvalidOperation, why))
}
