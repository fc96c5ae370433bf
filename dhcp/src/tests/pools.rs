use std::collections::HashSet;

use lariat_model::lease::LeaseKind;

use super::*;

fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 11, 0, number)
}

/// With a pool of this many addresses from .200.
fn lan(size: u8) -> Lan {
    Lan::with(json!({"pool": format!("10.11.0.200-{}", address(199 + size))}))
}

#[test]
fn a_stranger_gets_a_lease_that_outlives_a_restart_and_nothing_to_boot() {
    let mut lan = lan(4);
    let offer = lan.ask(100, Discover, &[PXE, (55, &[67])]);
    assert_eq!((offer.message.yiaddr(), offer.file()), (address(200), ""));
    assert_eq!(
        (&offer.options[&51][..], offer.options.get(&67)),
        (&3_600_u32.to_be_bytes()[..], None)
    );
    assert!(lan.disk.is_empty() && lan.events.is_empty());
    assert_eq!(lan.obtain(100), address(200));

    lan.restart();
    assert_eq!([lan.obtain(101), lan.obtain(100)], [address(201), address(200)]);
}

#[test]
fn with_discovery_a_strangers_firmware_is_led_to_its_script_and_other_clients_to_nothing() {
    let mut lan = Lan::with(json!({"pool": "10.11.0.200-10.11.0.209", "discovery": true}));
    let (for_host, offer) = (lan.ask(1, Discover, &[PXE]), lan.ask(100, Discover, &[PXE]));
    assert_eq!((offer.message.yiaddr(), offer.file()), (address(200), for_host.file()));
    assert_ne!(offer.file(), "");
    assert_eq!(lan.ask(101, Discover, &[]).file(), "");

    let mut off = Lan::with(json!({"pool": "10.11.0.200-10.11.0.209", "discovery": false}));
    assert_eq!(off.ask(100, Discover, &[PXE]).file(), "");
}

#[test]
fn a_lease_is_renewed_rebound_and_confirmed_after_a_reboot() {
    let mut lan = lan(4);
    let own = lan.obtain(100);
    let renewal = with(packet(100, Request, &[]), CIADDR, own);
    for (request, to) in [
        (renewal.clone(), SocketAddrV4::new(own, 68)),
        (with(renewal, GIADDR, address(254)), SocketAddrV4::new(address(254), 67)),
        (packet(100, Request, &[(50, &own.octets())]), SocketAddrV4::new(Ipv4Addr::BROADCAST, 68)),
    ] {
        lan.wait(1_800);
        let ack = lan.hear(&request);
        assert_eq!((ack.kind(), ack.message.yiaddr(), ack.to), (Ack, own, to));
        assert_eq!(lan.disk[&own].expires_at.duration_since(lan.now).as_secs(), 3_600);
    }
}

#[test]
fn a_full_pool_has_room_again_after_a_release_or_an_expiry() {
    let mut lan = lan(2);
    let [first, second] = [100, 101].map(|nic| lan.obtain(nic));
    let discover = packet(102, Discover, &[]);
    assert_eq!(lan.send(&discover).unwrap_err(), Silence::PoolFull { on: SERVER });
    assert_eq!(lan.obtain(1), NODE);

    let release = |nic| with(packet(nic, Release, &[]), CIADDR, second);
    assert_eq!(lan.send(&release(100)).unwrap_err(), Silence::NotOurLease(second));
    assert!(lan.send(&release(101)).unwrap().is_none());
    assert_eq!(lan.obtain(102), second);

    lan.wait(3_600);
    assert_eq!(lan.obtain(103), first);
    assert_eq!(lan.hear(&with(packet(100, Request, &[]), CIADDR, first)).kind(), Nak);
}

#[test]
fn a_machine_that_comes_back_has_its_old_address() {
    let mut lan = lan(4);
    let own = lan.obtain(100);
    lan.wait(100_000);
    assert_ne!(lan.obtain(101), own);
    assert_eq!(lan.obtain(100), own);
}

#[test]
fn a_pool_skips_what_is_some_other_machines() {
    let keys = json!({"pool": "10.11.0.0-10.11.0.255", "dns": ["10.11.0.2"],
        "reservations": {"10.11.0.40": "the printer"},
        "routes": [{"to": "10.99.0.0/16", "via": "10.11.0.3"}]});
    let mut lan = Lan::with(keys);
    let mut offered = HashSet::new();
    for nic in (100..=255).chain(100..=255) {
        let address = lan.ask(nic, Discover, &[]).message.yiaddr();
        offered.insert(address);
        // So that it is given another the next time.
        lan.select(nic, address);
        lan.send(&packet(nic, Decline, &[(50, &address.octets())])).unwrap();
    }
    let skipped: Vec<u8> = (0..=255).filter(|&n| !offered.contains(&address(n))).collect();
    assert_eq!(skipped, [0, 1, 2, 3, 5, 40, 69, 254, 255]);
}

#[test]
fn only_what_is_known_to_be_wrong_gets_a_nak() {
    let mut lan = lan(4);
    lan.set(1, json!({"pool": "10.12.0.200-10.12.0.209"}));
    let others = lan.obtain(100);
    let mut rebooted = |wanted: Ipv4Addr| {
        lan.send(&packet(101, Request, &[(50, &wanted.octets())]))
            .map(|heard| heard.unwrap().kind())
    };
    for wrong in [others, NODE, [10, 12, 0, 200].into()] {
        assert_eq!(rebooted(wrong), Ok(Nak), "{wrong}");
    }
    for unknown in [address(201), address(150), [192, 168, 1, 7].into()] {
        assert_eq!(rebooted(unknown), Err(Silence::NotOurLease(unknown)));
    }
    assert_eq!(lan.select(101, address(150)), Nak);
}

#[test]
fn one_mac_has_one_lease_in_a_pool_and_may_have_one_on_each_vlan() {
    let mut lan = lan(4);
    lan.set(1, json!({"pool": "10.12.0.200-10.12.0.209"}));
    let own = lan.obtain(100);
    for id in [&[1, 2, 0, 0, 0, 0, 100][..], &[0xff, 0, 0, 0, 1, 0, 4, 9, 9]] {
        assert_eq!(lan.ask(100, Discover, &[(61, id)]).message.yiaddr(), own);
    }
    assert_eq!(lan.select(100, address(203)), Nak);

    let far = packet(100, Request, &[(50, &[10, 12, 0, 200]), (54, &SERVER.octets())]);
    assert_eq!(lan.hear(&with(far, GIADDR, RELAY)).kind(), Ack);
    assert_eq!((lan.obtain(100), lan.disk.len()), (own, 2));
}

#[test]
fn a_declined_address_is_set_aside_and_a_client_that_declines_all_starves_nobody() {
    let mut lan = lan(8);
    for _ in 0..100 {
        let declined = lan.obtain(100);
        lan.send(&packet(100, Decline, &[(50, &declined.octets())])).unwrap();
    }
    assert_eq!(lan.disk[&address(200)].kind, LeaseKind::Declined);
    lan.restart();
    let given: HashSet<_> = (101..107).map(|nic| lan.obtain(nic)).collect();
    assert_eq!(given, (202..208).map(address).collect());
}

#[test]
fn discovers_from_made_up_macs_fill_no_pool_and_write_nothing() {
    let mut lan = lan(2);
    let offered = lan.ask(100, Discover, &[]).message.yiaddr();
    for nic in 101..=255 {
        lan.ask(nic, Discover, &[]);
    }
    assert!(lan.disk.is_empty());
    assert_eq!([lan.select(100, offered), lan.select(255, offered)], [Ack, Nak]);
}

#[test]
fn a_stranger_that_becomes_a_host_is_moved_to_its_own_address() {
    let mut lan = lan(4);
    let nic = lan.nics.remove(&mac(1)).unwrap();
    let pooled = lan.obtain(1);
    lan.nics.insert(mac(1), nic);
    assert_eq!(lan.hear(&with(packet(1, Request, &[]), CIADDR, pooled)).kind(), Nak);
    assert_eq!(lan.obtain(1), NODE);
}

#[test]
fn a_pool_is_served_only_with_dhcp_serve() {
    for mode in ["off", "proxy"] {
        let mut lan = lan(4);
        lan.set(0, json!({"dhcp": mode}));
        assert_eq!(lan.send(&packet(100, Discover, &[PXE])).unwrap_err(), Silence::UnknownMac);
    }
}

#[test]
fn what_a_client_says_of_itself_is_kept_short_and_printable() {
    let mut lan = lan(4);
    let (wanted, server) = (address(200).octets(), SERVER.octets());
    lan.ask(100, Request, &[(50, &wanted), (54, &server), (12, b"\x1b[2J"), (60, &[b'a'; 255])]);
    let notes = &lan.disk[&address(200)].client;
    assert_eq!(notes.client_name.as_deref(), Some("0x1b5b324a"));
    assert_eq!(notes.vendor_class, Some("a".repeat(64)));
}

#[test]
fn a_machine_that_goes_back_to_an_earlier_address_has_that_one_alone() {
    let mut lan = lan(4);
    for number in [200, 201] {
        assert_eq!(lan.select(100, address(number)), Ack);
        lan.send(&with(packet(100, Release, &[]), CIADDR, address(number))).unwrap();
    }
    assert_eq!(lan.select(100, address(200)), Ack);
    for nic in 101..105 {
        lan.ask(nic, Discover, &[]);
    }
    assert_eq!([lan.select(100, address(201)), lan.select(100, address(200))], [Nak, Ack]);
}

#[test]
fn a_host_waits_for_a_strangers_lease_on_its_address_to_end() {
    let mut lan = lan(4);
    let leased = lan.obtain(100);
    lan.nics.get_mut(&mac(1)).unwrap().addresses = vec![leased];
    lan.set(0, json!({"pool": null}));
    let discover = packet(1, Discover, &[PXE]);
    assert_eq!(lan.send(&discover).unwrap_err(), Silence::HeldByStranger(mac(100)));
    lan.wait(3_600);
    assert_eq!(lan.obtain(1), leased);
}
