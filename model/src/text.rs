//! Makes text from machines and users safe to print on a terminal.

/// One line of at most `limit` characters, without control characters.
pub fn line(text: &str, limit: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if is_control(c) { ' ' } else { c });
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// The last `limit` lines, each cleaned as by [`line`] but keeping its indentation.
pub fn tail(text: &str, limit: usize) -> String {
    const WIDTH: usize = 500;
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let kept = lines[lines.len().saturating_sub(limit)..].iter().map(|text| {
        let indent = text.bytes().take(16).take_while(|&byte| byte == b' ').count();
        format!("{:indent$}{}", "", line(text, WIDTH))
    });
    kept.collect::<Vec<_>>().join("\n")
}

/// At most about `limit` bytes, with no control characters but line breaks and tabs.
pub fn block(text: &str, limit: usize) -> String {
    let (text, rest) = text.split_at(text.floor_char_boundary(limit));
    let text = text.replace(|c| is_control(c) && c != '\n' && c != '\t', "\u{fffd}");
    if rest.is_empty() { text } else { text + "…" }
}

/// `a, b, c`
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The word that `typed` is most likely a slip for, if any is near enough.
pub fn closest<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = line(typed, 80).to_lowercase();
    let likeness = |word: &str| {
        let word = word.to_lowercase();
        let (short, long) =
            if word.len() < typed.len() { (&word, &typed) } else { (&typed, &word) };
        let is_part = short.len() >= 4 && long.contains(short.as_str());
        strsim::normalized_damerau_levenshtein(&typed, &word).max(if is_part { 0.6 } else { 0.0 })
    };
    let rated = words.into_iter().map(|word| (likeness(word), word));
    rated.filter(|(likeness, _)| *likeness >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

/// `1 host`, `2 hosts`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A span of time in its largest whole unit: `40 s`, `12 min`, `3 h`, `5 days`.
pub fn span(duration: jiff::SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Bidirectional overrides count too: they reorder what the reader sees.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_overlong_text_do_not_get_through() {
        assert_eq!(line("a\x1b[2Jb\nc", 20), "a [2Jb c");
        assert_eq!(line("äöüß", 2), "äö…");
    }

    #[test]
    fn a_slip_is_matched_to_its_word_and_a_stranger_to_none() {
        let keys = ["macs", "group", "ssh_keys", "installed", "username"];
        for (typed, meant) in [("mac", "macs"), ("gruop", "group"), ("SSH-keys", "ssh_keys")] {
            assert_eq!(closest(typed, keys), Some(meant));
        }
        assert_eq!(closest("user", keys), Some("username"));
        assert_eq!(closest("colour", keys), None);
    }

    #[test]
    fn tail_keeps_the_last_lines_and_their_indentation() {
        assert_eq!(tail("one\ntwo\n  three\x07\n", 2), "two\n  three ");
    }
}
