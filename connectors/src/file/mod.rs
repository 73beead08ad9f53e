//! Files, on disk and in object storage. Each format has a folder or file of its own.

mod appended_lines;
mod change;
mod columns;
pub mod csv;
mod folder;
mod format;
mod ipc;
mod json;
mod listing;
mod lossless_cast;
mod options;
mod parquet;
mod segment;
mod sink;
mod source;
mod split;
pub mod storage;
mod text;
mod xlsx;

pub use change::{FileChange, FileComparison, compare_with_version};
pub use csv::TITLE_LINES;
pub use folder::SharedStaging;
pub use format::Format;
pub use listing::{redact_error_paths, redact_partition_values};
pub use options::{FileSinkOptions, FileSourceOptions, FolderMode};
pub use segment::SegmentWriter;
pub use source::FileSource;
pub use split::{Split, SplitReader, Splits};
pub use text::{Encoding, UNDECODABLE};
