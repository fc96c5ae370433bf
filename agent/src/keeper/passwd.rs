//! The node's users and groups, through its own tools: CoreOS keeps some outside /etc/passwd.

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
};

use anyhow::{Context, Result, bail};
use lariat_model::revision::{Node, Owner, Setting, User};

use crate::program;

/// The fields of an entry, or None if there is none.
pub(super) async fn getent(database: &str, name: &str) -> Result<Option<Vec<String>>> {
    let output = program::command("getent").args([database, "--", name]).output().await;
    let output = output.context("cannot run getent")?;
    match output.status.code() {
        Some(0) => Ok(Some(
            String::from_utf8_lossy(&output.stdout)
                .trim_end()
                .split(':')
                .map(String::from)
                .collect(),
        )),
        Some(2) => Ok(None),
        _ => bail!("getent failed ({})", output.status),
    }
}

pub(super) async fn id_of(database: &str, name: &str) -> Result<Option<u32>> {
    Ok(getent(database, name).await?.and_then(|fields| fields.get(2)?.parse().ok()))
}

/// The numbers of the owners that nodes name.
#[derive(Default)]
pub(super) struct Ids(BTreeMap<(&'static str, String), Option<u32>>);

impl Ids {
    pub(super) async fn learn(&mut self, node: &Node) {
        for (database, owner) in [("passwd", &node.user), ("group", &node.group)] {
            if let Some(Owner::Name(name)) = owner
                && !self.0.contains_key(&(database, name.clone()))
            {
                self.0.insert((database, name.clone()), id_of(database, name).await.ok().flatten());
            }
        }
    }

    pub(super) fn user(&self, owner: Option<&Owner>) -> Result<Option<u32>> {
        self.id("passwd", "user", owner)
    }

    pub(super) fn group(&self, owner: Option<&Owner>) -> Result<Option<u32>> {
        self.id("group", "group", owner)
    }

    fn id(&self, database: &'static str, noun: &str, owner: Option<&Owner>) -> Result<Option<u32>> {
        let id = |owner: &Owner| match owner {
            Owner::Id(id) => Ok(*id),
            Owner::Name(name) => (self.0.get(&(database, name.clone())).copied().flatten())
                .with_context(|| format!("the node has no {noun} {name}: add it under `passwd`")),
        };
        owner.map(id).transpose()
    }
}

/// A user as the node has it.
pub(super) struct Account {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    fields: Vec<String>,
}

impl Account {
    pub(super) async fn find(name: &str) -> Result<Option<Self>> {
        let read = |fields: Vec<String>| {
            let (uid, gid) = (fields.get(2)?.parse().ok()?, fields.get(3)?.parse().ok()?);
            Some(Self { uid, gid, home: fields.get(5)?.clone(), fields })
        };
        getent("passwd", name)
            .await?
            .map(|fields| read(fields).context("getent's answer is not a user"))
            .transpose()
    }

    pub(super) async fn setting(&self, name: &str, setting: Setting) -> Result<String> {
        let place = match setting {
            Setting::Password => {
                return Ok(getent("shadow", name)
                    .await?
                    .and_then(|it| it.get(1).cloned())
                    .unwrap_or("*".into()));
            }
            Setting::Uid => 2,
            Setting::PrimaryGroup => 3,
            Setting::Gecos => 4,
            Setting::Home => 5,
            Setting::Shell => 6,
        };
        Ok(self.fields.get(place).cloned().unwrap_or_default())
    }
}

fn flag(setting: Setting) -> &'static str {
    match setting {
        Setting::Uid => "--uid",
        Setting::PrimaryGroup => "--gid",
        Setting::Gecos => "--comment",
        Setting::Home => "-d",
        Setting::Shell => "--shell",
        Setting::Password => "--password",
    }
}

/// Through standard input, as anyone can read a command line.
pub(super) async fn set_password(program: &str, name: &str, hash: &str) -> Result<()> {
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{name}:{hash}")?;
    input.rewind()?;
    program::output_of(program::command(program).arg("--encrypted").stdin(input)).await.map(drop)
}

/// Fedora CoreOS has groups such as `docker` in /usr/lib/group, where `usermod` adds nobody and
/// still succeeds.
async fn make_local(group: &str) -> Result<()> {
    let Some(fields) = getent("group", group).await? else { return Ok(()) };
    let local = std::fs::read_to_string("/etc/group")?;
    if !local.lines().any(|line| line.split(':').next() == fields.first().map(String::as_str)) {
        let mut file = std::fs::File::options().append(true).open("/etc/group")?;
        let start = if local.ends_with('\n') { "" } else { "\n" };
        file.write_all(format!("{start}{}\n", fields.join(":")).as_bytes())?;
    }
    Ok(())
}

pub(super) async fn mend(
    user: &User,
    exists: bool,
    mut settings: BTreeMap<Setting, String>,
    joins: &[String],
    leaves: &[String],
) -> Result<()> {
    let (name, password) = (user.name.as_str(), settings.remove(&Setting::Password));
    let mut command = program::command(if exists { "usermod" } else { "useradd" });
    command.args(settings.iter().flat_map(|(setting, value)| [flag(*setting), value]));
    if exists {
        command.args(settings.contains_key(&Setting::Home).then_some("--move-home"));
        command.args((!joins.is_empty()).then_some("--append"));
    } else {
        // As Ignition does: with `!`, sshd would refuse its keys too.
        command.args([flag(Setting::Password), "*"]).args(&user.flags);
        command.args(
            (!user.flags.iter().any(|flag| flag == "--no-create-home")).then_some("--create-home"),
        );
    }
    for group in joins {
        make_local(group).await?;
    }
    if !joins.is_empty() {
        command.args(["--groups", &joins.join(",")]);
    }
    if !exists || !settings.is_empty() || !joins.is_empty() {
        program::output_of(command.args(["--", name])).await?;
    }
    for group in leaves {
        program::output("gpasswd", &["--delete", name, "--", group]).await?;
    }
    match password {
        Some(hash) => set_password("chpasswd", name, &hash).await,
        None => Ok(()),
    }
}
