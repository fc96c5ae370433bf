//! One cell of a table, and what a spreadsheet may have done to it.

use std::net::IpAddr;

use lariat_model::Mac;

use crate::values::{self, quoted};

/// Room for 32 MACs.
const LONGEST: usize = 1_000;
/// All that the cells of one file may hold, counting each as [`Cell::cost`] says.
pub(crate) const BUDGET: usize = 200_000_000;
pub(crate) const OVER_BUDGET: &str =
    "the file has too many cells: remove the columns and sheets that are not about hosts";

const AS_TEXT: &str = "format the column as text, and enter it again";

#[derive(Debug, Clone)]
pub(crate) enum Cell {
    Text(String),
    /// Dates and times are numbers too. What was typed cannot be had back.
    Number(f64),
    /// Why it has no value. That matters only in a column that is read.
    Unusable(&'static str),
}

impl Cell {
    /// None if it is blank.
    pub(crate) fn of_text(text: &str) -> Option<Self> {
        // Text that was pasted from a web page often has these around it.
        let is_unseen = |c: char| {
            c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
        };
        if text.len() > LONGEST {
            return Some(Self::Unusable("it is longer than 1,000 bytes: shorten it"));
        }
        Some(text.trim_matches(is_unseen))
            .filter(|it| !it.is_empty())
            .map(|it| Self::Text(it.into()))
    }

    /// About the bytes that it takes.
    pub(crate) fn cost(cell: Option<&Self>) -> usize {
        match cell {
            Some(Self::Text(text)) => 64 + text.len(),
            Some(_) => 64,
            None => 8,
        }
    }

    /// The refusal does not quote the cell, which may be a password.
    pub(crate) fn verbatim(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Number(_) => {
                Err(format!("the spreadsheet has made a number or a time of it: {AS_TEXT}"))
            }
            Self::Unusable(why) => Err((*why).into()),
        }
    }

    /// Without `="…"`, which exporters write so that Excel leaves a value alone, or the quotes that
    /// CSV keeps when a space comes before them.
    pub(crate) fn text(&self) -> Result<&str, String> {
        let text = self.verbatim()?;
        let inner = text.strip_prefix("=\"").or(text.strip_prefix('"'));
        Ok(inner.and_then(|inner| inner.strip_suffix('"')).unwrap_or(text))
    }

    /// What people write for "there is none".
    pub(crate) fn is_placeholder(&self) -> bool {
        let words = ["", "-", "--", "–", "—", "n/a", "none", "null"];
        self.text().is_ok_and(|text| words.iter().any(|word| text.eq_ignore_ascii_case(word)))
    }

    pub(crate) fn macs(&self) -> Result<Vec<Mac>, String> {
        let text = self.text()?.trim_start_matches('\'');
        if is_mangled(text) {
            return Err(mangled(text, "a MAC address"));
        }
        if let Ok(mac) = whole_mac(text) {
            return Ok(vec![mac]);
        }
        let one = |item| match is_mangled(item) {
            true => Err(mangled(item, "a MAC address")),
            false => whole_mac(item),
        };
        items(text, &[',', ';', '|', '/']).map(one).collect()
    }

    pub(crate) fn addresses(&self) -> Result<Vec<IpAddr>, String> {
        let text = self.text()?;
        // Where the dot groups thousands, Excel reads 192.168.100.101 as one number.
        if text.bytes().all(|byte| byte.is_ascii_digit()) || is_scientific(text) {
            return Err(mangled(text, "an IP address"));
        }
        items(text, &[',', ';', '|']).map(values::address).collect()
    }

    pub(crate) fn serial(&self) -> Result<&str, String> {
        let text = self.text()?;
        if is_scientific(text) { Err(mangled(text, "a serial number")) } else { Ok(text) }
    }

    pub(crate) fn yes_or_no(&self) -> Result<bool, String> {
        let text = match self {
            Self::Number(number) => number.to_string(),
            _ => self.text()?.to_lowercase(),
        };
        // Excel writes TRUE and FALSE in its own language.
        match text.as_str() {
            "yes" | "y" | "true" | "1" | "x" | "ja" | "wahr" | "oui" | "vrai" => Ok(true),
            "no" | "n" | "false" | "0" | "nein" | "falsch" | "non" | "faux" => Ok(false),
            _ => Err(format!("{} is neither yes nor no: write one of those", quoted(&text))),
        }
    }
}

/// A cell of nothing but separators is one item, and so is refused.
fn items<'a>(text: &'a str, separators: &[char]) -> impl Iterator<Item = &'a str> {
    let items = text.split(|c: char| c.is_whitespace() || separators.contains(&c));
    let items: Vec<&str> = items.filter(|item| !item.is_empty()).collect();
    if items.is_empty() { vec![text] } else { items }.into_iter()
}

fn whole_mac(text: &str) -> Result<Mac, String> {
    // Excel shows 5254001234E2 as 525400123400, and 5.254E+11 as 525400000000.
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    if is_digits && !text.starts_with('0') && text.ends_with("00") {
        let text = quoted(text);
        return Err(format!(
            "{text} may be a number that a spreadsheet has rounded: check the MAC, and write it \
             with colons"
        ));
    }
    values::mac(text)
}

fn mangled(text: &str, what: &str) -> String {
    let text = quoted(text);
    format!("{text} is not {what}, but a number or a time that a spreadsheet made of it: {AS_TEXT}")
}

/// `5.254E+11`, or with a decimal comma.
fn is_scientific(text: &str) -> bool {
    text.to_ascii_uppercase().split_once("E+").is_some_and(|(digits, _)| is_decimal(digits))
}

fn is_decimal(text: &str) -> bool {
    text.replacen(',', ".", 1).parse::<f64>().is_ok()
        && text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
}

/// A MAC of digits alone, after a spreadsheet has dropped its zeros or read its colons as a clock's.
fn is_mangled(text: &str) -> bool {
    let clock = text.trim_end_matches(['A', 'P', 'M', ' ']);
    let is_time = matches!(clock.split(':').count(), 2 | 3) && clock.split(':').all(is_decimal);
    let has_all_digits = text.split(',').all(|half| half.len() == 12);
    is_time || is_scientific(text) || (is_decimal(text) && !has_all_digits)
}
