//! Which events a webhook is sent.

use std::str::FromStr;

use crate::{Invalid, checked_text, event::Event};

checked_text! {
    /// A kind of event, or a name for many.
    Topic
}

/// The names for many kinds, each with its meaning.
pub const SETS: [(&str, &str); 3] = [
    ("lifecycle", "all but the routine traffic of machines"),
    ("trouble", "all that tell of something going wrong"),
    ("all", "every event, DHCP and TFTP too"),
];

/// So that a misspelt kind is refused, and does not silently match nothing.
const KINDS: &str = "\
    address_released adopted agent_enrolled agent_progress artifact_pull_requested \
    artifact_pulled authority_replaced bmc_failed bmc_login_forgotten bmc_password_changed \
    bmc_reset_requested bmc_rotation_begun bmc_rotation_failed bmc_setup_begun bmc_setup_failed \
    bmc_setup_proven bmc_setup_requested boot_device_set build_cancelled build_failed \
    build_opened built certificate_distrusted certificate_renewed client_issued client_revoked \
    config_applied config_rolled_back config_unrendered console_opened console_taken_over \
    dhcp_acknowledged dhcp_declined dhcp_offered dhcp_proxied dhcp_refused dhcp_unanswered \
    discovered disk_not_wiped disk_script_served disk_wiped disks_refused drift_found enrolled \
    enrollment_opened event_log_cleared facts_received first_check_in grant_ended grant_opened \
    hardware_replaced http_requested identify_light_set identity_forgotten ignition_served \
    image_pull_requested image_pulled image_ready images_pruned install_script_served \
    installer_admitted inventory_changed kernel_panic leave_granted live_script_served \
    missing_parts_acknowledged moved_to_postgres network_files_refused oidc_configured \
    oidc_stopped other_architecture parts_back parts_missing parts_passed_through parts_replaced \
    password_changed power_read power_requested quorum_overridden restarting_after_outage \
    restored retired role_certificate_refused role_certificate_signed role_login_issued \
    role_renewed role_restarted rollout_aborting rollout_ended rollout_failed rollout_paused \
    rollout_preparing rollout_reached rollout_resumed rollout_returned rollout_started \
    rule_matched rule_stopped rule_warned run_requested second_claimant secret_rotated \
    server_forgotten sign_in_refused signed_in surveyed sync_applied sync_approved sync_configured \
    sync_failed sync_needs_approval sync_paused sync_rejected sync_stopped tftp_failed tftp_sent \
    token_created token_revoked unknown_architecture user_deleted user_saved \
    waiting_for_power_button waiting_for_power_turn webhook_deleted webhook_saved wipe_confirmed \
    wipe_leave_granted";

/// Every kind of event, in the order of the alphabet.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    KINDS.split(' ')
}

impl Topic {
    pub fn lifecycle() -> Self {
        Self("lifecycle".into())
    }

    /// `topic` is text, as one that was stored may be of a newer Lariat. `kind` is the event's.
    pub fn covers(topic: &str, kind: &str, event: &Event) -> bool {
        match topic {
            "all" => true,
            "lifecycle" => !event.is_exchange(),
            "trouble" => event.is_trouble(),
            topic => topic == kind,
        }
    }
}

impl FromStr for Topic {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut known = SETS.iter().map(|(name, _)| *name).chain(kinds());
        known.find(|name| *name == text.trim()).map(|name| Self(name.into())).ok_or_else(|| {
            Invalid::new(text, "a kind of event", "`lariat webhook events` lists them")
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;

    /// The variants of each `pub enum …Event`. Serde cannot list those of an untagged enum.
    fn declared(path: &Path) -> Vec<String> {
        if path.is_dir() {
            return path.read_dir().unwrap().flat_map(|it| declared(&it.unwrap().path())).collect();
        }
        let (mut kinds, mut is_inside) = (Vec::new(), false);
        for line in fs::read_to_string(path).unwrap().lines() {
            if !line.is_empty() && !line.starts_with(' ') {
                is_inside = line.starts_with("pub enum ") && line.ends_with("Event {");
            }
            let name =
                line.strip_prefix("    ").unwrap_or_default().split([' ', ',']).next().unwrap();
            if is_inside && name.starts_with(char::is_uppercase) && !name.contains('(') {
                let spaced = name.chars().flat_map(|c| [c.is_uppercase().then_some('_'), Some(c)]);
                kinds.push(spaced.flatten().skip(1).collect::<String>().to_lowercase());
            }
        }
        kinds
    }

    #[test]
    fn every_kind_of_event_can_be_asked_for() {
        let declared =
            BTreeSet::from_iter(declared(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));
        let listed = BTreeSet::from_iter(kinds().map(String::from));
        let differing: Vec<_> = declared.symmetric_difference(&listed).collect();
        assert!(differing.is_empty(), "add to `KINDS`, or remove from it: {differing:?}");
    }
}
