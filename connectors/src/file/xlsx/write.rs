//! Writing one sheet. Text is always a text cell, and so is any value that Excel could not hold exactly.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, SchemaRef};
use hakobu_sql::error::Doing;
use hakobu_sql::kernel::as_text;
use hakobu_sql::number::Number;
use hakobu_sql::time::{DAY, Zone, read_spelled};
use hakobu_sql::{Error, Kernel, Result, cast, names};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::{DAY_OF_1970, MOST_ROWS};
use crate::file::format::{FileEncoder, FileWriter};
use crate::file::storage::Output;
use crate::{BadRow, Encoded, Encoder, Piece, Rows};

const LONGEST_TEXT: usize = 32_767;
const EXACT_DIGITS: u64 = 15;
/// The usual 6 takes twice as long to pack a sheet about 6% smaller.
const ZIP_LEVEL: u8 = 3;

pub struct XlsxFormat {
    schema: SchemaRef,
    texts: Vec<Kernel>,
    header: bool,
    zone: Zone,
}

impl XlsxFormat {
    pub fn new(schema: &SchemaRef, zone: &Zone, header: bool) -> Result<Self> {
        Ok(Self {
            schema: schema.clone(),
            texts: schema.fields().iter().map(|field| cast::text(field, zone)).collect::<Result<_>>()?,
            header,
            zone: zone.clone(),
        })
    }
}

impl Encoder for XlsxFormat {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let (mut bad, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
        for (index, (name, kernel)) in names::of(&self.schema).zip(&self.texts).enumerate() {
            let column = rows.checked(index, name, kernel.apply(&rows.columns[index])?, &mut bad);
            for (row, text) in as_text(&column)?.iter().enumerate() {
                if text.is_some_and(|text| text.len() > LONGEST_TEXT && text.encode_utf16().count() > LONGEST_TEXT) {
                    bad.push(
                        BadRow::new(rows.place(row), "longer than the 32,767 characters that an Excel cell holds")
                            .in_column(name),
                    );
                }
            }
            columns.push(column);
        }
        Ok(Encoded { piece: Piece::new(Rows { columns, places: rows.places }.without(&mut bad)?), bad })
    }
}

impl FileEncoder for XlsxFormat {
    fn start(self: Arc<Self>, output: Box<dyn Output>) -> Result<Box<dyn FileWriter>> {
        let mut workbook = Workbook::new();
        workbook.set_zip_compression_level(ZIP_LEVEL);
        let sheet = workbook.add_worksheet_with_constant_memory().doing(crate::spool::cannot_spill)?;
        for (column, field) in (0..=u16::MAX).zip(self.schema.fields()) {
            if field.data_type().is_temporal() {
                sheet.set_column_width(column, 20).doing(cannot_write)?;
            }
            if self.header {
                sheet.write_string(0, column, field.name()).doing(cannot_write)?;
            }
        }
        let [date, time] = ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"].map(|code| Format::new().set_num_format(code));
        Ok(Box::new(XlsxWriter {
            next_row: self.header.into(),
            styles: Styles { date, time, zone: self.zone.clone() },
            format: self,
            workbook,
            output,
        }))
    }
}

fn cannot_write() -> &'static str {
    "cannot write the workbook"
}

struct XlsxWriter {
    format: Arc<XlsxFormat>,
    workbook: Workbook,
    styles: Styles,
    next_row: usize,
    output: Box<dyn Output>,
}

struct Styles {
    date: Format,
    time: Format,
    zone: Zone,
}

impl FileWriter for XlsxWriter {
    fn write(&mut self, piece: Piece) -> Result<()> {
        let rows: Rows = piece.open()?;
        if self.next_row + rows.len() > MOST_ROWS as usize {
            return Err(Error::failed(
                "a sheet holds at most 1,048,576 rows. Write to a folder with `max_rows_per_file`, or use another format",
            ));
        }
        let sheet = self.workbook.worksheet_from_index(0).doing(cannot_write)?;
        let columns: Vec<_> = rows.columns.iter().map(|column| as_text(column)).collect::<Result<_>>()?;
        for row in 0..rows.len() {
            for ((column, texts), field) in (0..=u16::MAX)
                .zip(&columns)
                .zip(self.format.schema.fields())
                .filter(|((_, texts), _)| texts.is_valid(row))
            {
                let at = ((self.next_row + row) as u32, column);
                self.styles.write_cell(sheet, at, field.data_type(), texts.value(row)).doing(cannot_write)?;
            }
        }
        self.next_row += rows.len();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Box<dyn Output>> {
        self.workbook.save_to_writer(&mut self.output).doing(cannot_write)?;
        Ok(self.output)
    }
}

impl Styles {
    fn write_cell(
        &self,
        sheet: &mut Worksheet,
        (row, column): (u32, u16),
        kind: &DataType,
        text: &str,
    ) -> Result<(), XlsxError> {
        let number = || {
            let exact = Number::read(text, None).ok()??;
            text.parse::<f64>().ok().filter(|_| {
                exact.significant_digits() <= EXACT_DIGITS
                    && exact.whole_digits() < 300
                    && exact.fraction_digits() < 300
            })
        };
        let days = || {
            let reading = read_spelled(text, &self.zone).ok()??;
            // A cell has no offset, so it cannot tell the second of two hours that a clock repeats.
            let is_first = reading.offset.is_none() || !self.zone.repeats_at(reading.instant(&self.zone));
            (is_first && reading.nanos.is_multiple_of(1_000_000)).then_some(())?;
            Some((reading.local as f64 + f64::from(reading.nanos) / 1e9) / DAY as f64 + DAY_OF_1970 as f64)
                .filter(|days| *days >= 61.0)
        };
        let written = match kind {
            DataType::Boolean => Some(sheet.write_boolean(row, column, text == "true").map(drop)),
            DataType::Date32 => {
                days().map(|days| sheet.write_number_with_format(row, column, days, &self.date).map(drop))
            }
            DataType::Timestamp(..) => {
                days().map(|days| sheet.write_number_with_format(row, column, days, &self.time).map(drop))
            }
            _ if kind.is_numeric() => number().map(|number| sheet.write_number(row, column, number).map(drop)),
            _ => None,
        };
        written.unwrap_or_else(|| sheet.write_string(row, column, text).map(drop))
    }
}
