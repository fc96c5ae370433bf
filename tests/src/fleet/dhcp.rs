//! The DHCP clients, and the router's relay, which passes what they broadcast to every server.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use dhcproto::v4::{DhcpOption, Message, MessageType, OptionCode};
use dhcproto::{Decodable, Encodable};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::wiring::{GATEWAY, shared_socket};
use super::{Lease, Machine, Step, lock};

const PORT: u16 = 67;
const UEFI_X86_64: u16 = 7;

/// A client, with how many seconds it waits for an answer to each sending.
pub(super) struct Client {
    discover: (Step, &'static [f32]),
    request: (Step, &'static [f32]),
    boots: bool,
    user_class: Option<&'static str>,
}

/// The times of the PXE specification.
pub(super) const FIRMWARE: Client = Client {
    discover: (Step::FirmwareDiscover, &[4.0, 8.0, 16.0, 32.0]),
    request: (Step::FirmwareRequest, &[1.0, 2.0, 3.0, 4.0]),
    boots: true,
    user_class: None,
};

/// Those of iPXE's `config/dhcp.h`.
pub(super) const IPXE: Client = Client {
    discover: (Step::IpxeDiscover, &[1.0, 2.0, 4.0, 8.0]),
    request: (Step::IpxeRequest, &[0.25, 0.5, 1.0, 2.0, 4.0, 8.0]),
    boots: true,
    user_class: Some("iPXE"),
};

pub(super) const LINUX: Client = Client {
    discover: (Step::LiveDiscover, &[2.0, 4.0, 8.0]),
    request: (Step::LiveRequest, &[2.0, 4.0, 8.0]),
    boots: false,
    user_class: None,
};

/// A lease, and what to boot.
pub(super) struct Bound {
    pub(super) lease: Lease,
    pub(super) next_server: Ipv4Addr,
    pub(super) file: String,
}

pub(super) struct Relay {
    socket: UdpSocket,
    servers: Vec<Ipv4Addr>,
    next_id: AtomicU32,
    listeners: Mutex<HashMap<u32, mpsc::UnboundedSender<Message>>>,
}

/// All the messages with one `xid`.
struct Transaction<'a> {
    machine: &'a Machine,
    id: u32,
    replies: mpsc::UnboundedReceiver<Message>,
}

impl Client {
    /// Takes the first offer that will do, whichever server makes it.
    pub(super) async fn bind(&self, machine: &Machine) -> Result<Bound> {
        let mut transaction = Transaction::new(machine);
        let mut message = self.message(machine, transaction.id);
        message.opts_mut().insert(DhcpOption::MessageType(MessageType::Discover));
        let is_offer = |reply: &Message| reply.opts().has_msg_type(MessageType::Offer);
        let offer = transaction.ask(&message, self.discover, is_offer).await?;
        let server = server_of(&offer).context("the offer names no server")?;

        message.opts_mut().insert(DhcpOption::MessageType(MessageType::Request));
        message.opts_mut().insert(DhcpOption::ServerIdentifier(server));
        message.opts_mut().insert(DhcpOption::RequestedIpAddress(offer.yiaddr()));
        let is_verdict = |reply: &Message| !is_offer(reply) && server_of(reply) == Some(server);
        let at = SystemTime::now();
        let ack = transaction.ask(&message, self.request, is_verdict).await?;
        ensure!(ack.opts().has_msg_type(MessageType::Ack), "{server} took its offer back");
        let Some(&DhcpOption::AddressLeaseTime(seconds)) =
            ack.opts().get(OptionCode::AddressLeaseTime)
        else {
            bail!("the ACK has no lease time");
        };
        let lease = Lease { mac: machine.mac(), address: ack.yiaddr(), server, at, seconds };
        machine.state().record.leases.push(lease);

        let file = match ack.opts().get(OptionCode::BootfileName) {
            Some(DhcpOption::BootfileName(name)) => name,
            _ => ack.fname().unwrap_or_default(),
        };
        let file = String::from_utf8_lossy(file).trim_end_matches('\0').to_owned();
        ensure!(!self.boots || !file.is_empty(), "{server} names nothing to boot");
        Ok(Bound { lease, next_server: ack.siaddr(), file })
    }

    /// As the relay passes it on.
    fn message(&self, machine: &Machine, id: u32) -> Message {
        let (none, mac) = (Ipv4Addr::UNSPECIFIED, machine.mac().bytes());
        let mut message = Message::new_with_id(id, none, none, none, GATEWAY, &mac);
        let options = message.set_hops(1).opts_mut();
        let wanted = [1, 3, 6, 12, 15, 26, 43, 60, 66, 67].map(OptionCode::from);
        options.insert(DhcpOption::ParameterRequestList(wanted.into()));
        options.insert(DhcpOption::MaxMessageSize(1472));
        if self.boots {
            options.insert(DhcpOption::ClassIdentifier("PXEClient:Arch:00007:UNDI:003016".into()));
            options.insert(DhcpOption::ClientSystemArchitecture(UEFI_X86_64.into()));
        }
        if let Some(class) = self.user_class {
            options.insert(DhcpOption::UserClass(class.into()));
        }
        message
    }
}

fn server_of(reply: &Message) -> Option<Ipv4Addr> {
    match reply.opts().get(OptionCode::ServerIdentifier)? {
        &DhcpOption::ServerIdentifier(server) => Some(server),
        _ => None,
    }
}

impl<'a> Transaction<'a> {
    fn new(machine: &'a Machine) -> Self {
        let (relay, (sender, replies)) = (machine.relay(), mpsc::unbounded_channel());
        let id = relay.next_id.fetch_add(1, Ordering::Relaxed);
        lock(&relay.listeners).insert(id, sender);
        Self { machine, id, replies }
    }

    async fn ask(
        &mut self,
        message: &Message,
        (step, waits): (Step, &[f32]),
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Result<Message> {
        let (machine, packet) = (self.machine, message.to_vec()?);
        for &wait in waits {
            let answered = async {
                machine.relay().forward(self.id, &packet).await?;
                loop {
                    let reply = self.replies.recv().await.context("the relay has stopped")?;
                    if is_wanted(&reply) {
                        return Ok(reply);
                    }
                }
            };
            let in_time = async {
                timeout(Duration::from_secs_f32(wait), answered).await.ok().context("no answer")?
            };
            if let Ok::<_, anyhow::Error>(reply) = machine.exchange(step, in_time).await {
                return Ok(reply);
            }
        }
        bail!("no DHCP server answers {step:?}")
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        lock(&self.machine.relay().listeners).remove(&self.id);
    }
}

impl Relay {
    pub(super) fn bind(servers: Vec<Ipv4Addr>) -> Result<Self> {
        let socket = shared_socket(GATEWAY, PORT)?;
        Ok(Self { socket, servers, next_id: AtomicU32::new(1), listeners: Mutex::default() })
    }

    /// The servers take turns at hearing first, so that each has offers taken.
    async fn forward(&self, id: u32, packet: &[u8]) -> io::Result<()> {
        let (last, first) = self.servers.split_at(id as usize % self.servers.len());
        for &server in first.iter().chain(last) {
            self.socket.send_to(packet, (server, PORT)).await?;
        }
        Ok(())
    }

    pub(super) async fn pass_replies(self: Arc<Self>) -> io::Result<()> {
        let mut packet = [0; 1500];
        loop {
            let length = self.socket.recv(&mut packet).await?;
            if let Ok(reply) = Message::from_bytes(&packet[..length])
                && let Some(listener) = lock(&self.listeners).get(&reply.xid())
            {
                let _ = listener.send(reply);
            }
        }
    }
}
