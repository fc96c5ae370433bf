//! Makes a backup, beside a server that runs or not.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use lariat_model::{Digest, Size, api::Release, text};
use serde::Serialize;

use super::{
    Result,
    archive::{self, Manifest, Writer},
    cannot,
    contents::{self, BLOBS, Contents},
    database::Database,
};
use crate::{
    Config, StartError,
    store::{Catalog, dump::Snapshot},
};

#[derive(Debug, Serialize)]
pub struct Saved {
    pub made_at: Timestamp,
    pub size: Size,
    pub rows: u64,
    pub files: usize,
    /// What the file lacks, each with the reason.
    pub left_out: Vec<String>,
}

/// Without `downloads`, the only blobs that it keeps are the inventory's uploads.
pub async fn save(config: &Config, file: &Path, downloads: bool) -> Result<Saved> {
    let database = Database::of(config)?;
    database.ensure_whole()?;
    if database.url.is_none() && !database.has_sqlite()? {
        return Err(database.no_site());
    }
    let (folder, unwritten) = (folder_for(file, database.dir)?, cannot("write", file));
    let mut contents = Contents::of(database.dir)?;
    let partial = tempfile::Builder::new().prefix(".lariat-backup-").tempfile_in(&folder);
    let partial = partial.map_err(&unwritten)?;

    let made_at = Timestamp::now();
    let (mut writer, rows, catalog) = Snapshot::with(database.place(), async |mut snapshot| {
        database.ensure_own(&mut snapshot).await?;
        let manifest =
            Manifest::new(made_at, snapshot.migrations.clone(), snapshot.tables().await?);
        let mut writer = Writer::begin(partial.as_file(), &manifest).map_err(&unwritten)?;
        let mut count = 0;
        for table in &manifest.tables {
            let mut rows = snapshot.rows(table);
            while let Some(row) = rows.try_next().await? {
                writer.add_row(&table.name, &row).map_err(&unwritten)?;
                count += 1;
            }
            writer.end_part(&table.name).map_err(&unwritten)?;
        }
        // Listed again now, since a blob is stored before any row names it.
        contents.files = Contents::of(database.dir)?.files;
        Result::Ok((writer, count, snapshot.tx.catalog().await?))
    })
    .await?;

    // The snapshot has ended, so that a slow copy keeps no database from tidying up.
    let uploads = uploads(&catalog);
    if !downloads {
        leave_downloads_out(database.dir, &mut contents, &uploads);
    }
    let mut copied = BTreeSet::new();
    for path in &contents.files {
        let source = database.dir.join(path);
        match File::open(&source) {
            // It has just been pruned or deleted.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened.and_then(|opened| writer.add_file(path, &opened)),
        }
        .map_err(cannot(&format!("copy {} to", source.display()), file))?;
        copied.insert(path);
    }
    let lacking = uploads.iter().filter(|(_, path)| !copied.contains(path));
    let lacking: BTreeSet<_> = lacking.map(|(owner, _)| owner).collect();
    let why = |owner| format!("an uploaded file of {owner}, which this folder does not have");
    let left_out = contents.left_out.iter().cloned().chain(lacking.into_iter().map(why)).collect();

    writer.finish().map_err(&unwritten)?;
    let size = publish(partial, &folder, file).map_err(unwritten)?;
    Ok(Saved { made_at, size, rows, files: copied.len(), left_out })
}

/// Only an earlier backup is replaced, and none is put where the server would hand it out.
fn folder_for(file: &Path, data_dir: &Path) -> Result<PathBuf> {
    let refuse = |why: &str| Err(StartError(format!("{} {why}: name another", file.display())));
    let folder = file.with_file_name(".").canonicalize().map_err(cannot("write", file))?;
    if contents::keeps_folder(data_dir, &folder) {
        return refuse("is in a folder that the server hands out or that is backed up");
    }
    let is_backup = || File::open(file).is_ok_and(|opened| archive::is_backup(&opened));
    match file.symlink_metadata() {
        Ok(found) if !found.is_file() => refuse("is there, and is not a plain file"),
        Ok(found) if found.len() > 0 && !is_backup() => refuse("is there, and is not a backup"),
        _ if file == Path::new("-") => refuse("is no file, and a backup needs one"),
        _ => Ok(folder),
    }
}

/// The blobs that no URL could bring back, each with what declares it.
fn uploads(catalog: &Catalog) -> Vec<(String, PathBuf)> {
    let path = |digest: Digest| Path::new(BLOBS).join(digest.hex());
    let mut uploads = Vec::new();
    for (name, image) in &catalog.images {
        let digests = Release::local(image).into_iter().flat_map(|it| it.files.digests());
        uploads.extend(digests.map(|digest| (format!("image {name}"), path(digest))));
    }
    for (name, artifact) in catalog.artifacts.iter().filter(|(_, it)| it.url.is_none()) {
        uploads.extend(artifact.digest().map(|it| (format!("artifact {name}"), path(it))));
    }
    uploads
}

fn leave_downloads_out(dir: &Path, contents: &mut Contents, uploads: &[(String, PathBuf)]) {
    let is_download =
        |path: &mut PathBuf| path.starts_with(BLOBS) && !uploads.iter().any(|it| it.1 == *path);
    let downloads: Vec<_> = contents.files.extract_if(.., is_download).collect();
    let size = downloads.iter().flat_map(|path| dir.join(path).metadata()).map(|it| it.len());
    if !downloads.is_empty() {
        contents.left_out.push(format!(
            "{} of {} in all: what was downloaded, and uploads that the inventory no longer declares",
            text::count(downloads.len(), "blob"),
            Size(size.sum())
        ));
    }
}

fn publish(partial: tempfile::NamedTempFile, folder: &Path, file: &Path) -> io::Result<Size> {
    partial.as_file().sync_all()?;
    let size = partial.persist(file)?.metadata()?.len();
    File::open(folder)?.sync_all().map(|()| Size(size))
}
