//! Finding a cipher suite.

use super::*;

#[tokio::test]
async fn a_bmc_with_suite_17_only_serves_us_as_it_serves_ipmitool() {
    let fake = Fake::start(Habits { refuses_suites: vec![3], ..Habits::default() }).await;
    let mut bmc = open(fake.address, PATIENT).await;
    assert_eq!(bmc.suite(), CipherSuite::Seventeen);
    bmc.power_on().await.unwrap();
    let output = ipmitool(&fake, &["-C", "17"]).await;
    assert_eq!(output.stdout, b"Chassis Power is on\n", "{output:?}");
}

#[tokio::test]
async fn a_bmc_that_lists_17_but_takes_only_3_gets_3() {
    let habits = Habits { lists_suites: true, refuses_suites: vec![17], ..Habits::default() };
    let fake = Fake::start(habits).await;
    assert_eq!(open(fake.address, PATIENT).await.suite(), CipherSuite::Three);
    assert_eq!(fake.bmc().suites_asked, [17, 3]);
    assert!(!ipmitool(&fake, &[]).await.status.success(), "the list should mislead ipmitool");
}

#[tokio::test]
async fn a_bmc_silent_on_its_list_and_on_17_gets_3() {
    let fake = Fake::start(Habits { ignores_suites: vec![17], ..Habits::default() }).await;
    assert_eq!(open(fake.address, HASTY).await.suite(), CipherSuite::Three);
}

#[tokio::test]
async fn the_remembered_suite_is_tried_first_but_not_alone() {
    let fake = Fake::start(Habits { refuses_suites: vec![3], ..Habits::default() }).await;
    let login = Login { suite: Some(CipherSuite::Three), ..login(fake.address) };
    assert_eq!(Session::open(&login, PATIENT).await.unwrap().suite(), CipherSuite::Seventeen);
    assert_eq!(fake.bmc().suites_asked, [3, 17]);
}

#[tokio::test]
async fn suite_0_is_neither_asked_for_nor_accepted() {
    let fake = Fake::start(Habits { offers_suite_0: true, ..Habits::default() }).await;
    let error = Session::open(&login(fake.address), PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::NoCipherSuite { .. }), "{error}");
    assert_eq!(fake.bmc().suites_asked, [17, 3]);
    assert_eq!(fake.bmc().logins_tried, 0);
    all_slots_come_free(&fake).await;
}
