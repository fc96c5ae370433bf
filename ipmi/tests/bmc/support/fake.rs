//! A BMC with the habits of real firmware that ipmi_sim lacks.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::net::UdpSocket;

pub(crate) use super::fake_bmc::*;

pub(crate) struct Fake {
    pub(crate) address: SocketAddr,
    bmc: Arc<Mutex<Bmc>>,
}

impl Fake {
    /// Runs until the test's runtime ends.
    pub(crate) async fn start(habits: Habits) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let bmc = Arc::new(Mutex::new(Bmc::new(habits)));
        let fake = Self { address: socket.local_addr().unwrap(), bmc: bmc.clone() };
        tokio::spawn(async move {
            let mut buffer = [0; 1024];
            while let Ok((len, client)) = socket.recv_from(&mut buffer).await {
                let answer = bmc.lock().unwrap().answer(&buffer[..len]);
                if let Some(answer) = answer {
                    socket.send_to(&answer, client).await.unwrap();
                }
            }
        });
        fake
    }

    pub(crate) fn bmc(&self) -> MutexGuard<'_, Bmc> {
        self.bmc.lock().unwrap()
    }
}
