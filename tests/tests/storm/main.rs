//! A fleet is provisioned at once while packets are lost, servers are killed and the database is
//! restarted. `docs/fleet.md` has the variables that change its size and its seed.

#![allow(clippy::unwrap_used, reason = "all of it is a test")]

mod calm;
mod clients;
mod verdict;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lariat_tests::fleet::{Api, Fleet, Hold, Moment, Record, Site, SiteSpec, Step};
use lariat_tests::{Postgres, Server, wait_for};

const LOSS_PERCENT: u8 = 5;
const KILLS: usize = 20;
/// Builds then last about as long as the kills go on, so that these meet every step.
const PACE: Duration = Duration::from_secs(30);
/// Within a pool's lease, so that no address is free to change hands.
const DEADLINE: Duration = Duration::from_secs(25 * 60);

#[test]
fn every_machine_is_installed_once_and_nothing_acknowledged_is_lost() {
    let (machines, seed) = (setting("MACHINES", 1_000) as usize, setting("SEED", 1));
    let mut postgres = Postgres::new().unwrap();
    let database_url = Some(postgres.url());
    let spec =
        SiteSpec { machines, servers: 2, database_url, pace: PACE, seed, ..Default::default() };
    let mut site = Site::start(&spec).unwrap();
    site.lose_packets(LOSS_PERCENT).unwrap();

    let (apis, is_over) = ([site.api(0).unwrap(), site.api(1).unwrap()], AtomicBool::new(false));
    let (fleet, servers, apis, is_over) = (&site.fleet, &mut site.servers, &apis, &is_over);
    let (outcome, writes, leases) = thread::scope(|scope| {
        let writers = [0, 1].map(|it| scope.spawn(move || clients::write(&apis[it], it, is_over)));
        let visitors =
            [0, 1, 2, 3].map(|it| scope.spawn(move || clients::lease(fleet, it, is_over)));
        let outcome = begin(fleet, apis)
            .and_then(|holds| rage(fleet, servers, &mut postgres, Rng::with_seed(seed), holds))
            .and_then(|()| settle(fleet, servers, &apis[0]));
        is_over.store(true, Ordering::Relaxed);
        let writes: Vec<_> = writers.into_iter().flat_map(|it| it.join().unwrap()).collect();
        let leases: Vec<_> = visitors.into_iter().flat_map(|it| it.join().unwrap()).collect();
        (outcome, writes, leases)
    });
    outcome.with_context(|| verdict::stragglers(&site)).unwrap();

    let packets = site.packets().unwrap();
    eprintln!("{packets:?}; {} writes and {} pool leases", writes.len(), leases.len());
    let percent = 100.0 * packets.dropped as f64 / packets.seen as f64;
    assert!((percent - f64::from(LOSS_PERCENT)).abs() < 1.0, "{packets:?}");

    // What it then knows has come from the database.
    site.servers[0].restart().unwrap();
    let hosts = apis[0].list("/v1/hosts").unwrap();
    verdict::each_is_built_and_was_installed_once(&site.fleet, &hosts);
    verdict::no_write_is_lost(&writes, &hosts);
    let of_machines = site.fleet.machines().iter().flat_map(|machine| machine.record().leases);
    verdict::both_servers_leased_from_the_pool(&leases);
    let leases: Vec<_> = of_machines.chain(leases).collect();
    verdict::no_address_has_two_holders(&leases, &hosts);
    verdict::no_lease_is_lost(&leases, apis[0].list("/v1/leases").unwrap());
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(format!("LARIAT_STORM_{name}")).map_or(default, |value| value.parse().unwrap())
}

/// Opens all builds before any machine boots, however long that takes. Gives holds that keep some
/// under way, however slowly servers start.
fn begin(fleet: &Fleet, apis: &[Api; 2]) -> Result<Vec<Hold>> {
    let hold = |one_in, moment| -> Vec<_> {
        fleet.machines().iter().step_by(one_in).map(|machine| machine.hold(moment)).collect()
    };
    let (start, _starting_line) = (Instant::now(), hold(1, Moment::Before(Step::FirmwareDiscover)));
    clients::provision(apis, fleet)?;
    eprintln!("all builds are open after {} s", start.elapsed().as_secs());
    Ok(hold(100, Moment::After(Step::Write)))
}

fn rage(
    fleet: &Fleet,
    servers: &mut [Server],
    postgres: &mut Postgres,
    mut random: Rng,
    _until_the_end: Vec<Hold>,
) -> Result<()> {
    let (start, database_turn) = (Instant::now(), random.usize(KILLS / 4..KILLS * 3 / 4));
    let tell =
        |what: &str| eprintln!("{:4} s {what}: {}", start.elapsed().as_secs(), fleet.census());
    for turn in 0..KILLS {
        thread::sleep(Duration::from_millis(random.u64(1_000..5_000)));
        let chosen = random.usize(..servers.len());
        servers[chosen].ensure_running()?;
        servers[chosen].kill();
        tell(&format!("killed server {chosen}"));
        thread::sleep(Duration::from_millis(random.u64(..3_000)));
        servers[chosen].restart()?;
        if turn == database_turn {
            postgres.stop()?;
            tell("stopped PostgreSQL");
            thread::sleep(Duration::from_secs(5));
            postgres.start()?;
        }
    }
    Ok(())
}

/// Waits until every machine runs from its disk. A build that fails ends the wait.
fn settle(fleet: &Fleet, servers: &mut [Server], api: &Api) -> Result<()> {
    let (start, has_checked_in) = (Instant::now(), |record: &Record| record.check_ins > 0);
    wait_for("every machine to check in from its disk", DEADLINE, || {
        servers.iter_mut().try_for_each(Server::ensure_running)?;
        let failed = api.list("/v1/hosts?q=state%3Dfailed").unwrap_or_default();
        ensure!(failed.is_empty(), "{} builds have failed", failed.len());
        thread::sleep(Duration::from_secs(10));
        eprintln!("{:4} s after the last kill: {}", start.elapsed().as_secs(), fleet.census());
        Ok((fleet.count(has_checked_in) == fleet.machines().len()).then_some(()))
    })
}
