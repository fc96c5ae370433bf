//! `make demo`: Lariat beside a rack of three virtual machines, until Ctrl-C.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use lariat_tests::{Firmware, Lab, MachineSpec, Server, checkout};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

fn main() -> Result<()> {
    // The lab would be removed without this too, but only after `make demo` had returned.
    let stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stopped))?;
    }

    eprintln!("Starting Lariat and its rack");
    let mut lab = Lab::new()?;
    for firmware in [Firmware::Bios, Firmware::Uefi, Firmware::Uefi] {
        let name = lab.add_machine(MachineSpec::new(firmware))?;
        // The list then shows the machine as off, rather than as not yet asked.
        lab.server.lariat(&format!("host power {name} status"))?;
    }

    let link = lab.server.lariat("sign-in")?;
    let env_file = EnvFile::write(&lab.server)?;
    print!(
        include_str!("demo.txt"),
        link = link,
        env = env_file.0.display(),
        lariat = Server::binary()?.display(),
        server_log = lab.server.log_path().display(),
        serial_log = lab.machine("node01")?.serial_log_path().display(),
    );

    while !stopped.load(Ordering::SeqCst) {
        lab.server.ensure_running()?;
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// `target/demo/env`, which exists for as long as the demo is ready.
struct EnvFile(PathBuf);

impl EnvFile {
    fn write(server: &Server) -> Result<Self> {
        let folder = checkout("target/demo");
        fs::create_dir_all(&folder)?;
        let (path, partial) = (folder.join("env"), folder.join("env.partial"));

        // It holds the admin's token, for the user who ran `make` and nobody else.
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        let owner = fs::metadata(&folder)?;
        fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
        writeln!(file, "export LARIAT_URL={}", server.url())?;
        writeln!(file, "export LARIAT_TOKEN={}", server.token()?)?;
        fs::rename(partial, &path)?;
        Ok(Self(path))
    }
}

impl Drop for EnvFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
