//! Files on a real file system, and what units need. The lab has the real systemd.

mod archives;
mod files;
mod properties;
mod units;

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path};

use lariat_model::{
    inventory::Drift,
    revision::{Bytes, Form, Node, Source},
};
use tempfile::TempDir;

use super::{Pass, ledger::Ledger, tally::Tally, tree::Tree};
use crate::state::State;

struct Machine {
    root: TempDir,
    drift: Drift,
}

fn node(path: &str, form: Form) -> Node {
    Node { path: path.into(), form, mode: None, user: None, group: None, secret: false }
}

fn inline(text: &str) -> Vec<Source> {
    vec![Source::Inline(Bytes(text.into()))]
}

fn file(path: &str, text: &str) -> Node {
    Node { mode: Some(0o644), ..node(path, Form::File(inline(text))) }
}

impl Machine {
    fn new() -> Self {
        let machine = Self { root: tempfile::tempdir().unwrap(), drift: Drift::default() };
        fs::create_dir(machine.path("/etc")).unwrap();
        machine
    }

    fn path(&self, path: &str) -> std::path::PathBuf {
        self.root.path().join(&path[1..])
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        State::new(self.root.path()).write_with_mode(path, text, 0o644).unwrap();
    }

    /// With the ledger read from its file and saved to it, as in a run.
    fn hold(&self, nodes: &[Node]) -> Tally {
        let (state, tree) = (&State::new(self.root.path()), &Tree::open(self.root.path()).unwrap());
        let mut ledger = Ledger::load(state).unwrap();
        let mut pass =
            Pass { state, tree, ledger: &mut ledger, drift: &self.drift, tally: Tally::default() };
        let wanted: Vec<_> = nodes.iter().map(|node| ("role", node.clone())).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(pass.nodes(&wanted, &[])).unwrap();
        let tally = pass.tally;
        ledger.save(state).unwrap();
        tally
    }

    /// All that is under /etc: each path with its mode, and its text or target.
    fn picture(&self) -> BTreeMap<String, (u32, String)> {
        fn visit(path: &Path, root: &Path, all: &mut BTreeMap<String, (u32, String)>) {
            let status = path.symlink_metadata().unwrap();
            let target = fs::read_link(path).map(|target| target.display().to_string());
            let text = target.or_else(|_| fs::read_to_string(path)).unwrap_or_default();
            all.insert(
                path.strip_prefix(root).unwrap().display().to_string(),
                (status.mode(), text),
            );
            if status.is_dir() {
                path.read_dir().unwrap().for_each(|entry| visit(&entry.unwrap().path(), root, all));
            }
        }
        let mut all = BTreeMap::new();
        visit(&self.path("/etc"), self.root.path(), &mut all);
        all
    }
}

/// Each item as `status resource: message`.
fn told(tally: &Tally) -> Vec<String> {
    tally.items.iter().map(|it| format!("{} {}: {}", it.status, it.resource, it.message)).collect()
}
