//! Prints for people or as JSON, and asks before what cannot be undone.

use std::io::{self, Write};

use anyhow::{Result, bail};
use comfy_table::{Table, presets};
use jiff::Timestamp;
use lariat_model::text;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    pub(crate) fn data(
        self,
        data: &impl Serialize,
        for_people: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let text = if self.json { printable_json(data)? } else { printable(&for_people()?) };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }

    /// For a command that tells people by [`Self::done`].
    pub(crate) fn if_json(self, data: &impl Serialize) -> Result<()> {
        if self.json { self.data(data, || Ok(String::new())) } else { Ok(()) }
    }

    /// The JSON is the server's own, with any fields that this program does not know.
    pub(crate) fn table<T: DeserializeOwned, const N: usize>(
        self,
        items: &[Value],
        header: [&str; N],
        row: impl Fn(T) -> [String; N],
    ) -> Result<()> {
        self.data(&items, || {
            let mut table = Table::new();
            table.load_style(presets::NOTHING).set_header(header);
            for item in items {
                table.add_row(row(T::deserialize(item)?));
            }
            table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
            Ok(table.trim_fmt())
        })
    }

    /// Says that something was done, which with `--json` the status says alone.
    pub(crate) fn done(self, message: impl std::fmt::Display) -> Result<()> {
        if !self.json {
            writeln!(io::stdout(), "{}", printable(&message.to_string()))?;
        }
        Ok(())
    }
}

/// `what` says what will happen, in whole lines.
pub(crate) fn confirm(what: &str) -> Result<()> {
    eprint!("{}Go on? [y/N] ", printable(what));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        bail!("not confirmed, so nothing was done; --yes skips the question");
    }
    Ok(())
}

/// No text from a machine may move the cursor or retitle the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// JSON may leave DEL and the C1 controls as they are, and terminals obey those too.
fn printable_json(data: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(data)?.chars() {
        match c.is_control() && c != '\n' {
            true => text += &format!("\\u{:04x}", u32::from(c)),
            false => text.push(c),
        }
    }
    Ok(text)
}

/// As when the output is piped to `head`.
pub(crate) fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub(crate) fn ago(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), |time| {
        format!("{} ago", text::span(Timestamp::now().duration_since(time)))
    })
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// `label  value` lines, without those that have no value.
pub(crate) fn fields(fields: &[(&str, Option<String>)]) -> String {
    let given = fields.iter().filter_map(|(label, value)| {
        Some((label, value.as_ref().filter(|value| !value.is_empty())?))
    });
    given
        .map(|(label, value)| format!("{label:<11} {}\n", value.replace('\n', "\n            ")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_a_machines_text_and_has_no_control_character() {
        let said = "\u{1b}[2J\u{9b}31m\u{7f}ü";
        let json = printable_json(&said).unwrap();
        assert!(!json.contains(char::is_control), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), said);
    }
}
