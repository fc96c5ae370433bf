//! `lariat webhook`.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread::{self, JoinHandle},
};

use super::Site;

const TOKEN: &str = "url-token-7";

/// Answers one request with each status, and gives their first lines.
fn receiver(statuses: &'static [u16]) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |status| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head: Vec<String> = head.collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n").unwrap();
        head[0].clone()
    };
    (url, thread::spawn(move || statuses.iter().map(answer).collect()))
}

#[test]
fn a_webhook_is_added_tested_changed_and_deleted() {
    let (site, (url, requests)) = (Site::new(), receiver(&[503, 204]));
    site.write("url", format!("{url}/{TOKEN}\r\n"));
    let added = site.ok("webhook add chat --url-file url --events built,trouble");
    let secret = added.lines().last().unwrap();
    assert!(secret.starts_with("whsec_"), "{added}");
    site.refuses("webhook add chat --url-file url", &["already exists"]);
    site.refuses("webhook ping chat", &["503"]);

    site.write("secret", "hunter2\n");
    site.refuses("webhook set chat --secret-file secret", &["whsec_"]);
    site.write("secret", format!("whsec_{}\n", "A".repeat(32)));
    site.ok("webhook set chat --secret-file secret");
    assert_eq!(site.ok("webhook ping chat"), "chat answered 204\n");
    assert_eq!(requests.join().unwrap()[1], format!("POST /{TOKEN} HTTP/1.1"));

    let shown =
        ["list", "show chat", "deliveries chat"].map(|it| site.ok(&format!("webhook {it}")));
    assert!(shown[0].contains("built, trouble") && shown[2].contains("failed"), "{shown:?}");
    let all = shown.concat() + &site.read("log");
    assert!(!all.contains(TOKEN) && !all.contains("whsec_"), "{all}");
    assert!(site.ok("webhook events").contains("\nbuild_failed\n"));
    site.ok("webhook delete chat");
    site.refuses("webhook set chat --events all", &["no webhook named chat"]);
}

#[test]
fn a_delivery_goes_through_the_servers_proxy() {
    let (mut site, (proxy, requests)) = (Site::without_server(), receiver(&[200]));
    let mut serve = site.command("serve --http 127.0.0.1:0 --https 127.0.0.1:0");
    serve.env("HTTP_PROXY", proxy);
    site.serve(serve, "data");
    let unused = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", unused.local_addr().unwrap());
    site.ok(&format!("webhook add chat --url {url}"));
    site.ok("webhook ping chat");
    assert_eq!(requests.join().unwrap(), [format!("POST {url} HTTP/1.1")]);
}
