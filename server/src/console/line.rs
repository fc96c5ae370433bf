//! What a console's connection, viewers and recording share. None of them waits for another.

use std::{
    collections::VecDeque,
    sync::{Mutex, OnceLock, atomic::AtomicBool},
};

use axum::body::Bytes;
use lariat_model::console::Status;
use tokio::sync::{broadcast, mpsc, watch};

use super::{lock, plain, tape::Tape};
use crate::store::HostId;

/// How much of what came before a new viewer is shown, in bytes.
const BACKLOG: usize = 8 << 10;
/// How many of the BMC's packets a viewer may fall behind.
const MOST_BEHIND: usize = 1_024;

pub(super) enum Input {
    Keys(Bytes),
    Break,
}

#[derive(Default)]
pub(super) struct Demand {
    pub(super) viewers: usize,
    pub(super) is_recorded: bool,
}

impl Demand {
    fn is_none(&self) -> bool {
        self.viewers == 0 && !self.is_recorded
    }
}

pub(super) struct Line {
    pub(super) host: HostId,
    pub(super) demand: watch::Sender<Demand>,
    /// To set it to `Connecting` has the connection try again at once.
    pub(super) status: watch::Sender<Status>,
    /// For one attempt.
    pub(super) may_take_over: AtomicBool,
    /// By this server.
    pub(super) is_claimed: AtomicBool,
    pub(super) input: mpsc::Sender<Input>,
    pub(super) typed: tokio::sync::Mutex<mpsc::Receiver<Input>>,
    pub(super) tape: Mutex<Option<Tape>>,
    /// Made for the first viewer. Most lines have none, and it is the largest part of one.
    output: OnceLock<broadcast::Sender<Bytes>>,
    backlog: Mutex<VecDeque<u8>>,
}

impl Line {
    pub(super) fn new(host: HostId) -> Self {
        let (input, typed) = mpsc::channel(1);
        Self {
            host,
            demand: watch::Sender::default(),
            status: watch::Sender::default(),
            may_take_over: AtomicBool::new(false),
            is_claimed: AtomicBool::new(false),
            input,
            typed: typed.into(),
            tape: Mutex::default(),
            output: OnceLock::new(),
            backlog: Mutex::default(),
        }
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.demand.borrow().is_none()
    }

    pub(super) async fn unwanted(&self) {
        _ = self.demand.subscribe().wait_for(Demand::is_none).await;
    }

    pub(super) fn is_connected(&self) -> bool {
        *self.status.borrow() == Status::Connected
    }

    pub(super) fn set_status(&self, status: Status) {
        self.status.send_if_modified(|old| std::mem::replace(old, status) != *old);
    }

    pub(super) fn try_again(&self) {
        self.status.send_if_modified(|status| {
            let is_down = status.message().is_some();
            if is_down {
                *status = Status::Connecting;
            }
            is_down
        });
    }

    pub(super) fn print(&self, bytes: Vec<u8>) {
        if let Some(tape) = &mut *lock(&self.tape) {
            tape.add(&bytes);
        }
        let mut backlog = lock(&self.backlog);
        backlog.extend(&bytes);
        let excess = backlog.len().saturating_sub(BACKLOG);
        backlog.drain(..excess);
        // It fails when nobody is watching.
        _ = self.output.get().map(|output| output.send(bytes.into()));
    }

    /// What has been printed lately, and all from there on. The first is plain text, as a
    /// terminal would answer the old questions in it, and the machine take that for typing.
    pub(super) fn watch(&self) -> (String, broadcast::Receiver<Bytes>) {
        let mut backlog = lock(&self.backlog);
        let bytes = &*backlog.make_contiguous();
        let text =
            plain::text(if bytes.len() == BACKLOG { plain::whole_lines(bytes) } else { bytes });
        let output = self.output.get_or_init(|| broadcast::Sender::new(MOST_BEHIND));
        (text.replace('\n', "\r\n"), output.subscribe())
    }
}
