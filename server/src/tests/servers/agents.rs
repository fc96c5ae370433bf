//! Machines know every server, and go on by another.

use std::{fs, net::SocketAddr};

use lariat_model::agent::files;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, copy},
    net::{TcpListener, TcpStream},
};

use super::*;
use crate::tests::support::mac;

fn servers_in(config: &Value) -> Value {
    serde_json::from_str::<Value>(&Node::file(config, files::CONFIG)).unwrap()["servers"].clone()
}

async fn set_role(server: &TestServer, contents: &str) {
    let butane = format!(
        "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n    - {{path: /a, contents: {contents}}}\n"
    );
    server.put("/v1/roles/a", json!({"butane": butane, "template": true})).await.ok();
}

/// The files of host `n1`'s real agent.
async fn installed(server: &TestServer, servers: Value) -> TempDir {
    let node = Node::built(server, 1, json!({"roles": ["a"]})).await;
    let root = tempfile::tempdir().unwrap();
    for (file, text) in [
        (files::CONFIG, json!({"stage": "production", "servers": servers}).to_string()),
        (files::CA, server.app().ca.pem().into()),
        (files::KEY, node.key.serialize_pem()),
        (files::CERTIFICATE, node.certificate.unwrap()),
    ] {
        let path = root.path().join(&file[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

/// The server, but that it dies in the middle of any long reply.
async fn dying_in_downloads(server: String) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut agent, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move {
                let ((mut asked, mut answer), (reply, mut request)) =
                    (agent.split(), server.split());
                let mut reply = reply.take(100_000);
                tokio::select! {
                    _ = copy(&mut asked, &mut request) => {}
                    _ = copy(&mut reply, &mut answer) => {}
                }
            });
        }
    });
    address
}

#[tokio::test]
async fn a_build_goes_back_and_forth_and_is_told_of_both_servers_at_each_step() {
    let (first, mut second) = pair().await;
    let (one, two) = (https(&first), https(&second));
    first.put_host(1, json!({})).await.ok();
    second.provision("n1", false).await;

    let script = first.fetch(&format!("/boot/ipxe/{}", mac(1))).await.text;
    let [own, other] = [&first, &second].map(|it| it.app().site.boot_url(None) + "/");
    let lines = |verb| script.lines().filter(|line| line.starts_with(verb)).collect::<Vec<_>>();
    for verb in ["kernel ", "initrd "] {
        let [usual, spare] = lines(verb)[..] else { panic!("{script}") };
        assert_eq!(spare, usual.replace(&own, &other).replace("goto retry", "goto tried1"));
    }
    assert_says(&script, &["\n:tried1\ninc tries\n"]);

    let live = second.fetch(&format!("/boot/ignition/{}", mac(1))).await.ok();
    assert_eq!(servers_in(&live), json!([two, one]));
    let mut node = Node::new(1);
    node.fetch_token(&second).await;
    node.enroll(&first).await.ok();
    let orders = node.check_in(&first, "bootstrap").await.ok();
    assert_eq!(orders["servers"], json!([one, two]));
    assert_eq!(servers_in(&orders["order"]["ignition"]), json!([one, two]));
    node.ask_leave(&second).await.ok();
    node.report_installed(&first).await.ok();
    assert_eq!(second.host("n1").await["state"], "built");
    assert_says(first.fetch("/boot/enroll.sh").await.text, &[&one, &two]);

    let told = async || node.check_in(&first, "production").await.ok()["servers"].clone();
    let id = second.app().roster.id().to_owned();
    second.stop().await;
    long_after_their_stop(&first).await;
    assert_eq!(told().await, json!([one, two]));
    first.delete(&format!("/v1/servers/{id}")).await.ok();
    eventually("the list to shrink", async || (told().await == json!([one])).then_some(())).await;
}

#[tokio::test]
async fn an_address_that_any_server_announces_is_told_to_agents() {
    let (first, mut second) = pair().await;
    second.config.advertise = ["127.0.0.1", "127.0.0.9"].map(|it| it.parse().unwrap()).into();
    second.restart().await;
    servers::note(first.app()).await.unwrap();
    let node = Node::built(&first, 1, json!({})).await;
    let announced = https(&second).replace(".1:", ".9:");
    assert_eq!(
        node.check_in(&first, "production").await.ok()["servers"],
        json!([https(&first), https(&second), announced])
    );
}

#[tokio::test]
async fn the_real_agent_learns_of_the_second_server_and_goes_on_there() {
    let (mut first, second) = pair().await;
    set_role(&first, "{inline: one}").await;
    let root = installed(&first, json!([https(&first)])).await;
    let comes_to = async |text: &str| {
        let read = || fs::read_to_string(root.path().join("a")).ok();
        eventually(text, async || read().filter(|found| found == text)).await;
    };
    let story = async {
        comes_to("one").await;
        first.stop().await;
        set_role(&second, "{inline: two}").await;
        comes_to("two").await;
    };
    tokio::select! {
        ended = lariat_agent::run(root.path()) => panic!("{ended:?}"),
        () = story => {}
    }
}

#[tokio::test]
async fn the_real_agent_gets_past_a_server_that_hangs_and_one_that_dies_in_a_download() {
    let (first, second) = pair().await;
    let tool = "a line of the tool\n".repeat(30_000);
    first.put("/v1/artifacts/tool", json!({"file": first.upload(&tool).await})).await.ok();
    set_role(&first, "{source: '{{ artifacts.tool.source }}'}").await;
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dying = dying_in_downloads(https(&first)).await;
    let root = installed(&first, json!([hung.local_addr().unwrap(), dying, https(&second)])).await;

    lariat_agent::run_once(root.path()).await.unwrap();
    assert!(fs::read_to_string(root.path().join("a")).unwrap() == tool);
    hung.set_nonblocking(true).unwrap();
    assert_eq!(hung.incoming().map_while(Result::ok).count(), 1, "it was tried at each call");
}
