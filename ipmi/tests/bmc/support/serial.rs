//! The machine's end of a simulated BMC's serial port.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use lariat_ipmi::Power;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::sim::Sim;

pub(crate) struct Serial(TcpStream);

impl Serial {
    /// Starts an ipmi_sim that has Serial over LAN.
    pub(crate) async fn with_sim(power: Power) -> (Self, Sim) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sol = format!("sol \"tcp:{}\" 115200\n", listener.local_addr().unwrap());
        let sim = Sim::start_with(Ipv4Addr::LOCALHOST.into(), power, |dir| {
            let config = dir.join("lan.conf");
            fs::write(&config, fs::read_to_string(&config).unwrap() + &sol).unwrap();
        });
        let sim = sim.await;
        (Self(listener.accept().await.unwrap().0), sim)
    }

    pub(crate) async fn print(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// The next `count` keystrokes.
    pub(crate) async fn typed(&mut self, count: usize) -> Vec<u8> {
        let mut typed = vec![0; count];
        let reading = tokio::time::timeout(Duration::from_secs(60), self.0.read_exact(&mut typed));
        assert!(matches!(reading.await, Ok(Ok(_))), "of {count} keystrokes, only {typed:?} came");
        typed
    }
}
