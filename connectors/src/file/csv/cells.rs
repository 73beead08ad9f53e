//! The cells of whole records as columns of views into their text.

use arrow::array::StringViewArray;
use hakobu_sql::Result;
use hakobu_sql::text::{Shuffler, Span, TextBuffer, TextBuilder, Views, patched, set_bits};

use super::Tokens;
use super::tokens::Record;

/// Rows at a time, so that their text stays in the nearest cache for all columns. One bit each.
const TILE: usize = 64;

/// An empty cell is a null, and so is one of `null_values`, unless it is quoted.
pub(super) struct Cells<'a> {
    pub tokens: &'a Tokens,
    pub text: &'a TextBuffer,
    pub records: &'a [Record],
    pub columns: &'a [usize],
    pub null_values: &'a [Vec<u8>],
    /// Whether a record may lack its last cells.
    pub is_ragged: bool,
}

struct Column<'a> {
    views: Views<'a>,
    valid: Vec<u64>,
    /// The rows whose cells had escapes, and their texts without.
    escaped_rows: Vec<u32>,
    unescaped: TextBuilder,
}

impl Cells<'_> {
    #[inline(always)]
    pub fn into_columns(self) -> Result<Vec<StringViewArray>> {
        let (rows, shuffler) = (self.records.len(), Shuffler::default());
        let start = |_| Column {
            views: Views::new(self.text, rows),
            valid: Vec::with_capacity(rows.div_ceil(TILE)),
            escaped_rows: Vec::new(),
            unescaped: TextBuilder::default(),
        };
        let mut columns: Vec<Column> = self.columns.iter().map(start).collect();
        for (index, tile) in self.records.chunks(TILE).enumerate() {
            for (column, &position) in columns.iter_mut().zip(self.columns) {
                self.add(column, position, index * TILE, tile, shuffler);
            }
        }
        let finish = |column: Column| {
            let texts = column.views.finish_with_bits(column.valid, rows)?;
            patched(texts, &column.escaped_rows, column.unescaped)
        };
        columns.into_iter().map(finish).collect()
    }

    /// All cells are taken as they stand, and then the few that need it are mended.
    #[inline(always)]
    fn add(&self, column: &mut Column, position: usize, first: usize, tile: &[Record], shuffler: Shuffler) {
        let Self { tokens, text, .. } = *self;
        let raw = |record: &Record| {
            if position < record.cells as usize { tokens.raw_cell(record, position) } else { Span::default() }
        };
        if position == 0 || self.is_ragged {
            column.views.extend(tile.iter().map(raw));
        } else {
            column.views.extend(tile.iter().map(tokens.later_cells(position)));
        }
        let (mut null, quoted) = column.views.empty_or_starting_with(first, tokens.quote);
        for row in set_bits(quoted) {
            let Some(inside) = tokens.inside_quotes(raw(&tile[row])) else { continue };
            if tokens.has_escapes(inside) {
                if column.escaped_rows.is_empty() {
                    // Room as if all rows were like this one, which saves moving the text as it grows.
                    let expected = inside.range().len() * (self.records.len() - first);
                    column.unescaped.bytes().reserve(expected.min(text.bytes().len() / self.columns.len() * 8));
                }
                column.escaped_rows.push((first + row) as u32);
                tokens.unescape(shuffler, text.padded(), inside, column.unescaped.bytes());
                column.unescaped.end_value();
            } else {
                column.views.set(first + row, inside);
            }
        }
        for spelling in self.null_values {
            let is_null = |record| u64::from(text.bytes()[raw(record).range()] == **spelling);
            null |= tile.iter().rev().fold(0, |null, record| null << 1 | is_null(record)) & !quoted;
        }
        column.valid.push(!null);
    }
}
