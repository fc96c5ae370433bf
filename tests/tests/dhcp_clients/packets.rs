//! Packets made by hand, for the firmware and the misbehaviour that no program here plays.

use std::{net::UdpSocket, time::Duration};

use anyhow::Result;
use lariat_tests::{Namespace, Network, wait_for};

use crate::{DEADLINE, mac};

pub(crate) const DISCOVER: u8 = 1;
pub(crate) const REQUEST: u8 = 3;

pub(crate) type Options<'a> = &'a [(u8, &'a [u8])];

/// It asks for a broadcast reply.
pub(crate) fn packet(nic: u16, kind: u8, options: Options<'_>) -> Vec<u8> {
    let mut packet = vec![0; 236];
    packet[..3].copy_from_slice(&[1, 1, 6]);
    packet[10] = 0x80;
    packet[28..30].copy_from_slice(&[0x52, 0x54]);
    packet[32..34].copy_from_slice(&nic.to_be_bytes());
    packet.extend([99, 130, 83, 99, 53, 1, kind]);
    for (code, value) in options {
        packet.extend([*code, value.len() as u8].iter().chain(*value));
    }
    packet.push(255);
    packet.resize(packet.len().max(300), 0);
    packet
}

pub(crate) struct Sender {
    pub(crate) socket: UdpSocket,
    exchanges: u32,
    pub(crate) namespace: Namespace,
}

pub(crate) struct Reply {
    bytes: Vec<u8>,
    pub(crate) from_port: u16,
}

impl Sender {
    /// At 10.11.0.99, port 68.
    pub(crate) fn new(network: &Network) -> Result<Self> {
        let namespace = network.add_peer(&mac(99))?;
        namespace.ip("address add 10.11.0.99/24 dev eth0")?;
        namespace.ip("route add default dev eth0")?;
        let socket = namespace.enter(|| Ok(UdpSocket::bind("0.0.0.0:68")?))?;
        socket.set_broadcast(true)?;
        socket.set_read_timeout(Some(Duration::from_millis(500)))?;
        Ok(Self { socket, exchanges: 0, namespace })
    }

    /// Sends it until it is answered.
    pub(crate) fn ask(&mut self, to: &str, mut packet: Vec<u8>) -> Result<Reply> {
        self.exchanges += 1;
        packet[4..8].copy_from_slice(&self.exchanges.to_be_bytes());
        wait_for("a reply", DEADLINE, || {
            self.socket.send_to(&packet, to)?;
            let mut reply = [0; 1_500];
            while let Ok((length, from)) = self.socket.recv_from(&mut reply) {
                if reply[4..8] == packet[4..8] {
                    return Ok(Some(Reply {
                        bytes: reply[..length].into(),
                        from_port: from.port(),
                    }));
                }
            }
            Ok(None)
        })
    }
}

impl Reply {
    pub(crate) fn option(&self, wanted: u8) -> Option<&[u8]> {
        let mut rest = &self.bytes[240..];
        while let [code @ 1..=254, length, tail @ ..] = rest {
            let (value, next) = tail.split_at(usize::from(*length));
            if *code == wanted {
                return Some(value);
            }
            rest = next;
        }
        None
    }

    pub(crate) fn boot_file(&self) -> String {
        let file = self.option(67).unwrap_or(&self.bytes[108..236]);
        String::from_utf8_lossy(file).trim_end_matches('\0').into()
    }

    pub(crate) fn next_server(&self) -> &[u8] {
        &self.bytes[20..24]
    }
}
