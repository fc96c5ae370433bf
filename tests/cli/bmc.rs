//! A BMC for a host.

use std::{
    net::UdpSocket,
    process::{Child, Command, Stdio},
};

use serde_json::json;

use crate::{PASSWORD, Site};

/// OpenIPMI's simulator, as the BMC of a machine that is on.
pub(crate) struct Bmc(Child);

impl Bmc {
    /// It declares `host` in the group `bare`. Its files are in the folder of that name.
    pub(crate) fn of(site: &Site, host: &str) -> Self {
        let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let lan = include_str!("../../ipmi/tests/bmc/support/lan.conf")
            .replace("@IP@ @PORT@", &format!("{} {}", address.ip(), address.port()))
            .replace("@DIR@", ".")
            .replace("@PASSWORD@", PASSWORD);
        for (name, content) in [
            ("lan.conf", lan.as_str()),
            ("sim.emu", include_str!("../../ipmi/tests/bmc/support/sim.emu")),
            ("chassis.sh", include_str!("../../ipmi/tests/bmc/support/chassis.sh")),
            ("power", "1"),
        ] {
            site.write(&format!("{host}/{name}"), content);
        }
        let mut sim = Command::new("ipmi_sim");
        sim.args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."]).current_dir(site.path(host));
        let sim = sim.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let sim = Self(sim.expect("ipmi_sim is needed: install the package openipmi"));

        let bmc =
            json!({"url": format!("ipmi://{address}"), "username": "admin", "password": PASSWORD});
        let [high, low] = address.port().to_be_bytes();
        let keys =
            json!({"group": "bare", "macs": [format!("02000001{high:02x}{low:02x}")], "bmc": bmc});
        let inventory = json!({"version": 1, "groups": {"bare": {}}, "hosts": {host: keys}});
        site.write("bmc.json", inventory.to_string());
        site.ok("apply -f bmc.json");
        sim
    }
}

impl Drop for Bmc {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
