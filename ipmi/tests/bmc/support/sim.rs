//! OpenIPMI's simulator, with a machine that is two files.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use lariat_ipmi::Power;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::PASSWORD;

pub(crate) struct Sim {
    pub(crate) address: SocketAddr,
    _process: Child,
    dir: TempDir,
}

impl Sim {
    pub(crate) async fn start(power: Power) -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into(), power).await
    }

    pub(crate) async fn start_on(ip: IpAddr, power: Power) -> Self {
        Self::start_with(ip, power, |_| {}).await
    }

    /// `change` may edit `lan.conf`, `sim.emu` and `chassis.sh` in the folder that it is given.
    pub(crate) async fn start_with(ip: IpAddr, power: Power, change: impl Fn(&Path)) -> Self {
        // Another test can take the port between our choosing it and ipmi_sim binding it.
        for _ in 0..5 {
            let address = UdpSocket::bind((ip, 0)).unwrap().local_addr().unwrap();
            let dir = configure(address, power);
            change(dir.path());
            let mut process = Command::new("ipmi_sim")
                .args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."])
                .current_dir(&dir)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .kill_on_drop(true)
                .spawn()
                .expect("ipmi_sim is needed: install the package openipmi");
            while process.try_wait().unwrap().is_none() {
                if process.id().is_some_and(|pid| listens(pid, address)) {
                    return Self { address, _process: process, dir };
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        panic!("ipmi_sim does not start");
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the BMC has done to the machine, in order.
    pub(crate) fn actions(&self) -> Vec<String> {
        let log = fs::read_to_string(self.dir().join("actions")).unwrap();
        log.lines().map(String::from).collect()
    }
}

fn configure(address: SocketAddr, power: Power) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let lan = include_str!("lan.conf")
        .replace("@IP@", &address.ip().to_string())
        .replace("@PORT@", &address.port().to_string())
        .replace("@DIR@", dir.path().to_str().unwrap())
        .replace("@PASSWORD@", PASSWORD);
    for (name, content) in [
        ("lan.conf", lan.as_str()),
        ("sim.emu", include_str!("sim.emu")),
        ("chassis.sh", include_str!("chassis.sh")),
        ("power", if power == Power::On { "1" } else { "0" }),
        ("actions", ""),
    ] {
        fs::write(dir.path().join(name), content).unwrap();
    }
    dir
}

/// Whether this process, and not some other, holds the port.
fn listens(pid: u32, address: SocketAddr) -> bool {
    let table = if address.is_ipv4() { "/proc/net/udp" } else { "/proc/net/udp6" };
    let port = format!(":{:04X}", address.port());
    let open_files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let open_files: Vec<_> = open_files.filter_map(|fd| fs::read_link(fd.path()).ok()).collect();
    fs::read_to_string(table).unwrap().lines().any(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        columns[1].ends_with(&port)
            && open_files.contains(&format!("socket:[{}]", columns[9]).into())
    })
}
