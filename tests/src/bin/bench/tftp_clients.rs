//! A hundred TFTP clients on one thread. They ask as firmware does: with `blksize` and `tsize`, and
//! one block at a time. A hundred curls would use more of the machine than the server does.

use std::collections::VecDeque;
use std::fmt;
use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::link::{Link, SERVER};

const CLIENTS: u8 = 100;
const BLOCK: usize = 1_468;
/// One burst is over too soon to be timed well.
const BURSTS: u32 = 4;
/// A veth loses nothing, so the clients never repeat themselves.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Throughput {
    pub(crate) megabytes_a_second: f64,
    /// The share of the time for which the clients had a packet to deal with. Near 1, they are the limit.
    clients_busy: f64,
}

/// Fails unless each client receives exactly `content`.
pub(crate) fn fetch(link: &Link, name: &str, content: &[u8]) -> Result<Throughput> {
    link.client.enter(|| {
        let start = Instant::now();
        let idle: Duration = (0..BURSTS).map(|_| burst(name, content)).sum::<Result<_>>()?;
        let elapsed = start.elapsed();
        let bytes = content.len() as f64 * f64::from(CLIENTS) * f64::from(BURSTS);
        Ok(Throughput {
            megabytes_a_second: bytes / 1e6 / elapsed.as_secs_f64(),
            clients_busy: 1.0 - idle.div_duration_f64(elapsed),
        })
    })
}

/// Gives how long the clients waited for the server.
fn burst(name: &str, content: &[u8]) -> Result<Duration> {
    let request = format!("\0\x01{name}\0octet\0blksize\0{BLOCK}\0tsize\x000\0");
    let mut clients = VecDeque::new();
    for number in 1..=CLIENTS {
        let socket = UdpSocket::bind((Link::client_address(number), 0))?;
        socket.set_nonblocking(true)?;
        socket.send_to(request.as_bytes(), (SERVER, 69))?;
        clients.push_back(Client { socket, next_block: 0, missing: content });
    }

    // They look in turn and never sleep: on a veth the server would pay for waking them.
    let (mut packet, mut idle, mut last_heard) = ([0; 2 * BLOCK], Duration::ZERO, Instant::now());
    while let Some(mut client) = clients.pop_front() {
        let looked = Instant::now();
        match client.socket.recv_from(&mut packet) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ensure!(looked - last_heard < PATIENCE, "the server has fallen silent");
                idle += looked.elapsed();
            }
            received => {
                let (length, from) = received?;
                last_heard = looked;
                if client.take(&packet[..length], from)? {
                    continue;
                }
            }
        }
        clients.push_back(client);
    }
    Ok(idle)
}

struct Client<'a> {
    socket: UdpSocket,
    /// The OACK is block 0.
    next_block: u16,
    missing: &'a [u8],
}

impl Client<'_> {
    /// Checks the packet and acknowledges it. Says whether it was the last.
    fn take(&mut self, packet: &[u8], from: SocketAddr) -> Result<bool> {
        let [high, low] = self.next_block.to_be_bytes();
        let is_last = match packet {
            [0, 6, options @ ..] if self.next_block == 0 => {
                let options = String::from_utf8_lossy(options);
                let wanted =
                    [format!("blksize\0{BLOCK}\0"), format!("tsize\0{}\0", self.missing.len())];
                ensure!(wanted.iter().all(|option| options.contains(option)), "OACK {options:?}");
                // A connected socket need not look up the route for each ACK.
                self.socket.connect(from)?;
                false
            }
            [0, 3, a, b, data @ ..] if (*a, *b) == (high, low) => {
                let (expected, rest) = self.missing.split_at(self.missing.len().min(BLOCK));
                ensure!(data == expected, "block {} is not the file's", self.next_block);
                self.missing = rest;
                data.len() < BLOCK
            }
            // Sent again by a server that waited too long for its turn on a core.
            [0, 3 | 6, ..] if self.next_block > 0 => return Ok(false),
            _ => bail!("the server answered {:?}", String::from_utf8_lossy(packet)),
        };
        self.socket.send(&[0, 4, high, low])?;
        self.next_block += 1;
        Ok(is_last)
    }
}

impl fmt::Display for Throughput {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (speed, busy) = (self.megabytes_a_second, self.clients_busy * 100.0);
        write!(out, "{speed:.0} MB/s (the clients were {busy:.0}% busy)")
    }
}
