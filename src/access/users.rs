//! `lariat user`.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use lariat_files::read_secret;
use lariat_model::{
    Name, Secret,
    access::{Access, Level, User, UserName, UserView},
};
use reqwest::{Method, header};
use rustix::termios::{self, LocalModes, OptionalActions};
use serde_json::Value;

use crate::{
    client::Client,
    one_of,
    output::{Output, ago},
};

/// In bytes. It is more than the server takes, so one that is cut is refused.
const LONGEST_LINE: u64 = 4_096;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List them all
    List,
    /// Add one, or change one. What is not given stays as it is
    Set(Settings),
    /// Delete one, with their tokens and sessions
    Delete { name: UserName },
}

#[derive(Args)]
pub(crate) struct Settings {
    name: UserName,
    /// What they may do. A new user needs one
    #[arg(long, value_parser = one_of!(Level))]
    level: Option<Level>,
    /// Only for the hosts of these groups [default for a new user: the whole site]
    #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
    groups: Option<Vec<Name>>,
    /// Take the limit to some groups away
    #[arg(long, conflicts_with = "groups")]
    whole_site: bool,
    /// A file with the password, or `-` for standard input [default for a new user: -]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

pub(crate) async fn run(client: &Client, out: Output, command: Command) -> Result<()> {
    match command {
        Command::List => {
            let header = ["NAME", "ACCESS", "SIGNS IN BY", "SIGNED IN"];
            out.table(&client.list("users", "", "").await?, header, row)
        }
        Command::Set(settings) => set(client, out, settings).await,
        Command::Delete { name } => {
            client.call(Method::DELETE, &format!("users/{name}")).await?;
            out.done(format!("deleted user {name}"))
        }
    }
}

fn row(UserView { name, access, external, signed_in_at }: UserView) -> [String; 4] {
    let way = if external { "OpenID Connect" } else { "password" };
    [name.to_string(), access.to_string(), way.into(), ago(signed_in_at)]
}

async fn set(client: &Client, out: Output, settings: Settings) -> Result<()> {
    let Settings { name, level, groups, whole_site, password_file } = settings;
    let route = format!("users/{name}");
    let old = match client.find(client.request(Method::GET, &route)).await? {
        Some(found) => Some(found.json::<UserView>().await?.access),
        None => None,
    };
    let is_new = old.is_none();
    ensure!(
        is_new || level.is_some() || groups.is_some() || whole_site || password_file.is_some(),
        "say what to change, with --level, --groups, --whole-site or --password-file"
    );
    let level = level.or(old.as_ref().map(|old| old.level));
    let level =
        level.with_context(|| format!("there is no user named {name}: give --level to add one"))?;
    let kept = old.and_then(|old| old.groups).filter(|_| !whole_site);
    let groups = groups.map(FromIterator::from_iter).or(kept);
    let password_file = password_file.or(is_new.then(|| "-".into()));
    let password = password_file.as_deref().map(read_password).transpose()?;

    let mut request = client.request(Method::PUT, &route);
    if is_new {
        request = request.header(header::IF_NONE_MATCH, "*");
    }
    let user = User { level, groups, password: password.as_deref().map(Secret::new) };
    let view: Value = client.json(request.json(&user)).await?;
    let (verb, access) =
        (if is_new { "added" } else { "saved" }, Access { level, groups: user.groups });
    out.data(&view, || Ok(format!("{verb} user {name}, {access}")))
}

fn read_password(path: &Path) -> Result<String> {
    if path != "-" {
        return read_secret(path);
    }
    if !io::stdin().is_terminal() {
        let password = read_line()?;
        ensure!(
            !password.is_empty(),
            "standard input has no password: pipe one in, or give --password-file"
        );
        return Ok(password);
    }
    let password = ask("Password: ")?;
    ensure!(password == ask("Again: ")?, "the two passwords differ, so nothing was saved");
    Ok(password)
}

/// What is typed is not shown.
fn ask(prompt: &str) -> Result<String> {
    let before = termios::tcgetattr(io::stdin())?;
    let mut quiet = before.clone();
    quiet.local_modes.remove(LocalModes::ECHO);
    quiet.local_modes.insert(LocalModes::ECHONL);
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
    eprint!("{prompt}");
    let line = read_line();
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &before)?;
    line
}

fn read_line() -> Result<String> {
    let mut line = String::new();
    let read = io::stdin().lock().take(LONGEST_LINE).read_line(&mut line);
    read.context("cannot read the password from standard input")?;
    Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}
