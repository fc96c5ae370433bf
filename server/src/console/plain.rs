//! Turns what a terminal would have been sent into lines of text with no control characters.
//!
//! It keeps all that was printed rather than the last screen: a reboot clears that.

use std::str::Chars;

/// Longer lines are broken, which also bounds how far the cursor can be sent.
const WIDTH: usize = 500;

#[derive(Default)]
struct Paper {
    text: String,
    line: Vec<char>,
    column: usize,
    /// The last that the cursor was sent to.
    row: usize,
}

pub(super) fn text(bytes: &[u8]) -> String {
    let (printed, mut paper) = (String::from_utf8_lossy(bytes), Paper::default());
    let mut chars = printed.chars();
    while let Some(char) = chars.next() {
        match char {
            '\n' => paper.feed(),
            '\r' => paper.column = 0,
            '\x08' => paper.column = paper.column.saturating_sub(1),
            '\t' => paper.column = (paper.column / 8 + 1) * 8,
            '\x1b' => paper.escape(&mut chars),
            // Bidirectional overrides reorder what the reader sees.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            _ if char.is_control() => {}
            _ => paper.put(char),
        }
    }
    paper.text.extend(paper.line);
    paper.text
}

/// Without the first line, which may begin in the middle of a character or an escape code.
pub(super) fn whole_lines(bytes: &[u8]) -> &[u8] {
    bytes.iter().take(WIDTH).position(|&byte| byte == b'\n').map_or(bytes, |end| &bytes[end + 1..])
}

impl Paper {
    fn put(&mut self, char: char) {
        if self.column >= WIDTH {
            self.feed();
        }
        if self.line.len() <= self.column {
            self.line.resize(self.column + 1, ' ');
        }
        self.line[self.column] = char;
        self.column += 1;
    }

    /// At most one empty line follows another line.
    fn feed(&mut self) {
        let line: String = self.line.drain(..).collect();
        if !line.trim_end().is_empty() || !(self.text.is_empty() || self.text.ends_with("\n\n")) {
            self.text.extend([line.trim_end(), "\n"]);
        }
        self.column = 0;
    }

    fn leave_line(&mut self) {
        if self.line.iter().any(|&char| char != ' ') {
            self.feed();
        }
    }

    /// ECMA-48, 5.3 to 5.6. No code reaches past a line's end: one may have been cut off by a reset.
    fn escape(&mut self, chars: &mut Chars) {
        match next_if(chars, |char| (' '..='~').contains(&char)) {
            Some('[') => {
                let parameters: String =
                    std::iter::from_fn(|| next_if(chars, |char| (' '..='?').contains(&char)))
                        .collect();
                if let Some(function) = next_if(chars, |char| ('@'..='~').contains(&char)) {
                    self.control(function, &parameters);
                }
            }
            Some(']' | 'P' | 'X' | '^' | '_') => {
                while next_if(chars, |char| !char.is_control()).is_some() {}
            }
            Some(' '..='/') => _ = next_if(chars, |char| !char.is_control()),
            Some('c') => self.leave_line(),
            _ => {}
        }
    }

    /// Firmware and installers draw by moving the cursor, and seldom send a line feed.
    fn control(&mut self, function: char, parameters: &str) {
        let mut numbers = parameters.split(';').map(|number| number.parse::<usize>().unwrap_or(0));
        let (first, second) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        // Far enough for any screen. More would let a few bytes stand for a page of spaces.
        let column = |number: usize| number.min(132);
        match function {
            'H' | 'f' => {
                if std::mem::replace(&mut self.row, first) != first {
                    self.leave_line();
                }
                self.column = column(second.saturating_sub(1));
            }
            'A' | 'B' | 'E' | 'F' | 'd' => self.leave_line(),
            'J' if first > 0 => self.leave_line(),
            'C' => self.column += column(first.max(1)),
            'D' => self.column = self.column.saturating_sub(first.max(1)),
            'G' => self.column = column(first.saturating_sub(1)),
            'K' if first == 0 => self.line.truncate(self.column),
            'K' if first == 2 => self.line.clear(),
            _ => {}
        }
    }
}

fn next_if(chars: &mut Chars, wanted: impl Fn(char) -> bool) -> Option<char> {
    chars.clone().next().filter(|&char| wanted(char)).and_then(|_| chars.next())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_firmware_and_systemd_draw_reads_as_lines() {
        for (printed, shown) in [
            ("\x1bc\x1b[?7l\x1b[2J\x1b[0mSeaBIOS\r\n\r\n\r\n\r\nBooting", "SeaBIOS\n\nBooting"),
            ("[\x1b[0;32m  OK  \x1b[0m] Started\r\r\n", "[  OK  ] Started\n"),
            ("kernel... 5%\x08\x08\x1b[K97%\rK\r\n", "Kernel... 97%\n"),
            ("\x1b[1;1HSetup\x1b[1;9HF2\x1b[2;3HBoot", "Setup   F2\n  Boot"),
            ("\x1b]0;title\x07a\x1b]52;c;eA==\x1b\\b\x1b(B\u{202e}\0c", "abc"),
            ("\x1b]cut off\nKernel panic\x1b[\nlogin: ", "Kernel panic\nlogin: "),
        ] {
            assert_eq!(text(printed.as_bytes()), shown);
        }
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn no_control_character_or_endless_line_comes_out(
            printed in "(\\x1b\\[[0-9;]{0,25}[A-K]|[\\x00-\\x20\\x7f-\\x9f]|\\PC){0,300}",
            cut in 0..8_usize,
        ) {
            for line in text(printed.as_bytes().get(cut..).unwrap_or_default()).split('\n') {
                prop_assert!(!line.contains(char::is_control) && line.chars().count() <= WIDTH);
            }
        }
    }
}
