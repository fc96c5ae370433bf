//! A client that keeps writing while something is done to the cluster.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Result, bail, ensure};

use crate::cluster::{Client, Cluster, PLANES};

/// Each server is tried this often before a write counts as refused. A leader's election fits in.
const ROUNDS: usize = 3;

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Fails unless some server took every write, and each server then has all that were acknowledged.
pub(crate) fn while_writing(
    cluster: &mut Cluster,
    label: &str,
    change: impl FnOnce(&mut Cluster) -> Result<()>,
) -> Result<()> {
    let (client, is_over) = (cluster.client.clone(), AtomicBool::new(false));
    let acknowledged = thread::scope(|scope| {
        let writer = scope.spawn(|| write(&client, label, &is_over));
        let over = Raise(&is_over);
        change(cluster).and_then(|()| cluster.settle())?;
        drop(over);
        writer.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })?;
    ensure!(!acknowledged.is_empty(), "nothing was written during {label}");
    for host in PLANES {
        let found = cluster.kubectl_at(host, "get configmaps --output name")?;
        let found: BTreeSet<_> = found.lines().map(|it| it.replace("configmap/", "")).collect();
        let lost: Vec<_> = acknowledged.difference(&found).collect();
        ensure!(lost.is_empty(), "{host} lacks these acknowledged writes: {lost:?}");
    }
    println!("{label}: {} writes were acknowledged, and all are there", acknowledged.len());
    Ok(())
}

fn write(client: &Client, label: &str, is_over: &AtomicBool) -> Result<BTreeSet<String>> {
    let (mut acknowledged, mut refusals) = (BTreeSet::new(), Vec::new());
    client.log_in("writer", PLANES[0])?;
    for (number, next) in PLANES.iter().cycle().skip(1).enumerate() {
        let name = format!("{label}-{number}");
        match client.run("writer", &format!("create configmap {name} --request-timeout 15s")) {
            Ok(_) => {
                acknowledged.insert(name);
                refusals.clear();
            }
            Err(error) if refusals.len() == ROUNDS * PLANES.len() => {
                bail!("no server took a write during {label}: {refusals:#?}\n{error:#}")
            }
            Err(error) => refusals.push(format!("{error:#}")),
        }
        if is_over.load(Ordering::Relaxed) {
            break;
        }
        // A login lasts only as long as the CA that signed it.
        client.log_in("writer", next)?;
        thread::sleep(Duration::from_millis(500));
    }
    Ok(acknowledged)
}
