//! What may be wrong with a host's BMC.

use std::collections::HashMap;

use lariat_model::{
    Secret,
    inventory::{Bmc, Kind},
};
use secrecy::ExposeSecret;

use super::{Draft, Faults, Problems};

pub(super) fn alone(Bmc { username, password, .. }: &Bmc, faults: &mut Faults) {
    let fits = |name: &String| name.len() <= 16 && !name.contains(char::is_control);
    faults.unless(
        username.as_ref().is_none_or(fits),
        "`bmc.username` is one line of at most 16 bytes in IPMI",
    );
    match password {
            Some(Secret::Plain(password)) => {
                faults.unless(password.expose_secret().len() <= 20, "`bmc.password` has at most 20 bytes in IPMI");
            }
            Some(Secret::Env(_) | Secret::File(_)) => faults.0.push(
                "`bmc.password` must be the password itself: only `lariat apply` reads `env` and `file`".into(),
            ),
            Some(Secret::Masked) | None => {}
        }
}

/// Needs the hosts' BMCs to be settled.
pub(super) fn one_host_each(hosts: &[Draft<'_>], problems: &mut Problems) {
    let mut owners = HashMap::new();
    for Draft { new, .. } in hosts {
        if let Some(url) = new.bmc_url
            && let Some(other) = owners.insert(url, &new.name)
        {
            problems.clash(
                Kind::Host,
                &new.name,
                format!("the BMC at {url} is also host {other}'s"),
            );
        }
    }
}
