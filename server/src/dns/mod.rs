//! DNS for hosts and their BMCs.

use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, UdpSocket};

use crate::App;

pub(crate) const PORT: u16 = 53;

pub(crate) fn bind(address: SocketAddr) -> io::Result<(UdpSocket, TcpListener)> {
    let (udp, tcp) = (std::net::UdpSocket::bind(address)?, std::net::TcpListener::bind(address)?);
    udp.set_nonblocking(true)?;
    tcp.set_nonblocking(true)?;
    Ok((UdpSocket::from_std(udp)?, TcpListener::from_std(tcp)?))
}

pub(crate) async fn serve(
    _: App,
    _sockets: Vec<(UdpSocket, TcpListener)>,
    _upstreams: Vec<SocketAddr>,
) -> io::Result<()> {
    std::future::pending().await
}
