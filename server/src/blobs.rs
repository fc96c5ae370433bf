//! Immutable files named by their SHA-256: images, artifacts and agents.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;
use lariat_model::{Digest, hash, hash::sha256};
use ring::digest;
use tempfile::{NamedTempFile, TempDir};

/// Far more than any live system.
pub(crate) const LARGEST: u64 = 8 << 30;

#[derive(Clone)]
pub(crate) struct Blobs {
    dir: PathBuf,
    verified: Arc<Mutex<HashMap<Digest, Verified>>>,
    /// Held during a download. Two streams may share a file, and so its place among the downloads.
    pub(crate) downloading: Arc<tokio::sync::Mutex<()>>,
}

/// How a file stood when it was last hashed. Its lock keeps a hundred builds from hashing one image
/// a hundred times, and keeps nobody from another file meanwhile.
type Verified = Arc<Mutex<Option<Stamp>>>;

/// The size and the time of the last change, which no writer can set back.
type Stamp = (u64, i64, i64);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Intact,
    Missing,
    /// It was damaged, and has been removed.
    Corrupt,
}

impl Blobs {
    pub(crate) fn open(dir: PathBuf) -> io::Result<Self> {
        // An upload cannot be resumed, so what is left of one is litter.
        if dir.join("uploads").exists() {
            fs::remove_dir_all(dir.join("uploads"))?;
        }
        for folder in ["sha256", "downloads", "uploads"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        Ok(Self { dir, verified: Arc::default(), downloading: Arc::default() })
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        self.dir.join("sha256").join(digest.hex())
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.path(digest).is_file()
    }

    /// None for one that is not there.
    pub(crate) fn size(&self, digest: Digest) -> Option<u64> {
        self.path(digest).metadata().ok().filter(|file| file.is_file()).map(|file| file.len())
    }

    /// With their sizes.
    pub(crate) fn all(&self) -> io::Result<BTreeMap<Digest, u64>> {
        let all = self.others_than(&BTreeSet::new())?.into_iter();
        Ok(all.filter_map(|(path, size)| Some((digest_of(&path)?, size))).collect())
    }

    /// Each other blob's path and size.
    pub(crate) fn others_than(&self, kept: &BTreeSet<Digest>) -> io::Result<Vec<(PathBuf, u64)>> {
        self.list("sha256", |digest, _| !kept.contains(&digest))
    }

    /// The path and size of each download that has not grown since then.
    pub(crate) fn downloads_before(&self, time: Timestamp) -> io::Result<Vec<(PathBuf, u64)>> {
        self.list("downloads", |_, changed| changed < time.as_second())
    }

    /// A file that is not named by a digest is someone else's. Times are seconds since 1970.
    fn list(
        &self,
        folder: &str,
        is_wanted: impl Fn(Digest, i64) -> bool,
    ) -> io::Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.dir.join(folder))? {
            let entry = entry?;
            if let (Some(digest), Ok(file)) = (digest_of(&entry.path()), entry.metadata())
                && file.is_file()
                && is_wanted(digest, file.mtime())
            {
                files.push((entry.path(), file.len()));
            }
        }
        Ok(files)
    }

    /// Takes these files away at once. Their space is freed with the folder, or at the next start.
    pub(crate) fn set_aside<'a>(
        &self,
        files: impl Iterator<Item = &'a Path>,
    ) -> io::Result<TempDir> {
        let bin = TempDir::new_in(self.dir.join("uploads"))?;
        for (number, file) in files.enumerate() {
            fs::rename(file, bin.path().join(number.to_string()))?;
        }
        Ok(bin)
    }

    /// Where a download gathers, and is found again after an interruption.
    pub(crate) fn download_path(&self, digest: Digest) -> PathBuf {
        self.dir.join("downloads").join(digest.hex())
    }

    pub(crate) fn upload_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.dir.join("uploads"))
    }

    /// Moves `file` in if its SHA-256 is `expected`, and removes it if not. Gives what it is.
    pub(crate) async fn adopt(&self, file: &Path, expected: Digest) -> io::Result<Digest> {
        let (blobs, file) = (self.clone(), file.to_owned());
        blocking(move || {
            let actual = hash(&file)?;
            if actual == expected { blobs.move_in(&file, actual) } else { fs::remove_file(&file) }?;
            Ok(actual)
        })
        .await
    }

    pub(crate) async fn put(&self, bytes: Vec<u8>) -> io::Result<Digest> {
        let blobs = self.clone();
        blocking(move || {
            let (digest, file) = (sha256(&bytes), blobs.upload_file()?);
            fs::write(file.path(), bytes)?;
            blobs.move_in(file.path(), digest).map(|()| digest)
        })
        .await
    }

    /// As [`Self::put`], for a file that may be large.
    pub(crate) async fn put_copy(&self, original: PathBuf) -> io::Result<Digest> {
        let (blobs, path) = (self.clone(), original.clone());
        // The disk may be too full for a second copy.
        let digest = blocking(move || hash(&path)).await?;
        if self.verify(digest).await? == Health::Intact {
            return Ok(digest);
        }
        blocking(move || {
            let mut file = blobs.upload_file()?;
            io::copy(&mut File::open(original)?, file.as_file_mut())?;
            let digest = hash(file.path())?;
            blobs.move_in(file.path(), digest).map(|()| digest)
        })
        .await
    }

    fn move_in(&self, file: &Path, digest: Digest) -> io::Result<()> {
        File::open(file)?.sync_all()?;
        fs::rename(file, self.path(digest))?;
        File::open(self.dir.join("sha256"))?.sync_all()
    }

    /// Hashes the blob, unless it is untouched since this process last did.
    pub(crate) async fn verify(&self, digest: Digest) -> io::Result<Health> {
        let (verified, path) = (self.verified.clone(), self.path(digest));
        blocking(move || {
            if !path.try_exists()? {
                return Ok(Health::Missing);
            }
            let mut all = verified.lock().unwrap_or_else(PoisonError::into_inner);
            let own = all.entry(digest).or_default().clone();
            drop(all);
            let mut verified = own.lock().unwrap_or_else(PoisonError::into_inner);
            let stamp = match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Ok(Health::Missing);
                }
                file => file.map(|file| (file.len(), file.ctime(), file.ctime_nsec()))?,
            };
            if *verified != Some(stamp) && hash(&path)? != digest {
                return fs::remove_file(&path).map(|()| Health::Corrupt);
            }
            *verified = Some(stamp);
            Ok(Health::Intact)
        })
        .await
    }
}

fn digest_of(path: &Path) -> Option<Digest> {
    path.file_name()?.to_str()?.parse().ok()
}

pub(crate) fn hash(path: &Path) -> io::Result<Digest> {
    hash::of_reader(File::open(path)?)
}

/// A file's SHA-256 and its SHA-512, in one reading.
pub(crate) async fn both_hashes(path: PathBuf) -> io::Result<(Digest, digest::Digest)> {
    let both = [&digest::SHA256, &digest::SHA512];
    let [sha256, sha512] = blocking(move || hash::by_each(both, File::open(path)?)).await?;
    Ok((hash::narrow(sha256), sha512))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
