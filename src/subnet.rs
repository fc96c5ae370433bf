//! `lariat subnet`.

use std::net::IpAddr;

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use lariat_model::{
    Name,
    api::{SubnetStatus, SubnetView},
    inventory::{Dhcp, Kind},
    lease::{LeaseView, OtherServer, UsedAddress},
    text,
};
use reqwest::Method;
use serde_json::Value;

use crate::{
    catalog,
    client::Client,
    output::{Output, or_dash},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Common(catalog::Command),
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

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Common(command) => catalog::run(client, out, Kind::Subnet, command).await,
        Command::Addresses { name } => {
            let used = client.list(&format!("subnets/{name}/addresses"), "", "").await?;
            out.table(&used, ["ADDRESS", "USE", "HOLDER"], |it: UsedAddress| {
                [it.address.to_string(), it.used_as.to_string(), it.holder]
            })
        }
        Command::Release { address } => {
            client.call(Method::DELETE, &format!("reserved-addresses/{address}")).await?;
            out.done(format!("released {address}"))
        }
        Command::Leases { name, search } => {
            let route = name.map_or("leases".into(), |name| format!("subnets/{name}/leases"));
            let header = ["ADDRESS", "MAC", "KIND", "NAME", "ENDS IN", "CLIENT", "PORT"];
            out.table(&client.list(&route, &search, "").await?, header, lease_row)
        }
        Command::DhcpConfig { name, server } => {
            let request =
                client.request(Method::GET, &format!("subnets/{name}/dhcp-config/{server}"));
            let config = client.send(request).await?.text().await?;
            out.data(&serde_json::json!({"config": config}), || Ok(config.clone()))
        }
    }
}

pub(crate) fn table(out: Output, items: &[Value]) -> Result<()> {
    out.table(items, ["NAME", "CIDR", "PURPOSE", "DHCP", "USED", "RESERVED"], subnet_row)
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
