//! Laying out rows as JSON Lines.

use arrow::array::{Array, StringViewArray};
use arrow::datatypes::Schema;
use hakobu_sql::cpu::widened;
use hakobu_sql::json::{needs_escape, print_escaped, print_string};
use hakobu_sql::text::{Out, PaddedBytes, PaddedColumn, Room, TextBuilder, fill_nulls, patched, rows_with};
use hakobu_sql::{Result, Type, names};

use crate::file::text::TextLayout;

/// Cells are JSON already, except those of text columns, which are quoted here to save a copy.
pub struct JsonLayout {
    /// What goes before each value: `{"id":` or `,"name":`.
    keys: Vec<PaddedBytes>,
    is_text: Vec<bool>,
    newline: &'static str,
}

impl JsonLayout {
    pub fn new(schema: &Schema, cell_types: impl Iterator<Item = Type>, newline: &'static str) -> Self {
        let key = |(index, name)| {
            let mut key = vec![if index == 0 { b'{' } else { b',' }];
            print_string(name, &mut key);
            key.push(b':');
            key[..].into()
        };
        Self {
            keys: names::of(schema).enumerate().map(key).collect(),
            is_text: cell_types.map(|cell| cell == Type::String).collect(),
            newline,
        }
    }
}

impl TextLayout for JsonLayout {
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn print(&self, cells: &[&StringViewArray], rows: usize) -> Result<Vec<u8>> {
        let escaped = cells.iter().zip(&self.is_text).map(|(texts, is_text)| escaped(texts, *is_text));
        let escaped = escaped.collect::<Result<Vec<_>>>()?;
        let sizes = escaped
            .iter()
            .zip(&self.keys)
            .map(|(texts, key)| texts.total_bytes_len() + (key.get().bytes().len() + 2) * rows);
        let column = |index: usize| {
            let key = self.keys[index].get();
            let is_quoted = |row| self.is_text[index] && cells[index].is_valid(row);
            (key, PaddedColumn::new(&escaped[index]), (0..rows).map(is_quoted).collect::<Vec<_>>())
        };
        let columns: Vec<_> = (0..cells.len()).map(column).collect();
        let ending = PaddedBytes::from([if cells.is_empty() { "{}" } else { "}" }, self.newline].concat().as_bytes());
        let ending = ending.get();
        let mut out = Vec::new();
        let size = sizes.sum::<usize>() + ending.bytes().len() * rows;
        Room::fill_widely(
            &mut out,
            size,
            #[inline(always)]
            |room| {
                for row in 0..rows {
                    for (key, texts, is_quoted) in &columns {
                        let quotes = usize::from(is_quoted[row]);
                        key.append_to(room);
                        room.put_start(b"\"", quotes);
                        texts.get(row).append_value_to(room);
                        room.put_start(b"\"", quotes);
                    }
                    ending.append_to(room);
                }
            },
        );
        Ok(out)
    }
}

/// Each value as it stands in the file, but for the quotes around text.
fn escaped(texts: &StringViewArray, is_text: bool) -> Result<StringViewArray> {
    let (mut rows, mut changed) = (Vec::new(), TextBuilder::default());
    if is_text {
        let found = widened(
            #[inline(always)]
            || rows_with(texts, needs_escape),
        );
        rows.extend(found.set_indices_u32());
    }
    let column = PaddedColumn::new(texts);
    widened(
        #[inline(always)]
        || {
            for row in &rows {
                print_escaped(column.get(*row as usize), changed.bytes());
                changed.end_value();
            }
        },
    );
    patched(fill_nulls(texts, "null"), &rows, changed)
}
