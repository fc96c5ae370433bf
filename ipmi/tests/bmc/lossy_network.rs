//! Against ipmi_sim, through a relay that mistreats its replies.

use lariat_ipmi::{CipherSuite, Error, Login, Power, Session, Timing};
use tokio::task::JoinSet;

use crate::support::relay::Relay;
use crate::support::sim::Sim;
use crate::support::{HASTY, PATIENT, login, open};

async fn running_machine() -> (Sim, Relay) {
    let sim = Sim::start(Power::On).await;
    let relay = Relay::to(sim.address).await;
    (sim, relay)
}

/// A whole visit draws 11 replies: 5 to log in, 5 to cycle and 1 to close.
#[tokio::test]
async fn a_cycle_runs_once_whichever_reply_is_lost() {
    let mut visits = JoinSet::new();
    for lost in 0..11 {
        visits.spawn(async move {
            let (sim, relay) = running_machine().await;
            relay.lose(move |n| n == lost);
            let login = Login { suite: Some(CipherSuite::Three), ..login(relay.address) };
            let mut bmc = Session::open(&login, HASTY).await.unwrap();
            bmc.power_cycle().await.unwrap();
            bmc.close().await;
            assert_eq!(sim.actions(), ["power 0", "power 1"], "reply {lost} was lost");
        });
    }
    visits.join_all().await;
}

#[tokio::test]
async fn a_cycle_that_may_have_run_is_not_offered_for_retry() {
    let (sim, relay) = running_machine().await;
    let mut bmc = open(relay.address, Timing { power_change: HASTY.give_up, ..HASTY }).await;
    // Status, off and status get through; then the BMC falls silent.
    relay.lose(|n| n >= 3);
    let error = bmc.power_cycle().await.unwrap_err();
    assert!(matches!(error, Error::Unconfirmed { .. }) && !error.is_transient(), "{error}");
    assert_eq!(sim.actions(), ["power 0", "power 1"]);
}

#[tokio::test]
async fn a_bmc_may_lose_its_link_while_the_power_changes() {
    let (sim, relay) = running_machine().await;
    let mut bmc = open(relay.address, HASTY).await;
    // More than one command's worth of repeats.
    relay.lose(|n| (1..9).contains(&n));
    bmc.power_off().await.unwrap();
    assert_eq!(sim.actions(), ["power 0"]);
}

#[tokio::test]
async fn the_power_button_is_pressed_once_though_the_reply_is_lost() {
    let (sim, relay) = running_machine().await;
    let mut bmc = open(relay.address, HASTY).await;
    relay.lose(|n| n == 1);
    let error = bmc.soft_off().await.unwrap_err();
    assert!(matches!(error, Error::Unconfirmed { .. }), "{error}");
    assert_eq!(sim.actions(), ["shutdown 1"]);
}

async fn readings_follow_the_power(sim: &Sim, relay: &Relay, timing: Timing) {
    let mut bmc = open(relay.address, timing).await;
    bmc.power_off().await.unwrap();
    assert_eq!(bmc.power().await.unwrap(), Power::Off);
    bmc.power_on().await.unwrap();
    assert_eq!(bmc.power().await.unwrap(), Power::On);
    assert_eq!(sim.actions(), ["power 0", "power 1"]);
}

#[tokio::test]
async fn duplicated_replies_answer_nothing_else() {
    let (sim, relay) = running_machine().await;
    relay.set(|reply| vec![reply; 3]);
    readings_follow_the_power(&sim, &relay, PATIENT).await;
}

#[tokio::test]
async fn reordered_replies_answer_nothing_else() {
    let (sim, relay) = running_machine().await;
    let (mut count, mut held) = (0, None);
    relay.set(move |reply| {
        let in_session = reply[5] == 0xc0;
        count += usize::from(in_session);
        if in_session && count % 2 == 1 {
            held = Some(reply);
            return vec![];
        }
        [reply].into_iter().chain(held.take()).collect()
    });
    readings_follow_the_power(&sim, &relay, HASTY).await;
}

#[tokio::test]
async fn damaged_replies_are_dropped() {
    let (sim, relay) = running_machine().await;
    relay.set(|reply| {
        let mut arriving = vec![vec![], vec![0xff; 1500], reply[..reply.len() / 2].to_vec()];
        if reply[5] == 0xc0 {
            // The IV's eighth byte decrypts into the power bit.
            let mut flipped = reply.clone();
            flipped[16 + 7] ^= 1;
            arriving.push(flipped);
        }
        arriving.push(reply);
        arriving
    });
    readings_follow_the_power(&sim, &relay, PATIENT).await;
}

/// Request numbers come round after 64 commands, so only the session's sequence tells them apart.
#[tokio::test]
async fn an_old_reply_is_not_taken_when_its_request_number_comes_round() {
    let (_sim, relay) = running_machine().await;
    let mut bmc = open(relay.address, PATIENT).await;
    let mut first = None;
    relay.set(move |reply| vec![first.get_or_insert_with(|| reply.clone()).clone(), reply]);
    assert_eq!(bmc.power().await.unwrap(), Power::On);
    bmc.power_off().await.unwrap();
    for _ in 0..70 {
        assert_eq!(bmc.power().await.unwrap(), Power::Off);
    }
}
