//! The files of an Ignition config.

use anyhow::{Context, Result};
use lariat_model::Digest;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Of a file that is in the config itself.
pub(super) fn text(config: &Value, path: &str) -> Result<String> {
    let source = contents(config, path)?["source"].as_str();
    let data = source.and_then(|source| source.strip_prefix("data:,"));
    let data = data.with_context(|| format!("{path} is not in the Ignition config as text"))?;
    Ok(percent_decode_str(data).decode_utf8()?.into())
}

/// The URL and the hash of one that is not.
pub(super) fn remote<'a>(config: &'a Value, path: &str) -> Result<(&'a str, Digest)> {
    let contents = contents(config, path)?;
    let hash = contents["verification"]["hash"].as_str().and_then(|it| it.strip_prefix("sha256-"));
    let (url, hash) = (contents["source"].as_str().zip(hash))
        .with_context(|| format!("{path} has no URL and hash in the Ignition config"))?;
    let mut digest = Digest([0; 32]);
    hex::decode_to_slice(hash, &mut digest.0)?;
    Ok((url, digest))
}

fn contents<'a>(config: &'a Value, path: &str) -> Result<&'a Value> {
    let mut files = config["storage"]["files"].as_array().into_iter().flatten();
    let file = files.find(|file| file["path"] == path);
    Ok(&file.with_context(|| format!("the Ignition config has no {path}"))?["contents"])
}
