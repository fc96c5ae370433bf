//! Rows of cells to machines, for CSV and workbooks alike.

use std::collections::BTreeMap;

use lariat_model::{Secret, text};

use crate::{
    At, Listing, Machine, Place, Unreadable,
    cell::Cell,
    columns::{self, Field},
    formula, values,
};

/// How many rows may stand above the headings, not counting blank ones.
pub(crate) const MOST_TITLE_ROWS: usize = 50;
/// Headings further to the right are not looked at.
const MOST_HEADINGS: usize = 256;
const BETWEEN: [char; 6] = [' ', ',', ';', '\t', '|', '"'];
pub(crate) const NO_HEADINGS: &str =
    "no row has the headings of a name and a MAC: begin the table with a row such as `name,mac,ip`";

/// The cells that are not blank, by column from 0.
pub(crate) type Row = BTreeMap<usize, Cell>;

pub(crate) struct Headings {
    titles: BTreeMap<usize, String>,
    fields: BTreeMap<usize, Field>,
    name: usize,
}

impl Headings {
    /// None unless the row names a column of names and one of MACs.
    pub(crate) fn of(row: &Row) -> Option<Self> {
        let titles = row.iter().take(MOST_HEADINGS);
        let titles: BTreeMap<usize, String> =
            titles.filter_map(|(&column, cell)| Some((column, cell.text().ok()?.into()))).collect();
        let mut fields: BTreeMap<usize, Field> = (titles.iter())
            .filter_map(|(&column, title)| Some((column, columns::field(title)?)))
            .collect();
        let rank =
            |field: &Field| if let Field::Name { rank } = field { Some(*rank) } else { None };
        let (best, name) =
            fields.iter().filter_map(|(&column, field)| Some((rank(field)?, column))).min()?;
        fields.retain(|_, field| rank(field).is_none_or(|rank| rank == best));
        fields.values().any(|&field| field == Field::Mac).then_some(Self { titles, fields, name })
    }

    pub(crate) fn understood(&self) -> usize {
        self.fields.len()
    }

    fn place(&self, row: usize, column: usize) -> Place {
        let title = self.titles.get(&column).map_or("no heading", String::as_str);
        Place::row(row).within(format!("column {} ({})", letters(column), text::line(title, 40)))
    }

    /// A heading that stands twice may have `BMC` above one of them, so neither is taken.
    fn check(&self, row: usize, listing: &mut Listing) {
        for (&column, field) in &self.fields {
            let is_rival = |(other, its): &(&usize, &Field)| match field {
                Field::Mac | Field::Address => {
                    self.titles[other].eq_ignore_ascii_case(&self.titles[&column])
                }
                _ => *its == field,
            };
            if let Some((&other, _)) = self.fields.range(..column).find(is_rival) {
                listing.faults.push(self.place(row, column).remark(format!(
                    "column {} has a heading that means the same: tell them apart, as in `MAC 1`, \
                     `MAC 2` and `BMC MAC`, or remove one",
                    letters(other)
                )));
            }
        }
        let unread = self.titles.iter().filter(|(column, _)| !self.fields.contains_key(column));
        unread.for_each(|(_, title)| listing.ignore(title));
    }

    fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (usize, Field, &'a Cell)> {
        row.iter().filter_map(|(&column, cell)| Some((column, *self.fields.get(&column)?, cell)))
    }

    fn finds_a_mac(&self, row: &Row) -> bool {
        self.cells(row).any(|(_, field, cell)| field == Field::Mac && cell.macs().is_ok())
    }
}

/// `A` to `Z`, then `AA`.
pub(crate) fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}

/// Takes a table's rows from the top.
pub(crate) struct Table {
    pub(crate) listing: Listing,
    headings: Option<Headings>,
    /// The file's encoding is, so text beyond ASCII cannot be trusted.
    is_guessed: bool,
}

impl Table {
    pub(crate) fn new(listing: Listing, is_guessed: bool) -> Self {
        Self { listing, headings: None, is_guessed }
    }

    /// Says whether it was a row of headings. Those may come again, over each rack.
    pub(crate) fn add(&mut self, number: usize, row: &Row) -> Result<bool, Unreadable> {
        self.listing.check_size()?;
        if !self.headings.as_ref().is_some_and(|headings| headings.finds_a_mac(row))
            && let Some(headings) = Headings::of(row)
        {
            headings.check(number, &mut self.listing);
            self.headings = Some(headings);
            return Ok(true);
        }
        match &self.headings {
            Some(headings) => read_row(headings, number, row, self.is_guessed, &mut self.listing),
            None if row.values().any(|cell| cell.macs().is_ok()) => {
                let note = "left out, as it stands above the headings";
                self.listing.notes.push(Place::row(number).remark(note));
            }
            None => {}
        }
        Ok(false)
    }
}

fn read_row(headings: &Headings, number: usize, row: &Row, is_guessed: bool, out: &mut Listing) {
    for &column in row.keys().filter(|column| !headings.titles.contains_key(column)) {
        out.ignore(&format!("column {} (no heading)", letters(column)));
    }
    let name = row.get(&headings.name).map(|cell| cell.text().and_then(values::host_name));
    if is_no_machine(headings, row, matches!(name, Some(Ok(_)))) {
        let note = "left out, as it is a remark and no machine";
        return out.notes.extend((!row.is_empty()).then(|| Place::row(number).remark(note)));
    }
    let name = name.unwrap_or_else(|| Err("it is empty: give the host a name".into()));
    let name = out.take(&headings.place(number, headings.name), name);

    // The other cells are read even without a name, for their faults.
    let (mut macs, mut addresses, mut has_mac) = (Vec::new(), Vec::new(), false);
    let (mut group, mut bmc, mut bmc_mac, mut bmc_username) = (None, None, None, None);
    let (mut bmc_password, mut disk_serial, mut installed, mut protected) =
        (None, None, None, None);
    for (column, field, cell) in headings.cells(row) {
        let place = &headings.place(number, column);
        let exact = |text: &str| match is_guessed && !text.is_ascii() {
            true => {
                Err("its letters are in doubt, as the file is not Unicode: save it as UTF-8".into())
            }
            false => Ok::<String, String>(text.into()),
        };
        let unguarded = |text| exact(&formula::unguard(text));
        match field {
            Field::Name { .. } => {}
            Field::Group => {
                let parse = |name: &str| name.parse().map_err(|invalid| format!("{invalid}"));
                group = out.take(place, cell.text().and_then(parse));
            }
            _ if cell.is_placeholder() => {}
            Field::BmcPassword => {
                let password = cell.verbatim().and_then(exact);
                bmc_password = out.take(place, password.map(|it| Secret::new(&it)));
            }
            Field::Mac => {
                has_mac = true;
                macs.extend(each(out.take(place, cell.macs())));
            }
            Field::Address => addresses.extend(each(out.take(place, cell.addresses()))),
            Field::Bmc => bmc = out.take(place, cell.text().and_then(values::bmc_address)),
            Field::BmcMac => {
                let one = cell.macs().and_then(|macs| match macs[..] {
                    [mac] => Ok(mac),
                    _ => Err("a BMC has one MAC: keep that of the port which is in use".into()),
                });
                bmc_mac = out.take(place, one);
            }
            Field::BmcUsername => bmc_username = out.take(place, cell.text().and_then(unguarded)),
            Field::DiskSerial => disk_serial = out.take(place, cell.serial().and_then(unguarded)),
            Field::Installed => installed = out.take(place, cell.yes_or_no()).map(|it| it.value),
            Field::Protected => protected = out.take(place, cell.yes_or_no()).map(|it| it.value),
        }
    }
    let first_mac = headings.fields.iter().find(|(_, field)| **field == Field::Mac);
    if let Some((&column, _)) = first_mac.filter(|_| !has_mac) {
        let why = "it is empty, and a machine is known by its MACs: give one, or remove the row";
        out.faults.push(headings.place(number, column).remark(why));
    }
    out.machines.extend(name.map(|name| Machine {
        macs,
        addresses,
        group,
        bmc,
        bmc_mac,
        bmc_username,
        bmc_password,
        disk_serial,
        installed,
        protected,
        ..Machine::new(name)
    }));
}

/// A blank row, a `# comment`, or a line such as `Rack A` or `12 servers in all`.
fn is_no_machine(headings: &Headings, row: &Row, has_name: bool) -> bool {
    let Some((column, first)) = row.first_key_value() else { return true };
    let first = first.text().unwrap_or_default();
    // `#N/A` and `#REF!` are a spreadsheet's errors. In a column of its own, `#7` numbers a machine.
    let is_comment = first.starts_with('#')
        && first != "#N/A"
        && !first.ends_with(['!', '?'])
        && (headings.fields.contains_key(column) || !headings.finds_a_mac(row));
    let is_prose = row.len() == 1 && !has_name && first.contains(' ');
    let is_aside = headings.cells(row).next().is_none();
    // A row that is split by another separator is one cell, and must not pass for prose.
    let holds_a_mac = || {
        let mut words =
            row.values().flat_map(|cell| cell.text().unwrap_or_default().split(BETWEEN));
        words.any(|word| values::mac(word).is_ok())
    };
    is_comment || ((is_prose || is_aside) && !holds_a_mac())
}

fn each<T>(list: Option<At<Vec<T>>>) -> impl Iterator<Item = At<T>> {
    list.into_iter()
        .flat_map(|At { value, place }| value.into_iter().map(move |it| place.holds(it)))
}
