//! Keeps a spreadsheet from running a cell of a CSV file as a formula, in a way that can be undone.

/// Excel splits by the locale's separator, whatever the file's is, so a cell may begin after each.
const SEPARATORS: [char; 5] = [',', ';', '\t', '\r', '\n'];

/// Apostrophes are skipped, so that text which already has one gets another, and gets it back.
fn is_formula(part: &str) -> bool {
    part.trim_start_matches(['\'', '"', ' ']).starts_with(['=', '+', '-', '@'])
}

pub(crate) fn guard(cell: &str) -> String {
    let parts = cell.split_inclusive(SEPARATORS);
    parts.flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}

pub(crate) fn unguard(cell: &str) -> String {
    let parts = cell.split_inclusive(SEPARATORS);
    parts.map(|part| part.strip_prefix('\'').filter(|it| is_formula(it)).unwrap_or(part)).collect()
}
