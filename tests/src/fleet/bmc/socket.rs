//! UDP port 623 of every address, where each answer comes from the address that was asked.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

use anyhow::Result;
use nix::libc::{in_addr, in_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::fleet::wiring::shared_socket;

pub(in crate::fleet) struct Socket(UdpSocket);

/// The two ends of a datagram.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) bmc: Ipv4Addr,
    client: SockaddrIn,
}

impl Socket {
    pub(in crate::fleet) fn bind() -> Result<Self> {
        let socket = shared_socket(Ipv4Addr::UNSPECIFIED, 623)?;
        setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
        Ok(Self(socket))
    }

    pub(super) async fn receive(&self) -> io::Result<(Vec<u8>, Path)> {
        let receive = || {
            let (mut datagram, mut control) = (vec![0; 512], nix::cmsg_space!(in_pktinfo));
            let mut parts = [IoSliceMut::new(&mut datagram)];
            let message =
                recvmsg(self.0.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::empty())?;
            let (Some(ControlMessageOwned::Ipv4PacketInfo(to)), Some(client), length) =
                (message.cmsgs()?.next(), message.address, message.bytes)
            else {
                return Err(io::Error::other("a datagram came without its addresses"));
            };
            datagram.truncate(length);
            Ok((datagram, Path { bmc: u32::from_be(to.ipi_addr.s_addr).into(), client }))
        };
        self.0.async_io(Interest::READABLE, receive).await
    }

    /// An answer that cannot be sent is one more that is lost.
    pub(super) fn send(&self, answer: Option<Vec<u8>>, Path { bmc, client }: Path) {
        let Some(answer) = answer else { return };
        let address = in_addr { s_addr: u32::from(bmc).to_be() };
        let from = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: address, ipi_addr: address };
        let (parts, control) = ([IoSlice::new(&answer)], [ControlMessage::Ipv4PacketInfo(&from)]);
        let _ = sendmsg(self.0.as_raw_fd(), &parts, &control, MsgFlags::empty(), Some(&client));
    }
}
