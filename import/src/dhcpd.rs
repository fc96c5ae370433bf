//! ISC dhcpd's `host` blocks, at any depth of `dhcpd.conf`, or as OMAPI adds them to `dhcpd.leases`.

use std::collections::HashMap;

use lariat_model::import::Format;

use crate::{
    Listing, Machine, Place, Unreadable,
    listing::MOST_MACHINES,
    reservations,
    values::{self, quoted},
};

/// In one statement, and statements in one block.
const MOST_WORDS: usize = 1_000;

/// The words up to a `;`, `{` or `}`.
struct Statement<'a> {
    words: Vec<&'a str>,
    line: usize,
    /// None at the end of the file.
    end: Option<char>,
}

struct Block<'a> {
    label: &'a str,
    line: usize,
    statements: Vec<Statement<'a>>,
}

pub(crate) fn has_hosts(text: &str) -> bool {
    statements(text).any(|statement| statement.opens_host().is_some())
}

pub(crate) fn read(text: &str) -> Result<Listing, Unreadable> {
    let mut listing = Listing::new(Format::Dhcpd);
    let (mut statements, mut blocks) = (statements(text), Vec::new());
    let (mut has_leases, mut kept) = (false, 0);
    while let Some(statement) = statements.next() {
        let place = Place::line(statement.line);
        has_leases |= statement.begins(&["lease"]);
        if let Some(label) = statement.opens_host() {
            let block = Block::read(label, statement.line, &mut statements)?;
            kept += 1 + block.statements.len();
            blocks.push(block);
        } else if statement.begins(&["include"]) {
            let note = "`include` is not followed: import what it names by itself";
            listing.notes.push(place.remark(note));
        } else if statement.begins(&["hardware", "ethernet"]) && !has_leases {
            let why = "this MAC is in no `host NAME {` block: check the lines above it";
            listing.faults.push(place.remark(why));
        }
        listing.check_size()?;
        if kept > 20 * MOST_MACHINES {
            return Err("the file has too many `host` blocks: split it".into());
        }
    }
    // The leases file is a journal, in which the last word on a host counts.
    let changed = blocks.iter().enumerate().filter(|(_, block)| block.has(&["dynamic"]));
    let latest: HashMap<&str, usize> = changed.map(|(index, block)| (block.label, index)).collect();
    for (index, block) in blocks.iter().enumerate() {
        if latest.get(block.label).is_none_or(|&last| last <= index) && !block.has(&["deleted"]) {
            block.add_to(&mut listing);
            listing.check_size()?;
        }
    }
    reservations::join(&mut listing);
    Ok(listing)
}

impl<'a> Block<'a> {
    fn read(
        label: &'a str,
        line: usize,
        rest: impl Iterator<Item = Statement<'a>>,
    ) -> Result<Self, Unreadable> {
        let (mut statements, mut depth) = (Vec::new(), 1);
        for statement in rest.take_while(|it| it.opens_host().is_none()).take(MOST_WORDS) {
            let end = statement.end;
            // What an `if` holds is for some requests only.
            if depth == 1 && !statement.words.is_empty() {
                statements.push(statement);
            }
            depth += i32::from(end == Some('{')) - i32::from(end == Some('}'));
            if depth == 0 {
                return Ok(Self { label, line, statements });
            }
        }
        let label = quoted(label);
        Err(format!(
            "line {line}: the block of host {label} does not end: add its `}}`, or close a quote"
        ))
    }

    fn has(&self, words: &[&str]) -> bool {
        self.statements.iter().any(|statement| statement.begins(words))
    }

    fn add_to(&self, listing: &mut Listing) {
        let place = Place::line(self.line);
        if let Some(run_on) = self.statements.iter().find(|it| it.lacks_semicolon()) {
            return listing
                .faults
                .push(Place::line(run_on.line).remark("a `;` is missing: add it"));
        }
        let reason = match () {
            () if !self.has(&["hardware", "ethernet"]) => Some("it has no `hardware ethernet`"),
            () if self.has(&["deny", "booting"]) || self.has(&["ignore", "booting"]) => {
                Some("it may not boot")
            }
            () => None,
        };
        if let Some(reason) = reason {
            let note = format!("{} is left out, as {reason}", quoted(self.label));
            return listing.notes.push(place.remark(note));
        }

        // The label only has to be unique, and is often `node01-eth0`.
        let mut name = self.label;
        let (mut macs, mut addresses) = (Vec::new(), Vec::new());
        for statement in &self.statements {
            let (place, words) = (&Place::line(statement.line), &statement.words[..]);
            if statement.begins(&["hardware", "ethernet"]) {
                macs.extend(listing.take(place, values::mac(&words[2..].join(" "))));
            } else if statement.begins(&["fixed-address"]) || statement.begins(&["fixed-address6"])
            {
                let given = words[1..].iter().map(|word| values::address(word));
                addresses.extend(given.filter_map(|address| listing.take(place, address)));
            } else if let [_, _, given] | [_, _, "=", given] = words
                && ["option", "supersede"].iter().any(|verb| statement.begins(&[verb, "host-name"]))
            {
                // That is dhcpd's expression for the label.
                name = if *given == "host-decl-name" { self.label } else { given };
            } else if !statement.begins(&["dynamic"]) {
                // No more than its keyword, as the rest may be a key.
                let is_named = statement.begins(&["option"]) || statement.begins(&["supersede"]);
                listing.ignore(&words[..words.len().min(1 + usize::from(is_named))].join(" "));
            }
        }
        let name = listing.take(&place, values::host_name(name));
        listing.machines.extend(name.map(|name| Machine { macs, addresses, ..Machine::new(name) }));
    }
}

impl<'a> Statement<'a> {
    /// Keywords are in any case.
    fn begins(&self, keywords: &[&str]) -> bool {
        self.words.len() >= keywords.len()
            && keywords.iter().zip(&self.words).all(|(key, word)| word.eq_ignore_ascii_case(key))
    }

    fn opens_host(&self) -> Option<&'a str> {
        let (&[.., keyword, label], Some('{')) = (&self.words[..], self.end) else { return None };
        keyword.eq_ignore_ascii_case("host").then_some(label)
    }

    /// Without it, a MAC or an address would be lost in the statement before.
    fn lacks_semicolon(&self) -> bool {
        let keywords = ["hardware", "fixed-address", "fixed-address6"];
        let is_keyword = |word: &&str| keywords.iter().any(|key| word.eq_ignore_ascii_case(key));
        self.end != Some('{')
            && !self.words.contains(&"=")
            && self.words.iter().skip(1).any(is_keyword)
    }
}

/// Comments and commas are dropped, and a string is one word without its quotes.
fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let (mut rest, mut line) = (text, 1);
    std::iter::from_fn(move || {
        let mut statement = Statement { words: Vec::new(), line, end: None };
        while statement.end.is_none() {
            let Some(first) = rest.chars().next() else { break };
            let (length, word) = match first {
                '#' => (rest.find('\n').unwrap_or(rest.len()), None),
                '"' => {
                    let inner = &rest[1..1 + string_length(&rest[1..])];
                    (rest.len().min(inner.len() + 2), Some(inner))
                }
                ';' | '{' | '}' => {
                    statement.end = Some(first);
                    (1, None)
                }
                _ if first == ',' || first.is_whitespace() => (first.len_utf8(), None),
                _ => {
                    let end = rest.find(|c: char| c.is_whitespace() || "#\";{},".contains(c));
                    let word = &rest[..end.unwrap_or(rest.len())];
                    (word.len(), Some(word))
                }
            };
            if statement.words.is_empty() {
                statement.line = line;
            }
            statement.words.extend(word.filter(|_| statement.words.len() < MOST_WORDS));
            line += rest[..length].matches('\n').count();
            rest = &rest[length..];
        }
        (statement.end.is_some() || !statement.words.is_empty()).then_some(statement)
    })
}

/// Up to the closing quote. One that is missing costs only its line, and not the hosts below.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let ends = |c| {
        let ends = c == '\n' || (c == '"' && !is_escaped);
        is_escaped = c == '\\' && !is_escaped;
        ends
    };
    text.find(ends).unwrap_or(text.len())
}
