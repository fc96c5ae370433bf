//! The counts by state, each of which leads to its hosts. `hosts/tallies.html` shows them.

use lariat_model::fleet::Counts;

use crate::page;

pub(crate) struct Tally {
    pub(crate) label: &'static str,
    pub(crate) count: usize,
    pub(crate) link: String,
    pub(crate) is_current: bool,
}

/// `current` is the search of the list that they stand above, if they do.
pub(crate) fn tallies(counts: &Counts, current: Option<&str>) -> Vec<Tally> {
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
    let tally = |(label, count): (&'static str, usize)| {
        let search = match label {
            "all" => String::new(),
            "inactive" => "inactive = true".into(),
            state => format!("state = {state}"),
        };
        let link = page::link("/hosts", &[("q", &search)]);
        Tally { label, count, link, is_current: current == Some(search.as_str()) }
    };
    shown.map(tally).collect()
}
