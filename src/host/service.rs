//! `lariat host rescue`, `wipe`, `replace` and `retire`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use lariat_model::{
    HostName, Mac, Name,
    api::{FactsView, HostView, ProvisionReply},
    inventory::Disk,
    service::{
        DiskList, ReplaceReply, ReplaceRequest, RescueRequest, RetireReply, RetireRequest,
        WipeMethod, WipeRequest,
    },
    text,
};

use crate::{
    client::Client,
    output::{Output, confirm, printable},
    provision::{ensure_none_failed, follow},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Restart a machine into the live system, to log in by SSH. Its disks are not touched
    Rescue {
        name: HostName,
        #[command(flatten)]
        live: Live,
    },
    /// Restart a machine and zero its disks, which are listed first
    Wipe {
        name: HostName,
        /// A disk's serial number or WWN; repeatable [default: all local ones in the host's facts]
        #[arg(long = "disk", value_name = "SERIAL")]
        disks: Vec<String>,
        /// Zero only signatures and the ends of disks and partitions. The data stays readable
        #[arg(long)]
        quick: bool,
        #[command(flatten)]
        live: Live,
    },
    /// Take a new board's or NIC's MACs, and keep the addresses and the installed system
    Replace {
        name: HostName,
        /// All that the machine has now, in the order of the host's `macs`
        #[arg(long = "mac", value_name = "MAC", required = true, num_args = 1..)]
        macs: Vec<Mac>,
        /// The new BMC's, where DHCP gives it its address
        #[arg(long, value_name = "MAC")]
        bmc_mac: Option<Mac>,
        /// The BMC was not replaced, so keep its MAC and the login that Lariat made on it
        #[arg(long, conflicts_with = "bmc_mac")]
        keep_bmc: bool,
    },
    /// Power a machine off, then delete its host and free its addresses
    Retire {
        name: HostName,
        /// Take my word that it is off, if no BMC can say
        #[arg(long)]
        already_off: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Live {
    /// The Fedora CoreOS or Flatcar image whose live system to boot [default: the host's]
    #[arg(long)]
    image: Option<Name>,
    /// Follow it until the live system is up for a rescue, or the wipe has ended
    #[arg(long)]
    wait: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Rescue { name, live: Live { image, wait, yes } } => {
            let host = admitted(client, &name, HostView::rescue_obstacle).await?;
            if !yes {
                confirm(&format!("This restarts {name} at once, into the live system.\n"))?;
            }
            let request = RescueRequest { image, target: Some(host.status.target) };
            let reply = client.post(&format!("hosts/{name}/rescue"), &request).await?;
            report(client, out, name, reply, wait).await
        }
        Command::Wipe { name, disks, quick, live } => {
            let method = if quick { WipeMethod::Quick } else { WipeMethod::Full };
            wipe(client, out, name, disks, method, live).await
        }
        Command::Replace { name, macs, bmc_mac, keep_bmc } => {
            let request = ReplaceRequest { macs, bmc_mac, keep_bmc };
            let reply: ReplaceReply =
                client.post(&format!("hosts/{name}/replace"), &request).await?;
            out.data(&reply, || Ok(reply.message.clone()))
        }
        Command::Retire { name, already_off, yes } => {
            let host = admitted(client, &name, HostView::retire_obstacle).await?;
            if !yes {
                let cut = if host.has_bmc_login() { "cuts its power at once, " } else { "" };
                confirm(&format!(
                    "This retires {name}: it {cut}deletes the host, and frees its addresses ({}).\n\
                     Its disks are not wiped.\n",
                    text::list(host.status.addresses.values()),
                ))?;
            }
            let request = RetireRequest { already_off, target: Some(host.status.target) };
            let reply: RetireReply = client.post(&format!("hosts/{name}/retire"), &request).await?;
            out.data(&reply, || Ok(reply.message.clone()))
        }
    }
}

/// The host, unless the server would refuse it, in which case there is nothing to confirm.
async fn admitted(
    client: &Client,
    name: &HostName,
    obstacle: fn(&HostView) -> Option<&'static str>,
) -> Result<HostView> {
    let host = client.get(&format!("hosts/{name}")).await?;
    match obstacle(&host) {
        Some(why) => bail!("{name} {why}"),
        None => Ok(host),
    }
}

async fn wipe(
    client: &Client,
    out: Output,
    name: HostName,
    mut disks: Vec<String>,
    method: WipeMethod,
    Live { image, wait, yes }: Live,
) -> Result<()> {
    let host = admitted(client, &name, HostView::wipe_obstacle).await?;
    let facts: FactsView = client.get(&format!("hosts/{name}/facts")).await?;
    let known = DiskList::of(&facts.hardware.disks);
    let is_all = disks.is_empty();
    if is_all {
        let local = known.named.iter().filter(|(_, disk)| !disk.remote);
        disks = local.map(|(name, _)| name.clone()).collect();
    }
    if disks.is_empty() {
        bail!(
            "{name} has reported no local disk with a serial number or WWN: give --disk, or have it \
             report with `lariat host rescue {name}`"
        );
    }
    let request = WipeRequest { disks, method, image, target: Some(host.status.target.clone()) };
    request.check().map_err(anyhow::Error::msg)?;

    let mut list = format!("This restarts {name} and ZEROES {} of:\n", method.reach());
    for wanted in &request.disks {
        let disk = facts.hardware.disks.iter().find(|disk| disk.is_named(wanted));
        let about = disk.map_or("not in the host's facts".into(), |disk| describe(&host, disk));
        list += &format!("  {wanted}  {about}\n");
    }
    for disk in known.nameless.iter().filter(|_| is_all) {
        list += &format!("{disk} has no serial number or WWN of its own, and is NOT wiped.\n");
    }
    for (_, disk) in known.named.iter().filter(|(_, disk)| is_all && disk.remote) {
        list += &format!("{disk} is on a SAN, and is NOT wiped unless --disk names it.\n");
    }
    if yes {
        eprint!("{}", printable(&list));
    } else {
        confirm(&list)?;
    }
    let reply = client.post(&format!("hosts/{name}/wipe"), &request).await?;
    report(client, out, name, reply, wait).await
}

fn describe(host: &HostView, disk: &Disk) -> String {
    let is_system = host.status.recorded_disk.as_ref().is_some_and(|it| it.is_found_again(disk));
    let columns = [
        Some(disk.size.to_string()),
        disk.model.clone(),
        Some(format!("last seen as {}", disk.device)),
        disk.remote.then(|| "(on a SAN: other machines may use it)".into()),
        is_system.then(|| "(the disk of its last install)".into()),
    ];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

async fn report(
    client: &Client,
    out: Output,
    name: HostName,
    reply: ProvisionReply,
    wait: bool,
) -> Result<()> {
    out.done(&reply.message)?;
    let mut replies = BTreeMap::from([(name.clone(), reply)]);
    if wait {
        follow(client, out, &mut replies).await?;
    }
    out.if_json(&replies[&name])?;
    ensure_none_failed(&replies)
}
