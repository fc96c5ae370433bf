//! The answer files in `examples/`, and the script with which they choose a disk.

use std::{
    fs,
    os::unix::fs::{FileExt, symlink},
    path::Path,
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::support::{Database, TestServer, assert_says};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f it's $(me)";

fn checkout(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Applies the example as the command line would, and gives a host's answer file during a build.
async fn answer(example: &str, name: &str) -> String {
    let server = TestServer::start(Database::Sqlite).await;
    let read =
        |file: &str| fs::read_to_string(checkout("examples").join(example).join(file)).unwrap();
    let mut inventory: Value = serde_saphyr::from_str(&read("inventory.yaml")).unwrap();
    let image = &mut inventory["images"][name];
    image["answer"] = read(image["answer_file"].take().as_str().unwrap()).into();
    for file in ["kernel", "initramfs"] {
        image[file] = server.upload(file).await.into();
    }
    let routes = json!([{"to": "10.9.0.0/16", "via": "198.18.12.1"}]);
    let storage = json!({"purpose": "public", "cidr": "198.18.12.0/24", "routes": routes});
    inventory["subnets"] = json!({"storage": storage});
    server.apply(inventory).await.ok();
    // A host may have none of the keys that the file uses.
    server.put_host(2, json!({"group": name})).await.ok();
    assert_eq!(server.provision("n2", true).await["state"], "building");

    let keys = json!({
        "group": name, "subnets": ["storage", "private", "public"], "ssh_keys": [KEY], "kernel_args": ["a", "b"],
        "disk": {"model": "it's; $(big)", "min_size": "1TB"},
    });
    server.put_host(1, keys).await.ok();
    server.provision("n1", false).await;
    let reply = server.get("/v1/hosts/n1/render/answer").await;
    reply.ok();
    let arguments = [r#"'min_size=1000000000000'"#, r#"'model=it'"'"'s; $(big)'"#];
    assert_says(&reply.text, &arguments);
    assert_says(
        &reply.text,
        &["/unattended/built?token=********'", "/unattended/failed?token=********'"],
    );
    reply.text
}

#[track_caller]
fn assert_is_shell(script: &str) {
    let checked = Command::new("sh").args(["-n", "-c", script]).output().unwrap();
    assert!(checked.status.success(), "{checked:?} in {script}");
}

#[tokio::test]
async fn the_preseed_is_taken_by_debconf_and_carries_the_hosts_addresses_and_keys() {
    let preseed = answer("debian", "debian").await;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &preseed).unwrap();
    let checked =
        Command::new("debconf-set-selections").arg("--checkonly").arg(file.path()).output();
    let checked = checked.expect("install the package debconf");
    assert!(
        checked.status.success()
            && !String::from_utf8_lossy(&checked.stderr).contains("warning: Unknown"),
        "{checked:?}"
    );

    let joined = preseed.replace("\\\n", " ");
    let commands: Vec<_> =
        joined.lines().filter_map(|line| line.split_once("_command string ")).collect();
    assert_eq!(commands.len(), 2);
    commands.iter().for_each(|(_, command)| assert_is_shell(command));
    let files = joined
        .split("echo ")
        .filter_map(|rest| BASE64_STANDARD.decode(rest.split_once(" | base64 -d")?.0).ok());
    let files: Vec<String> = files.map(|file| String::from_utf8(file).unwrap()).collect();
    assert_eq!(files[0], fs::read_to_string(checkout("boot-templates/choose-disk.sh")).unwrap());
    assert_says(
        &files[1],
        &[
            "inet static\n    address 198.18.11.10/24\n    gateway 198.18.11.1\n    up ip route add 10.9.0.0/16 via 198.18.12.1\n",
            "inet static\n    address 198.18.12.10/24\niface",
            "inet6 static\n    address 2001:db8:11::10/64\n",
        ],
    );
    assert_eq!(files[2], format!("{KEY}\n"));
}

#[tokio::test]
async fn the_kickstart_carries_the_hosts_addresses_and_keys() {
    let kickstart = answer("kickstart", "el9").await;
    let network = "\nnetwork --device=02:00:00:00:00:01 --onboot=yes --hostname=n1.example.com --bootproto=static \
                   --ip=198.18.11.10 --netmask=255.255.255.0 --gateway=198.18.11.1 --ipv6=2001:db8:11::10/64 \
                   --nameserver=198.18.11.2\n";
    assert_says(
        &kickstart,
        &[network, "\nsshkey --username=root 'ssh-ed25519 ", "ignoredisk --only-use=$disk"],
    );
    for section in ["\n%pre ", "\n%post ", "\n%onerror"] {
        let body = kickstart.split_once(section).unwrap().1.split_once('\n').unwrap().1;
        assert_is_shell(body.split_once("%end").unwrap().0);
    }
}

/// Lays a disk out as the kernel and udev would. `bus` is the part of its path in sysfs.
fn add_disk(root: &Path, name: &str, bus: &str, gigabytes: u64, properties: &str) {
    let folder = root.join("sys/devices").join(bus).join(name);
    for path in [
        folder.join("device"),
        folder.join("queue"),
        root.join("sys/block"),
        root.join("run/udev/data"),
        root.join("dev"),
    ] {
        fs::create_dir_all(path).unwrap();
    }
    let (sectors, rotational) =
        ((gigabytes * 1_953_125).to_string(), if gigabytes > 1_000 { "1" } else { "0" });
    for (file, value) in [
        ("size", &*sectors),
        ("ro", "0"),
        ("removable", "0"),
        ("dev", name),
        ("queue/rotational", rotational),
    ] {
        fs::write(folder.join(file), format!("{value}\n")).unwrap();
    }
    symlink(folder, root.join("sys/block").join(name)).unwrap();
    fs::write(root.join(format!("run/udev/data/b{name}")), properties).unwrap();
    fs::File::create(root.join("dev").join(name))
        .unwrap()
        .set_len(gigabytes * 1_000_000_000)
        .unwrap();
}

#[test]
fn the_examples_write_one_selected_disk_and_only_a_blank_one_without_erase() {
    let root = tempfile::tempdir().unwrap();
    let choose = |arguments: &[&str]| {
        let mut script = Command::new("sh");
        script.arg(checkout("boot-templates/choose-disk.sh")).args(arguments);
        let output = script
            .env("ROOT", root.path())
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    assert_says(choose(&[]).unwrap_err(), &["0 disks match"]);
    add_disk(root.path(), "sda", "usb1", 32, "E:ID_SERIAL_SHORT=STICK\n");
    add_disk(root.path(), "sr0", "ata3", 1, "");
    add_disk(
        root.path(),
        "sdb",
        "ata1",
        480,
        "E:ID_SERIAL_SHORT=S45\nE:ID_MODEL=Samsung_PM883\nE:ID_WWN=0x5002ab\n",
    );
    assert_eq!(choose(&["erase=False"]).unwrap(), "/dev/sdb");

    add_disk(root.path(), "sdc", "ata2", 8_000, "E:ID_SERIAL_SHORT=S456\n");
    assert_says(
        choose(&["erase=True"]).unwrap_err(),
        &["2 disks match", "/dev/sdc  S456  8000 GB"],
    );
    for (selector, disk) in [
        ("serial=S45", "/dev/sdb"),
        ("serial=STICK", "/dev/sda"),
        ("wwn=5002AB", "/dev/sdb"),
        ("model=samsung pm", "/dev/sdb"),
        ("path=/dev/sdc", "/dev/sdc"),
        ("min_size=480000000001", "/dev/sdc"),
        ("max_size=480000000000", "/dev/sdb"),
        ("rotational=True", "/dev/sdc"),
    ] {
        assert_eq!(choose(&[selector]), Ok(disk.into()), "{selector}");
    }
    assert!(
        choose(&["serial=S45", "rotational=true"]).is_err()
            && choose(&["serial=S45", "new=key"]).is_err()
    );

    let device = fs::File::options().write(true).open(root.path().join("dev/sdb")).unwrap();
    for unsigned_data in [4_096, 480_000_000_000 - 1] {
        device.write_all_at(&[1], unsigned_data).unwrap();
        assert_says(choose(&["erase=False", "serial=S45"]).unwrap_err(), &["not blank"]);
        device.write_all_at(&[0], unsigned_data).unwrap();
    }
    let used = Command::new("/sbin/mkswap").arg(root.path().join("dev/sdb")).output();
    assert!(used.expect("install the package util-linux").status.success());
    assert_says(choose(&["erase=False", "serial=S45"]).unwrap_err(), &["not blank", "--erase"]);
    assert_eq!(choose(&["erase=True", "serial=S45"]).unwrap(), "/dev/sdb");
}
