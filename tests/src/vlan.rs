//! The server's end of a VLAN. The tags are put on and taken off here, because the kernel that the
//! lab runs on may have no 802.1Q of its own.

use std::net::Shutdown;
use std::os::unix::net::UnixDatagram;
use std::thread;

use anyhow::Result;

use crate::wait::START_DEADLINE;
use crate::{Daemon, Namespace, Network, wait_for};

/// In a frame, the tag follows the two MAC addresses.
const TAG_AT: usize = 12;

/// An interface that hears only frames with its tag, until it is dropped.
pub struct Vlan {
    _taps: [Tap; 2],
}

impl Vlan {
    /// Gives the server's side an address, such as `10.20.0.1/24`, on VLAN `id` of the bridge.
    pub fn add(network: &Network, id: u16, address: &str) -> Result<Self> {
        let (namespace, name) = (network.namespace(), format!("vlan{id}"));
        namespace.ip(&format!("tuntap add {name} mode tap"))?;
        namespace.ip(&format!("address add {address} dev {name}"))?;
        let (trunk, access) =
            (Tap::open(namespace, &network.add_tap()?)?, Tap::open(namespace, &name)?);

        let tag = [[0x81, 0x00], id.to_be_bytes()].concat();
        let same_tag = tag.clone();
        access.pass_to(&trunk, move |macs, rest| Some([macs, &tag, rest].concat()))?;
        trunk.pass_to(&access, move |macs, rest| {
            Some([macs, rest.strip_prefix(&same_tag[..])?].concat())
        })?;
        Ok(Self { _taps: [trunk, access] })
    }
}

/// A tap device's frames, as datagrams.
struct Tap {
    socket: UnixDatagram,
    _socat: Daemon,
}

impl Tap {
    fn open(namespace: &Namespace, name: &str) -> Result<Self> {
        let folder = namespace.subfolder(name)?;
        let (ours, theirs) = (folder.join("ours"), folder.join("theirs"));
        let socket = UnixDatagram::bind(&ours)?;
        let mut socat = namespace.command("socat");
        socat.args(["-b", "65536"]);
        socat.arg(format!("TUN,tun-name={name},tun-type=tap,iff-no-pi,iff-up"));
        // socat drops what comes from a path that is spelled otherwise.
        socat.arg(format!("UNIX-SENDTO:{},bind={}", ours.display(), theirs.display()));
        let socat = Daemon::start(&mut socat, &folder.join("socat.log"))?;
        wait_for("socat", START_DEADLINE, || Ok(socket.connect(&theirs).ok()))?;
        Ok(Self { socket, _socat: socat })
    }

    /// `edit` gets each frame split where a tag would be, and may drop it.
    fn pass_to(
        &self,
        other: &Self,
        edit: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>> + Send + 'static,
    ) -> Result<()> {
        let (from, to) = (self.socket.try_clone()?, other.socket.try_clone()?);
        thread::spawn(move || {
            let mut frame = vec![0; 65536];
            while let Ok(length @ TAG_AT..) = from.recv(&mut frame) {
                if let Some(edited) = edit(&frame[..TAG_AT], &frame[TAG_AT..length]) {
                    // A wire loses frames too.
                    let _ = to.send(&edited);
                }
            }
        });
        Ok(())
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        // Ends the thread that reads it.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
