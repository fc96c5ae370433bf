//! An installed agent follows the server's.

use std::io::Write;

use serde_json::json;

use super::*;

const INSTALLED: &str = "node/usr/local/bin/lariat";

struct Agent(Child);

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// With the agent's files under `node`, as the command of `host enroll` leaves them.
fn enrolled() -> Site {
    let site = Site::new();
    let interfaces = fs::read_dir("/sys/class/net").unwrap();
    let addresses =
        interfaces.map(|it| fs::read_to_string(it.unwrap().path().join("address")).unwrap());
    let mac = addresses.filter(|it| it.len() == 18 && !it.starts_with("00:00:00")).max();
    site.ok(&format!(
        "host set here group=rack macs=['{}']",
        mac.expect("this machine has no NIC").trim()
    ));
    let command = site.ok("host enroll here");
    let token = &command.split("then echo ").nth(1).unwrap()[..64];
    site.write(
        "invitation",
        json!({"token": token, "servers": [site.https()], "ca": site.read("data/ca.pem")})
            .to_string(),
    );
    succeeds(
        site.command("agent --join --root node")
            .stdin(File::open(site.path("invitation")).unwrap()),
    );
    fs::create_dir_all(site.path(INSTALLED).parent().unwrap()).unwrap();
    copy(&site, INSTALLED, "");
    site
}

/// This program, made another by what follows it. A child writes it: another test's fork would
/// hold the file open, and so keep it from being run.
fn copy(site: &Site, to: &str, mark: &str) {
    let mut shell = Command::new("sh");
    let script = r#"cat "$0" - >new && chmod +x new && mv new "$1""#;
    shell.args(["-c", script, env!("CARGO_BIN_EXE_lariat"), to]).current_dir(&site.dir);
    let mut child = shell.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(mark.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

/// Until the timeline has this message.
fn run_until(site: &Site, message: &str) {
    let mut command = Command::new(site.path(INSTALLED));
    let _agent =
        Agent(command.args(["agent", "--root", "node"]).current_dir(&site.dir).spawn().unwrap());
    site.eventually(message, || site.ok("host events here").contains(message).then_some(()));
}

fn is_marked(site: &Site, mark: &str) -> bool {
    fs::read(site.path(INSTALLED)).unwrap().ends_with(mark.as_bytes())
}

#[test]
fn an_agent_takes_the_servers_unless_that_cannot_check_in() {
    let site = enrolled();
    run_until(&site, "cannot check in: it is no agent");

    copy(&site, "data/agents/x86_64", "second");
    run_until(&site, "Updated the agent");
    assert!(is_marked(&site, "second"));
    assert_eq!(site.path(INSTALLED).parent().unwrap().read_dir().unwrap().count(), 1);
    assert!(site.ok("agent --once --root node").starts_with("ok, revision"));
    assert!(site.ok("recap").ends_with("2 unmanaged, 1 current\n"));
}

#[test]
fn an_agent_that_keeps_restarting_puts_the_one_before_it_back() {
    let site = enrolled();
    copy(&site, "node/usr/local/bin/.lariat.previous", "first");
    copy(&site, "data/agents/x86_64", "");
    let digest = succeeds(Command::new("sha256sum").arg(site.path(INSTALLED)));
    site.write("node/var/lib/lariat/update.json", json!({"trial": [&digest[..64], 3]}).to_string());
    run_until(&site, "so the one before it is back");
    assert!(is_marked(&site, "first"));
}
