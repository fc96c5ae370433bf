//! Names, MACs and addresses, as other tools and people write them.

use std::net::IpAddr;

use lariat_model::{Domain, HostName, Invalid, Mac, text};

use crate::BmcAddress;

pub(crate) fn quoted(value: &str) -> String {
    format!("`{}`", text::line(value, 80))
}

/// Short or full.
pub(crate) fn host_name(name: &str) -> Result<(HostName, Option<Domain>), String> {
    // Its first number would pass for a short name.
    if name.contains('.') && name.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return Err(format!("{} is an address or a number: give the host a name", quoted(name)));
    }
    let (short, domain) = name.split_once('.').unwrap_or((name, ""));
    let parse = || {
        let domain = (!domain.is_empty()).then(|| domain.parse()).transpose()?;
        Ok((short.parse()?, domain))
    };
    parse().map_err(|invalid: Invalid| invalid.to_string())
}

/// Also without leading zeros, as dhcpd, dnsmasq and BSD's `arp` allow: `0:c:29:1:2:3`.
pub(crate) fn mac(mac: &str) -> Result<Mac, String> {
    let octets: Vec<&str> = mac.splitn(7, [':', '-', ' ']).collect();
    let is_octet = |octet: &&str| matches!(octet.len(), 1 | 2);
    if octets.len() == 6
        && octets.iter().all(is_octet)
        && let Ok(mac) = octets.iter().map(|it| format!("{it:0>2}")).collect::<String>().parse()
    {
        return Ok(mac);
    }
    mac.parse().map_err(|invalid: Invalid| invalid.to_string())
}

/// A prefix length, as NetBox adds, is the subnet's to give.
pub(crate) fn address(address: &str) -> Result<IpAddr, String> {
    let with_length = address.split_once('/').filter(|(_, length)| length.parse::<u8>().is_ok());
    let bare = with_length.map_or(address, |(bare, _)| bare).trim_matches(['[', ']']);
    bare.parse().map(|address: IpAddr| address.to_canonical()).map_err(|_| {
        let address = quoted(address);
        format!("{address} is not an IP address: write it like 10.0.0.7 or 2001:db8::7")
    })
}

pub(crate) fn bmc_address(bmc: &str) -> Result<BmcAddress, String> {
    // The URL's own refusal does not repeat a login.
    if bmc.contains("://") || bmc.contains('@') {
        return bmc.parse().map(BmcAddress::Url).map_err(|invalid| invalid.to_string());
    }
    match address(bmc)? {
        address if address.is_unspecified() || address.is_multicast() => {
            Err(format!("{address} is no BMC's address: give the real one, or none"))
        }
        address => Ok(BmcAddress::Bare(address)),
    }
}
