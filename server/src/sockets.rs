//! Takes all of the server's ports before anything else is started, or says why it cannot.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
};

use lariat_model::text;
use tokio::net::{TcpListener, TcpSocket, UdpSocket};

use crate::{Config, StartError, dhcp, dns, site::Site};

pub(crate) struct Sockets {
    pub(crate) http: TcpListener,
    pub(crate) https: TcpListener,
    /// One an interface, with that interface's addresses.
    pub(crate) dhcp: Vec<(UdpSocket, Vec<Ipv4Addr>)>,
    /// One an address.
    pub(crate) tftp: Vec<std::net::UdpSocket>,
    /// One pair an address.
    pub(crate) dns: Vec<(UdpSocket, TcpListener)>,
    pub(crate) site: Site,
}

impl Sockets {
    pub(crate) fn bind(config: &Config) -> Result<Self, StartError> {
        let (mut dhcp, mut tftp, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for interface in config.interfaces.iter().collect::<std::collections::BTreeSet<_>>() {
            let link = ipv4_addresses(interface)?;
            let socket = dhcp::bind(interface).map_err(|error| {
                refused(
                    &format!("DHCP on {interface}, UDP port 67"),
                    &error,
                    "stop the other DHCP server",
                )
            })?;
            for &address in &link {
                tftp.push(std::net::UdpSocket::bind((address, 69)).map_err(|error| {
                    refused(
                        &format!("TFTP on {address}, UDP port 69"),
                        &error,
                        "stop the other TFTP server",
                    )
                })?);
            }
            own.extend(link.iter().copied().map(IpAddr::V4));
            dhcp.push((socket, link));
        }
        let dns = own.iter().filter_map(|&address| dns::bind((address, dns::PORT).into()).ok());
        let dns = dns.collect();
        let ((http, http_port), (https, https_port)) =
            (listen("http", config.http)?, listen("https", config.https)?);

        // Without either, machines can be sent only to where the web ports are.
        let fallback = [config.http.ip(), config.https.ip()]
            .into_iter()
            .find(|address| !address.is_unspecified());
        let advertised =
            [config.advertise.clone(), own].into_iter().find(|addresses| !addresses.is_empty());
        let advertised =
            advertised.unwrap_or_else(|| vec![fallback.unwrap_or(Ipv4Addr::LOCALHOST.into())]);
        if let Some(address) =
            advertised.iter().find(|address| address.is_unspecified() || address.is_multicast())
        {
            return Err(StartError(format!(
                "machines cannot be sent to {address}: give --advertise one of this server's addresses"
            )));
        }
        let site = Site { advertised, has_interfaces: !dhcp.is_empty(), http_port, https_port };
        Ok(Self { http, https, dhcp, tftp, dns, site })
    }
}

fn ipv4_addresses(interface: &str) -> Result<Vec<Ipv4Addr>, StartError> {
    let all = if_addrs::get_if_addrs()
        .map_err(|error| StartError(format!("cannot list the interfaces: {error}")))?;
    // An address with a label, `eth0:1`, is listed under that.
    let on_it = all.iter().filter(|found| found.name.split(':').next() == Some(interface));
    let addresses: Vec<Ipv4Addr> = (on_it.map(if_addrs::Interface::ip))
        .filter_map(|address| if let IpAddr::V4(address) = address { Some(address) } else { None })
        .collect();
    if !addresses.is_empty() {
        return Ok(addresses);
    }
    let usable = all.iter().filter(|found| found.ip().is_ipv4()).map(|found| found.name.as_str());
    let usable = text::list(usable.collect::<std::collections::BTreeSet<_>>());
    Err(StartError(match Path::new("/sys/class/net").join(interface).exists() {
        true => format!(
            "interface {interface} has no IPv4 address: give it one in the subnet that it serves"
        ),
        false => {
            format!("there is no interface named {interface}: --interface takes one of {usable}")
        }
    }))
}

fn listen(flag: &str, address: SocketAddr) -> Result<(TcpListener, u16), StartError> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(4_096)?;
        let port = listener.local_addr()?.port();
        Ok((listener, port))
    };
    listen().map_err(|error| {
        let remedy = format!("stop that program, or choose another port with --{flag}");
        refused(&format!("{} on {address}", flag.to_uppercase()), &error, &remedy)
    })
}

fn refused(what: &str, error: &io::Error, if_in_use: &str) -> StartError {
    StartError(match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("cannot serve {what}: the port is already in use; {if_in_use}")
        }
        io::ErrorKind::PermissionDenied => format!(
            "cannot serve {what}: permission denied; ports below 1024 need root or the privilege \
             CAP_NET_BIND_SERVICE (`setcap cap_net_bind_service=+ep` on the executable)"
        ),
        io::ErrorKind::AddrNotAvailable => {
            format!("cannot serve {what}: this machine has no such address")
        }
        _ => format!("cannot serve {what}: {error}"),
    })
}
