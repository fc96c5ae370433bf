//! The real etcd and Kubernetes, as artifacts.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use lariat_tests::{Run, checkout};
use serde_json::{Value, json};

/// Holds `kubectl` and the archives. They are installed first if need be.
pub(crate) fn folder() -> Result<PathBuf> {
    let mut script = Command::new(checkout("tests/scripts/install-kubernetes"));
    Ok(script.stderr(Stdio::inherit()).run()?.into())
}

/// The inventory's entry for one such as `etcd-3.4.16`.
pub(crate) fn artifact(name: &str) -> Result<Value> {
    Ok(json!({"file": folder()?.join(format!("{name}.tar"))}))
}
