//! The cells of a sheet. Those in the usual spelling are read here, and all others through the XML library.

use std::borrow::Cow;
use std::ops::Range;

use hakobu_sql::{Error, Result};

use super::MOST_ROWS;
use super::strings::{plain_run, rich_text, unescaped};
use super::styles::Shown;
use super::values::{print_number, print_text};
use super::xml::{Element, Part, check_text_length, damaged, plain_text};

const MOST_COLUMNS: u32 = 1 << 14;
const BATCH_CELLS: usize = 16_384;
const BATCH_BYTES: usize = 256 << 10;

/// From zero.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub row: u32,
    pub column: u32,
}

pub enum Value {
    Printed(Range<usize>),
    Shared(usize),
}

/// Some cells in order, and those of their values that the sheet itself holds.
#[derive(Default)]
pub struct Batch {
    pub cells: Vec<(Position, Value)>,
    pub printed: Vec<u8>,
    /// A program that does not calculate has written a formula.
    pub lacks_results: bool,
}

/// A `c` element.
#[derive(Default)]
struct Cell<'a> {
    reference: Option<&'a [u8]>,
    style: &'a [u8],
    kind: &'a [u8],
    value: Cow<'a, str>,
    /// The value is from an `is` element.
    is_inline: bool,
}

pub struct Cells {
    styles: Vec<Shown>,
    counts_from_1904: bool,
    /// Of a cell that does not give its own.
    next: Position,
    last: Option<Position>,
    batch: Batch,
}

impl Cells {
    pub fn new(styles: Vec<Shown>, counts_from_1904: bool) -> Self {
        Self { styles, counts_from_1904, next: Position::default(), last: None, batch: Batch::default() }
    }

    pub fn read(mut self, mut sheet: Part, emit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        sheet.enter_named("sheetData")?.ok_or_else(|| damaged("the sheet has no data"))?;
        while let Some(row) = sheet.enter_only("row")? {
            if let Some(number) = row.get("r")? {
                self.next.row = row_at(number.as_bytes()).ok_or_else(|| damaged("a row's number is wrong"))?;
            }
            self.read_row(&mut sheet)?;
            self.next = Position { row: self.next.row.saturating_add(1), column: 0 };
            if self.batch.cells.len() >= BATCH_CELLS || self.batch.printed.len() >= BATCH_BYTES {
                emit(std::mem::take(&mut self.batch))?;
            }
        }
        sheet.finish().and_then(|()| emit(self.batch))
    }

    fn read_row(&mut self, sheet: &mut Part) -> Result<()> {
        let row_start = self.batch.printed.len();
        while self.read_some(sheet)? {
            check_text_length(self.batch.printed.len() - row_start).map_err(|error| self.locate_error(error))?;
        }
        Ok(())
    }

    fn locate_error(&self, error: Error) -> Error {
        error.at(format!("row {}", u64::from(self.next.row) + 1))
    }

    /// False once it has left the row.
    fn read_some(&mut self, sheet: &mut Part) -> Result<bool> {
        let (ahead, mut rest) = (sheet.ahead(), sheet.ahead());
        while let Some((cell, after)) = Cell::plain(rest) {
            self.add(&cell)?;
            rest = after;
        }
        sheet.pass(ahead.len() - rest.len());
        sheet.enter_only("c")?.map_or(Ok(false), |tag| self.read_any(&tag, sheet).map(|()| true))
    }

    fn read_any(&mut self, tag: &Element, sheet: &mut Part) -> Result<()> {
        let (reference, style, kind) = (tag.get("r")?, tag.get("s")?, tag.get("t")?);
        let [reference, style, kind] = [&reference, &style, &kind].map(|text| text.as_deref().map(str::as_bytes));
        let (style, kind) = (style.unwrap_or_default(), kind.unwrap_or_default());
        let (mut cell, mut has_formula) = (Cell { reference, style, kind, ..Cell::default() }, false);
        while let Some(child) = sheet.enter()? {
            has_formula |= child.name() == "f";
            match child.name() {
                "is" => {
                    (cell.value, cell.is_inline) =
                        (rich_text(sheet).map_err(|error| self.locate_error(error))?.into(), true)
                }
                "v" if !cell.is_inline => cell.value = sheet.text().map_err(|error| self.locate_error(error))?.into(),
                _ => sheet.leave()?,
            }
        }
        self.batch.lacks_results |= has_formula && cell.value.is_empty() && kind != b"str";
        self.add(&cell)
    }

    fn add(&mut self, cell: &Cell) -> Result<()> {
        let position = cell.reference.map_or(Some(self.next), position_of);
        let position = position.filter(|own| own.row < MOST_ROWS && own.column < MOST_COLUMNS);
        let position = position.ok_or_else(|| self.next.fault("a cell's address is wrong"))?;
        if Some(position) <= self.last {
            return Err(position.fault("the cells are out of order"));
        }
        (self.last, self.next) = (Some(position), Position { column: position.column + 1, ..position });
        if !cell.value.is_empty() {
            let value = self.value_of(cell).ok_or_else(|| position.fault("its value is not of its type"))?;
            self.batch.cells.push((position, value));
        }
        Ok(())
    }

    fn value_of(&mut self, cell: &Cell) -> Option<Value> {
        let (text, out) = (cell.value.as_ref(), &mut self.batch.printed);
        let start = out.len();
        match cell.kind {
            _ if cell.is_inline => print_text(text, out),
            b"s" => return number_in(text.as_bytes().trim_ascii()).map(|index| Value::Shared(index as usize)),
            b"n" | b"" => {
                let shown =
                    self.styles.get(number_in(cell.style).unwrap_or(0) as usize).copied().unwrap_or(Shown::Number);
                if print_number(text, shown, self.counts_from_1904, out).is_none() {
                    print_text(cell.kind.is_empty().then_some(text)?, out);
                }
            }
            b"b" => out.extend_from_slice(match text.trim().to_ascii_lowercase().as_str() {
                "1" | "true" => b"true",
                "0" | "false" => b"false",
                _ => return None,
            }),
            b"str" | b"inlineStr" | b"d" | b"e" => print_text(&unescaped(text), out),
            _ => return None,
        }
        Some(Value::Printed(start..out.len()))
    }
}

impl<'a> Cell<'a> {
    /// One without a formula, in the spelling of most writers, and what follows it.
    fn plain(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut rest = bytes.strip_prefix(b"<c")?;
        let mut attribute = |start: &[u8; 4]| {
            let after = rest.strip_prefix(start)?;
            let (value, after) = after.split_at(after.iter().position(|byte| !byte.is_ascii_alphanumeric())?);
            rest = after.strip_prefix(b"\"")?;
            Some(value)
        };
        let (reference, style, kind) = (attribute(b" r=\""), attribute(b" s=\""), attribute(b" t=\""));
        let cell =
            Self { reference, style: style.unwrap_or_default(), kind: kind.unwrap_or_default(), ..Self::default() };
        if let Some(value) = rest.strip_prefix(b"><v>") {
            let (value, rest) = plain_text(value, b"</v></c>")?;
            Some((Self { value: value.into(), ..cell }, rest))
        } else if let Some(text) = rest.strip_prefix(b"><is>") {
            let (value, rest) = plain_run(text)?;
            Some((Self { value, is_inline: true, ..cell }, rest.strip_prefix(b"</is></c>")?))
        } else {
            Some((cell, rest.strip_prefix(b"/>")?))
        }
    }
}

impl Position {
    pub fn fault(self, cause: &str) -> Error {
        damaged(format!("row {}, column {}: {cause}", u64::from(self.row) + 1, self.column + 1))
    }
}

/// From `AB12`.
fn position_of(reference: &[u8]) -> Option<Position> {
    let (letters, digits) =
        reference.split_at(reference.iter().take(3).take_while(|byte| byte.is_ascii_alphabetic()).count());
    let column = letters.iter().fold(0, |column, letter| 26 * column + u32::from(letter % 32));
    Some(Position { row: row_at(digits)?, column: column.checked_sub(1)? })
}

fn row_at(digits: &[u8]) -> Option<u32> {
    number_in(digits)?.checked_sub(1)
}

fn number_in(digits: &[u8]) -> Option<u32> {
    let add = |number: u32, digit: &u8| number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?);
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
