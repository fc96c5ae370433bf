//! Where a file's bytes come from: a data URL, or one to fetch.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{
    Size,
    inventory::{ArtifactSource, LARGEST_ROLE},
    revision::{Bytes, Remote, Source},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::digest;
use serde_json::Value;

use crate::json::{Json, take};

/// Short text is percent-encoded, so that a rendered config can still be read and searched.
pub fn data_url(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if text.len() <= 64 << 10 => percent_encoded(text),
        _ => format!("data:;base64,{}", BASE64_STANDARD.encode(bytes)),
    }
}

pub(crate) fn percent_encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'/')
        .remove(b':')
        .remove(b'=')
        .remove(b'*');
    format!("data:,{}", utf8_percent_encode(text, ESCAPED))
}

/// RFC 2397. None unless the resource has such a source, and it is sound.
pub(crate) fn inline(resource: &Value) -> Option<Vec<u8>> {
    let (kind, data) = resource.text("source").strip_prefix("data:")?.split_once(',')?;
    let bytes: Vec<u8> = percent_decode_str(data).collect();
    if kind.ends_with(";base64") { BASE64_STANDARD.decode(bytes).ok() } else { Some(bytes) }
}

/// Checks the resource. One that holds its bytes is left with nothing but a plain data URL.
pub(crate) fn settle(resource: &mut Value) -> Result<(), String> {
    let has_headers = !resource.list("httpHeaders").is_empty();
    let hash = resource["verification"].given("hash");
    if let Some(artifact) = ArtifactSource::parse(resource.text("source")) {
        artifact?;
        return if has_headers { Err("an artifact takes no headers".into()) } else { Ok(()) };
    }
    match resource.text("source").split_once(':').map(|(scheme, _)| scheme) {
        None if resource.given("source").is_some() => Err("`source` must be a URL".into()),
        None if hash.is_some() || has_headers => Err("`source` is missing".into()),
        None => Ok(()),
        Some("http" | "https") => match url::Url::parse(resource.text("source")) {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("`source` is not a URL: {error}")),
        },
        Some(_) if has_headers => Err("headers are for http and https".into()),
        Some("tftp" | "s3" | "gs" | "arn") => Ok(()),
        Some("data") => {
            let mut bytes = inline(resource).ok_or("`source` is not a sound data URL")?;
            if take(resource, "compression") == "gzip" {
                bytes = gunzip(&bytes)?;
            }
            if hash.is_some_and(|hash| !has_hash(&bytes, &hash)) {
                return Err("the contents do not have that hash".into());
            }
            take(resource, "verification");
            resource["source"] = data_url(&bytes).into();
            Ok(())
        }
        Some(_) => Err("`source` is a data, http, https, tftp, s3, gs or arn URL".into()),
    }
}

pub(crate) fn too_large() -> String {
    format!("a role holds {} at most: fetch large files by `source`", Size(LARGEST_ROLE as u64))
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match flate2::read::MultiGzDecoder::new(packed)
        .take(LARGEST_ROLE as u64 + 1)
        .read_to_end(&mut bytes)
    {
        Ok(..=LARGEST_ROLE) => Ok(bytes),
        Ok(_) => Err(too_large()),
        Err(_) => Err("`compression` says gzip, and the contents are not".into()),
    }
}

fn has_hash(bytes: &[u8], hash: &str) -> bool {
    let algorithm = if hash.starts_with("sha256") { &digest::SHA256 } else { &digest::SHA512 };
    hash.to_lowercase().ends_with(&hex::encode(digest::digest(algorithm, bytes)))
}

/// None where only Ignition can fetch it. `ignition` is that section of the role's config.
pub(crate) fn for_agent(resource: &Value, ignition: &Value) -> Option<Source> {
    let url = resource.text("source");
    let proxy = match url.split_once(':')?.0 {
        "data" => return inline(resource).map(Bytes).map(Source::Inline),
        "http" => ignition["proxy"].given("httpProxy"),
        "https" => ignition["proxy"].given("httpsProxy"),
        _ => return None,
    };
    let (gzip, hash) =
        (resource.text("compression") == "gzip", resource["verification"].given("hash"));
    let hash = hash.map(|hash| hash.to_lowercase());
    let plain = Remote { url: url.into(), gzip, hash, ..Remote::default() };
    if plain.artifact().is_some() {
        return Some(Source::Remote(Box::new(plain)));
    }
    let header = |header: &Value| Some((header.given("name")?, header.given("value")?));
    let authorities = ignition.list("security/tls/certificateAuthorities").iter();
    Some(Source::Remote(Box::new(Remote {
        headers: resource.list("httpHeaders").iter().filter_map(header).collect(),
        authorities: authorities.filter_map(inline).map(Bytes).collect(),
        proxy,
        no_proxy: ignition.texts("proxy/noProxy").map(String::from).collect(),
        ..plain
    })))
}
