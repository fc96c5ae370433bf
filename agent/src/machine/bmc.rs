//! What the BMC says of its network. Nothing here writes to it, or loads a driver.

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use lariat_ipmi::setup::{Bmc, Channel, Device, Patience};
use lariat_model::agent::files;
use serde_json::{Map, Value};

pub(crate) const DEVICE: &str = "/dev/ipmi0";
/// Facts are gathered every minute, and a BMC's answers keep a kernel thread polling.
const FRESH_FOR: Duration = Duration::from_secs(3_600);
const PATIENCE: Duration = Duration::from_secs(5);

static CACHE: Mutex<Option<(Instant, Map<String, Value>)>> = Mutex::new(None);

/// Nothing more is sent to it after `total`.
pub(crate) fn open(total: Duration) -> Bmc<Device> {
    Bmc::new(Device::at(DEVICE), Patience { pause: Duration::from_secs(1), total })
}

/// Facter's `ipmi_ipaddress`, `ipmi_macaddress` and so on. None without a BMC.
pub(super) async fn facts() -> Map<String, Value> {
    if !is_a_nodes_own_agent() || !Path::new(DEVICE).exists() {
        return Map::new();
    }
    let cached = CACHE.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let last = match cached {
        Some((at, facts)) if at.elapsed() < FRESH_FOR => return facts,
        stale => stale.map(|(_, facts)| facts).unwrap_or_default(),
    };
    let reading = tokio::task::spawn_blocking(|| open(PATIENCE).channels());
    let facts = match tokio::time::timeout(PATIENCE, reading).await {
        Ok(Ok(Ok(channels))) => describe(&channels),
        _ => {
            tracing::warn!("the BMC did not say what its address is");
            last
        }
    };
    *CACHE.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), facts.clone()));
    facts
}

pub(crate) fn forget() {
    *CACHE.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

/// An agent that runs anywhere else, or under another root, has no business with the BMC there.
fn is_a_nodes_own_agent() -> bool {
    let has_root = std::env::args_os().any(|arg| arg.as_encoded_bytes().starts_with(b"--root"));
    !cfg!(test) && !has_root && Path::new(files::CONFIG).exists()
}

fn describe(channels: &[Channel]) -> Map<String, Value> {
    let Some(Channel { number, lan, mac }) = Channel::in_use(channels, None) else {
        return Map::new();
    };
    let mac = mac.filter(|mac| *mac != [0; 6]);
    let facts = [
        ("ipmi_channel", Some(number.to_string())),
        ("ipmi_ipaddress", Some(lan.address.to_string())),
        ("ipmi_ipaddress_source", Some(lan.source.to_string())),
        ("ipmi_subnet_mask", Some(lan.netmask.to_string())),
        ("ipmi_gateway", Some(lan.gateway.to_string())),
        ("ipmi_macaddress", mac.map(|mac| mac.map(|byte| format!("{byte:02x}")).join(":"))),
        ("ipmi_vlan", lan.vlan.map(|vlan| vlan.to_string())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
}

#[cfg(test)]
mod tests {
    use lariat_ipmi::setup::{Lan, Source};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_facts_are_those_of_the_channel_in_use() {
        let channel = |number, address: [u8; 4]| Channel {
            number,
            lan: Lan {
                source: Source::DHCP,
                address: address.into(),
                netmask: [255, 255, 255, 0].into(),
                gateway: [10, 0, 0, 1].into(),
                vlan: None,
            },
            mac: Some([0x0c, 0xc4, 0x7a, 0, 0, number]),
        };
        let channels =
            [channel(1, [0; 4]), channel(2, [169, 254, 0, 17]), channel(3, [10, 0, 0, 9])];
        let expected = json!({
            "ipmi_channel": "3", "ipmi_ipaddress": "10.0.0.9", "ipmi_ipaddress_source": "DHCP Address",
            "ipmi_subnet_mask": "255.255.255.0", "ipmi_gateway": "10.0.0.1",
            "ipmi_macaddress": "0c:c4:7a:00:00:03",
        });
        assert_eq!(Value::from(describe(&channels)), expected);
        assert!(describe(&[]).is_empty());
    }
}
