//! A machine's hardware, read from its facts.
//!
//! Facts come in three dialects: Facter's structured one, which the agent speaks too, Facter's
//! legacy flat one, and Ansible's. All are untrusted: what is missing or of the wrong type is
//! left out.

use std::{fmt, net::IpAddr, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Mac, Size, identity::real_serial, inventory::Disk, text};

/// The most NICs, disks or DIMMs that a summary lists.
const MOST: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hardware {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub board_serial: Option<String>,
    pub uuid: Option<String>,
    pub architecture: Option<String>,
    pub cpu: Option<String>,
    /// Logical processors.
    pub cpus: Option<u64>,
    pub memory: Option<Size>,
    pub os: Option<String>,
    pub nics: Vec<Nic>,
    pub disks: Vec<Disk>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dimms: Vec<Dimm>,
    /// As the BMC tells its own machine, whatever the inventory says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc_address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc_mac: Option<Mac>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HardwareNic")]
pub struct Nic {
    pub name: String,
    pub mac: Mac,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub neighbour: Option<Neighbour>,
}

/// What a NIC is plugged into, as that said by LLDP.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Neighbour {
    /// Its name, or else its chassis ID.
    pub switch: String,
    pub port: String,
    /// The VLAN of the port's untagged frames.
    pub vlan: Option<u16>,
}

/// `sw-a1 port Gi1/0/7`
impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.switch, self.port)
    }
}

/// A memory module, as the firmware lists it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dimm {
    /// The slot's label. Some boards repeat it in each bank.
    pub locator: Option<String>,
    pub bank: Option<String>,
    pub size: Option<Size>,
    pub vendor: Option<String>,
    pub part: Option<String>,
    pub serial: Option<String>,
}

impl Dimm {
    /// `DIMM_A1`, or `P0 CHANNEL A DIMM 0` with the bank.
    pub fn slot(&self) -> String {
        let bank = self.bank.as_deref().and_then(real_serial);
        bank.into_iter().chain(self.locator.as_deref()).collect::<Vec<_>>().join(" ")
    }

    /// `16 GiB Samsung M393A2K40`. Memory is sold in binary units, unlike disks.
    pub fn kind(&self) -> String {
        let size = self.size.map(|Size(bytes)| match bytes % (1 << 30) {
            0 => format!("{} GiB", bytes >> 30),
            _ => format!("{} MiB", bytes >> 20),
        });
        let words = [size, self.vendor.clone(), self.part.clone()];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl Hardware {
    pub fn from_facts(facts: &Map<String, Value>) -> Self {
        let facts = Facts(facts);
        let serial = |paths| facts.text(paths).filter(|serial| real_serial(serial).is_some());
        let mebibytes = facts.number(&["memorysize_mb", "ansible_memtotal_mb"]);
        let mebibytes = mebibytes.map(|count| count.saturating_mul(1 << 20));
        let os = facts.text(&["os/name", "operatingsystem", "ansible_distribution"]);
        let release = ["os/release/full", "operatingsystemrelease", "ansible_distribution_version"];
        Self {
            vendor: facts.text(&["dmi/manufacturer", "manufacturer", "ansible_system_vendor"]),
            model: facts.text(&["dmi/product/name", "productname", "ansible_product_name"]),
            serial: serial(&[
                "dmi/product/serial_number",
                "serialnumber",
                "ansible_product_serial",
            ]),
            board_serial: serial(&[
                "dmi/board/serial_number",
                "boardserialnumber",
                "ansible_board_serial",
            ]),
            uuid: facts.text(&["dmi/product/uuid", "uuid", "ansible_product_uuid"]),
            architecture: facts.text(&["os/hardware", "hardwaremodel", "ansible_architecture"]),
            // Ansible's list runs index, vendor, model for each processor.
            cpu: facts.text(&["processors/models/0", "processor0", "ansible_processor/2"]),
            cpus: facts.number(&["processors/count", "processorcount", "ansible_processor_vcpus"]),
            memory: facts.number(&["memory/system/total_bytes"]).or(mebibytes).map(Size),
            os: os
                .map(|os| [Some(os), facts.text(&release)].into_iter().flatten())
                .map(|words| words.collect::<Vec<_>>().join(" ")),
            nics: facts.nics(),
            disks: facts.disks(),
            dimms: facts.dimms(),
            bmc_address: (facts.parsed("ipmi_ipaddress"))
                .filter(|address: &IpAddr| !address.is_unspecified()),
            bmc_mac: facts.parsed("ipmi_macaddress"),
        }
    }
}

#[derive(Clone, Copy)]
struct Facts<'a>(&'a Map<String, Value>);

impl<'a> Facts<'a> {
    fn at(self, path: &str) -> Option<&'a Value> {
        let (key, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        self.0.get(key)?.pointer(rest)
    }

    /// The first of these paths that holds text. Ansible writes `NA` for what it could not read.
    fn text(self, paths: &[&str]) -> Option<String> {
        let texts = paths.iter().filter_map(|path| self.at(path)?.as_str());
        texts.map(|value| text::line(value, 255)).find(|value| !value.is_empty() && value != "NA")
    }

    fn parsed<T: FromStr>(self, path: &str) -> Option<T> {
        self.text(&[path])?.parse().ok()
    }

    /// Legacy facts and Ansible give some numbers as strings.
    fn number(self, paths: &[&str]) -> Option<u64> {
        paths.iter().find_map(|path| match self.at(path)? {
            Value::String(text) => text.parse::<f64>().ok().map(|number| number as u64),
            value => value.as_u64().or(value.as_f64().map(|number| number as u64)),
        })
    }

    fn members(self, path: &str) -> impl Iterator<Item = (&'a str, Facts<'a>)> + use<'a> {
        let members = self.at(path).and_then(Value::as_object).into_iter().flatten();
        members.filter_map(|(name, value)| Some((name.as_str(), Facts(value.as_object()?))))
    }

    fn nics(self) -> Vec<Nic> {
        let structured =
            self.members("networking/interfaces").map(|(name, nic)| (name, nic.at("mac")));
        let others =
            self.0.iter().filter_map(|(key, value)| match key.strip_prefix("macaddress_") {
                Some(name) => Some((name, Some(value))),
                None => Some((value.get("device")?.as_str()?, value.get("macaddress"))),
            });
        let mut nics: Vec<Nic> = structured
            .chain(others)
            .filter_map(|(name, mac)| {
                let mac = mac?.as_str()?.parse().ok()?;
                Some(Nic { name: text::line(name, 32), mac, neighbour: self.neighbour(name, mac) })
            })
            .take(MOST)
            .collect();
        nics.sort_by(|a, b| a.name.cmp(&b.name));
        nics.dedup();
        nics
    }

    /// The NIC may have had another name when it listened.
    fn neighbour(self, name: &str, mac: Mac) -> Option<Neighbour> {
        let (_, heard) = self.members("lldp").take(MOST).find(|(then, heard)| {
            heard.parsed::<Mac>("local_mac").map_or(*then == name, |local| local == mac)
        })?;
        // lldpd identifies a port by its MAC, and Junos by an SNMP index from 500 up. Neither is
        // printed on the switch, and both give the name that is as the description.
        let id = heard.text(&["port_id"])?;
        let is_opaque = id.parse::<Mac>().is_ok() || id.parse().is_ok_and(|n: u32| n >= 500);
        Some(Neighbour {
            switch: heard.text(&["system_name", "chassis_id"])?,
            port: heard.text(&["port_description"]).filter(|_| is_opaque).unwrap_or(id),
            vlan: heard.number(&["vlan"]).and_then(|id| id.try_into().ok()),
        })
    }

    fn dimms(self) -> Vec<Dimm> {
        let listed = self.at("dimms").and_then(Value::as_array).into_iter().flatten();
        let dimms = listed.filter_map(Value::as_object).map(Facts).map(|dimm| Dimm {
            locator: dimm.text(&["locator"]),
            bank: dimm.text(&["bank"]),
            size: dimm.number(&["size_bytes"]).map(Size),
            vendor: dimm.text(&["manufacturer"]),
            part: dimm.text(&["part_number"]),
            serial: dimm.text(&["serial_number"]),
        });
        dimms.take(MOST).collect()
    }

    fn disks(self) -> Vec<Disk> {
        let disk = |name: &str, disk: Facts<'_>, bytes: Option<u64>| Disk {
            device: format!("/dev/{name}"),
            serial: disk.text(&["serial", "serial_number"]),
            wwn: disk.text(&["wwn"]),
            path: disk.text(&["path"]),
            model: disk.text(&["model"]),
            size: Size(bytes.unwrap_or(0)),
            rotational: disk.text(&["type", "rotational"]).map(|kind| kind == "hdd" || kind == "1"),
            remote: disk.at("remote") == Some(&Value::Bool(true)),
        };
        let mut disks: Vec<Disk> = (self.members("disks"))
            .map(|(name, facts)| disk(name, facts, facts.number(&["size_bytes"])))
            .collect();
        if disks.is_empty() {
            // sysfs counts 512-byte sectors whatever the disk's own are.
            let bytes = |facts: Facts<'_>| Some(facts.number(&["sectors"])?.saturating_mul(512));
            let ansible = self.members("ansible_devices");
            disks.extend(ansible.map(|(name, facts)| disk(name, facts, bytes(facts))));
        }
        if disks.is_empty() {
            let names = self.at("blockdevices").and_then(Value::as_str).unwrap_or_default();
            disks.extend(names.split(',').filter(|name| !name.is_empty()).take(MOST).map(|name| {
                Disk {
                    device: format!("/dev/{name}"),
                    model: self.text(&[&format!("blockdevice_{name}_model")]),
                    size: Size(self.number(&[&format!("blockdevice_{name}_size")]).unwrap_or(0)),
                    ..Disk::default()
                }
            }));
        }
        let is_virtual = |disk: &Disk| {
            let prefixes = ["/dev/dm-", "/dev/loop", "/dev/ram", "/dev/zram"];
            prefixes.iter().any(|prefix| disk.device.starts_with(prefix))
        };
        disks.into_iter().filter(|disk| !is_virtual(disk)).take(MOST).map(Disk::cleaned).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(facts: Value) -> Hardware {
        Hardware::from_facts(facts.as_object().unwrap())
    }

    #[test]
    fn the_three_dialects_give_the_same_hardware() {
        let structured = read(json!({
            "dmi": {"product": {"serial_number": "S1"}},
            "processors": {"count": 8, "models": ["EPYC"]},
            "memory": {"system": {"total_bytes": 1_073_741_824}},
            "networking": {"interfaces": {"eno1": {"mac": "02:00:00:00:00:01"}, "lo": {}}},
            "disks": {"sda": {"model": "PM883", "size_bytes": 1024}},
        }));
        let legacy = read(json!({
            "serialnumber": "S1", "processorcount": "8", "processor0": "EPYC",
            "memorysize_mb": "1024.00", "macaddress_eno1": "02:00:00:00:00:01",
            "blockdevices": "sda", "blockdevice_sda_model": "PM883", "blockdevice_sda_size": 1024,
        }));
        let ansible = read(json!({
            "ansible_product_serial": "S1", "ansible_board_serial": "NA",
            "ansible_processor_vcpus": 8, "ansible_processor": ["0", "AMD", "EPYC"],
            "ansible_memtotal_mb": 1024,
            "ansible_eno1": {"device": "eno1", "macaddress": "02:00:00:00:00:01"},
            "ansible_devices": {"sda": {"model": "PM883", "sectors": "2"}, "dm-0": {}},
        }));
        assert_eq!(structured.serial.as_deref(), Some("S1"));
        assert_eq!((structured.cpus, structured.memory), (Some(8), Some(Size(1 << 30))));
        assert_eq!((structured.nics.len(), structured.disks[0].size), (1, Size(1024)));
        assert_eq!(legacy, structured);
        assert_eq!(ansible, structured);
    }

    #[test]
    fn a_neighbour_follows_its_nic_and_names_the_port_as_the_switch_prints_it() {
        let neighbour = |id: &str| {
            let heard = json!({
                "local_mac": "02:00:00:00:00:01", "chassis_id": "sw", "port_id": id,
                "port_description": "ge-0/0/7",
            });
            let nics = read(json!({
                "macaddress_eno1": "02:00:00:00:00:01", "macaddress_eth0": "02:00:00:00:00:02",
                "lldp": {"eth0": heard},
            }));
            assert_eq!(nics.nics[1].neighbour, None);
            nics.nics[0].neighbour.as_ref().unwrap().to_string()
        };
        assert_eq!(neighbour("7"), "sw port 7");
        assert_eq!(neighbour("513"), "sw port ge-0/0/7");
        assert_eq!(neighbour("02:00:00:00:0a:07"), "sw port ge-0/0/7");
    }

    #[test]
    fn a_bmc_without_an_address_has_none() {
        let bmc = |address| {
            read(json!({"ipmi_ipaddress": address, "ipmi_macaddress": "02:00:00:00:00:09"}))
        };
        assert_eq!(bmc("10.10.0.9").bmc_address, "10.10.0.9".parse().ok());
        assert_eq!(bmc("0.0.0.0").bmc_address, None);
        assert_eq!(bmc("0.0.0.0").bmc_mac, "02:00:00:00:00:09".parse().ok());
    }

    #[test]
    fn facts_of_the_wrong_type_and_placeholders_are_left_out() {
        let facts = json!({
            "dmi": 7, "disks": [1], "processors": {"count": {}}, "serialnumber": "Default string",
        });
        assert_eq!(read(facts), Hardware::default());
    }
}
