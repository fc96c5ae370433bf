//! The counts by state, each of which leads to its hosts. `hosts/tallies.html` shows them.

use lariat_model::fleet::Counts;

use crate::page;

pub(crate) struct Tally {
    pub(crate) label: &'static str,
    pub(crate) count: usize,
}

pub(crate) fn tallies(counts: &Counts) -> Vec<Tally> {
    let always = [
        ("all", counts.all),
        ("failed", counts.failed),
        ("inactive", counts.inactive),
        ("building", counts.building),
        ("ready", counts.ready),
        ("built", counts.built),
    ];
    let passing = [
        ("discovered", counts.discovered),
        ("rescuing", counts.rescuing),
        ("wiping", counts.wiping),
    ];
    let shown = always.into_iter().chain(passing.into_iter().filter(|(_, count)| *count > 0));
    shown.map(|(label, count)| Tally { label, count }).collect()
}

impl Tally {
    pub(crate) fn search(&self) -> String {
        match self.label {
            "all" => String::new(),
            "inactive" => "inactive = true".into(),
            state => format!("state = {state}"),
        }
    }

    pub(crate) fn link(&self) -> String {
        page::link("/hosts", &[("q", &self.search())])
    }
}
