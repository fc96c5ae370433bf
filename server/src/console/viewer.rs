//! An operator's WebSocket. Binary messages are characters, and text messages are JSON.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    response::Response,
};
use jiff::SignedDuration;
use lariat_model::{
    HostName,
    access::Level,
    console::{Action, ConsoleEvent, LARGEST_MESSAGE, Status},
    event::Event,
    text,
};
use tokio::{
    sync::{broadcast::error::RecvError, watch},
    time::{Instant, interval_at, sleep_until, timeout},
};

use super::{
    line::{Input, Line},
    lock,
};
use crate::{
    App, Error, Result,
    access::Operator,
    power,
    timeline::{self, Actor},
};

const MOST_VIEWERS: usize = 8;
/// With nothing typed and nothing printed.
const LONGEST_IDLE: SignedDuration = SignedDuration::from_mins(60);
/// What a keystroke costs a viewer in time, which makes 4,000 a second, and what a message does.
const PER_BYTE: Duration = Duration::from_micros(250);
const PER_MESSAGE: Duration = Duration::from_millis(5);
/// For a viewer to take a message.
const PATIENCE: Duration = Duration::from_secs(30);
/// It keeps proxies from taking a quiet console for a dead one.
const PING_EVERY: Duration = Duration::from_secs(10);
const SKIPPED: &str = "\r\n[lariat: this connection is too slow, and has missed some output]\r\n";

/// An extension of each request. While it is held, the request's connection counts as open; when
/// the server closes its connections, it says so.
#[derive(Clone)]
pub struct Tether(pub(crate) watch::Receiver<()>);

impl Tether {
    /// Upgrades the connection, and runs `talk` until it or the server ends.
    fn upgrade<F>(
        mut self,
        upgrade: WebSocketUpgrade,
        talk: impl FnOnce(WebSocket) -> F + Send + 'static,
    ) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        let upgrade = upgrade.max_message_size(LARGEST_MESSAGE).max_frame_size(LARGEST_MESSAGE);
        upgrade.read_buffer_size(LARGEST_MESSAGE).on_upgrade(move |socket| async move {
            tokio::select! {
                () = talk(socket) => {}
                _ = self.0.changed() => {}
            }
        })
    }
}

/// A place at a host's console.
pub struct Viewer {
    app: App,
    operator: Operator,
    line: Arc<Line>,
}

impl Viewer {
    pub async fn join(app: &App, operator: &Operator, name: &HostName) -> Result<Self> {
        let host = operator.host(Level::Operator, &mut app.store.read().await?, name).await?;
        power::login(app, &host)?;
        let line = app.consoles.line(host.id, |line| {
            let has_room = line.demand.send_if_modified(|demand| {
                let has_room = demand.viewers < MOST_VIEWERS;
                demand.viewers += usize::from(has_room);
                has_room
            });
            has_room.then(|| line.clone())
        });
        let line = line.ok_or_else(|| {
            Error::Conflict(format!(
                "the console of {name} has {MOST_VIEWERS} viewers already: close one"
            ))
        })?;
        let viewer = Self { app: app.clone(), operator: operator.clone(), line };
        viewer.line.try_again();
        viewer.record(ConsoleEvent::ConsoleOpened).await?;
        Ok(viewer)
    }

    /// Answers the request for a WebSocket.
    pub fn serve(self, upgrade: WebSocketUpgrade, tether: Tether) -> Response {
        let lapse = self.operator.clone().lapse(self.app.clone(), self.line.host);
        tether.upgrade(upgrade, move |mut socket| async move {
            let why = tokio::select! {
                why = self.talk(&mut socket) => why,
                () = lapse => Some("your session has ended, or your access to this host has".into()),
            };
            drop(self);
            if let Some(why) = why {
                close(socket, why).await;
            }
        })
    }

    /// For a browser, whose scripts cannot read why a WebSocket was refused.
    pub fn turn_away(upgrade: WebSocketUpgrade, tether: Tether, why: &Error) -> Response {
        let why = why.to_string();
        tether.upgrade(upgrade, |socket| close(socket, why))
    }

    /// Gives why the server ends it, or None if the client has.
    async fn talk(&self, socket: &mut WebSocket) -> Option<String> {
        let (backlog, mut output) = self.line.watch();
        let mut status = self.line.status.subscribe();
        let first = report(&status.borrow_and_update());
        send(socket, first).await?;
        if !backlog.is_empty() {
            send(socket, Message::binary(backlog)).await?;
        }

        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        let (mut used_at, mut next_read, mut typed) = (self.app.now(), Instant::now(), None);
        loop {
            let reading = async {
                sleep_until(next_read).await;
                socket.recv().await
            };
            let reply = tokio::select! {
                printed = output.recv() => {
                    used_at = self.app.now();
                    match printed {
                        Ok(bytes) => Message::Binary(bytes),
                        Err(RecvError::Lagged(_)) => Message::binary(SKIPPED),
                        Err(RecvError::Closed) => return None,
                    }
                }
                Ok(()) = status.changed() => {
                    typed = typed.filter(|_| self.line.is_connected());
                    report(&status.borrow_and_update())
                }
                Ok(place) = self.line.input.reserve(), if typed.is_some() => {
                    place.send(typed.take()?);
                    used_at = self.app.now();
                    continue;
                }
                message = reading, if typed.is_none() => {
                    let message = match message? {
                        Ok(message) => message,
                        Err(error) => return Some(format!("the WebSocket failed ({error}): a message may have {LARGEST_MESSAGE} bytes")),
                    };
                    let size = if let Message::Binary(keys) = &message { keys.len() } else { 0 };
                    next_read = Instant::now() + PER_MESSAGE.max(PER_BYTE * size as u32);
                    match self.read(message).await {
                        Ok(input) => typed = input,
                        Err(error) => return Some(error.to_string()),
                    }
                    continue;
                }
                _ = pings.tick() => {
                    if self.app.now() > used_at + LONGEST_IDLE {
                        return Some(format!("nothing was typed or printed in {}", text::span(LONGEST_IDLE)));
                    }
                    Message::Ping(Default::default())
                }
            };
            send(socket, reply).await?;
        }
    }

    /// Gives what is for the machine. That is dropped while the console is not connected.
    async fn read(&self, message: Message) -> Result<Option<Input>> {
        let input = match message {
            Message::Binary(keys) => Input::Keys(keys),
            Message::Text(json) => match serde_json::from_str(&json) {
                Ok(Action::Break) => Input::Break,
                Ok(Action::TakeOver) => return self.take_over().await.map(|()| None),
                Err(_) => {
                    let why = "keystrokes go in binary messages; a text message is an `action`, `break` or `take_over`";
                    return Err(Error::Invalid(why.into()));
                }
            },
            Message::Ping(_) | Message::Pong(_) | Message::Close(_) => return Ok(None),
        };
        if !self.line.is_connected() {
            return Ok(None);
        }
        let is_typed = !matches!(&input, Input::Keys(keys) if is_a_terminals_report(keys));
        if let Some(tape) = lock(&self.line.tape).as_mut().filter(|_| is_typed) {
            tape.someone_types();
        }
        Ok(Some(input))
    }

    async fn take_over(&self) -> Result<()> {
        if matches!(*self.line.status.borrow(), Status::InUse { .. }) {
            self.record(ConsoleEvent::ConsoleTakenOver).await?;
            self.line.may_take_over.store(true, Ordering::SeqCst);
            self.line.try_again();
        }
        Ok(())
    }

    async fn record(&self, event: ConsoleEvent) -> Result<()> {
        let (mut tx, actor) = (self.app.store.write().await?, Actor::Operator(&self.operator));
        timeline::record(&self.app, &mut tx, actor, self.line.host, Event::Console(event)).await?;
        Ok(tx.commit().await?)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.line.demand.send_modify(|demand| demand.viewers -= 1);
    }
}

fn report(status: &Status) -> Message {
    Message::text(serde_json::json!(status).to_string())
}

async fn send(socket: &mut WebSocket, message: Message) -> Option<()> {
    timeout(PATIENCE, socket.send(message)).await.ok()?.ok()
}

async fn close(mut socket: WebSocket, message: String) {
    send(&mut socket, report(&Status::Closed { message })).await;
    send(&mut socket, Message::Close(None)).await;
}

/// What a terminal says by itself when asked for its cursor, kind or status (ECMA-48: CPR, DA, DSR).
fn is_a_terminals_report(keys: &[u8]) -> bool {
    match keys {
        [0x1b, b'[', parameters @ .., b'R' | b'c' | b'n'] => {
            parameters.iter().all(|byte| (b'0'..=b'?').contains(byte))
        }
        _ => false,
    }
}
