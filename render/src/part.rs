//! What the agent is to do about a role's config, and what it must leave to Ignition.

use lariat_model::{
    hash::sha256,
    inventory::Role,
    revision::{FirstBoot, Form, Group, Node, Owner, Part, Setting, Source, User},
};
use serde_json::{Value, json};

use crate::{
    claims::Claim,
    json::{Json, PLACE, plain},
    source, units,
};

pub(crate) fn compile(name: &str, role: &Role, config: &Value) -> (Part, Vec<Claim>) {
    let mut part = Part { role: name.into(), is_bootstrap: role.is_bootstrap(), ..Part::default() };
    part.after.clone_from(&role.after);
    let mut claims = Vec::new();
    let mut claim = |path: &str, entry: &Value, is_directory, is_new| {
        claims.push(Claim {
            path: path.into(),
            place: entry.text(PLACE).into(),
            is_directory,
            is_new,
        });
    };

    for list in ["directories", "files", "links"] {
        for entry in config.list(&format!("storage/{list}")) {
            let (path, form) = (entry.text("path"), form(list, entry, &config["ignition"]));
            let is_new =
                matches!(form, Some(Form::File(_) | Form::Link(_))) && !entry.is("overwrite");
            claim(path, entry, list == "directories", is_new);
            // A running Fedora CoreOS has /boot read-only.
            match form.filter(|_| !path.starts_with("/boot/")) {
                Some(form) => part.nodes.push(node(entry, form)),
                None => part.first_boot.push(first_boot(format!("file {path}"), json!(entry))),
            }
        }
    }

    let storage =
        ["disks", "raid", "luks", "filesystems"].map(|it| config.list(&format!("storage/{it}")));
    let has_storage = storage.iter().any(|entries| !entries.is_empty());
    // Without its device such a unit would stop the next boot, and without the unit a node could
    // come up with an empty /var. So it goes with the storage, and the agent never touches it.
    let is_of_storage = |unit: &&Value| {
        has_storage && [".mount", ".swap"].iter().any(|kind| unit.text("name").ends_with(kind))
    };
    let (mounts, others): (Vec<_>, Vec<_>) =
        config.list("systemd/units").iter().partition(is_of_storage);
    for unit in config.list("systemd/units") {
        for (node, entry) in units::files(unit) {
            claim(&node.path, entry, false, true);
            part.nodes.extend(Some(node).filter(|_| !is_of_storage(&unit)));
        }
    }
    if has_storage {
        part.first_boot.push(first_boot("disks and file systems".into(), json!([storage, mounts])));
    }
    if let merges @ [_, ..] = config.list("ignition/config/merge") {
        part.first_boot.push(first_boot("configs merged from URLs".into(), json!(merges)));
    }

    part.units = units::gather(&others, &part.nodes, role);
    part.users = config.list("passwd/users").iter().map(user).collect();
    part.groups = config.list("passwd/groups").iter().map(group).collect();
    for (list, is_wanted) in [("shouldExist", true), ("shouldNotExist", false)] {
        let arguments = config["kernelArguments"].texts(list);
        part.kernel_args.extend(arguments.map(|argument| (argument.into(), is_wanted)));
    }
    (part, claims)
}

fn first_boot(what: String, settings: Value) -> FirstBoot {
    FirstBoot { what, digest: sha256(plain(settings).to_string().as_bytes()) }
}

/// None where only Ignition can fetch it.
fn form(list: &str, entry: &Value, ignition: &Value) -> Option<Form> {
    let has_source = |resource: &&Value| resource.given("source").is_some();
    let resources = [&entry["contents"]].into_iter().chain(entry.list("append")).filter(has_source);
    let sources: Option<Vec<Source>> =
        resources.map(|it| source::for_agent(it, ignition)).collect();
    match list {
        "directories" => Some(Form::Directory),
        "links" if entry.is("hard") => Some(Form::HardLink(entry.text("target").into())),
        "links" => Some(Form::Link(entry.text("target").into())),
        _ if has_source(&&entry["contents"]) => sources.map(Form::File),
        _ => sources.map(Form::Appended),
    }
}

fn node(entry: &Value, form: Form) -> Node {
    let owner =
        |owner: &Value| owner.number("id").map(Owner::Id).or(owner.given("name").map(Owner::Name));
    Node {
        path: entry.text("path").into(),
        mode: entry.number("mode").or(matches!(form, Form::File(_)).then_some(0o644)),
        form,
        user: owner(&entry["user"]),
        group: owner(&entry["group"]),
        secret: false,
    }
}

fn user(user: &Value) -> User {
    let settings = [
        (Setting::Uid, user.number("uid").map(|uid| uid.to_string())),
        (Setting::PrimaryGroup, user.given("primaryGroup")),
        (Setting::Gecos, user.given("gecos")),
        (Setting::Home, user.given("homeDir")),
        (Setting::Shell, user.given("shell")),
        (Setting::Password, user.given("passwordHash")),
    ];
    let flags = [
        ("noCreateHome", "--no-create-home"),
        ("noUserGroup", "--no-user-group"),
        ("noLogInit", "--no-log-init"),
        ("system", "--system"),
    ];
    let keys = user.texts("sshAuthorizedKeys").flat_map(str::lines).map(str::trim);
    User {
        name: user.text("name").into(),
        absent: user["shouldExist"] == false,
        optional: false,
        settings: settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        flags: flags
            .iter()
            .filter(|(key, _)| user.is(key))
            .map(|(_, flag)| (*flag).into())
            .collect(),
        groups: user.texts("groups").map(String::from).collect(),
        ssh_keys: keys.filter(|key| !key.is_empty()).map(String::from).collect(),
    }
}

fn group(group: &Value) -> Group {
    Group {
        name: group.text("name").into(),
        absent: group["shouldExist"] == false,
        gid: group.number("gid"),
        system: group.is("system"),
        password_hash: group.given("passwordHash"),
    }
}
