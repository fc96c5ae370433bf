//! The agent's executable: the server's own, or the operator's, once it is known to run on a node.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{self, PoisonError},
    time::SystemTime,
};

use elf::{ElfStream, abi, endian::AnyEndian};
use lariat_model::{Digest, inventory::Architecture};
use tokio::sync::Mutex;

use crate::blobs::{self, Blobs, Health};

/// Fedora CoreOS 40's. Later releases run all that it does.
const NODES_GLIBC: u32 = 39;
const NODES_LIBRARIES: &[&str] = &[
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
];

#[derive(Default)]
pub(crate) struct Executables {
    /// What each architecture's file came to when it was last read.
    known: Mutex<HashMap<Architecture, (Candidate, Verdict)>>,
    /// The good verdicts again, for whoever cannot wait while a file is being read.
    published: sync::Mutex<BTreeMap<Architecture, Digest>>,
}

/// The agent's blob, or why the file would not run.
type Verdict = Result<Digest, String>;

/// The file that would be an architecture's agent.
#[derive(Clone, PartialEq)]
struct Candidate {
    path: PathBuf,
    name: String,
    changed: Option<SystemTime>,
}

impl Candidate {
    fn find(data_dir: &Path, architecture: Architecture) -> Self {
        let given = data_dir.join("agents").join(architecture.as_str());
        let (path, name) = match given.exists() {
            true => (given.clone(), given.display().to_string()),
            // It names the running file even after an upgrade has replaced that.
            false => ("/proc/self/exe".into(), "the server's own executable".into()),
        };
        Self { changed: path.metadata().and_then(|file| file.modified()).ok(), path, name }
    }

    fn unreadable(&self, error: std::io::Error) -> String {
        format!("{} cannot be handed to nodes: {error}", self.name)
    }
}

impl Executables {
    /// Puts the agent among the blobs, or says why it would not run.
    pub(crate) async fn publish(
        &self,
        data_dir: &Path,
        blobs: &Blobs,
        architecture: Architecture,
    ) -> Result<Digest, String> {
        let file = Candidate::find(data_dir, architecture);
        let unreadable = |error| file.unreadable(error);
        let mut known = self.known.lock().await;
        if let Some((_, verdict)) = known.get(&architecture).filter(|(last, _)| *last == file) {
            let digest = verdict.clone()?;
            if blobs.verify(digest).await.map_err(unreadable)? == Health::Intact {
                return Ok(digest);
            }
        }
        let opened = File::open(&file.path).map_err(unreadable)?;
        let not_elf = Some("it is not a Linux executable".into());
        let verdict = match objection(&opened, architecture).unwrap_or(not_elf) {
            Some(why) => Err(format!(
                "{} would not run as the agent on an {architecture} node: {why}",
                file.name
            )),
            None => Ok(blobs.put_copy(file.path.clone()).await.map_err(unreadable)?),
        };
        known.insert(architecture, (file, verdict.clone()));
        let good = known.iter().filter_map(|(each, (_, it))| Some((*each, it.clone().ok()?)));
        *self.published.lock().unwrap_or_else(PoisonError::into_inner) = good.collect();
        verdict
    }

    pub(crate) fn published(&self) -> BTreeMap<Architecture, Digest> {
        self.published.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The digests of the files that would be published now. It stores nothing.
    pub(crate) async fn current(&self, data_dir: &Path) -> Vec<Digest> {
        let (known, mut digests) = (self.known.lock().await, Vec::new());
        for &architecture in Architecture::ALL {
            let file = Candidate::find(data_dir, architecture);
            digests.extend(match known.get(&architecture).filter(|(last, _)| *last == file) {
                Some((_, verdict)) => verdict.clone().ok(),
                None => {
                    let hash = move || blobs::hash(&file.path).ok();
                    tokio::task::spawn_blocking(hash).await.ok().flatten()
                }
            });
        }
        digests
    }
}

/// Why the executable would not run on a node, if it would not. It reads only the tables.
fn objection(opened: &File, architecture: Architecture) -> Result<Option<String>, elf::ParseError> {
    let (machine, nodes_loader): (_, &[u8]) = match architecture {
        Architecture::X86_64 => (abi::EM_X86_64, b"/lib64/ld-linux-x86-64.so.2\0"),
        Architecture::Aarch64 => (abi::EM_AARCH64, b"/lib/ld-linux-aarch64.so.1\0"),
    };
    let mut file = ElfStream::<AnyEndian, _>::open_stream(opened)?;
    if file.ehdr.e_machine != machine {
        return Ok(Some("it is built for another architecture".into()));
    }
    let Some(loader) = file.segments().iter().find(|it| it.p_type == abi::PT_INTERP) else {
        return Ok(None);
    };
    let mut named = vec![0; nodes_loader.len()];
    opened.read_exact_at(&mut named, loader.p_offset)?;
    if named != nodes_loader {
        return Ok(Some("it needs a dynamic loader that CoreOS lacks".into()));
    }
    let entries = file.dynamic()?.into_iter().flatten();
    let needed: Vec<_> = entries.filter(|entry| entry.d_tag == abi::DT_NEEDED).collect();
    let Some((symbols, strings)) = file.dynamic_symbol_table()? else { return Ok(None) };
    for entry in needed {
        let library = strings.get(entry.d_val() as usize)?;
        if !NODES_LIBRARIES.contains(&library) {
            return Ok(Some(format!("it needs {library}, which CoreOS may lack")));
        }
    }
    let symbols = symbols.len();
    let Some(versions) = file.symbol_version_table()? else { return Ok(None) };
    for symbol in 0..symbols {
        let version = versions.get_requirement(symbol)?.map_or("", |needed| needed.name);
        let minor = version.strip_prefix("GLIBC_2.").and_then(|minor| minor.parse::<u32>().ok());
        if minor.is_some_and(|minor| minor > NODES_GLIBC) {
            return Ok(Some(format!(
                "it needs {version}, and nodes may have only 2.{NODES_GLIBC}"
            )));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(from: &[u8], to: &[u8]) -> Option<String> {
        let mut bytes = std::fs::read("/bin/true").unwrap();
        let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
        bytes[at..at + to.len()].copy_from_slice(to);
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&bytes, 0).unwrap();
        objection(&file, Architecture::X86_64).unwrap()
    }

    #[test]
    fn an_executable_that_a_node_could_not_run_is_refused_with_the_reason() {
        assert_eq!(with(b"\x7fELF", b"\x7fELF"), None);
        assert!(with(b"\x3e\0\x01\0", b"\xb7").unwrap().contains("architecture"));
        assert!(with(b"/lib64/ld-linux", b"/lib64/ld-musl-").unwrap().contains("loader"));
        assert!(with(b"libc.so.6", b"libz.so.6").unwrap().contains("libz.so.6"));
        assert!(with(b"GLIBC_2.34", b"GLIBC_2.99").unwrap().contains("GLIBC_2.99"));
    }
}
