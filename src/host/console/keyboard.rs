//! Standard input, as keys for a console.

use std::{
    io::{self, Read},
    thread,
};

use lariat_model::console::LARGEST_MESSAGE;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::sync::mpsc;

/// Ctrl-], as in telnet and virsh.
const ESCAPE: u8 = 0x1d;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Input {
    Keys(Vec<u8>),
    Break,
    Leave,
}

/// While this lives, the terminal passes on every key, Ctrl-C too.
pub(super) struct RawMode(Termios);

impl RawMode {
    pub(super) fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails if the terminal has hung up.
        _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}

/// On a thread of its own, as the runtime would not end while one of its threads waits for a key.
/// Only a terminal has an escape key: what is piped passes as it is.
pub(super) fn read(is_terminal: bool, inputs: mpsc::Sender<Input>) {
    thread::spawn(move || {
        let (mut buffer, mut is_escaped) = ([0; LARGEST_MESSAGE / 2], false);
        while let Ok(len @ 1..) = io::stdin().read(&mut buffer) {
            let keys = &buffer[..len];
            let read = if is_terminal {
                interpret(keys, &mut is_escaped)
            } else {
                vec![Input::Keys(keys.into())]
            };
            if read.into_iter().any(|input| inputs.blocking_send(input).is_err()) {
                return;
            }
        }
    });
}

fn interpret(keys: &[u8], is_escaped: &mut bool) -> Vec<Input> {
    let mut inputs = Vec::new();
    for &key in keys {
        match (std::mem::take(is_escaped), key, inputs.last_mut()) {
            (false, ESCAPE, _) => *is_escaped = true,
            (true, b'q' | b'.', _) => inputs.push(Input::Leave),
            (true, b'b', _) => inputs.push(Input::Break),
            (_, _, Some(Input::Keys(keys))) => keys.push(key),
            _ => inputs.push(Input::Keys(vec![key])),
        }
    }
    inputs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_escape_key_counts_across_reads_and_sends_itself_when_doubled() {
        let mut is_escaped = false;
        assert_eq!(interpret(b"q\x1d\x1db\x1d", &mut is_escaped), [Input::Keys(b"q\x1db".into())]);
        let rest = [Input::Break, Input::Keys(b"h".into()), Input::Leave];
        assert_eq!(interpret(b"bh\x1dq", &mut is_escaped), rest);
    }
}
