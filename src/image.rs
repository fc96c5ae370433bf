//! `lariat image`.

use std::time::Duration;

use anyhow::{Result, bail};
use lariat_model::{
    HostName, Name,
    api::{ImageStatus, ImageVersion, ImageView, PruneRequest, Pruned, Pull, Release},
    inventory::{Architecture, Family, Kind},
    text,
};
use reqwest::Method;

use crate::{catalog, client::Client, output::Output, progress};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Common(catalog::Command),
    /// Mirror the present release of an image's stream or channel, or its `version`
    Pull { name: Name },
    /// List the versions that the server holds, and who uses each
    Versions,
    /// Remove the versions that no image, build or host uses, and their files
    Prune {
        /// Say what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Also those that hosts were built from. An installed host does not need them
        #[arg(long)]
        include_built: bool,
    },
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::Common(command) => catalog::run(client, out, Kind::Image, command).await,
        Command::Pull { name } => pull(client, out, &name).await,
        Command::Versions => {
            let header = ["VERSION", "ARCH", "SIZE", "SOURCE", "IMAGES", "BUILDING", "BUILT"];
            out.table(&client.list("image-versions", "", "").await?, header, version_row)
        }
        Command::Prune { dry_run, include_built } => {
            prune(client, out, PruneRequest { dry_run, include_built }).await
        }
    }
}

pub(crate) fn table(out: Output, items: &[serde_json::Value]) -> Result<()> {
    out.table(items, ["NAME", "FAMILY", "SOURCE", "RELEASE"], image_row)
}

fn image_row(ImageView { name, declared, status }: ImageView) -> [String; 4] {
    let mut source = match (&declared.stream, &declared.channel) {
        (Some(stream), _) => format!("stream {stream}"),
        (_, Some(channel)) => format!("channel {channel}"),
        (None, None) => "local files".into(),
    };
    source.extend(declared.version.as_ref().map(|version| format!(" at {version}")));
    let release = if status.release.is_some() { releases(&status) } else { "missing".into() };
    let release = match status.pull {
        Some(Pull::Running { file, .. }) => format!("{release}; pulling the {file}"),
        Some(Pull::Failed { .. }) => format!("{release}; the last pull failed"),
        Some(Pull::Done) | None => release,
    };
    [name.to_string(), declared.family.to_string(), source, release]
}

/// Architectures are named unless x86_64 is the only one.
fn releases(status: &ImageStatus) -> String {
    match status.releases.as_slice() {
        [] | [Release { architecture: Architecture::X86_64, .. }] => {
            status.release.as_ref().map(Release::version).unwrap_or_default()
        }
        all => {
            text::list(all.iter().map(|each| format!("{} ({})", each.version(), each.architecture)))
        }
    }
}

fn version_row(held: ImageVersion) -> [String; 7] {
    let hosts = |hosts: &[HostName]| match hosts.len() {
        0 => "-".into(),
        1..=3 => text::list(hosts),
        count => format!("{count} hosts"),
    };
    [
        held.version,
        held.architecture.to_string(),
        held.size.to_string(),
        held.source.unwrap_or("local files".into()),
        if held.images.is_empty() { "-".into() } else { text::list(held.images) },
        hosts(&held.building),
        hosts(&held.built),
    ]
}

async fn prune(client: &Client, out: Output, request: PruneRequest) -> Result<()> {
    let pruned: Pruned = client.post("image-versions/prune", &request).await?;
    let (remove, free) =
        if request.dry_run { ("would remove", "would free") } else { ("removed", "freed") };
    let versions = pruned.versions.iter().map(|held| {
        let source = held.source.as_deref().unwrap_or("local files");
        format!("{remove} {} ({}) of {source}\n", held.version, held.architecture)
    });
    let total = match pruned.files {
        0 if pruned.versions.is_empty() => "nothing is unused".into(),
        1 => format!("{free} {} in 1 file", pruned.freed),
        files => format!("{free} {} in {files} files", pruned.freed),
    };
    out.data(&pruned, || Ok(versions.chain([total]).collect()))
}

async fn pull(client: &Client, out: Output, name: &Name) -> Result<()> {
    client.call(Method::POST, &format!("images/{name}/pull")).await?;
    let bar = progress::of_bytes()?;
    let ImageView { declared, status, .. } = loop {
        let image: ImageView = client.get(&format!("images/{name}")).await?;
        let Some(Pull::Running { file, done, total }) = image.status.pull else { break image };
        // A bar of length zero is drawn as full.
        total.map_or_else(|| bar.unset_length(), |total| bar.set_length(total.0));
        if bar.message() != file {
            // A log or a pipe gets a line a file in place of the bar.
            if bar.is_hidden() {
                eprintln!("pulling the {file}");
            }
            bar.reset();
            bar.set_message(file);
        }
        bar.set_position(done.0);
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    bar.finish_and_clear();
    match (&status.pull, &status.release) {
        (Some(Pull::Failed { error }), _) => bail!("image {name}: {error}"),
        (_, None) => bail!("image {name} was changed during the pull: pull it again"),
        (_, Some(release)) => out.data(release, || {
            let sums = if declared.family == Family::Flatcar { "SHA-512" } else { "SHA-256" };
            Ok(format!("image {name} is at {}, with its {sums} sums checked", releases(&status)))
        }),
    }
}
