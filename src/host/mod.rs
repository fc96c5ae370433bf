//! `lariat host`.

mod adopt;
mod bmc;
mod console;
mod explain;
mod facts;
mod health;
mod import;
mod power;
mod service;

use std::io::Write;

use anyhow::Result;
use clap::Subcommand;
use lariat_model::{
    HostName,
    api::{Entry, HostView, Rendering},
    bmc_setup::AccountStatus,
    inventory::Kind,
    lifecycle::Build,
    text,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    catalog,
    client::Client,
    one_of,
    output::{Output, ago, fields},
    provision, reports,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List hosts, or those that match: 'state = failed and group = workers'
    List {
        query: Vec<String>,
        /// As CSV, for a spreadsheet or for `host import`
        #[arg(long)]
        csv: bool,
    },
    /// Show a host, and how its latest build stands
    Show { name: HostName },
    /// Say how far a host's boot came, why no further, and what it would boot now
    Explain { name: HostName },
    #[command(flatten)]
    Edit(catalog::Edit),
    /// Add hosts from CSV, .xlsx, Foreman's JSON, dhcpd.conf or dnsmasq.conf: all of them, or none
    Import(import::Flags),
    /// Install the OS on machines. After a failure, this tries again
    Provision(provision::Flags),
    /// End a host's build, rescue or wipe
    Cancel { name: HostName },
    #[command(flatten)]
    Adopt(adopt::Command),
    #[command(flatten)]
    Power(power::Command),
    #[command(flatten)]
    Console(console::Command),
    #[command(flatten)]
    Health(health::Command),
    /// Set a BMC up from inside its machine, or change its password
    #[command(subcommand)]
    Bmc(bmc::Command),
    #[command(flatten)]
    Service(service::Command),
    #[command(flatten)]
    Reports(reports::Command),
    /// Print a host's timeline
    Events { name: HostName },
    /// Print a host's hardware, or with --json all of its facts
    Facts { name: HostName },
    /// Print what a host is given, with secrets masked
    ///
    /// `ipxe` is the script that it would get now, and `install` the one for a build. `ignition`
    /// is the installed system's first-boot config, `config` all that its roles declare, and
    /// `live` the live system's config. `answer` is a custom installer's answer file.
    Render {
        name: HostName,
        #[arg(value_parser = one_of!(Rendering))]
        what: Rendering,
    },
    /// Forget the serial number, UUID and disk of the last install, after a board or disk swap
    Forget { name: HostName },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::List { query, csv: true } => import::export(client, out, &query.join(" ")).await,
        Command::List { query, csv: false } => {
            let hosts = client.list("hosts", &query.join(" "), "").await?;
            out.table(&hosts, ["NAME", "STATE", "POWER", "GROUP", "ADDRESSES", "LAST SEEN"], row)
        }
        Command::Show { name } => {
            let host: Value = client.get(&format!("hosts/{name}")).await?;
            out.data(&host, || Ok(describe(&HostView::deserialize(&host)?)))
        }
        Command::Explain { name } => explain::run(client, out, name).await,
        Command::Edit(command) => catalog::edit(client, out, Kind::Host, command).await,
        Command::Import(flags) => import::run(client, out, flags).await,
        Command::Provision(flags) => provision::run(client, out, flags).await,
        Command::Cancel { name } => {
            let build: Build =
                client.json(client.request(Method::POST, &format!("hosts/{name}/cancel"))).await?;
            out.data(&build, || {
                Ok(format!(
                    "cancelled the {} of {name}: {}",
                    build.grant.noun(),
                    build.after_cancelling()
                ))
            })
        }
        Command::Adopt(command) => adopt::run(client, out, command).await,
        Command::Power(command) => power::run(client, out, command).await,
        Command::Console(command) => console::run(client, out, command).await,
        Command::Health(command) => health::run(client, out, command).await,
        Command::Bmc(command) => bmc::run(client, out, command).await,
        Command::Service(command) => service::run(client, out, command).await,
        Command::Reports(command) => reports::run(client, out, command).await,
        Command::Events { name } => {
            let entries = client.list(&format!("hosts/{name}/events"), "", "").await?;
            out.table(&entries, ["TIME", "BY", "EVENT"], |entry: Entry| {
                [format!("{:.0}", entry.at), entry.actor, entry.message]
            })
        }
        Command::Facts { name } => facts::run(client, out, name).await,
        Command::Render { name, what } => {
            let text = client
                .send(client.request(Method::GET, &format!("hosts/{name}/render/{what}")))
                .await?
                .text()
                .await?;
            match what {
                Rendering::Ipxe | Rendering::Install | Rendering::Answer if out.json => {
                    out.if_json(&text)
                }
                _ => Ok(std::io::stdout().write_all(text.as_bytes())?),
            }
        }
        Command::Forget { name } => {
            client.call(Method::POST, &format!("hosts/{name}/forget")).await?;
            out.done(format!("forgot the serial number, UUID and disk of {name}"))
        }
    }
}

pub(crate) fn state(host: &HostView) -> String {
    match (host.status.state, &host.status.build) {
        (state, Some(build)) if build.is_open() => format!("{state}: {}", build.step.doing()),
        (state, _) if host.status.inactive => format!("{state}, inactive"),
        (state, _) => state.to_string(),
    }
}

fn row(host: HostView) -> [String; 6] {
    let (status, group) = (&host.status, host.declared.group.to_string());
    let leased = status.discovered.as_ref().map(|seen| &seen.address);
    let addresses = text::list(status.addresses.values().chain(leased));
    [
        host.name.to_string(),
        state(&host),
        status.power.to_string(),
        group,
        addresses,
        ago(status.last_seen),
    ]
}

fn describe(host: &HostView) -> String {
    let (declared, status) = (&host.declared, &host.status);
    let addresses =
        status.addresses.iter().map(|(subnet, address)| format!("{address} ({subnet})"));
    let failure = status.build.as_ref().and_then(|build| build.failure.as_ref());
    let seen = status.lifecycle_stage.map_or(String::new(), |stage| format!(", in {stage}"));
    fields(&[
        ("host", Some(status.fqdn.clone())),
        ("state", Some(state(host))),
        ("warning", status.warning.clone()),
        ("note", status.discovered.as_ref().and_then(|seen| seen.note.clone())),
        ("in use", status.discovered.as_ref().map(|seen| seen.disks_in_use.join("\n"))),
        ("failure", failure.map(provision::describe_failure)),
        ("protected", declared.protected.then(|| "yes".into())),
        ("group", Some(declared.group.to_string())),
        ("image", status.effective.image.as_ref().map(ToString::to_string)),
        ("built from", status.built_from.as_ref().map(ToString::to_string)),
        ("roles", Some(text::list(&status.effective.roles))),
        ("config", status.discovered.is_none().then(|| reports::standing(&status.config))),
        ("arch", status.architecture().map(|architecture| architecture.to_string())),
        ("macs", Some(text::list(&declared.macs))),
        ("addresses", Some(addresses.collect::<Vec<_>>().join("\n"))),
        ("bmc", status.bmc_url.map(|url| url.to_string())),
        ("bmc login", status.bmc_account.as_ref().and_then(AccountStatus::login)),
        ("bmc set-up", status.bmc_account.as_ref().and_then(|it| Some(it.setup?.to_string()))),
        ("power", status.power_seen.map(|at| format!("{}, {}", status.power, ago(Some(at))))),
        ("disk", Some(status.disk_to_write())),
        ("last seen", Some(format!("{}{seen}", ago(status.last_seen)))),
    ])
}
