//! Boot options and the GUID.

use super::*;

#[tokio::test]
async fn the_boot_flag_outlives_the_60_second_timer() {
    let fake = Fake::start(Habits::default()).await;
    open(fake.address, PATIENT).await.set_boot(NETWORK_ONCE).await.unwrap();
    fake.bmc().let_a_minute_pass();
    assert!(fake.bmc().boot_flags.is_some());
}

#[tokio::test]
async fn a_bmc_that_cannot_stop_its_timer_still_gets_the_flag() {
    let refuses = vec![(SET_BOOT_OPTIONS, 0x80)];
    let fake = Fake::start(Habits { refuses, ..Habits::default() }).await;
    open(fake.address, PATIENT).await.set_boot(NETWORK_ONCE).await.unwrap();
    assert!(fake.bmc().boot_flags.is_some());
    fake.bmc().let_a_minute_pass();
    assert!(fake.bmc().boot_flags.is_none());
}

#[tokio::test]
async fn parameter_5_carries_device_firmware_and_persistence() {
    let fake = Fake::start(Habits::default()).await;
    let mut bmc = open(fake.address, PATIENT).await;
    for (device, uefi, persistent, bytes) in [
        (BootDevice::Network, false, false, [0x80, 0x04, 0, 0, 0]),
        (BootDevice::Network, true, false, [0xa0, 0x04, 0, 0, 0]),
        (BootDevice::Disk, true, true, [0xe0, 0x08, 0, 0, 0]),
    ] {
        bmc.set_boot(BootOverride { device, uefi, persistent }).await.unwrap();
        assert_eq!(fake.bmc().boot_flags, Some(bytes.to_vec()));
    }
}

#[tokio::test]
async fn a_bmc_without_a_guid_gives_none() {
    let refuses = vec![(SYSTEM_GUID, 0xc1)];
    let fake = Fake::start(Habits { refuses, ..Habits::default() }).await;
    assert_eq!(open(fake.address, PATIENT).await.system_guid().await.unwrap(), None);
}
