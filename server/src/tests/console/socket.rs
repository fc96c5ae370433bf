//! A WebSocket client (RFC 6455) that shares no code with the server's.

use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder, Upgraded};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::tests::support::TestServer;

const TEXT: u8 = 1;
const BINARY: u8 = 2;

pub(super) struct Socket {
    stream: Upgraded,
    printed: String,
    status: Value,
    opened: Instant,
}

pub(super) fn upgrading(request: RequestBuilder) -> RequestBuilder {
    request
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==")
}

impl Socket {
    /// To the console of `n1`.
    pub(super) async fn open(server: &TestServer) -> Self {
        let response =
            upgrading(server.request(Method::GET, "/v1/hosts/n1/console")).send().await.unwrap();
        assert_eq!(response.status(), 101);
        Self {
            stream: response.upgrade().await.unwrap(),
            printed: String::new(),
            status: Value::Null,
            opened: Instant::now(),
        }
    }

    pub(super) async fn connected(server: &TestServer) -> Self {
        let mut socket = Self::open(server).await;
        socket.becomes("connected").await;
        socket
    }

    /// Gives the state's message.
    pub(super) async fn becomes(&mut self, state: &str) -> String {
        while self.status["state"] != state {
            self.read().await.unwrap_or_else(|_| panic!("it ended as {}", self.status));
        }
        self.status["message"].as_str().unwrap_or_default().into()
    }

    /// Gives all that it has shown.
    pub(super) async fn shows(&mut self, text: &str) -> &str {
        while !self.printed.contains(text) {
            self.read().await.unwrap();
        }
        &self.printed
    }

    pub(super) async fn ends(&mut self) {
        while self.read().await.is_ok() {}
    }

    pub(super) async fn type_in(&mut self, keys: &[u8]) {
        self.write(BINARY, keys).await;
    }

    pub(super) async fn say(&mut self, json: &str) {
        self.write(TEXT, json.as_bytes()).await;
    }

    /// With a mask of zeros, which changes nothing.
    async fn write(&mut self, kind: u8, payload: &[u8]) {
        let length = match payload.len() {
            short @ ..126 => vec![0x80 | short as u8],
            long => [&[0x80 | 126][..], &(long as u16).to_be_bytes()].concat(),
        };
        self.stream
            .write_all(&[&[0x80 | kind][..], &length, &[0; 4], payload].concat())
            .await
            .unwrap();
    }

    async fn read(&mut self) -> std::io::Result<()> {
        // The server's pings bring each wait by here.
        assert!(
            self.opened.elapsed() < Duration::from_secs(120),
            "waited in vain: {}",
            self.status
        );
        let kind = self.stream.read_u8().await? & 0x0f;
        let length = match self.stream.read_u8().await? {
            126 => self.stream.read_u16().await?,
            short => short.into(),
        };
        let mut payload = vec![0; length.into()];
        self.stream.read_exact(&mut payload).await?;
        match kind {
            TEXT => self.status = serde_json::from_slice(&payload)?,
            BINARY => self.printed += &String::from_utf8_lossy(&payload),
            _ => {}
        }
        Ok(())
    }
}
