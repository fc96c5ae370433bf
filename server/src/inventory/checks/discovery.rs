//! What may be wrong with a subnet's `discovery`.

use std::collections::BTreeMap;

use lariat_model::inventory::{Kind, Purpose, Subnet};

use super::{Faults, References, group_keys};

const MOST_RULES: usize = 100;

pub(super) fn faults(subnet: &Subnet) -> Faults {
    let Some(discovery) = subnet.discovery() else { return Faults::default() };
    let mut faults = group_keys(&discovery.effective(&BTreeMap::new()));
    faults.unless(
        subnet.serves_dhcp() && subnet.pool.is_some(),
        "`discovery` needs `dhcp: serve` and a `pool`, from which unknown machines get their addresses",
    );
    faults.unless(
        subnet.purpose != Purpose::Ipmi,
        "`discovery` is for a subnet that machines boot on, and not for their BMCs'",
    );
    faults.at_most("discovery.rules", discovery.rules.len(), MOST_RULES, "rules");
    faults
}

pub(super) fn references(references: &mut References<'_>) {
    let catalog = references.after;
    for (name, subnet) in &catalog.subnets {
        let Some(discovery) = subnet.discovery() else { continue };
        for rule in &discovery.rules {
            references.one(Kind::Subnet, name.as_str(), Kind::Group, &rule.group);
        }
        match (&discovery.image, discovery.image(&catalog.images)) {
            (Some(image), _) if !catalog.images.contains_key(image) => {
                references.one(Kind::Subnet, name.as_str(), Kind::Image, image);
            }
            (_, Err(why)) => references.problems.clash(Kind::Subnet, name, why),
            (_, Ok(_)) => {}
        }
    }
}
