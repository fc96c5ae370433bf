//! Lariat as users get it. Each kind is installed on a Debian that has nothing of the checkout, and
//! is started by that system's systemd.

#![allow(clippy::unwrap_used)]

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use lariat_tests::{
    Container, Firmware, Lab, MachineSpec, Network, Run, Server, checkout, wait_for,
};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DEADLINE: Duration = Duration::from_secs(120);
const KEYS: &str = "cd /var/lib/lariat && sha256sum secret.key admin.token ca.pem";

#[test]
fn installed_from_the_deb_it_builds_a_machine() {
    on_debian(|network, debian| {
        install_deb(debian)?;
        name_the_interface(debian)?;
        build_a_machine(network, debian, "usr/bin/lariat", Firmware::Uefi)
    });
}

#[test]
fn installed_by_cargo_it_builds_a_machine() {
    on_debian(|network, debian| {
        let program = made("LARIAT_INSTALLED", "target/installed/bin/lariat", "cargo-install")?;
        fs::copy(program, debian.root().join("usr/local/bin/lariat"))?;
        debian.shell("systemd-run --unit lariat lariat serve --interface br0")?;
        build_a_machine(network, debian, "usr/local/bin/lariat", Firmware::Bios)
    });
}

#[test]
fn the_debs_service_has_one_privilege_and_all_of_lariat_works_in_its_sandbox() {
    on_debian(|network, debian| {
        install_deb(debian)?;
        let server = running_server(&network, debian, "usr/bin/lariat")?;
        assert_eq!(udp_ports(&network)?, "", "no interface is named yet");

        name_the_interface(debian)?;
        wait_until_ready(&server)?;
        ensure_confined_and_serving(&network, debian)?;

        debian.shell(
            "git init --quiet --initial-branch main /srv/fleet && cd /srv/fleet \
             && echo '{version: 1, domain: git.example.org}' >fleet.yaml && git add . \
             && git -c user.name=ops -c user.email=ops@example.org commit --quiet -m First \
             && chown -R lariat /srv/fleet && lariat sync set --url /srv/fleet",
        )?;
        wait_for("the commit to be applied", DEADLINE, || {
            Ok(server.lariat("export")?.contains("git.example.org").then_some(()))
        })?;

        // It exits 1 for what it finds, and here the clock need not be set.
        let findings = debian.shell("lariat doctor --json || true")?;
        let findings: Vec<Value> = serde_json::from_str(&findings)?;
        let about = |check: &str| findings.iter().find(|finding| finding["check"] == check);
        for check in ["server", "privileges", "loaders", "dhcp"] {
            assert_eq!(about(check).context(check)?["verdict"], "ok", "{findings:#?}");
        }
        let clock = about("clock").context("clock")?.to_string();
        assert!(!clock.contains("not known"), "timedatectl gave no answer: {clock}");
        Ok(())
    });
}

#[test]
fn after_a_power_cut_the_service_waits_for_its_interface_however_long() {
    on_debian(|network, debian| {
        install_deb(debian)?;
        name_the_interface(debian)?;
        let server = running_server(&network, debian, "usr/bin/lariat")?;

        let address = format!("{}/24 dev br0", Network::IPV4);
        let ip = |verb| network.namespace().ip(&format!("address {verb} {address}")).map(drop);
        debian.cut_power(|| ip("delete"))?;
        wait_for("more starts than systemd allows by default", DEADLINE, || {
            Ok((property(debian, "NRestarts")?.parse::<u32>()? > 6).then_some(()))
        })?;
        assert!(debian.shell("journalctl --unit lariat")?.contains("br0 has no IPv4 address"));

        ip("add")?;
        wait_until_ready(&server)?;
        ensure_confined_and_serving(&network, debian)
    });
}

#[test]
fn an_upgrade_keeps_the_config_and_not_even_a_purge_takes_the_keys() {
    on_debian(|network, debian| {
        install_deb(debian)?;
        name_the_interface(debian)?;
        let server = running_server(&network, debian, "usr/bin/lariat")?;
        server.apply_site()?;
        let (keys, first) = (debian.shell(KEYS)?, property(debian, "MainPID")?);

        debian.shell(
            "dpkg-deb --raw-extract /root/lariat.deb /root/next \
             && sed -i '/^Version:/s/$/+next/' /root/next/DEBIAN/control \
             && dpkg-deb -Znone --build /root/next && dpkg --install /root/next.deb",
        )?;
        wait_until_ready(&server)?;
        assert_ne!(property(debian, "MainPID")?, first);
        ensure_confined_and_serving(&network, debian)?;

        debian.shell("dpkg --remove lariat && grep ^interface /etc/lariat/lariat.toml")?;
        assert_eq!(udp_ports(&network)?, "");
        debian.shell("dpkg --purge lariat && test ! -e /etc/lariat")?;
        assert_eq!(debian.shell(KEYS)?, keys);

        install_deb(debian)?;
        wait_until_ready(&server)?;
        assert_eq!(debian.shell(KEYS)?, keys);
        assert!(server.lariat("subnet list")?.contains("10.11.0.0/24"));
        Ok(())
    });
}

#[test]
fn the_tarball_gives_the_same_service_by_the_manuals_commands() {
    on_debian(|network, debian| {
        let name = format!("lariat-{VERSION}-x86_64-linux.tar.gz");
        fs::copy(package(&name)?, debian.root().join("root").join(&name))?;
        let manual = fs::read_to_string(checkout("docs/install.md"))?;
        let commands = (manual.split("```sh\n").filter_map(|block| block.split("```").next()))
            .find(|block| block.starts_with("sudo tar"))
            .context("the manual has no commands for the tarball")?;
        debian.shell(&format!("set -e; cd /root\n{}", commands.replace("sudo ", "")))?;

        name_the_interface(debian)?;
        running_server(&network, debian, "usr/local/bin/lariat")?;
        assert_eq!(debian.shell("systemctl is-enabled lariat")?, "enabled");
        ensure_confined_and_serving(&network, debian)
    });
}

#[test]
fn the_static_executable_looks_names_up_beside_another_glibcs_plug_ins() {
    on_debian(|_, debian| {
        fs::copy(package("lariat")?, debian.root().join("usr/local/bin/lariat"))?;
        debian.shell("grep ^hosts:.*myhostname /etc/nsswitch.conf")?;
        debian.shell("echo nameserver 127.0.0.1 >/etc/resolv.conf")?;
        let asked = debian.shell("LARIAT_URL=https://nobody.invalid LARIAT_TOKEN=x lariat whoami");
        let refusal = asked.expect_err("there is no such server").to_string();
        assert!(refusal.contains("failed to lookup address"), "{refusal}");
        Ok(())
    });
}

/// An error becomes a panic while the container is there to print its log.
fn on_debian(test: impl FnOnce(Network, &mut Container) -> Result<()>) {
    let network = Network::new().unwrap();
    let mut debian = Container::debian(&network).unwrap();
    test(network, &mut debian).unwrap_or_else(|error| panic!("{error:?}"));
}

/// What a make target has made, or what the variable names in its place.
fn made(variable: &str, default: &str, target: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).map_or_else(|| checkout(default), PathBuf::from);
    path.canonicalize().with_context(|| format!("no {}: run `make {target}`", path.display()))
}

fn package(name: &str) -> Result<PathBuf> {
    Ok(made("LARIAT_PACKAGES", "target/package", "package")?.join(name))
}

fn install_deb(debian: &Container) -> Result<()> {
    let deb = package(&format!("lariat_{}_amd64.deb", VERSION.replacen('-', "~", 1)))?;
    fs::copy(deb, debian.root().join("root/lariat.deb"))?;
    debian.shell("dpkg --install /root/lariat.deb").map(drop)
}

fn name_the_interface(debian: &Container) -> Result<()> {
    debian.shell("sed -i '/^#interface/{s/#//; s/eno2/br0/}' /etc/lariat/lariat.toml")?;
    debian.shell("systemctl restart lariat").map(drop)
}

fn running_server(network: &Network, debian: &Container, program: &str) -> Result<Server> {
    let inside = |path: &str| debian.root().join(path);
    let server =
        Server::run_by_another(network.namespace(), inside(program), inside("var/lib/lariat"))?;
    wait_until_ready(&server)?;
    Ok(server)
}

fn wait_until_ready(server: &Server) -> Result<()> {
    wait_for("the server to be ready", DEADLINE, || Ok(server.is_ready().then_some(())))
}

fn build_a_machine(
    network: Network,
    debian: &Container,
    program: &str,
    firmware: Firmware,
) -> Result<()> {
    let server = running_server(&network, debian, program)?;
    server.apply_site()?;
    let mut lab = Lab::around(network, server)?;
    let node = lab.add_machine(MachineSpec::new(firmware))?;
    // A panic, so that the lab prints the machine's logs.
    lab.server.lariat(&format!("host provision {node} --yes --wait")).unwrap();
    assert_eq!(lab.server.host(&node)?.state, "built");
    Ok(())
}

fn ensure_confined_and_serving(network: &Network, debian: &Container) -> Result<()> {
    let ports = udp_ports(network)?;
    for port in ["%br0:67 ", "10.11.0.1:69 ", "10.11.0.1:53 ", "%br0:4011 "] {
        assert!(ports.contains(port), "{port} is not among\n{ports}");
    }
    let process = format!("/proc/{}", property(debian, "MainPID")?);
    let status = debian.shell(&format!("cat {process}/status"))?;
    let user = debian.shell("id --user lariat")?;
    // 400 is CAP_NET_BIND_SERVICE.
    for line in [&format!("Uid:\t{user}\t"), "CapBnd:\t0000000000000400", "Seccomp:\t2"] {
        assert!(status.contains(line), "{line} is not in\n{status}");
    }
    let modes = debian.shell("stat --format '%a %U:%G' /etc/lariat /var/lib/lariat")?;
    assert_eq!(modes, "750 root:lariat\n700 lariat:lariat");
    Ok(())
}

fn property(debian: &Container, name: &str) -> Result<String> {
    debian.shell(&format!("systemctl show --value --property {name} lariat"))
}

fn udp_ports(network: &Network) -> Result<String> {
    network
        .namespace()
        .command("ss")
        .args(["--udp", "--listening", "--numeric", "--no-header"])
        .run()
}
