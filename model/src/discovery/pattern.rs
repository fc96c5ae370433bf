//! The pattern that names adopted machines, such as `node{nn}` or `r7-{port}`.

use std::str::FromStr;

use crate::{HostName, Invalid, Mac, checked_text, hardware::Hardware, text};

const LONGEST: usize = 100;
const FIELDS: [&str; 8] = ["n", "nn", "nnn", "nnnn", "mac", "serial", "switch", "port"];
/// As many hosts as an inventory holds, so that a free number is found.
const LAST_NUMBER: u32 = 99_999;

checked_text! {
    /// A host name in which fields in braces stand for a number or for something of the machine's.
    NamePattern
}

impl FromStr for NamePattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let known = |field: &str| FIELDS.contains(&field).then(|| "1".into()).ok_or(String::new());
        let example = fill(text, known).ok().and_then(|name| name.parse::<HostName>().ok());
        match example {
            Some(_) if text.len() <= LONGEST => Ok(Self(text.trim().into())),
            _ => {
                let fields = text::list(FIELDS.map(|field| format!("{{{field}}}")));
                let remedy = format!("write a short host name, in which may stand {fields}");
                Err(Invalid::new(text, "a name pattern", &remedy))
            }
        }
    }
}

impl NamePattern {
    /// The machine's name, with the lowest number that is free. `mac` is of the NIC that booted.
    pub fn name(
        &self,
        mac: Mac,
        hardware: &Hardware,
        is_taken: impl Fn(&HostName) -> bool,
    ) -> Result<HostName, String> {
        let mut last = None;
        for number in 1..=LAST_NUMBER {
            let filled = fill(&self.0, |field| value(field, number, mac, hardware))?;
            let name: HostName = filled.parse().map_err(|why: Invalid| why.to_string())?;
            if !is_taken(&name) {
                return Ok(name);
            }
            if last.replace(name.clone()) == Some(name) {
                break;
            }
        }
        let name = last.map(|name| name.to_string()).unwrap_or_default();
        Err(format!("the name {name} is taken: choose another, or put {{nn}} in the pattern"))
    }
}

fn fill(pattern: &str, value: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut pieces = pattern.trim().split('{');
    let mut name = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (field, rest) = piece.split_once('}').ok_or("a `{` is not closed")?;
        name += &(value(field)? + rest);
    }
    Ok(name)
}

fn value(field: &str, number: u32, mac: Mac, hardware: &Hardware) -> Result<String, String> {
    let neighbour = super::neighbour(hardware, mac);
    let found = match field {
        "mac" => Some(mac.to_string().replace(':', "")),
        "serial" => hardware.serial.as_deref().map(label),
        "switch" => neighbour.and_then(|it| it.switch.split('.').next().map(label)),
        "port" => neighbour.and_then(|it| port_number(&it.port)),
        digits => Some(format!("{number:0width$}", width = digits.len())),
    };
    found.filter(|value| !value.is_empty()).ok_or_else(|| {
        format!("it has reported nothing for {{{field}}}: use another pattern for it")
    })
}

/// The letters and digits, with a hyphen for whatever came between them.
fn label(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}

/// `07` of `Gi1/0/7`, and of Juniper's `ge-0/0/7.0`. Some switches give a MAC, which has none.
fn port_number(port: &str) -> Option<String> {
    let port = Some(port).filter(|port| port.parse::<Mac>().is_err())?.split('.').next()?;
    let digits = port.rsplit(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<u16>().ok().map(|number| format!("{number:02}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const MAC: &str = "02:00:0a:bb:cc:0d";

    fn name(pattern: &str, serial: &str, port: &str, taken: &[&str]) -> Result<String, String> {
        let facts = json!({
            "dmi": {"product": {"serial_number": serial}},
            "networking": {"interfaces": {"eno1": {"mac": MAC}}},
            "lldp": {"eno1": {"system_name": "SW_a1.example.org", "port_id": port}},
        });
        let hardware = Hardware::from_facts(facts.as_object().unwrap());
        let pattern: NamePattern = pattern.parse().map_err(|why: Invalid| why.to_string())?;
        let is_taken = |name: &HostName| taken.contains(&name.as_str());
        pattern.name(MAC.parse().unwrap(), &hardware, is_taken).map(|name| name.to_string())
    }

    #[test]
    fn fields_are_filled_from_the_machine_and_numbers_are_the_lowest_free() {
        for (pattern, port, wanted) in [
            ("node{nn}", "", "node02"),
            ("n{n}", "", "n1"),
            ("DB1", "", "db1"),
            ("m-{mac}", "", "m-02000abbcc0d"),
            ("{serial}", "", "cz-1234"),
            ("{switch}-{port}", "Gi1/0/7", "sw-a1-07"),
            ("r{port}", "ge-0/0/17.0", "r17"),
        ] {
            assert_eq!(name(pattern, "CZ 1234/", port, &["node01", "node03"]).unwrap(), wanted);
        }
    }

    #[test]
    fn what_cannot_name_the_machine_says_why() {
        for (pattern, serial, port, why) in [
            ("node01", "", "", "is taken"),
            ("{serial}", "Default string", "", "nothing for {serial}"),
            ("r{port}", "", "02:00:00:00:00:17", "nothing for {port}"),
            ("node{x}", "", "", "may stand {n}"),
            ("node{nn", "", "", "not a name pattern"),
            ("node{nn}.example.org", "", "", "short host name"),
        ] {
            let refusal = name(pattern, serial, port, &["node01"]).unwrap_err();
            assert!(refusal.contains(why), "{pattern}: {refusal}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_is_free_and_a_host_name_whatever_the_machine_says(
            pattern in r"(a|-|\{|\}|\{n\}|\{serial\}|\{port\}){1,4}",
            serial in ".{0,80}",
            port in ".{0,20}",
        ) {
            if let Ok(name) = name(&pattern, &serial, &port, &["a", "1"]) {
                prop_assert!(name != "a" && name != "1" && name.parse::<HostName>().is_ok());
            }
        }
    }
}
