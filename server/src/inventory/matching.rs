//! Says which known host each declared one is. A machine is its MACs first and its name second.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lariat_model::{
    HostName, Mac,
    inventory::{Host, Kind},
};

use super::{Renames, problems::Problems, world::Known};
use crate::store::{Declared, HostId};

/// A host as it will be, beside what it was.
pub(super) struct Draft<'a> {
    pub(super) old: Option<&'a Known>,
    pub(super) new: Declared,
    /// The edit mentions it.
    pub(super) is_declared: bool,
}

/// Every host that there will be, the known ones first, and those that are deleted: of the
/// hosts that are not declared, each that `goes`.
pub(super) fn drafts<'a>(
    known: &'a [Known],
    declared: BTreeMap<HostName, Host>,
    renames: Renames,
    goes: impl Fn(&Known) -> bool,
    problems: &mut Problems,
) -> (Vec<Draft<'a>>, Vec<&'a Known>) {
    let macs = |host: &Host| host.macs.iter().copied().collect::<BTreeSet<Mac>>();
    let by_macs: HashMap<_, _> =
        known.iter().map(|host| (macs(&host.declared.spec), host.id)).collect();
    let by_name: HashMap<_, _> = known.iter().map(|host| (&host.declared.name, host.id)).collect();

    let mut matched: HashMap<HostId, (HostName, Box<Host>)> = HashMap::new();
    let mut unmatched = Vec::new();
    // Boxed, or each list that they pass through would be as large as the fleet's keys.
    let mut declared: Vec<_> =
        declared.into_iter().map(|(name, spec)| (name, Box::new(spec))).collect();
    // A host that keeps its name goes first, so that a copy of it is a clash and not a rename.
    declared.sort_by_cached_key(|(name, spec)| by_macs.get(&macs(spec)) != by_name.get(name));
    for (name, spec) in declared {
        let id = match renames {
            Renames::Never => None,
            Renames::ByMacs => by_macs.get(&macs(&spec)).copied(),
            Renames::IfSameMacs(id) => {
                by_macs.get(&macs(&spec)).copied().filter(|&same| same == id)
            }
            Renames::Of(id) => known.iter().any(|host| host.id == id).then_some(id),
        };
        match id.filter(|id| !matched.contains_key(id)) {
            Some(id) => _ = matched.insert(id, (name, spec)),
            None => unmatched.push((name, spec)),
        }
    }
    let mut added = Vec::new();
    for (name, spec) in unmatched {
        match by_name.get(&name).filter(|id| !matched.contains_key(id)) {
            Some(&id) => _ = matched.insert(id, (name, spec)),
            None => added.push((name, spec)),
        }
    }
    // node9 is given its address before node10.
    added.sort_by_cached_key(|(name, _)| name.natural_order());

    let (gone, kept): (Vec<_>, Vec<_>) =
        known.iter().partition(|host| !matched.contains_key(&host.id) && goes(host));
    let kept = kept.into_iter().map(|old| {
        let is_declared = matched.contains_key(&old.id);
        let new = match matched.remove(&old.id) {
            Some((name, spec)) => Declared { name, spec: *spec, ..old.declared.clone() },
            None => old.declared.clone(),
        };
        Draft { old: Some(old), new, is_declared }
    });
    let added = added.into_iter().map(|(name, spec)| Draft {
        old: None,
        is_declared: true,
        new: Declared {
            name,
            spec: *spec,
            bmc_url: None,
            bmc_password: None,
            addresses: BTreeMap::new(),
        },
    });
    let drafts: Vec<Draft<'a>> = kept.chain(added).collect();

    let mut names = BTreeSet::new();
    for draft in drafts.iter().filter(|draft| !names.insert(&draft.new.name)) {
        let why =
            "that name is another machine's; rename or delete that host first, or check `macs`";
        problems.clash(Kind::Host, &draft.new.name, why);
    }
    (drafts, gone)
}
