//! The file formats, how a name tells them, and what each one's reader and writer do.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Field;
use bytes::Bytes;
use hakobu_sql::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parquet::StringEncodings;
use super::storage::Output;
use crate::{Chunks, Encoder, Piece, Place, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Tsv,
    Jsonl,
    Json,
    Parquet,
    Xlsx,
    Arrow,
}

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Zstd,
    Bzip2,
    Zip,
}

impl Format {
    /// The format and packing that a file's extensions name, in any letter case.
    pub fn of(name: &str) -> (Option<Self>, Option<Packing>) {
        let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
        let mut extensions = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev().peekable();
        let packing = match extensions.peek().copied() {
            Some("gz" | "gzip") => Some(Packing::Gzip),
            Some("zst" | "zstd") => Some(Packing::Zstd),
            Some("bz2") => Some(Packing::Bzip2),
            Some("zip") => Some(Packing::Zip),
            _ => None,
        };
        let format = match extensions.nth(packing.iter().count()) {
            Some("csv") => Some(Self::Csv),
            Some("tsv" | "tab") => Some(Self::Tsv),
            Some("jsonl" | "ndjson") => Some(Self::Jsonl),
            Some("json") => Some(Self::Json),
            Some("parquet" | "pq") => Some(Self::Parquet),
            Some("xlsx" | "xlsm") => Some(Self::Xlsx),
            Some("arrow" | "arrows" | "feather" | "ipc") => Some(Self::Arrow),
            _ => None,
        };
        (format, packing)
    }

    /// Also its usual extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Jsonl => "jsonl",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::Xlsx => "xlsx",
            Self::Arrow => "arrow",
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::Jsonl | Self::Json)
    }
}

/// Whole records of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// Stored bytes of text, or row groups of Parquet.
    pub range: Range<u64>,
    /// The lines of text before it.
    pub lines: u64,
}

/// They cover their file, in order.
pub type Stretches = Box<dyn Iterator<Item = Stretch> + Send>;

/// One input file whose columns are known.
pub trait Table: Send + Sync {
    fn fields(&self) -> &[Field];

    /// The bytes that its progress adds up to.
    fn size(&self) -> u64;

    /// `wanted` and the rows' columns follow [`Table::fields`]. `stretch` is from [`Table::cut`]; without one, all is read.
    fn read(&self, wanted: Wanted, start: Place, stretch: Option<Stretch>) -> Result<Chunks>;

    /// Stretches of about `bytes` each. `None` if it can only be read from its start.
    fn cut(&self, _bytes: u64) -> Result<Option<Stretches>> {
        Ok(None)
    }
}

/// Writes files of one format and schema.
pub trait FileEncoder: Encoder {
    fn start(self: Arc<Self>, output: Box<dyn Output>) -> Result<Box<dyn FileWriter>>;

    /// Whether its writers can [`FileWriter::append`].
    fn joins(&self) -> bool {
        false
    }

    /// Returns the Parquet encoding of each string column that has one so far.
    fn get_string_encodings(&self) -> StringEncodings {
        StringEncodings::new()
    }

    /// Makes the string columns in `encodings` use those Parquet encodings. Call it before any row is encoded.
    fn set_string_encodings(&self, _encodings: &StringEncodings) {}
}

pub trait FileWriter: Send {
    fn write(&mut self, piece: Piece) -> Result<()>;

    /// Adds the rows of a whole file from an encoder like its own, without decoding them.
    fn append(&mut self, _segment: Bytes) -> Result<()> {
        Err(crate::sink::foreign_rows())
    }

    fn finish(self: Box<Self>) -> Result<Box<dyn Output>>;
}

/// One gzip member. Given all its bytes at once, libdeflate is far quicker than a stream.
pub fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    // Twice as quick as level 4, and on tables only about 2% larger.
    const LEVEL: i32 = 1;
    let mut compressor = libdeflater::Compressor::new(libdeflater::CompressionLvl::new(LEVEL).unwrap_or_default());
    let mut packed = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let length = compressor.gzip_compress(bytes, &mut packed).map_err(std::io::Error::other)?;
    Ok(packed[..length].to_vec())
}
