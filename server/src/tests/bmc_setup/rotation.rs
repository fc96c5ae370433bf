//! A change of password, however it ends.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering::SeqCst},
    },
};

use futures_util::future::join_all;
use lariat_ipmi::Power;
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::{account, opens, power, set_up};
use crate::{
    bmc_setup::upkeep,
    tests::{
        on_both_databases,
        support::{Database, PASSWORD, Reply, Sim, TestServer, assert_says, host},
    },
};

on_both_databases! {
    applying_the_old_password_again_does_not_undo_a_rotation,
    a_password_that_the_operator_changes_and_declares_goes_first,
    an_unfit_password_changes_nothing,
    no_mistake_of_the_operators_loses_the_only_password_that_works,
    lariats_own_password_is_rotated_at_its_age_and_a_failure_rests_for_a_day,
}

const CHOSEN: &str = "Chosen-by-ops-4";
const DAY: i64 = 24 * 60;

fn keys(address: SocketAddr, username: &str, password: &str) -> Value {
    json!({"bmc": {"url": format!("ipmi://{address}"), "username": username, "password": password}})
}

async fn rotate(server: &TestServer, name: &str, body: Value) -> Reply {
    server.post(&format!("/v1/hosts/{name}/bmc/rotate"), body).await
}

async fn applying_the_old_password_again_does_not_undo_a_rotation(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    let inventory = json!({"hosts": {"n1": host(1, keys(sim.address, "admin", PASSWORD))}});
    server.apply(inventory.clone()).await.ok();
    for _ in 0..2 {
        rotate(&server, "n1", json!({})).await.ok();
        server.apply(inventory.clone()).await.ok();
        power(&server, "n1").await.ok();
    }
    assert_eq!(account(&server).await["origin"], "rotated");
    assert!(!opens(&sim, "admin", PASSWORD).await);
    assert!(opens(&sim, "operator", PASSWORD).await);

    // Nor does a mistake in the file that is then taken back.
    server.put_host(1, keys(sim.address, "admin", "a-mistake")).await.ok();
    power(&server, "n1").await.ok();
    server.apply(inventory).await.ok();
    power(&server, "n1").await.ok();
}

async fn a_password_that_the_operator_changes_and_declares_goes_first(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    server.put_host(1, keys(sim.address, "admin", PASSWORD)).await.ok();
    rotate(&server, "n1", json!({"password": CHOSEN})).await.ok();
    assert!(super::ipmitool(&sim, "admin", CHOSEN, "user set password 2 By-hand-77 16").await);
    power(&server, "n1").await.refused(502, &["lariat host bmc forget n1"]);

    server.put_host(1, keys(sim.address, "admin", "By-hand-77")).await.ok();
    power(&server, "n1").await.ok();
    assert_eq!(account(&server).await["origin"], "declared");
}

async fn an_unfit_password_changes_nothing(server: TestServer) {
    let sim = Sim::start(Power::On).await;
    server.put_host(1, keys(sim.address, "admin", PASSWORD)).await.ok();
    for unfit in [json!("short"), json!("seventeen-letters"), json!({"env": "HOME"})] {
        rotate(&server, "n1", json!({"password": unfit})).await.refused(422, &["8 to 16"]);
    }
    assert!(account(&server).await.is_null());
    assert!(opens(&sim, "admin", PASSWORD).await);
}

async fn lariats_own_password_is_rotated_at_its_age_and_a_failure_rests_for_a_day(
    server: TestServer,
) {
    let (sim, first) = set_up(&server, json!({"rotate_days": 30})).await;
    let look_after = async |minutes| {
        server.skip_minutes(minutes);
        upkeep::look(server.app()).await.unwrap();
    };
    look_after(29 * DAY).await;
    assert!(opens(&sim, "lariat", &first).await);
    look_after(DAY).await;
    assert!(!opens(&sim, "lariat", &first).await);
    power(&server, "n1").await.ok();

    assert!(super::ipmitool(&sim, "admin", PASSWORD, "user set password 4 By-hand-77 16").await);
    for (minutes, failures) in [(30 * DAY, 1), (60, 1), (DAY, 2)] {
        look_after(minutes).await;
        let timeline = server.timeline("n1").await;
        assert_eq!(timeline.iter().filter(|it| *it == "bmc_rotation_failed").count(), failures);
    }
}

/// Passes as many datagrams, either way, as the number that it gives allows.
async fn cable_to(bmc: SocketAddr) -> (SocketAddr, Arc<AtomicIsize>) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (address, left) = (socket.local_addr().unwrap(), Arc::new(AtomicIsize::new(0)));
    let allowed = left.clone();
    tokio::spawn(async move {
        let (mut client, mut buffer) = (bmc, [0; 1024]);
        while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
            client = if from == bmc { client } else { from };
            if allowed.fetch_sub(1, SeqCst) > 0 {
                _ = socket.send_to(&buffer[..len], if from == bmc { client } else { bmc }).await;
            }
        }
    });
    (address, left)
}

#[tokio::test]
async fn a_rotation_that_is_cut_off_at_any_datagram_locks_nobody_out() {
    let mut server = TestServer::start(Database::Sqlite).await;
    let mut bmcs = Vec::new();
    for cut in 0..64 {
        let sim = Sim::start(Power::On).await;
        let (address, left) = cable_to(sim.address).await;
        left.store(cut as isize, SeqCst);
        server.put_host(cut, keys(address, "admin", PASSWORD)).await.ok();
        bmcs.push((format!("n{cut}"), sim, left));
    }
    let chosen = || json!({"password": CHOSEN});
    let replies = join_all(bmcs.iter().map(|(name, ..)| rotate(&server, name, chosen()))).await;
    assert_eq!((replies[0].status, replies[63].status), (502, 200));

    server.restart().await;
    let mut taken_in_doubt = Vec::new();
    for ((name, sim, left), reply) in bmcs.iter().zip(replies) {
        left.store(isize::MAX, SeqCst);
        if server.host(name).await["bmc_account"]["pending"] == true {
            assert_says(&reply.text, &["keeps both passwords"]);
            taken_in_doubt.push(opens(sim, "admin", CHOSEN).await);
        }
        power(&server, name).await.ok();
    }
    assert!(taken_in_doubt.contains(&true) && taken_in_doubt.contains(&false));
}

async fn no_mistake_of_the_operators_loses_the_only_password_that_works(server: TestServer) {
    let (ours, theirs) = (Sim::start(Power::On).await, Sim::start(Power::On).await);
    let point_at = async |sim: &Sim| server.put_host(1, keys(sim.address, "admin", PASSWORD)).await;
    point_at(&ours).await.ok();
    rotate(&server, "n1", json!({})).await.ok();

    point_at(&theirs).await.ok();
    server.post("/v1/hosts/n1/bmc/forget", json!({})).await.ok();
    server.skip_minutes(DAY);
    power(&server, "n1").await.ok();
    point_at(&ours).await.ok();
    power(&server, "n1").await.ok();

    // Only a NIC was swapped.
    server.post("/v1/hosts/n1/replace", json!({"macs": ["02:00:00:00:07:07"]})).await.ok();
    power(&server, "n1").await.ok();
    assert_eq!(account(&server).await["origin"], "rotated");
}
