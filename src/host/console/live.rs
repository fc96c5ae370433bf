//! Joins standard input and output to a host's console.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::{SinkExt, StreamExt};
use lariat_model::{
    HostName,
    console::{Action, Status},
};
use reqwest::Upgraded;
use rustix::termios;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Notify, mpsc},
    time::timeout,
};
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

use super::keyboard::{self, Input, RawMode};
use crate::{client::Client, output::printable};

/// After piped input, for the machine's answer.
const QUIET: Duration = Duration::from_secs(3);
/// Undoes what firmware leaves behind: colours, a hidden cursor, no wrapping, line-drawing letters.
const PLAIN_TERMINAL: &str = "\x1b[0m\x1b[?25h\x1b[?7h\x1b(B\r\n";
const LOST: &str = "the connection to the server has ended";

type Socket = WebSocketStream<Upgraded>;

pub(super) async fn run(client: &Client, name: &HostName, force: bool, watch: bool) -> Result<()> {
    let mut socket = client.websocket(&format!("hosts/{name}/console")).await?;
    connect(&mut socket, force).await?;

    let [mut hang_up, mut interrupt, mut terminate] = [
        signal(SignalKind::hangup())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    ];
    let is_terminal = !watch && io::stdin().is_terminal();
    let raw_mode = is_terminal.then(RawMode::enter).transpose()?;
    say(&format!("connected to {name}{}", if is_terminal { "; Ctrl-] then q leaves" } else { "" }));
    let (keys, typed) = mpsc::channel(16);
    if !watch {
        keyboard::read(is_terminal, keys);
    }

    let ended = tokio::select! {
        ended = talk(socket, typed) => ended,
        _ = hang_up.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    if io::stdout().is_terminal() {
        _ = print(PLAIN_TERMINAL.as_bytes());
        // The terminal's answers to the machine's queries would be input for the shell.
        _ = termios::tcflush(io::stdout(), termios::QueueSelector::IFlush);
    }
    drop(raw_mode);
    ended
}

/// Waits until the server has the console. A script is better told at once that it has not.
async fn connect(socket: &mut Socket, mut force: bool) -> Result<()> {
    loop {
        match socket.next().await.and_then(Result::ok).context(LOST)? {
            Message::Binary(bytes) => print(&bytes)?,
            Message::Text(json) => match serde_json::from_str(&json) {
                Ok(Status::Connected) => return Ok(()),
                Ok(Status::InUse { .. }) if std::mem::take(&mut force) => {
                    socket.send(action(Action::TakeOver)).await?;
                }
                Ok(Status::InUse { message }) => {
                    bail!("{message}: close that, or take the console with --force")
                }
                Ok(Status::Disconnected { message } | Status::Closed { message }) => bail!(message),
                // A newer server may know more states.
                Ok(Status::Connecting) | Err(_) => {}
            },
            _ => {}
        }
    }
}

/// The two directions run apart, so that the machine's output is read while a paste waits.
async fn talk(socket: Socket, mut typed: mpsc::Receiver<Input>) -> Result<()> {
    let ((mut sink, mut stream), printed) = (socket.split(), Notify::new());
    let typing = async {
        while let Some(input) = typed.recv().await {
            let message = match input {
                Input::Keys(keys) => Message::binary(keys),
                Input::Break => action(Action::Break),
                Input::Leave => return Ok(()),
            };
            sink.send(message).await.context(LOST)?;
        }
        while timeout(QUIET, printed.notified()).await.is_ok() {}
        Ok(())
    };
    let printing = async {
        loop {
            match stream.next().await.and_then(Result::ok).context(LOST)? {
                Message::Binary(bytes) => {
                    print(&bytes)?;
                    printed.notify_one();
                }
                Message::Text(json) => match serde_json::from_str(&json) {
                    Ok(Status::Closed { message }) => bail!(message),
                    Ok(Status::Connected) => say("connected again"),
                    Ok(Status::InUse { message } | Status::Disconnected { message }) => {
                        say(&message)
                    }
                    Ok(Status::Connecting) | Err(_) => {}
                },
                _ => {}
            }
        }
    };
    tokio::select! {
        ended = typing => ended,
        ended = printing => ended,
    }
}

fn action(action: Action) -> Message {
    Message::text(serde_json::json!(action).to_string())
}

fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

fn say(message: &str) {
    // A raw terminal does not return the carriage by itself.
    let end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
    eprint!("[lariat: {}]{end}", printable(message));
}
