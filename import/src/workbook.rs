//! Excel's workbooks. Cells are streamed, since a grid of the used range can take terabytes.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Cursor, Read},
};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use lariat_model::{Size, import::Format, text};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{
    Listing, Unreadable,
    cell::{BUDGET, Cell, OVER_BUDGET},
    table::{Headings, MOST_TITLE_ROWS, NO_HEADINGS, Row, Table},
    values::quoted,
};

const LARGEST_UNPACKED: u64 = 64_000_000;
const MOST_PARTS: usize = 2_000;
const MOST_SHEETS: usize = 100;

type Workbook = Xlsx<Cursor<Vec<u8>>>;
/// By row, from 0.
type Rows = BTreeMap<u32, Row>;

pub(crate) fn read(file: &[u8], wanted: Option<&str>) -> Result<Listing, Unreadable> {
    let mut workbook = Xlsx::new(Cursor::new(unpacked(file)?)).map_err(damaged)?;
    let (mut found, mut spent) = (Vec::new(), 0);
    for name in candidates(&workbook, wanted)? {
        let rows = rows(&mut workbook, &name, &mut spent)?;
        if rows.values().take(MOST_TITLE_ROWS + 1).any(|row| Headings::of(row).is_some()) {
            found.push((name, rows));
        }
    }
    let (name, rows) = match &mut found[..] {
        [] => return Err(NO_HEADINGS.into()),
        [only] => only,
        several => {
            let names = text::list(several.iter().map(|(name, _)| quoted(name)));
            return Err(format!("the sheets {names} all list hosts: choose one with `--sheet`"));
        }
    };
    fill_merged(&mut workbook, name, rows, &mut spent)?;

    let mut table = Table::new(Listing::new(Format::Xlsx), false);
    for (&index, row) in &*rows {
        table.add(index as usize + 1, row)?;
    }
    Ok(Listing { sheet: Some(text::line(name, 80)), ..table.listing })
}

fn damaged(error: impl Display) -> Unreadable {
    let error = text::line(&error.to_string(), 200);
    format!("this is no .xlsx workbook, or a damaged one ({error}): save it again as .xlsx or CSV")
}

/// The archive again without compression, so that what calamine reads has been measured: the sizes
/// that a zip states may be false. Styles are left out. They are not needed, and calamine copies a
/// font into each that uses it, which no limit on bytes would bound.
fn unpacked(file: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
    if archive.len() > MOST_PARTS {
        return Err(format!("a workbook may have {MOST_PARTS} parts at most: save it as CSV"));
    }
    let (mut copy, mut room) = (ZipWriter::new(Cursor::new(Vec::new())), LARGEST_UNPACKED);
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let name = part.name().map_err(damaged)?.into_owned();
        let lower = name.to_lowercase();
        if lower.ends_with("styles.xml") || !(lower.ends_with(".xml") || lower.ends_with(".rels")) {
            continue;
        }
        copy.start_file(name, stored).map_err(damaged)?;
        let size = io::copy(&mut part.take(room + 1), &mut copy).map_err(damaged)?;
        room = room.checked_sub(size).ok_or_else(|| {
            let largest = Size(LARGEST_UNPACKED);
            format!("a workbook may unpack to {largest} at most: save the sheet of hosts as CSV")
        })?;
    }
    Ok(copy.finish().map_err(damaged)?.into_inner())
}

/// A hidden sheet is often last year's list, and is read only by name.
fn candidates(workbook: &Workbook, wanted: Option<&str>) -> Result<Vec<String>, Unreadable> {
    let all = workbook.sheets_metadata();
    if all.len() > MOST_SHEETS {
        return Err(format!("a workbook may have {MOST_SHEETS} sheets at most: save it as CSV"));
    }
    let sheets = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let chosen = sheets.clone().filter(|sheet| match wanted {
        Some(wanted) => sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    });
    match (chosen.map(|sheet| sheet.name.clone()).collect::<Vec<_>>(), wanted) {
        (names, Some(wanted)) if names.is_empty() => {
            let names = text::list(sheets.map(|sheet| quoted(&sheet.name)));
            Err(format!("there is no sheet {}: choose one of {names}", quoted(wanted)))
        }
        (names, _) => Ok(names),
    }
}

fn rows(workbook: &mut Workbook, name: &str, spent: &mut usize) -> Result<Rows, Unreadable> {
    let (mut reader, mut rows) =
        (workbook.worksheet_cells_reader(name).map_err(damaged)?, Rows::new());
    while let Some(read) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        let cell = match read.value {
            DataRef::Empty => read.formula.map(|_| {
                Cell::Unusable("its formula has no saved result: open the workbook, and save it")
            }),
            DataRef::String(text) => Cell::of_text(&text),
            DataRef::SharedString(text) => Cell::of_text(text),
            DataRef::Bool(yes) => Cell::of_text(if yes { "TRUE" } else { "FALSE" }),
            DataRef::Int(number) => Some(Cell::Number(number as f64)),
            DataRef::Float(number) => Some(Cell::Number(number)),
            DataRef::DateTime(_) | DataRef::DateTimeIso(_) | DataRef::DurationIso(_) => {
                Some(Cell::Number(f64::NAN))
            }
            DataRef::Error(_) => Some(Cell::Unusable("its formula gives an error: correct that")),
        };
        let (row, column) = read.pos;
        // A row's map takes this much, however little it holds.
        let for_row = if cell.is_some() && !rows.contains_key(&row) { 400 } else { 0 };
        spend(spent, Cell::cost(cell.as_ref()) + for_row)?;
        if let Some(cell) = cell {
            rows.entry(row).or_default().insert(column as usize, cell);
        }
    }
    Ok(rows)
}

/// A value that is merged down over several rows, as a group often is, is stored in the first alone.
fn fill_merged(
    workbook: &mut Workbook,
    name: &str,
    rows: &mut Rows,
    spent: &mut usize,
) -> Result<(), Unreadable> {
    for merged in workbook.merge_cells_by_sheet_name(name).map_err(damaged)? {
        let ((top, column), (bottom, _)) = (merged.start, merged.end);
        let value = rows.get(&top).and_then(|row| row.get(&(column as usize))).cloned();
        let Some(value) = value.filter(|_| top < bottom) else { continue };
        for (_, row) in rows.range_mut(top + 1..=bottom) {
            spend(spent, Cell::cost(Some(&value)))?;
            row.entry(column as usize).or_insert_with(|| value.clone());
        }
    }
    Ok(())
}

fn spend(spent: &mut usize, cost: usize) -> Result<(), Unreadable> {
    *spent += cost;
    if *spent > BUDGET { Err(OVER_BUDGET.into()) } else { Ok(()) }
}
