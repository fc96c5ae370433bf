use super::*;
use crate::probe;

const UEFI: (u8, &[u8]) = (93, &[0, 7]);
const BORROWED: Ipv4Addr = Ipv4Addr::new(10, 11, 0, 222);

fn lan() -> Lan {
    Lan::with(json!({"dhcp": "proxy"}))
}

#[test]
fn bios_is_offered_a_file_with_no_address_and_told_to_boot_it() {
    let (mut lan, uuid) = (lan(), [7; 17]);
    let offer = lan.ask(1, Discover, &[PXE, (97, &uuid)]);
    assert_eq!(
        (offer.kind(), offer.file(), offer.message.siaddr()),
        (Offer, "undionly.kpxe", SERVER)
    );
    assert!(offer.message.yiaddr().is_unspecified() && offer.message.flags().broadcast());
    let expected = [
        (43, vec![6, 1, 8, 255]),
        (53, vec![2]),
        (54, SERVER.octets().into()),
        (60, b"PXEClient".into()),
        (97, uuid.into()),
    ];
    assert_eq!(offer.options, expected.into());
    assert!(lan.disk.is_empty() && matches!(lan.events[..], [Event::DhcpProxied { .. }]));
}

#[test]
fn uefi_without_option_97_is_answered_on_port_67_and_on_4011() {
    for mut lan in [lan(), Lan::new()] {
        assert_eq!(lan.ask(1, Discover, &[PXE, UEFI]).options.get(&43), None);
        for port in [68, 4011] {
            let from = SocketAddrV4::new(BORROWED, port);
            let request = with(packet(1, Request, &[PXE, UEFI]), CIADDR, BORROWED);
            let ack = lan.send_from(Some(from), &request).unwrap().unwrap();
            assert_eq!((ack.kind(), ack.to, ack.file()), (Ack, from, "ipxe-x86_64.efi"));
            assert_eq!((&ack.options[&60][..], ack.message.siaddr()), (&b"PXEClient"[..], SERVER));
            assert!(ack.message.yiaddr().is_unspecified() && lan.disk.is_empty());
        }
    }
}

#[test]
fn ipxe_gets_its_script_and_http_boot_its_url() {
    let offer = lan().ask(1, Discover, &[PXE, (77, b"iPXE")]);
    assert_eq!((offer.file(), offer.message.siaddr()), (SCRIPT, SERVER));
    let offer = lan().ask(1, Discover, &[(60, b"HTTPClient:Arch:00016"), (93, &[0, 16])]);
    assert_eq!(offer.file(), "http://10.11.0.1:8080/boot/loaders/ipxe-x86_64.efi");
    assert_eq!(offer.options[&60], b"HTTPClient");
}

#[test]
fn a_proxy_leaves_addresses_strangers_and_operating_systems_to_the_other_server() {
    let mut lan = lan();
    assert_eq!(lan.send(&packet(100, Discover, &[PXE])).unwrap_err(), Silence::UnknownMac);
    assert_eq!(lan.send(&packet(1, Discover, &[])).unwrap_err(), Silence::NothingToBoot);
    assert_eq!(lan.send(&packet(5, Discover, &[PXE])).unwrap_err(), Silence::NothingToBoot);

    let request = packet(1, Request, &[PXE, (50, &BORROWED.octets()), (54, &[10, 11, 0, 2])]);
    assert!(lan.send(&request).unwrap().is_none());
    assert_eq!((lan.borrowed, lan.events.len(), lan.disk.len()), (Some(BORROWED), 0, 0));
}

#[test]
fn a_proxy_answers_through_a_relay() {
    let mut lan = Lan::new();
    lan.set(1, json!({"dhcp": "proxy"}));
    let offer = lan.hear(&with(packet(3, Discover, &[PXE]), GIADDR, RELAY));
    assert_eq!((offer.to, offer.file()), (SocketAddrV4::new(RELAY, 67), "undionly.kpxe"));
}

#[test]
fn a_probe_tells_a_server_from_a_proxy() {
    let found = |mut lan: Lan| {
        let offer = lan.hear(&probe::discover(mac(1), 7)).bytes;
        assert_eq!(probe::offer(&offer, 8), None);
        let offer = probe::offer(&offer, 7).unwrap();
        (offer.server, offer.gives_address, offer.boot_file.unwrap())
    };
    assert_eq!(found(Lan::new()), (SERVER, true, "ipxe-x86_64.efi".into()));
    assert_eq!(found(lan()), (SERVER, false, "ipxe-x86_64.efi".into()));
}

#[test]
fn with_dhcp_off_the_address_that_a_host_takes_is_noted_in_silence() {
    let mut lan = Lan::with(json!({"dhcp": "off"}));
    let request = packet(1, Request, &[PXE, (50, &BORROWED.octets()), (54, &[10, 11, 0, 2])]);
    assert!(lan.send(&request).unwrap().is_none());
    assert_eq!((lan.borrowed, lan.events.len()), (Some(BORROWED), 0));
}
