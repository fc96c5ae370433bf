//! The workbooks are written by another library than the one that reads them.

use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{listing, machines, refused, says};
use crate::read;

/// Its headings are in row 3, from column B.
fn sheet<'a>(workbook: &'a mut Workbook, name: &str, host: &str) -> &'a mut Worksheet {
    let sheet = workbook.add_worksheet().set_name(name).unwrap();
    sheet.merge_range(0, 0, 0, 4, "Delivery 7", &Format::new().set_bold()).unwrap();
    sheet.write_row(2, 1, ["Host name", "MAC address", "Installed", "Group"]).unwrap();
    sheet.write_row(3, 1, [host, "52:54:00:00:00:01"]).unwrap()
}

#[test]
fn a_sheet_is_read_with_its_formulas_and_merged_cells() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "About this list").unwrap();
    let hosts = sheet(&mut workbook, "Rack", "n1");
    hosts.write(3, 3, true).unwrap().write(5, 3, 0).unwrap();
    hosts.write(5, 1, Formula::new(r#"="n"&2"#).set_result("n2")).unwrap();
    hosts.write(5, 2, "525400000002").unwrap();
    hosts.merge_range(3, 4, 5, 4, "db", &Format::new()).unwrap();
    let file = workbook.save_to_buffer().unwrap();
    let read = [
        "n1 52:54:00:00:00:01 group=db installed=true",
        "n2 52:54:00:00:00:02 group=db installed=false",
    ];
    assert_eq!(machines(&file), read);
    assert_eq!(listing(&file).sheet.unwrap(), "Rack");
}

#[test]
fn a_number_or_a_time_is_never_taken_for_a_mac_or_a_name() {
    let mut workbook = Workbook::new();
    let hosts = sheet(&mut workbook, "Rack", "n1");
    let (time, clock) =
        (ExcelDateTime::from_hms(12, 34, 56).unwrap(), Format::new().set_num_format("h:mm"));
    hosts.write(4, 1, "n2").unwrap().write(4, 2, 525_400_123_456_f64).unwrap();
    hosts.write(5, 1, "n3").unwrap().write_with_format(5, 2, &time, &clock).unwrap();
    hosts.write(6, 1, 46_082).unwrap().write(6, 2, "52:54:00:00:00:04").unwrap();
    let why = "the spreadsheet has made a number or a time of it";
    let places =
        ["5, column C (MAC address)", "6, column C (MAC address)", "7, column B (Host name)"];
    let file = workbook.save_to_buffer().unwrap();
    for place in places {
        refused(&file, &[&format!("row {place}: {why}")]);
    }
}

#[test]
fn of_several_sheets_none_is_guessed() {
    let mut workbook = Workbook::new();
    sheet(&mut workbook, "Rack A", "a1");
    sheet(&mut workbook, "Old", "old1").set_hidden(true);
    assert_eq!(machines(workbook.save_to_buffer().unwrap()), ["a1 52:54:00:00:00:01"]);

    sheet(&mut workbook, "Rack B", "b1");
    let file = workbook.save_to_buffer().unwrap();
    refused(&file, &["`Rack A`, `Rack B`", "--sheet"]);
    assert_eq!(read(&file, None, Some("rack b")).unwrap().machines[0].name.value.as_str(), "b1");
    says(read(&file, None, Some("C")).unwrap_err(), &["no sheet `C`", "`Old`"]);
}

#[test]
fn a_cell_in_the_far_corner_costs_no_memory() {
    let mut workbook = Workbook::new();
    sheet(&mut workbook, "Rack", "n1").write(1_048_575, 16_383, "end").unwrap();
    assert_eq!(listing(workbook.save_to_buffer().unwrap()).ignored, ["column XFD (no heading)"]);
}

#[test]
fn an_archive_that_unpacks_to_too_much_is_refused() {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let quickly = SimpleFileOptions::default().compression_level(Some(1));
    zip.start_file("xl/sharedStrings.xml", quickly).unwrap();
    zip.write_all(&vec![b' '; 64_000_001]).unwrap();
    refused(zip.finish().unwrap().into_inner(), &["unpack to 64 MB"]);
    refused(b"PK\x03\x04 and no more", &["damaged"]);
}
