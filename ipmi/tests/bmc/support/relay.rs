//! A bad network between the client and a BMC.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::UdpSocket;
use tokio::task::JoinSet;

/// Turns each reply into the datagrams that arrive in its place.
type Fault = Box<dyn FnMut(Vec<u8>) -> Vec<Vec<u8>> + Send>;

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    fault: Arc<Mutex<Fault>>,
}

impl Relay {
    /// Runs until the test's runtime ends.
    pub(crate) async fn to(bmc: SocketAddr) -> Self {
        let front = Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap());
        let fault: Arc<Mutex<Fault>> = Arc::new(Mutex::new(Box::new(|reply| vec![reply])));
        let relay = Self { address: front.local_addr().unwrap(), fault: fault.clone() };
        tokio::spawn(async move {
            let (mut backs, mut tasks, mut buffer) = (HashMap::new(), JoinSet::new(), [0; 1024]);
            loop {
                let (len, client) = front.recv_from(&mut buffer).await.unwrap();
                let back = backs.entry(client).or_insert_with(|| {
                    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
                    socket.set_nonblocking(true).unwrap();
                    let back = Arc::new(UdpSocket::from_std(socket).unwrap());
                    tasks.spawn(pass_replies(back.clone(), front.clone(), client, fault.clone()));
                    back
                });
                back.send_to(&buffer[..len], bmc).await.unwrap();
            }
        });
        relay
    }

    pub(crate) fn set(&self, fault: impl FnMut(Vec<u8>) -> Vec<Vec<u8>> + Send + 'static) {
        *self.fault.lock().unwrap() = Box::new(fault);
    }

    /// Loses the replies for which `lost` holds, counting from zero and from now.
    pub(crate) fn lose(&self, lost: impl Fn(usize) -> bool + Send + 'static) {
        let mut count = 0;
        self.set(move |reply| {
            count += 1;
            if lost(count - 1) { vec![] } else { vec![reply] }
        });
    }
}

async fn pass_replies(
    back: Arc<UdpSocket>,
    front: Arc<UdpSocket>,
    client: SocketAddr,
    fault: Arc<Mutex<Fault>>,
) {
    let mut buffer = [0; 1024];
    while let Ok(len) = back.recv(&mut buffer).await {
        let arriving = fault.lock().unwrap()(buffer[..len].to_vec());
        for datagram in arriving {
            front.send_to(&datagram, client).await.unwrap();
        }
    }
}
