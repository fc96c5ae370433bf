//! Logins that must fail, and what they cost.

use super::*;

#[tokio::test]
async fn a_wrong_password_costs_one_login() {
    let fake = Fake::start(Habits::default()).await;
    let wrong = Login { password: "wrong".into(), ..login(fake.address) };
    let error = Session::open(&wrong, PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::WrongPassword { .. }), "{error}");
    all_slots_come_free(&fake).await;
    assert_eq!(fake.bmc().logins_tried, 1);
}

#[tokio::test]
async fn an_overlong_password_costs_none() {
    let fake = Fake::start(Habits::default()).await;
    let long = Login { password: "x".repeat(21).into(), ..login(fake.address) };
    let error = Session::open(&long, PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::TooLong { field: "password", .. }), "{error}");
    assert_eq!(fake.bmc().logins_tried, 0);
}

#[tokio::test]
async fn an_account_below_operator_is_named() {
    let refuses = vec![(SET_PRIVILEGE, 0x81); 2];
    let fake = Fake::start(Habits { refuses, ..Habits::default() }).await;
    let error = Session::open(&login(fake.address), PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::Privilege { .. }), "{error}");
    all_slots_come_free(&fake).await;
}

#[tokio::test]
async fn a_bmc_key_is_not_a_wrong_password() {
    let fake = Fake::start(Habits { kg: Some("another key"), ..Habits::default() }).await;
    let error = Session::open(&login(fake.address), PATIENT).await.unwrap_err();
    assert!(matches!(error, Error::BmcKey { .. }), "{error}");
    all_slots_come_free(&fake).await;
}

#[tokio::test]
async fn all_20_bytes_of_a_password_count() {
    let password = "twenty-bytes-exactly";
    let fake = Fake::start(Habits { password: Some(password), ..Habits::default() }).await;
    let with = |password: &str| Login { password: password.into(), ..login(fake.address) };
    assert!(Session::open(&with(password), PATIENT).await.is_ok());
    assert!(Session::open(&with(&password[..19]), PATIENT).await.is_err());
}
