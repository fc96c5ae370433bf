//! Takes in what only the machine with the files can: paths, and secrets by reference.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use lariat_model::{
    Digest, Secret, hash,
    inventory::{Artifact, Host, Image, LARGEST_ANSWER, Role, RoleSecret},
};

use crate::{Reach, role, text};

/// A file that an image or an artifact names, and that the server must have before that is applied.
#[derive(Debug)]
pub struct Upload {
    pub digest: Digest,
    pub path: PathBuf,
}

/// For one thing. Each error begins with the key that it is about.
pub struct Resolver<'a> {
    pub reach: &'a Reach,
    /// The folder of the file in which a key was written.
    pub folder_of: &'a dyn Fn(&str) -> PathBuf,
}

impl Resolver<'_> {
    pub fn host(&self, host: &mut Host) -> Result<()> {
        let password = host.bmc.as_mut().and_then(|bmc| bmc.password.as_mut());
        password.map_or(Ok(()), |it| self.reveal(it, "bmc.password")).context("`bmc.password`")
    }

    pub fn secret(&self, secret: &mut RoleSecret) -> Result<()> {
        match secret {
            RoleSecret::Given { value } => self.reveal(value, ""),
            RoleSecret::Generated { .. } => Ok(()),
        }
    }

    /// Puts the secret itself in place of `{env: …}` or `{file: …}`.
    fn reveal(&self, secret: &mut Secret, key: &str) -> Result<()> {
        let text = match &secret {
            Secret::Env(name) => self.reach.variable(name)?,
            Secret::File(path) => self.reach.read(&self.path(key, path), text::secret)?,
            Secret::Plain(_) | Secret::Masked => return Ok(()),
        };
        ensure!(!text.is_empty(), "its variable or file is empty");
        *secret = Secret::Plain(text.into());
        Ok(())
    }

    pub fn role(&self, role: &mut Role) -> Result<()> {
        let key = if role.butane.is_some() { "butane" } else { "ignition" };
        let folder = role.files_dir.as_ref().map(|folder| self.path("files_dir", folder));
        role::read(role, self.reach, &(self.folder_of)(key), folder)
            .with_context(|| format!("`{key}`"))
    }

    /// Puts digests in place of the files' paths. The answer file's text goes with the image.
    pub fn image(&self, image: &mut Image) -> Result<Vec<Upload>> {
        if let Some(file) = image.answer_file.take() {
            let text = self
                .reach
                .read(&self.path("answer_file", file), answer)
                .context("`answer_file`")?;
            ensure!(
                image.answer.replace(text).is_none(),
                "give `answer_file` or `answer`, not both"
            );
        }
        let files = [
            ("kernel", &mut image.kernel),
            ("initramfs", &mut image.initramfs),
            ("rootfs", &mut image.rootfs),
        ];
        let mut uploads = Vec::new();
        for (key, file) in files {
            uploads.extend(self.upload(key, file)?);
        }
        Ok(uploads)
    }

    /// Puts a digest in place of the file's path.
    pub fn artifact(&self, artifact: &mut Artifact) -> Result<Option<Upload>> {
        let upload = self.upload("file", &mut artifact.file)?;
        // The server would say the same, but only once the file has been sent.
        artifact.digest().map_err(anyhow::Error::msg)?;
        Ok(upload)
    }

    fn upload(&self, key: &str, file: &mut Option<String>) -> Result<Option<Upload>> {
        let Some(file) = file.as_mut().filter(|file| !file.starts_with("sha256:")) else {
            return Ok(None);
        };
        let path = self.path(key, &file);
        let digest = self.reach.read(&path, hash).with_context(|| format!("`{key}`"))?;
        *file = digest.to_string();
        Ok(Some(Upload { digest, path: self.reach.find(&path)? }))
    }

    fn path(&self, key: &str, given: impl AsRef<Path>) -> PathBuf {
        (self.folder_of)(key).join(given)
    }
}

fn answer(file: File) -> Result<String> {
    let too_large = format!(
        "an answer file may have {LARGEST_ANSWER} bytes at most: have it fetch the rest from /files"
    );
    match text::decode(&text::at_most(file, LARGEST_ANSWER, &too_large)?)? {
        text if text.trim().is_empty() => bail!("it is empty"),
        text => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

fn hash(mut file: File) -> Result<Digest> {
    let metadata = file.metadata()?;
    ensure!(metadata.is_file() && metadata.len() > 0, "it is empty, or is not a file");
    let mut head = Vec::new();
    (&mut file).take(1_024).read_to_end(&mut head)?;
    ensure!(
        !head.starts_with(b"version https://git-lfs.github.com/spec/") || metadata.len() > 1_024,
        "it is a Git LFS pointer, and not the file itself"
    );
    Ok(hash::of_reader(head.chain(file))?)
}
