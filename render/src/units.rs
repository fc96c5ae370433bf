//! A role's units: their files, and what each depends on.

use std::collections::{BTreeMap, BTreeSet};

use lariat_model::{
    inventory::Role,
    revision::{Bytes, Form, Node, Source, Unit},
};
use serde_json::Value;

use crate::{json::Json, rules};

const SYSTEM: &str = "/etc/systemd/system/";
const QUADLETS: &str = "/etc/containers/systemd/";

/// Each file that Ignition would write for the unit, with the entry that asks for it.
pub(crate) fn files(unit: &Value) -> Vec<(Node, &Value)> {
    let node = |path: String, form: Form| {
        let mode = matches!(form, Form::File(_)).then_some(0o644);
        Node { path, form, mode, user: None, group: None, secret: false }
    };
    let text = |text: &str| Form::File(vec![Source::Inline(Bytes(text.into()))]);
    let path = format!("{SYSTEM}{}", unit.text("name"));
    let mut files = Vec::new();
    for dropin in unit.list("dropins") {
        if let Some(contents) = dropin["contents"].as_str() {
            files.push((node(format!("{path}.d/{}", dropin.text("name")), text(contents)), dropin));
        }
    }
    if unit.is("mask") {
        files.push((node(path, Form::Link("/dev/null".into())), unit));
    } else if let Some(contents) = unit.given("contents") {
        files.push((node(path, text(&contents)), unit));
    }
    files
}

/// Those that are declared, those whose files are among `nodes`, and those that `role` restarts.
pub(crate) fn gather(declared: &[&Value], nodes: &[Node], role: &Role) -> Vec<Unit> {
    let mut units = BTreeMap::<String, Unit>::new();
    for entry in declared {
        let unit = units.entry(entry.text("name").into()).or_default();
        unit.enabled = entry["enabled"].as_bool().filter(|_| !entry.is("mask"));
    }
    for node in nodes {
        let Some((name, is_definition)) = unit_of(&node.path) else { continue };
        let (unit, text) = (units.entry(name).or_default(), text_of(node));
        if is_definition {
            unit.file = Some(node.path.clone());
            unit.masked = matches!(&node.form, Form::Link(target) if target == "/dev/null");
            unit.generated = node.path.starts_with(QUADLETS) && text.contains("[Install]");
        }
        unit.watches.push(node.path.clone());
        unit.watches.extend(paths_in(&text));
    }
    for (name, paths) in &role.restarts {
        let paths = paths.iter().map(|path| path.trim_end_matches('/'));
        let watches = paths.flat_map(|path| [path.to_owned(), format!("{path}/")]);
        units.entry(name.clone()).or_default().watches.extend(watches);
    }
    for certificate in role.certificates.values() {
        for name in &certificate.restarts {
            units.entry(name.clone()).or_default().watches.push(certificate.certificate.clone());
        }
    }
    let finish = |(name, unit): (String, Unit)| {
        let watches = BTreeSet::from_iter(unit.watches).into_iter().collect();
        Unit { name, watches, ..unit }
    };
    units.into_iter().map(finish).collect()
}

/// The unit that a file belongs to, and whether the file defines it or is a drop-in.
fn unit_of(path: &str) -> Option<(String, bool)> {
    let (name, is_definition) = match (path.strip_prefix(SYSTEM), path.strip_prefix(QUADLETS)) {
        (Some(rest), _) => match rest.split_once('/') {
            Some((folder, _)) => (folder.strip_suffix(".d")?.to_owned(), false),
            None => (rest.to_owned(), true),
        },
        // podman-systemd.unit(5).
        (_, Some(rest)) => match rest.rsplit_once('.')? {
            (stem, "container" | "kube") => (format!("{stem}.service"), true),
            (stem, "pod") => (format!("{stem}-pod.service"), true),
            _ => return None,
        },
        _ => return None,
    };
    rules::unit_name(&name).is_ok().then_some((name, is_definition))
}

fn text_of(node: &Node) -> String {
    let Form::File(sources) = &node.form else { return String::new() };
    let inline = sources.iter().filter_map(|source| match source {
        Source::Inline(Bytes(bytes)) => Some(String::from_utf8_lossy(bytes)),
        Source::Remote(_) => None,
    });
    inline.collect()
}

/// The absolute paths that a unit's settings name.
fn paths_in(text: &str) -> impl Iterator<Item = String> {
    let is_prose = |line: &&str| {
        ["#", ";", "Description=", "Documentation="].iter().any(|it| line.starts_with(it))
    };
    let lines = text.lines().map(str::trim).filter(move |line| !is_prose(line));
    let words = lines
        .flat_map(|line| line.split(|c: char| c.is_whitespace() || "=:,;\"'()<>|&".contains(c)));
    // `EnvironmentFile=-/etc/x`, `ExecStart=+/bin/x` and `ConditionPathExists=!/etc/x`.
    let paths =
        words.map(|word| word.trim_start_matches(['-', '+', '!', '@']).trim_end_matches('/'));
    paths.filter(|path| path.starts_with('/')).map(String::from)
}
