//! Files' contents. What a URL gives is fetched once and kept, so drift is healed without it.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Digest,
    revision::{Bytes, Form, Node, Remote, Source},
};
use reqwest::{Certificate, NoProxy, Proxy};
use ring::digest::{SHA256, SHA512};

use super::{
    content::Content,
    ledger::{Shelf, Spoiled},
};
use crate::{hash, state::State};

/// Before gzip and after.
const LARGEST_DOWNLOAD: u64 = 4 << 30;

pub(super) fn remotes(node: &Node) -> impl Iterator<Item = &Remote> {
    let sources = match &node.form {
        Form::File(sources) | Form::Appended(sources) => &sources[..],
        _ => &[],
    };
    sources.iter().filter_map(|source| match source {
        Source::Remote(remote) => Some(&**remote),
        Source::Inline(_) => None,
    })
}

pub(super) fn name(remote: &Remote) -> Digest {
    hash::of_json(&(&remote.url, remote.gzip, &remote.hash))
}

/// Those that are remote must have been fetched.
pub(super) fn content(state: &State, sources: &[Source]) -> Result<Content> {
    let one = |source: &Source| match source {
        Source::Inline(Bytes(bytes)) => Content::Memory(bytes.clone()),
        Source::Remote(remote) => Content::Disk(Shelf::Downloads.path(state, name(remote))),
    };
    if let [only] = sources {
        return Ok(one(only));
    }
    let pieces = sources.iter().map(|source| one(source).into_bytes());
    Ok(Content::Memory(pieces.collect::<Result<Vec<_>>>()?.concat()))
}

/// A spoiled download is fetched again after an hour, or when an operator asks for a run.
pub(super) fn forgive(spoiled: &mut Vec<Spoiled>, asked: i64) {
    let age = |it: &Spoiled| Timestamp::now().duration_since(it.at).abs();
    spoiled.retain(|it| it.asked == asked && age(it) < SignedDuration::from_hours(1));
}

/// No error names the URL, which may hold a secret.
pub(super) async fn fetch(
    state: &State,
    remote: &Remote,
    spoiled: &mut Vec<Spoiled>,
    asked: i64,
) -> Result<()> {
    let name = name(remote);
    if let Some(Spoiled { why, .. }) = spoiled.iter().find(|it| it.name == name) {
        bail!("{why}");
    }
    let path = Shelf::Downloads.path(state, name);
    let Some(folder) = path.parent().filter(|_| !path.exists()).map(ToOwned::to_owned) else {
        return Ok(());
    };
    std::fs::create_dir_all(&folder)?;
    let mut raw = tempfile::tempfile_in(&folder)?;
    download(remote, &mut raw).await.map_err(|error| match error.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(other) => other,
    })?;

    let remote = remote.clone();
    let unpack = move || {
        raw.rewind()?;
        let mut kept = tempfile::NamedTempFile::new_in(folder)?;
        let reader: Box<dyn Read> = if remote.gzip {
            Box::new(flate2::read::MultiGzDecoder::new(raw))
        } else {
            Box::new(raw)
        };
        let size = io::copy(&mut reader.take(LARGEST_DOWNLOAD + 1), &mut kept)
            .context("cannot unpack it")?;
        ensure!(size <= LARGEST_DOWNLOAD, "it unpacks to more than 4 GiB");
        if let Some((name, wanted)) = remote.hash.as_deref().and_then(|hash| hash.split_once('-')) {
            let algorithm = if name == "sha256" { &SHA256 } else { &SHA512 };
            let found = hex::encode(hash::of_reader(algorithm, kept.reopen()?)?);
            ensure!(found == wanted, "it has the hash {name}-{found}, and not the role's");
        }
        kept.as_file().sync_all()?;
        Ok(kept.persist(path).map(drop)?)
    };
    tokio::task::spawn_blocking(unpack).await?.inspect_err(|error| {
        spoiled.push(Spoiled { name, asked, at: Timestamp::now(), why: format!("{error:#}") });
    })
}

async fn download(remote: &Remote, file: &mut File) -> Result<()> {
    let builder = || {
        let patience = Duration::from_secs(60);
        let builder = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience);
        let builder = builder.timeout(60 * patience);
        let Some(proxy) = &remote.proxy else { return Ok(builder) };
        Proxy::all(proxy)
            .map(|it| builder.proxy(it.no_proxy(NoProxy::from_string(&remote.no_proxy.join(",")))))
    };
    let authorities = remote.authorities.iter().map(|Bytes(pem)| Certificate::from_pem_bundle(pem));
    let authorities = authorities.collect::<Result<Vec<_>, _>>()?.concat();
    // A minimal system has no CAs of its own to load.
    let client = (builder()?.tls_certs_merge(authorities.clone()).build())
        .or_else(|_| builder()?.tls_certs_only(authorities).build())?;
    let request = remote
        .headers
        .iter()
        .fold(client.get(&remote.url), |it, (name, value)| it.header(name, value));
    let (mut reply, mut size) = (request.send().await?.error_for_status()?, 0);
    while let Some(chunk) = reply.chunk().await? {
        size += chunk.len() as u64;
        ensure!(size <= LARGEST_DOWNLOAD, "it is larger than 4 GiB");
        file.write_all(&chunk)?;
    }
    Ok(())
}
