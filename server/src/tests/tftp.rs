//! TFTP, with tftp-hpa and curl, and by hand for what only firmware does.

use std::{fs, net::SocketAddr, time::Duration};

use serde_json::json;
use tokio::{net::UdpSocket, process::Command, task::JoinSet, time::timeout};

use super::support::{Database, TestServer, eventually};

struct Tftp {
    server: TestServer,
    address: SocketAddr,
    _task: JoinSet<std::io::Result<()>>,
}

impl Tftp {
    /// Requests from loopback are host n1's.
    async fn start() -> Self {
        let server = TestServer::start(Database::Sqlite).await;
        server
            .put("/v1/subnets/here", json!({"purpose": "private", "cidr": "127.0.0.0/24"}))
            .await
            .ok();
        server.put_host(1, json!({"subnets": ["here"], "pins": {"here": "127.0.0.1"}})).await.ok();
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let (address, mut task) = (socket.local_addr().unwrap(), JoinSet::new());
        task.spawn(crate::tftp::serve(server.app().clone(), socket));
        Self { server, address, _task: task }
    }

    /// Sends a request, and gives its socket with the first answer and where that came from.
    async fn request(&self, packet: &[u8]) -> (UdpSocket, Vec<u8>, SocketAddr) {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(packet, self.address).await.unwrap();
        let mut answer = vec![0; 2_048];
        let (length, from) = socket.recv_from(&mut answer).await.unwrap();
        answer.truncate(length);
        (socket, answer, from)
    }

    async fn timeline_once_failed(&self) -> Vec<String> {
        eventually("a failure on the timeline", async || {
            Some(self.server.timeline("n1").await).filter(|all| all.contains(&"tftp_failed".into()))
        })
        .await
    }

    async fn curl(&self, name: &str) -> Vec<u8> {
        let url = format!("tftp://{}/{name}", self.address);
        Command::new("curl").args(["-sS", "--noproxy", "*", &url]).output().await.unwrap().stdout
    }
}

#[tokio::test]
async fn the_distributions_loaders_are_found_and_the_operators_come_first() {
    let tftp = Tftp::start().await;
    assert_eq!(tftp.curl("undionly.kpxe").await, fs::read("/usr/lib/ipxe/undionly.kpxe").unwrap());
    assert!(tftp.curl("ipxe-x86_64.efi").await.starts_with(b"MZ"));
    fs::create_dir(tftp.server.dir().join("ipxe")).unwrap();
    fs::write(tftp.server.dir().join("ipxe/ipxe-x86_64.efi"), "ours").unwrap();
    assert_eq!(tftp.curl("ipxe-x86_64.efi").await, b"ours");
    let over_http = tftp.server.fetch("/boot/loaders/ipxe-x86_64.efi").await;
    assert_eq!(
        (over_http.text.as_str(), over_http.headers["content-type"].as_bytes()),
        ("ours", &b"application/efi"[..])
    );
}

#[tokio::test]
async fn nothing_outside_the_files_folder_is_read_and_nothing_is_written() {
    let tftp = Tftp::start().await;
    let absolute = tftp.server.dir().join("secret.key").display().to_string();
    for name in ["../secret.key", "..\\secret.key", "a/../../secret.key", &absolute, "/"] {
        assert_eq!(
            tftp.request(format!("\0\x01{name}\0octet\0").as_bytes()).await.1[..4],
            [0, 5, 0, 1],
            "{name}"
        );
    }
    assert_eq!(tftp.request(b"\0\x02new\0octet\0").await.1[..4], [0, 5, 0, 2]);
}

#[tokio::test]
async fn a_size_probe_is_no_download_and_no_failure_and_its_socket_goes() {
    let tftp = Tftp::start().await;
    // The server has read all of this one before it hears the probe's answer.
    fs::write(tftp.server.dir().join("files/short"), "less than a block").unwrap();
    let mut sockets = Vec::new();
    for name in ["undionly.kpxe", "short"] {
        let request = format!("\0\x01{name}\0octet\0tsize\x000\0timeout\x00255\0");
        let (probe, answer, from) = tftp.request(request.as_bytes()).await;
        probe.send_to(b"\0\x05\0\x08User aborted the transfer\0", from).await.unwrap();
        let size = tftp.curl(name).await.len();
        assert_eq!(answer, format!("\0\x06tsize\0{size}\0").as_bytes());
        sockets.push(from);
    }

    for from in sockets {
        eventually("a probe's socket to go", async || std::net::UdpSocket::bind(from).ok()).await;
    }
    // Whatever the probes left on the timeline is there before this is.
    tftp.request(b"\0\x01absent\0octet\0").await;
    let timeline = tftp.timeline_once_failed().await;
    assert_eq!(timeline, ["inventory_changed", "tftp_sent", "tftp_sent", "tftp_failed"]);
}

#[tokio::test]
async fn a_machine_that_never_takes_the_last_block_has_not_been_sent_the_file() {
    let tftp = Tftp::start().await;
    fs::write(tftp.server.dir().join("files/two"), [7; 2_000]).unwrap();
    let (socket, _, from) = tftp.request(b"\0\x01two\0octet\0blksize\x001468\0").await;
    for ack in [[0, 4, 0, 0], [0, 4, 0, 1]] {
        socket.send_to(&ack, from).await.unwrap();
    }
    assert_eq!(tftp.timeline_once_failed().await, ["inventory_changed", "tftp_failed"]);
}

#[tokio::test]
async fn a_file_of_more_than_65535_blocks_arrives_whole_with_and_without_a_window() {
    let tftp = Tftp::start().await;
    let content: Vec<u8> = (0..70_000_u32 * 128).flat_map(u32::to_le_bytes).collect();
    fs::write(tftp.server.dir().join("files/large"), &content).unwrap();

    let (port, copy) = (tftp.address.port().to_string(), tftp.server.dir().join("copy"));
    let mut client = Command::new("tftp");
    client
        .args(["-m", "binary", "127.0.0.1", &port, "-c", "get", "/large", "copy"])
        .current_dir(tftp.server.dir());
    assert!(client.status().await.expect("install the package tftp-hpa").success());
    assert!(fs::read(copy).unwrap() == content);

    let (socket, answer, from) = tftp.request(b"\0\x01large\0octet\0windowsize\x008\0").await;
    assert_eq!(answer, b"\0\x06windowsize\x008\0");
    let (mut received, mut block, mut packet) = (Vec::<u8>::new(), 0_u16, [0; 516]);
    loop {
        if block % 8 == 0 {
            socket.send_to(&[[0, 4], block.to_be_bytes()].concat(), from).await.unwrap();
        }
        let length =
            timeout(Duration::from_secs(30), socket.recv(&mut packet)).await.unwrap().unwrap();
        if packet[2..4] == block.wrapping_add(1).to_be_bytes() {
            block = block.wrapping_add(1);
            received.extend(&packet[4..length]);
            if length < packet.len() {
                break;
            }
        }
    }
    assert!(received == content);
}
