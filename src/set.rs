//! `lariat KIND set NAME KEY=VALUE…`: adds one thing, or changes some of its keys.

use std::{collections::BTreeMap, fmt::Write, path::PathBuf};

use anyhow::{Context, Result, bail};
use lariat_files::{Reach, Resolver, parse};
use lariat_model::{
    Name, Secret, api,
    inventory::{Artifact, Group, Host, Image, Kind, Role, RoleSecret, Subnet},
};
use reqwest::{Method, StatusCode, header};
use serde_json::{Map, Value, json};

use crate::{apply, client::Client, output::Output};

pub(crate) async fn run(
    client: &Client,
    out: Output,
    kind: Kind,
    name: &Name,
    keys: &[String],
) -> Result<()> {
    let route = format!("{kind}s/{name}");
    // Either way, the write fails if someone else's comes between.
    let (precondition, mut current) = match client.find(client.request(Method::GET, &route)).await?
    {
        Some(found) => {
            let etag =
                found.headers().get(header::ETAG).context("the server gave no ETag")?.clone();
            ((header::IF_MATCH, etag), found.json().await?)
        }
        None => ((header::IF_NONE_MATCH, header::HeaderValue::from_static("*")), Map::new()),
    };
    api::keep_declared(kind, &mut current);
    let is_typed =
        |names: &[&str]| keys.iter().any(|key| names.iter().any(|it| key.starts_with(it)));
    // The server gives these back under other keys, which the new values replace.
    for (typed, stored) in [("answer_file=", "answer"), ("initrd=", "initramfs")] {
        if kind == Kind::Image && is_typed(&[typed]) {
            current.remove(stored);
        }
    }
    match kind {
        Kind::Secret => current.clear(),
        Kind::Artifact if is_typed(&["url=", "file="]) => {
            current.retain(|key, _| !["url", "file"].contains(&key.as_str()));
        }
        Kind::Role if is_typed(&["butane=", "ignition="]) => {
            current
                .retain(|key, _| !["butane", "ignition", "text", "files"].contains(&key.as_str()));
        }
        _ => {}
    }
    let yaml = with_keys(current, keys)?;

    let here = Resolver { reach: &Reach::Anywhere, folder_of: &|_| PathBuf::new() };
    let body = match kind {
        Kind::Subnet => json!(parse::<Subnet>(&yaml)?),
        Kind::Group => json!(parse::<Group>(&yaml)?),
        Kind::Role => {
            let mut role: Role = parse(&yaml)?;
            here.role(&mut role)?;
            json!(role)
        }
        Kind::Secret => {
            let mut secret: RoleSecret = parse(&yaml)?;
            if matches!(secret, RoleSecret::Given { value: Secret::Plain(_) }) {
                bail!("others can read a command line: give env=NAME, file=PATH or generate=true");
            }
            here.secret(&mut secret)?;
            json!(secret)
        }
        Kind::Image => {
            let mut image: Image = parse(&yaml)?;
            apply::upload(client, &here.image(&mut image)?).await?;
            json!(image)
        }
        Kind::Artifact => {
            let mut artifact: Artifact = parse(&yaml)?;
            apply::upload(client, here.artifact(&mut artifact)?.as_slice()).await?;
            json!(artifact)
        }
        Kind::Host => {
            let mut host: Host = parse(&yaml)?;
            if host.bmc.as_ref().is_some_and(|bmc| matches!(bmc.password, Some(Secret::Plain(_)))) {
                bail!(
                    "others can read a command line: give 'bmc.password={{env: NAME}}' or '{{file: PATH}}'"
                );
            }
            here.host(&mut host)?;
            json!(host)
        }
    };
    let response = client
        .send(
            client.request(Method::PUT, &route).header(precondition.0, precondition.1).json(&body),
        )
        .await?;
    let did = if response.status() == StatusCode::CREATED { "added" } else { "changed" };
    out.data(&response.json::<Value>().await?, || Ok(format!("{did} {kind} {name}")))
}

/// Values stay as they were typed until the whole is parsed, when their types are known: only
/// then is `0123` a serial number and not 123.
enum Node {
    Map(BTreeMap<String, Node>),
    Yaml(String),
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(map) => {
                Self::Map(map.into_iter().map(|(key, value)| (key, value.into())).collect())
            }
            other => Self::Yaml(other.to_string()),
        }
    }
}

impl Node {
    /// An empty value removes the key.
    fn set(&mut self, path: &str, value: &str) {
        let Self::Map(map) = self else {
            *self = Self::Map(BTreeMap::new());
            return self.set(path, value);
        };
        match (path.split_once('.'), value) {
            (Some((key, _)), "") if !map.contains_key(key) => {}
            (Some((key, rest)), _) => {
                map.entry(key.into()).or_insert(Self::Map(BTreeMap::new())).set(rest, value)
            }
            (None, "") => _ = map.remove(path),
            (None, _) => _ = map.insert(path.into(), Self::Yaml(value.into())),
        }
    }

    fn write(&self, indent: usize, yaml: &mut String) -> std::fmt::Result {
        match self {
            Self::Yaml(text) => write!(yaml, " {text}"),
            Self::Map(map) if map.is_empty() => write!(yaml, " {{}}"),
            Self::Map(map) => map.iter().try_for_each(|(key, node)| {
                write!(yaml, "\n{:indent$}{}:", "", json!(key))?;
                node.write(indent + 2, yaml)
            }),
        }
    }
}

fn with_keys(current: Map<String, Value>, keys: &[String]) -> Result<String> {
    let mut document = Node::from(Value::Object(current));
    for key in keys {
        let pair = key
            .split_once('=')
            .filter(|(path, _)| !key.contains('\n') && path.split('.').count() <= 16);
        let (path, value) =
            pair.context("write each key as KEY=VALUE on one line, as in disk.serial=S3Z9NB0K")?;
        document.set(path, value);
    }
    let mut yaml = String::new();
    document.write(0, &mut yaml)?;
    Ok(yaml)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_set_and_removed_and_the_rest_is_kept() {
        let Value::Object(current) =
            json!({"group": "a", "macs": ["02:00:00:00:00:01"], "protected": true})
        else {
            panic!()
        };
        let keys = ["disk.serial=0123", "console=ttyS1,115200n8", "protected=", "bmc.url="]
            .map(String::from);
        assert_eq!(
            json!(parse::<Host>(&with_keys(current, &keys).unwrap()).unwrap()),
            json!({"group": "a", "macs": ["02:00:00:00:00:01"], "disk": {"serial": "0123"}, "console": "ttyS1,115200n8"})
        );
    }
}
