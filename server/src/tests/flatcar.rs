//! Flatcar: its mirror, what its machines are given, and the order that its agent gets.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    on_both_databases,
    support::{Database, Mirror, Node, Reply, TestServer, assert_says, content},
    templates::valid_config,
};

on_both_databases! {
    a_build_serves_the_disk_image_where_flatcar_install_looks_for_it,
    a_pull_resumes_checks_each_sha512_and_fetches_nothing_twice,
}

const DISK: &str = "flatcar_production_image.bin.bz2";

async fn declare(server: &TestServer, mirror: &Mirror, version: Value) {
    let image =
        json!({"family": "flatcar", "channel": "stable", "mirror": mirror.url, "version": version});
    server.put("/v1/images/flatcar", image).await.ok();
}

async fn a_build_serves_the_disk_image_where_flatcar_install_looks_for_it(server: TestServer) {
    let mirror = Mirror::start(&server, false).await;
    mirror.publish_flatcar("amd64-usr", "4593.2.4");
    declare(&server, &mirror, json!("current")).await;
    server.put_host(1, json!({"image": "flatcar"})).await.ok();
    server.provision("n1", false).await;
    let node = Node::enrolled(&server, 1).await;
    mirror.publish_flatcar("amd64-usr", "4593.2.5");
    assert_eq!(server.pull("flatcar").await["release"]["version"], "4593.2.5");

    let base = "/boot/flatcar/02-00-00-00-00-01";
    let installer = json!({
        "program": "flatcar-install", "version": "4593.2.4", "board": "amd64-usr",
        "base_url": format!("{}{base}", server.app().site.boot_url(None)),
    });
    assert_eq!(node.order(&server).await["installer"], installer);
    node.ask_leave(&server).await.ok();
    let (disk, expected) = (format!("{base}/4593.2.4/{DISK}"), content("4593.2.4", "disk"));
    let head = Reply::to(server.anonymous(Method::HEAD, &disk)).await;
    assert_eq!(head.headers["content-length"], expected.len().to_string());
    assert_eq!(server.fetch(&disk).await.text, expected);
    assert_says(server.fetch(&format!("{disk}.sig")).await.text, &["of 4593.2.4"]);
    assert_eq!(server.fetch(&format!("{base}/4593.2.5/{DISK}")).await.status, 404);

    node.report_installed(&server).await.ok();
    assert_eq!(server.host("n1").await["built_from"]["version"], "4593.2.4");
    assert_eq!(server.fetch(&disk).await.status, 503);
}

async fn a_pull_resumes_checks_each_sha512_and_fetches_nothing_twice(server: TestServer) {
    let mirror = Mirror::start(&server, true).await;
    let publish = || ["1.0.0", "2.0.0"].map(|release| mirror.publish_flatcar("amd64-usr", release));
    declare(&server, &mirror, json!("1.0.0")).await;
    for (file, phrase) in
        [(".sig", "not a GPG signature"), (".DIGESTS", "no SHA-512"), ("", "is corrupt")]
    {
        publish();
        mirror.write(&format!("amd64-usr/1.0.0/{DISK}{file}"), "<html>");
        let image = server.pull("flatcar").await;
        assert_says(&image["pull"]["error"], &[phrase]);
        assert!(image["release"].is_null());
    }
    publish();
    assert_eq!(server.pull("flatcar").await["release"]["version"], "1.0.0");
    assert_says(mirror.requests_for(&format!("{DISK} ")).last().unwrap(), &["bytes=65536-"]);
    let whole =
        mirror.requests_for("vmlinuz ").into_iter().filter(|asked| !asked.contains("bytes="));
    assert_eq!(whole.count(), 1);

    declare(&server, &mirror, json!(null)).await;
    server.pull("flatcar").await;
    let downloads = mirror.requests_for(&format!("{DISK} ")).len();
    assert_eq!(server.pull("flatcar").await["release"]["version"], "2.0.0");
    assert_eq!(mirror.requests_for(&format!("{DISK} ")).len(), downloads);
}

#[tokio::test]
async fn the_script_and_the_configs_follow_flatcars_contract() {
    let server = TestServer::start(Database::Sqlite).await;
    server.put("/v1/images/flatcar", json!({"family": "flatcar", "channel": "stable"})).await.ok();
    server.put_host(1, json!({"image": "flatcar", "kernel_args": ["quiet"]})).await.ok();
    let script = server.get("/v1/hosts/n1/render/install").await.text;
    assert_says(
        &script,
        &["/kernel initrd=main flatcar.first_boot=1 ignition.config.url=http", " quiet || goto"],
    );

    let (live, installed) =
        (valid_config(&server, "live").await, valid_config(&server, "ignition").await);
    for config in [&live, &installed] {
        assert_says(config, &["\"path\":\"/opt/bin/lariat\"", "ExecStart=/opt/bin/lariat agent"]);
        for stranger in ["/usr/", "NetworkManager", "chrony", "zincati"] {
            assert!(!config.to_string().contains(stranger), "{stranger} in {config}");
        }
    }
    assert_eq!(
        Node::file(&installed, "/etc/systemd/timesyncd.conf.d/90-lariat.conf"),
        "[Time]\nNTP=198.18.11.3\n"
    );
    assert_says(
        Node::file(&installed, "/etc/flatcar/update.conf"),
        &["SERVER=disabled", "STRATEGY=off"],
    );
    for arg in ["flatcar.first_boot=1", "coreos.config.url=http://other/x", "cloud-config-url=x"] {
        server.put_host(1, json!({"image": "flatcar", "kernel_args": [arg]})).await.ok();
        server.get("/v1/hosts/n1/render/install").await.refused(409, &[arg]);
    }
    server.put_host(1, json!({"image": "flatcar", "auto_updates": true})).await.ok();
    assert!(!valid_config(&server, "ignition").await.to_string().contains("update.conf"));
}
