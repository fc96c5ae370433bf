//! iPXE: it runs the server's scripts, so their URLs and their retries are the real ones.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::sleep;

use super::{Machine, Step, dhcp, http, image};

/// About when its back-off gives up on a SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

struct Ipxe<'a> {
    machine: &'a Machine,
    http: reqwest::Client,
    settings: HashMap<String, String>,
    kernel_line: Option<String>,
    has_initramfs: bool,
}

/// What follows a command that has not failed.
enum Then {
    Next,
    Goto(String),
    Exit,
    Boot(String),
}

/// The line of the kernel that it starts, or None if a script sends the machine to its disk.
pub(super) async fn run(machine: &Machine) -> Result<Option<String>> {
    let bound = dhcp::IPXE.bind(machine).await?;
    let settings = [
        ("platform", "efi".into()),
        ("buildarch", "x86_64".into()),
        ("next-server", bound.next_server.to_string()),
        ("netX/mac:hexhyp", machine.mac().hyphenated()),
    ];
    let mut ipxe = Ipxe {
        machine,
        http: http::plain_client(bound.lease.address, CONNECT_TIMEOUT)?,
        settings: settings.map(|(name, value)| (name.into(), value)).into(),
        kernel_line: None,
        has_initramfs: false,
    };
    let disk_boots = machine.state().record.disk_boots;
    match ipxe.chain(&bound.file).await? {
        Then::Boot(kernel_line) => Ok(Some(kernel_line)),
        _ if machine.state().record.disk_boots > disk_boots => Ok(None),
        _ => bail!("the script gave up"),
    }
}

impl Ipxe<'_> {
    async fn chain(&mut self, url: &str) -> Result<Then> {
        let script = String::from_utf8(self.fetch(Step::Script, url).await?)?;
        ensure!(script.starts_with("#!ipxe"), "{url} is no script");
        let lines: Vec<_> = script.lines().map(str::trim).collect();
        let has = |command| script.split_whitespace().any(|word| word == command);
        if has("kernel") {
            self.machine.state().record.installers += 1;
        } else if !has("chain") {
            self.machine.state().record.disk_boots += 1;
        }

        let mut at = 0;
        while let Some(line) = lines.get(at) {
            match self.line(line).await? {
                Then::Next => at += 1,
                Then::Goto(label) => {
                    let found = lines.iter().position(|it| it.strip_prefix(':') == Some(&label));
                    at = found.with_context(|| format!("the script has no label {label}"))?;
                }
                end => return Ok(end),
            }
        }
        Ok(Then::Exit)
    }

    /// Commands joined by `||` and `&&`. An empty one succeeds, and a line that fails ends the script.
    async fn line(&mut self, line: &str) -> Result<Then> {
        if line.starts_with(['#', ':']) {
            return Ok(Then::Next);
        }
        let words: Vec<_> = line.split_whitespace().collect();
        let is_joint = |word: &&str| ["||", "&&"].contains(word);
        let joints: Vec<_> = words.iter().copied().filter(is_joint).collect();
        let commands: Vec<_> = words.split(is_joint).collect();
        let mut last = Ok(Then::Next);
        for (number, command) in commands.into_iter().enumerate() {
            if number == 0 || last.is_ok() == (joints[number - 1] == "&&") {
                let words: Vec<_> = command.iter().map(|word| self.expand(word)).collect();
                last = self.command(&words).await;
            }
            if !matches!(last, Ok(Then::Next) | Err(_)) {
                break;
            }
        }
        last
    }

    fn expand(&self, word: &str) -> String {
        let Some((head, (name, tail))) =
            word.split_once("${").and_then(|(head, rest)| Some((head, rest.split_once('}')?)))
        else {
            return word.into();
        };
        [head, self.settings.get(name).map_or("", String::as_str), &self.expand(tail)].concat()
    }

    async fn command(&mut self, words: &[String]) -> Result<Then> {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words[..] {
            [] | ["echo", ..] => {}
            ["goto", label] => return Ok(Then::Goto(label.into())),
            ["exit", ..] => return Ok(Then::Exit),
            ["sleep", seconds] => sleep(Duration::from_secs(seconds.parse()?)).await,
            ["iseq", one, other] => ensure!(one == other, "{one} is not {other}"),
            ["isset", value] => ensure!(!value.is_empty(), "it is not set"),
            ["set", name, ref value @ ..] => {
                let name = name.split_once(':').map_or(name, |(name, _)| name);
                self.settings.insert(name.into(), value.join(" "));
            }
            ["inc", name] => {
                let value = self.settings.entry(name.into()).or_insert_with(|| "0".into());
                *value = (value.parse::<i32>()? + 1).to_string();
            }
            ["imgfree"] => (self.kernel_line, self.has_initramfs) = (None, false),
            ["kernel", url, ref arguments @ ..] => {
                image::check(image::KERNEL, &self.fetch(Step::Kernel, url).await?)?;
                self.kernel_line = Some(arguments.join(" "));
            }
            ["initrd", .., url] => {
                image::check(image::INITRAMFS, &self.fetch(Step::Initramfs, url).await?)?;
                self.has_initramfs = true;
            }
            ["boot"] => {
                let kernel_line = self.kernel_line.take().filter(|_| self.has_initramfs);
                return kernel_line.map(Then::Boot).context("there is nothing to boot");
            }
            ["chain", .., url] => return Box::pin(self.chain(url)).await,
            _ => {
                let unknown = format!("this iPXE does not know `{}`", words.join(" "));
                self.machine.log(unknown.clone());
                bail!(unknown);
            }
        }
        Ok(Then::Next)
    }

    async fn fetch(&self, step: Step, url: &str) -> Result<Vec<u8>> {
        Ok(self.machine.exchange(step, http::fetch(self.http.get(url), Duration::MAX)).await?)
    }
}
