//! A webhook's receiver, which checks signatures with the specification's own library.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::tests::support::{TestServer, eventually};

pub(super) const SECRET: &str = "whsec_bm90LWEtcmVhbC1zZWNyZXQtYXQtYWxsLTAxMjM0NTY=";
/// In every URL.
pub(super) const TOKEN: &str = "url-token-7";
/// As a status: it never answers.
pub(super) const SILENT: u16 = 0;
/// It refuses every message about this host.
pub(super) const POISON: &str = "n13";

pub(super) struct Receiver {
    pub(super) url: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl Receiver {
    /// Adds a webhook for it, with `events` if that is not null.
    pub(super) async fn start(server: &TestServer, name: &str, status: u16, events: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/{TOKEN}", listener.local_addr().unwrap());
        let receiver = Self { url, status: Arc::new(status.into()), requests: Arc::default() };
        let (status, requests) = (receiver.status.clone(), receiver.requests.clone());
        let answer = async move |headers: HeaderMap, body: Bytes| {
            let is_poison = String::from_utf8_lossy(&body).contains(POISON);
            let status = if is_poison { 400 } else { status.load(Ordering::SeqCst) };
            requests.lock().unwrap().push((headers, body));
            if status == SILENT {
                tokio::time::sleep(Duration::MAX).await;
            }
            let wait = if status == 429 { "1800" } else { "0" };
            (
                StatusCode::from_u16(status).unwrap(),
                [("location", "/moved"), ("retry-after", wait)],
                TOKEN,
            )
        };
        tokio::spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });
        let webhook = json!({"url": receiver.url, "secret": SECRET, "events": events});
        assert_eq!(server.put(&format!("/v1/webhooks/{name}"), webhook).await.status, 201);
        receiver
    }

    pub(super) fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// Each body, with its `webhook-id` as `id`.
    pub(super) fn messages(&self) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        let checked = requests.iter().map(|(headers, body)| {
            standardwebhooks::Webhook::new(SECRET).unwrap().verify(body, headers).unwrap();
            assert_eq!(headers["content-type"], "application/json");
            let mut message: Value = serde_json::from_slice(body).unwrap();
            message["id"] = headers["webhook-id"].to_str().unwrap().into();
            message
        });
        checked.collect()
    }

    pub(super) async fn at_least(&self, count: usize) -> Vec<Value> {
        eventually("the messages", async || Some(self.messages()).filter(|it| it.len() >= count))
            .await
    }
}
