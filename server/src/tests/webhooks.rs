//! Webhooks. Waits are skipped by moving the server's clock.

mod receiver;

use receiver::{POISON, Receiver, SECRET, SILENT, TOKEN};
use reqwest::Method;
use serde_json::{Value, json};

use super::support::{Database, Reply, TestServer, assert_says, eventually, host, mac};
use crate::webhooks::deliver;

super::on_both_databases!(
    an_event_arrives_signed_with_its_host,
    only_the_kinds_that_were_asked_for_are_queued,
    what_is_rolled_back_is_never_sent,
    a_failed_delivery_comes_again_with_its_id_after_a_restart,
    a_message_that_is_refused_does_not_hold_up_the_rest,
    a_silent_receiver_delays_no_other,
    a_redirect_is_not_followed_and_a_ping_ends_the_wait,
    the_queue_has_a_cap_and_a_retention,
    the_url_and_the_secret_are_shown_nowhere,
    a_bad_webhook_is_refused_without_being_quoted,
    nothing_is_written_while_nothing_is_due,
);

const HOOK: &str = "/v1/webhooks/chat";

async fn deliveries(server: &TestServer) -> Vec<Value> {
    server.get(&format!("{HOOK}/deliveries")).await.ok()["items"].as_array().unwrap().clone()
}

async fn until(server: &TestServer, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("the webhook", async || Some(server.get(HOOK).await.ok()).filter(&holds)).await
}

async fn add_hosts(server: &TestServer, count: u16) {
    let hosts = (1..=count).map(|number| (format!("h{number}"), host(number, json!({}))));
    server.apply(json!({"hosts": Value::Object(hosts.collect())})).await.ok();
}

async fn an_event_arrives_signed_with_its_host(server: TestServer) {
    let receiver = Receiver::start(&server, "chat", 204, Value::Null).await;
    let id = server.put_host(1, json!({})).await.ok()["id"].take();
    server.provision("n1", false).await;
    server.post("/v1/hosts/n1/cancel", json!({})).await.ok();
    let timeline = server.timeline("n1").await;
    server.delete("/v1/hosts/n1").await.ok();

    let messages = receiver.at_least(timeline.len() + 1).await;
    let kinds: Vec<_> = messages.iter().map(|message| message["type"].as_str().unwrap()).collect();
    assert_eq!(kinds[..timeline.len()], timeline);
    assert!(messages.iter().all(|it| it["data"]["host"] == "n1" && it["data"]["host_id"] == id));
    let opened = json!({
        "host": "n1", "host_id": id, "actor": "admin", "trouble": false,
        "message": "Build opened with image local", "image": "local", "erase": false,
    });
    assert_eq!(messages[1]["data"], opened);

    until(&server, |hook| hook["pending"] == 0).await;
    let page = server.get(&format!("{HOOK}/deliveries?limit=1")).await.ok();
    let latest = &page["items"][0];
    assert_eq!(latest["id"], messages[timeline.len()]["id"]);
    assert_eq!((&latest["state"], &latest["status"]), (&json!("delivered"), &json!(204)));
    let rest =
        server.get(&format!("{HOOK}/deliveries?cursor={}", page["next"].as_str().unwrap())).await;
    assert_eq!(rest.ok()["items"].as_array().unwrap().len(), timeline.len());
}

async fn only_the_kinds_that_were_asked_for_are_queued(server: TestServer) {
    server.put_host(1, json!({})).await.ok();
    let all = Receiver::start(&server, "all", 200, json!(["all"])).await;
    let some =
        Receiver::start(&server, "some", 200, json!(["trouble", "disk_script_served"])).await;
    let usual = Receiver::start(&server, "chat", 200, Value::Null).await;
    server.fetch(&format!("/boot/ipxe/{}", mac(1).replace(':', "-"))).await.ok();
    assert_eq!(some.at_least(1).await[0]["type"], "disk_script_served");
    assert_eq!(all.at_least(3).await[0]["data"]["webhook"], "some");

    server.put_host(2, json!({})).await.ok();
    assert_eq!(usual.at_least(1).await[0]["data"]["host"], "n2");
    assert_eq!(server.get("/v1/webhooks/some/deliveries").await.ok()["items"][1], Value::Null);
}

async fn what_is_rolled_back_is_never_sent(server: TestServer) {
    Receiver::start(&server, "chat", 200, Value::Null).await;
    let preview = server.request(Method::POST, "/v1/import?group=rack&dry_run=true");
    Reply::to(preview.body(format!("name,mac\nn1,{}\n", mac(1)))).await.ok();
    assert!(deliveries(&server).await.is_empty());
}

async fn a_failed_delivery_comes_again_with_its_id_after_a_restart(mut server: TestServer) {
    let receiver = Receiver::start(&server, "chat", 429, Value::Null).await;
    add_hosts(&server, 3).await;
    let hook = until(&server, |hook| hook["error"].is_string()).await;
    assert_says(&hook["error"], &["429"]);
    // It asked for half an hour.
    server.skip_minutes(25);
    deliver(server.app().clone()).await.unwrap();
    assert_eq!((&hook["pending"], receiver.messages().len()), (&json!(3), 1));

    receiver.answer(200);
    server.restart().await;
    server.skip_minutes(31);
    let messages = receiver.at_least(4).await;
    assert_eq!(messages[0], messages[1]);
    assert_eq!([&messages[2]["data"]["host"], &messages[3]["data"]["host"]], ["h2", "h3"]);
    assert_eq!(until(&server, |hook| hook["pending"] == 0).await["error"], Value::Null);
    assert_eq!(deliveries(&server).await[2]["attempts"], 2);
}

async fn a_message_that_is_refused_does_not_hold_up_the_rest(server: TestServer) {
    let receiver = Receiver::start(&server, "chat", 200, Value::Null).await;
    server.put_host(13, json!({})).await.ok();
    server.put_host(1, json!({})).await.ok();
    for attempts in 1..=4 {
        let tried = async || deliveries(&server).await[1]["attempts"].as_i64() >= Some(attempts);
        eventually("an attempt", async || tried().await.then_some(())).await;
        server.skip_minutes(1);
    }
    let hosts: Vec<_> =
        receiver.at_least(5).await.iter().map(|it| it["data"]["host"].clone()).collect();
    assert_eq!(hosts, [POISON, POISON, POISON, POISON, "n1"]);
}

async fn a_silent_receiver_delays_no_other(server: TestServer) {
    let silent = Receiver::start(&server, "chat", SILENT, json!(["inventory_changed"])).await;
    let prompt = Receiver::start(&server, "prompt", 200, Value::Null).await;
    server.put_host(1, json!({})).await.ok();
    silent.at_least(1).await;
    server.put_host(2, json!({})).await.ok();
    prompt.at_least(2).await;
    // Its first attempt has still not ended.
    assert_eq!(deliveries(&server).await[1]["attempts"], 0);
}

async fn a_redirect_is_not_followed_and_a_ping_ends_the_wait(server: TestServer) {
    let receiver = Receiver::start(&server, "chat", 307, Value::Null).await;
    let ping = async || server.post(&format!("{HOOK}/ping"), json!({})).await.ok();
    let failed = ping().await;
    assert_eq!(failed["state"], "failed");
    assert_says(&failed["error"], &["307", "no redirect"]);
    assert_eq!(receiver.messages().len(), 1);

    receiver.answer(429);
    server.put_host(1, json!({})).await.ok();
    until(&server, |hook| hook["error"].is_string()).await;
    receiver.answer(200);
    assert_eq!(ping().await["state"], "delivered");
    let kinds: Vec<_> = receiver.at_least(4).await.iter().map(|it| it["type"].clone()).collect();
    assert_eq!(kinds, ["ping", "inventory_changed", "ping", "inventory_changed"]);
}

async fn the_queue_has_a_cap_and_a_retention(server: TestServer) {
    Receiver::start(&server, "chat", 429, Value::Null).await;
    add_hosts(&server, 5).await;
    until(&server, |hook| hook["error"].is_string()).await;
    let mut tx = server.app().store.write().await.unwrap();
    let id = tx.webhooks().await.unwrap()[0].id;
    assert_eq!(tx.give_up(id, jiff::Timestamp::UNIX_EPOCH, 3).await.unwrap(), 2);
    tx.commit().await.unwrap();
    let states: Vec<_> = deliveries(&server).await.iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["pending", "pending", "pending", "failed", "failed"]);

    for (days, pending, kept) in [(2, 3, 5), (4, 0, 5), (31, 0, 0)] {
        let mut tx = server.app().store.write().await.unwrap();
        tx.trim_events(server.app().now() + jiff::SignedDuration::from_hours(days * 24))
            .await
            .unwrap();
        tx.commit().await.unwrap();
        assert_eq!(server.get(HOOK).await.ok()["pending"], pending);
        assert_eq!(deliveries(&server).await.len(), kept);
    }
    assert_eq!(server.get(HOOK).await.ok()["given_up"], 5);
}

async fn the_url_and_the_secret_are_shown_nowhere(server: TestServer) {
    let receiver = Receiver::start(&server, "chat", 500, Value::Null).await;
    let shown = server.get(HOOK).await;
    assert_eq!(format!("{}/{TOKEN}", shown.ok()["origin"].as_str().unwrap()), receiver.url);
    // What GET gave changes nothing, and neither do the same values.
    for body in [shown.ok(), json!({"url": receiver.url, "secret": SECRET})] {
        assert_eq!(server.put(HOOK, body).await.headers["etag"], shown.headers["etag"]);
    }
    let mut texts = vec![server.post(&format!("{HOOK}/ping"), json!({})).await.text];
    // A port that is held, and on which nothing listens.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:{TOKEN}@{}/?key={TOKEN}", closed.local_addr().unwrap());
    texts.push(server.put(HOOK, json!({"url": url})).await.text);
    assert_says(
        until(&server, |hook| hook["error"].is_string()).await,
        &["refused", "check the URL"],
    );
    for path in ["/v1/webhooks", &format!("{HOOK}/deliveries")] {
        texts.push(server.get(path).await.text);
    }
    assert!(texts.iter().all(|text| !text.contains(TOKEN) && !text.contains(SECRET)), "{texts:?}");
    let sql = "SELECT count(*) AS n FROM (
                   SELECT origin || sealed_url || sealed_secret AS text FROM webhooks
                   UNION SELECT body FROM events UNION SELECT body FROM deliveries) AS stored
               WHERE text LIKE '%url-token%' OR text LIKE '%whsec_%'";
    assert_eq!(server.app().store.read().await.unwrap().raw_number(sql).await, 0);

    let stale = server.request(Method::DELETE, HOOK).header("if-match", &shown.headers["etag"]);
    Reply::to(stale).await.refused(412, &["has changed"]);
    assert_eq!(server.delete(HOOK).await.status, 204);
    server.get(&format!("{HOOK}/deliveries")).await.refused(404, &["no webhook named chat"]);
}

async fn a_bad_webhook_is_refused_without_being_quoted(server: TestServer) {
    let url = format!("http://127.0.0.1/{TOKEN}");
    for (webhook, phrase) in [
        (json!({"secret": SECRET}), "needs a `url`"),
        (json!({"url": url}), "needs a `secret`"),
        (json!({"url": format!("file:///{TOKEN}"), "secret": SECRET}), "like https://"),
        (json!({"url": url.repeat(100), "secret": SECRET}), "2048 bytes"),
        (json!({"url": url, "secret": TOKEN}), "openssl rand"),
        (json!({"url": url, "secret": "whsec_c2hvcnQ="}), "24 to 64 bytes"),
        (json!({"url": url, "secret": {"env": "HOME"}}), "reads no variable"),
        (json!({"url": url, "secret": SECRET, "events": ["bulit"]}), "`bulit` is not a kind"),
        (json!({"url": url, "secret": SECRET, "events": []}), "`events` is empty"),
        (json!({"url": url, "secret": SECRET, "event": ["built"]}), "unknown field"),
    ] {
        let reply = server.put(HOOK, webhook).await;
        reply.refused(422, &[phrase]);
        assert!(!reply.text.contains(TOKEN), "{}", reply.text);
    }
    assert_eq!(server.get("/v1/webhooks").await.ok()["items"], json!([]));
    assert_eq!(server.fetch("/v1/webhooks").await.status, 401);
}

async fn nothing_is_written_while_nothing_is_due(server: TestServer) {
    Receiver::start(&server, "chat", 429, Value::Null).await;
    server.put_host(1, json!({})).await.ok();
    until(&server, |hook| hook["error"].is_string()).await;
    // On SQLite this is the only writer, and any other would wait for it.
    let mut tx = server.app().store.write().await.unwrap();
    let claims = "SELECT max(generation) AS n FROM claims WHERE work LIKE 'webhook%'";
    let before = tx.raw_number(claims).await;
    deliver(server.app().clone()).await.unwrap();
    assert_eq!(tx.raw_number(claims).await, before);
}

#[tokio::test]
async fn two_servers_on_one_database_send_each_event_once() {
    let server = TestServer::start(Database::Postgres).await;
    let twin = server.twin().await;
    let receiver = Receiver::start(&server, "chat", 200, Value::Null).await;
    add_hosts(&server, 150).await;
    let both = tokio::join!(deliver(server.app().clone()), deliver(twin.app().clone()));
    both.0.and(both.1).unwrap();
    until(&twin, |hook| hook["pending"] == 0).await;
    assert_eq!(receiver.messages().len(), 150);
}
