//! Times, numbers and messages as the templates show them. Nothing here makes HTML.

use jiff::Timestamp;
use lariat_model::{Size, text};

pub(crate) trait Moment {
    /// `3 min ago`, or `in 3 min`.
    fn relative(&self) -> String;
    fn exact(&self) -> String;
}

impl Moment for Timestamp {
    fn relative(&self) -> String {
        let age = Timestamp::now().duration_since(*self);
        match age.as_secs() {
            ..-1 => format!("in {}", text::span(age.abs())),
            -1..5 => "just now".into(),
            _ => format!("{} ago", text::span(age)),
        }
    }

    fn exact(&self) -> String {
        self.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    }
}

pub(crate) trait Message: AsRef<str> {
    /// Messages are written for a terminal, with `code` in backticks. This gives each run of text,
    /// and whether it is code.
    fn runs(&self) -> Vec<(&str, bool)> {
        let text = self.as_ref();
        match text.matches('`').count() % 2 {
            0 => text.split('`').zip([false, true].into_iter().cycle()).collect(),
            _ => vec![(text, false)],
        }
    }
}

impl Message for str {}

pub(crate) trait Count {
    /// `65,534`
    fn grouped(&self) -> String;
}

impl Count for u64 {
    fn grouped(&self) -> String {
        match self / 1_000 {
            0 => self.to_string(),
            thousands => format!("{},{:03}", thousands.grouped(), self % 1_000),
        }
    }
}

impl Count for usize {
    fn grouped(&self) -> String {
        (*self as u64).grouped()
    }
}

/// For a form's command-line twin.
pub(crate) fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Memory is sold in binary units, unlike disks.
pub(crate) fn gibibytes(size: &Size) -> String {
    format!("{:.1} GiB", size.0 as f64 / f64::from(1 << 30)).replace(".0 ", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_make_code() {
        assert_eq!("set `image` now".runs(), [("set ", false), ("image", true), (" now", false)]);
        assert_eq!("a ` b".runs(), [("a ` b", false)]);
    }

    #[test]
    fn thousands_are_grouped() {
        assert_eq!([0_u64, 999, 1_002_003].map(|n| n.grouped()), ["0", "999", "1,002,003"]);
    }
}
