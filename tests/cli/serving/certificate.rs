//! The operator's own certificate, as OpenSSL makes it and curl checks it.

use std::{fs, process::Command};

use super::SERVE;
use crate::{Site, succeeds};

const NAME: &str = "lariat.example.org";

/// `NAME.ca`, and `NAME.key` with `NAME.pem`, a chain of two that leads to it.
fn issue(site: &Site, name: &str, key: &str) {
    let curve = "ec -pkeyopt ec_paramgen_curve:P-256";
    for (file, key, more) in [
        ("ca", curve, String::new()),
        ("middle", curve, format!(" -CA {name}.ca -CAkey {name}.ca.key")),
        (
            "leaf",
            key,
            format!(
                " -CA {name}.middle -CAkey {name}.middle.key -addext subjectAltName=DNS:{NAME} \
                 -addext basicConstraints=CA:false"
            ),
        ),
    ] {
        let arguments = format!(
            "req -x509 -noenc -newkey {key} -subj /CN={name}-{file} -keyout {name}.{file}.key \
             -out {name}.{file}{more}"
        );
        succeeds(Command::new("openssl").current_dir(&site.dir).args(arguments.split(' ')));
    }
    let [leaf, middle] = ["leaf", "middle"].map(|file| site.read(&format!("{name}.{file}")));
    site.write(&format!("{name}.pem"), leaf + &middle);
    site.write(&format!("{name}.key"), site.read(&format!("{name}.leaf.key")));
}

/// None unless the certificate that `host` is shown leads to `ca`.
fn metrics(site: &Site, host: &str, ca: &str) -> Option<String> {
    let mut curl = Command::new("curl");
    curl.env_clear().current_dir(&site.dir).args(["-q", "-sf", "--cacert", ca]);
    curl.args(["--connect-to", &format!("::{}", site.https()), &format!("https://{host}/metrics")]);
    let output = curl.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_name_gets_the_operators_certificate_as_it_is_renewed_and_an_address_lariats_own() {
    let mut site = Site::without_server();
    issue(&site, "old", "rsa:2048");
    issue(&site, "new", "ec -pkeyopt ec_paramgen_curve:P-384");
    site.write("lariat.toml", "tls_cert = 'old.pem'\ntls_key = 'old.key'");
    site.serve(site.command(&format!("{SERVE} --config lariat.toml")), "data");
    assert!(metrics(&site, NAME, "old.ca").unwrap().contains("certificate_reload_failed 0\n"));
    for host in ["127.0.0.1", "localhost"] {
        assert!(metrics(&site, host, "data/ca.pem").is_some(), "{host}");
    }
    succeeds(site.command("host list").env("LARIAT_URL", format!("https://{}", site.https())));

    fs::rename(site.path("new.pem"), site.path("old.pem")).unwrap();
    site.eventually("half a renewal to be ignored", || {
        metrics(&site, NAME, "old.ca").unwrap().contains("reload_failed 1\n").then_some(())
    });
    assert!(site.read("log").contains("keeping the certificate that is in use"));
    fs::rename(site.path("new.key"), site.path("old.key")).unwrap();
    site.eventually("the renewal", || {
        metrics(&site, NAME, "new.ca").filter(|text| text.contains("reload_failed 0\n"))
    });
    assert_eq!(metrics(&site, NAME, "old.ca"), None);
}

#[test]
fn a_pair_that_cannot_be_used_stops_the_start() {
    let site = Site::without_server();
    issue(&site, "own", "ed25519");
    for (flags, why) in [
        ("--tls-cert own.pem", "give both"),
        ("--tls-cert own.pem --tls-key gone", "--tls-key: cannot read gone"),
        ("--tls-cert own.key --tls-key own.key", "own.key is not certificates in PEM"),
        ("--tls-cert own.pem --tls-key own.pem", "own.pem has no private key"),
        ("--tls-cert own.pem --tls-key own.ca.key", "not the key of the first certificate"),
    ] {
        site.refuses(&format!("{SERVE} {flags}"), &[why]);
    }
    assert!(!site.path("data").exists());
}
