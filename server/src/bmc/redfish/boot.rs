//! Choosing what a system boots from.

use lariat_ipmi::{BootDevice, BootOverride};
use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::{Error, Session, choose};

const TARGET: &str = "BootSourceOverrideTarget";
const ENABLED: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";

impl Session {
    /// Gives whether the boot will be UEFI: a machine whose mode is fixed boots in that one.
    pub(crate) async fn set_boot(&self, wanted: BootOverride) -> Result<bool, Error> {
        let current = self.client.get(&self.path).await?.body["Boot"].clone();
        let pending = match self.settings() {
            Some(link) => self.client.get_if_there(link).await?.get("Boot").cloned(),
            None => None,
        };
        let pending = pending.unwrap_or_default();

        let target = match wanted.device {
            BootDevice::Network => "Pxe",
            BootDevice::Disk => "Hdd",
            BootDevice::Cdrom => "Cd",
            BootDevice::Setup => "BiosSetup",
        };
        let enabled = if wanted.persistent { "Continuous" } else { "Once" };
        let mut changes = Vec::new();
        for (property, value) in [(TARGET, target), (ENABLED, enabled)] {
            let allowed = &current[format!("{property}@Redfish.AllowableValues")];
            changes.push((property, choose(&[value], allowed)?));
        }

        // The mode is sent only to change it: iLO on Gen10 refuses the whole request for it.
        let mode = pending[MODE].as_str().or(current[MODE].as_str());
        let is_uefi = mode.map_or(wanted.uefi, |mode| mode == "UEFI");
        let wanted_mode = if wanted.uefi { "UEFI" } else { "Legacy" };
        let is_unset = mode.is_none() && current.get(MODE).is_some();
        if is_uefi != wanted.uefi || is_unset {
            match self.patch(&[&changes[..], &[(MODE, wanted_mode)]].concat(), &pending).await {
                Err(Error::Refused { status: StatusCode::BAD_REQUEST, passing: false, .. }) => {}
                done => return done.map(|()| wanted.uefi),
            }
        }
        self.patch(&changes, &pending).await.map(|()| is_uefi)
    }

    /// A property that the system's settings resource has is written there (DSP0266, "Settings
    /// resource"), and any other to the system itself.
    async fn patch(&self, changes: &[(&str, &str)], pending: &Value) -> Result<(), Error> {
        for (link, is_settings) in [(self.settings(), true), (Some(self.path.as_str()), false)] {
            let here =
                changes.iter().filter(|(name, _)| pending.get(name).is_some() == is_settings);
            let boot: Map<_, _> = here.map(|&(name, value)| (name.into(), value.into())).collect();
            if let Some(link) = link.filter(|_| !boot.is_empty()) {
                self.client.change(Method::PATCH, link, &json!({"Boot": boot}), link).await?;
            }
        }
        Ok(())
    }

    fn settings(&self) -> Option<&str> {
        self.system["@Redfish.Settings"]["SettingsObject"]["@odata.id"].as_str()
    }
}
