//! A BMC with four session slots.

use super::*;

#[tokio::test]
async fn twenty_queued_calls_leave_four_slots_free_though_a_close_is_lost() {
    let fake = Fake::start(Habits { loses: vec![CLOSE_SESSION], ..Habits::default() }).await;
    let queue = Arc::new(Mutex::new(fake.address));
    let mut calls = JoinSet::new();
    for queue in vec![queue; 20] {
        calls.spawn(async move {
            let address = queue.lock().await;
            let mut bmc = open(*address, HASTY).await;
            let power = bmc.power().await.unwrap();
            bmc.close().await;
            power
        });
    }
    assert_eq!(calls.join_all().await, [Power::Off; 20]);
    all_slots_come_free(&fake).await;
}

#[tokio::test]
async fn a_full_bmc_is_busy_and_is_waited_for_briefly() {
    let fake = Fake::start(Habits::default()).await;
    let mut others = Vec::new();
    for _ in 0..SLOTS {
        others.push(open(fake.address, PATIENT).await);
    }
    let error = Session::open(&login(fake.address), HASTY).await.unwrap_err();
    assert!(matches!(error, Error::Busy { .. }) && error.is_transient(), "{error}");

    fake.bmc().suites_asked.clear();
    let leave = async {
        eventually("a login is turned away", || !fake.bmc().suites_asked.is_empty()).await;
        others.pop().unwrap().close().await;
    };
    let (mut bmc, ()) = tokio::join!(open(fake.address, HASTY), leave);
    assert_eq!(bmc.power().await.unwrap(), Power::Off);
}

#[tokio::test]
async fn a_login_cancelled_half_way_frees_its_slot() {
    let fake = Fake::start(Habits { ignores_rakp1: true, ..Habits::default() }).await;
    let task = tokio::spawn(open(fake.address, PATIENT));
    eventually("RAKP 1 arrives", || fake.bmc().logins_tried == 1).await;
    assert_eq!(fake.bmc().slots_taken(), 1);
    task.abort();
    all_slots_come_free(&fake).await;
}

#[tokio::test]
async fn a_cancelled_command_frees_its_slot() {
    let fake = Fake::start(Habits { loses: vec![CHASSIS_STATUS], ..Habits::default() }).await;
    let mut bmc = open(fake.address, PATIENT).await;
    let task = tokio::spawn(async move { bmc.power_cycle().await });
    eventually("the command is lost", || fake.bmc().habits.loses.is_empty()).await;
    task.abort();
    all_slots_come_free(&fake).await;
}

#[tokio::test]
async fn a_slot_granted_twice_by_a_slow_bmc_is_given_back() {
    let fake = Fake::start(Habits::default()).await;
    let relay = Relay::to(fake.address).await;
    let (mut count, mut held) = (0, None);
    relay.set(move |reply| {
        let grants_slot = reply[5] == 0x11;
        count += usize::from(grants_slot);
        if grants_slot && count == 1 {
            held = Some(reply);
            return vec![];
        }
        held.take().into_iter().chain([reply]).collect()
    });
    open(relay.address, HASTY).await.close().await;
    assert!(fake.bmc().suites_asked.len() >= 2);
    all_slots_come_free(&fake).await;
}
