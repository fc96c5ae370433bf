//! `lariat webhook`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::{Args, Subcommand};
use lariat_files::read_secret;
use lariat_model::{
    Name, Secret,
    api::Page,
    text,
    webhook::{self, Delivery, SECRET_PREFIX, Topic, Webhook, WebhookView},
};
use reqwest::{Method, header};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    client::Client,
    output::{Output, ago, fields, or_dash},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add one. Without --secret-file, a secret is made and shown this once
    Add(Settings),
    /// Change one. What is not given stays as it is
    Set(Settings),
    /// List them all
    List,
    /// Show one, and why its deliveries fail
    Show { name: Name },
    /// Delete one, with all that waits to be sent to it
    Delete { name: Name },
    /// Send one a test message. If that is accepted, all that waits is sent at once
    Ping { name: Name },
    /// List one's latest deliveries
    Deliveries {
        name: Name,
        /// Up to 1000
        #[arg(long, default_value_t = 20)]
        limit: u16,
    },
    /// List what --events takes
    Events,
}

#[derive(Args)]
pub(crate) struct Settings {
    name: Name,
    /// Where to send events. Give one that holds a token with --url-file
    #[arg(long, conflicts_with = "url_file")]
    url: Option<String>,
    /// A file with the URL
    #[arg(long, value_name = "FILE")]
    url_file: Option<PathBuf>,
    /// A file with the signing secret: `whsec_` and 24 to 64 bytes in base64
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Kinds of event, or `lifecycle`, `trouble` or `all` [default for a new one: lifecycle]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    events: Option<Vec<Topic>>,
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Add(settings) => add(client, out, settings).await,
        Command::Set(settings) => set(client, out, settings).await,
        Command::List => {
            let header = ["NAME", "TO", "EVENTS", "PENDING", "STANDING"];
            out.table(&client.list("webhooks", "", "").await?, header, row)
        }
        Command::Show { name } => {
            let view: Value = client.get(&format!("webhooks/{name}")).await?;
            out.data(&view, || Ok(describe(WebhookView::deserialize(&view)?)))
        }
        Command::Delete { name } => {
            client.call(Method::DELETE, &format!("webhooks/{name}")).await?;
            out.done(format!("deleted webhook {name}"))
        }
        Command::Ping { name } => {
            let request = client.request(Method::POST, &format!("webhooks/{name}/ping"));
            let delivery: Delivery = client.json(request).await?;
            if out.json || delivery.error.is_none() {
                out.data(&delivery, || {
                    Ok(format!("{name} answered {}", or_dash(delivery.status)))
                })?;
            }
            delivery.error.map_or(Ok(()), |error| bail!("{name}: {error}"))
        }
        Command::Deliveries { name, limit } => {
            let page: Page<Value> =
                client.get(&format!("webhooks/{name}/deliveries?limit={limit}")).await?;
            let header = ["TIME", "EVENT", "HOST", "STATE", "ATTEMPTS", "ID", "ERROR"];
            out.table(&page.items, header, delivery_row)
        }
        Command::Events => {
            let sets = webhook::SETS.iter();
            let names: Vec<_> =
                sets.clone().map(|(name, _)| *name).chain(webhook::kinds()).collect();
            out.data(&names, || {
                let sets = sets.map(|(name, meaning)| format!("{name:<10} {meaning}\n"));
                Ok(sets.chain(webhook::kinds().map(|kind| format!("\n{kind}"))).collect())
            })
        }
    }
}

impl Settings {
    fn read(self) -> Result<(Name, Webhook)> {
        let read = |path: Option<PathBuf>| path.as_deref().map(read_secret).transpose();
        let url = self.url.or(read(self.url_file)?).as_deref().map(Secret::new);
        let secret = read(self.secret_file)?.as_deref().map(Secret::new);
        Ok((self.name, Webhook { url, secret, events: self.events }))
    }
}

async fn add(client: &Client, out: Output, settings: Settings) -> Result<()> {
    let (name, mut webhook) = settings.read()?;
    ensure!(webhook.url.is_some(), "say where to send events, with --url or --url-file");
    // It is made here, so that no reply of the server's ever holds a secret.
    let made = webhook.secret.is_none().then(new_secret).transpose()?;
    webhook.secret = webhook.secret.or(made.as_deref().map(Secret::new));
    let request = client.request(Method::PUT, &format!("webhooks/{name}"));
    let mut view: Value =
        client.json(request.header(header::IF_NONE_MATCH, "*").json(&webhook)).await?;
    if let Some((made, fields)) = made.as_deref().zip(view.as_object_mut()) {
        fields.insert("secret".into(), made.into());
    }
    out.data(&view, || {
        let secret = made
            .map(|made| format!("\nGive the receiver this secret. It is not shown again:\n{made}"));
        Ok(format!("added webhook {name}{}", secret.unwrap_or_default()))
    })
}

fn new_secret() -> Result<String> {
    let mut key = [0; 32];
    SystemRandom::new()
        .fill(&mut key)
        .map_err(|_| anyhow!("the kernel gives no random numbers"))?;
    Ok(format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(key)))
}

async fn set(client: &Client, out: Output, settings: Settings) -> Result<()> {
    let (name, mut webhook) = settings.read()?;
    ensure!(
        webhook.url.is_some() || webhook.secret.is_some() || webhook.events.is_some(),
        "say what to change, with --url, --url-file, --secret-file or --events"
    );
    let route = format!("webhooks/{name}");
    let old = client.send(client.request(Method::GET, &route)).await?;
    let etag =
        old.headers().get(header::ETAG).cloned().unwrap_or(header::HeaderValue::from_static("*"));
    webhook.events = webhook.events.or(old.json::<WebhookView>().await?.declared.events);
    let request = client.request(Method::PUT, &route).header(header::IF_MATCH, etag);
    let view: Value = client.json(request.json(&webhook)).await?;
    out.data(&view, || Ok(format!("saved webhook {name}")))
}

fn row(WebhookView { name, declared, status }: WebhookView) -> [String; 5] {
    let standing = match (status.error, status.last_delivered) {
        (Some(_), _) => "failing".into(),
        (None, None) => "nothing sent yet".into(),
        (None, delivered) => format!("delivered {}", ago(delivered)),
    };
    let events = text::list(declared.events.unwrap_or_default());
    [name.to_string(), status.origin, events, status.pending.to_string(), standing]
}

fn describe(WebhookView { name, declared, status }: WebhookView) -> String {
    fields(&[
        ("webhook", Some(name.to_string())),
        ("to", Some(status.origin)),
        ("events", declared.events.map(text::list)),
        ("pending", Some(status.pending.to_string())),
        ("given up", (status.given_up > 0).then(|| status.given_up.to_string())),
        ("delivered", Some(ago(status.last_delivered))),
        ("error", status.error),
    ])
}

fn delivery_row(delivery: Delivery) -> [String; 7] {
    let Delivery { id, kind, host, created_at, state, attempts, error, .. } = delivery;
    let time = format!("{created_at:.0}");
    [time, kind, or_dash(host), state.to_string(), attempts.to_string(), id, or_dash(error)]
}
