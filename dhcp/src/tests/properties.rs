use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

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
            let own = &lan.nics[&Mac::from_bytes(heard.message.chaddr()).unwrap()].addresses;
            prop_assert!(heard.message.yiaddr().is_unspecified() || own.contains(&heard.message.yiaddr()));
            prop_assert!(heard.bytes.len() >= 300);
        }
    }

    /// What clients have been promised is kept here, apart from the code under test.
    #[test]
    fn no_address_is_promised_to_two_at_once_and_no_free_one_is_withheld(
        steps in prop::collection::vec((0..9_u8, 0..7_u8, 200..206_u8), 0..200),
        clients in 1..8_u8,
    ) {
        let mut lan = Lan::with(json!({"pool": "10.11.0.200-10.11.0.204", "lease_seconds": 100}));
        let mut promised: HashMap<Ipv4Addr, (u8, Timestamp)> = HashMap::new();
        for (step, nic, number) in steps {
            let (nic, address) = (100 + nic % clients, Ipv4Addr::new(10, 11, 0, number));
            let (wanted, server) = ((50, &address.octets()[..]), (54, &SERVER.octets()[..]));
            let sent = match step {
                0 => packet(nic, Discover, &[wanted]),
                1 | 2 => packet(nic, Request, &[wanted, server]),
                3 => packet(nic, Request, &[wanted]),
                4 => with(packet(nic, Request, &[]), CIADDR, address),
                5 => with(packet(nic, Release, &[]), CIADDR, address),
                6 => packet(nic, Decline, &[wanted]),
                7 => { lan.wait(40); continue }
                _ => { lan.restart(); continue }
            };
            let heard = lan.send(&sent);
            promised.retain(|held, (holder, until)| {
                *until > lan.now && !(step >= 5 && (*held, *holder) == (address, nic))
            });
            match heard {
                Ok(Some(heard)) if heard.kind() != Nak => {
                    let given = heard.message.yiaddr();
                    prop_assert!((200..205).contains(&given.octets()[3]));
                    prop_assert!(promised.get(&given).is_none_or(|(holder, _)| *holder == nic));
                    if heard.kind() == Ack {
                        prop_assert_eq!(lan.disk[&given].mac, mac(nic));
                        promised.insert(given, (nic, lan.now + SignedDuration::from_secs(100)));
                        prop_assert_eq!(promised.values().filter(|(holder, _)| *holder == nic).count(), 1);
                    }
                }
                Err(Silence::PoolFull { .. }) => {
                    prop_assert_eq!(lan.disk.values().filter(|it| it.expires_at > lan.now).count(), 5);
                }
                _ => {}
            }
        }
    }
}
