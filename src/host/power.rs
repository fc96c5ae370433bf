//! `lariat host power`.

use anyhow::Result;
use lariat_model::{
    HostName,
    api::{BootDevice, BootRequest, PowerAction, PowerReply, PowerRequest},
};
use reqwest::Method;

use super::one_of;
use crate::{client::Client, output::Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Switch or read the power; `soft` asks the OS to shut down
    Power {
        name: HostName,
        #[arg(value_parser = one_of!(PowerAction))]
        action: PowerAction,
    },
    /// Tell the BMC what to boot from next
    Boot {
        name: HostName,
        #[arg(value_parser = one_of!(BootDevice))]
        device: BootDevice,
        /// For every boot, not only the next
        #[arg(long)]
        persistent: bool,
    },
}

pub(super) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Power { name, action } => {
            let reply: PowerReply =
                client.post(&format!("hosts/{name}/power"), &PowerRequest { action }).await?;
            out.data(&reply, || match action {
                PowerAction::Soft => {
                    Ok(format!("asked {name} to shut down; it is {}", reply.power))
                }
                _ => Ok(format!("{name} is {}", reply.power)),
            })
        }
        Command::Boot { name, device, persistent } => {
            let request = client.request(Method::POST, &format!("hosts/{name}/boot"));
            client.send(request.json(&BootRequest { device, persistent })).await?;
            out.done(format!(
                "{name} will boot from {device} {}",
                if persistent { "always" } else { "once" }
            ))
        }
    }
}
