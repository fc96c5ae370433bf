//! One server process, from before its database fails until after it is back.

use anyhow::{Result, bail, ensure};
use lariat_tests::fleet::{Api, Hold, Machine, Moment, Site, SiteSpec, Step};
use lariat_tests::{Postgres, wait_for};
use serde_json::{Value, json};

use crate::small_disk::SmallDisk;
use crate::{DEADLINE, ensure_built_once, open, state, wait_until};

/// Where the builds that should finish stand when the database fails.
const OPEN_AT: [Step; 6] =
    [Step::FirmwareRequest, Step::Script, Step::Enroll, Step::Leave, Step::Report, Step::BootFlags];
const MACHINES: usize = 5 + OPEN_AT.len();

/// Machines that each stand just before a request, and make it once the database has failed.
struct Scene {
    api: Api,
    /// It is built, and boots from the network.
    built: Machine,
    /// So is this one, whose reinstall is asked for in vain.
    not_provisioned: Machine,
    /// Before its script, and before its leave.
    cancelled: [Machine; 2],
    /// It is before its leave, and is cancelled in vain.
    not_cancelled: Machine,
    open: Vec<Machine>,
    holds: Vec<Hold>,
}

impl Scene {
    fn set(site: &Site) -> Result<Self> {
        let (api, machines) = (site.api(0)?, site.fleet.machines());
        let (built, building) = machines.split_at(2);
        for machine in built {
            api.provision(&machine.name(), false)?;
        }
        let mut holds = Vec::new();
        for machine in built {
            ensure_built_once(&api, machine)?;
            holds.push(machine.hold(Moment::Before(Step::Script)));
            machine.reset(true);
        }
        let steps = [Step::Script, Step::Leave, Step::Leave].into_iter().chain(OPEN_AT);
        for (machine, step) in building.iter().zip(steps) {
            holds.push(machine.hold(Moment::Before(step)));
            api.provision(&machine.name(), false)?;
        }
        holds.iter().try_for_each(Hold::wait)?;
        let cancelled = [building[0].clone(), building[1].clone()];
        for machine in &cancelled {
            api.post(&route(machine, "cancel"), &json!({}))?;
        }
        let (built, not_provisioned) = (built[0].clone(), built[1].clone());
        let (not_cancelled, open) = (building[2].clone(), building[3..].to_vec());
        Ok(Self { api, built, not_provisioned, cancelled, not_cancelled, open, holds })
    }

    /// The operator is told `cause`, and no machine gets anything that it did not have.
    fn ensure_nothing_is_given(&mut self, site: &Site, cause: &str) -> Result<()> {
        let asked = [
            (route(&self.not_provisioned, "provision"), json!({"erase": true})),
            (route(&self.not_cancelled, "cancel"), json!({})),
        ];
        for (path, body) in asked {
            let reply = self.api.send("POST", &path, Some(&body))?;
            let says_why = reply.body["detail"].as_str().is_some_and(|it| it.contains(cause));
            ensure!(reply.status == 503 && says_why, "{path}: {} {}", reply.status, reply.body);
        }

        let machines = site.fleet.machines();
        let before: Vec<_> = machines.iter().map(Machine::record).collect();
        self.holds.clear();
        for (machine, before) in machines.iter().zip(&before).filter(|(_, before)| before.on) {
            wait_until(machine, "its request to come to nothing", |now| {
                now.log != before.log || now.disk_boots > before.disk_boots
            })?;
        }
        for (machine, before) in machines.iter().zip(before) {
            let now = machine.record();
            let [was, is] = [&before, &now]
                .map(|it| (it.installers, it.leaves, it.installs, it.leases.len(), it.power_ons));
            ensure!(was == is, "{}: {before:#?} became {now:#?}", machine.name());
        }
        Ok(())
    }

    fn ensure_recovery(self, site: &mut Site) -> Result<()> {
        wait_for("the server to recover", DEADLINE, || {
            Ok(site.servers[0].log().contains("the database works again").then_some(()))
        })?;
        for machine in &self.open {
            let record = machine.record();
            // Its firmware would do the same, half a minute later.
            if record.fell_through > 0 && record.installers == 0 {
                machine.reset(true);
            }
        }
        for machine in self.open.iter().chain([&self.not_cancelled]) {
            ensure_built_once(&self.api, machine)?;
            let record = machine.record();
            ensure!((record.power_offs, record.power_ons) == (0, 1), "{record:#?}");
        }
        let [before_script, before_leave] = &self.cancelled;
        for (machine, wanted) in [
            (&self.built, ("built", 1, 1)),
            (&self.not_provisioned, ("built", 1, 1)),
            (before_script, ("ready", 0, 0)),
            (before_leave, ("ready", 1, 0)),
        ] {
            let boots = machine.record().disk_boots;
            machine.reset(true);
            wait_until(machine, "to be sent to its disk", |record| record.disk_boots > boots)?;
            let (state, record) = (state(&self.api, machine)?, machine.record());
            let found = (state.as_str(), record.installers, record.leaves);
            ensure!(found == wanted, "{} is {state}: {record:#?}", machine.name());
        }

        let server = &mut site.servers[0];
        server.ensure_running()?;
        let log = server.log();
        let complaints = log.lines().filter(|it| it.contains("ERROR") || it.contains("WARN"));
        ensure!(complaints.count() < 20, "the outage flooded the log:\n{log}");
        Ok(())
    }
}

fn route(machine: &Machine, action: &str) -> String {
    format!("/v1/hosts/{}/{action}", machine.name())
}

fn on_postgres(
    fail: fn(&mut Postgres) -> Result<()>,
    mend: fn(&mut Postgres) -> Result<()>,
) -> Result<()> {
    let mut postgres = Postgres::new()?;
    let database_url = Some(postgres.url());
    let mut site =
        open(Site::new(&SiteSpec { machines: MACHINES, database_url, ..Default::default() })?)?;
    let mut scene = Scene::set(&site)?;
    fail(&mut postgres)?;
    scene.ensure_nothing_is_given(&site, "the database does not answer")?;
    mend(&mut postgres)?;
    scene.ensure_recovery(&mut site)
}

#[test]
fn with_postgres_stopped_nobody_gets_an_installer_and_the_server_recovers() -> Result<()> {
    on_postgres(Postgres::stop, Postgres::start)
}

#[cfg(feature = "slow")]
#[test]
fn with_postgres_crashed_nobody_gets_an_installer_and_the_server_recovers() -> Result<()> {
    on_postgres(Postgres::crash, Postgres::start)
}

#[cfg(feature = "slow")]
#[test]
fn with_postgres_frozen_nobody_gets_an_installer_and_the_server_recovers() -> Result<()> {
    on_postgres(|postgres| postgres.freeze(), |postgres| postgres.thaw())
}

fn site_on_a_small_disk(machines: usize) -> Result<(Site, SmallDisk)> {
    let site = Site::new(&SiteSpec { machines, ..SiteSpec::default() })?;
    let disk = SmallDisk::mount(&site.servers[0].data_dir())?;
    Ok((open(site)?, disk))
}

/// SQLite goes on for a while in the room that its files have already. Gives the last write that
/// was acknowledged.
fn fill(disk: &SmallDisk, api: &Api) -> Result<Value> {
    let group = |number: u32| json!({"params": {"number": number.to_string()}});
    api.put("/v1/groups/filler", &group(0))?;
    disk.fill()?;
    for number in 1..100_000 {
        let status = api.send("PUT", "/v1/groups/filler", Some(&group(number)))?.status;
        if status == 503 {
            return Ok(group(number - 1)["params"].take());
        }
        ensure!(status == 200, "a write got the status {status}");
    }
    bail!("the database never ran out of room")
}

#[test]
fn with_the_disk_full_nobody_gets_an_installer_and_the_server_recovers() -> Result<()> {
    let (mut site, disk) = site_on_a_small_disk(MACHINES)?;
    let mut scene = Scene::set(&site)?;
    fill(&disk, &scene.api)?;
    scene.ensure_nothing_is_given(&site, "disk is full")?;
    disk.make_room()?;
    scene.ensure_recovery(&mut site)
}

#[test]
fn a_kill_with_the_disk_full_loses_nothing_that_was_acknowledged() -> Result<()> {
    let (mut site, disk) = site_on_a_small_disk(1)?;
    let api = site.api(0)?;
    let saved = fill(&disk, &api)?;

    let server = &mut site.servers[0];
    let logged = server.log().len();
    server.spawn()?;
    wait_for("the server to give up", DEADLINE, || Ok(server.ensure_running().err()))?;
    let said = server.log().split_off(logged);
    ensure!(said.contains("disk is full") || said.contains("No space left"), "{said}");

    disk.make_room()?;
    server.restart()?;
    assert_eq!(api.get("/v1/groups/filler")?["params"], saved);
    let machine = &site.fleet.machines()[0];
    api.provision(&machine.name(), false)?;
    ensure_built_once(&api, machine)
}
