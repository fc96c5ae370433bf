//! The fleet with nothing going wrong, which tells a fault of its own from one of the server.

use std::time::Duration;

use lariat_tests::fleet::{Moment, Record, Site, SiteSpec, Step};

const DEADLINE: Duration = Duration::from_secs(120);

#[test]
fn a_reinstall_passes_every_step_and_is_counted() {
    let site = Site::start(&SiteSpec::default()).unwrap();
    let (api, machine) = (site.api(0).unwrap(), &site.fleet.machines()[0]);
    let wait_until = |what, done: fn(&Record) -> bool| site.fleet.wait_until(what, DEADLINE, done);
    api.provision("m0", false).unwrap();
    wait_until("the first run", |it| it.runs == 1 && it.waiting).unwrap();
    machine.report_run(true);
    wait_until("the second run", |it| it.runs == 2 && it.waiting).unwrap();

    let mut holds = Vec::from(Step::ALL.map(|step| machine.hold(Moment::After(step))));
    // The first answer to this request comes before the revision is fetched.
    holds[Step::Revision as usize..].rotate_right(1);
    api.provision("m0", true).unwrap();
    for hold in holds {
        hold.wait().unwrap();
    }
    wait_until("the new system's run", |it| it.runs >= 3 && it.check_ins > 0).unwrap();

    let record = machine.record();
    assert_eq!((record.power_offs, record.power_ons), (1, 2), "{machine:?}");
    assert_eq!((record.installers, record.leaves, record.installs), (2, 2, 2), "{machine:?}");
    let host = api.get("/v1/hosts/m0").unwrap();
    assert_eq!([&host["state"], &host["lifecycle_stage"]], ["built", "production"]);
    assert_eq!(host["addresses"]["private"], record.leases[0].address.to_string());
    assert_eq!(site.servers[0].count_events("m0", "install_script_served").unwrap(), 2);
}
