//! `lariat server`.

use anyhow::Result;
use lariat_model::api::ServerView;
use reqwest::Method;

use crate::{
    client::Client,
    output::{Output, ago, or_dash},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List them, live or not. The one that answered has a star
    List,
    /// Take one that is gone off the list, free its addresses and revoke its admin.token
    Forget {
        /// Its id, or its name if no other has the same
        #[arg(value_parser = id_or_name)]
        server: String,
    },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::List => list(client, out).await,
        Command::Forget { server } => {
            client.call(Method::DELETE, &format!("servers/{server}")).await?;
            out.done(format_args!("forgot server {server}"))
        }
    }
}

/// It becomes part of a URL.
fn id_or_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_plain.then(|| text.into()).ok_or("give an id from `lariat server list`")
}

async fn list(client: &Client, out: Output) -> Result<()> {
    let header = ["ID", "NAME", "STATE", "SEEN", "VERSION", "ADDRESSES", "DHCP ON", "FILES"];
    out.table(&client.list("servers", "", "").await?, header, |server: ServerView| {
        let port = server.https_port;
        let addresses = server.advertised.iter().map(|&it| std::net::SocketAddr::new(it, port));
        [
            server.id,
            if server.this { format!("{} *", server.name) } else { server.name },
            server.state.to_string(),
            ago(Some(server.seen_at)),
            server.version,
            addresses.map(|it| it.to_string()).collect::<Vec<_>>().join(" "),
            or_dash(Some(server.interfaces.join(" ")).filter(|names| !names.is_empty())),
            match server.files_lacking {
                0 => "all".into(),
                count => format!("lacks {count}"),
            },
        ]
    })
}
