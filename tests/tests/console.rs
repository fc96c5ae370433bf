//! A real guest's serial port, through its BMC and the server to the command line.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use lariat_tests::{Firmware, GUEST_DEADLINE, Lab, MachineSpec, Run, scenario, wait_for};
use serde_json::{Value, json};

#[test]
fn console_shows_a_boot_and_takes_keystrokes_across_a_power_cycle() {
    scenario(|lab| {
        let node = &lab.add_machine(MachineSpec::new(Firmware::Bios))?;
        wait_for_the_serial_cable(lab)?;
        let screen = lab.network.namespace().folder().join("screen");
        let output = File::create(&screen)?;
        let mut console = lab.server.command()?;
        console.args(["host", "console", node]).stdin(Stdio::piped());
        let mut console = console.stdout(output.try_clone()?).stderr(output).spawn()?;
        let mut keyboard = console.stdin.take().context("it has no standard input")?;
        let shown = |text| Ok(String::from_utf8_lossy(&fs::read(&screen)?).matches(text).count());
        let shows = |text, times| {
            wait_for(text, GUEST_DEADLINE, || {
                shown(text).map(|count: usize| (count >= times).then_some(()))
            })
        };

        shows("connected to node01", 1)?;
        lab.server.lariat(&format!("host power {node} on"))?;
        shows("SeaBIOS", 1)?;
        // iPXE offers its shell for a moment only, so the key is held down, as a person would.
        wait_for("iPXE's shell", GUEST_DEADLINE, || {
            keyboard.write_all(b"\x02")?;
            Ok((shown("iPXE>")? > 0).then_some(()))
        })?;
        keyboard.write_all(b"echo it is ${net0/mac}\r")?;
        shows("it is 52:54:00:00:00:01", 1)?;

        lab.server.lariat(&format!("host power {node} cycle"))?;
        shows("SeaBIOS", 2)?;
        lab.server.lariat(&format!("host power {node} off"))?;
        drop(keyboard);
        ensure!(console.wait()?.success(), "the console did not end well");
        Ok(())
    });
}

#[test]
fn guest_that_panics_leaves_the_panic_on_its_builds_record() {
    scenario(|lab| {
        let keys = json!({"kernel_args": ["rdinit=/missing"]});
        let node = &lab.add_machine_with(MachineSpec::new(Firmware::Bios), keys)?;
        wait_for_the_serial_cable(lab)?;

        lab.server.lariat(&format!("host provision {node} --yes"))?;
        lab.wait_for_event(node, "kernel_panic")?;

        assert_eq!(lab.server.host(node)?.state, "building");
        lab.server.lariat(&format!("host cancel {node}"))?;
        let record: Value = lab.server.lariat_json(&format!("host console {node} --log"))?;
        let text = record["text"].as_str().context("the record has no text")?;
        let panic = record["panic"].as_str().context("the record has no panic")?;
        assert!(panic.starts_with("Kernel panic - not syncing: VFS"), "{panic}");
        for part in ["iPXE", "Lariat: starting the installer", panic] {
            assert!(text.contains(part), "`{part}` is missing from:\n{text}");
        }
        Ok(())
    });
}

/// ipmi_sim takes ten seconds to find its serial port: see `tests/machine/chassis`.
fn wait_for_the_serial_cable(lab: &Lab) -> Result<()> {
    wait_for("the BMC's serial port", GUEST_DEADLINE, || {
        let mut sockets = lab.network.namespace().command("ss");
        let sockets = sockets.args(["-Htn", "state", "established", "dport", "9301"]).run()?;
        Ok((!sockets.is_empty()).then_some(()))
    })
}
