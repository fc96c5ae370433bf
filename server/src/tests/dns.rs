//! DNS, with dig as the client and dnsmasq as the site's own server.

use std::{
    net::SocketAddr,
    process::Stdio,
    sync::atomic::{AtomicU8, Ordering},
};

use hickory_proto::{
    op::{Message, MessageType, OpCode, Query, ResponseCode},
    rr::{Name, RecordType},
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream, UdpSocket},
    process::{Child, Command},
    task::JoinSet,
};

use super::support::{Database, TestServer, assert_says, eventually, host};

/// In the subnet `here`. Other loopback addresses are in none.
const NODE: &str = "127.0.8.9";

/// On an address that nothing else uses, so that the port is free for both protocols.
async fn sockets() -> (SocketAddr, (UdpSocket, TcpListener)) {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let address = SocketAddr::from(([127, 53, 0, NEXT.fetch_add(1, Ordering::SeqCst)], 0));
    eventually("a free port", async || {
        let address = std::net::TcpListener::bind(address).unwrap().local_addr().unwrap();
        Some((address, crate::dns::bind(address).ok()?))
    })
    .await
}

struct Dns {
    server: TestServer,
    address: SocketAddr,
    _task: JoinSet<std::io::Result<()>>,
}

impl Dns {
    async fn start(upstreams: &[SocketAddr]) -> Self {
        Self::on(sockets().await, upstreams).await
    }

    /// Host n1 is number 10 in each of the three subnets.
    async fn on(
        (address, sockets): (SocketAddr, (UdpSocket, TcpListener)),
        upstreams: &[SocketAddr],
    ) -> Self {
        let server = TestServer::start(Database::Sqlite).await;
        let here = json!({"purpose": "private", "cidr": "127.0.8.0/24"});
        server.put("/v1/subnets/here", here).await.ok();
        server.put_host(1, json!({})).await.ok();
        let mut task = JoinSet::new();
        task.spawn(crate::dns::serve(server.app().clone(), vec![sockets], upstreams.into()));
        Self { server, address, _task: task }
    }

    async fn dig(&self, arguments: &str) -> String {
        dig(self.address, NODE, arguments).await
    }

    async fn short(&self, arguments: &str) -> String {
        self.dig(&format!("+short {arguments}")).await
    }

    async fn connect(&self, client: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(SocketAddr::new(client.parse().unwrap(), 0)).unwrap();
        socket.connect(self.address).await.unwrap()
    }
}

/// What dig prints, with one space between words.
async fn dig(server: SocketAddr, client: &str, arguments: &str) -> String {
    let mut dig = Command::new("dig");
    dig.args(["-r", &format!("@{}", server.ip()), "-p", &server.port().to_string(), "-b", client]);
    let output = dig.args(["+time=60", "+tries=1"]).args(arguments.split(' ')).output().await;
    let output = output.expect("dig is needed: install the package `bind9-dnsutils`");
    String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// It knows `site.test`, and other names only as `options` say.
async fn dnsmasq(options: &[&str]) -> (SocketAddr, Child) {
    let (address, _) = sockets().await;
    let mut dnsmasq = Command::new("/usr/sbin/dnsmasq");
    dnsmasq.args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]);
    dnsmasq.args(["--bind-interfaces", "--host-record=site.test,192.0.2.1"]).args(options);
    dnsmasq.arg(format!("--listen-address={}", address.ip()));
    dnsmasq.arg(format!("--port={}", address.port()));
    let child = dnsmasq.stderr(Stdio::null()).kill_on_drop(true).spawn();
    let child = child.expect("dnsmasq is needed: install the package `dnsmasq-base`");
    eventually("dnsmasq", async || TcpStream::connect(address).await.ok()).await;
    (address, child)
}

fn query(id: u16, name: &str) -> Vec<u8> {
    let mut query = Message::new(id, MessageType::Query, OpCode::Query);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A));
    query.to_vec().unwrap()
}

async fn send(stream: &mut TcpStream, query: &[u8]) -> std::io::Result<()> {
    stream.write_all(&[&(query.len() as u16).to_be_bytes(), query].concat()).await
}

async fn receive(stream: &mut TcpStream) -> std::io::Result<Message> {
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    Ok(Message::from_vec(&reply).unwrap())
}

#[tokio::test]
async fn hosts_and_their_bmcs_resolve_both_ways_over_udp_and_tcp() {
    let dns = Dns::start(&[]).await;
    for transport in ["+notcp", "+tcp"] {
        for (question, expected) in [
            ("n1.example.com", "198.18.11.10"),
            ("n1.example.com AAAA", "2001:db8:11::10"),
            ("n1.bmc.example.com", "198.18.10.10"),
            ("-x 198.18.11.10", "n1.example.com."),
            ("-x 2001:db8:11::10", "n1.example.com."),
            ("-x 198.18.10.10", "n1.bmc.example.com."),
            ("example.com NS", "ns.lariat.example.com."),
            ("11.18.198.in-addr.arpa NS", "ns.lariat.example.com."),
            ("ns.lariat.example.com", &dns.address.ip().to_string()),
        ] {
            assert_eq!(dns.short(&format!("{transport} {question}")).await, expected, "{question}");
        }
    }
    let reply = dig(dns.address, "127.0.9.9", "N1.eXample.COM").await;
    assert_says(reply, &["flags: qr aa rd;", "N1.eXample.COM. 60 IN A 198.18.11.10"]);
}

#[tokio::test]
async fn each_edit_shows_in_the_next_answer() {
    let dns = Dns::start(&[]).await;
    assert_says(dns.dig("n2.example.com").await, &["NXDOMAIN"]);
    dns.server.apply(json!({"hosts": {"n2": host(2, json!({}))}})).await.ok();
    assert_eq!(dns.short("n2.example.com").await, "198.18.11.11");

    // No host's name gets in the way of the BMCs'.
    dns.server.apply(json!({"hosts": {"bmc": host(2, json!({}))}})).await.ok();
    assert_says(dns.dig("n2.example.com").await, &["NXDOMAIN"]);
    assert_eq!(dns.short("bmc.example.com").await, "198.18.11.11");
    assert_eq!(dns.short("bmc.bmc.example.com").await, "198.18.10.11");

    dns.server.apply(json!({"domain": "lab.test"})).await.ok();
    assert_says(dns.dig("n1.example.com").await, &["REFUSED"]);
    assert_eq!(dns.short("-x 198.18.11.10").await, "n1.lab.test.");

    dns.server.delete("/v1/hosts/n1").await.ok();
    assert_says(dns.dig("n1.lab.test").await, &["NXDOMAIN"]);
}

#[tokio::test]
async fn a_name_without_such_records_is_told_from_one_that_does_not_exist() {
    let dns = Dns::start(&[]).await;
    let six = "0.0.0.0.1.1.0.0.8.b.d.0.1.0.0.2.ip6.arpa";
    for (question, status, zone) in [
        ("n1.example.com MX", "NOERROR", "example.com"),
        ("n1.bmc.example.com AAAA", "NOERROR", "example.com"),
        ("example.com", "NOERROR", "example.com"),
        ("bmc.example.com", "NOERROR", "example.com"),
        ("lariat.example.com", "NOERROR", "example.com"),
        (&format!("0.0.{six}"), "NOERROR", six),
        ("n9.example.com", "NXDOMAIN", "example.com"),
        ("n9.bmc.example.com", "NXDOMAIN", "example.com"),
        ("www.n1.example.com", "NXDOMAIN", "example.com"),
        ("-x 198.18.11.99", "NXDOMAIN", "11.18.198.in-addr.arpa"),
        ("010.11.18.198.in-addr.arpa PTR", "NXDOMAIN", "11.18.198.in-addr.arpa"),
        (&format!("f.0.{six}"), "NXDOMAIN", six),
    ] {
        let soa = format!(" {zone}. 5 IN SOA ns.lariat.example.com.");
        assert_says(dns.dig(question).await, &[status, " aa", "ANSWER: 0", &soa]);
    }
}

#[tokio::test]
async fn a_public_address_is_given_only_in_a_family_with_no_private_one() {
    let dns = Dns::start(&[]).await;
    let wan = json!({"wan": {"purpose": "public", "cidr": "203.0.113.0/26"}});
    let hosts = json!({
        "both": host(2, json!({"subnets": ["private", "wan"], "pins": {"wan": "203.0.113.20"}})),
        "edge": host(3, json!({"subnets": ["wan"], "pins": {"wan": "203.0.113.30"}})),
    });
    dns.server.apply(json!({"subnets": wan, "hosts": hosts})).await.ok();
    assert_eq!(dns.short("both.example.com").await, "198.18.11.20");
    assert_eq!(dns.short("edge.example.com").await, "203.0.113.30");
    assert_eq!(dns.short("-x 203.0.113.20").await, "both.example.com.");
    assert_says(dns.dig("-x 203.0.113.64").await, &["REFUSED"]);
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_truncated_and_comes_whole_over_tcp() {
    let dns = Dns::start(&[]).await;
    let subnet = |n| json!({"purpose": "private", "cidr": format!("fd00:{n}::/64")});
    let subnets: serde_json::Map<_, _> = (1..=12).map(|n| (format!("s{n}"), subnet(n))).collect();
    let (name, domain) = ("h".repeat(63), format!("{0}.{0}.test", "d".repeat(63)));
    let hosts = json!({&name: host(2, json!({"subnets": subnets.keys().collect::<Vec<_>>()}))});
    dns.server.apply(json!({"domain": domain, "subnets": subnets, "hosts": hosts})).await.ok();
    let ask = async |options| dns.dig(&format!("{name}.{domain} AAAA {options}")).await;
    assert_says(ask("+noedns +ignore").await, &[" tc", "ANSWER: 0", "ADDITIONAL: 0"]);
    assert_says(ask("+noedns").await, &["ANSWER: 12", "(TCP)"]);
    assert_says(ask("+bufsize=4096 +dnssec").await, &["ANSWER: 12", "do; udp: 1232", "(UDP)"]);
}

#[tokio::test]
async fn transfers_updates_and_other_names_are_refused() {
    let dns = Dns::start(&[]).await;
    for (question, expected) in [
        ("example.com AXFR +comments", "REFUSED"),
        ("example.com IXFR=0 +comments", "REFUSED"),
        ("example.com SOA +opcode=update", "NOTIMP"),
        ("example.com SOA +opcode=notify", "NOTIMP"),
        ("example.com +edns=1 +noednsnegotiation", "BADVERS"),
        ("example.com +header-only", "FORMERR"),
        ("version.bind TXT CH", "REFUSED"),
        ("site.test", "REFUSED"),
        ("localhost", "REFUSED"),
    ] {
        assert_says(dns.dig(question).await, &[expected]);
    }
}

#[tokio::test]
async fn other_names_are_forwarded_for_the_subnets_alone() {
    let long = format!("--txt-record=long.test,{0},{0},{0}", "x".repeat(250));
    let ((silent, _held), (upstream, _child)) = (sockets().await, dnsmasq(&[&long]).await);
    let dns = Dns::start(&[silent, upstream]).await;
    for transport in ["+notcp", "+tcp"] {
        let question = format!("{transport} SiTe.test");
        assert_says(dns.dig(&question).await, &[" ra", "SiTe.test. 0 IN A 192.0.2.1"]);
        assert_says(dig(dns.address, "127.0.9.9", &question).await, &["REFUSED"]);
    }
    assert_says(dns.dig("+norecurse site.test").await, &["REFUSED"]);
    assert_says(dns.dig("+noedns long.test TXT").await, &["ANSWER: 1", "(TCP)"]);
}

#[tokio::test]
async fn the_sites_own_names_in_the_domain_are_not_lost() {
    let (upstream, _child) = dnsmasq(&[
        "--local=/example.com/",
        "--host-record=wiki.example.com,198.18.11.5",
        "--host-record=n1.example.com,192.0.2.66",
        "--host-record=n2.example.com,192.0.2.2",
        "--mx-host=example.com,wiki.example.com,10",
    ])
    .await;
    let dns = Dns::start(&[upstream]).await;
    dns.server.put_host(2, json!({"subnets": ["mgmt"]})).await.ok();
    for (question, expected) in [
        ("wiki.example.com", "198.18.11.5"),
        ("-x 198.18.11.5", "wiki.example.com."),
        ("example.com MX", "10 wiki.example.com."),
        ("n1.example.com", "198.18.11.10"),
        ("n2.example.com", "192.0.2.2"),
    ] {
        assert_eq!(dns.short(question).await, expected, "{question}");
    }
    assert_says(dns.dig("n9.example.com").await, &["NXDOMAIN", "5 IN SOA ns.lariat."]);
    assert_says(dns.dig("bmc.example.com").await, &["NOERROR", "5 IN SOA ns.lariat."]);
}

#[tokio::test]
async fn an_upstream_that_forwards_the_domain_here_makes_no_loop() {
    // dnsmasq asks from 127.0.8.2, which is in a subnet and is not the address that it is asked at.
    let own = sockets().await;
    let back = format!("--server=/example.com/{}#{}@127.0.8.2", own.0.ip(), own.0.port());
    let (upstream, _child) = dnsmasq(&[&back]).await;
    let dns = Dns::on(own, &[upstream]).await;
    assert_eq!(dig(upstream, NODE, "+short n1.example.com").await, "198.18.11.10");
    assert_says(dns.dig("n9.example.com").await, &["SERVFAIL"]);
    assert_eq!(dns.short("site.test").await, "192.0.2.1");
}

#[tokio::test]
async fn a_dead_upstream_gives_servfail_and_holds_up_no_other_answer() {
    let (upstream, (silent, _listener)) = sockets().await;
    let dns = Dns::start(&[upstream]).await;
    let mut stream = dns.connect("127.0.8.8").await;
    send(&mut stream, &query(1, "site.test.")).await.unwrap();
    send(&mut stream, &query(2, "n1.example.com.")).await.unwrap();
    assert_eq!(receive(&mut stream).await.unwrap().id, 2);

    // One more than a client may have waiting, and it alone is answered before the others fail.
    let socket = UdpSocket::bind((NODE, 0)).await.unwrap();
    for id in 1..=65 {
        socket.send_to(&query(id, "site.test."), dns.address).await.unwrap();
    }
    let (mut packet, mut ids) = ([0; 512], Vec::new());
    for _ in 1..=65 {
        let length = socket.recv(&mut packet).await.unwrap();
        let reply = Message::from_vec(&packet[..length]).unwrap();
        assert_eq!(reply.response_code, ResponseCode::ServFail);
        ids.push(reply.id);
    }
    assert_eq!(ids[0], 65);
    assert_eq!(receive(&mut stream).await.unwrap().response_code, ResponseCode::ServFail);

    let (silent, mut askers) = (silent.into_std().unwrap(), std::collections::HashSet::new());
    while let Ok((_, from)) = silent.recv_from(&mut packet) {
        askers.insert(from);
    }
    assert_eq!(askers.len(), 1, "the question went out more than once");
}

#[tokio::test]
async fn a_reply_to_another_question_is_not_passed_on() {
    let (upstream, (socket, _)) = sockets().await;
    let dns = Dns::start(&[upstream]).await;
    let mislead = async {
        let mut packet = [0; 512];
        let (length, from) = socket.recv_from(&mut packet).await.unwrap();
        let right = Message::from_vec(&packet[..length]).unwrap().into_response();
        for (id, name) in [(!right.id, "site.test."), (right.id, "else.test.")] {
            let mut wrong = Message::from_vec(&query(id, name)).unwrap().into_response();
            wrong.metadata.response_code = ResponseCode::NXDomain;
            socket.send_to(&wrong.to_vec().unwrap(), from).await.unwrap();
        }
        socket.send_to(&right.to_vec().unwrap(), from).await.unwrap();
    };
    assert_says(tokio::join!(dns.dig("site.test"), mislead).0, &["NOERROR"]);
}

#[tokio::test]
async fn one_client_cannot_take_all_of_the_connections() {
    let dns = Dns::start(&[]).await;
    let (mut streams, mut answered) = (Vec::new(), 0);
    for _ in 0..20 {
        let mut stream = dns.connect("127.0.8.8").await;
        send(&mut stream, &query(1, "n1.example.com.")).await.ok();
        answered += usize::from(receive(&mut stream).await.is_ok());
        streams.push(stream);
    }
    assert_eq!(answered, 16);
    assert_eq!(dns.short("+tcp n1.example.com").await, "198.18.11.10");
}
