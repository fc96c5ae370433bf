//! ipmi_sim with a system interface, which here is its serial port in terminal mode (14.7).

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use lariat_ipmi::Power;
use lariat_ipmi::setup::Interface;

use crate::support::sim::Sim;

pub(super) struct Terminal(BufReader<TcpStream>);

pub(super) async fn start() -> (Sim, Terminal) {
    let serial = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let sim = Sim::start_with(Ipv4Addr::LOCALHOST.into(), Power::On, |dir| {
        fs::write(dir.join("lan-settings"), include_str!("../../../../tests/machine/lan-settings")).unwrap();
        let more = format!(
            "lan_config_program \"bash lan-settings\"\nendlan\nserial 15 127.0.0.1 {} codec TerminalMode",
            serial.port()
        );
        let config = fs::read_to_string(dir.join("lan.conf")).unwrap();
        fs::write(dir.join("lan.conf"), config.replace("endlan", &more)).unwrap();
    })
    .await;
    let connect = |_| {
        TcpStream::connect(serial).inspect_err(|_| thread::sleep(Duration::from_millis(10))).ok()
    };
    let stream = (0..3_000).find_map(connect).expect("ipmi_sim has no serial port");
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    (sim, Terminal(BufReader::new(stream)))
}

impl Interface for Terminal {
    fn exchange(&mut self, netfn: u8, command: u8, data: &[u8]) -> io::Result<(u8, Vec<u8>)> {
        let request = [&[netfn << 2, 0, command], data].concat();
        let digits: String = request.iter().map(|byte| format!("{byte:02x}")).collect();
        self.0.get_mut().write_all(format!("[{digits}]\n").as_bytes())?;

        let mut line = Vec::new();
        self.0.read_until(b']', &mut line)?;
        let digits: Vec<u32> = line.iter().filter_map(|&c| char::from(c).to_digit(16)).collect();
        let reply: Vec<u8> = digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect();
        assert_eq!(reply[2], command);
        Ok((reply[3], reply[4..].to_vec()))
    }
}
