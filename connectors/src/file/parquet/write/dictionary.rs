//! The dictionary of one column of a row group.

use arrow::array::{Array, StringViewArray};
use foldhash::HashMap;
use hakobu_sql::cpu::widened;
use hakobu_sql::distinct::{self, TILE, Table};

use super::values::Values;

const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Dictionary {
    table: Table<2>,
    /// The entries in the plain encoding, and where each starts.
    pub plain: Vec<u8>,
    starts: Vec<u32>,
    /// The index of each entry. It replaces `table` in a dictionary of strings that has outgrown it.
    overflow: Option<HashMap<Box<[u8]>, u32>>,
}

struct Entering<'a> {
    values: &'a Values,
    plain: &'a mut Vec<u8>,
    starts: &'a mut Vec<u32>,
}

impl distinct::Values<2> for Entering<'_> {
    #[inline(always)]
    fn is(&self, row: usize, key: &[u64; 2], number: usize) -> bool {
        self.values.long_text(row, key).is_none_or(|text| {
            let entry = self.starts.get(number).map(|start| &self.plain[*start as usize + size_of::<u32>()..]);
            entry.is_some_and(|entry| entry.starts_with(text))
        })
    }

    #[inline(always)]
    fn add(&mut self, row: usize) {
        self.starts.push(self.plain.len() as u32);
        self.values.put_plain(row, self.plain);
    }
}

impl Dictionary {
    pub fn entries(&self) -> usize {
        self.starts.len()
    }

    /// Returns the index of each string, however large the dictionary becomes. The row group's size limit bounds it.
    pub fn add_strings(&mut self, strings: &StringViewArray) -> Vec<u32> {
        let values = Values::Texts(strings.clone());
        if self.overflow.is_none()
            && let Some(indices) = self.enter(&values)
        {
            return indices;
        }

        let mut overflow = self.overflow.take().unwrap_or_else(|| self.index_entries());
        let mut indices = Vec::with_capacity(strings.len());
        for (row, string) in strings.bytes_iter().enumerate() {
            let index = overflow.get(string).copied().unwrap_or_else(|| {
                let index = self.starts.len() as u32;
                overflow.insert(string.into(), index);
                self.starts.push(self.plain.len() as u32);
                values.put_plain(row, &mut self.plain);
                index
            });
            indices.push(index);
        }
        self.overflow = Some(overflow);
        indices
    }

    fn index_entries(&self) -> HashMap<Box<[u8]>, u32> {
        let mut indices = HashMap::default();
        let mut end = self.plain.len();
        for (index, start) in self.starts.iter().enumerate().rev() {
            indices.insert(self.plain[*start as usize + size_of::<u32>()..end].into(), index as u32);
            end = *start as usize;
        }
        indices
    }

    /// The index of each value. `None` if it is full.
    pub fn enter(&mut self, values: &Values) -> Option<Vec<u32>> {
        if self.plain.len() >= MOST_BYTES || self.entries() + values.len() > Table::<2>::MOST_KEYS {
            return None;
        }
        let (mut indices, mut keys) = (Vec::with_capacity(values.len()), [[0; 2]; TILE]);
        let mut entering = Entering { values, plain: &mut self.plain, starts: &mut self.starts };
        widened(
            #[inline(always)]
            || {
                for start in (0..values.len()).step_by(TILE) {
                    let keys = &mut keys[..TILE.min(values.len() - start)];
                    (start..).zip(&mut *keys).for_each(|(row, key)| *key = values.key(row));
                    self.table.fetch(keys);
                    self.table.number(start, keys, &mut entering, &mut indices);
                }
            },
        );
        Some(indices)
    }
}
