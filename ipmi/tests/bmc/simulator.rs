//! Against ipmi_sim, over a perfect network.

use std::net::{Ipv6Addr, UdpSocket};

use lariat_ipmi::{BootDevice, BootOverride, CipherSuite, Error, Login, Power, Session};

use crate::support::sim::Sim;
use crate::support::{HASTY, NETWORK_ONCE, PATIENT, login, open};

#[tokio::test]
async fn power_goes_on_and_off_and_is_left_alone_when_already_there() {
    let sim = Sim::start(Power::Off).await;
    let mut bmc = open(sim.address, PATIENT).await;
    assert_eq!(bmc.suite(), CipherSuite::Three);
    bmc.power_off().await.unwrap();
    bmc.power_on().await.unwrap();
    bmc.power_on().await.unwrap();
    assert_eq!(bmc.power().await.unwrap(), Power::On);
    bmc.power_off().await.unwrap();
    assert_eq!(bmc.power().await.unwrap(), Power::Off);
    assert_eq!(sim.actions(), ["power 1", "power 0"]);
}

#[tokio::test]
async fn a_cycle_is_off_then_on() {
    let sim = Sim::start(Power::On).await;
    open(sim.address, PATIENT).await.power_cycle().await.unwrap();
    assert_eq!(sim.actions(), ["power 0", "power 1"]);
}

#[tokio::test]
async fn soft_off_reaches_only_a_running_machine() {
    let sim = Sim::start(Power::Off).await;
    let mut bmc = open(sim.address, PATIENT).await;
    bmc.soft_off().await.unwrap();
    bmc.power_on().await.unwrap();
    bmc.soft_off().await.unwrap();
    assert_eq!(sim.actions(), ["power 1", "shutdown 1"]);
}

#[tokio::test]
async fn the_boot_device_is_set() {
    let sim = Sim::start(Power::Off).await;
    let mut bmc = open(sim.address, PATIENT).await;
    bmc.set_boot(NETWORK_ONCE).await.unwrap();
    bmc.set_boot(BootOverride { device: BootDevice::Disk, ..NETWORK_ONCE }).await.unwrap();
    assert_eq!(sim.actions(), ["boot pxe", "boot default"]);
}

#[tokio::test]
async fn the_guid_comes_as_it_was_sent() {
    let sim = Sim::start(Power::Off).await;
    let guid = open(sim.address, PATIENT).await.system_guid().await.unwrap();
    assert_eq!(guid, Some(0x00112233_4455_6677_8899_aabbccddeeff_u128.to_be_bytes()));
}

#[tokio::test]
async fn an_operator_account_can_do_everything() {
    let sim = Sim::start(Power::On).await;
    let operator = Login { username: "operator".into(), ..login(sim.address) };
    let mut bmc = Session::open(&operator, PATIENT).await.unwrap();
    bmc.set_boot(NETWORK_ONCE).await.unwrap();
    bmc.power_cycle().await.unwrap();
    assert_eq!(sim.actions(), ["boot pxe", "power 0", "power 1"]);
}

#[tokio::test]
async fn ipv6_works() {
    let sim = Sim::start_on(Ipv6Addr::LOCALHOST.into(), Power::On).await;
    assert_eq!(open(sim.address, PATIENT).await.power().await.unwrap(), Power::On);
}

#[tokio::test]
async fn a_wrong_password_is_named_and_never_shown() {
    let sim = Sim::start(Power::Off).await;
    let wrong = Login { password: "hunter2".into(), ..login(sim.address) };
    let error = Session::open(&wrong, PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::WrongPassword { .. }) && !error.is_transient(), "{error}");
    assert!(error.to_string().contains(&sim.address.to_string()));
    assert!(!format!("{error} {error:?} {wrong:?}").contains("hunter2"));
}

#[tokio::test]
async fn an_unknown_user_is_named() {
    let sim = Sim::start(Power::Off).await;
    let nobody = Login { username: "nobody".into(), ..login(sim.address) };
    let error = Session::open(&nobody, PATIENT).await.unwrap_err();
    assert!(
        matches!(&error, Error::UnknownUser { username, .. } if username == "nobody"),
        "{error}"
    );
}

/// ipmi_sim has 63 slots.
#[tokio::test]
async fn closed_dropped_and_failed_sessions_all_free_their_slots() {
    let sim = Sim::start(Power::On).await;
    let wrong = Login { password: "wrong".into(), ..login(sim.address) };
    for _ in 0..70 {
        open(sim.address, PATIENT).await.close().await;
        drop(open(sim.address, PATIENT).await);
        let error = Session::open(&wrong, PATIENT).await.unwrap_err();
        assert!(matches!(error, Error::WrongPassword { .. }), "{error}");
    }
}

#[tokio::test]
async fn a_silent_bmc_is_unreachable() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let error = Session::open(&login(silent.local_addr().unwrap()), HASTY).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && error.is_transient(), "{error}");
}

#[tokio::test]
async fn a_closed_port_is_unreachable() {
    // Connected to itself, the socket keeps the port ours while the kernel refuses all others.
    let holder = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    holder.connect(address).unwrap();
    let error = Session::open(&login(address), HASTY).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
}
