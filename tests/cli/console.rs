//! `lariat host console`, against ipmi_sim with the test at the other end of its serial port.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use super::{PASSWORD, Site};

/// `node03`.
struct Machine {
    bmc: Child,
    port: u16,
    serial: TcpStream,
}

impl Machine {
    fn new(site: &Site) -> Self {
        let serial = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let lan = include_str!("../../ipmi/tests/bmc/support/lan.conf")
            .replace("@IP@", "127.0.0.1")
            .replace("@PORT@", &port.to_string())
            .replace("@DIR@", ".")
            .replace("@PASSWORD@", PASSWORD);
        site.write(
            "bmc/lan.conf",
            format!("{lan}sol \"tcp:{}\" 115200\n", serial.local_addr().unwrap()),
        );
        site.write("bmc/sim.emu", include_str!("../../ipmi/tests/bmc/support/sim.emu"));
        site.write("bmc/chassis.sh", include_str!("../../ipmi/tests/bmc/support/chassis.sh"));
        site.write("bmc/power", "0");
        let bmc = Command::new("ipmi_sim")
            .args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."])
            .current_dir(site.path("bmc"))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .expect("ipmi_sim is needed: install the package openipmi");

        let login = serde_json::json!({"url": format!("ipmi://127.0.0.1:{port}"), "username": "admin", "password": PASSWORD});
        let host =
            serde_json::json!({"group": "rack", "macs": ["02:00:00:00:00:03"], "bmc": login});
        site.write(
            "node03.json",
            serde_json::json!({"version": 1, "hosts": {"node03": host}}).to_string(),
        );
        site.ok("apply -f node03.json");
        Self { bmc, port, serial: serial.accept().unwrap().0 }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = self.bmc.kill();
        _ = self.bmc.wait();
    }
}

/// Gives all that came up to the end of `text`.
#[track_caller]
fn read_until(from: &mut impl Read, text: &str) -> String {
    let (mut read, mut byte) = (Vec::new(), [0]);
    while !read.ends_with(text.as_bytes()) {
        assert_eq!(
            from.read(&mut byte).unwrap(),
            1,
            "no `{text}` in {}",
            String::from_utf8_lossy(&read)
        );
        read.extend(byte);
    }
    String::from_utf8_lossy(&read).into()
}

fn piped(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn piped_input_is_typed_over_https_and_its_answer_printed() {
    let site = Site::new();
    let mut machine = Machine::new(&site);
    let log = site.read("log");
    let https = log.split_whitespace().find(|word| word.starts_with("https://")).unwrap();
    let mut command = site.command("host console node03 --data-dir nowhere");
    command.env("LARIAT_URL", https).env("LARIAT_TOKEN", site.read("data/admin.token"));
    command.env("LARIAT_CA", "data/ca.pem");
    let mut console = piped(command);

    console.stdin.as_mut().unwrap().write_all(b"\x1dq uptime\n").unwrap();
    assert_eq!(read_until(&mut machine.serial, "\n"), "\x1dq uptime\n");
    machine.serial.write_all(b"\x1b[1mup\r\n").unwrap();
    assert_eq!(read_until(console.stdout.as_mut().unwrap(), "\n"), "\x1b[1mup\r\n");
    assert!(console.wait().unwrap().success());
}

#[test]
fn a_terminal_passes_every_key_until_the_escape_and_is_then_as_it_was() {
    let site = Site::new();
    let mut machine = Machine::new(&site);
    let mut terminal = Command::new("script");
    terminal.current_dir(&site.dir).env_clear().env("PATH", "/usr/bin:/bin");
    terminal.env("LARIAT", env!("CARGO_BIN_EXE_lariat")).env("LARIAT_DATA_DIR", "data");
    let session = r#"stty -g >before && "$LARIAT" host console node03 && stty -g >after"#;
    terminal.args(["--quiet", "--return", "--command", session, "/dev/null"]);
    let mut terminal = piped(terminal);

    read_until(terminal.stdout.as_mut().unwrap(), "then q leaves");
    terminal.stdin.as_mut().unwrap().write_all(b"\x03\x1d\x1d\r").unwrap();
    assert_eq!(read_until(&mut machine.serial, "\r"), "\x03\x1d\r");
    terminal.stdin.as_mut().unwrap().write_all(b"\x1dq").unwrap();
    assert!(terminal.wait().unwrap().success());
    assert_eq!(site.read("before"), site.read("after"));
}

#[test]
fn ipmitools_console_is_taken_only_by_force() {
    let site = Site::new();
    let machine = Machine::new(&site);
    let mut ipmitool = Command::new("ipmitool");
    ipmitool.args(["-I", "lanplus", "-C", "3", "-H", "127.0.0.1", "-U", "admin", "-P", PASSWORD]);
    ipmitool.args(["-p", &machine.port.to_string(), "sol", "activate"]).stderr(Stdio::null());
    let mut ipmitool = piped(ipmitool);
    ipmitool.stdin.as_mut().unwrap().write_all(b"here").unwrap();
    read_until(&mut &machine.serial, "here");

    site.refuses("host console node03", &["another program", "--force"]);
    site.ok("host console node03 --force");
    ipmitool.kill().unwrap();
    ipmitool.wait().unwrap();
    assert!(site.ok("host events node03").contains("Taking the console from another program"));
}

#[test]
fn a_record_is_printed_as_plain_text() {
    let site = Site::new();
    let mut machine = Machine::new(&site);
    site.refuses("host console node03 --log", &["no console record"]);
    site.refuses("host console node01", &["has no BMC"]);
    site.ok("host provision node03 --yes");
    while !site.ok("host console node03 --records").contains("not syncing: x") {
        machine
            .serial
            .write_all(b"\x1b]0;title\x07\x1b[2JKernel panic - not syncing: x\r\n")
            .unwrap();
        thread::sleep(Duration::from_millis(100));
    }

    let id = &site.json("host console node03 --records")[0]["id"];
    for flag in ["--log".into(), format!("--log={id}")] {
        let log = site.ok(&format!("host console {flag} node03"));
        assert!(log.lines().all(|line| line == "Kernel panic - not syncing: x"), "{log}");
    }
    site.refuses("host console node03 --log=99", &["--records"]);
}
