//! The options of `source: {file: …}` and `sink: {file: …}`.

use std::collections::BTreeMap;

use hakobu_sql::time::Format as TimeFormat;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Format;
use super::text::Encoding;
use crate::options::{Either, OneOrMany, Secret, given};

/// Endpoint, region and keys, under the names that the `object_store` crate gives them.
pub type StorageOptions = BTreeMap<String, Secret>;

/// Reads files from disk, object storage, HTTPS or standard input.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSourceOptions {
    /// A file, a glob, a folder, a list of these, `-` for standard input, or an `s3://`, `gs://`, `az://` or `https://` URL.
    pub path: OneOrMany,
    /// Default: from the extension.
    pub format: Option<Format>,
    /// A WHATWG label such as `shift_jis`. Default UTF-8.
    pub encoding: Option<Encoding>,
    /// Default: found from the header line.
    pub delimiter: Option<Character>,
    /// Default `"`. Empty text turns quoting off.
    pub quote: Option<Character>,
    /// Makes the quote after it text, inside a quoted cell.
    pub escape: Option<Character>,
    /// Lines that start with this are skipped.
    pub comment: Option<Character>,
    /// Lines to skip before the header.
    pub skip_rows: Option<usize>,
    /// Unquoted cells with this text are null.
    #[serde(default, deserialize_with = "given")]
    pub null_values: Option<OneOrMany>,
    /// The name of an Excel sheet, or its number from 1.
    pub sheet: Option<String>,
    /// False, or a list of names, for a file with no header line.
    pub header: Option<Either<bool, Vec<String>>>,
    /// The JSONPath of the array of rows in a `json` file.
    pub root: Option<String>,
    /// Succeed when no file matches.
    #[serde(default)]
    pub allow_empty: bool,
    #[serde(default)]
    pub storage: StorageOptions,
}

/// Writes a file or a folder of files, on disk or in object storage.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSinkOptions {
    /// A file, `-` for standard output, or a folder ending in `/`.
    pub path: String,
    /// Default: from the extension, and Parquet for a folder.
    pub format: Option<Format>,
    /// Default: `snappy` for Parquet, and from the extension for text.
    pub compression: Option<Compression>,
    /// Default true: Parquet uses the plain and dictionary encodings, which every reader supports. False adds the delta encodings.
    pub plain_encoding: Option<bool>,
    /// Columns that become `name=value` folders.
    pub partition_by: Option<OneOrMany>,
    pub max_rows_per_file: Option<std::num::NonZeroUsize>,
    /// What happens to the files of earlier runs. Default: `replace`, but with `partition_by` an existing partition fails the run.
    pub mode: Option<FolderMode>,
    /// Let a run with no rows remove the files of earlier runs from a directory.
    #[serde(default)]
    pub allow_empty: bool,
    pub delimiter: Option<Character>,
    pub quote: Option<Character>,
    pub header: Option<bool>,
    pub newline: Option<Newline>,
    /// The text of a null. Default: nothing.
    #[serde(default, deserialize_with = "given")]
    pub null_value: Option<String>,
    pub encoding: Option<Encoding>,
    /// Start with a byte order mark.
    pub bom: Option<bool>,
    pub timestamp_format: Option<TimeFormat>,
    /// CSV that is safe to open in a spreadsheet.
    #[serde(default)]
    pub excel: bool,
    #[serde(default)]
    pub storage: StorageOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    Snappy,
    Zstd,
    Gzip,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FolderMode {
    /// Replace hakobu's earlier files in the partitions that this run writes.
    Replace,
    /// Add files.
    Append,
    /// Replace all of hakobu's earlier files in the directory.
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Newline {
    #[serde(alias = "\n")]
    Lf,
    #[serde(alias = "\r\n")]
    Crlf,
    #[serde(alias = "\r")]
    Cr,
}

impl Newline {
    pub fn text(self) -> &'static str {
        match self {
            Self::Lf => "\n",
            Self::Crlf => "\r\n",
            Self::Cr => "\r",
        }
    }
}

/// One ASCII character, or none.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Character(pub Option<u8>);

impl TryFrom<String> for Character {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_bytes() {
            b"" | b"none" => Ok(Self(None)),
            b"\\t" | b"tab" => Ok(Self(Some(b'\t'))),
            [byte] if !matches!(byte, b'\n' | b'\r' | 0) && !byte.is_ascii_alphanumeric() => Ok(Self(Some(*byte))),
            _ => Err("this must be one ASCII symbol, such as \",\" or \"\\t\""),
        }
    }
}
