//! Parquet. The `parquet` crate has the footer, page headers and all rare cases, and the usual pages are hakobu's own.

mod bits;
mod read;
mod snappy;
mod thrift;
mod write;

pub use read::ParquetTable;
pub use write::{ParquetFormat, StringEncodings};
