//! The filters and tests that Lariat adds to MiniJinja's. Users' templates depend on them.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::{IpAdd, IpNet};
use lariat_model::hash::sha256;
use minijinja::{Environment, Error, ErrorKind, Value};

use crate::{source::percent_encoded, veil::unveil};

pub fn add_to(env: &mut Environment<'_>) {
    env.add_filter("data_url", |text: &str| percent_encoded(&unveil(text)));
    env.add_filter("base64", |text: &str| BASE64_STANDARD.encode(unveil(text)));
    env.add_filter("sha256", |text: &str| sha256(unveil(text)).hex());
    env.add_filter("shell", shell);
    env.add_filter("version", version);
    env.add_filter("address", |cidr: &str| network(cidr).map(|net| net.addr().to_string()));
    env.add_filter("netmask", |cidr: &str| network(cidr).map(|net| net.netmask().to_string()));
    env.add_filter("prefix", |cidr: &str| network(cidr).map(|net| net.prefix_len()));
    env.add_filter("nth", nth);
    env.add_filter("contains", |cidr: &str, other: &str| {
        Ok::<_, Error>(network(cidr)?.contains(&address_or_network(other)?))
    });
    env.add_filter("overlaps", |cidr: &str, other: &str| {
        let (one, other) = (address_or_network(cidr)?, address_or_network(other)?);
        Ok::<_, Error>(one.contains(&other) || other.contains(&one))
    });
    env.add_test("cidr", |value: Value| value.as_str().is_some_and(|it| network(it).is_ok()));
    env.add_test("address", |value: Value| {
        value.as_str().is_some_and(|it| unveil(it).parse::<IpAddr>().is_ok())
    });
    env.add_test("ipv6", |value: Value| {
        matches!(value.as_str().map(address_or_network), Some(Ok(IpNet::V6(_))))
    });
}

/// One word to a shell, and to kickstart. It adds no backslash, which a preseed file might eat.
pub(crate) fn shell(text: &str) -> String {
    format!("'{}'", unveil(text).replace('\'', r#"'"'"'"#))
}

/// The numbers that it begins with: `v1.34.3-rc.1` and `1.34.3` are both `[1, 34, 3]`.
fn version(value: Value) -> Vec<u64> {
    let text = unveil(&value.to_string());
    let numbers = text.trim_start_matches('v').split(|c: char| !c.is_ascii_digit() && c != '.');
    numbers.take(1).flat_map(|it| it.split('.')).map_while(|it| it.parse().ok()).collect()
}

fn nth(cidr: &str, number: u64) -> Result<String, Error> {
    let net = network(cidr)?;
    if u64::BITS - number.leading_zeros() > u32::from(net.max_prefix_len() - net.prefix_len()) {
        return Err(refusal("the range has fewer addresses than `nth` asks for"));
    }
    Ok(match net {
        IpNet::V4(net) => net.network().saturating_add(number as u32).to_string(),
        IpNet::V6(net) => net.network().saturating_add(u128::from(number)).to_string(),
    })
}

fn network(cidr: &str) -> Result<IpNet, Error> {
    unveil(cidr).parse().map_err(|_| refusal("this filter takes an address with its prefix length"))
}

fn address_or_network(text: &str) -> Result<IpNet, Error> {
    let address = unveil(text).parse::<IpAddr>().map(IpNet::from);
    address
        .or_else(|_| network(text))
        .map_err(|_| refusal("this filter takes an address or a range"))
}

pub(crate) fn refusal(why: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, why)
}
