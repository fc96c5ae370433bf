//! Reads an inventory, and resolves what only this machine can: its paths and its secrets.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lariat_model::{
    Digest, Secret, Size,
    inventory::{Host, Image, LARGEST_ANSWER, LARGEST_SECRET, RoleSecret},
};
use reqwest::Method;
use ring::digest;
use serde::de::DeserializeOwned;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::client::Client;

const LARGEST_FILE: u64 = 32 << 20;

/// UTF-8, or UTF-16 with a byte order mark. The error has the line and column.
pub(crate) fn parse<T: DeserializeOwned>(file: impl Read) -> Result<T> {
    let mut bytes = Vec::new();
    if file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        bail!("an inventory may have {} at most: split it", Size(LARGEST_FILE));
    }
    let yaml = decode(&bytes)?;
    if yaml.trim().is_empty() {
        bail!("it is empty: an inventory begins with `version: 1`");
    }
    let options = serde_saphyr::options! {
        // `no` is Norway.
        strict_booleans: true,
        // `0644` keeps its zero.
        leading_zero_numbers_as_strings: true,
        // A snippet could show a password on a line nearby.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: 4_000_000,
            max_nodes: 2_000_000,
            max_depth: 32,
            // Every host may share one anchor.
            max_merge_keys: 50_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    let parsed = serde_saphyr::from_str_with_options(&yaml, options).map_err(|error| {
        anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
    })?;
    refuse_lossy_numbers(&yaml).map(|()| parsed)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().split('\n').count();
        bail!("line {line} is not UTF-8 text: save the file as UTF-8");
    }
    Ok(text)
}

/// To YAML `1.30` is the number 1.3, which is seldom what a version's author meant.
fn refuse_lossy_numbers(yaml: &str) -> Result<()> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    for (event, span) in Parser::new_from_str(yaml).map_while(Result::ok) {
        if let Event::Scalar { value: text, style: ScalarStyle::Plain { .. }, .. } = event
            && let Some((whole, fraction)) = text.split_once('.')
            && is_digits(whole)
            && is_digits(fraction)
            && fraction.len() > 1
            && fraction.ends_with('0')
        {
            let (line, column) = (span.start.line(), span.start.col() + 1);
            bail!(
                "a number that ends in 0 after its point would lose that digit: quote it at line {line}, column {column}"
            );
        }
    }
    Ok(())
}

pub(crate) fn read_secret(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        if File::open(path)?.take(LARGEST_SECRET as u64 + 1).read_to_end(&mut bytes)?
            > LARGEST_SECRET
        {
            bail!("a secret may have 64 KiB at most");
        }
        // An editor adds these, and they are no part of the password.
        Ok(decode(&bytes)?.trim_end_matches(['\r', '\n']).into())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn resolve_secrets(host: &mut Host, base: &Path) -> Result<()> {
    let password = host.bmc.as_mut().and_then(|bmc| bmc.password.as_mut());
    password.map_or(Ok(()), |it| resolve(it, base)).context("`bmc.password`")
}

pub(crate) fn resolve_role_secret(secret: &mut RoleSecret, base: &Path) -> Result<()> {
    match secret {
        RoleSecret::Given { value } => resolve(value, base),
        RoleSecret::Generated { .. } => Ok(()),
    }
}

/// Puts the secret itself in place of `{env: …}` or `{file: …}`.
fn resolve(secret: &mut Secret, base: &Path) -> Result<()> {
    let text = match &secret {
        Secret::Env(name) => {
            std::env::var(name).map_err(|_| anyhow!("the variable {name} is not set"))?
        }
        Secret::File(path) => read_secret(&base.join(path))?,
        Secret::Plain(_) | Secret::Masked => return Ok(()),
    };
    if text.is_empty() {
        bail!("its variable or file is empty");
    }
    *secret = Secret::Plain(text.into());
    Ok(())
}

/// Uploads the image's files, unless the server has them, and puts their digests in place of
/// their paths. The answer file's text goes with the image.
pub(crate) async fn upload_files(client: &Client, image: &mut Image, base: &Path) -> Result<()> {
    if let Some(path) = image.answer_file.take().map(|file| base.join(file)) {
        let text = read_answer(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if image.answer.replace(text).is_some() {
            bail!("give `answer_file` or `answer`, not both");
        }
    }
    for file in [&mut image.kernel, &mut image.initramfs, &mut image.rootfs].into_iter().flatten() {
        if file.starts_with("sha256:") {
            continue;
        }
        let path = base.join(&file);
        let digest = hash(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let route = format!("blobs/{digest}");
        if client.find(client.request(Method::HEAD, &route)).await?.is_none() {
            let spinner = ProgressBar::new_spinner().with_message(format!("uploading {file}"));
            spinner.enable_steady_tick(std::time::Duration::from_millis(100));
            let body = tokio::fs::File::open(&path).await?;
            client.send(client.request(Method::PUT, &route).body(body)).await?;
            spinner.finish_and_clear();
        }
        *file = digest.to_string();
    }
    Ok(())
}

fn read_answer(path: &Path) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), LARGEST_ANSWER as u64);
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? > LARGEST_ANSWER {
        bail!("an answer file may have {limit} bytes at most: have it fetch the rest from /files");
    }
    match decode(&bytes)? {
        text if text.trim().is_empty() => bail!("it is empty"),
        text => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

fn hash(path: &Path) -> Result<Digest> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() == 0 {
        bail!("it is empty, or is not a file");
    }
    let bar = ProgressBar::new(metadata.len()).with_message(path.display().to_string());
    let bar = bar.with_style(ProgressStyle::with_template("reading {msg} {percent}%")?);
    let (mut file, mut context) =
        (bar.wrap_read(File::open(path)?), digest::Context::new(&digest::SHA256));
    let mut buffer = vec![0; 256 << 10];
    while let length @ 1.. = file.read(&mut buffer)? {
        context.update(&buffer[..length]);
    }
    bar.finish_and_clear();
    Ok(Digest(context.finish().as_ref().try_into()?))
}
