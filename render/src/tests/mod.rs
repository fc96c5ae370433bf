mod butane;
mod properties;
mod refusals;
mod requirements;
mod templates;
mod together;

use std::{io::Write, process::Command, sync::Arc};

use serde_json::{Value, json};

use crate::{Compiled, Rendered, Variables, flatten, json::Json, source};

const HEAD: &str = "variant: fcos\nversion: 1.5.0\n";

/// A role whose file is `file`, with `body` from its third line on.
fn role(file: &str, body: &str, mut keys: Value) -> Value {
    keys["butane"] = file.into();
    keys["text"] = format!("{HEAD}{body}").into();
    keys
}

fn try_render(name: &str, role: Value, given: Value) -> Result<Arc<Rendered>, String> {
    let mut variables = Variables::default();
    for name in ["host", "params", "facts", "secrets"] {
        variables.set(name, given.get(name).unwrap_or(&json!({})));
    }
    let compiled = Compiled::new(name, serde_json::from_value(role).unwrap());
    let rendered = compiled.and_then(|role| role.render(&variables));
    rendered.map_err(|all| all.iter().map(|mistake| format!("{mistake}\n")).collect())
}

#[track_caller]
fn render(role: Value, variables: Value) -> Arc<Rendered> {
    try_render("a", role, variables).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

#[track_caller]
fn refusal(role: Value, variables: Value) -> String {
    try_render("a", role, variables).err().expect("it was accepted")
}

/// The role as Ignition, which the real validator has accepted.
#[track_caller]
fn ignition(role: &Arc<Rendered>) -> Value {
    let config = flatten(json!({}), std::slice::from_ref(role), false);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "{config}").unwrap();
    let output = Command::new("ignition-validate").arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{config}\n{}", String::from_utf8_lossy(&output.stdout));
    config
}

#[track_caller]
fn contents(config: &Value, path: &str) -> String {
    let file = config.list("storage/files").iter().find(|file| file["path"] == path).unwrap();
    String::from_utf8(source::inline(&file["contents"]).unwrap()).unwrap()
}
