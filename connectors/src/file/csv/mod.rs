//! CSV and its relatives.
//!
//! `classify` finds the special bytes of 64 at a time, `scan` works out which of them are inside quotes,
//! `tokens` lists the cells, `cells` turns those into columns that point into the input, and `read` ties it together.

mod cells;
mod classify;
mod header;
mod read;
mod scan;
mod tokens;
mod write;

#[cfg(test)]
mod tests;

pub use header::TITLE_LINES;
pub(super) use read::CsvTable;
pub use scan::Dialect;
pub use tokens::Tokens;
pub(super) use write::CsvLayout;
