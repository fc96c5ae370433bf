//! Takes all of the server's ports before anything else is started, or says why it cannot.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
};

use lariat_dhcp::{PROXY_PORT, SERVER_PORT};
use lariat_model::text;
use tokio::net::{TcpListener, TcpSocket, UdpSocket};

use crate::{
    Config, StartError, dhcp, dns,
    site::{Interface, Refusal, Site},
};

const TFTP_PORT: u16 = 69;

pub(crate) struct Sockets {
    pub(crate) http: TcpListener,
    pub(crate) https: TcpListener,
    pub(crate) boot: BootSockets,
    pub(crate) site: Site,
}

/// What runs on the named interfaces: DHCP for each of them, and the rest for each address.
#[derive(Default)]
pub(crate) struct BootSockets {
    pub(crate) dhcp: Vec<dhcp::Listener>,
    pub(crate) tftp: Vec<std::net::UdpSocket>,
    pub(crate) dns: Vec<(UdpSocket, TcpListener)>,
    pub(crate) interfaces: Vec<Interface>,
    /// Why the server cannot start.
    pub(crate) refused: Vec<Refusal>,
    /// What it runs without. Many a site has its own DNS on this machine, and no use for a proxy.
    pub(crate) unserved: Vec<Refusal>,
}

impl Sockets {
    pub(crate) fn bind(config: &Config) -> Result<Self, StartError> {
        let boot = BootSockets::bind(config);
        if let Some(refusal) = boot.refused.first() {
            return Err(refusal.clone().into());
        }
        let ((http, http_port), (https, https_port)) =
            (listen("http", config.http)?, listen("https", config.https)?);
        let site = Site {
            advertised: advertised(config, &boot.interfaces)?,
            interfaces: boot.interfaces.clone(),
            unserved: boot.unserved.clone(),
            http_port,
            https_port,
        };
        Ok(Self { http, https, boot, site })
    }
}

impl BootSockets {
    pub(crate) fn bind(config: &Config) -> Self {
        let mut sockets = Self::default();
        for name in config.interfaces.iter().collect::<BTreeSet<_>>() {
            match interface(name) {
                Ok(interface) => sockets.add(interface, !config.no_dns),
                Err(refusal) => sockets.refused.push(refusal),
            }
        }
        sockets
    }

    fn add(&mut self, interface: Interface, with_dns: bool) {
        let Interface { name, addresses } = &interface;
        let refusal = |service: &str, on: &dyn std::fmt::Display, port: u16, error| {
            let remedy = format!("stop the other {service} server");
            refused(&format!("{service} on {on}, UDP port {port}"), port, &error, &remedy)
        };
        match dhcp::bind(name, addresses, SERVER_PORT) {
            Ok(listener) => self.dhcp.push(listener),
            Err(error) => self.refused.push(refusal("DHCP", name, SERVER_PORT, error)),
        }
        match dhcp::bind(name, addresses, PROXY_PORT) {
            Ok(listener) => self.dhcp.push(listener),
            Err(error) => self.unserved.push(refusal("ProxyDHCP", name, PROXY_PORT, error)),
        }
        for &address in addresses {
            match std::net::UdpSocket::bind((address, TFTP_PORT)) {
                Ok(socket) => self.tftp.push(socket),
                Err(error) => self.refused.push(refusal("TFTP", &address, TFTP_PORT, error)),
            }
            match with_dns.then(|| dns::bind((address, dns::PORT).into())) {
                Some(Ok(sockets)) => self.dns.push(sockets),
                Some(Err(error)) => self.unserved.push(refusal("DNS", &address, dns::PORT, error)),
                None => {}
            }
        }
        self.interfaces.push(interface);
    }
}

fn advertised(config: &Config, interfaces: &[Interface]) -> Result<Vec<IpAddr>, StartError> {
    let own = interfaces.iter().flat_map(|it| &it.addresses).map(|&it| it.into()).collect();
    // Without either, machines can be sent only to where the web ports are.
    let web = [config.http.ip(), config.https.ip()].into_iter().find(|it| !it.is_unspecified());
    let advertised = ([config.advertise.clone(), own].into_iter().find(|list| !list.is_empty()))
        .unwrap_or_else(|| vec![web.unwrap_or(Ipv4Addr::LOCALHOST.into())]);
    match advertised.iter().find(|address| address.is_unspecified() || address.is_multicast()) {
        Some(address) => Err(StartError(format!(
            "machines cannot be sent to {address}: give --advertise one of this server's addresses"
        ))),
        None => Ok(advertised),
    }
}

pub(crate) fn interface(name: &str) -> Result<Interface, Refusal> {
    let refusal = |cause, remedy| Refusal { cause, remedy, port: None, lacks_privilege: false };
    let all = if_addrs::get_if_addrs()
        .map_err(|error| refusal("cannot list the interfaces".into(), error.to_string()))?;
    // An address with a label, `eth0:1`, is listed under that.
    let on_it = all.iter().filter(|found| found.name.split(':').next() == Some(name));
    let addresses: Vec<Ipv4Addr> = (on_it.map(if_addrs::Interface::ip))
        .filter_map(|address| if let IpAddr::V4(address) = address { Some(address) } else { None })
        .collect();
    if !addresses.is_empty() {
        return Ok(Interface { name: name.into(), addresses });
    }
    let usable = all.iter().filter(|found| found.ip().is_ipv4()).map(|found| found.name.as_str());
    let usable = text::list(usable.collect::<BTreeSet<_>>());
    Err(match !name.contains('/') && Path::new("/sys/class/net").join(name).exists() {
        true => refusal(
            format!("interface {name} has no IPv4 address"),
            "give it one in the subnet that it serves".into(),
        ),
        false => refusal(
            format!("there is no interface named {}", text::line(name, 64)),
            format!("--interface takes one of {usable}"),
        ),
    })
}

pub(crate) fn listen(flag: &str, address: SocketAddr) -> Result<(TcpListener, u16), Refusal> {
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
        refused(&format!("{} on {address}", flag.to_uppercase()), address.port(), &error, &remedy)
    })
}

fn refused(what: &str, port: u16, error: &io::Error, if_in_use: &str) -> Refusal {
    let (why, remedy) = match error.kind() {
        io::ErrorKind::AddrInUse => ("the port is already in use".into(), if_in_use),
        io::ErrorKind::PermissionDenied => (
            "permission denied".into(),
            "ports below 1024 need root or the privilege CAP_NET_BIND_SERVICE \
             (`setcap cap_net_bind_service=+ep` on the executable)",
        ),
        io::ErrorKind::AddrNotAvailable => {
            ("this machine has no such address".into(), "give one that `ip address` lists")
        }
        _ => (error.to_string(), "see what the kernel's log says"),
    };
    let lacks_privilege = error.kind() == io::ErrorKind::PermissionDenied;
    Refusal {
        cause: format!("cannot serve {what}: {why}"),
        remedy: remedy.into(),
        port: Some(port),
        lacks_privilege,
    }
}

impl From<Refusal> for StartError {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.to_string())
    }
}
