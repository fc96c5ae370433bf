//! A server with little memory, and a client that sends it exactly what it is told.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    time::Duration,
};

use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, Stream,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{Site, succeeds};

pub(super) const OPEN_FILES: usize = 400;
pub(super) const MOST_CONNECTIONS: usize = OPEN_FILES / 4;
/// It is only there to end a failing test.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Port {
    Http,
    Https,
}

impl Port {
    pub(super) const BOTH: [Self; 2] = [Self::Http, Self::Https];
}

pub(super) struct Capped {
    pub(super) site: Site,
}

impl Capped {
    pub(super) fn start() -> Self {
        lariat_server::install_crypto();
        let mut server = Self { site: Site::without_server() };
        let mut serve = server.command("serve --http 127.0.0.1:0 --https 127.0.0.1:0");
        serve.env("PATH", std::env::var("PATH").unwrap());
        server.site.serve(serve, "data");
        server
    }

    /// An allocation beyond the cap fails, and that ends the process.
    pub(super) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("prlimit");
        command.arg(format!("--data={}", 256 << 20)).arg(format!("--nofile={OPEN_FILES}"));
        command.arg(env!("CARGO_BIN_EXE_lariat")).args(arguments.split(' '));
        // Threads' stacks count, and their number would follow the machine's cores.
        command.env_clear().env("LARIAT_DATA_DIR", "data").env("TOKIO_WORKER_THREADS", "2");
        command.current_dir(&self.site.dir).stdin(Stdio::null());
        command
    }

    fn address(&self, port: Port) -> String {
        match port {
            Port::Http => self.site.read("data/url").trim().replace("http://", ""),
            Port::Https => self.site.https(),
        }
    }

    /// From another address, on both ports, with a body that is too large to go uncounted.
    #[track_caller]
    pub(super) fn serves_others(&self) {
        let inventory = serde_json::json!({"version": 1, "params": {"a": "x".repeat(40_000)}});
        self.site.write("other.json", inventory.to_string());
        self.site.write("header", format!("Authorization: Bearer {}", self.token()));
        for (scheme, port) in [("http", Port::Http), ("https", Port::Https)] {
            let mut curl = Command::new("curl");
            curl.env_clear().current_dir(&self.site.dir).args(["-q", "-sS", "--fail-with-body"]);
            curl.args(["--interface", "127.0.0.9", "--cacert", "data/ca.pem", "-H", "@header"]);
            curl.args([
                "-d",
                "@other.json",
                &format!("{scheme}://{}/v1/apply", self.address(port)),
            ]);
            assert!(succeeds(&mut curl).contains("changes"), "{}", self.site.read("log"));
        }
    }

    fn token(&self) -> String {
        self.site.read("data/admin.token").trim().into()
    }

    pub(super) fn connect_without_tls(&self, port: Port) -> Connection {
        let socket = TcpStream::connect(self.address(port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Connection { socket, tls: None }
    }

    pub(super) fn connect(&self, port: Port) -> Connection {
        let connection = self.connect_without_tls(port);
        if port == Port::Http {
            return connection;
        }
        let mut roots = RootCertStore::empty();
        let ca = CertificateDer::from_pem_slice(self.site.read("data/ca.pem").as_bytes());
        roots.add(ca.unwrap()).unwrap();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let config = ClientConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let tls = ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
        Connection { tls: Some(tls), ..connection }
    }

    pub(super) fn head(&self, route: &str, has_token: bool, header: &str) -> String {
        let token = has_token.then(|| format!("Authorization: Bearer {}\r\n", self.token()));
        format!("{route} HTTP/1.1\r\nHost: a\r\n{}{header}\r\n\r\n", token.unwrap_or_default())
    }

    /// Sends a head alone.
    pub(super) fn begin(
        &self,
        port: Port,
        route: &str,
        has_token: bool,
        size: usize,
    ) -> Connection {
        let mut connection = self.connect(port);
        connection.send(self.head(route, has_token, &format!("Content-Length: {size}")));
        connection
    }

    pub(super) fn post(&self, port: Port, path: &str, has_token: bool, body: &[u8]) -> Connection {
        let mut connection = self.begin(port, &format!("POST {path}"), has_token, body.len());
        connection.send(body);
        connection
    }
}

pub(super) struct Connection {
    socket: TcpStream,
    tls: Option<ClientConnection>,
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

impl Connection {
    fn stream(&mut self) -> Box<dyn Duplex + '_> {
        match &mut self.tls {
            Some(tls) => Box::new(Stream::new(tls, &mut self.socket)),
            None => Box::new(&mut self.socket),
        }
    }

    #[track_caller]
    pub(super) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let mut stream = self.stream();
        stream.write_all(bytes.as_ref()).and_then(|()| stream.flush()).unwrap();
        drop(stream);
        self
    }

    /// Sends a byte each second, until the server has something to say or hangs up.
    pub(super) fn drip(&mut self) -> &mut Self {
        self.socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
        for _ in 0..PATIENCE.as_secs() {
            // TLS sends tickets by itself, which are no reply.
            let heard = match &mut self.tls {
                Some(tls) => Stream::new(tls, &mut self.socket).fill_buf().map(drop),
                None => self.socket.peek(&mut [0]).map(drop),
            };
            if !heard.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                break;
            }
            _ = self.stream().write_all(b" ");
        }
        self
    }

    /// Empty if the server hung up without one.
    pub(super) fn reply(&mut self) -> String {
        let (mut reader, mut text) = (BufReader::new(self.stream()), String::new());
        while !text.ends_with("\r\n\r\n") {
            match reader.read_line(&mut text) {
                Ok(0) => return text,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return text,
                Err(error) => panic!("{error}, after: {text}"),
            }
        }
        let length = text.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        reader.take(length.map_or(0, |it| it.parse().unwrap())).read_to_string(&mut text).unwrap();
        text
    }

    /// With one of the phrases, which have `|` between them.
    #[track_caller]
    pub(super) fn is_refused(&mut self, status: u16, phrases: &str) {
        let reply = self.reply();
        let says_why = phrases.split('|').any(|phrase| reply.contains(phrase));
        assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")) && says_why, "{reply:.2000}");
    }
}
