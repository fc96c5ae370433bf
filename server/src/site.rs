//! Where this server is on the network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use lariat_model::inventory::AddressRange;

#[derive(Debug, Clone)]
pub(crate) struct Site {
    /// The addresses that machines are told to use. Never empty.
    pub(crate) advertised: Vec<IpAddr>,
    pub(crate) interfaces: Vec<Interface>,
    /// Why each port that the server runs without could not be had.
    pub(crate) unserved: Vec<Refusal>,
    pub(crate) http_port: u16,
    pub(crate) https_port: u16,
}

#[derive(Debug, Clone)]
pub(crate) struct Interface {
    pub(crate) name: String,
    /// Never empty.
    pub(crate) addresses: Vec<Ipv4Addr>,
}

/// Why a port or an interface cannot be had.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub(crate) struct Refusal {
    pub(crate) cause: String,
    pub(crate) remedy: String,
    pub(crate) port: Option<u16>,
    pub(crate) lacks_privilege: bool,
}

impl Site {
    pub(crate) fn address_for(&self, machine: Option<IpAddr>) -> IpAddr {
        nearest_first(self.advertised.clone(), machine)
            .first()
            .copied()
            .unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    /// The start of every boot URL.
    pub(crate) fn boot_url(&self, machine: Option<IpAddr>) -> String {
        format!("http://{}", SocketAddr::new(self.address_for(machine), self.http_port))
    }

    /// TFTP listens on the interfaces' own addresses, whatever is advertised.
    pub(crate) fn tftp_address_for(&self, machine: IpAddr) -> Option<IpAddr> {
        let own = self.interfaces.iter().flat_map(|it| &it.addresses).map(|&it| it.into());
        nearest_first(own.collect(), Some(machine)).first().copied()
    }

    pub(crate) fn servers_for(&self, machine: Option<IpAddr>) -> Vec<SocketAddr> {
        let addresses = nearest_first(self.advertised.clone(), machine).into_iter();
        addresses.map(|address| SocketAddr::new(address, self.https_port)).collect()
    }

    /// Every address that this machine has now or is known by, without loopback's.
    pub(crate) fn own_addresses(&self) -> Vec<IpAddr> {
        let local =
            if_addrs::get_if_addrs().unwrap_or_default().into_iter().map(|found| found.ip());
        local
            .chain(self.advertised.iter().copied())
            .filter(|address| !address.is_loopback())
            .collect()
    }
}

/// Those that share the longest prefix with `machine` first.
pub(crate) fn nearest_first(mut addresses: Vec<IpAddr>, machine: Option<IpAddr>) -> Vec<IpAddr> {
    // Nodes boot over IPv4, so that comes first when nothing else decides.
    addresses.sort_by_key(|&address| match machine {
        Some(machine) if machine.is_ipv4() == address.is_ipv4() => {
            (0, (AddressRange::number(machine) ^ AddressRange::number(address)).checked_ilog2())
        }
        _ => (1 + u8::from(address.is_ipv6()), None),
    });
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_sent_to_the_address_nearest_to_it() {
        let advertised =
            ["2001:db8::1", "10.10.0.1", "10.11.0.1"].map(|text| text.parse().unwrap());
        let site = Site {
            advertised: advertised.into(),
            interfaces: vec![],
            unserved: vec![],
            http_port: 80,
            https_port: 443,
        };
        assert_eq!(site.boot_url("10.11.0.69".parse().ok()), "http://10.11.0.1:80");
        assert_eq!(site.boot_url("2001:db8::69".parse().ok()), "http://[2001:db8::1]:80");
        assert_eq!(site.boot_url(None), "http://10.10.0.1:80");
    }
}
