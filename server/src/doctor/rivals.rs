//! Who else answers DHCP on an interface, and whether that suits the subnets there.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddrV4},
    time::Duration,
};

use futures_util::future::join_all;
use lariat_dhcp::{
    CLIENT_PORT, SERVER_PORT,
    probe::{self, Offer},
};
use lariat_model::{
    Mac, Name,
    doctor::{Check, Finding},
    hash::sha256,
    inventory::{Dhcp, Subnet},
};
use tokio::{net::UdpSocket, time::timeout};

use crate::{dhcp, site::Interface, sockets, vault};

/// dnsmasq pings an address for three seconds before it offers it.
const ROUND: Duration = Duration::from_millis(2_500);
const ROUNDS: usize = 2;
const MOST_OFFERS: usize = 16;

/// Offers from `own` are Lariat's, on any server. `subnets` is None while the inventory cannot be read.
pub(super) async fn on(
    interfaces: &[String],
    own: &[IpAddr],
    subnets: Option<&BTreeMap<Name, Subnet>>,
) -> Vec<Finding> {
    let check = |name: String| async move {
        let name = &name;
        let interface = match sockets::interface(name) {
            Ok(interface) => interface,
            // Before a start, the check of the ports has said so.
            Err(_) if subnets.is_none() => return vec![],
            Err(refusal) => return vec![Check::Dhcp.problem(refusal.cause, refusal.remedy)],
        };
        match offers(name).await {
            Ok(mut offers) => {
                offers.retain(|offer| !own.contains(&offer.server.into()));
                judge(&interface, &offers, subnets)
            }
            Err(error) => vec![Check::Dhcp.warning(
                format!("cannot look for other servers on {name}: {error}"),
                "that needs UDP port 68, and so root or CAP_NET_BIND_SERVICE, and the link up",
            )],
        }
    };
    join_all(BTreeSet::from_iter(interfaces).into_iter().cloned().map(check)).await.concat()
}

async fn offers(interface: &str) -> io::Result<BTreeSet<Offer>> {
    let socket = dhcp::broadcast_socket(interface)?;
    // This machine's own DHCP client may have the port too.
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, CLIENT_PORT).into())?;
    let socket = UdpSocket::from_std(socket.into())?;

    // One MAC an interface, so that asking again ties up no second address.
    let [a, b, c, ..] = sha256(interface).0;
    let mac = Mac::from_bytes(&[0x02, b'L', b'D', a, b, c]).ok_or(io::ErrorKind::InvalidData)?;
    let [a, b, c, d, ..] = sha256(vault::random_token()).0;
    let xid = u32::from_be_bytes([a, b, c, d]);

    let (mut offers, mut packet) = (BTreeSet::new(), [0; 1_500]);
    for _ in 0..ROUNDS {
        socket.send_to(&probe::discover(mac, xid), (Ipv4Addr::BROADCAST, SERVER_PORT)).await?;
        let listen = async {
            while offers.len() < MOST_OFFERS {
                let length = socket.recv(&mut packet).await?;
                offers.extend(probe::offer(&packet[..length], xid));
            }
            io::Result::Ok(())
        };
        timeout(ROUND, listen).await.unwrap_or(Ok(()))?;
    }
    Ok(offers)
}

fn judge(
    Interface { name, addresses }: &Interface,
    offers: &BTreeSet<Offer>,
    subnets: Option<&BTreeMap<Name, Subnet>>,
) -> Vec<Finding> {
    let with_mode = |mode| {
        let is_here = |it: &Subnet| addresses.iter().any(|&own| it.cidr.contains(&IpAddr::V4(own)));
        let mut subnets = subnets.into_iter().flatten();
        subnets.find(|(_, it)| it.dhcp == Some(mode) && is_here(it)).map(|(name, _)| name)
    };
    let (served, proxied) = (with_mode(Dhcp::Serve), with_mode(Dhcp::Proxy));
    let verdict = |Offer { server, gives_address, boot_file }: &Offer| {
        let role = if *gives_address { "DHCP server" } else { "ProxyDHCP server" };
        let found = format!("another {role}, {server}, answers on {name}");
        match (served, proxied, boot_file) {
            (Some(subnet), ..) => Check::Dhcp.problem(
                format!("{found}, where subnet {subnet} has `dhcp: serve`"),
                match gives_address {
                    true => "a machine may take either offer: stop that server, or set `dhcp: proxy`",
                    false => "a machine may boot what it names: stop it, or have it ignore Lariat's hosts",
                },
            ),
            (_, Some(_), Some(file)) => Check::Dhcp.warning(
                format!("{found}, and names a boot file of its own, {file}"),
                "firmware may prefer that to Lariat's: have it name none for Lariat's hosts",
            ),
            _ if subnets.is_none() => Check::Dhcp.warning(
                found,
                "unless it is a Lariat on the same database, stop it before you use `dhcp: serve` \
                 there, or use `dhcp: proxy` or `dhcp: off`",
            ),
            _ => Check::Dhcp.ok(found),
        }
    };
    let mut findings: Vec<_> = offers.iter().map(verdict).collect();
    match proxied.filter(|_| !offers.iter().any(|offer| offer.gives_address)) {
        Some(subnet) => findings.push(Check::Dhcp.warning(
            format!("subnet {subnet} has `dhcp: proxy`, and no server on {name} offers a stranger an address"),
            "unless yours answers known MACs only, start it, or set `dhcp: serve`",
        )),
        None if findings.is_empty() => {
            findings.push(Check::Dhcp.ok(format!("no other server answers a stranger on {name}")));
        }
        None => {}
    }
    findings
}
