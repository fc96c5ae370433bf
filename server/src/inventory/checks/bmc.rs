//! What may be wrong with a host's BMC.

use std::collections::HashMap;

use lariat_model::{
    HostName, Secret,
    inventory::{Bmc, BmcUrl, Kind},
};
use secrecy::ExposeSecret;

use super::{Draft, Faults, Problems};

pub(super) fn alone(Bmc { url, username, password, fingerprint, .. }: &Bmc, faults: &mut Faults) {
    let is_redfish = url.is_some_and(|url| url.is_redfish());
    let (protocol, longest_name, longest_password) =
        if is_redfish { ("Redfish", 255, 255) } else { ("IPMI", 16, 20) };
    if let Some(name) = username {
        faults.unless(
            name.len() <= longest_name && !name.contains(char::is_control),
            format!("`bmc.username` is one line of at most {longest_name} bytes in {protocol}"),
        );
        // RFC 7617, section 2.
        faults.unless(!is_redfish || !name.contains(':'), "`bmc.username` has no colon in Redfish");
    }
    match password {
        Some(Secret::Plain(password)) => faults.unless(
            password.expose_secret().len() <= longest_password,
            format!("`bmc.password` has at most {longest_password} bytes in {protocol}"),
        ),
        Some(Secret::Env(_) | Secret::File(_)) => faults.0.push(
            "`bmc.password` must be the password itself: only `lariat apply` reads `env` and `file`"
                .into(),
        ),
        Some(Secret::Masked) | None => {}
    }
    faults.unless(
        is_redfish || fingerprint.is_none(),
        "`bmc.fingerprint` is for a redfish:// URL: IPMI has no certificate",
    );
}

/// Needs the hosts' BMCs to be settled.
pub(super) fn one_host_each(hosts: &[Draft<'_>], problems: &mut Problems) {
    let mut owners: HashMap<_, Vec<(BmcUrl, &HostName)>> = HashMap::new();
    for Draft { new, .. } in hosts {
        let Some(url) = new.bmc_url else { continue };
        let neighbours = owners.entry(url.ipmi()).or_default();
        if let Some((theirs, other)) = neighbours.iter().find(|(theirs, _)| theirs.overlaps(&url)) {
            let mut why = format!("the BMC at {url} is also host {other}'s");
            if *theirs != url {
                why +=
                    &format!(", as {theirs}; hosts share one only by each naming a Redfish system");
            }
            problems.clash(Kind::Host, &new.name, why);
        }
        neighbours.push((url, &new.name));
    }
}
