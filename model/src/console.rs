//! The serial console: what passes over its WebSocket beside the characters, and its records.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::Grant;

/// The most bytes in one message to the server.
pub const LARGEST_MESSAGE: usize = 4_096;

/// A text message from the server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Status {
    #[default]
    Connecting,
    Connected,
    /// Another program has the console. [`Action::TakeOver`] takes it.
    InUse {
        message: String,
    },
    /// The server goes on trying, if that can help.
    Disconnected {
        message: String,
    },
    /// The last message.
    Closed {
        message: String,
    },
}

impl Status {
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Connecting | Self::Connected => None,
            Self::InUse { message } | Self::Disconnected { message } | Self::Closed { message } => {
                Some(message)
            }
        }
    }
}

/// A text message to the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Break,
    TakeOver,
}

/// What a machine printed during one build.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ConsoleRecord")]
pub struct Record {
    pub id: i64,
    pub grant: Grant,
    /// That of its build.
    #[schemars(with = "crate::Time")]
    pub opened_at: Timestamp,
    /// None while it is being recorded.
    #[schemars(with = "Option<crate::Time>")]
    pub ended_at: Option<Timestamp>,
    /// In bytes, with those that are no longer kept.
    pub printed: u64,
    /// The line of the first kernel panic.
    pub panic: Option<String>,
    /// Why the console was not connected, when that was last tried.
    pub trouble: Option<String>,
}

/// A record with the end of its text, which has no control character but the line feed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordText {
    #[serde(flatten)]
    pub record: Record,
    pub text: String,
    /// Its beginning is left out.
    pub cut: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ConsoleEvent {
    ConsoleOpened,
    ConsoleTakenOver,
    KernelPanic { line: String },
}

impl ConsoleEvent {
    pub(crate) fn is_exchange(&self) -> bool {
        false
    }

    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self, Self::KernelPanic { .. })
    }
}

impl fmt::Display for ConsoleEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ConsoleOpened => f.write_str("Opened the console"),
            Self::ConsoleTakenOver => f.write_str("Taking the console from another program"),
            Self::KernelPanic { line } => write!(f, "The console shows: {line}"),
        }
    }
}
