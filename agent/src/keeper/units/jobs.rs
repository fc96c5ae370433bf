//! Has systemd do what is due, and sees what came of it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::verbs::{Verbs, may_stop};
use crate::keeper::{systemd, tally::Resource};

/// `systemctl start` succeeds once a simple service is forked, whatever it does next.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) fn has_failed(name: &str) -> String {
    format!("it has failed: see `journalctl -u {name}`")
}

/// Gives what went wrong, by unit.
pub(super) async fn bring_about(
    due: &[(Resource, String, Verbs)],
) -> Result<BTreeMap<String, String>> {
    let mut errors = BTreeMap::new();
    for (_, name, verbs) in due {
        if let Some(verb) = verbs.enabling
            && let Err(error) = systemd::run(&[verb, "--no-reload", "--", name]).await
        {
            errors.insert(name.clone(), format!("{error:#}"));
        }
    }
    if due.iter().any(|(.., verbs)| verbs.enabling.is_some()) {
        systemd::run(&["daemon-reload"]).await?;
    }
    let with = |wanted: &[&str]| -> Vec<String> {
        let has = |verbs: &Verbs| verbs.running.is_some_and(|verb| wanted.contains(&verb));
        due.iter().filter(|(.., verbs)| has(verbs)).map(|(_, name, _)| name.clone()).collect()
    };
    let (mut stopped, started) = (with(&["stop"]), with(&["start", "restart"]));
    let (sockets, mut others): (Vec<_>, Vec<_>) =
        started.iter().cloned().partition(|name| name.ends_with(".socket"));
    // A socket refuses to start while its service runs.
    for service in systemd::running_services_of(&sockets).await? {
        if may_stop(&service) && !stopped.contains(&service) {
            others.extend((!others.contains(&service)).then(|| service.clone()));
            stopped.push(service);
        }
    }
    // `restart` also starts. A unit that has hit its start limit would refuse either.
    _ = systemd::job("reset-failed", &started).await;
    for (verb, names) in [("stop", stopped), ("restart", sockets), ("restart", others)] {
        let Err(said) = systemd::job(verb, &names).await.map_err(|error| error.to_string()) else {
            continue;
        };
        let line_of = |name: &String| said.lines().find(|line| line.contains(&format!(" {name}")));
        let is_any_named = names.iter().any(|name| line_of(name).is_some());
        for name in &names {
            let why = line_of(name).or((!is_any_named).then_some(&said));
            errors.extend(why.map(|why| (name.clone(), why.to_owned())));
        }
    }
    if !started.is_empty() {
        tokio::time::sleep(SETTLING).await;
        let names: Vec<&str> = started.iter().map(String::as_str).collect();
        for (name, standing) in names.iter().zip(systemd::standings(&names).await?) {
            if standing.failed || standing.crashing {
                errors.insert((*name).into(), has_failed(name));
            }
        }
    }
    Ok(errors)
}
