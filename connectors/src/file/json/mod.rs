//! JSON Lines, and JSON arrays, which are turned into lines as they are read.

mod array;
mod infer;
mod lines;
mod read;
mod write;

pub use infer::find_columns;
pub use read::JsonTable;
pub use write::JsonLayout;
