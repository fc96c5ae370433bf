use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::{
    op::{Message, MessageType, OpCode, Query, ResponseCode},
    rr::{Name, RData, RecordType},
};
use ipnet::IpNet;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;

use super::{
    answer::{Asker, Decision, Transport, answer},
    quota::Quota,
};
use crate::directory::{Directory, Holder};

const NODE: &str = "10.11.0.99";

/// Host n1 has these addresses, each in a subnet of its own.
fn directory(held: &[(&str, IpNet)]) -> Directory {
    let mut directory = Directory { domain: "lab.test".parse().ok(), ..Directory::default() };
    for (purpose, net) in held {
        let subnet = json!({"purpose": purpose, "cidr": net.trunc()});
        directory.subnets.push(("s".parse().unwrap(), serde_json::from_value(subnet).unwrap()));
        let holder = Holder { host: 1, name: "n1".parse().unwrap(), is_bmc: *purpose == "ipmi" };
        directory.addresses.entry(holder.name.clone()).or_default().push(net.addr());
        directory.holders.insert(net.addr(), holder);
    }
    directory
}

fn site() -> Directory {
    let held =
        [("ipmi", "10.10.0.5/26"), ("private", "10.11.0.5/16"), ("public", "2001:db8::5/62")];
    directory(&held.map(|(purpose, net)| (purpose, net.parse().unwrap())))
}

fn query(name: Name, kind: RecordType) -> Message {
    let mut query = Message::new(7, MessageType::Query, OpCode::Query);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name, kind));
    query
}

fn decide(directory: &Directory, client: &str, packet: &[u8]) -> Decision {
    let (client, server) = (client.parse().unwrap(), Ipv4Addr::LOCALHOST.into());
    let asker = Asker { client, server, transport: Transport::Udp };
    answer(packet, asker, directory, &["10.11.0.2:53".parse().unwrap()])
}

/// As a client for which nothing is forwarded.
fn ask(directory: &Directory, name: Name, kind: RecordType) -> Message {
    match decide(directory, "224.0.0.1", &query(name, kind).to_vec().unwrap()) {
        Decision::Reply(packet) => Message::from_vec(&packet).unwrap(),
        other => panic!("{other:?}"),
    }
}

fn name(text: &str) -> Name {
    Name::from_ascii(text).unwrap()
}

#[test]
fn without_a_domain_there_are_no_zones() {
    let mut directory = site();
    directory.domain = None;
    for text in ["n1.", "n1.lab.test.", "5.0.11.10.in-addr.arpa."] {
        let code = ask(&directory, name(text), RecordType::ANY).response_code;
        assert_eq!(code, ResponseCode::Refused);
        let packet = query(name(text), RecordType::ANY).to_vec().unwrap();
        assert!(matches!(decide(&directory, NODE, &packet), Decision::Forward(_)));
    }
}

#[test]
fn a_bmcs_name_that_would_be_too_long_is_left_out() {
    let mut directory = site();
    directory.domain =
        Some(format!("{0}.{0}.{1}", "d".repeat(63), "d".repeat(61)).parse().unwrap());
    for holder in directory.holders.values_mut() {
        holder.name = "h".repeat(63).parse().unwrap();
    }
    let count = |text| ask(&directory, name(text), RecordType::PTR).answers.len();
    assert_eq!([count("5.0.11.10.in-addr.arpa."), count("5.0.10.10.in-addr.arpa.")], [1, 0]);
}

#[test]
fn an_upstreams_reply_that_is_too_long_is_truncated_and_one_too_short_is_a_failure() {
    let packet = query(name("Far.test."), RecordType::TXT).to_vec().unwrap();
    let relayed = |length| {
        let Decision::Forward(forward) = decide(&site(), NODE, &packet) else { panic!() };
        let mut upstream = forward.question.packet.clone();
        upstream.resize(length, 0);
        Message::from_vec(&forward.reply(Some(&upstream))).unwrap()
    };
    assert!(relayed(513).truncation && !relayed(512).truncation);
    assert_eq!(relayed(14).response_code, ResponseCode::ServFail);
}

#[test]
fn a_quota_leaves_room_for_others_and_is_given_back() {
    let (quota, [a, b]) = (Quota::new(3, 2), [1, 2].map(|last| IpAddr::from([10, 0, 0, last])));
    let mut shares = Vec::from([a, a, a, b, b].map(|client| quota.take(client)));
    assert!(shares.iter().map(Option::is_some).eq([true, true, false, true, false]));
    shares.remove(0);
    assert!(quota.take(b).is_some());
}

fn names() -> impl Strategy<Value = Name> {
    let labels = ["n1", "N1", "bmc", "ns", "lariat", "*", "0", "5", "05", "11", "10", "é", "a.b"];
    let ends = ["lab.test.", "LAB.test.", "10.in-addr.arpa.", "0.0.8.b.d.0.1.0.0.2.ip6.arpa.", "."];
    (vec(select(labels.to_vec()), 0..5), select(ends.to_vec())).prop_map(|(labels, end)| {
        Name::from_labels(labels.iter().map(|label| label.as_bytes()).chain(&name(end))).unwrap()
    })
}

fn networks() -> impl Strategy<Value = IpNet> {
    prop_oneof![
        (0..1_u32 << 31, 1..=32_u8)
            .prop_map(|(bits, length)| (Ipv4Addr::from(bits).into(), length)),
        (any::<u128>(), 1..=128_u8)
            .prop_map(|(bits, length)| (Ipv6Addr::from(bits).into(), length)),
    ]
    .prop_map(|(address, length)| IpNet::new(address, length).unwrap())
}

proptest! {
    #![proptest_config(crate::tests::seeded())]

    #[test]
    fn a_damaged_query_gets_silence_or_a_reply_of_its_own_that_is_never_answered(
        name in names(),
        kind: u16,
        damage in vec((0..64_usize, any::<u8>()), 0..4),
        length in 0..200_usize,
    ) {
        let mut packet = query(name, kind.into()).to_vec().unwrap();
        for (place, byte) in damage {
            let place = place % packet.len();
            packet[place] = byte;
        }
        packet.truncate(length);
        let reply = match decide(&site(), NODE, &packet) {
            Decision::Silence => return Ok(()),
            Decision::Reply(reply) => reply,
            Decision::Forward(forward) => forward.reply(None),
        };
        prop_assert!(reply.len() <= 512 && reply[..2] == packet[..2]);
        prop_assert!(Message::from_vec(&reply).is_ok());
        prop_assert!(matches!(decide(&site(), NODE, &reply), Decision::Silence));
    }

    #[test]
    fn no_name_exists_under_one_that_is_denied(name in names()) {
        let reply = ask(&site(), name.clone(), RecordType::ANY);
        prop_assert!(reply.queries[0].name().eq_case(&name));
        prop_assert_eq!(reply.authoritative, reply.response_code != ResponseCode::Refused);
        prop_assert_eq!(reply.authorities.len() == 1, reply.authoritative && reply.answers.is_empty());
        if reply.response_code == ResponseCode::NoError {
            let above = ask(&site(), name.base_name(), RecordType::ANY);
            prop_assert_ne!(above.response_code, ResponseCode::NXDomain);
        }
    }

    #[test]
    fn only_a_recursive_query_from_a_subnet_and_not_from_an_upstream_is_forwarded(
        name in names(),
        client in select(vec![NODE, "10.11.0.2", "10.10.0.64", "127.0.0.1"]),
        recursive: bool,
    ) {
        let has_address = !ask(&site(), name.clone(), RecordType::A).answers.is_empty();
        let has_host = !ask(&site(), name.clone(), RecordType::PTR).answers.is_empty();
        let mut query = query(name, RecordType::A);
        query.metadata.recursion_desired = recursive;
        let decision = decide(&site(), client, &query.to_vec().unwrap());
        let expected = client == NODE && recursive && !has_address && !has_host;
        prop_assert_eq!(matches!(decision, Decision::Forward(_)), expected);
    }

    #[test]
    fn an_address_leads_to_its_name_and_back_and_no_zone_is_wider_than_its_subnet(
        net in networks(),
        purpose in select(vec!["ipmi", "private", "public"]),
    ) {
        let (directory, mut name) = (directory(&[(purpose, net)]), Name::from(net.addr()));
        let reply = ask(&directory, name.clone(), RecordType::PTR);
        let RData::PTR(host) = &reply.answers[0].data else { panic!("{reply}") };
        let reply = ask(&directory, host.0.clone(), RecordType::ANY);
        prop_assert_eq!(&reply.answers[0].data, &RData::from(net.addr()));

        while ask(&directory, name.clone(), RecordType::SOA).answers.is_empty() {
            let code = ask(&directory, name.clone(), RecordType::A).response_code;
            prop_assert_eq!(code, ResponseCode::NoError);
            name = name.base_name();
        }
        prop_assert!(net.contains(&name.parse_arpa_name().unwrap()));
        let above = ask(&directory, name.base_name(), RecordType::SOA);
        prop_assert_eq!(above.response_code, ResponseCode::Refused);
    }
}
