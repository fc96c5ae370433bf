//! The host form's fields as text, to and from a host's keys. No I/O.

use std::{collections::BTreeMap, fmt::Display, net::IpAddr, str::FromStr};

use lariat_model::{
    HostName, Name, Secret, Size,
    api::HostView,
    inventory::{Bmc, DiskSelector, Host, Version},
};
use lariat_server::inventory;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::fields::Errors;

/// Exactly what was typed, so that a refused form comes back as it was sent, but for the password.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HostForm {
    /// Of the host as it was when the form was filled in.
    pub(super) etag: String,
    pub(super) name: String,
    pub(super) group: String,
    pub(super) macs: String,
    pub(super) bmc_url: String,
    pub(super) bmc_username: String,
    pub(super) bmc_password: String,
    pub(super) bmc_mac: String,
    pub(super) bmc_fingerprint: String,
    pub(super) disk: String,
    pub(super) pins: String,
    pub(super) protected: bool,
    pub(super) installed: bool,
}

impl HostForm {
    pub(super) fn of(host: &HostView) -> Self {
        let declared = &host.declared;
        let bmc = declared.bmc.clone().unwrap_or_default();
        Self {
            etag: inventory::etag(declared),
            name: host.name.to_string(),
            group: declared.group.to_string(),
            macs: lines(&declared.macs),
            bmc_url: lines(bmc.url),
            bmc_username: lines(bmc.username),
            bmc_password: String::new(),
            bmc_mac: lines(bmc.mac),
            bmc_fingerprint: lines(bmc.fingerprint),
            disk: declared.disk.as_ref().map(disk_lines).unwrap_or_default(),
            pins: lines(declared.pins.iter().map(|(subnet, pin)| format!("{subnet}: {pin}"))),
            protected: declared.protected,
            installed: declared.installed,
        }
    }

    /// The host that the form declares. Keys that it does not show are those of `old`.
    pub(super) fn read(&self, old: Option<&Host>) -> Result<(HostName, Host), Errors> {
        let mut errors = Errors::default();
        let name = errors.keep("name", required(&self.name, "give the host a name"));
        match (name, self.keys(old, &mut errors)) {
            (Some(name), Some(host)) if errors.is_empty() => Ok((name, host)),
            _ => Err(errors),
        }
    }

    /// The inventory that would do the same, as far as the form can be read yet.
    pub(super) fn twin(&self, old: Option<&Host>) -> String {
        #[derive(Serialize)]
        struct File<'a> {
            version: Version,
            hosts: BTreeMap<&'a str, Host>,
        }

        let mut host = self.keys(old, &mut Errors::default());
        if let Some(password) = host.as_mut().and_then(|host| host.bmc.as_mut()?.password.as_mut())
        {
            *password = Secret::Env("BMC_PASSWORD".into());
        }
        let name = Some(self.name.trim()).filter(|name| !name.is_empty()).unwrap_or("NAME");
        let hosts = host.map(|host| (name, host)).into_iter().collect();
        serde_saphyr::to_string(&File { version: Version, hosts }).unwrap_or_default()
    }

    /// Leaves out each field that cannot be read, and says why in `errors`.
    fn keys(&self, old: Option<&Host>, errors: &mut Errors) -> Option<Host> {
        let words = self.macs.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty());
        if words.clone().next().is_none() {
            errors.add("macs", "give at least one MAC address: a machine is known by them");
        }
        let macs = words.filter_map(|word| errors.keep("macs", word.parse())).collect();
        let bmc = self.bmc(old.and_then(|old| old.bmc.as_ref()), errors);
        let disk = errors.keep("disk", disk(&self.disk)).flatten();
        let pins = errors.keep("pins", pins(&self.pins)).unwrap_or_default();
        let group: Name = errors.keep("group", required(&self.group, "choose a group"))?;
        let rest = match old {
            Some(old) => old.clone(),
            None => errors.keep("", Host::deserialize(json!({"group": group, "macs": []})))?,
        };
        let Self { protected, installed, .. } = *self;
        Some(Host { group, macs, bmc, disk, pins, protected, installed, ..rest })
    }

    /// A password that is left out stays as it is.
    fn bmc(&self, old: Option<&Bmc>, errors: &mut Errors) -> Option<Bmc> {
        // IPMI's anonymous user has the empty name, which a blank field must not take away.
        let was_anonymous = old.is_some_and(|old| old.username.as_deref() == Some(""));
        let bmc = Bmc {
            url: errors.keep("bmc_url", optional(&self.bmc_url)).flatten(),
            username: Some(self.bmc_username.clone()).filter(|it| was_anonymous || !it.is_empty()),
            password: (!self.bmc_password.is_empty()).then(|| Secret::new(&self.bmc_password)),
            mac: errors.keep("bmc_mac", optional(&self.bmc_mac)).flatten(),
            fingerprint: errors.keep("bmc_fingerprint", optional(&self.bmc_fingerprint)).flatten(),
        };
        // Emptying the fields removes the BMC, unless they were empty to begin with.
        let was_blank =
            old.is_some_and(|old| Bmc { password: None, ..old.clone() } == Bmc::default());
        (was_blank || bmc != Bmc::default()).then_some(bmc)
    }
}

/// The planner's refusal has a line for each problem; its words tell which field is meant.
pub(super) fn refusal_by_field(refusal: &str, name: &HostName) -> Errors {
    const CLUES: [(&str, &[&str]); 10] = [
        ("name", &["already exists", "that name"]),
        ("bmc_username", &["`bmc.username`"]),
        ("bmc_password", &["`bmc.password`"]),
        ("bmc_mac", &["`bmc.mac`"]),
        ("bmc_fingerprint", &["`bmc.fingerprint`"]),
        ("bmc_url", &["`bmc.url`", "BMC"]),
        ("macs", &["`macs`", "MAC"]),
        ("disk", &["`disk", "its disk"]),
        ("group", &["no group"]),
        ("pins", &["`pins", "is already host", "is reserved", "gateway", "usable address"]),
    ];
    let prefix = format!("host {name}: ");
    let placed = refusal.lines().map(|line| {
        let line = line.strip_prefix(&prefix).unwrap_or(line);
        let found = CLUES.iter().find(|(_, clues)| clues.iter().any(|it| line.contains(it)));
        (found.map_or("", |(field, _)| field), line.into())
    });
    placed.collect()
}

fn optional<T: FromStr<Err: Display>>(text: &str) -> Result<Option<T>, String> {
    let given = Some(text.trim()).filter(|text| !text.is_empty());
    given.map(|text| text.parse().map_err(|error: T::Err| error.to_string())).transpose()
}

fn required<T: FromStr<Err: Display>>(text: &str, if_blank: &str) -> Result<T, String> {
    optional(text)?.ok_or_else(|| if_blank.into())
}

fn lines(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n")
}

/// One `key: value` a line. Unlike in YAML, a value needs no quotes whatever it holds.
fn pairs<'a>(text: &'a str, example: &str) -> Result<BTreeMap<&'a str, &'a str>, String> {
    let mut pairs = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let pair = line.split_once(':').map(|(key, value)| (key.trim(), value.trim()));
        let (key, value) = pair.ok_or_else(|| format!("write each line like `{example}`"))?;
        if pairs.insert(key, value).is_some() {
            return Err(format!("`{key}` is given twice"));
        }
    }
    Ok(pairs)
}

fn pins(text: &str) -> Result<BTreeMap<Name, IpAddr>, String> {
    let pins = pairs(text, "private: 10.11.0.10")?.into_iter().map(|(subnet, address)| {
        let address = address.parse().map_err(|_| format!("`{address}` is not an IP address"))?;
        Ok((required(subnet, "begin each line with a subnet's name")?, address))
    });
    pins.collect()
}

fn disk(text: &str) -> Result<Option<DiskSelector>, String> {
    let keys = pairs(text, "serial: S3Z9NB0K")?.into_iter().map(|(key, value)| {
        let flag = value.parse().ok().filter(|_| key == "rotational");
        (key.into(), flag.map_or_else(|| value.into(), Value::Bool))
    });
    let keys = Some(Map::from_iter(keys)).filter(|keys| !keys.is_empty());
    keys.map(DiskSelector::deserialize).transpose().map_err(|error| error.to_string())
}

fn disk_lines(disk: &DiskSelector) -> String {
    let Value::Object(keys) = json!(disk) else { return String::new() };
    lines(keys.into_iter().map(|(key, value)| match (value.as_str(), value.as_u64().map(Size)) {
        (Some(text), _) => format!("{key}: {text}"),
        // A size prints rounded, and saving the form must not change it.
        (_, Some(size)) if size.to_string().parse() == Ok(size) => format!("{key}: {size}"),
        _ => format!("{key}: {value}"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_selector_survives_the_form_exactly() {
        let selector = DiskSelector {
            serial: Some("007".into()),
            path: Some("/dev/disk/by-path/pci-0000:00:17.0-ata-1".into()),
            model: Some("true".into()),
            min_size: Some(Size(480_000_000_000)),
            max_size: Some(Size(480_103_981_056)),
            rotational: Some(false),
            wwn: None,
        };
        assert!(disk_lines(&selector).contains("min_size: 480 GB"));
        assert_eq!(disk(&disk_lines(&selector)), Ok(Some(selector)));
    }

    #[test]
    fn a_key_given_twice_is_refused() {
        assert_eq!(disk("serial: a\r\nserial: b"), Err("`serial` is given twice".into()));
    }

    #[test]
    fn the_anonymous_bmc_user_survives_a_blank_field() {
        let old = Bmc { username: Some(String::new()), ..Bmc::default() };
        assert_eq!(HostForm::default().bmc(Some(&old), &mut Errors::default()), Some(old));
    }
}
