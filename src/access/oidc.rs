//! `lariat oidc`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use lariat_files::read_secret;
use lariat_model::{
    Secret,
    access::{Access, Oidc, OidcRule},
    text,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, confirm, fields},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the provider, and who gets what access
    Show,
    /// Set the provider, or change some of its settings. What is not given stays as it is
    Set(Settings),
    /// Stop sign-in by the provider, and delete its users with their tokens
    Stop {
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct Settings {
    /// The provider. Another in its place deletes the users of the old one
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// What the provider calls Lariat
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// A file with the client's secret
    #[arg(long, value_name = "FILE")]
    client_secret_file: Option<PathBuf>,
    /// Where browsers reach Lariat
    #[arg(long)]
    url: Option<String>,
    /// Who gets what access; `*` is everyone. The first that fits counts. They replace all the old
    #[arg(long = "rule", value_name = "TEAM=LEVEL[:GROUP,...]", value_parser = rule)]
    rules: Option<Vec<OidcRule>>,
    /// Beside `openid` [default: profile,email]
    #[arg(long, value_name = "SCOPE,...", value_delimiter = ',')]
    scopes: Option<Vec<String>>,
    /// The claim with a user's name [default: preferred_username, or else email]
    #[arg(long, value_name = "CLAIM")]
    name_claim: Option<String>,
    /// The claim with a user's teams [default: groups]
    #[arg(long, value_name = "CLAIM")]
    teams_claim: Option<String>,
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    let shown: Value = match command {
        Command::Show => client.get("oidc").await?,
        Command::Set(settings) => {
            let old = match client.find(client.request(Method::GET, "oidc")).await? {
                Some(found) => Some(found.json().await?),
                None => None,
            };
            client.json(client.request(Method::PUT, "oidc").json(&settings.over(old)?)).await?
        }
        Command::Stop { yes } => {
            if !yes {
                let Oidc { issuer, .. } = client.get("oidc").await?;
                confirm(&format!("This deletes every user of {issuer}, and their tokens.\n"))?;
            }
            client.call(Method::DELETE, "oidc").await?;
            return out.done("stopped sign-in by OpenID Connect");
        }
    };
    out.data(&shown, || Ok(describe(Oidc::deserialize(&shown)?)))
}

impl Settings {
    fn over(self, old: Option<Oidc>) -> Result<Oidc> {
        fn needed<T: Clone>(flag: &str, given: Option<T>, old: Option<&T>) -> Result<T> {
            given
                .or(old.cloned())
                .with_context(|| format!("no provider is set yet, so give --{flag}"))
        }
        let old = old.as_ref();
        let secret = self.client_secret_file.as_deref().map(read_secret).transpose()?;
        Ok(Oidc {
            issuer: needed("issuer", self.issuer, old.map(|it| &it.issuer))?,
            client_id: needed("client-id", self.client_id, old.map(|it| &it.client_id))?,
            client_secret: secret.as_deref().map(Secret::new),
            url: needed("url", self.url, old.map(|it| &it.url))?,
            scopes: self.scopes.or(old.and_then(|it| it.scopes.clone())),
            name_claim: self.name_claim.or(old.and_then(|it| it.name_claim.clone())),
            teams_claim: self.teams_claim.or(old.and_then(|it| it.teams_claim.clone())),
            rules: needed("rule", self.rules, old.map(|it| &it.rules))?,
        })
    }
}

fn rule(text: &str) -> Result<OidcRule> {
    // A team may be an LDAP name, which has `=` in it.
    let (team, access) = text.rsplit_once('=').unwrap_or_default();
    ensure!(!team.is_empty(), "write it as infra=admin, or as dba=operator:db,cache");
    let (level, groups) = match access.split_once(':') {
        Some((level, groups)) => {
            (level, Some(groups.split(',').map(|it| it.trim().parse()).collect::<Result<_, _>>()?))
        }
        None => (access, None),
    };
    Ok(OidcRule { team: team.into(), level: level.parse()?, groups })
}

fn describe(oidc: Oidc) -> String {
    let redirect = oidc.redirect_uri();
    let rules = (oidc.rules.into_iter())
        .map(|OidcRule { team, level, groups }| format!("{team}: {}", Access { level, groups }));
    fields(&[
        ("issuer", Some(oidc.issuer)),
        ("client id", Some(oidc.client_id)),
        ("secret", Some(oidc.client_secret.map_or("none", |_| Secret::MASK).into())),
        ("redirect", Some(redirect)),
        ("scopes", oidc.scopes.map(text::list)),
        ("name claim", oidc.name_claim),
        ("teams claim", oidc.teams_claim),
        ("rules", Some(rules.collect::<Vec<_>>().join("\n"))),
    ])
}
