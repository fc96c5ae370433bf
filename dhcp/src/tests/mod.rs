mod hosts;
mod options;
mod pools;
mod properties;
mod proxy;

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddrV4},
};

use dhcproto::{
    Decodable,
    v4::{Message, MessageType, MessageType::*, Opcode},
};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{Mac, Name, event::Event, inventory::Subnet, lease::Lease};
use serde_json::{Value, json};

use crate::{Arrival, Leases, Network, Nic, Silence, answer, wire};

const SERVER: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 1);
const NODE: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 69);
const RELAY: Ipv4Addr = Ipv4Addr::new(10, 12, 0, 1);
const SCRIPT: &str = "http://10.11.0.1:8080/boot/ipxe/02-00-00-00-00-01";
const PXE: (u8, &[u8]) = (60, b"PXEClient:Arch:00000:UNDI:002001");

const CIADDR: usize = 12;
const GIADDR: usize = 24;

fn mac(number: u8) -> Mac {
    Mac::from_bytes(&[2, 0, 0, 0, 0, number]).unwrap()
}

/// A client's packet, made without the code under test.
fn packet(nic: u8, kind: MessageType, options: &[(u8, &[u8])]) -> Vec<u8> {
    let mut packet = vec![1, 1, 6, 0, 0xca, 0xfe, 0xf0, 0x0d];
    packet.resize(28, 0);
    packet.extend(mac(nic).bytes());
    packet.resize(236, 0);
    packet.extend([99, 130, 83, 99, 53, 1, kind.into()]);
    packet.extend(
        options.iter().flat_map(|(code, value)| [&[*code, value.len() as u8], *value].concat()),
    );
    packet.push(255);
    packet
}

fn with(mut packet: Vec<u8>, field: usize, address: Ipv4Addr) -> Vec<u8> {
    packet[field..field + 4].copy_from_slice(&address.octets());
    packet
}

/// NICs 1 and 2 are one host's, 3 is behind the relay, 4 is in a subnet with `dhcp: off`, 5 is a BMC.
/// Those from 100 on are strangers'.
struct Lan {
    subnets: Vec<(Name, Subnet)>,
    nics: HashMap<Mac, Nic>,
    revision: i64,
    now: Timestamp,
    leases: Leases,
    /// What the answers asked to have on disk.
    disk: HashMap<Ipv4Addr, Lease>,
    events: Vec<Event>,
    borrowed: Option<Ipv4Addr>,
}

#[derive(Debug)]
struct Heard {
    bytes: Vec<u8>,
    message: Message,
    options: wire::Options,
    to: SocketAddrV4,
}

impl Heard {
    fn kind(&self) -> MessageType {
        self.options[&53][0].into()
    }

    fn file(&self) -> &str {
        std::str::from_utf8(&self.bytes[108..236]).unwrap().trim_end_matches('\0')
    }
}

fn loader(architecture: u16, is_ipxe_rom: bool) -> Option<&'static str> {
    match architecture {
        0 if is_ipxe_rom => Some("ipxe.pxe"),
        0 => Some("undionly.kpxe"),
        7 | 9 | 16 => Some("ipxe-x86_64.efi"),
        11 | 19 => Some("ipxe-arm64.efi"),
        _ => None,
    }
}

impl Lan {
    fn new() -> Self {
        let subnets =
            [("a", 11, "serve"), ("b", 12, "serve"), ("c", 13, "off")].map(|(name, n, dhcp)| {
                let (cidr, gateway) = (format!("10.{n}.0.0/24"), format!("10.{n}.0.254"));
                let subnet =
                    json!({"purpose": "private", "cidr": cidr, "dhcp": dhcp, "gateway": gateway});
                (name.parse().unwrap(), serde_json::from_value(subnet).unwrap())
            });
        let nics = [(1, 1, 11, 69), (2, 1, 11, 69), (3, 2, 12, 9), (4, 3, 13, 9), (5, 1, 11, 5)];
        let nics = nics.map(|(nic, host, network, number)| {
            let name = format!("n{host}").parse().unwrap();
            let addresses = vec![[10, network, 0, number].into()];
            (mac(nic), Nic { host, name, is_bmc: nic == 5, skips_ipxe: false, addresses })
        });
        Self {
            subnets: subnets.into(),
            nics: nics.into(),
            revision: 0,
            now: Timestamp::UNIX_EPOCH,
            leases: Leases::default(),
            disk: HashMap::new(),
            events: Vec::new(),
            borrowed: None,
        }
    }

    /// With these keys on the server's own subnet.
    fn with(keys: Value) -> Self {
        let mut lan = Self::new();
        lan.set(0, keys);
        lan
    }

    fn set(&mut self, subnet: usize, keys: Value) {
        let mut spec = json!(self.subnets[subnet].1);
        spec.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self.subnets[subnet].1 = serde_json::from_value(spec).unwrap();
        self.revision += 1;
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn restart(&mut self) {
        self.leases = self.disk.values().cloned().collect();
    }

    fn send(&mut self, packet: &[u8]) -> Result<Option<Heard>, Silence> {
        self.send_from(None, packet)
    }

    /// With `from`, to port 4011.
    fn send_from(
        &mut self,
        from: Option<SocketAddrV4>,
        packet: &[u8],
    ) -> Result<Option<Heard>, Silence> {
        let Some(request) = crate::Request::decode(packet) else { return Ok(None) };
        let is_taken = |address| {
            address == SERVER || self.nics.values().any(|nic| nic.addresses.contains(&address))
        };
        let network = Network {
            revision: self.revision,
            domain: Some(&"example.org".parse().unwrap()),
            subnets: &self.subnets,
            nics: &self.nics,
            is_taken: &is_taken,
            boot_url: &|_| "http://10.11.0.1:8080".into(),
            loader,
        };
        let arrival = Arrival {
            link: &[SERVER, Ipv4Addr::new(10, 13, 0, 1)],
            from: from.unwrap_or(SocketAddrV4::new(request.ciaddr, 68)),
            on_proxy_port: from.is_some(),
        };
        self.now += SignedDuration::from_millis(1);
        let answer = answer(&request, arrival, &network, &mut self.leases, self.now)?;
        self.disk.extend(answer.lease.map(|lease| (lease.address, lease)));
        self.events.extend(answer.events);
        self.borrowed = answer.borrowed;
        Ok(answer.reply.map(|crate::Datagram { bytes, to }| {
            let options = wire::open(&bytes, Opcode::BootReply).unwrap().1;
            Heard { message: Message::from_bytes(&bytes).unwrap(), bytes, options, to }
        }))
    }

    fn hear(&mut self, packet: &[u8]) -> Heard {
        self.send(packet).unwrap().unwrap()
    }

    fn ask(&mut self, nic: u8, kind: MessageType, options: &[(u8, &[u8])]) -> Heard {
        self.hear(&packet(nic, kind, options))
    }

    /// Takes up an offer.
    fn select(&mut self, nic: u8, address: Ipv4Addr) -> MessageType {
        self.ask(nic, Request, &[(50, &address.octets()), (54, &SERVER.octets())]).kind()
    }

    fn obtain(&mut self, nic: u8) -> Ipv4Addr {
        let address = self.ask(nic, Discover, &[]).message.yiaddr();
        assert_eq!(self.select(nic, address), Ack);
        address
    }
}
