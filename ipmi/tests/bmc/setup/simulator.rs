//! Against ipmi_sim, with ipmitool as the witness.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use lariat_ipmi::setup::{Wanted, answers};
use lariat_ipmi::{Error, Login, Session};
use tokio::net::UdpSocket;
use tokio::process::Command;

use super::firmware::Firmware;
use super::{NEW_PASSWORD, bmc, inside, wanted};
use crate::support::fake::{Fake, Habits, SET_PRIVILEGE};
use crate::support::{HASTY, PASSWORD, PATIENT, login, open};

/// What it prints as `admin`, with single spaces.
async fn ipmitool(bmc: SocketAddr, suite: &str, arguments: &str) -> String {
    let output = Command::new("ipmitool")
        .args(["-I", "lanplus", "-N", "10", "-C", suite, "-U", "admin", "-P", PASSWORD])
        .args(["-H", &bmc.ip().to_string(), "-p", &bmc.port().to_string()])
        .args(arguments.split(' '))
        .output();
    let printed = output.await.expect("install the package ipmitool").stdout;
    String::from_utf8_lossy(&printed).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn new_login(address: SocketAddr) -> Login {
    Login { username: "lariat".into(), password: NEW_PASSWORD.into(), ..login(address) }
}

#[tokio::test]
async fn ipmitool_sees_the_new_settings_and_then_the_old_ones() {
    let (sim, inside) = inside::start().await;
    let mut bmc = bmc(inside);
    let users_before = ipmitool(sim.address, "3", "user list 1").await;
    assert_eq!(bmc.usernames(1).unwrap(), ["admin", "operator"]);

    let saved = bmc.save(&wanted()).unwrap();
    assert_eq!(saved.to_string(), "user slot 4 and channel 1, which had 127.0.0.1/0 by DHCP");
    let refusals = bmc.apply(&saved, &wanted()).unwrap();
    assert!(refusals.iter().all(|refusal| refusal.starts_with("Serial over LAN")), "{refusals:?}");

    let lan = ipmitool(sim.address, "3", "lan print 1").await;
    for line in [
        "Set in Progress : Set Complete",
        "IP Address Source : Static Address",
        "IP Address : 198.18.10.69",
        "Subnet Mask : 255.255.254.0",
        "Default Gateway IP : 198.18.10.1",
        "802.1q VLAN ID : 300",
    ] {
        assert!(lan.contains(line), "{lan}");
    }
    let users = ipmitool(sim.address, "3", "user list 1").await;
    assert!(users.contains("4 lariat true true true ADMINISTRATOR"), "{users}");
    assert_eq!(users.split(" 4 ").next(), users_before.split(" 4 ").next());
    Session::open(&new_login(sim.address), PATIENT).await.unwrap().power().await.unwrap();

    bmc.restore(&saved).unwrap();
    let lan = ipmitool(sim.address, "3", "lan print 1").await;
    assert!(lan.contains("DHCP Address") && lan.contains("VLAN ID : Disabled"), "{lan}");
    assert_eq!(bmc.usernames(1).unwrap(), ["admin", "operator"]);
    let gone = Session::open(&new_login(sim.address), PATIENT).await;
    assert!(matches!(gone, Err(Error::UnknownUser { .. })), "{gone:?}");
}

#[tokio::test]
async fn a_second_set_up_gives_the_same_user_another_password() {
    let (sim, inside) = inside::start().await;
    let mut bmc = bmc(inside);
    for wanted in [Wanted { password: "the-first-one".into(), ..wanted() }, wanted()] {
        let saved = bmc.save(&wanted).unwrap();
        bmc.apply(&saved, &wanted).unwrap();
    }
    assert_eq!(bmc.usernames(1).unwrap(), ["admin", "operator", "lariat"]);
    Session::open(&new_login(sim.address), PATIENT).await.unwrap();
}

/// ipmi_sim does not act on an address, a tag or these settings of access, so it cannot show that
/// they were sent rightly.
#[tokio::test]
async fn each_change_is_sent_in_the_bytes_that_ipmitool_sends() {
    let firmware = Firmware::new();
    firmware.state().settings.lan.insert((1, 4), vec![2]);
    let mut bmc = bmc(firmware.clone());
    let saved = bmc.save(&wanted()).unwrap();
    bmc.apply(&saved, &wanted()).unwrap();
    bmc.restore(&saved).unwrap();
    let ours = firmware.state().requests.clone();

    let (sim, _inside) = inside::start().await;
    let (tap, theirs) = tap(sim.address).await;
    for arguments in [
        "lan set 1 vlan id 300",
        "lan set 1 ipsrc static",
        "lan set 1 ipaddr 198.18.10.69",
        "lan set 1 netmask 255.255.254.0",
        "lan set 1 defgw ipaddr 198.18.10.1",
        "lan set 1 access on",
        "user set name 3 lariat",
        &format!("user set password 3 {NEW_PASSWORD} 16"),
        "user enable 3",
        "user priv 3 4 1",
        "channel setaccess 1 3 callin=on ipmi=on link=on privilege=4",
        "sol set enabled true 1 noguard",
        "sol payload enable 1 3",
        "lan set 1 vlan id off",
        "lan set 1 ipsrc dhcp",
        "sol set enabled false 1 noguard",
        "sol payload disable 1 3",
        "user disable 3",
    ] {
        // Suite 1 does not encrypt.
        ipmitool(tap, "1", arguments).await;
        let mut writes = std::mem::take(&mut *theirs.lock().unwrap());
        writes.retain(|request| {
            matches!(request[..], [6, 0x40 | 0x43 | 0x45 | 0x47 | 0x4c, ..] | [12, 1 | 0x21, ..])
        });
        assert!(!writes.is_empty(), "{arguments}");
        for write in writes {
            assert!(ours.contains(&write), "{arguments}: {write:02x?}");
        }
    }
}

/// Passes datagrams on, and keeps each request's network function, command and data.
async fn tap(bmc: SocketAddr) -> (SocketAddr, Arc<Mutex<Vec<Vec<u8>>>>) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (address, requests) = (socket.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let kept = requests.clone();
    tokio::spawn(async move {
        let (mut client, mut buffer) = (bmc, [0; 1024]);
        while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
            if from != bmc {
                client = from;
                // RMCP+, with an IPMI message after 16 bytes of headers (13.6, 13.8).
                if let ([6, 0], Some([_, netfn, _, _, _, rest @ .., _])) =
                    (&buffer[4..6], buffer.get(16..len))
                {
                    kept.lock().unwrap().push([&[netfn >> 2], rest].concat());
                }
            }
            socket.send_to(&buffer[..len], if from == bmc { client } else { bmc }).await.unwrap();
        }
    });
    (address, requests)
}

#[tokio::test]
async fn an_address_is_taken_only_if_a_bmc_answers_there() {
    let (sim, _inside) = inside::start().await;
    assert!(answers(sim.address, PATIENT).await.unwrap());
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    assert!(!answers(silent.local_addr().unwrap(), HASTY).await.unwrap());
}

#[tokio::test]
async fn an_administrator_changes_its_own_password_and_an_operator_cannot() {
    let (sim, _inside) = inside::start().await;
    let operator = Login { username: "operator".into(), ..login(sim.address) };
    // ipmi_sim lets any user be an Administrator.
    let strict = Fake::start(Habits::default()).await;
    let session = open(strict.address, PATIENT).await;
    strict.bmc().habits.refuses = vec![(SET_PRIVILEGE, 0x81); 2];
    let refused = session.into_own_user().await;
    assert!(matches!(refused, Err(Error::Privilege { .. })), "{refused:?}");

    let user = open(sim.address, PATIENT).await.into_own_user().await.unwrap();
    user.set_password(&NEW_PASSWORD.into()).await.unwrap();
    let old = Session::open(&login(sim.address), PATIENT).await;
    assert!(matches!(old, Err(Error::WrongPassword { .. })), "{old:?}");
    let new = Login { password: NEW_PASSWORD.into(), ..login(sim.address) };
    for login in [new, operator] {
        Session::open(&login, PATIENT).await.unwrap();
    }
}
