//! CSV, with whichever separator gives it headings.

use std::cmp::Reverse;

use csv::StringRecord;
use lariat_model::import::Format;

use crate::{
    Listing, Place, Unreadable,
    cell::{BUDGET, Cell, OVER_BUDGET},
    encoding::Decoded,
    table::{Headings, MOST_TITLE_ROWS, NO_HEADINGS, Row, Table, letters},
    values,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// As in Excel.
const MOST_COLUMNS: usize = 16_384;
/// A row of its own after the text, which has no NUL. The reader lets a quote that is never closed
/// swallow the rest of the file; then this is swallowed too.
const END: &str = "\0";

pub(crate) fn read(decoded: &Decoded) -> Result<Listing, Unreadable> {
    let text = format!("{}\n{END}\n", decoded.text);
    let separator = separator(&text).ok_or_else(|| {
        format!(
            "{NO_HEADINGS}. Lariat also reads .xlsx, Foreman's JSON, dhcpd's `host` blocks and \
             dnsmasq's `dhcp-host` lines"
        )
    })?;
    let mut table = Table::new(Listing::new(Format::Csv), decoded.is_guessed);
    let (mut width, mut spent) = (usize::MAX, 0);
    for (number, record) in records(&text, separator).filter(|(_, record)| !record.iter().eq([END]))
    {
        let row = row(&record);
        spent += (0..record.len()).map(|column| Cell::cost(row.get(&column))).sum::<usize>();
        if spent > BUDGET || record.len() > MOST_COLUMNS {
            return Err(OVER_BUDGET.into());
        }
        let fault = |column, why: &str| {
            Place::row(number).within(format!("column {}", letters(column))).remark(why)
        };
        let is_comment = record.get(0).is_some_and(|first| first.starts_with("# "));
        if let Some(column) = record.iter().position(|cell| has_swallowed_rows(cell, separator)) {
            let why = "a quote opens here and swallows the rows below: close it, or remove it";
            table.listing.faults.push(fault(column, why));
        } else if let Some((&column, _)) = row.range(width..).next()
            && !is_comment
            && Headings::of(&row).is_none()
        {
            let why = "the row has more cells than there are headings: put quotes around a value \
                       that has the separator in it";
            table.listing.faults.push(fault(column, why));
        } else if table.add(number, &row)? {
            width = record.len();
        }
        table.listing.check_size()?;
    }
    Ok(table.listing)
}

/// The one that Excel's `sep=;` line names, or else the one under which most headings are known.
fn separator(text: &str) -> Option<u8> {
    let first_line = text.lines().next().unwrap_or_default().trim_start_matches('"');
    let named = first_line.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let found = named.filter(u8::is_ascii).into_iter().chain(SEPARATORS).filter_map(|separator| {
        let rows = records(text, separator).map(|(number, record)| (number, row(&record)));
        let mut rows = rows.filter(|(_, row)| !row.is_empty()).take(MOST_TITLE_ROWS + 1);
        rows.find_map(|(number, row)| Some((number, Headings::of(&row)?.understood(), separator)))
    });
    let best = found.min_by_key(|&(number, understood, _)| (Reverse(understood), number));
    best.map(|(.., separator)| separator)
}

/// Each with its number as a spreadsheet shows it: a blank line counts, and a line break in a cell
/// does not.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    // Text in memory that is split at ASCII gives the reader nothing to refuse.
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    records.scan(0, |number, record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let blank = text.as_bytes().iter().skip(start).take_while(|&&byte| byte == b'\n').count();
        *number += blank + 1;
        Some((*number, record))
    })
}

fn row(record: &StringRecord) -> Row {
    let cells = record.iter().take(MOST_COLUMNS).enumerate();
    cells.filter_map(|(column, text)| Some((column, Cell::of_text(text)?))).collect()
}

/// Two stray quotes, as in `"19 rack` twice, make one cell of all the rows between them.
fn has_swallowed_rows(cell: &str, separator: u8) -> bool {
    let is_a_row = |line: &str| {
        let cells = || line.split(char::from(separator)).map(str::trim).filter(|it| !it.is_empty());
        cells().any(|it| values::mac(it).is_ok()) && cells().any(|it| values::mac(it).is_err())
    };
    cell.contains(END) || cell.lines().skip(1).any(is_a_row)
}
