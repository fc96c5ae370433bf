//! The lab's promises to the machine that it runs on.

use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use lariat_tests::{Network, wait_for};

#[test]
fn two_labs_use_the_same_addresses_and_do_not_hear_each_other() -> Result<()> {
    let (ours, theirs) = (Network::new()?, Network::new()?);
    let listen = |network: &Network| {
        network.namespace().enter(|| Ok(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 67))?))
    };
    let (our_server, their_server) = (listen(&ours)?, listen(&theirs)?);

    let peer = ours.add_peer("52:54:00:00:00:99")?;
    peer.ip("address add 10.11.0.99/24 dev eth0")?;
    ours.ping("10.11.0.99".parse()?)?;
    let client = peer.enter(|| Ok(UdpSocket::bind("10.11.0.99:68")?))?;
    client.set_broadcast(true)?;
    client.send_to(b"hello", "10.11.0.255:67")?;

    our_server.set_read_timeout(Some(Duration::from_secs(10)))?;
    assert_eq!(our_server.recv(&mut [0; 16])?, 5);
    their_server.set_read_timeout(Some(Duration::from_millis(200)))?;
    assert!(their_server.recv(&mut [0; 16]).is_err());
    assert_eq!(ours.namespace().ip("route show default")?, "");
    Ok(())
}

#[test]
fn dropped_lab_leaves_no_process_namespace_or_file() -> Result<()> {
    let network = Network::new()?;
    let folder = network.namespace().folder().to_owned();
    let namespace = Path::new("/run/netns").join(network.namespace().name());
    let mut stray = network.namespace().command("sh");
    let mut stray =
        stray.args(["-c", "touch started; exec sleep 60"]).current_dir(&folder).spawn()?;
    wait_for("the process to start", Duration::from_secs(10), || {
        Ok(folder.join("started").exists().then_some(()))
    })?;
    assert!(namespace.exists());

    drop(network);

    assert_eq!(stray.wait()?.signal(), Some(9));
    assert!(!namespace.exists());
    assert!(!folder.exists());
    Ok(())
}
