use std::{env, fs, net::SocketAddr, path::Path, time::Duration};

use lariat_model::{
    agent::{Install, Installer, Report, files},
    hash,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    process::Command,
    sync::watch,
};

use super::{install_crypto, order};
use crate::{
    family::Family,
    install::{
        first_boot,
        flatcar::{self, Release},
        installer::{self, Stopped},
        written::Expected,
    },
    leftovers,
    state::State,
};

const IMAGE: &str = "/mirror/4593.2.5/flatcar_production_image.bin.bz2";

/// Serves the image and this signature, after being busy for the first few requests.
async fn mirror(signature: Option<&'static str>, mut busy: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address: SocketAddr = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut stream).lines();
            let request = lines.next_line().await.unwrap().unwrap();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let (status, body) = match (request.split(' ').nth(1).unwrap(), signature) {
                _ if busy > 0 => (503, ""),
                (IMAGE, _) => (200, "flatcar"),
                (path, Some(signature)) if path == format!("{IMAGE}.sig") => (200, signature),
                _ => (404, ""),
            };
            busy = busy.saturating_sub(1);
            let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
            stream.write_all(reply.as_bytes()).await.ok();
        }
    });
    format!("http://{address}/mirror/")
}

fn release(base_url: &str) -> Release<'_> {
    Release { base_url, version: "4593.2.5", board: "arm64-usr" }
}

/// As the agent would run it on a node that has a proxy, which here serves nothing.
async fn stand_in(base_url: String, disk: &Path, config: &Path) -> Command {
    let (version, board) = ("4593.2.5".into(), "amd64-usr".into());
    let order =
        Install { installer: Installer::FlatcarInstall { base_url, version, board }, ..order() };
    let mut command = installer::command(disk.to_str().unwrap(), config.to_str().unwrap(), &order);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/install/tests");
    command.env("PATH", format!("{folder}:{}", env::var("PATH").unwrap()));
    command.env("http_proxy", mirror(None, u32::MAX).await);
    command
}

async fn supervise(command: Command) -> Result<(), Stopped> {
    installer::supervise(command, Duration::from_secs(60), watch::Sender::default()).await
}

#[tokio::test]
async fn flatcar_comes_from_the_mirror_with_the_config_the_console_and_the_arguments() {
    let (disk, config) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (disk, base_url) = (disk.path(), mirror(Some("signed flatcar"), 0).await);
    fs::write(&config, "{}").unwrap();
    flatcar::dry_run(stand_in(base_url.clone(), disk, config.path()).await).await.unwrap();
    assert_eq!(fs::read_dir(disk).unwrap().count(), 0);

    supervise(stand_in(base_url, disk, config.path()).await).await.unwrap();
    assert_eq!(fs::read_to_string(disk.join("image")).unwrap(), "flatcar");
    let grub_lines = flatcar::grub_lines(&order());
    let expected = Expected { family: Family::Flatcar, digest: hash::sha256(b"{}"), grub_lines };
    assert!(expected.check(disk).unwrap_err().to_string().contains("grub.cfg"));

    fs::write(disk.join("grub.cfg"), "set oem_id=\"x\"").unwrap();
    for _ in 0..2 {
        flatcar::extend_grub_config(disk, &expected.grub_lines).unwrap();
    }
    expected.check(disk).unwrap();
    assert_eq!(
        flatcar::grub_config(disk).unwrap(),
        "set oem_id=\"x\"\nset linux_console=\"console=ttyS1,115200n8\"\n\
         set linux_append=\"$linux_append quiet isolcpus=1,3\"\n"
    );
    fs::write(disk.join("config.ign"), "{ }").unwrap();
    assert!(expected.check(disk).is_err());
}

#[test]
fn without_console_or_arguments_flatcars_own_defaults_stay() {
    assert_eq!(flatcar::grub_lines(&Install { console: None, kernel_args: vec![], ..order() }), "");
}

#[tokio::test]
async fn a_bad_signature_is_reported_with_what_became_of_the_disk() {
    let (disk, config) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let command = stand_in(mirror(Some("forged"), 0).await, disk.path(), config.path()).await;
    let report = supervise(command).await.unwrap_err().report(Family::Flatcar, &Default::default());
    let Report::Failed { cause, log, .. } = report else { panic!() };
    assert!(cause.starts_with("flatcar-install failed") && cause.ends_with("partly written"));
    assert_eq!(log.as_deref(), Some("the signature is bad"));
}

#[tokio::test]
async fn what_would_stop_the_installer_is_found_beforehand() {
    install_crypto();
    let check = async |signature, busy| {
        release(&mirror(signature, busy).await).check_mirror(Duration::ZERO).await
    };
    check(Some(""), 3).await.unwrap();
    assert!(check(None, 0).await.unwrap_err().cause.contains(".sig cannot be fetched (404"));
    assert!(check(Some(""), 99).await.unwrap_err().cause.contains(".bz2 cannot be fetched (503"));

    release("").check_board("aarch64").unwrap();
    assert!(release("").check_board("x86_64").unwrap_err().cause.contains("arm64-usr"));

    let (empty, config) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut absent = stand_in(String::new(), empty.path(), config.path()).await;
    absent.env("PATH", empty.path());
    assert!(flatcar::dry_run(absent).await.unwrap_err().cause.contains("run flatcar-install"));
    let no_disk = stand_in(String::new(), config.path(), config.path()).await;
    assert!(flatcar::dry_run(no_disk).await.unwrap_err().cause.contains("is no disk"));

    flatcar::check_room(config.path()).unwrap();
    config.as_file().set_len(70 << 20).unwrap();
    assert!(flatcar::check_room(config.path()).unwrap_err().cause.contains("70 MiB"));
}

#[test]
fn the_agent_goes_to_opt_and_later_removes_the_config_that_holds_its_key_and_no_other() {
    let compose = |key| {
        let base = json!({"ignition": {"version": "3.3.0"}});
        String::from_utf8(first_boot::compose(base, Family::Flatcar, b"", key, "").unwrap())
            .unwrap()
    };
    let config: Value = serde_json::from_str(&compose("own key")).unwrap();
    assert_eq!(config["storage"]["files"][0]["path"], "/opt/bin/lariat");

    let root = tempfile::tempdir().unwrap();
    let state = State::new(root.path());
    state.write(files::KEY, "own key").unwrap();
    for file in ["/oem/config.ign", "/usr/share/oem/config.ign"] {
        for (key, stays) in [("own key", false), ("another key", true)] {
            state.write(file, &compose(key)).unwrap();
            leftovers::remove_first_boot_config(&state).unwrap();
            assert_eq!(state.read(file).unwrap().is_some(), stays);
        }
    }
}
