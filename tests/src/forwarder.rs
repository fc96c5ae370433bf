//! The one way into a namespace: a port on the caller's loopback, passed to a port on its own.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::Result;

use crate::Namespace;

pub(crate) struct Forwarder {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Forwarder {
    /// Listens on a free port, and connects each client to `port` inside the namespace.
    pub(crate) fn start(namespace: Namespace, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&stopping);
        let acceptor = thread::spawn(move || {
            let connect = || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?);
            for client in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)) {
                // While the server is down, a client sees its connection closed.
                if let (Ok(client), Ok(server)) = (client, namespace.enter(connect)) {
                    thread::spawn(move || relay(&client, &server));
                }
            }
        });
        Ok(Self { address, stopping, acceptor: Some(acceptor) })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread that waits in `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

fn relay(client: &TcpStream, server: &TcpStream) {
    // An error on either side ends that direction, which the other side sees as a close.
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| pass(client, server));
        pass(server, client);
    });
}
