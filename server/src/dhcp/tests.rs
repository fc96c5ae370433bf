use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, SocketAddrV4},
};

use dhcproto::{
    Decodable,
    v4::{Message, MessageType, MessageType::*},
};
use jiff::Timestamp;
use lariat_model::{Mac, event::Event};
use proptest::prelude::*;
use serde_json::json;

use super::{
    answer::{Network, Silence, answer},
    wire::{Request, gather},
};
use crate::{
    directory::{Directory, Nic},
    site::Site,
    store::Lease,
};

const SERVER: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 1);
const NODE: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 69);
const RELAY: Ipv4Addr = Ipv4Addr::new(10, 12, 0, 1);
const SCRIPT: &str = "http://10.11.0.1:8080/boot/ipxe/02-00-00-00-00-01";
const PXE: (u8, &[u8]) = (60, b"PXEClient:Arch:00000:UNDI:002001");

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

/// NICs 1 and 2 are one host's, 3 is behind the relay, 4 is in a subnet with `dhcp: off`, 5 is a BMC.
struct Lan {
    directory: Directory,
    leases: HashMap<Ipv4Addr, Lease>,
    events: Vec<Event>,
}

#[derive(Debug)]
struct Heard {
    bytes: Vec<u8>,
    message: Message,
    options: BTreeMap<u8, Vec<u8>>,
    to: SocketAddrV4,
}

impl Heard {
    fn kind(&self) -> MessageType {
        self.message.opts().msg_type().unwrap()
    }

    fn file(&self) -> &str {
        std::str::from_utf8(&self.bytes[108..236]).unwrap().trim_end_matches('\0')
    }
}

impl Lan {
    fn new() -> Self {
        let mut directory = Directory::default();
        for (name, cidr, dhcp) in [
            ("a", "10.11.0.0/24", "serve"),
            ("b", "10.12.0.0/24", "serve"),
            ("c", "10.13.0.0/24", "off"),
        ] {
            let subnet = json!({"purpose": "private", "cidr": cidr, "dhcp": dhcp, "gateway": cidr.replace(".0/24", ".254")});
            directory
                .subnets
                .push((name.parse().unwrap(), serde_json::from_value(subnet).unwrap()));
        }
        for (nic, host, address) in
            [(1, 1, [11, 69]), (2, 1, [11, 69]), (3, 2, [12, 9]), (4, 3, [13, 9]), (5, 1, [11, 5])]
        {
            let (name, addresses) =
                (format!("n{host}").parse().unwrap(), vec![[10, address[0], 0, address[1]].into()]);
            directory.nics.insert(
                mac(nic),
                Nic { host, name, is_bmc: nic == 5, skips_ipxe: false, addresses },
            );
        }
        Self { directory, leases: HashMap::new(), events: Vec::new() }
    }

    fn send(&mut self, packet: &[u8]) -> Result<Option<Heard>, Silence> {
        let Some(request) = Request::decode(packet) else { return Ok(None) };
        let site = Site {
            advertised: vec![SERVER.into()],
            has_interfaces: true,
            http_port: 8080,
            https_port: 8443,
        };
        let link = [SERVER, Ipv4Addr::new(10, 13, 0, 1)];
        let network =
            Network { directory: &self.directory, leases: &self.leases, site: &site, link: &link };
        let answer = answer(&request, &network, Timestamp::UNIX_EPOCH)?;
        self.leases.extend(answer.lease.map(|lease| (lease.address, lease)));
        self.events.extend(answer.events);
        Ok(answer.reply.map(|(reply, to)| {
            let (bytes, mut options) = (reply.encode(&request), BTreeMap::new());
            gather(&bytes[240..], &mut options);
            Heard { message: Message::from_bytes(&bytes).unwrap(), bytes, options, to }
        }))
    }

    fn ask(&mut self, nic: u8, kind: MessageType, options: &[(u8, &[u8])]) -> Heard {
        self.send(&packet(nic, kind, options)).unwrap().unwrap()
    }
}

#[test]
fn a_known_host_is_offered_its_address_and_then_leased_it() {
    let mut lan = Lan::new();
    let offer = lan.ask(1, Discover, &[]);
    assert_eq!(
        (offer.kind(), offer.message.yiaddr(), offer.message.xid()),
        (Offer, NODE, 0xcafe_f00d)
    );
    assert_eq!(
        (offer.to, offer.bytes.len(), offer.bytes[240]),
        ("255.255.255.255:68".parse().unwrap(), 300, 53)
    );
    assert_eq!(
        [&offer.options[&1][..], &offer.options[&3], &offer.options[&54]],
        [[255, 255, 255, 0], [10, 11, 0, 254], SERVER.octets()]
    );
    assert!(offer.file().is_empty() && lan.leases.is_empty());

    assert_eq!(
        lan.ask(1, MessageType::Request, &[(50, &NODE.octets()), (54, &SERVER.octets())]).kind(),
        Ack
    );
    assert_eq!(lan.leases[&NODE].mac, mac(1));

    let mut renewal = packet(1, MessageType::Request, &[]);
    renewal[12..16].copy_from_slice(&NODE.octets());
    let renewed = lan.send(&renewal).unwrap().unwrap();
    assert_eq!((renewed.kind(), renewed.to), (Ack, SocketAddrV4::new(NODE, 68)));
    assert_eq!(lan.ask(1, MessageType::Request, &[(50, &[10, 11, 0, 70])]).kind(), Nak);
}

#[test]
fn what_is_not_ours_to_answer_gets_silence() {
    let silence = |packet: Vec<u8>| Lan::new().send(&packet).unwrap_err();
    let other = Ipv4Addr::new(10, 11, 0, 2);
    assert_eq!(silence(packet(9, Discover, &[PXE])), Silence::UnknownMac);
    assert_eq!(
        silence(packet(9, MessageType::Request, &[(50, &NODE.octets())])),
        Silence::UnknownMac
    );
    assert_eq!(silence(packet(3, Discover, &[])), Silence::WrongNetwork { on: SERVER });
    assert_eq!(silence(packet(4, Discover, &[])), Silence::WrongNetwork { on: SERVER });
    assert_eq!(
        silence(packet(1, MessageType::Request, &[(54, &other.octets())])),
        Silence::OtherServerChosen(other)
    );
}

#[test]
fn a_relay_chooses_the_subnet_and_gets_the_reply_with_its_option_last() {
    let circuit = [1, 3, 0xff, 0, 7, 99, 0];
    let mut discover = packet(3, Discover, &[(82, &circuit)]);
    discover[10] = 0x80;
    discover[24..28].copy_from_slice(&RELAY.octets());
    let offer = Lan::new().send(&discover).unwrap().unwrap();
    assert_eq!((offer.to, offer.message.giaddr()), (SocketAddrV4::new(RELAY, 67), RELAY));
    assert_eq!(
        (offer.message.yiaddr(), offer.message.flags().broadcast()),
        ([10, 12, 0, 9].into(), true)
    );
    let tail = [&[82, 7], &circuit[..], &[255]].concat();
    assert!(offer.bytes.windows(tail.len()).any(|window| window == tail));
}

#[test]
fn each_architecture_gets_its_loader_without_option_97() {
    for (number, file) in [
        (0, "undionly.kpxe"),
        (7, "ipxe-x86_64.efi"),
        (9, "ipxe-x86_64.efi"),
        (11, "ipxe-arm64.efi"),
    ] {
        let offer = Lan::new().ask(1, Discover, &[PXE, (93, &[0, number])]);
        assert_eq!(
            (offer.file(), offer.message.siaddr(), offer.options.get(&60)),
            (file, SERVER, None)
        );
    }
    for (number, file) in [(16, "ipxe-x86_64.efi"), (19, "ipxe-arm64.efi")] {
        let offer = Lan::new().ask(
            1,
            Discover,
            &[(60, b"HTTPClient:Arch:00016:UNDI:003001"), (93, &[0, number])],
        );
        assert_eq!(offer.file(), format!("http://10.11.0.1:8080/boot/loaders/{file}"));
        assert_eq!(offer.options[&60], b"HTTPClient");
    }
    let mut lan = Lan::new();
    assert_eq!(lan.ask(1, Discover, &[PXE, (93, &[0, 27])]).file(), "");
    assert_eq!(lan.events[1], Event::UnknownArchitecture { mac: mac(1), number: 27 });
}

#[test]
fn ipxe_gets_the_script_unless_it_cannot_fetch_one() {
    let file = |options: &[(u8, &[u8])]| {
        Lan::new().ask(1, Discover, &[&[PXE], options].concat()).file().to_owned()
    };
    assert_eq!(file(&[]), "undionly.kpxe");
    assert_eq!(file(&[(77, b"iPXE")]), SCRIPT);
    assert_eq!(file(&[(77, b"iPXE"), (175, &[0x13, 1, 1, 0x18, 1, 1])]), SCRIPT);
    assert_eq!(file(&[(77, b"iPXE"), (175, &[0x18, 1, 1, 0x21, 1, 1])]), "ipxe.pxe");
}

#[test]
fn a_bmc_and_a_host_that_skips_ipxe_get_an_address_and_no_boot_file() {
    let mut lan = Lan::new();
    lan.directory.nics.get_mut(&mac(1)).unwrap().skips_ipxe = true;
    for (nic, address) in [(1, NODE), (5, [10, 11, 0, 5].into())] {
        let offer = lan.ask(nic, Discover, &[PXE]);
        assert_eq!((offer.message.yiaddr(), offer.file()), (address, ""));
    }
}

#[test]
fn option_67_ends_in_a_zero_byte() {
    assert_eq!(
        Lan::new().ask(1, Discover, &[PXE, (55, &[1, 67])]).options[&67],
        b"undionly.kpxe\0"
    );
}

#[test]
fn three_client_ids_of_one_mac_are_one_lease() {
    let mut lan = Lan::new();
    for id in [&[][..], &[1, 2, 0, 0, 0, 0, 1], &[0xff, 0, 0, 0, 1, 0, 4, 9, 9]] {
        let options = [(50, &NODE.octets()[..]), (61, id)];
        let ack = lan.ask(1, MessageType::Request, &options[..if id.is_empty() { 1 } else { 2 }]);
        assert_eq!((ack.kind(), ack.message.yiaddr(), lan.leases.len()), (Ack, NODE, 1));
    }
}

#[test]
fn one_nic_holds_the_address_until_the_machine_restarts_or_lets_go() {
    let (mut lan, wanted) = (Lan::new(), (50, &NODE.octets()[..]));
    lan.ask(1, MessageType::Request, &[wanted]);
    assert_eq!(lan.send(&packet(2, Discover, &[])).unwrap_err(), Silence::HeldByOtherNic(mac(1)));
    assert_eq!(lan.ask(2, MessageType::Request, &[wanted]).kind(), Nak);
    assert_eq!(lan.ask(2, MessageType::Request, &[wanted, PXE]).kind(), Ack);
    assert_eq!(lan.send(&packet(1, Discover, &[])).unwrap_err(), Silence::HeldByOtherNic(mac(2)));
    assert!(lan.send(&packet(2, Release, &[])).unwrap().is_none());
    assert_eq!(lan.ask(1, Discover, &[]).kind(), Offer);
}

#[test]
fn options_are_found_after_odd_ones_in_parts_and_in_the_file_field() {
    let mut discover =
        packet(1, Discover, &[(12, b"caf\xe9"), (81, &[0, 0]), (77, b"iP"), (52, &[1]), PXE]);
    discover[108..113].copy_from_slice(&[77, 2, b'X', b'E', 255]);
    assert_eq!(Lan::new().send(&discover).unwrap().unwrap().file(), SCRIPT);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, ..crate::tests::seeded() })]

    #[test]
    fn no_damaged_packet_panics_or_gets_anothers_address(
        kind in 0..10_u8,
        options in prop::collection::vec((any::<u8>(), prop::collection::vec(any::<u8>(), 0..255)), 0..6),
        damage in prop::collection::vec((0..260_usize, any::<u8>()), 0..4),
        length in 200..2_000_usize,
    ) {
        let options: Vec<(u8, &[u8])> = options.iter().map(|(code, value)| (*code, &value[..])).chain([PXE]).collect();
        let mut bytes = packet(1, kind.into(), &options);
        for (at, byte) in damage {
            bytes[at] = byte;
        }
        bytes.truncate(length);
        let mut lan = Lan::new();
        if let Ok(Some(heard)) = lan.send(&bytes) {
            let own = &lan.directory.nics[&Mac::from_bytes(heard.message.chaddr()).unwrap()].addresses;
            prop_assert!(heard.message.yiaddr().is_unspecified() || own.contains(&heard.message.yiaddr()));
            prop_assert!(heard.bytes.len() >= 300);
        }
    }
}
