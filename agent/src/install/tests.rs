mod flatcar;

use std::{io::Read, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{installer::Stopped, written::Partition, *};

fn install_crypto() {
    #[allow(deprecated, reason = "the binary uses ring, which has no post-quantum key exchange")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

fn order() -> Install {
    let order = json!({
        "identity": {}, "erase": true, "ignition": {}, "console": "ttyS1,115200n8",
        "kernel_args": ["quiet", "isolcpus=1,3"],
    });
    serde_json::from_value(order).unwrap()
}

#[test]
fn the_first_boot_config_holds_the_agent_and_ignition_accepts_it() {
    let bare = json!({"ignition": {"version": "3.3.0"}});
    let clashing = json!({"ignition": {"version": "3.3.0"}, "storage": {
        "files": [{"path": "/etc/hostname"}, {"path": files::KEY, "mode": 0o644}],
        "links": [{"path": files::EXECUTABLE, "target": "/bin/true"}],
    }});
    for (base, count) in [(bare, 3), (clashing, 4)] {
        let config =
            first_boot::compose(base, Family::FedoraCoreos, b"\x7fELF", "key", "certificate")
                .unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &config).unwrap();
        let verdict = std::process::Command::new("ignition-validate").arg(file.path()).output();
        let verdict = verdict.expect("ignition-validate is needed: install the package `ignition`");
        assert!(verdict.status.success(), "{verdict:?}");

        let config: Value = serde_json::from_slice(&config).unwrap();
        let listed = config["storage"]["files"].as_array().unwrap();
        assert_eq!(listed.len(), count);
        let entry = |path: &str| listed.iter().find(|file| file["path"] == path).unwrap();
        let bytes = |path| {
            let source = entry(path)["contents"]["source"].as_str().unwrap();
            BASE64_STANDARD.decode(source.strip_prefix("data:;base64,").unwrap()).unwrap()
        };
        let mut executable = Vec::new();
        let gzip = bytes(files::EXECUTABLE);
        flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut executable).unwrap();
        assert_eq!((&executable[..], &bytes(files::KEY)[..]), (&b"\x7fELF"[..], &b"key"[..]));
        let hash = hex::encode(ring::digest::digest(&ring::digest::SHA512, &executable));
        let verification = &entry(files::EXECUTABLE)["contents"]["verification"];
        assert_eq!(verification["hash"], format!("sha512-{hash}"));
        assert_eq!([&entry(files::EXECUTABLE)["mode"], &entry(files::KEY)["mode"]], [0o755, 0o600]);
    }
}

#[test]
fn what_is_no_ignition_config_is_refused() {
    let with = |storage| json!({"ignition": {"version": "3.3.0"}, "storage": storage});
    for base in [json!(null), json!([]), json!({}), with(json!(1)), with(json!({"files": {}}))] {
        assert!(first_boot::compose(base, Family::FedoraCoreos, b"", "", "").is_err());
    }
}

#[test]
fn the_installer_gets_the_device_the_console_and_each_argument() {
    let command = installer::command("/dev/sda", "/run/c.ign", &order());
    let args: Vec<_> = command.as_std().get_args().map(|arg| arg.to_str().unwrap()).collect();
    assert_eq!(
        args.join(" "),
        "install /dev/sda --offline --ignition-file /run/c.ign --console ttyS1,115200n8 \
         --append-karg=quiet --append-karg=isolcpus=1,3"
    );
}

async fn stopped(script: &str, patience: Duration) -> (String, String) {
    let mut command = program::command("sh");
    command.args(["-c", &format!("exec >&2; {script}")]);
    match installer::supervise(command, patience, watch::Sender::default()).await {
        Err(Stopped::Midway { how, log }) => (how, log),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_failed_installers_last_lines_are_not_crowded_out_by_its_meter() {
    let script = "seq 100; seq -f 'Read disk %g' 100; echo 'Error: no space'; exit 1";
    let (how, log) = stopped(script, Duration::from_secs(60)).await;
    assert_eq!((how.as_str(), log.lines().count()), ("failed (exit status: 1)", 30));
    assert!(log.ends_with("99\n100\nRead disk 100\nError: no space"), "{log}");
}

#[tokio::test]
async fn an_installer_that_hangs_is_stopped() {
    let (how, _) = stopped("exec sleep 60", Duration::from_millis(100)).await;
    assert!(how.starts_with("was stopped"), "{how}");
}

#[tokio::test]
async fn an_installer_leaves_nothing_running() {
    let (_, child) = stopped("sleep 600 >&- 2>&- & echo $!; exit 1", Duration::from_secs(60)).await;
    // One that has ended has no command line, whether or not it has been reaped.
    for _ in 0..2_000 {
        if fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default().is_empty() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    panic!("process {child} is still running");
}

#[test]
fn a_partitions_own_label_is_not_its_file_systems() {
    let export = "DEVNAME=/dev/sda2\nSEC_TYPE=msdos\nLABEL_FATBOOT=boot\nLABEL=EFI-SYSTEM\n\
                  TYPE=vfat\nPART_ENTRY_NAME=boot\nPART_ENTRY_NUMBER=2\n";
    let found = Partition::parse("/dev/sda2", export);
    assert_eq!([found.label, found.file_system, found.number], ["EFI-SYSTEM", "vfat", "2"]);
}

#[tokio::test]
async fn a_restarted_agent_repeats_its_report_and_does_not_install_again() {
    install_crypto();
    let root = tempfile::tempdir().unwrap();
    let state = State::new(root.path());
    state.write(files::CA, &rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({"stage": "bootstrap", "servers": [server.local_addr().unwrap()]});
    let client = Client::new(&state, &serde_json::from_value(config).unwrap()).unwrap();

    assert!(resume(&state, &client).await.unwrap().is_none());
    end(&state, Report::Installed).unwrap();
    // The order declares no MAC, so a second install would fail at its first check.
    assert!(matches!(run(&state, &client, &order()).await.unwrap(), Report::Installed));
}
