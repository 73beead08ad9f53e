//! Laying out rows as CSV, with quotes only where they are needed.

use arrow::array::{Array, StringViewArray, make_view};
use arrow::datatypes::Schema;
use hakobu_sql::cpu::widened;
use hakobu_sql::distinct::Repeats;
use hakobu_sql::kernel::as_text;
use hakobu_sql::text::{
    Out, Padded, PaddedColumn, Room, Shuffler, TextBuilder, Window, fill_nulls, patched, rows_with, views_where,
};
use hakobu_sql::{Error, Result, names, types};

use crate::file::options::{FileSinkOptions, Newline};
use crate::file::text::TextLayout;

pub struct CsvLayout {
    names: Option<Vec<String>>,
    delimiter: u8,
    quote: u8,
    newline: &'static str,
    null_value: String,
    /// For each column, whether a spreadsheet could take its text for a formula.
    guarded: Vec<bool>,
    /// For each column, whether its type is printed without the delimiter, the quote or a line break.
    plain: Vec<bool>,
    excel: bool,
}

impl CsvLayout {
    pub fn new(schema: &Schema, options: &FileSinkOptions, usual_delimiter: u8) -> Result<Self> {
        let delimiter = options.delimiter.map_or(Some(usual_delimiter), |delimiter| delimiter.0);
        let (Some(delimiter), Some(quote)) =
            (delimiter, options.quote.map_or(Some(b'"'), |quote| quote.0).filter(|quote| Some(*quote) != delimiter))
        else {
            return Err(Error::invalid(
                "`delimiter` and `quote` must be two different characters, or values could not be told apart",
            )
            .about("quote"));
        };
        let is_text = |field: &arrow::datatypes::FieldRef| types::is_text(field.data_type());
        let are_usual = b",\t;|".contains(&delimiter) && quote == b'"';
        let layout = Self {
            names: options.header.unwrap_or(true).then(|| names::of(schema).map(str::to_owned).collect()),
            delimiter,
            quote,
            newline: options.newline.unwrap_or(if options.excel { Newline::Crlf } else { Newline::Lf }).text(),
            null_value: options.null_value.clone().unwrap_or_default(),
            guarded: schema.fields().iter().map(|field| options.excel && is_text(field)).collect(),
            plain: schema.fields().iter().map(|field| are_usual && field.data_type().is_numeric()).collect(),
            excel: options.excel,
        };
        if layout.has_special(layout.null_value.as_bytes().into()) {
            return Err(
                Error::invalid("`null_value` must not hold the delimiter, a quote or a line break").about("null_value")
            );
        }
        Ok(layout)
    }

    #[inline(always)]
    fn special(&self, window: Window) -> u32 {
        window.any_of([self.delimiter, self.quote, b'\n', b'\r'])
    }

    #[inline(always)]
    fn has_special(&self, text: Padded) -> bool {
        text.has(|window| self.special(window))
    }

    /// Each value as it stands in the file. Most need no change, and those are found a column at a time.
    fn cells(&self, texts: &StringViewArray, column: usize) -> Result<StringViewArray> {
        // The entries of a dictionary.
        let buffers = || texts.data_buffers().iter().map(|buffer| Padded::from(buffer.as_slice()));
        if buffers().map(|text| text.bytes().len()).sum::<usize>() < texts.len()
            && buffers().any(|text| self.has_special(text))
            && let Some(repeats) = Repeats::of(texts)
        {
            return as_text(&repeats.spread(&self.cells(&repeats.texts, column)?)?).cloned();
        }
        let (guarded, is_plain) = (self.guarded[column], self.plain[column]);
        let null = make_view(self.null_value.as_bytes(), 0, 0) as u64;
        let may_be_null = views_where(texts, |start| (start as u32 == 0) | (start == null) | guarded);
        let may_change = if is_plain {
            may_be_null
        } else {
            &widened(
                #[inline(always)]
                || rows_with(texts, |window| self.special(window)),
            ) | &may_be_null
        };
        let rows = texts.nulls().map_or(may_change.clone(), |nulls| &may_change & nulls.inner());
        let (rows, column): (Vec<u32>, _) = (rows.set_indices_u32().collect(), PaddedColumn::new(texts));
        let mut changed = TextBuilder::default();
        widened(
            #[inline(always)]
            || {
                for text in rows.iter().map(|row| column.get(*row as usize)) {
                    // Every byte doubled, two quotes and a doubled guard.
                    Room::fill(
                        changed.bytes(),
                        2 * text.bytes().len() + 4,
                        #[inline(always)]
                        |room| self.print_cell(text, guarded, false, room),
                    );
                    changed.end_value();
                }
            },
        );
        patched(fill_nulls(texts, &self.null_value), &rows, changed)
    }

    #[inline(always)]
    fn print_cell(&self, text: Padded, guarded: bool, quoted: bool, out: &mut impl Out) {
        let is_formula = guarded && matches!(text.bytes().first(), Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'));
        let reads_as_null = text.bytes().is_empty() || text.bytes() == self.null_value.as_bytes();
        if !(quoted
            || reads_as_null
            || self.has_special(text)
            || is_formula && [self.delimiter, self.quote].contains(&b'\''))
        {
            if is_formula {
                out.put(b"'");
            }
            return text.append_to(out);
        }
        out.put(&[self.quote]);
        if is_formula {
            out.put(if self.quote == b'\'' { b"''" } else { b"'" });
        }
        Shuffler::default().put_escaped(text, |window| window.any_of([self.quote]), self.quote, out);
        out.put(&[self.quote]);
    }
}

impl TextLayout for CsvLayout {
    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let Some(names) = self.names.as_ref().filter(|names| !names.is_empty()) else { return out };
        for name in names {
            // A reader that finds the delimiter from the header must not be misled by a name.
            self.print_cell(name.as_str().into(), self.excel, name.contains([',', '\t', ';', '|']), &mut out);
            out.push(self.delimiter);
        }
        out.pop();
        out.put(self.newline.as_bytes());
        out
    }

    fn print(&self, cells: &[&StringViewArray], rows: usize) -> Result<Vec<u8>> {
        let cells = cells.iter().enumerate().map(|(column, texts)| self.cells(texts, column));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let columns: Vec<_> = cells.iter().map(PaddedColumn::new).collect();
        let (mut out, delimiter, newline) = (Vec::new(), self.delimiter, self.newline.as_bytes());
        let Some((last, others)) = columns.split_last() else { return Ok(out) };
        let line_end = [newline[0], b'\n'];
        let size = cells.iter().map(|column| column.total_bytes_len() + rows).sum::<usize>() + rows;
        Room::fill_widely(
            &mut out,
            size,
            #[inline(always)]
            |room| {
                for row in 0..rows {
                    for texts in others {
                        texts.get(row).append_value_to(room);
                        room.put(&[delimiter]);
                    }
                    last.get(row).append_value_to(room);
                    room.put_start(&line_end, newline.len());
                }
            },
        );
        Ok(out)
    }
}
