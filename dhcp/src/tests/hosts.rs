use super::*;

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
    assert!(offer.file().is_empty() && lan.disk.is_empty());

    assert_eq!(lan.ask(1, Request, &[(50, &NODE.octets()), (54, &SERVER.octets())]).kind(), Ack);
    assert_eq!(lan.disk[&NODE].mac, mac(1));

    let mut renewal = packet(1, Request, &[]);
    renewal[12..16].copy_from_slice(&NODE.octets());
    let renewed = lan.send(&renewal).unwrap().unwrap();
    assert_eq!((renewed.kind(), renewed.to), (Ack, SocketAddrV4::new(NODE, 68)));
    assert_eq!(lan.ask(1, Request, &[(50, &[10, 11, 0, 70])]).kind(), Nak);
}

#[test]
fn what_is_not_ours_to_answer_gets_silence() {
    let silence = |packet: Vec<u8>| Lan::new().send(&packet).unwrap_err();
    let other = Ipv4Addr::new(10, 11, 0, 2);
    assert_eq!(silence(packet(9, Discover, &[PXE])), Silence::UnknownMac);
    assert_eq!(silence(packet(9, Request, &[(50, &NODE.octets())])), Silence::UnknownMac);
    assert_eq!(silence(packet(3, Discover, &[])), Silence::WrongNetwork { on: SERVER });
    assert_eq!(silence(packet(4, Discover, &[])), Silence::WrongNetwork { on: SERVER });
    assert_eq!(
        silence(packet(1, Request, &[(54, &other.octets())])),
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
    lan.nics.get_mut(&mac(1)).unwrap().skips_ipxe = true;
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
        let ack = lan.ask(1, Request, &options[..if id.is_empty() { 1 } else { 2 }]);
        assert_eq!((ack.kind(), ack.message.yiaddr(), lan.disk.len()), (Ack, NODE, 1));
    }
}

#[test]
fn one_nic_holds_the_address_until_the_machine_restarts_or_lets_go() {
    let (mut lan, wanted) = (Lan::new(), (50, &NODE.octets()[..]));
    lan.ask(1, Request, &[wanted]);
    assert_eq!(lan.send(&packet(2, Discover, &[])).unwrap_err(), Silence::HeldByOtherNic(mac(1)));
    assert_eq!(lan.ask(2, Request, &[wanted]).kind(), Nak);
    assert_eq!(lan.ask(2, Request, &[wanted, PXE]).kind(), Ack);
    assert_eq!(lan.send(&packet(1, Discover, &[])).unwrap_err(), Silence::HeldByOtherNic(mac(2)));
    assert!(lan.send(&with(packet(2, Release, &[]), CIADDR, NODE)).unwrap().is_none());
    assert_eq!(lan.ask(1, Discover, &[]).kind(), Offer);
}

#[test]
fn options_are_found_after_odd_ones_in_parts_and_in_the_file_field() {
    let mut discover =
        packet(1, Discover, &[(12, b"caf\xe9"), (81, &[0, 0]), (77, b"iP"), (52, &[1]), PXE]);
    discover[108..113].copy_from_slice(&[77, 2, b'X', b'E', 255]);
    assert_eq!(Lan::new().send(&discover).unwrap().unwrap().file(), SCRIPT);
}

#[test]
fn ipxe_on_arm64_says_so_in_its_scripts_url() {
    let offer = Lan::new().ask(1, Discover, &[PXE, (77, b"iPXE"), (93, &[0, 11])]);
    assert_eq!(offer.file(), format!("{SCRIPT}?arch=arm64"));
}

#[test]
fn a_relay_in_a_fabric_names_the_link_and_may_pass_for_the_server() {
    let (mut lan, loopback, anycast) = (Lan::new(), Ipv4Addr::new(192, 0, 2, 7), [10, 12, 0, 254]);
    let relay =
        [&[1, 4][..], b"swp1", &[5, 4, 10, 12, 0, 0, 11, 4], &anycast, &[2, 2, 0xab, 1]].concat();
    let request = packet(3, Request, &[(50, &[10, 12, 0, 9]), (54, &anycast), (82, &relay)]);
    let ack = lan.hear(&with(request.clone(), GIADDR, loopback));
    assert_eq!((ack.kind(), ack.to), (Ack, SocketAddrV4::new(loopback, 67)));
    assert_eq!((&ack.options[&54], &ack.options[&82]), (&anycast.to_vec(), &relay));
    assert_eq!(lan.disk.values().next().unwrap().client.port().unwrap(), "swp1 on 0xab01");

    // A client cannot move itself to another subnet by writing the option.
    assert_eq!(lan.send(&request).unwrap_err(), Silence::WrongNetwork { on: SERVER });
}

#[test]
fn a_nak_goes_to_the_relay_for_broadcast_with_its_reason() {
    let nak = Lan::new().hear(&with(packet(3, Request, &[(50, &[10, 12, 0, 77])]), GIADDR, RELAY));
    assert_eq!((nak.kind(), nak.to.port(), nak.message.flags().broadcast()), (Nak, 67, true));
    assert_eq!(nak.options[&56], b"it asked for 10.12.0.77, and has 10.12.0.9");
    assert!(nak.message.yiaddr().is_unspecified() && !nak.options.contains_key(&51));
}

#[test]
fn an_inform_gets_the_settings_and_no_lease() {
    let mut lan = Lan::new();
    let ack = lan.hear(&with(packet(1, Inform, &[]), CIADDR, NODE));
    assert_eq!((ack.kind(), ack.to), (Ack, SocketAddrV4::new(NODE, 68)));
    assert_eq!(ack.options[&15], b"example.org");
    assert!(ack.message.yiaddr().is_unspecified() && !ack.options.contains_key(&51));
    assert!(lan.disk.is_empty() && lan.send(&packet(1, Inform, &[])).is_err());
}

#[test]
fn a_host_that_declines_its_address_is_on_the_timeline() {
    let mut lan = Lan::new();
    lan.obtain(1);
    assert!(lan.send(&packet(1, Decline, &[(50, &NODE.octets())])).unwrap().is_none());
    assert_eq!(lan.events.last(), Some(&Event::DhcpDeclined { mac: mac(1), address: NODE }));
    assert_eq!(lan.disk[&NODE].expires_at, lan.now);
}

#[test]
fn a_client_that_floods_is_cut_off_alone_and_for_that_second() {
    let (mut throttle, now) = (crate::Throttle::default(), Timestamp::UNIX_EPOCH);
    assert_eq!((0..10_000).filter(|_| throttle.admits(mac(1), now)).count(), 32);
    assert!(throttle.admits(mac(2), now));
    assert!(throttle.admits(mac(1), now + SignedDuration::from_secs(1)));
}
