//! What hosts are given, checked by the real `ignition-validate`, and users' overrides.

use std::{fs, process::Command};

use lariat_model::hash::sha256;
use serde_json::{Value, json};

use super::support::{Database, Node, TestServer, assert_says};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f \"}]: {{ ü }}";

async fn server_with(keys: Value) -> TestServer {
    let server = TestServer::start(Database::Sqlite).await;
    server.put_host(1, keys).await.ok();
    server
}

pub(super) async fn render(server: &TestServer, what: &str) -> String {
    let reply = server.get(&format!("/v1/hosts/n1/render/{what}")).await;
    reply.ok();
    reply.text
}

/// A config that the real `ignition-validate` has no word against.
pub(super) async fn valid_config(server: &TestServer, what: &str) -> Value {
    let (text, path) = (render(server, what).await, server.dir().join("config.ign"));
    fs::write(&path, &text).unwrap();
    let checked =
        Command::new("ignition-validate").arg(path).output().expect("install the package ignition");
    assert!(checked.status.success() && checked.stdout.is_empty(), "{checked:?}");
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
async fn the_install_script_follows_fedora_coreos_contract_on_every_firmware() {
    let server =
        server_with(json!({"console": "ttyS1,115200n8", "kernel_args": ["quiet", "a=b"]})).await;
    let script = render(&server, "install").await.replace(&server.app().site.boot_url(None), "");
    let files = "/boot/files/02-00-00-00-00-01";
    let kernel = format!(
        "\nkernel {files}/kernel initrd=main coreos.live.rootfs_url={files}/rootfs ignition.firstboot \
         ignition.platform.id=metal ignition.config.url=/boot/ignition/02-00-00-00-00-01 \
         BOOTIF=01-02-00-00-00-00-01 rd.md=0 rd.dm=0 rd.lvm=0 rd.luks=0 console=ttyS1,115200n8 quiet a=b \
         || goto retry\ninitrd --name main {files}/initramfs || goto retry\n"
    );
    assert_says(script, &[&kernel]);
}

#[tokio::test]
async fn the_way_to_the_disk_has_a_default_for_each_firmware_and_an_override() {
    let server = server_with(json!({})).await;
    let default =
        "#!ipxe\niseq ${platform} pcbios && sanboot --no-describe --drive 0x80 ||\nexit 1\n";
    assert_eq!(render(&server, "ipxe").await, default);
    for (way, script) in [
        ("exit", "#!ipxe\nexit 1\n"),
        ("sanboot", "#!ipxe\nsanboot --no-describe --drive 0x80 || exit 1\n"),
    ] {
        server.put_host(1, json!({"local_boot": way})).await.ok();
        assert_eq!(render(&server, "ipxe").await, script);
    }
    assert_says(
        server.fetch("/boot/ipxe").await.text,
        &["/boot/ipxe/${netX/mac:hexhyp}?arch=${buildarch} "],
    );
}

#[tokio::test]
async fn the_installed_system_needs_no_server_to_boot() {
    let server = server_with(json!({"ssh_keys": [KEY, KEY]})).await;
    let config = valid_config(&server, "ignition").await;
    assert!(!config.to_string().contains("\"http"));
    assert_eq!(config["passwd"]["users"], json!([{"name": "core", "sshAuthorizedKeys": [KEY]}]));
    assert_eq!(Node::file(&config, "/etc/hostname"), "n1.example.com\n");
    assert_eq!(
        Node::file(&config, "/etc/NetworkManager/system-connections/lariat.nmconnection"),
        "[connection]\nid=lariat\ntype=ethernet\nautoconnect-retries=0\n\n\
         [ethernet]\nmac-address=02:00:00:00:00:01\n\n\
         [ipv4]\nmethod=manual\naddress1=198.18.11.10/24\ngateway=198.18.11.1\ndns=198.18.11.2;\n\
         dns-search=example.com;\n\n\
         [ipv6]\nmethod=manual\naddress1=2001:db8:11::10/64\ndns-search=example.com;\n"
    );
    assert_says(Node::file(&config, "/etc/chrony.conf"), &["server 198.18.11.3 iburst"]);
    let unit = config["systemd"]["units"][0]["contents"].as_str().unwrap();
    assert!(
        unit.contains("\nRestart=always\n")
            && !unit.contains("Before=")
            && !unit.contains("RequiredBy=")
    );
}

#[tokio::test]
async fn automatic_updates_are_off_unless_they_are_turned_on() {
    let server = server_with(json!({"subnets": []})).await;
    assert_says(
        Node::file(
            &valid_config(&server, "ignition").await,
            "/etc/zincati/config.d/90-lariat.toml",
        ),
        &["= false"],
    );
    server.put_host(1, json!({"auto_updates": true})).await.ok();
    assert!(!render(&server, "ignition").await.contains("zincati"));
}

#[tokio::test]
async fn the_live_config_pins_the_agent_and_render_masks_the_token() {
    let server = server_with(json!({})).await;
    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    let config = valid_config(&server, "live").await;
    let agent = sha256(fs::read("/bin/true").unwrap()).hex();
    assert_eq!(
        config["storage"]["files"][0]["contents"]["verification"]["hash"],
        format!("sha256-{agent}")
    );
    assert_says(Node::file(&config, "/etc/mdadm.conf"), &["AUTO -all"]);
    assert!(!config.to_string().contains(&node.token));
}

#[tokio::test]
async fn an_override_takes_effect_at_once_even_as_windows_saves_it() {
    let server = server_with(json!({"params": {"rack": "a1"}})).await;
    let folder = server.dir().join("boot-templates");
    fs::write(folder.join("install.ipxe"), "\u{feff}#!ipxe\r\necho {{ host.params.rack }}\r\n")
        .unwrap();
    assert_eq!(render(&server, "install").await, "#!ipxe\necho a1\n");

    for hostile in ["a\nshell", "${net0/mac}", "a && shell"] {
        server.put_host(1, json!({"params": {"rack": hostile}})).await.ok();
        server.get("/v1/hosts/n1/render/install").await.refused(409, &["script syntax"]);
    }
}

#[tokio::test]
async fn a_broken_override_stops_provision_with_its_file_and_line() {
    let server = server_with(json!({})).await;
    for (template, phrase) in [
        ("a\n{{ host.nmae }}", "static.nmconnection:2"),
        ("{% include \"../secret.key\" %}", "not found"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "fuel"),
    ] {
        fs::write(server.dir().join("boot-templates/static.nmconnection"), template).unwrap();
        server.post("/v1/hosts/n1/provision", json!({})).await.refused(409, &[phrase]);
    }
    assert_eq!(server.host("n1").await["state"], "ready");
}
