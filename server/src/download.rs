//! Downloads that resume, through the proxy variables and with the system's CAs.

use std::{path::PathBuf, time::Duration};

use lariat_model::{Digest, Size, hash::sha256};
use reqwest::{Client, Response, StatusCode, header};
use tokio::{fs::OpenOptions, io::AsyncWriteExt};

use crate::{
    blobs::{self, Blobs, Health},
    error::chain,
};

/// Tries in a row that get no further, after which a download is given up.
const MOST_TRIES: u32 = 4;

pub(crate) struct Downloader {
    client: Client,
    advice: &'static Advice,
}

/// The words of an error that depend on what is fetched.
pub(crate) struct Advice {
    pub(crate) if_refused: &'static str,
    pub(crate) if_unreachable: &'static str,
    /// Where the SHA-256 comes from.
    pub(crate) voucher: &'static str,
}

enum Trouble {
    Passing(String),
    Lasting(String),
}

/// Metadata on a site's own mirror may give its files' places relative to itself.
pub(crate) fn resolve(base: &str, location: &str) -> Result<String, String> {
    let url = url::Url::parse(base).and_then(|base| base.join(location));
    url.map(String::from).map_err(|error| format!("`{location}` is not a URL: {error}"))
}

impl Downloader {
    pub(crate) fn new(advice: &'static Advice) -> Result<Self, String> {
        let builder = || {
            Client::builder()
                .user_agent(concat!("lariat/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(15))
                .read_timeout(Duration::from_secs(60))
        };
        // A minimal system has no CAs, and plain HTTP needs none.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        let client = client.map_err(|error| format!("cannot download: {}", chain(&error)))?;
        Ok(Self { client, advice })
    }

    pub(crate) async fn small(&self, url: &str, limit: usize) -> Result<Vec<u8>, String> {
        let fetch = || async {
            let (mut response, mut body) = (self.get(url, 0).await?, Vec::new());
            while let Some(chunk) = response.chunk().await.map_err(passing)? {
                body.extend_from_slice(&chunk);
                if body.len() > limit {
                    return Err(Trouble::Lasting(format!(
                        "it is larger than {}",
                        Size(limit as u64)
                    )));
                }
            }
            Ok(body)
        };
        with_retries(url, self.advice, fetch, || 0).await
    }

    /// Makes sure that the blob is there. `report` is told the bytes so far, and in all.
    pub(crate) async fn blob(
        &self,
        blobs: &Blobs,
        url: &str,
        digest: Digest,
        report: impl Fn(u64, Option<u64>),
    ) -> Result<(), String> {
        let _turn = blobs.downloading.lock().await;
        if blobs.verify(digest).await.map_err(unwritable)? == Health::Intact {
            return Ok(());
        }
        let path = blobs.download_path(digest);
        let length = || path.metadata().map_or(0, |file| file.len());
        loop {
            let resumed = length() > 0;
            with_retries(url, self.advice, || self.append(url, &path, &report), length).await?;
            match blobs.adopt(&path, digest).await.map_err(unwritable)? {
                actual if actual == digest => return Ok(()),
                // The part from before may be what is damaged. It is gone now, so this ends.
                _ if resumed => {}
                actual => {
                    return Err(format!(
                        "{url} is corrupt: its SHA-256 is {}, and {} says {}; \
                         check the mirror and any proxy, then pull again",
                        actual.hex(),
                        self.advice.voucher,
                        digest.hex()
                    ));
                }
            }
        }
    }

    /// Gives the finished download and its SHA-256. The caller holds [`Blobs::downloading`].
    pub(crate) async fn by_sha512(
        &self,
        blobs: &Blobs,
        url: &str,
        sha512: &[u8; 64],
        report: impl Fn(u64, Option<u64>),
    ) -> Result<(PathBuf, Digest), String> {
        let path = blobs.download_path(sha256(sha512));
        let length = || path.metadata().map_or(0, |file| file.len());
        loop {
            let resumed = length() > 0;
            with_retries(url, self.advice, || self.append(url, &path, &report), length).await?;
            let (digest, actual) = blobs::both_hashes(path.clone()).await.map_err(unwritable)?;
            if actual.as_ref() == sha512 {
                return Ok((path, digest));
            }
            tokio::fs::remove_file(&path).await.map_err(unwritable)?;
            if !resumed {
                return Err(format!(
                    "{url} is corrupt: its SHA-512 is not the one in its .DIGESTS; check the \
                     mirror and any proxy, then pull again"
                ));
            }
        }
    }

    async fn append(
        &self,
        url: &str,
        path: &std::path::Path,
        report: impl Fn(u64, Option<u64>),
    ) -> Result<(), Trouble> {
        let unwritable =
            |error| Trouble::Lasting(format!("cannot write {}: {error}", path.display()));
        let mut file =
            OpenOptions::new().create(true).append(true).open(path).await.map_err(unwritable)?;
        let mut done = file.metadata().await.map_err(unwritable)?.len();
        let mut response = self.get(url, done).await?;
        match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            StatusCode::PARTIAL_CONTENT => {}
            // The server does not do ranges, and is sending it all.
            _ => {
                file.set_len(0).await.map_err(unwritable)?;
                done = 0;
            }
        }
        let total = response.content_length().map(|rest| done.saturating_add(rest));
        while let Some(chunk) = response.chunk().await.map_err(passing)? {
            done += chunk.len() as u64;
            if total.unwrap_or(0).max(done) > blobs::LARGEST {
                return Err(Trouble::Lasting(format!(
                    "it is larger than {}",
                    Size(blobs::LARGEST)
                )));
            }
            file.write_all(&chunk).await.map_err(unwritable)?;
            file.flush().await.map_err(unwritable)?;
            report(done, total);
        }
        Ok(())
    }

    async fn get(&self, url: &str, from: u64) -> Result<Response, Trouble> {
        let mut request = self.client.get(url);
        if from > 0 {
            request = request.header(header::RANGE, format!("bytes={from}-"));
        }
        let response = request.send().await.map_err(passing)?;
        let (status, answer) =
            (response.status(), format!("the server answered {}", response.status()));
        match status.as_u16() {
            200 | 206 => Ok(response),
            416 if from > 0 => Ok(response),
            408 | 429 | 500.. => Err(Trouble::Passing(answer)),
            _ => Err(Trouble::Lasting(format!("{answer}; {}", self.advice.if_refused))),
        }
    }
}

pub(crate) fn unwritable(error: std::io::Error) -> String {
    format!("cannot write to the data folder: {error}")
}

fn passing(error: reqwest::Error) -> Trouble {
    Trouble::Passing(chain(&error.without_url()))
}

async fn with_retries<T, F: Future<Output = Result<T, Trouble>>>(
    url: &str,
    advice: &Advice,
    attempt: impl Fn() -> F,
    progress: impl Fn() -> u64,
) -> Result<T, String> {
    let (mut tries, mut furthest) = (0, progress());
    loop {
        let why = match attempt().await {
            Ok(done) => return Ok(done),
            Err(Trouble::Lasting(why)) => return Err(format!("cannot fetch {url}: {why}")),
            Err(Trouble::Passing(why)) => why,
        };
        tries = if progress() > furthest { 1 } else { tries + 1 };
        furthest = furthest.max(progress());
        if tries == MOST_TRIES {
            return Err(format!(
                "cannot fetch {url}: {why}; set HTTPS_PROXY for the server, or {}",
                advice.if_unreachable
            ));
        }
        tokio::time::sleep(Duration::from_millis(250 << tries)).await;
    }
}
