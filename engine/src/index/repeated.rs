//! All rows of each key, for a table that has some keys more than once.

use std::ops::Range;

use arrow::array::UInt32Array;
use hakobu_sql::distinct;

pub struct Repeated {
    /// Those of each key are together, in the table's order.
    pub rows: UInt32Array,
    /// Where each key's end in `rows`, by its first row.
    ends: Vec<u32>,
}

impl Repeated {
    /// `firsts` has, for each row of the table, the first with its key. Rows with none come last.
    pub fn new(firsts: &UInt32Array) -> Self {
        let numbers: Vec<u32> = firsts.iter().map(|first| first.unwrap_or(firsts.len() as u32)).collect();
        let (rows, ends) = distinct::gathered(&numbers, firsts.len() + 1);
        Self { rows: rows.into(), ends }
    }

    /// The places in `rows` of those with the key of the row `first`.
    pub fn places(&self, first: u32) -> Range<u32> {
        distinct::places(&self.ends, first)
    }
}
