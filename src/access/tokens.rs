//! `lariat token`.

use anyhow::{Context, Result};
use clap::Subcommand;
use jiff::Timestamp;
use lariat_model::{
    Name,
    access::{Level, Me, NewToken, TokenRequest, TokenView},
    text,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    one_of,
    output::{Output, ago, printable},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make one, and print it this once
    Create {
        name: Name,
        /// How long it lasts, up to 3650 [default: 90]
        #[arg(long)]
        days: Option<u16>,
        /// What it may do [default: as you]
        #[arg(long, value_parser = one_of!(Level))]
        level: Option<Level>,
        /// Only for the hosts of these groups [default: as you]
        #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
        groups: Option<Vec<Name>>,
    },
    /// List yours, or as an admin of the site everyone's
    List,
    /// End one, with the sessions and the tokens that came from it
    Revoke {
        /// OWNER/NAME, or the NAME of one of yours
        name: String,
    },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Create { name, days, level, groups } => {
            let request =
                TokenRequest { name, days, level, groups: groups.map(FromIterator::from_iter) };
            let made: Value = client.post("tokens", &request).await?;
            out.data(&made, || {
                let NewToken { view: TokenView { name, access, expires_at, .. }, token } =
                    NewToken::deserialize(&made)?;
                // Standard output has the token alone, for `LARIAT_TOKEN=$(…)`.
                let note = format!("made token {name}, {access} until {expires_at:.0}");
                eprintln!("{}. It is not shown again", printable(&note));
                Ok(token)
            })
        }
        Command::List => {
            let header = ["NAME", "ACCESS", "ENDS IN", "USED"];
            out.table(&client.list("tokens", "", "").await?, header, row)
        }
        Command::Revoke { name } => revoke(client, out, name).await,
    }
}

async fn revoke(client: &Client, out: Output, mut name: String) -> Result<()> {
    if !name.contains('/') {
        let me: Me = client.get("me").await?;
        name = format!("{}/{name}", me.name.split('/').next().unwrap_or_default());
    }
    let tokens: Vec<TokenView> = client.list("tokens", "", "").await?;
    let token = tokens.iter().find(|token| token.name == name).with_context(|| {
        format!(
            "you have no token named {}: `lariat token list` shows them",
            text::line(&name, 200)
        )
    })?;
    client.call(Method::DELETE, &format!("tokens/{}", token.id)).await?;
    out.done(format!("revoked token {name}"))
}

fn row(TokenView { name, access, expires_at, used_at, .. }: TokenView) -> [String; 4] {
    let left = expires_at.duration_since(Timestamp::now());
    let left = if left.is_positive() { text::span(left) } else { "expired".into() };
    [name, access.to_string(), left, ago(used_at)]
}
