//! Fetches a branch with the `git` program, and writes its files out.
//!
//! Git gets no settings but these, and of the environment only the proxies and CAs. So nothing in a
//! repository, such as a filter in its attributes, can name a program for it to run.

use std::{
    env, fs, io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use lariat_model::{
    Secret, Size,
    sync::{Commit, Settings},
    text,
};
use secrecy::ExposeSecret;
use tokio::{io::AsyncReadExt, process::Command};

const PATIENCE: Duration = Duration::from_secs(240);
const LARGEST_OUTPUT: u64 = 16 << 20;
const MOST_FILES: usize = 50_000;
const LARGEST_TREE: u64 = 2 << 30;
const PASSED_ON: [&str; 7] =
    ["PATH", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// The files of a commit. They go when it is dropped, and so does the SSH key.
pub(super) struct Checkout {
    pub(super) commit: Commit,
    scratch: Scratch,
}

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

impl Checkout {
    pub(super) fn root(&self) -> PathBuf {
        self.scratch.0.join("tree")
    }
}

/// `folder` keeps what has been fetched, so that the next time is quick.
pub(super) async fn check_out(folder: &Path, settings: &Settings) -> Result<Checkout, String> {
    let unwritable = |error: io::Error| format!("cannot write to {}: {error}", folder.display());
    let folder = &std::path::absolute(folder).map_err(unwritable)?;
    let (cache, scratch) =
        (folder.join("cache.git"), prepare(folder, settings).map_err(unwritable)?);
    let git = Git { cache: &cache, scratch: &scratch.0, settings };
    let fetched = tokio::time::timeout(PATIENCE, git.fetch()).await;
    let fetched = fetched.unwrap_or_else(|_| {
        Err("git did not finish in 4 minutes: check the way to the Git server".into())
    });
    if fetched.is_err() {
        // A crash may have left a lock in it, which would fail every later fetch.
        _ = fs::remove_dir_all(&cache);
    }
    Ok(Checkout { commit: fetched?, scratch })
}

fn prepare(folder: &Path, settings: &Settings) -> io::Result<Scratch> {
    let scratch = folder.join("scratch");
    _ = fs::remove_dir_all(&scratch);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(scratch.join("tree"))?;
    let scratch = Scratch(scratch);
    for (name, text) in
        [("key", plain(&settings.ssh_key)), ("known_hosts", settings.known_hosts.as_deref())]
    {
        if let Some(text) = text {
            let mut file = fs::File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(scratch.0.join(name))?;
            // OpenSSH refuses a key with carriage returns, or with no line break at its end.
            io::Write::write_all(
                &mut file,
                format!("{}\n", text.trim().replace('\r', "")).as_bytes(),
            )?;
        }
    }
    Ok(scratch)
}

pub(super) fn plain(secret: &Option<Secret>) -> Option<&str> {
    if let Some(Secret::Plain(secret)) = secret { Some(secret.expose_secret()) } else { None }
}

struct Git<'a> {
    cache: &'a Path,
    scratch: &'a Path,
    settings: &'a Settings,
}

impl Git<'_> {
    async fn fetch(&self) -> Result<Commit, String> {
        let Settings { url, branch, .. } = self.settings;
        self.run(&["init", "--quiet", "--bare", "--template="]).await?;
        let wanted = format!("+refs/heads/{branch}:refs/heads/followed");
        let fetch = [
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            url,
            &wanted,
        ];
        self.run(&fetch).await.map_err(|why| format!("cannot fetch branch {branch}: {why}"))?;

        // A few objects can stand for any number of files.
        let sizes = self.run(&["ls-tree", "-r", "-t", "-l", "followed"]).await?;
        let size_of = |line: &str| line.split_whitespace().nth(3)?.parse::<u64>().ok();
        if sizes.lines().count() > MOST_FILES
            || sizes.lines().filter_map(size_of).sum::<u64>() > LARGEST_TREE
        {
            let most = Size(LARGEST_TREE);
            return Err(format!(
                "a commit may hold {MOST_FILES} files and {most}: give the fleet a repository of its own"
            ));
        }
        self.run(&["--work-tree=tree", "read-tree", "--reset", "-u", "followed"]).await?;
        let head = self.run(&["log", "-1", "--format=%H %s", "followed", "--"]).await?;
        let (id, subject) = head.split_once(' ').ok_or("git named no commit")?;
        Ok(Commit { id: id.into(), subject: text::line(subject, 200) })
    }

    async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut child = self
            .command()
            .args(arguments)
            .spawn()
            .map_err(|error| format!("cannot run git ({error}): install it on the server"))?;
        let (Some(output), Some(errors)) = (child.stdout.take(), child.stderr.take()) else {
            return Err("git's output cannot be read".into());
        };
        let (output, errors) = tokio::join!(read(output), read(errors));
        match child.wait().await {
            _ if output.len() as u64 >= LARGEST_OUTPUT => {
                Err(format!("a commit may hold {MOST_FILES} files at most"))
            }
            Ok(status) if status.success() => Ok(output),
            // Git's own advice is to change a setting that this server does not read.
            _ if errors.contains("dubious ownership") => Err(
                "the folder belongs to another user, whose Git settings could run programs here: \
                 give it to the server's user, or follow it over SSH or HTTPS"
                    .into(),
            ),
            _ => {
                let secrets = [plain(&self.settings.token).map(String::from), self.login()];
                let errors = secrets
                    .iter()
                    .flatten()
                    .fold(errors, |told, secret| told.replace(secret, Secret::MASK));
                Err(text::line(&errors.split_whitespace().collect::<Vec<_>>().join(" "), 600))
            }
        }
    }

    fn login(&self) -> Option<String> {
        let username = self.settings.username.as_deref().unwrap_or("git");
        Some(BASE64_STANDARD.encode(format!("{username}:{}", plain(&self.settings.token)?)))
    }

    fn command(&self) -> Command {
        let mut settings =
            vec![("gc.autoDetach", "false".to_owned()), ("maintenance.autoDetach", "false".into())];
        settings.push(("gc.pruneExpire", "now".into()));
        if let Some(login) = self.login() {
            // A redirect would take the header to wherever it leads.
            settings.extend([
                ("http.extraHeader", format!("Authorization: Basic {login}")),
                ("http.followRedirects", "false".into()),
            ]);
        }
        let mut git = Command::new("git");
        let passed = env::vars_os()
            .filter(|(name, _)| PASSED_ON.iter().any(|it| name.eq_ignore_ascii_case(it)));
        git.env_clear().envs(passed).current_dir(self.scratch).kill_on_drop(true);
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        git.envs([
            ("GIT_DIR", self.cache),
            ("GIT_INDEX_FILE", &self.scratch.join("index")),
            ("SCRATCH", self.scratch),
        ]);
        git.envs(
            [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")]
                .into_iter()
                .filter_map(|(from, to)| Some((to, env::var_os(from)?))),
        );
        git.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file"),
            (
                "GIT_SSH_COMMAND",
                "cd \"$SCRATCH\" && ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -i key \
                 -o StrictHostKeyChecking=yes -o UserKnownHostsFile=known_hosts -o ConnectTimeout=20",
            ),
            ("GIT_SSH_VARIANT", "ssh"),
        ]);
        // Not with -c, since others can read a command line.
        git.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (number, (key, value)) in settings.into_iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{number}"), key)
                .env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        git
    }
}

/// The pipe closes at the limit, which ends the writer.
async fn read(pipe: impl AsyncReadExt + Unpin) -> String {
    let mut bytes = Vec::new();
    _ = pipe.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}
