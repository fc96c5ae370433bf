//! Sends the handler a series of packets, and checks what must hold whatever they are.

#![no_main]

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddrV4},
    sync::LazyLock,
};

use jiff::{SignedDuration, Timestamp};
use lariat_dhcp::{Arrival, Leases, Network, Nic, Request, answer, probe};
use lariat_model::{
    Mac, Name,
    inventory::Subnet,
    lease::{Lease, LeaseKind},
};
use libfuzzer_sys::fuzz_target;
use serde_json::json;

const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

static SUBNETS: LazyLock<Vec<(Name, Subnet)>> = LazyLock::new(|| {
    let route = |n| json!({"to": format!("172.16.{n}.0/24"), "via": "10.0.0.2"});
    let served = json!({
        "purpose": "private", "cidr": "10.0.0.0/24", "dhcp": "serve", "gateway": "10.0.0.2",
        "pool": "10.0.0.1-10.0.0.9", "lease_seconds": 100, "mtu": 9000, "search": ["a".repeat(60)],
        "routes": (0..30).map(route).collect::<Vec<_>>(),
    });
    let proxied = json!({"purpose": "private", "cidr": "10.0.1.0/24", "dhcp": "proxy"});
    serde_json::from_value(json!([["served", served], ["proxied", proxied]])).expect("subnets")
});

/// Two NICs of one host, and its BMC.
static NICS: LazyLock<HashMap<Mac, Nic>> = LazyLock::new(|| {
    let nic = |(number, address): (u8, u8)| {
        let (name, addresses) = ("n1".parse().expect("a name"), vec![[10, 0, 0, address].into()]);
        let nic = Nic { host: 1, name, is_bmc: number == 2, skips_ipxe: false, addresses };
        (Mac::from_bytes(&[2, 0, 0, 0, 0, number]).expect("a MAC"), nic)
    };
    [(0, 3), (1, 3), (2, 4)].map(nic).into()
});

/// Random bytes would seldom get past the header, so most steps are put into a sound one.
fn packet(flags: u8, bytes: &[u8]) -> Vec<u8> {
    let [nic, ciaddr, giaddr, kind, options @ ..] = bytes else { return bytes.into() };
    if flags & 0x80 != 0 {
        return bytes.into();
    }
    let address = |n: u8| if n == 0 { [0; 4] } else { [10, 0, n >> 7, n & 15] };
    let mut packet = vec![0; 236];
    packet[..3].copy_from_slice(&[1, 1, 6]);
    packet[12..16].copy_from_slice(&address(*ciaddr));
    packet[24..28].copy_from_slice(&address(*giaddr));
    packet[28..34].copy_from_slice(&[2, 0, 0, 0, 0, nic & 15]);
    // For option overload.
    packet[44..].iter_mut().zip(options.iter().rev()).for_each(|(place, byte)| *place = *byte);
    [&packet, &[99, 130, 83, 99, 53, 1, *kind][..], options].concat()
}

fuzz_target!(|steps: Vec<(u8, &[u8])>| {
    let is_taken =
        |address| address == SERVER || NICS.values().any(|nic| nic.addresses.contains(&address));
    let network = Network {
        revision: 0,
        domain: None,
        subnets: &SUBNETS,
        nics: &NICS,
        is_taken: &is_taken,
        boot_url: &|_| format!("http://{SERVER}:8080"),
        loader: |architecture, _| (architecture < 20).then_some("loader"),
    };
    let (mut leases, mut now) = (Leases::default(), Timestamp::UNIX_EPOCH);
    let mut disk: HashMap<Ipv4Addr, Lease> = HashMap::new();

    for (flags, bytes) in steps {
        now += SignedDuration::from_secs(i64::from(flags & 7) * 20);
        if flags & 0x20 != 0 {
            leases = disk.values().cloned().collect();
        }
        let packet = packet(flags, bytes);
        probe::offer(&packet, 0);
        let Some(request) = Request::decode(&packet) else { continue };
        let from = SocketAddrV4::new([10, 0, 0, 3].into(), 68);
        let arrival = Arrival { link: &[SERVER], from, on_proxy_port: flags & 0x40 != 0 };
        let Ok(answer) = answer(&request, arrival, &network, &mut leases, now) else { continue };

        if let Some(reply) = &answer.reply {
            assert!((300..=1_500 + packet.len()).contains(&reply.bytes.len()));
            let given = Ipv4Addr::from(*reply.bytes[16..].first_chunk::<4>().expect("a header"));
            if !given.is_unspecified() {
                assert!(match NICS.get(&request.mac) {
                    Some(nic) => nic.addresses.contains(&given),
                    None => (5..=9).any(|number| given == Ipv4Addr::new(10, 0, 0, number)),
                });
                let is_ack = reply.bytes[242] == 5;
                assert_eq!(is_ack, answer.lease.as_ref().is_some_and(|it| it.address == given));
            }
        }
        if let Some(lease) = answer.lease
            && let Some(before) = disk.insert(lease.address, lease)
            && before.kind == LeaseKind::Pool
        {
            assert!(before.mac == request.mac || before.expires_at <= now, "a lease was taken");
        }
    }
});
