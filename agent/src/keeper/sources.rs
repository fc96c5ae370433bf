//! Files' contents. What a URL or an artifact gives is fetched once and kept, so drift is healed
//! without it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use lariat_model::{
    Digest, hash,
    revision::{Bytes, Node, Remote, Revision, Source},
};
use reqwest::{Certificate, NoProxy, Proxy};
use ring::digest::{SHA256, SHA512};
use tempfile::NamedTempFile;

use super::{
    artifacts,
    content::Content,
    ledger::{Shelf, Spoiled},
};
use crate::{
    client::{Client, NotYet},
    state::State,
};

/// Before gzip and after.
const LARGEST_DOWNLOAD: u64 = 4 << 30;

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

/// Why a file's contents are not at hand. It names no URL, which may hold a secret.
#[derive(Debug, Clone)]
pub(super) struct Unfetched {
    pub why: String,
    /// The server will send it shortly.
    pub is_waiting: bool,
}

/// What could not be fetched, by its [`name`].
pub(super) struct Fetched(BTreeMap<Digest, Unfetched>);

impl Fetched {
    /// The node as it is to be written. An artifact may hold secrets, so no report shows its text.
    pub(super) fn node(&self, node: &Node) -> Result<Node, &Unfetched> {
        if let Some(unfetched) = node.remotes().find_map(|remote| self.0.get(&name(remote))) {
            return Err(unfetched);
        }
        let secret = node.secret || node.remotes().any(|remote| remote.artifact().is_some());
        Ok(Node { secret, ..node.clone() })
    }
}

/// Fetches what the revision names and the node lacks. A spoiled download is fetched again after
/// an hour, or when an operator asks for a run.
pub(super) async fn fetch_all(
    state: &State,
    client: &Client,
    revision: &Revision,
    spoiled: &mut Vec<Spoiled>,
    asked: i64,
) -> Fetched {
    let age = |it: &Spoiled| Timestamp::now().duration_since(it.at).abs();
    spoiled.retain(|it| it.asked == asked && age(it) < SignedDuration::from_hours(1));

    let (mut failed, mut downloads) = (BTreeMap::new(), BTreeMap::<_, Vec<Remote>>::new());
    let all = revision.parts.iter().flat_map(|part| &part.nodes).flat_map(Node::remotes);
    for (name, remote) in all.map(|remote| (name(remote), remote)).collect::<BTreeMap<_, _>>() {
        if let Some(Spoiled { why, .. }) = spoiled.iter().find(|it| it.name == name) {
            failed.insert(name, Unfetched { why: why.clone(), is_waiting: false });
        } else if !Shelf::Downloads.path(state, name).exists() {
            let download = remote.artifact().map_or(name, |artifact| artifact.digest);
            downloads.entry(download).or_default().push(remote.clone());
        }
    }
    for remotes in downloads.into_values() {
        let results = fetch(state, client, remotes.clone()).await;
        for (place, remote) in remotes.iter().enumerate() {
            let (error, has_arrived) = match &results {
                Ok(Ok(each)) => match each.get(place) {
                    Some(Err(error)) => (error, true),
                    _ => continue,
                },
                Ok(Err(error)) => (error, true),
                Err(error) => (error, false),
            };
            let of = remote.artifact().map(|it| format!("artifact {}: ", it.name));
            let (name, why) = (name(remote), format!("{}{error:#}", of.unwrap_or_default()));
            if has_arrived {
                spoiled.push(Spoiled { name, asked, at: Timestamp::now(), why: why.clone() });
            }
            failed.insert(name, Unfetched { why, is_waiting: error.is::<NotYet>() });
        }
    }
    Fetched(failed)
}

/// One download: a URL, or an artifact for all that is taken from it. The errors are, from the
/// outside in, that it did not arrive, that it is wrong, and that it is of no use to one remote.
async fn fetch(
    state: &State,
    client: &Client,
    remotes: Vec<Remote>,
) -> Result<Result<Vec<Result<()>>>> {
    let first = remotes.first().context("there is nothing to fetch")?.clone();
    let mut folder = Shelf::Downloads.path(state, name(&first));
    folder.pop();
    std::fs::create_dir_all(&folder)?;
    let (mut raw, artifact) = (tempfile::tempfile_in(&folder)?, first.artifact());
    let arrived = match &artifact {
        Some(artifact) => client.artifact(artifact.digest, &mut raw).await,
        None => download(&first, &mut raw).await,
    };
    arrived.map_err(|error| match error.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(other) => other,
    })?;
    let work = move || match artifact {
        Some(artifact) => artifacts::unpack(&mut raw, artifact.digest, &remotes, &folder),
        None => Ok(vec![unpack(raw, &first, &folder)]),
    };
    Ok(tokio::task::spawn_blocking(work).await?)
}

/// As [`keep`], for a file that may be packed with gzip.
pub(super) fn unpack(mut raw: File, remote: &Remote, folder: &Path) -> Result<()> {
    raw.rewind()?;
    let mut kept = NamedTempFile::new_in(folder)?;
    let reader: Box<dyn Read> =
        if remote.gzip { Box::new(flate2::read::MultiGzDecoder::new(raw)) } else { Box::new(raw) };
    let size =
        io::copy(&mut reader.take(LARGEST_DOWNLOAD + 1), &mut kept).context("cannot unpack it")?;
    ensure!(size <= LARGEST_DOWNLOAD, "it unpacks to more than 4 GiB");
    keep(kept, remote, folder)
}

/// Puts it on the shelf `folder`, if it has the hash that the role gives.
pub(super) fn keep(file: NamedTempFile, remote: &Remote, folder: &Path) -> Result<()> {
    if let Some((name, wanted)) = remote.hash.as_deref().and_then(|hash| hash.split_once('-')) {
        let algorithm = if name == "sha256" { &SHA256 } else { &SHA512 };
        let found = hex::encode(hash::by_each([algorithm], file.reopen()?)?[0]);
        ensure!(found == wanted, "it has the hash {name}-{found}, and not the role's");
    }
    file.as_file().sync_all()?;
    Ok(file.persist(folder.join(name(remote).hex())).map(drop)?)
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
