use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::Result;
use lariat_tests::{Daemon, Namespace, Network, Run, Server, wait_for};
use serde_json::{Value, json};

use crate::{
    DEADLINE,
    clients::{Client, Program::*},
    mac,
    packets::{DISCOVER, REQUEST, Sender, packet},
    server_with, subnet,
};

/// Each program as a host, and as a stranger. Checks that all are bound and renewed.
fn four_clients(number: u8, plug: impl Fn(&str) -> Result<Namespace>) -> Result<Vec<Client>> {
    let clients = [(Dhclient, 1), (Udhcpc, 2), (Dhclient, 101), (Udhcpc, 102)]
        .map(|(program, nic)| Client::start(program, plug(&mac(nic))?));
    let clients = clients.into_iter().collect::<Result<Vec<_>>>()?;
    let addresses = clients.iter().map(Client::bound_and_renewed);
    let mut addresses = addresses.collect::<Result<Vec<_>>>()?;
    addresses[2..].sort();
    assert_eq!(addresses, [10, 11, 200, 201].map(|host| format!("10.{number}.0.{host}")));
    Ok(clients)
}

/// A namespace whose `eth0` is on this bridge.
fn plug(switch: &Namespace, bridge: &str, mac: &str) -> Result<Namespace> {
    let (client, port) = (Namespace::new()?, format!("port{}", &mac[15..]));
    let peer = format!("peer name eth0 address {mac} netns {}", client.name());
    switch.ip(&format!("link add {port} master {bridge} up type veth {peer}"))?;
    client.ip("link set eth0 up").map(|_| client)
}

fn leases(server: &Server) -> Result<Vec<Value>> {
    server.lariat_json("subnet leases")
}

#[test]
fn dhclient_and_udhcpc_get_renew_and_release_leases_that_outlive_a_crash() -> Result<()> {
    let network = Network::new()?;
    // More than one option holds, and with the rest more than a packet's own field does.
    let route = |n| json!({"to": format!("172.16.{n}.0/24"), "via": "10.11.0.2"});
    let keys = json!({
        "lease_seconds": 30, "mtu": 1400, "ntp": ["10.11.0.3"], "search": ["a.example", "b.example"],
        "routes": (0..32).map(route).collect::<Vec<_>>(),
    });
    let mut server = server_with(&network, subnet(11, keys))?;
    let clients = four_clients(11, |mac| network.add_peer(mac))?;

    let told = clients[0].told("bound")?;
    assert_eq!([&told["host_name"], &told["interface_mtu"]], ["node01", "1400"]);
    assert_eq!(told["ntp_servers"], "10.11.0.3");
    assert_eq!(told["domain_search"], "lab.example.org. a.example. b.example.");
    assert!(told["classless_routes"].ends_with("24 172 16 31 10 11 0 2 0 10 11 0 1"), "{told:?}");

    server.apply(&json!({"version": 1, "subnets": {"private": subnet(11, json!({}))}}))?;
    let newcomer = Client::start(Udhcpc, network.add_peer(&mac(103))?)?;
    let address = newcomer.told("bound")?["ip"].clone();
    server.restart()?;
    let is_listed = || Ok(leases(&server)?.iter().any(|lease| lease["address"] == *address));
    assert!(is_listed()?);
    assert_eq!(newcomer.bound_and_renewed()?, address);
    newcomer.signal("USR2")?;
    wait_for("the release", DEADLINE, || is_listed().map(|it: bool| (!it).then_some(())))
}

#[test]
fn dhclient_and_udhcpc_get_and_renew_leases_through_dhcrelay() -> Result<()> {
    let network = Network::new()?;
    let server = server_with(&network, subnet(12, json!({"lease_seconds": 30})))?;
    let router = network.add_peer(&mac(98))?;
    router.ip("address add 10.11.0.2/24 dev eth0")?;
    router.ip("link add rack7 up type bridge")?;
    router.ip("address add 10.12.0.1/24 dev rack7")?;
    router.enter(|| Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?))?;
    network.namespace().ip("route add 10.12.0.0/24 via 10.11.0.2")?;
    let mut relay = router.command("dhcrelay");
    relay.args(["-4", "-d", "--no-pid", "-a", "-iu", "eth0", "-id", "rack7", "10.11.0.1"]);
    let _relay = Daemon::start(&mut relay, &router.folder().join("log"))?;

    let _clients = four_clients(12, |mac| plug(&router, "rack7", mac))?;
    let on_the_port: Vec<Value> = server.lariat_json("subnet leases private --search rack7")?;
    assert!(on_the_port.iter().any(|lease| lease["host"] == "node01"), "{on_the_port:?}");

    let page = page(&server, "/leases")?;
    assert!(page.contains("/hosts/node01") && page.contains("rack7"), "{page}");
    assert!(page.contains("s me") && !page.contains("<b>"), "a client's name is not text: {page}");
    Ok(())
}

fn page(server: &Server, path: &str) -> Result<String> {
    let mut curl = std::process::Command::new("curl");
    curl.args(["-fsSL", "--noproxy", "*", "--cookie", "", "--output", "/dev/null"]);
    curl.arg(server.lariat("sign-in")?).arg(server.url() + path).run()
}

#[test]
fn each_interface_has_its_subnet_and_a_bmc_gets_its_address() -> Result<()> {
    let network = Network::new()?;
    let server =
        Server::start_with(network.namespace(), &["--interface", "br0,ipmi0", "--no-dns"])?;
    network.namespace().enter(|| Ok(std::net::UdpSocket::bind("0.0.0.0:53")?))?;
    server.apply(&json!({
        "version": 1,
        "subnets": {"private": subnet(11, json!({})), "mgmt": subnet(10, json!({"purpose": "ipmi"}))},
        "groups": {"rack": {"subnets": ["private", "mgmt"]}},
        "hosts": {"node01": {"group": "rack", "macs": [mac(1)], "bmc": {"mac": mac(2)}}},
    }))?;
    for (nic, bridge, address) in [
        (1, "br0", "10.11.0.10"),
        (2, "ipmi0", "10.10.0.10"),
        (101, "br0", "10.11.0.200"),
        (102, "ipmi0", "10.10.0.200"),
    ] {
        let peer = plug(network.namespace(), bridge, &mac(nic))?;
        assert_eq!(Client::start(Udhcpc, peer)?.told("bound")?["ip"], address);
    }
    let kinds: Vec<_> = leases(&server)?.iter().map(|lease| lease["kind"].clone()).collect();
    assert_eq!(kinds, ["bmc", "pool", "host", "pool"]);
    Ok(())
}

#[test]
fn a_flood_starves_nobody_and_fills_neither_the_leases_nor_the_log() -> Result<()> {
    let network = Network::new()?;
    let server = server_with(&network, subnet(11, json!({})))?;
    let (flooder, is_over, log) = (Sender::new(&network)?, AtomicBool::new(false), server.log());
    let flood = || {
        for round in (0..=u16::MAX).cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let (id, wanted) = (round.to_be_bytes(), [10, 11, 0, 200 + (round % 10) as u8]);
            let options = [(61, &id[..]), (50, &wanted), (54, &[10, 11, 0, 1])];
            let made_up = packet(round | 0x1000, DISCOVER, &[]);
            for sent in [packet(99, REQUEST, &options), packet(2, DISCOVER, &[]), made_up] {
                _ = flooder.socket.send_to(&sent, "10.11.0.1:67");
            }
            // The debug build keeps up with some thousands a second.
            thread::sleep(Duration::from_micros(500));
        }
    };
    let served = thread::scope(|scope| {
        scope.spawn(flood);
        let lease = |nic| Client::start(Udhcpc, network.add_peer(&mac(nic))?)?.told("bound");
        let served = [1, 101].map(lease);
        is_over.store(true, Ordering::Relaxed);
        served.into_iter().collect::<Result<Vec<_>>>()
    })?;
    assert_eq!(served[0]["ip"], "10.11.0.10");
    assert!(served[1]["ip"].starts_with("10.11.0.20"));
    assert_eq!((leases(&server)?.len(), server.log()), (3, log));
    Ok(())
}

#[test]
fn replies_that_nobody_takes_leave_room_for_a_hosts() -> Result<()> {
    let network = Network::new()?;
    let _server = server_with(&network, subnet(11, json!({})))?;
    // They wait for ARP until the test is over.
    let patience = "/proc/sys/net/ipv4/neigh/br0/retrans_time_ms";
    network.namespace().enter(|| Ok(fs::write(patience, "600000")?))?;
    let mut sender = Sender::new(&network)?;
    for round in 0..9_000_u16 {
        let mut relayed = packet(round | 0x4000, DISCOVER, &[]);
        relayed[24..28].copy_from_slice(&[10, 11, 0, 100 + (round % 90) as u8]);
        sender.socket.send_to(&relayed, "10.11.0.1:67")?;
        thread::sleep(Duration::from_micros(200));
    }
    let offer = sender.ask("255.255.255.255:67", packet(1, DISCOVER, &[]))?;
    assert_eq!(offer.option(12), Some(&b"node01"[..]));
    Ok(())
}

#[test]
fn pxe_without_option_97_is_answered_on_port_67_and_from_port_4011() -> Result<()> {
    let network = Network::new()?;
    let server = server_with(&network, subnet(11, json!({"dhcp": "proxy"})))?;
    let mut firmware = Sender::new(&network)?;
    let options = [(60, &b"PXEClient:Arch:00011:UNDI:003016"[..]), (93, &[0, 11])];
    for (to, kind, port) in
        [("255.255.255.255:67", DISCOVER, 67), ("10.11.0.1:4011", REQUEST, 4011)]
    {
        let reply = firmware.ask(to, packet(1, kind, &options))?;
        assert_eq!((reply.from_port, reply.option(60)), (port, Some(&b"PXEClient"[..])));
        assert_eq!(
            (&*reply.boot_file(), reply.next_server()),
            ("ipxe-arm64.efi", &[10, 11, 0, 1][..])
        );
    }
    assert!(leases(&server)?.is_empty());
    Ok(())
}
