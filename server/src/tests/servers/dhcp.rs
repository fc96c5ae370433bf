//! Two servers that hear one link's packets.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

use futures_util::future::{Either, join_all};
use lariat_dhcp::{Arrival, Request};

use super::*;
use crate::{
    dhcp::desk::{Desk, Reading, Sight},
    tests::support::{column, mac},
};

const DISCOVER: u8 = 1;
const OFFER: u8 = 2;
const REQUEST: u8 = 3;
const ACK: u8 = 5;
const NAK: u8 = 6;
const RELEASE: u8 = 7;

fn at(number: u8) -> Ipv4Addr {
    [198, 18, 11, number].into()
}

fn packet(nic: u8, kind: u8, options: &[(u8, &[u8])]) -> Request {
    let mut packet = vec![1, 1, 6, 0];
    packet.resize(28, 0);
    packet.extend([2, 0, 0, 0, 0, nic]);
    packet.resize(236, 0);
    packet.extend([99, 130, 83, 99, 53, 1, kind]);
    for (code, value) in options {
        packet.extend([&[*code, value.len() as u8], *value].concat());
    }
    packet.push(255);
    Request::decode(&packet).unwrap()
}

/// As a client asks that has restarted with a lease, of whoever hears.
fn keeping(nic: u8, address: Ipv4Addr) -> Request {
    packet(nic, REQUEST, &[(50, &address.octets())])
}

struct Station {
    server: TestServer,
    desk: Arc<Desk>,
    address: Ipv4Addr,
}

impl Station {
    /// At .10 and .200, which are the first of the hosts' range and of the pool. They call each
    /// other on loopback, which they advertise first.
    async fn both(pool: &str) -> [Self; 2] {
        let (first, second) = pair().await;
        let subnet = json!({
            "purpose": "private", "cidr": "198.18.11.0/24", "dhcp": "serve",
            "range": "198.18.11.10-198.18.11.199", "pool": format!("198.18.11.200-{pool}"),
        });
        first.put("/v1/subnets/private", subnet).await.ok();
        let start = async |mut server: TestServer, address: Ipv4Addr| {
            server.config.advertise = vec![Ipv4Addr::LOCALHOST.into(), address.into()];
            server.restart().await;
            Self { desk: Desk::new(server.app().clone(), vec![]), server, address }
        };
        [start(first, at(10)).await, start(second, at(200)).await]
    }

    /// A loaded machine may take longer than a client is made to wait.
    async fn look(&self) -> Sight {
        let look = async || Some(self.desk.look(&mut Reading::default()).await);
        eventually("the leases", async || look().await.filter(|sight| sight.is_sure)).await
    }

    /// The reply's kind, and the address that it gives.
    async fn answer(&self, sight: &Sight, request: &Request) -> Option<(u8, Ipv4Addr)> {
        let from = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 68);
        let arrival = Arrival { link: &[self.address], from, on_proxy_port: false };
        let reply = match self.desk.answer(sight, request, arrival) {
            Either::Left(reply) => reply,
            Either::Right(reply) => reply.await,
        };
        reply.map(|it| (it.bytes[242], (*it.bytes[16..].first_chunk::<4>().unwrap()).into()))
    }

    async fn hear(&self, request: &Request) -> Option<(u8, Ipv4Addr)> {
        self.answer(&self.look().await, request).await
    }

    fn choosing(&self, nic: u8, address: Ipv4Addr) -> Request {
        packet(nic, REQUEST, &[(50, &address.octets()), (54, &self.address.octets())])
    }

    async fn obtain(&self, nic: u8) -> Option<Ipv4Addr> {
        let (_, address) = self.hear(&packet(nic, DISCOVER, &[])).await?;
        assert_eq!(self.hear(&self.choosing(nic, address)).await, Some((ACK, address)));
        Some(address)
    }
}

#[tokio::test]
async fn two_servers_deal_one_pool_to_the_last_address_and_honour_each_others_leases() {
    let both = Station::both("198.18.11.208").await;
    let offers =
        join_all([0, 1].map(async |n| both[n].hear(&packet(n as u8 + 1, DISCOVER, &[])).await));
    let offers = offers.await;
    assert_ne!(offers[0], offers[1]);

    let mut leased = BTreeSet::new();
    for nic in 1..=8 {
        let (giver, other) = (&both[usize::from(nic % 2)], &both[usize::from(1 - nic % 2)]);
        let address = giver.obtain(nic).await.unwrap();
        assert_eq!(other.hear(&keeping(nic, address)).await, Some((ACK, address)));
        assert_eq!(other.hear(&packet(nic, DISCOVER, &[])).await, Some((OFFER, address)));
        leased.insert(address);
    }
    assert_eq!(leased, (201..=208).map(at).collect());
    assert_eq!([both[0].obtain(9).await, both[1].obtain(9).await], [None, None]);
}

#[tokio::test]
async fn a_server_that_is_behind_neither_gives_a_leased_address_nor_refuses_its_holder() {
    let [a, b] = Station::both("198.18.11.201").await;
    let (only, early) = (at(201), b.look().await);
    assert_eq!(a.obtain(1).await, Some(only));
    assert_eq!(b.answer(&early, &b.choosing(2, only)).await, None);

    a.hear(&packet(1, RELEASE, &[(50, &only.octets())])).await;
    assert_eq!(a.obtain(2).await, Some(only));
    // As when the database is slow: it still takes the address for the first client's.
    let unsure = Sight { is_sure: false, ..early };
    assert_eq!(b.answer(&unsure, &keeping(2, only)).await, None);
    assert_eq!(b.hear(&keeping(2, only)).await, Some((ACK, only)));
    assert_eq!(b.hear(&keeping(1, only)).await.unwrap().0, NAK);
}

#[tokio::test]
async fn a_client_that_took_an_offer_of_each_may_keep_either() {
    let [a, b] = Station::both("198.18.11.208").await;
    let early = b.look().await;
    assert_eq!(a.hear(&a.choosing(1, at(201))).await, Some((ACK, at(201))));
    assert_eq!(b.answer(&early, &b.choosing(1, at(205))).await, Some((ACK, at(205))));
    assert_eq!(b.hear(&keeping(1, at(201))).await, Some((ACK, at(201))));
}

#[tokio::test]
async fn one_nic_of_a_host_has_its_address_whichever_servers_they_ask() {
    let [a, b] = Station::both("198.18.11.208").await;
    let host = b.server.put_host(1, json!({"macs": [mac(1), mac(2)]})).await.ok();
    let (own, early) = (at(11), b.look().await);
    assert_eq!(host["addresses"]["private"], json!(own));
    let pinned = json!({"pins": {"private": a.address}});
    b.server.put_host(3, pinned).await.refused(409, &["server's own address"]);

    assert_eq!(a.obtain(1).await, Some(own));
    assert_eq!(b.answer(&early, &b.choosing(2, own)).await, None);
    assert_eq!(b.obtain(2).await, None);

    // Firmware runs only once the machine has restarted.
    let firmware =
        [(50, &own.octets()[..]), (60, b"PXEClient:Arch:00000:UNDI:002001"), (93, &[0, 0])];
    assert_eq!(b.hear(&packet(2, REQUEST, &firmware)).await, Some((ACK, own)));
    assert_eq!(column(a.server.get("/v1/leases").await, "mac"), mac(2));
    assert_eq!(a.obtain(1).await, None);
}

#[tokio::test]
async fn a_fellow_server_is_no_rival_and_a_stranger_is() {
    let [a, b] = Station::both("198.18.11.208").await;
    a.server.put_host(1, json!({})).await.ok();
    let strangers = packet(1, REQUEST, &[(50, &at(11).octets()), (54, &at(254).octets())]);
    for request in [b.choosing(1, at(11)), strangers] {
        assert_eq!(a.hear(&request).await, None);
    }
    a.server.app().journal.flush().await;
    let events = a.server.get("/v1/hosts/n1/events").await.text;
    assert!(events.contains("198.18.11.254") && !events.contains("198.18.11.200"), "{events}");
}
