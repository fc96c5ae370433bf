//! `lariat role login`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{
    HostName, Name,
    api::{LoginReply, LoginRequest},
};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{client::Client, output::Output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    name: Name,
    /// How long it lasts. The role sets the limit
    #[arg(long, default_value_t = 1)]
    hours: u16,
    /// Have it rendered for this host, and not for the role's first
    #[arg(long)]
    host: Option<HostName>,
    /// Write it there, readable by you alone, in place of what is there
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) async fn run(client: &Client, out: Output, arguments: Arguments) -> Result<()> {
    let Arguments { name, hours, host, out: path } = arguments;
    // Before anything is issued that could then not be saved.
    let beside = |path: PathBuf| {
        let folder = std::path::absolute(&path)?.with_file_name("");
        let file = NamedTempFile::new_in(&folder);
        file.map(|file| (file, path))
            .with_context(|| format!("cannot write in {}", folder.display()))
    };
    let file = path.map(beside).transpose()?;

    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let csr = CertificateParams::default().serialize_request(&key)?.pem()?;
    let request = LoginRequest { csr, hours: Some(hours), host };
    let LoginReply { text, expires_at } =
        client.post(&format!("roles/{name}/login"), &request).await?;
    let key = key.serialize_pem();
    let text = text
        .replace(LoginReply::KEY, &key)
        .replace(LoginReply::KEY_BASE64, &BASE64_STANDARD.encode(&key));

    let Some((mut file, path)) = file else {
        return out.data(&json!({"text": text, "expires_at": expires_at}), || Ok(text.clone()));
    };
    let shown = path.display().to_string();
    (file.write_all(text.as_bytes()).and_then(|()| Ok(file.persist(&path)?)))
        .with_context(|| format!("cannot write {shown}"))?;
    out.data(&json!({"file": shown, "expires_at": expires_at}), || {
        Ok(format!("wrote {shown}, which works until {}", expires_at.strftime("%F %R UTC")))
    })
}
