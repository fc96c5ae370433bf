//! The Butane that becomes more than one entry: trees and mount units.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    Mistake,
    files::{Files, relative},
    json::{Json, PLACE, list_mut, take},
    merge::merge,
    rules, source,
    translate::Tally,
};

/// What the document itself says of a path or a unit stands over what is made here.
pub(crate) fn expand(config: &mut Value, files: &Files<'_>, tally: &mut Tally) {
    let mut made = json!({});
    let trees = config.get_mut("storage").map(|storage| take(storage, "trees")).unwrap_or_default();
    for tree in trees.as_array().into_iter().flatten() {
        if let Err(why) = plant(tree, &mut made, files, tally) {
            tally.mistakes.push(tree.mistake(why));
        }
    }
    for filesystem in config.list("storage/filesystems").iter().filter(|it| it.is("withMountUnit"))
    {
        match mount_unit(filesystem, config) {
            Ok(unit) => list_mut(&mut made, "systemd/units").push(unit),
            Err(mistake) => tally.mistakes.push(mistake),
        }
    }
    for filesystem in list_mut(config, "storage/filesystems") {
        take(filesystem, "withMountUnit");
    }
    merge(&mut made, config, &mut Vec::new());
    *config = made;
}

fn plant(
    tree: &Value,
    made: &mut Value,
    files: &Files<'_>,
    tally: &mut Tally,
) -> Result<(), String> {
    let (local, top) = (relative(tree.text("local"))?, tree.text("path").trim_end_matches('/'));
    let found = files.under(&local);
    if found.is_empty() {
        return Err(format!("the role has no files in the folder {}", tree.text("local")));
    }
    let mut add = |list: &str, path: &str, mut entry: Value| {
        rules::path(path).map_err(|why| format!("{path} {why}"))?;
        merge(
            &mut entry,
            &json!({"path": path, "user": tree["user"], "group": tree["group"]}),
            &mut Vec::new(),
        );
        entry[PLACE] = tree[PLACE].clone();
        list_mut(made, list).push(entry);
        Ok::<(), String>(())
    };
    let mut folders = BTreeSet::new();
    for (name, rest, file) in found {
        let path = format!("{top}/{}", files.name_on_node(rest));
        let slashes = path.match_indices('/').map(|(at, _)| at);
        folders
            .extend(slashes.filter(|&at| at >= top.len().max(1)).map(|at| path[..at].to_owned()));
        if let Some(target) = &file.link {
            add("storage/links", &path, json!({"target": target}))?;
            continue;
        }
        let bytes = files.read(name)?;
        tally.spend(bytes.len())?;
        let mode = tree.number("fileMode").unwrap_or(if file.executable { 0o755 } else { 0o644 });
        let contents = json!({"source": source::data_url(&bytes)});
        add("storage/files", &path, json!({"mode": mode, "contents": contents}))?;
    }
    if ["dirMode", "user", "group"].iter().any(|key| !tree[key].is_null()) {
        let mode = tree.number("dirMode").unwrap_or(0o755);
        folders.iter().try_for_each(|it| add("storage/directories", it, json!({"mode": mode})))?;
    }
    Ok(())
}

/// To the byte what Butane gives, so that a role and its translation are one config.
fn mount_unit(filesystem: &Value, config: &Value) -> Result<Value, Mistake> {
    let (device, path) = (filesystem.text("device"), filesystem.text("path"));
    let opened =
        ["/dev/mapper/", "/dev/disk/by-id/dm-name-"].iter().find_map(|it| device.strip_prefix(it));
    let is_remote = (config.list("storage/luks").iter())
        .any(|luks| Some(luks.text("name")) == opened && !luks.list("clevis/tang").is_empty());
    let options: Vec<_> =
        filesystem.texts("mountOptions").chain(is_remote.then_some("_netdev")).collect();
    let (name, template) = match filesystem.text("format") {
        "swap" => (format!("{}.swap", escaped(device)), include_str!("swap.unit")),
        _ => (format!("{}.mount", escaped(path)), include_str!("mount.unit")),
    };
    let context = minijinja::context! {
        device, path, is_remote,
        escaped_device => escaped(device),
        format => filesystem.text("format"),
        options => options.join(","),
    };
    let contents = minijinja::Environment::new().render_str(template, context);
    let contents = contents.map_err(|error| filesystem.mistake(error.to_string()))?;
    Ok(json!({PLACE: filesystem[PLACE], "name": name, "enabled": true, "contents": contents}))
}

/// As `systemd-escape --path`.
fn escaped(path: &str) -> String {
    let escape = |(at, byte): (usize, u8)| match byte {
        b'/' => "-".into(),
        b'.' if at > 0 => ".".into(),
        b':' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    match path.trim_matches('/') {
        "" => "-".into(),
        path => path.bytes().enumerate().map(escape).collect(),
    }
}
