//! What an inventory may have read for it.

use std::{
    fs::{self, File},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use wildmatch::WildMatch;

/// As Linux's.
const MOST_LINKS: usize = 40;

pub enum Reach {
    /// Whatever the user who runs the command could read anyway.
    Anywhere,
    /// Paths are relative to `root` and stay under it. Nothing may write there meanwhile.
    Within { root: PathBuf, variables: Vec<String> },
}

impl Reach {
    /// Where `path` is on this machine. Links are followed here, one by one, so that not even the
    /// existence of a file outside the root can be told.
    pub(crate) fn find(&self, path: &Path) -> Result<PathBuf> {
        let Self::Within { root, .. } = self else { return Ok(Path::new(".").join(path)) };
        let (mut inside, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut parts = rest.components();
            let mut link = PathBuf::new();
            match parts.next() {
                None => return Ok(root.join(inside)),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) if inside.pop() => {}
                Some(Component::Normal(name)) => match fs::read_link(root.join(&inside).join(name))
                {
                    Ok(target) => (link, links) = (target, links + 1),
                    Err(_) => inside.push(name),
                },
                Some(_) => bail!("{} leads out of the repository", path.display()),
            }
            ensure!(links <= MOST_LINKS, "{} is a loop of links", path.display());
            rest = link.join(parts.as_path());
        }
    }

    pub(crate) fn read<T>(&self, path: &Path, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
        let found = self.find(path)?;
        let open = || read(File::open(found)?);
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// In order.
    pub(crate) fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.find(folder)?).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        let mut names: Vec<String> =
            entries.with_context(|| format!("cannot read {}", folder.display()))?;
        names.sort();
        Ok(names)
    }

    pub(crate) fn variable(&self, name: &str) -> Result<String> {
        let shown = lariat_model::text::line(name, 80);
        if let Self::Within { variables, .. } = self {
            // `*` must not give away the server's own settings, such as the database's password.
            let allows = |pattern: &String| {
                pattern == name
                    || !name.starts_with("LARIAT_") && WildMatch::new(pattern).matches(name)
            };
            ensure!(
                variables.iter().any(allows),
                "a repository may not read the variable {shown}: start the server with --sync-env {shown}"
            );
        }
        std::env::var(name).map_err(|_| anyhow!("the variable {shown} is not set"))
    }
}
