//! lldpd, in the part of the switch that the machines are plugged into.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use crate::{Daemon, Network};

/// Speaks LLDP each second on every machine's port, those added later too, until it is dropped.
/// A machine hears [`Self::NAME`], and its tap device's name (`tap7`) as the port.
pub struct Switch {
    _lldpd: Daemon,
}

impl Switch {
    pub const NAME: &str = "sw-a1";

    pub fn start(network: &Network) -> Result<Self> {
        let namespace = network.namespace();
        let folder = namespace.subfolder("lldpd")?;
        // It reads its settings as a user of its own.
        fs::set_permissions(namespace.folder(), Permissions::from_mode(0o711))?;
        let config = folder.join("lldpd.conf");
        fs::write(&config, include_str!("../machine/lldpd.conf"))?;
        // A bridge does not forward LLDP, so it is sent on the ports themselves.
        let mut lldpd = namespace.command("lldpd");
        lldpd.args(["-d", "-I", "tap*,peer*", "-O"]).arg(config);
        lldpd.arg("-u").arg(folder.join("lldpd.sock"));
        Ok(Self { _lldpd: Daemon::start(&mut lldpd, &folder.join("lldpd.log"))? })
    }
}
