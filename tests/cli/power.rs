//! `lariat host power`, and the server's settings for power.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{Site, bmc::Bmc, fails};

#[test]
fn one_host_gets_a_sentence_and_several_get_a_line_each() {
    let site = Site::new();
    let _bmcs = [Bmc::of(&site, "a"), Bmc::of(&site, "b")];
    assert_eq!(site.ok("host power a off"), "a is off\n");
    assert_eq!(site.json("host power a status"), json!({"power": "off"}));
    assert_eq!(site.ok("host power b a status"), "NAME  POWER  ERROR\nb     on\na     off\n");
    assert_eq!(
        site.json("host power a b on")[0],
        json!({"name": "a", "power": "on", "error": null})
    );

    site.refuses("host power a nobody off", &["no host named nobody", "nothing was done"]);
    site.refuses("host power a node01 status", &["1 of 2 hosts failed: node01"]);
    let printed = site.command("host power a node01 status").output().unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    assert!(printed.contains("a       on\n") && printed.contains("has no BMC"), "{printed}");
}

#[test]
fn the_config_file_sets_how_often_the_power_is_read() {
    let mut site = Site::without_server();
    site.write("lariat.toml", "power-interval = 1\npower_gap = 2\n");
    let serve = site.command("serve --config lariat.toml --http 127.0.0.1:0 --https 127.0.0.1:0");
    site.serve(serve, "data");
    let _bmc = Bmc::of(&site, "a");
    // The limit is only there to end a failing test.
    let is_read = (0..1_000).any(|_| {
        thread::sleep(Duration::from_millis(100));
        site.json("host show a")["power"] == "on"
    });
    assert!(is_read);
}

#[test]
fn a_setting_that_cannot_be_used_stops_the_server() {
    let site = Site::without_server();
    let serve = "serve --http 127.0.0.1:0 --https 127.0.0.1:0";
    for gap in ["31", "-1", "NaN"] {
        fails(site.command(serve).env("LARIAT_POWER_GAP", gap), &["--power-gap takes 0 to 30"]);
    }
    site.write("etc/lariat.toml", "bmc_ca = 'missing.pem'\n");
    site.refuses(&format!("{serve} --config etc/lariat.toml"), &["--bmc-ca etc/missing.pem"]);
}
