//! What a file says, whatever its format.

use std::{collections::HashMap, fmt, net::IpAddr};

use lariat_model::{Domain, HostName, Mac, Name, Secret, import::Format, inventory::BmcUrl, text};

use crate::Unreadable;

/// As many as an inventory may have.
pub(crate) const MOST_MACHINES: usize = 50_000;
const MOST_IGNORED: usize = 200;

#[derive(Debug)]
pub struct Listing {
    pub format: Format,
    pub sheet: Option<String>,
    /// No two have the same name or MAC. One with a fault lacks that value, and may have no MAC.
    pub machines: Vec<Machine>,
    /// The columns, fields or statements that were not read.
    pub ignored: Vec<String>,
    pub notes: Vec<Remark>,
    /// With any of these, nothing may be imported.
    pub faults: Vec<Remark>,
}

/// What is None, the file does not say.
#[derive(Debug)]
pub struct Machine {
    pub name: At<HostName>,
    /// What followed the name.
    pub domain: Option<Domain>,
    pub macs: Vec<At<Mac>>,
    pub addresses: Vec<At<IpAddr>>,
    pub group: Option<At<Name>>,
    pub bmc: Option<At<BmcAddress>>,
    pub bmc_mac: Option<At<Mac>>,
    pub bmc_username: Option<At<String>>,
    pub bmc_password: Option<At<Secret>>,
    pub disk_serial: Option<At<String>>,
    pub installed: Option<bool>,
    pub protected: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BmcAddress {
    /// It leaves the protocol open.
    Bare(IpAddr),
    Url(BmcUrl),
}

/// A value, and where it stands.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

/// Such as `row 7, column C (MAC)` or `line 12`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// From 1.
    number: usize,
    unit: &'static str,
    within: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    pub place: Place,
    pub text: String,
}

impl Place {
    pub(crate) fn row(number: usize) -> Self {
        Self { number, unit: "row", within: None }
    }

    pub(crate) fn line(number: usize) -> Self {
        Self { number, unit: "line", within: None }
    }

    /// Foreman's reply is often one line.
    pub(crate) fn entry(number: usize) -> Self {
        Self { number, unit: "entry", within: None }
    }

    pub(crate) fn within(&self, part: String) -> Self {
        Self { within: Some(part), ..*self }
    }

    /// The row, without the column.
    pub fn whole(&self) -> Self {
        Self { within: None, ..*self }
    }

    pub fn remark(&self, text: impl ToString) -> Remark {
        Remark { place: self.clone(), text: text.to_string() }
    }

    pub(crate) fn holds<T>(&self, value: T) -> At<T> {
        At { value, place: self.clone() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.unit, self.number)?;
        self.within.as_ref().map_or(Ok(()), |part| write!(f, ", {part}"))
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.text)
    }
}

impl Machine {
    pub(crate) fn new(name: At<(HostName, Option<Domain>)>) -> Self {
        let At { value: (name, domain), place } = name;
        Self {
            name: At { value: name, place },
            domain,
            macs: Vec::new(),
            addresses: Vec::new(),
            group: None,
            bmc: None,
            bmc_mac: None,
            bmc_username: None,
            bmc_password: None,
            disk_serial: None,
            installed: None,
            protected: None,
        }
    }

    /// Those of its NICs, and its BMC's.
    pub fn all_macs(&self) -> impl Iterator<Item = &At<Mac>> {
        self.macs.iter().chain(&self.bmc_mac)
    }
}

impl BmcAddress {
    pub fn ip(self) -> IpAddr {
        match self {
            Self::Bare(address) => address,
            Self::Url(url) => url.ip(),
        }
    }
}

impl Listing {
    pub(crate) fn new(format: Format) -> Self {
        let (machines, ignored, notes, faults) = Default::default();
        Self { format, sheet: None, machines, ignored, notes, faults }
    }

    /// Gives the value, or records why there is none.
    pub(crate) fn take<T>(
        &mut self,
        place: &Place,
        parsed: Result<T, impl ToString>,
    ) -> Option<At<T>> {
        let taken = parsed.map_err(|why| self.faults.push(place.remark(why)));
        taken.ok().map(|value| place.holds(value))
    }

    pub(crate) fn ignore(&mut self, what: &str) {
        let what = text::line(what, 60);
        if self.ignored.len() < MOST_IGNORED && !self.ignored.contains(&what) {
            self.ignored.push(what);
        }
    }

    /// Readers ask as they go, so that no file fills the memory, with machines or with faults.
    pub(crate) fn check_size(&self) -> Result<(), Unreadable> {
        if self.machines.len() > MOST_MACHINES {
            return Err(format!("a file may list {MOST_MACHINES} machines at most: split it"));
        }
        match self.faults.first().or(self.notes.first()) {
            Some(first) if self.faults.len() + self.notes.len() > 4 * MOST_MACHINES => {
                Err(format!("too little of this file can be read, beginning with {first}"))
            }
            _ => Ok(()),
        }
    }

    /// Refuses what is listed twice, and a file that lists nothing.
    pub(crate) fn finished(mut self) -> Result<Self, Unreadable> {
        self.check_size()?;
        let (mut names, mut macs) = (HashMap::new(), HashMap::new());
        for mut machine in std::mem::take(&mut self.machines) {
            let At { value: name, place } = machine.name.clone();
            if let Some(first) = names.get(&name) {
                let why = format!("{name} is also in {first}: list each machine once");
                self.faults.push(place.remark(why));
                continue;
            }
            names.insert(name.clone(), place.whole());

            let mut is_first = |mac: &At<Mac>, is_bmc: bool| {
                let Some((owner, of_bmc, first)) = macs.get(&mac.value) else {
                    macs.insert(mac.value, (name.clone(), is_bmc, mac.place.clone()));
                    return true;
                };
                // `PXE MAC` often repeats one of the other columns.
                if (owner, *of_bmc) != (&name, is_bmc) {
                    let why = format!("{} is also {owner}'s, in {first}: correct one", mac.value);
                    self.faults.push(mac.place.remark(why));
                }
                false
            };
            machine.macs.retain(|mac| is_first(mac, false));
            machine.bmc_mac.take_if(|mac| !is_first(mac, true));
            self.machines.push(machine);
        }
        self.faults.sort();
        self.notes.sort();
        if self.machines.is_empty() && self.faults.is_empty() {
            let reasons = self.notes.iter().take(5).map(|note| format!("\n{note}"));
            return Err(format!("the file lists no machine{}", reasons.collect::<String>()));
        }
        Ok(self)
    }
}
