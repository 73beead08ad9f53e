//! Excel workbooks.

mod cells;
mod read;
mod strings;
mod styles;
#[cfg(test)]
mod tests;
mod values;
mod workbook;
mod write;
mod xml;

pub use read::sheet_as_csv;
pub use write::XlsxFormat;

const MOST_ROWS: u32 = 1 << 20;
/// 1970-01-01 in Excel's count of days, which is right from 1900-03-01, day 61.
const DAY_OF_1970: u64 = 25_569;
