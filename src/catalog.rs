//! `lariat subnet` and `lariat group`, and the commands that all kinds share.

use std::net::IpAddr;

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use lariat_model::{
    Name,
    api::{GroupView, SubnetStatus, SubnetView},
    inventory::{Dhcp, Kind},
    lease::{LeaseView, OtherServer, UsedAddress},
    text,
};
use reqwest::Method;
use serde_json::Value;

use crate::{
    artifact,
    client::Client,
    image,
    output::{Output, or_dash},
    roles, set,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List them all
    List,
    /// Show one
    Show { name: Name },
    #[command(flatten)]
    Edit(Edit),
}

/// For every kind, hosts too.
#[derive(Subcommand)]
pub(crate) enum Edit {
    /// Add one, or change some of its keys
    Set {
        name: Name,
        /// The inventory's keys with YAML values: disk.serial=S3Z9 'subnets=[a, b]'. KEY= removes one
        #[arg(value_name = "KEY=VALUE")]
        keys: Vec<String>,
    },
    /// Take one out of the inventory. No machine is touched
    Delete { name: Name },
}

#[derive(Subcommand)]
pub(crate) enum SubnetCommand {
    #[command(flatten)]
    Common(Command),
    /// List the addresses that are allocated, leased or reserved, and who has each
    Addresses { name: Name },
    /// Free an address that is reserved for a machine which no longer uses it
    Release { address: IpAddr },
    /// List the DHCP leases that have not ended
    Leases {
        /// Only this subnet's
        name: Option<Name>,
        /// Only those with this in their address, MAC, host or notes
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        search: String,
    },
    /// Print the settings that make another DHCP server boot machines from Lariat
    DhcpConfig {
        name: Name,
        /// dnsmasq or kea
        server: OtherServer,
    },
}

pub(crate) async fn subnet(client: &Client, out: Output, command: SubnetCommand) -> Result<()> {
    match command {
        SubnetCommand::Common(command) => run(client, out, Kind::Subnet, command).await,
        SubnetCommand::Addresses { name } => {
            let used = client.list(&format!("subnets/{name}/addresses"), "", "").await?;
            out.table(&used, ["ADDRESS", "USE", "HOLDER"], |it: UsedAddress| {
                [it.address.to_string(), it.used_as.to_string(), it.holder]
            })
        }
        SubnetCommand::Release { address } => {
            client.call(Method::DELETE, &format!("reserved-addresses/{address}")).await?;
            out.done(format!("released {address}"))
        }
        SubnetCommand::Leases { name, search } => {
            let route = name.map_or("leases".into(), |name| format!("subnets/{name}/leases"));
            let header = ["ADDRESS", "MAC", "KIND", "NAME", "ENDS IN", "CLIENT", "PORT"];
            out.table(&client.list(&route, &search, "").await?, header, lease_row)
        }
        SubnetCommand::DhcpConfig { name, server } => {
            let request =
                client.request(Method::GET, &format!("subnets/{name}/dhcp-config/{server}"));
            let config = client.send(request).await?.text().await?;
            out.data(&serde_json::json!({"config": config}), || Ok(config.clone()))
        }
    }
}

pub(crate) async fn run(client: &Client, out: Output, kind: Kind, command: Command) -> Result<()> {
    match command {
        Command::List => list(out, kind, &client.list(&format!("{kind}s"), "", "").await?),
        Command::Show { name } => {
            let view: Value = client.get(&format!("{kind}s/{name}")).await?;
            out.data(&view, || Ok(serde_saphyr::to_string(&view)?))
        }
        Command::Edit(command) => edit(client, out, kind, command).await,
    }
}

pub(crate) async fn edit(client: &Client, out: Output, kind: Kind, command: Edit) -> Result<()> {
    match command {
        Edit::Set { name, keys } => set::run(client, out, kind, &name, &keys).await,
        Edit::Delete { name } => {
            client.call(Method::DELETE, &format!("{kind}s/{name}")).await?;
            out.done(format!("deleted {kind} {name}"))
        }
    }
}

fn list(out: Output, kind: Kind, items: &[Value]) -> Result<()> {
    match kind {
        Kind::Subnet => {
            out.table(items, ["NAME", "CIDR", "PURPOSE", "DHCP", "USED", "RESERVED"], subnet_row)
        }
        Kind::Image => image::table(out, items),
        Kind::Artifact => artifact::table(out, items),
        Kind::Role => roles::role_table(out, items),
        Kind::Secret => roles::secret_table(out, items),
        _ => out.table(items, ["NAME", "IMAGE", "SUBNETS", "HOSTS"], |group: GroupView| {
            let (image, subnets) = (group.declared.image, group.declared.subnets.map(text::list));
            [
                group.name.to_string(),
                or_dash(image),
                or_dash(subnets),
                group.status.hosts.to_string(),
            ]
        }),
    }
}

pub(crate) fn addresses_used(status: &SubnetStatus) -> String {
    match status.capacity {
        capacity @ ..1_000_000_000 => format!("{} of {capacity}", status.used),
        _ => status.used.to_string(),
    }
}

fn subnet_row(SubnetView { name, declared, status }: SubnetView) -> [String; 6] {
    let used = addresses_used(&status);
    let reserved =
        text::list(status.reserved.iter().map(|(address, host)| format!("{address} ({host})")));
    let dhcp = declared.dhcp.unwrap_or(Dhcp::Off).to_string();
    [
        name.to_string(),
        declared.cidr.to_string(),
        declared.purpose.to_string(),
        dhcp,
        used,
        reserved,
    ]
}

fn lease_row(LeaseView { lease, host, .. }: LeaseView) -> [String; 7] {
    [
        lease.address.to_string(),
        lease.mac.to_string(),
        lease.kind.to_string(),
        or_dash(host.map(|host| host.to_string()).or(lease.client.client_name.clone())),
        text::span(lease.expires_at.duration_since(Timestamp::now())),
        or_dash(lease.client.vendor_class.as_ref()),
        or_dash(lease.client.port()),
    ]
}
