//! `lariat serve`'s settings, and how the other commands find it.

mod certificate;
mod stopping;

use serde_json::Value;

use crate::{PASSWORD, Site, fails, succeeds};

const SERVE: &str = "serve --http 127.0.0.1:0 --https 127.0.0.1:0";

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let mut site = Site::without_server();
    site.write(
        "etc/lariat.toml",
        "data_dir = 'state'\nhttp = '127.0.0.2:0'\nhttps = '127.0.0.2:0'\nadvertise = '198.18.0.7'\n",
    );
    let mut serve = site.command("serve --config etc/lariat.toml --http 127.0.0.4:0");
    serve
        .env_remove("LARIAT_DATA_DIR")
        .env("LARIAT_HTTP", "127.0.0.3:0")
        .env("LARIAT_ADVERTISE", "198.18.0.8");
    site.serve(serve, "etc/state");
    assert!(site.ok("sign-in --data-dir etc/state").starts_with("http://127.0.0.4:"));
    assert!(site.read("log").contains("https://198.18.0.8:"));
}

#[test]
fn a_mistake_in_the_config_file_is_named_without_quoting_the_line() {
    let site = Site::without_server();
    site.write("lariat.toml", format!("\ndatabase = 'postgres://lariat:{PASSWORD}@localhost'\n"));
    site.refuses("serve --config lariat.toml", &["lariat.toml, line 2", "`database`"]);
}

#[test]
fn a_remote_client_needs_the_url_the_token_and_the_ca() {
    let site = Site::new();
    let log = site.read("log");
    let url = log.split_whitespace().find(|word| word.starts_with("https://")).unwrap();
    let mut list = site.command("host list --data-dir nowhere");
    fails(&mut list, &["LARIAT_URL"]);
    fails(list.env("LARIAT_URL", url), &["LARIAT_TOKEN"]);
    fails(list.env("LARIAT_TOKEN", "wrong"), &["LARIAT_CA"]);
    fails(list.env("LARIAT_CA", "data/ca.pem"), &["token is not valid"]);
    assert!(succeeds(list.env("LARIAT_TOKEN", site.read("data/admin.token"))).contains("node01"));
}

#[test]
fn a_json_log_has_an_object_on_each_line_also_when_the_start_fails() {
    let messages = |log: &str, level: &str| -> String {
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
        let lines = lines.inspect(|line| assert!(line["timestamp"].is_string(), "{line}"));
        lines.filter(|line| line["level"] == level).map(|it| it["message"].to_string()).collect()
    };
    let mut site = Site::without_server();
    site.write("json.toml", "log_format = 'json'");
    site.write("broken.toml", "log_format = 'xml'");
    site.serve(site.command(&format!("{SERVE} --config json.toml")), "data");
    site.eventually("the log", || site.read("log").contains("sign-in").then_some(()));
    assert!(messages(&site.read("log"), "INFO").contains("serving at http://127.0.0.1:"));

    for (flags, variable, why) in [
        ("--log-format json", ("LARIAT_LOG_FORMAT", "text"), "another lariat is using"),
        ("--config broken.toml", ("LARIAT_LOG_FORMAT", "json"), "broken.toml, line 1"),
        ("--config json.toml", ("LARIAT_LOG", "loud"), "LARIAT_LOG is one of"),
    ] {
        let output = site.command(&format!("{SERVE} {flags}")).envs([variable]).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{log}");
        assert!(messages(&log, "ERROR").contains(why), "{log}");
    }
}
