//! The other servers: whether each can be reached, and is set up like this one. A machine is
//! answered by whichever it happens to ask.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use futures_util::future::join_all;
use lariat_model::{
    doctor::{Check, Finding},
    text,
};

use crate::{
    App, Config, Result, blobs,
    error::chain,
    loaders::LOADERS,
    servers::{self, calls},
    store::servers::ServerRow,
};

const MOST_FILES: usize = 10_000;
const DEEPEST: usize = 16;
/// A larger file is compared by its size.
const LARGEST_HASHED: u64 = 4 << 20;
/// Overrides here are rendered into hosts' revisions, by whichever server makes an edit.
const ROLES: &str = "boot-templates/roles/";

type Marks = BTreeMap<String, String>;

/// The flags that all servers should agree on.
pub(crate) fn shared_settings(config: &Config) -> Marks {
    let ca = config.power.bmc_ca.as_ref().and_then(|path| blobs::hash(path).ok());
    let settings = [
        ("--power-gap", format!("{:?}", config.power.gap)),
        ("--power-interval", format!("{:?}", config.power.interval)),
        ("--bmc-ca", format!("{ca:?}")),
        ("--sync-env", format!("{:?}", BTreeSet::from_iter(&config.sync_env))),
    ];
    settings.map(|(flag, value)| (flag.into(), value)).into()
}

/// A mark for each file that the operator provides, by its path in the data folder.
pub(crate) async fn own_files(app: &App) -> Marks {
    let data_dir = app.data_dir.clone();
    let mark_all = move || {
        let mut marks = Marks::new();
        for loader in LOADERS.iter() {
            if let Ok(path) = loader.find(&data_dir) {
                mark(&path, format!("ipxe/{}", loader.name), &mut marks);
            }
        }
        for folder in ["boot-templates", "files"] {
            mark(&data_dir.join(folder), folder.into(), &mut marks);
        }
        marks
    };
    tokio::task::spawn_blocking(mark_all).await.unwrap_or_default()
}

fn mark(path: &Path, name: String, marks: &mut Marks) {
    let has_room = marks.len() < MOST_FILES && name.matches('/').count() < DEEPEST;
    let Some(found) = path.metadata().ok().filter(|_| has_room) else { return };
    if found.is_dir() {
        let entries = path.read_dir().into_iter().flatten().flatten();
        for entry in BTreeSet::from_iter(entries.map(|entry| entry.file_name())) {
            mark(&path.join(&entry), format!("{name}/{}", entry.display()), marks);
        }
    } else if found.is_file() {
        let hash = (found.len() <= LARGEST_HASHED).then(|| blobs::hash(path).ok()).flatten();
        marks.insert(name, hash.map_or(found.len().to_string(), |hash| hash.hex()));
    }
}

pub(super) async fn compare(app: &App) -> Result<Vec<Finding>> {
    servers::note(app).await?;
    let roster = app.store.read().await?.servers().await?;
    let (own, fellows): (Vec<_>, Vec<_>) = roster.iter().partition(|it| it.id == app.roster.id());
    let Some(own) = own.first().filter(|_| !fellows.is_empty()) else { return Ok(vec![]) };
    let files = own_files(app).await;
    Ok(join_all(fellows.iter().map(|it| compare_one(app, (own, &files), it))).await.concat())
}

async fn compare_one(app: &App, own: (&ServerRow, &Marks), other: &ServerRow) -> Vec<Finding> {
    if !other.is_live() {
        return vec![Check::Server.warning(
            format!("server {other} is {}, since {:.0}", other.state(), other.seen_at),
            format!("start it, or if it is gone for good, run `lariat server forget {}`", other.id),
        )];
    }
    let mut findings = flags_and_versions(own.0, other);
    let theirs = async {
        let reply = calls::get(app, other, calls::FILES).await?;
        reply.json::<Marks>().await.map_err(|error| chain(&error.without_url()))
    };
    match theirs.await {
        Ok(theirs) => findings.extend(files(own.1, &theirs, other)),
        Err(why) => findings.push(Check::Server.problem(
            format!("server {other} cannot be reached, so its images cannot be fetched: {why}"),
            "open its HTTPS port to this server, and give it an --advertise address of its own",
        )),
    }
    if findings.is_empty() {
        findings
            .push(Check::Server.ok(format!("server {other} is live, and set up like this one")));
    }
    findings
}

fn flags_and_versions(own: &ServerRow, other: &ServerRow) -> Vec<Finding> {
    let (own, theirs, mut findings) = (&own.about, &other.about, Vec::new());
    let has_other_agent = (own.agents.iter())
        .any(|(each, ours)| theirs.agents.get(each).is_some_and(|it| it != ours));
    if own.version != theirs.version {
        findings.push(Check::Server.warning(
            format!("server {other} runs {}, and this one {}", theirs.version, own.version),
            "upgrade the older one before the next edit of the inventory",
        ));
    } else if has_other_agent {
        findings.push(Check::Server.warning(
            format!("server {other} hands out another agent than this one"),
            "give both the same executable, and the same files in agents/",
        ));
    }
    let flags = differing(&own.settings, &theirs.settings);
    if !flags.is_empty() {
        findings.push(Check::Server.warning(
            format!("server {other} differs from this one in {}", text::list(flags)),
            "start both with the same",
        ));
    }
    findings
}

fn files(own: &Marks, theirs: &Marks, other: &ServerRow) -> Vec<Finding> {
    let (roles, rest): (Vec<_>, Vec<_>) =
        differing(own, theirs).into_iter().partition(|name| name.starts_with(ROLES));
    let found = |names: &[&String]| {
        format!("server {other} differs from this one in {}", text::line(&text::list(names), 400))
    };
    let mut findings = Vec::new();
    if !roles.is_empty() {
        let remedy =
            "make them the same: until then each edit can move hosts from one to the other";
        findings.push(Check::Server.problem(found(&roles), remedy));
    }
    if !rest.is_empty() {
        let remedy = "make them the same, since a machine may ask either server";
        findings.push(Check::Server.warning(found(&rest), remedy));
    }
    findings
}

fn differing<'a>(own: &'a Marks, theirs: &'a Marks) -> Vec<&'a String> {
    let names = BTreeSet::from_iter(own.keys().chain(theirs.keys()));
    names.into_iter().filter(|name| own.get(*name) != theirs.get(*name)).collect()
}
