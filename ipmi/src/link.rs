//! The UDP socket to one BMC.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;

use crate::Error;
use crate::packet::Dropped;

pub(crate) struct Link {
    /// Connected, so the kernel drops what anyone else sends.
    socket: UdpSocket,
    pub(crate) address: SocketAddr,
    /// Sent when the link is dropped, which is how a cancelled login gives its slot back.
    pub(crate) farewell: Option<Vec<u8>>,
}

impl Link {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self, Error> {
        let any: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let network = |cause| Error::Network { address, cause };
        let socket = UdpSocket::bind((any, 0)).await.map_err(network)?;
        socket.connect(address).await.map_err(network)?;
        Ok(Self { socket, address, farewell: None })
    }

    pub(crate) async fn send(&self, datagram: &[u8]) -> Result<(), Error> {
        let sent = match self.socket.send(datagram).await {
            // That was the ICMP answer to an earlier datagram, and this one did not leave.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                self.socket.send(datagram).await
            }
            sent => sent,
        };
        sent.map(drop).map_err(|cause| Error::Network { address: self.address, cause })
    }

    /// Sends if that can be done without waiting. It is for what is repeated or times out.
    pub(crate) fn send_best_effort(&self, datagram: &[u8]) {
        if let Err(error) = self.socket.try_send(datagram) {
            tracing::debug!(bmc = %self.address, %error, "a datagram did not leave");
        }
    }

    /// The first datagram that `read` accepts within `wait`.
    pub(crate) async fn receive<T>(
        &self,
        wait: Duration,
        mut read: impl FnMut(&[u8]) -> Result<T, Dropped>,
    ) -> Option<T> {
        let first_accepted = async {
            let mut buffer = [0; 1024];
            loop {
                match self.socket.recv(&mut buffer).await.map(|len| read(&buffer[..len])) {
                    Ok(Ok(accepted)) => return accepted,
                    Ok(Err(why)) => {
                        tracing::debug!(bmc = %self.address, ?why, "dropped a datagram")
                    }
                    // An ICMP error is as good as silence: a BMC that is restarting sends them.
                    Err(error) => tracing::debug!(bmc = %self.address, %error, "no datagram"),
                }
            }
        };
        tokio::time::timeout(wait, first_accepted).await.ok()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(farewell) = &self.farewell {
            self.send_best_effort(farewell);
        }
    }
}
