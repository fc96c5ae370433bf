//! How the agent installs itself: CoreOS's root file system cannot be edited offline, so the
//! executable and its credential travel in the Ignition config of the first boot.

use std::io::Write;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use lariat_model::agent::files;
use ring::digest::{SHA512, digest};
use serde_json::{Value, json};

use crate::family::Family;

pub(super) fn compose(
    mut config: Value,
    family: Family,
    executable: &[u8],
    key: &str,
    certificate: &str,
) -> Result<Vec<u8>> {
    // The installer takes any JSON, and the mistake would show only when the old system is gone.
    config.pointer("/ignition/version").context("the server sent no Ignition config")?;
    let own = [
        file(family.executable(), 0o755, compressed(executable)?),
        file(files::KEY, 0o600, json!({"source": data_url(key.as_bytes())})),
        file(files::CERTIFICATE, 0o644, json!({"source": data_url(certificate.as_bytes())})),
    ];
    let storage = member(&mut config, "storage", json!({}))?;
    // Ignition refuses a config that names one path twice, in whichever of these lists.
    for kind in ["files", "links", "directories"] {
        if let Some(entries) = storage.get_mut(kind).and_then(Value::as_array_mut) {
            entries.retain(|entry| own.iter().all(|file| file["path"] != entry["path"]));
        }
    }
    let listed = member(storage, "files", json!([]))?;
    listed.as_array_mut().context("its `storage.files` is not a list")?.extend(own);
    Ok(serde_json::to_vec(&config)?)
}

fn member<'a>(object: &'a mut Value, key: &str, empty: Value) -> Result<&'a mut Value> {
    let object = object.as_object_mut().with_context(|| format!("it has no place for `{key}`"))?;
    let member = object.entry(key).or_insert(Value::Null);
    if member.is_null() {
        *member = empty;
    }
    Ok(member)
}

fn file(path: &str, mode: u32, contents: Value) -> Value {
    json!({"path": path, "mode": mode, "overwrite": true, "contents": contents})
}

/// The hash is of the decompressed bytes. SHA-512 is the one that every spec version takes.
fn compressed(bytes: &[u8]) -> Result<Value> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(bytes)?;
    Ok(json!({
        "source": data_url(&gzip.finish()?),
        "compression": "gzip",
        "verification": {"hash": format!("sha512-{}", hex::encode(digest(&SHA512, bytes)))},
    }))
}

fn data_url(bytes: &[u8]) -> String {
    format!("data:;base64,{}", BASE64_STANDARD.encode(bytes))
}
