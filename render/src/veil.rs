//! Keeps a value from being read as YAML.
//!
//! A template is rendered first and parsed afterwards, so a quote or a line break in a value would
//! change the document. Each character that YAML could act on is therefore moved to a private-use
//! plane while the document is parsed, and moved back in the strings that come out of it.

const PLANE: u32 = 0xF_0000;
/// Begins each value, so that an empty one, or `null`, is still a string.
pub(crate) const VALUE: char = '\u{F0100}';
/// Begins the JSON of a list or a map, and what `tojson` gives.
pub(crate) const JSON: char = '\u{F0101}';

/// YAML allows none of these in a document.
fn is_barred(code: u32) -> bool {
    matches!(code, 0xFEFF | 0xFFFE | 0xFFFF)
}

pub(crate) fn veil(text: &str) -> String {
    let hide = |c: char| match u32::from(c) {
        code @ ..0x100 if !c.is_alphanumeric() => char::from_u32(PLANE + code).unwrap_or(c),
        code if is_barred(code) => char::from_u32(PLANE + code).unwrap_or(c),
        _ => c,
    };
    text.chars().map(hide).collect()
}

pub(crate) fn unveil(text: &str) -> String {
    let show = |c: char| match u32::from(c).checked_sub(PLANE) {
        Some(code) if code < 0x100 || is_barred(code) => char::from_u32(code),
        _ => Some(c).filter(|c| ![VALUE, JSON].contains(c)),
    };
    text.chars().filter_map(show).collect()
}
