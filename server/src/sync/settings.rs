//! What the settings of Git sync may be. They become arguments of `git`, and are shown.

use std::path::{Component, Path};

use lariat_model::{Secret, sync::Settings};

use super::git::plain;

/// Puts the old secrets in place of those that are masked, and checks the whole.
pub(super) fn complete(new: &mut Settings, mut old: Settings) -> Result<(), String> {
    let is_elsewhere = host_of(&new.url) != host_of(&old.url);
    for ((key, secret), (_, known)) in new.secrets().into_iter().zip(old.secrets()) {
        match secret {
            Some(Secret::Masked) if key == "token" && is_elsewhere => {
                return Err("the token is for another server: give it again, or remove it".into());
            }
            Some(Secret::Masked) => *secret = known.take(),
            Some(Secret::Env(_) | Secret::File(_)) => {
                return Err(format!("`{key}`: the API reads no `env` or `file`"));
            }
            Some(Secret::Plain(_)) | None => {}
        }
    }
    check(new).map_err(String::from)
}

fn host_of(url: &str) -> Option<(String, Option<u16>)> {
    let url = url::Url::parse(url).ok()?;
    Some((url.host_str()?.into(), url.port_or_known_default()))
}

fn check(settings: &Settings) -> Result<(), &'static str> {
    let Settings {
        url, branch, paths, username, token, ssh_key, known_hosts, webhook_secret, ..
    } = settings;
    let unless = |fine: bool, why| if fine { Ok(()) } else { Err(why) };
    let is_line =
        |text: &str| (1..=1_000).contains(&text.len()) && !text.contains(char::is_control);

    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let authority = rest.split('/').next().unwrap_or_default();
    let is_ssh = scheme == "ssh"
        || scheme.is_empty() && authority.contains(':') && !authority.contains("::");
    let is_known =
        is_ssh || ["https", "http", "git", "file"].contains(&scheme) || url.starts_with('/');
    unless(
        is_line(url) && is_known && !rest.starts_with('-'),
        "`url` is https://…, ssh://…, git://…, user@host:path, or the full path of a folder on the server",
    )?;
    let login = authority.rsplit_once('@').map(|(login, _)| login);
    unless(
        login.is_none_or(|login| is_ssh && !login.contains(':'))
            && !(scheme.starts_with("http") && rest.contains('?')),
        "`url` is shown to others, so it may hold no login or query: use `username` and `token`",
    )?;
    let is_local = host_of(url)
        .is_some_and(|(host, _)| ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()));
    unless(
        token.is_none() || scheme == "https" || scheme == "http" && is_local,
        "`token` is sent only to an https:// URL",
    )?;
    unless(plain(token).is_none_or(|token| !token.is_empty()), "`token` is empty")?;
    unless(
        username.as_deref().is_none_or(|it| is_line(it) && !it.contains(':')),
        "`username` is one line, with no `:`",
    )?;
    unless(
        !is_ssh || ssh_key.is_some() && known_hosts.is_some(),
        "SSH needs `ssh_key`, and `known_hosts` with the Git server's keys as ssh-keyscan prints them",
    )?;
    unless(
        plain(webhook_secret).is_none_or(|it| it.len() >= 16),
        "`webhook_secret` has 16 characters or more",
    )?;

    let is_plain = |c: char| c.is_alphanumeric() || "-_./+#@".contains(c);
    unless(
        is_line(branch) && branch.chars().all(is_plain) && !branch.contains(".."),
        "`branch` is the name of a branch, such as main",
    )?;
    let is_inside = |path: &String| {
        is_line(path)
            && Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    unless(
        (1..=16).contains(&paths.len()) && paths.iter().all(is_inside),
        "`paths` has 1 to 16 files or folders, each from the top of the repository and with no `..`",
    )
}
