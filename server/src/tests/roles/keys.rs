//! Shared keys, logins, and the replacement of certificates and CAs. OpenSSL is the judge.

use std::process::Command;

use super::{agent::Agent, *};
use crate::tests::{
    on_both_databases,
    support::{assert_says, eventually},
};

on_both_databases! {
    hosts_share_a_key_that_only_their_revisions_hold,
    a_renewal_gives_a_new_key_and_a_restart_stirs_enabled_services,
    a_ca_is_replaced_in_steps_that_each_trust_the_one_before,
    a_step_waits_for_the_rollout_of_the_last_to_end,
    a_login_is_short_lived_and_audited,
}

fn openssl(arguments: &str, files: &[(&str, &str)]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new("openssl");
    let output = command.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

fn trusts(ca: &str, certificate: &str) -> bool {
    openssl("verify -CAfile ca own", &[("ca", ca), ("own", certificate)]).is_some()
}

async fn hosts_share_a_key_that_only_their_revisions_hold(server: TestServer) {
    let texts =
        [("/etc/key", "{{ shared_keys.k.private }}"), ("/etc/pub", "{{ shared_keys.k.public }}")];
    let agent = Agent::with(&server, with(files(&texts), json!({"shared_keys": ["k"]}))).await;
    agent.run().await;
    let public = openssl("pkey -in key -pubout", &[("key", &agent.read("/etc/key"))]);
    assert_eq!(public, Some(agent.read("/etc/pub")));

    let check = json!({"command": "echo unwell; cat etc/key; false", "seconds": 1});
    declare(&server, "a", with(files(&texts), json!({"shared_keys": ["k"], "check": check})))
        .await
        .ok();
    agent.run().await;
    let (reports, key) = (server.get("/v1/hosts/n1/reports").await.text, agent.read("/etc/key"));
    assert!(
        reports.contains("unwell") && key.lines().all(|line| !reports.contains(line)),
        "{reports}"
    );

    server.put_host(2, json!({"roles": ["a"]})).await.ok();
    let other = rendered(&server, "n2", "config").await;
    assert_eq!(Some(Node::file(&other, "/etc/pub")), public);
    assert_eq!(Node::file(&other, "/etc/key"), "********");
}

async fn a_renewal_gives_a_new_key_and_a_restart_stirs_enabled_services(server: TestServer) {
    let units =
        "[{name: on.service, enabled: true}, {name: off.service}, {name: on.timer, enabled: true}]";
    let butane = format!("variant: fcos\nversion: 1.4.0\nsystemd: {{units: {units}}}");
    let agent = Agent::with(&server, with(certificate(json!({})), json!({"butane": butane}))).await;
    agent.run().await;
    let key = agent.read("/etc/web/key.pem");

    let begun = server.post("/v1/roles/a/restart", json!({})).await.ok();
    assert_eq!(begun["hosts"], json!(["n1"]));
    agent.run().await;
    let count = "/var/lib/lariat/restarts/a";
    assert_eq!((agent.read(count).as_str(), &agent.read("/etc/web/key.pem")), ("1\n", &key));
    let second = Node::built(&server, 2, json!({"roles": ["a"]})).await;
    let units = revision(&server, &second).await.ok()["parts"][1]["units"].take();
    let stirred = units.as_array().unwrap().iter().filter(|it| it["watches"] == json!([count]));
    assert_eq!(stirred.map(|it| &it["name"]).collect::<Vec<_>>(), ["on.service"]);

    server.post("/v1/roles/a/renew", json!({})).await.ok();
    agent.run().await;
    assert_ne!(agent.read("/etc/web/key.pem"), key);
    server.post("/v1/roles/puppet/restart", json!({})).await.refused(409, &["no host has"]);
    server.post("/v1/roles/none/renew", json!({})).await.refused(404, &["no role named"]);
}

async fn a_ca_is_replaced_in_steps_that_each_trust_the_one_before(server: TestServer) {
    let agent =
        Agent::with(&server, certificate(json!({"ca_certificate": "/etc/web/ca.pem"}))).await;
    let held = async || {
        agent.run().await;
        (agent.read("/etc/web/ca.pem"), agent.read("/etc/web/cert.pem"))
    };
    let replace = async |body| server.post("/v1/authorities/web/replace", body).await;
    let first = held().await;
    let mut before = first.clone();
    for step in [json!("trusting"), json!("signing"), json!(null)] {
        replace(json!({})).await.ok();
        assert_eq!(server.get("/v1/authorities").await.ok()["items"][0]["replacement"], step);
        replace(json!({})).await.refused(409, &["yet to reach 1 host (n1)", "--force"]);
        let now = held().await;
        assert!(trusts(&now.0, &before.1) && trusts(&before.0, &now.1), "{step}");
        before = now;
    }
    assert!(trusts(&before.0, &before.1));
    assert!(!trusts(&before.0, &first.1) && !trusts(&first.0, &before.1));

    replace(json!({})).await.ok();
    assert_says(replace(json!({"force": true})).await.ok(), &["step 2 of 3"]);
}

async fn a_step_waits_for_the_rollout_of_the_last_to_end(server: TestServer) {
    let agent = Agent::with(&server, with(certificate(json!({})), json!({"quorum": true}))).await;
    agent.run().await;
    let replace = async || server.post("/v1/authorities/web/replace", json!({})).await;
    replace().await.ok();
    let has_come = async || Some(config(&server).await).filter(|it| it["wanted"] == it["target"]);
    eventually("its turn", has_come).await;
    server.post("/v1/rollouts/1/pause", json!({})).await.ok();
    agent.run().await;
    assert_eq!(config(&server).await["state"], "current");
    replace().await.refused(409, &["end its rollout"]);

    server.post("/v1/rollouts/1/resume", json!({})).await.ok();
    eventually("the next step", async || (replace().await.status == 202).then_some(())).await;
}

async fn a_login_is_short_lived_and_audited(server: TestServer) {
    let text = "{{ host.name }} {{ login.key }}\n{{ login.certificate }}";
    let login = json!({"ca": "db", "common_name": "ops:{{ login.user }}", "organization": "admins", "hours": 2, "text": text});
    declare(&server, "a", json!({"login": login})).await.ok();
    let ask = async |keys| {
        server.post("/v1/roles/a/login", with(json!({"csr": Node::new(9).csr()}), keys)).await
    };
    ask(json!({})).await.refused(409, &["no host has role a"]);
    server.put_host(1, json!({"roles": ["a"]})).await.ok();
    server.put_host(2, json!({"roles": ["a"]})).await.ok();
    ask(json!({"hours": 3})).await.refused(422, &["from 1 to 2 hours"]);
    ask(json!({"host": "n3"})).await.refused(409, &["n3 does not have"]);
    assert_says(ask(json!({"host": "n2"})).await.ok(), &["n2 @KEY@"]);

    let reply = ask(json!({})).await.ok();
    let (head, own) = reply["text"].as_str().unwrap().split_once('\n').unwrap();
    assert_eq!(head, "n1 @KEY@");
    let x509 = |what: &str| openssl(&format!("x509 -in own -noout {what}"), &[("own", own)]);
    assert_says(x509("-subject").unwrap(), &["ops:admin", "admins"]);
    assert!(x509("-checkend 3000").is_some() && x509("-checkend 3700").is_none());
    let ca = server.get("/v1/authorities").await.ok()["items"][0]["certificate"].take();
    assert!(trusts(ca.as_str().unwrap(), own));
    assert_says(server.get("/v1/audit").await.ok(), &["login to role a as ops:admin", "1 hour"]);
}
