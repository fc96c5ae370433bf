//! `lariat apply`, and the files that it shares with `plan`.

use std::{io, path::PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::stream;
use indicatif::ProgressBar;
use lariat_files::{Loaded, Reach, Upload};
use lariat_model::{
    api::{Applied, Change},
    plan::{Preview, Source, Terms},
    text,
};
use reqwest::{Body, Method, StatusCode};
use serde::de::DeserializeOwned;
use tokio::{fs::File, io::AsyncReadExt};

use crate::{
    client::{Client, Refusal},
    output::{Output, printable},
    progress,
};

#[derive(clap::Args)]
pub(crate) struct Files {
    /// YAML or JSON, a folder of them, or `-` for standard input. Each is laid over those before
    #[arg(short, long, value_name = "PATH", required = true)]
    file: Vec<PathBuf>,
    /// Also delete what this source applied before, and no longer declares
    #[arg(long)]
    prune: bool,
    /// A name for these files, which stays when they move [default: their full paths]
    #[arg(long, env = "LARIAT_SOURCE", value_name = "NAME")]
    source: Option<Source>,
}

pub(crate) async fn run(client: &Client, out: Output, files: &Files) -> Result<()> {
    let loaded = files.load(client).await?;
    upload(client, &loaded.uploads).await?;
    let applied: Applied = files.send(client, "apply", &loaded).await?;
    out.data(&applied, || {
        let mut text: String = match applied.changes.as_slice() {
            [] => "no changes\n".into(),
            changes => changes.iter().map(|change| format!("{change}\n")).collect(),
        };
        for id in &applied.rollouts {
            text += &format!("began rollout {id}: `lariat rollout show {id} --wait` follows it\n");
        }
        Ok(text)
    })?;
    mention(out, &applied.prunable);
    Ok(())
}

/// On standard error, as it is no part of what was done.
pub(crate) fn mention(out: Output, prunable: &[Change]) {
    if !prunable.is_empty() && !out.json {
        let names = text::list(prunable.iter().map(|it| format!("{} {}", it.kind, it.name)));
        eprintln!("no longer declared, and kept without --prune: {}", text::line(&names, 500));
    }
}

impl Files {
    /// If there are mistakes, the server is asked for those in the rest, so that all are told at once.
    pub(crate) async fn load(&self, client: &Client) -> Result<Loaded> {
        let loaded = lariat_files::load(&self.file, &Reach::Anywhere)?;
        if !loaded.has_mistakes() {
            return Ok(loaded);
        }
        let checked = match loaded.is_worth_checking() {
            true => client.post::<Preview>("plan", &loaded.inventory).await.err(),
            false => None,
        };
        bail!("{}", loaded.report(&checked.as_ref().and_then(mistakes).unwrap_or_default()))
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        client: &Client,
        route: &str,
        loaded: &Loaded,
    ) -> Result<T> {
        let terms = Terms { source: self.source(), prune: self.prune };
        ensure!(
            terms.source.is_some() || !self.prune,
            "these files have no lasting path: give --source with --prune"
        );
        let request = client.request(Method::POST, route).query(&terms).json(&loaded.inventory);
        let sent = client.json(request).await;
        sent.map_err(|error| mistakes(&error).map_or(error, |told| anyhow!(loaded.report(&told))))
    }

    fn source(&self) -> Option<Source> {
        let full = |path: &PathBuf| {
            // The same `/dev/fd/63` is another file each time, and so is `-`.
            let full = path
                .canonicalize()
                .ok()
                .filter(|it| path != "-" && (it.is_file() || it.is_dir()))?;
            Some(full.display().to_string())
        };
        let paths: Option<Vec<_>> = self.file.iter().map(full).collect();
        self.source.clone().or_else(|| paths?.join(" + ").parse().ok())
    }
}

fn mistakes(error: &anyhow::Error) -> Option<String> {
    let refusal: &Refusal = error.downcast_ref()?;
    let is_of_the_files =
        [StatusCode::UNPROCESSABLE_ENTITY, StatusCode::CONFLICT].contains(&refusal.status);
    is_of_the_files.then(|| refusal.to_string())
}

/// Those that the server lacks.
pub(crate) async fn upload(client: &Client, files: &[Upload]) -> Result<()> {
    for Upload { digest, path } in files {
        let route = format!("blobs/{digest}");
        if client.find(client.request(Method::HEAD, &route)).await?.is_none() {
            let (file, bar) = (File::open(path).await?, progress::of_bytes()?);
            bar.set_length(file.metadata().await?.len());
            let name = path.file_name().unwrap_or_default().display();
            bar.set_message(printable(&format!("uploading {name}")));
            client
                .send(client.request(Method::PUT, &route).body(counted(file, bar.clone())))
                .await?;
            bar.finish_and_clear();
        }
    }
    Ok(())
}

fn counted(file: File, bar: ProgressBar) -> Body {
    Body::wrap_stream(stream::try_unfold((file, bar), |(mut file, bar)| async move {
        let mut chunk = Vec::with_capacity(256 << 10);
        let len = file.read_buf(&mut chunk).await?;
        bar.inc(len as u64);
        io::Result::Ok((len > 0).then_some((chunk, (file, bar))))
    }))
}
