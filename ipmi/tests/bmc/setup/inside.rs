//! ipmi_sim with a system interface, spoken to as QEMU does (OpenIPMI's README.vm).

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use lariat_ipmi::Power;
use lariat_ipmi::setup::Interface;

use crate::support::sim::Sim;

pub(super) struct Inside(BufReader<TcpStream>);

pub(super) async fn start() -> (Sim, Inside) {
    let serial = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let sim = Sim::start_with(Ipv4Addr::LOCALHOST.into(), Power::On, |dir| {
        fs::write(dir.join("lan-settings"), include_str!("../../../../tests/machine/lan-settings"))
            .unwrap();
        let more = format!(
            "lan_config_program \"bash lan-settings\"\nendlan\nserial 15 127.0.0.1 {} codec VM",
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
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    (sim, Inside(BufReader::new(stream)))
}

const END_OF_MESSAGE: u8 = 0xa0;
const END_OF_COMMAND: u8 = 0xa1;
const ESCAPE: u8 = 0xaa;

impl Interface for Inside {
    fn exchange(&mut self, netfn: u8, command: u8, data: &[u8]) -> io::Result<(u8, Vec<u8>)> {
        let mut request = [&[0, netfn << 2, command], data].concat();
        request.push(request.iter().fold(0, |sum: u8, &byte| sum.wrapping_sub(byte)));
        let escaped = request.into_iter().flat_map(|byte| match byte {
            END_OF_MESSAGE | END_OF_COMMAND | ESCAPE => vec![ESCAPE, byte | 0x10],
            _ => vec![byte],
        });
        self.0.get_mut().write_all(&Vec::from_iter(escaped.chain([END_OF_MESSAGE])))?;

        let mut read = Vec::new();
        self.0.read_until(END_OF_MESSAGE, &mut read)?;
        // Commands for the virtual machine may come first.
        let mut bytes = read.rsplit(|&byte| byte == END_OF_COMMAND).next().unwrap().iter();
        let mut reply = Vec::new();
        while let Some(&byte) = bytes.next() {
            reply.push(if byte == ESCAPE { bytes.next().unwrap() & !0x10 } else { byte });
        }
        assert_eq!(reply[2], command);
        Ok((reply[3], reply[4..reply.len() - 2].to_vec()))
    }
}
