//! Power commands that are slow, lost, ignored or refused.

use super::*;

const OFF: u8 = 0;
const ON: u8 = 1;

#[tokio::test]
async fn off_while_off_sends_nothing_and_a_cycle_from_off_is_on() {
    let fake = Fake::start(Habits::default()).await;
    let mut bmc = open(fake.address, PATIENT).await;
    bmc.power_off().await.unwrap();
    bmc.power_cycle().await.unwrap();
    assert_eq!(fake.bmc().controls, [ON]);
}

#[tokio::test]
async fn a_slow_machine_is_polled_and_not_told_again() {
    let fake = Fake::start(Habits { power_lag: 5, ..Habits::default() }).await;
    fake.bmc().on = true;
    let mut bmc = open(fake.address, PATIENT).await;
    bmc.power_cycle().await.unwrap();
    assert_eq!(bmc.power().await.unwrap(), Power::On);
    assert_eq!(fake.bmc().controls, [OFF, ON]);
}

#[tokio::test]
async fn a_command_that_is_accepted_and_ignored_is_an_error() {
    let fake = Fake::start(Habits { ignores_power: true, ..Habits::default() }).await;
    fake.bmc().on = true;
    let timing = Timing { power_change: Duration::from_millis(100), ..PATIENT };
    let error = open(fake.address, timing).await.power_cycle().await.unwrap_err();
    assert!(matches!(error, Error::PowerUnchanged { wanted: Power::Off, .. }), "{error}");
    assert_eq!(fake.bmc().controls, [OFF]);
}

#[tokio::test]
async fn a_command_that_never_arrived_is_sent_again() {
    let fake = Fake::start(Habits { loses: vec![CHASSIS_CONTROL], ..Habits::default() }).await;
    open(fake.address, HASTY).await.power_on().await.unwrap();
    assert_eq!(fake.bmc().controls, [ON]);
}

#[tokio::test]
async fn node_busy_and_0xd5_are_waited_out() {
    let refuses = vec![(CHASSIS_STATUS, 0xc0), (CHASSIS_CONTROL, 0xd5)];
    let fake = Fake::start(Habits { refuses, ..Habits::default() }).await;
    open(fake.address, HASTY).await.power_on().await.unwrap();
    assert_eq!(fake.bmc().controls, [ON, ON]);
}

#[tokio::test]
async fn a_lasting_refusal_names_the_command_and_is_not_repeated() {
    let refuses = vec![(CHASSIS_CONTROL, 0xd4)];
    let fake = Fake::start(Habits { refuses, ..Habits::default() }).await;
    let error = open(fake.address, PATIENT).await.power_on().await.unwrap_err();
    assert!(error.to_string().contains("refused Chassis Control with code 0xd4"), "{error}");
    assert_eq!(fake.bmc().controls, [ON]);
}
