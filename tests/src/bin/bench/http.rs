//! One kept-alive connection to Lariat, since starting curl takes longer than most pages do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lariat_tests::Namespace;

pub(crate) struct Connection(BufReader<TcpStream>);

pub(crate) struct Reply {
    head: String,
    pub(crate) body: String,
}

impl Connection {
    pub(crate) fn open(server: &Namespace) -> Result<Self> {
        let stream = server.enter(|| Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, 8080))?))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// `route` is `METHOD PATH`. Fails unless the reply has this status.
    pub(crate) fn ask(
        &mut self,
        route: &str,
        header: &str,
        body: &str,
        status: u16,
    ) -> Result<Reply> {
        let length = body.len();
        let request = format!(
            "{route} HTTP/1.1\r\nHost: localhost\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut reply = Reply { head: String::new(), body: String::new() };
        while !reply.head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut reply.head)? > 0, "the server hung up: see its log");
        }
        let mut body = vec![0; reply.header("content-length")?.parse()?];
        self.0.read_exact(&mut body)?;
        reply.body = String::from_utf8(body)?;
        ensure!(
            reply.head.starts_with(&format!("HTTP/1.1 {status} ")),
            "{} gave {}, not {status}: {:.300}",
            route.split('?').next().unwrap_or_default(),
            reply.head.lines().next().unwrap_or_default(),
            reply.body
        );
        Ok(reply)
    }
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Result<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        let value =
            headers.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value));
        value.with_context(|| format!("the reply has no `{name}`"))
    }
}
