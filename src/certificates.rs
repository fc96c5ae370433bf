//! `lariat client`: certificates for Puppet's and Ansible's scripts.

use std::{
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use lariat_model::{
    Name,
    api::{ClientRequest, ClientView},
    revision::Signed,
};
use rcgen::{CertificateParams, KeyPair};
use reqwest::Method;
use serde_json::json;

use crate::{
    client::Client,
    output::{Output, ago},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a key here, and have it certified for facts, reports and the node classifier
    Issue {
        name: Name,
        /// Where to write NAME.key, NAME.pem and NAME-ca.pem
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// List them all
    List,
    /// Refuse one's certificate from now on
    Revoke { name: Name },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Issue { name, out: folder } => issue(client, out, &name, &folder).await,
        Command::List => {
            let row = |it: ClientView| {
                [
                    it.name.to_string(),
                    ago(Some(it.issued_at)),
                    it.expires_at.strftime("%F").to_string(),
                ]
            };
            out.table(&client.list("clients", "", "").await?, ["NAME", "ISSUED", "EXPIRES"], row)
        }
        Command::Revoke { name } => {
            client.call(Method::DELETE, &format!("clients/{name}")).await?;
            out.done(format!("revoked client {name}"))
        }
    }
}

async fn issue(client: &Client, out: Output, name: &Name, folder: &Path) -> Result<()> {
    let paths = [".key", ".pem", "-ca.pem"].map(|end| folder.join(format!("{name}{end}")));
    for path in &paths {
        ensure!(!path.exists(), "{} exists: move it away, or give another --out", path.display());
    }
    // Before anything is issued that could then not be saved.
    (std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)))
        .with_context(|| format!("cannot write in {}", folder.display()))?;

    let key = new_key()?;
    let csr = CertificateParams::default().serialize_request(&key)?.pem()?;
    let Signed { certificate, ca_certificate } =
        client.post(&format!("clients/{name}"), &ClientRequest { csr }).await?;
    for (path, (text, mode)) in paths.iter().zip([
        (key.serialize_pem(), 0o600),
        (certificate, 0o644),
        (ca_certificate, 0o644),
    ]) {
        let file = std::fs::File::options().write(true).create_new(true).mode(mode).open(path);
        (file.and_then(|mut file| file.write_all(text.as_bytes())))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let [key, certificate, ca] = paths.map(|path| path.display().to_string());
    let written = json!({"key": key, "certificate": certificate, "ca": ca});
    out.data(&written, || {
        Ok(format!("key          {key}\ncertificate  {certificate}\nCA           {ca}"))
    })
}

/// Puppet's scripts for Foreman read no other kind than RSA.
fn new_key() -> Result<KeyPair> {
    let key = <rsa::PrivateKey as rsa::Generate>::try_generate()?;
    Ok(KeyPair::try_from(rsa::pkcs8::EncodePrivateKey::to_pkcs8_der(&key)?.as_bytes())?)
}
