//! TCP between two namespaces.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lariat_tests::Namespace;

/// The kernel tries again by itself meanwhile, so this also covers a takeover.
const DEADLINE: Duration = Duration::from_secs(90);
/// Long enough for a second try.
const SILENCE: Duration = Duration::from_secs(3);

pub(crate) struct Connection {
    ends: [TcpStream; 2],
    /// The client's address, as the server sees it.
    pub(crate) seen_from: String,
}

impl Connection {
    pub(crate) fn open(from: &Namespace, to: &Namespace, address: &str) -> Result<Self> {
        let listener = to.enter(|| Ok(TcpListener::bind((address, 0))?))?;
        let target = listener.local_addr()?;
        let client = from.enter(|| Ok(TcpStream::connect_timeout(&target, DEADLINE)?));
        let client = client.with_context(|| format!("connecting to {target}"))?;
        let (server, peer) = listener.accept()?;
        let mut connection = Self { ends: [server, client], seen_from: peer.ip().to_string() };
        connection.exchange().map(|()| connection)
    }

    /// The server speaks first, which is the harder case for a gateway that is new to them.
    pub(crate) fn exchange(&mut self) -> Result<()> {
        for end in &mut self.ends {
            end.write_all(b"hello")?;
        }
        for end in &mut self.ends {
            let mut heard = [0; 5];
            end.set_read_timeout(Some(DEADLINE))?;
            end.read_exact(&mut heard).with_context(|| format!("reading from {end:?}"))?;
            assert_eq!(&heard, b"hello");
        }
        Ok(())
    }
}

/// A missing route would be another error, so it does not pass for a rule.
pub(crate) fn ensure_dropped(from: &Namespace, to: &Namespace, address: &str) -> Result<()> {
    let listener = to.enter(|| Ok(TcpListener::bind((address, 0))?))?;
    let target = listener.local_addr()?;
    match from.enter(|| Ok(TcpStream::connect_timeout(&target, SILENCE)))? {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(()),
        other => bail!("a connection to {target} was not dropped: {other:?}"),
    }
}
