//! A server's API, as its admin. These calls lose no packets.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Server;

const PATIENCE: Duration = Duration::from_secs(120);

/// It stays good when the server is restarted.
#[derive(Clone)]
pub struct Api {
    address: String,
    token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// A string, if it is not JSON.
    pub body: Value,
}

impl Api {
    pub(super) fn new(server: &Server) -> Result<Self> {
        Ok(Self { address: server.url().replace("http://", ""), token: server.token()? })
    }

    /// An error means that no answer came, so the request may or may not have been carried out.
    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply> {
        let (token, body) = (&self.token, body.map(Value::to_string).unwrap_or_default());
        // An answer to HTTP/1.0 is never chunked, and ends with the connection.
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut answer) = (TcpStream::connect(&self.address)?, String::new());
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut answer)?;
        let parts = answer.split_once("\r\n\r\n");
        let (head, body) = parts.with_context(|| format!("{method} {path} got no answer"))?;
        let status = head.split(' ').nth(1).context("the answer has no status")?.parse()?;
        Ok(Reply { status, body: serde_json::from_str(body).unwrap_or_else(|_| body.into()) })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.succeed("GET", path, None)
    }

    pub fn put(&self, path: &str, body: &Value) -> Result<Value> {
        self.succeed("PUT", path, Some(body))
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.succeed("POST", path, Some(body))
    }

    /// The items of all its pages.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        let first = format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' });
        let (mut items, mut page) = (Vec::new(), self.get(&first)?);
        loop {
            items.append(page["items"].as_array_mut().context("the answer is not a list")?);
            let Some(next) = page["next"].as_str() else { return Ok(items) };
            let next = utf8_percent_encode(next, NON_ALPHANUMERIC);
            page = self.get(&format!("{first}&cursor={next}"))?;
        }
    }

    pub fn provision(&self, name: &str, erase: bool) -> Result<()> {
        self.post(&format!("/v1/hosts/{name}/provision"), &json!({"erase": erase})).map(drop)
    }

    fn succeed(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let Reply { status, body } = self.send(method, path, body)?;
        ensure!((200..300).contains(&status), "{method} {path}: {status} {body}");
        Ok(body)
    }
}
