//! `lariat host discovered` and `adopt`.

use anyhow::{Result, ensure};
use lariat_model::{
    HostName, Name,
    api::HostView,
    discovery::{AdoptReply, AdoptRequest, Adopted, NamePattern},
    inventory::DiskSelector,
    text,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, confirm, or_dash, printable},
    provision::{ensure_none_failed, follow},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the machines that wait to be adopted, or those that match: 'model ~ R640'
    Discovered { query: Vec<String> },
    /// Make hosts of discovered machines, and install them without another boot
    Adopt(Flags),
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// As `host discovered` names them, in the order in which to number them
    #[arg(value_name = "MACHINE", required_unless_present = "query", conflicts_with = "query")]
    machines: Vec<HostName>,
    /// All that match this search, by switch and port
    #[arg(long = "match", value_name = "QUERY")]
    query: Option<String>,
    /// A name, which may hold {n}, {nn}, {nnn}, {nnnn}, {mac}, {serial}, {switch} and {port}
    #[arg(long, value_name = "PATTERN")]
    name: NamePattern,
    /// The group that they join
    #[arg(long)]
    group: Name,
    /// The serial number of the disk to install on [default: as the group says]
    #[arg(long, value_name = "SERIAL")]
    disk: Option<String>,
    /// Leave them waiting in the live system
    #[arg(long, conflicts_with_all = ["erase", "wait"])]
    no_install: bool,
    /// Allow overwriting a disk that is in use
    #[arg(long)]
    erase: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Follow the builds, and fail unless all end `built`
    #[arg(long)]
    wait: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Discovered { query } => {
            let machines = discovered(client, &query.join(" ")).await?;
            let items: Vec<Value> = machines.into_iter().map(|(_, item)| item).collect();
            out.table(&items, ["MACHINE", "MODEL", "SERIAL", "PORT", "DISKS", "STANDING"], row)
        }
        Command::Adopt(flags) => adopt(client, out, flags).await,
    }
}

/// By switch and port, each with the server's own JSON.
async fn discovered(client: &Client, query: &str) -> Result<Vec<(HostView, Value)>> {
    let query = if query.trim().is_empty() { "state = discovered" } else { query };
    let mut machines = Vec::new();
    for item in client.list::<Value>("hosts", query, "").await? {
        machines.push((HostView::deserialize(&item)?, item));
    }
    machines.retain(|(machine, _)| machine.status.discovered.is_some());
    machines.sort_by_cached_key(|(machine, _)| machine.place_in_rack());
    Ok(machines)
}

fn row(machine: HostView) -> [String; 6] {
    let seen = machine.status.discovered.as_ref();
    let hardware = seen.and_then(|seen| seen.hardware.as_ref());
    [
        machine.name.to_string(),
        or_dash(hardware.and_then(|hardware| hardware.model.as_ref())),
        or_dash(hardware.and_then(|hardware| hardware.serial.as_ref())),
        or_dash(machine.neighbour()),
        or_dash(seen.and_then(|seen| seen.disks())),
        machine.discovery_standing(),
    ]
}

async fn adopt(client: &Client, out: Output, flags: Flags) -> Result<()> {
    let Flags { mut machines, query, name, group, disk, no_install, erase, dry_run, wait, yes } =
        flags;
    if let Some(query) = query {
        for (machine, _) in discovered(client, &query).await? {
            if machine.is_adoptable_unnamed() {
                machines.push(machine.name);
            } else {
                let standing = printable(&machine.discovery_standing());
                eprintln!("{} is left out: {standing}", machine.name);
            }
        }
        ensure!(
            !machines.is_empty(),
            "no machine that is waiting matches that: see `lariat host discovered`"
        );
    }
    let disk = disk.map(|serial| DiskSelector { serial: Some(serial), ..Default::default() });
    let mut request = AdoptRequest {
        machines,
        name,
        group,
        disk,
        install: !no_install,
        erase,
        dry_run: true,
        target: None,
    };
    if dry_run || !yes {
        let plan: AdoptReply = client.post("adopt", &request).await?;
        let words: String = plan.hosts.iter().map(|host| describe(host, &request)).collect();
        if dry_run {
            return out.data(&plan, || Ok(format!("This would adopt:\n{words}")));
        }
        confirm(&format!("This adopts:\n{words}"))?;
        request.target = Some(plan.target);
    }

    request.dry_run = false;
    let mut reply: AdoptReply = client.post("adopt", &request).await?;
    for Adopted { was, name, provision, warnings, .. } in &reply.hosts {
        for warning in warnings.iter().filter(|_| yes) {
            eprintln!("warning: {name}: {}", printable(warning));
        }
        let next = provision.as_ref().map_or(String::new(), |it| format!("; {}", it.message));
        out.done(format!("adopted {was} as {name}{next}"))?;
    }
    let builds = reply.hosts.iter().filter_map(|it| Some((it.name.clone(), it.provision.clone()?)));
    let mut builds = builds.collect();
    if wait {
        follow(client, out, &mut builds).await?;
    }
    reply.hosts.iter_mut().for_each(|host| host.provision = builds.get(&host.name).cloned());
    out.if_json(&reply)?;
    ensure_none_failed(&builds)
}

fn describe(host: &Adopted, request: &AdoptRequest) -> String {
    let addresses = text::list(host.addresses.values());
    let mut lines = vec![format!("{} as {} at {addresses}", host.was, host.name)];
    if request.install {
        let terms = if request.erase { "ERASING what is on it" } else { "if it is blank" };
        lines.push(format!("installs on {}, {terms}", host.disk));
        lines.extend(host.disks_in_use.iter().cloned());
    }
    lines.extend(host.sets_up_bmc.then(|| "gives its BMC an address and a login".into()));
    lines.extend(host.warnings.iter().map(|warning| format!("WARNING: {warning}")));
    format!("  {}\n", lines.join("\n    "))
}
