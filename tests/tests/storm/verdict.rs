//! What must hold after the storm. The machines and the clients are the witnesses.

use std::collections::{HashMap, HashSet};
use std::time::UNIX_EPOCH;

use lariat_model::lease::LeaseView;
use lariat_tests::fleet::{Fleet, Lease, Machine, Site};
use serde_json::Value;

pub(crate) fn each_is_built_and_was_installed_once(fleet: &Fleet, hosts: &[Value]) {
    let hosts = by_name(hosts);
    for machine in fleet.machines() {
        let record = machine.record();
        assert_eq!(hosts[machine.name().as_str()]["state"], "built", "{machine:?}");
        assert_eq!(record.installs, 1, "{machine:?}");
        assert!(record.power_ons <= record.installers, "a power cycle was repeated: {machine:?}");
    }
    let again = fleet.count(|record| record.power_ons > 1);
    let fell_through = fleet.count(|record| record.fell_through > 0);
    eprintln!("{again} machines were power-cycled again; {fell_through} had a network boot fail");
}

pub(crate) fn no_write_is_lost(acknowledged: &[Value], hosts: &[Value]) {
    assert!(!acknowledged.is_empty());
    let hosts = by_name(hosts);
    for written in acknowledged {
        let name = written["name"].as_str().unwrap();
        let found = hosts.get(name).unwrap_or_else(|| panic!("{name} is lost"));
        for key in ["macs", "params", "addresses"] {
            assert!(!written[key].is_null(), "no {key} in {written}");
            assert_eq!(found[key], written[key], "{name}");
        }
    }
}

pub(crate) fn both_servers_leased_from_the_pool(leases: &[Lease]) {
    assert_eq!(leases.iter().map(|lease| lease.server).collect::<HashSet<_>>().len(), 2);
}

pub(crate) fn no_address_has_two_holders(leases: &[Lease], hosts: &[Value]) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let allocated = hosts.iter().flat_map(|host| {
        let addresses = host["addresses"].as_object().unwrap().values();
        addresses.map(move |address| (text(address), text(&host["macs"][0])))
    });
    let leased = leases.iter().map(|lease| (lease.address.to_string(), lease.mac.to_string()));
    let mut holders = HashMap::new();
    for (address, mac) in allocated.chain(leased) {
        let first = holders.entry(address.clone()).or_insert_with(|| mac.clone());
        assert_eq!(*first, mac, "both hold {address}");
    }
}

/// The servers must keep each for as long as its client counts on it.
pub(crate) fn no_lease_is_lost(acknowledged: &[Lease], listed: Vec<Value>) {
    let listed: Vec<LeaseView> = serde_json::from_value(listed.into()).unwrap();
    let listed: HashMap<_, _> = listed.iter().map(|it| (it.lease.address, &it.lease)).collect();
    for lease in acknowledged {
        let kept = listed.get(&lease.address).unwrap_or_else(|| panic!("{lease:?} is lost"));
        let ends =
            lease.at.duration_since(UNIX_EPOCH).unwrap().as_secs() + u64::from(lease.seconds);
        assert_eq!(kept.mac, lease.mac, "{lease:?}");
        assert!(kept.expires_at.as_second() >= ends as i64, "{lease:?} is kept as {kept:?}");
    }
}

/// Both sides' stories of the first few machines that have not come through, failed builds first.
pub(crate) fn stragglers(site: &Site) -> String {
    let failed = site.api(0).and_then(|api| api.list("/v1/hosts?q=state%3Dfailed"));
    let failed = failed.unwrap_or_default();
    let mut late: Vec<_> = site.fleet.machines().iter().collect();
    late.retain(|machine| machine.record().check_ins == 0);
    late.sort_by_key(|machine| failed.iter().all(|host| host["name"] != machine.name()));
    let story = |machine: &&Machine| {
        let timeline = site.servers[0].lariat(&format!("host events {}", machine.name()));
        format!("\n\n{machine:?}\n{}", timeline.unwrap_or_else(|error| error.to_string()))
    };
    let stories: String = late.iter().take(3).map(story).collect();
    format!("the machines are at: {}{stories}", site.fleet.census())
}

fn by_name(hosts: &[Value]) -> HashMap<&str, &Value> {
    hosts.iter().map(|host| (host["name"].as_str().unwrap(), host)).collect()
}
