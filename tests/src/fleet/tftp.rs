//! UEFI's TFTP client: it asks for a file's size, hangs up, and then asks for the file.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::net::UdpSocket;
use tokio::time::timeout;

/// EDK II's, as is `TRIES`.
const WAIT: Duration = Duration::from_secs(4);
const TRIES: u32 = 6;
const BLOCK: usize = 1468;

const DATA: u8 = 3;
const ACK: u8 = 4;
const ERROR: u8 = 5;
const OPTIONS: u8 = 6;

struct Transfer {
    socket: UdpSocket,
    /// Port 69 until the server has answered, and then the port that it answered from.
    server: SocketAddr,
    is_answered: bool,
}

pub(super) async fn fetch(own: Ipv4Addr, server: Ipv4Addr, file: &str) -> Result<Vec<u8>> {
    let probe = Transfer::open(own, server, file, "tsize\x000").await?;
    probe.socket.send_to(b"\0\x05\0\x08only the size\0", probe.server).await?;

    let mut transfer = Transfer::open(own, server, file, &format!("blksize\0{BLOCK}")).await?;
    let (mut content, mut block) = (Vec::new(), 0_u16);
    let ack = |block: u16| [[0, ACK], block.to_be_bytes()].concat();
    loop {
        let head = [[0, DATA], (block + 1).to_be_bytes()].concat();
        let data = transfer.ask(&ack(block), &head).await?;
        content.extend(&data);
        block += 1;
        if data.len() < BLOCK {
            transfer.socket.send_to(&ack(block), transfer.server).await?;
            return Ok(content);
        }
    }
}

impl Transfer {
    async fn open(own: Ipv4Addr, server: Ipv4Addr, file: &str, option: &str) -> Result<Self> {
        let socket = UdpSocket::bind((own, 0)).await?;
        let mut transfer = Self { socket, server: (server, 69).into(), is_answered: false };
        let request = format!("\0\x01{file}\0octet\0{option}\0");
        transfer.ask(request.as_bytes(), &[0, OPTIONS]).await?;
        Ok(transfer)
    }

    /// Sends `packet` until one comes that begins with `head`, and gives the rest of that.
    async fn ask(&mut self, packet: &[u8], head: &[u8]) -> Result<Vec<u8>> {
        for _ in 0..TRIES {
            self.socket.send_to(packet, self.server).await?;
            if let Ok(answer) = timeout(WAIT, self.receive(packet, head)).await {
                return answer;
            }
        }
        bail!("{} does not answer", self.server)
    }

    async fn receive(&mut self, last_sent: &[u8], head: &[u8]) -> Result<Vec<u8>> {
        let mut buffer = vec![0; BLOCK + 4];
        loop {
            let (length, from) = self.socket.recv_from(&mut buffer).await?;
            if self.is_answered && from != self.server {
                continue;
            }
            let packet = &buffer[..length];
            ensure!(!packet.starts_with(&[0, ERROR]), "{from}: {}", packet.escape_ascii());
            if let Some(rest) = packet.strip_prefix(head) {
                (self.server, self.is_answered) = (from, true);
                return Ok(rest.to_vec());
            }
            // The server repeats itself, so it has missed the acknowledgement.
            self.socket.send_to(last_sent, self.server).await?;
        }
    }
}
