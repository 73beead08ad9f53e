//! The kinds of source and sink that a pipeline can name.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use arrow::datatypes::SchemaRef;
use hakobu_connectors::database::{DatabaseSinkOptions, DatabaseSourceOptions};
use hakobu_connectors::file::storage::Location;
use hakobu_connectors::file::{FileSinkOptions, FileSource, FileSourceOptions};
use hakobu_connectors::kintone::{KintoneSinkOptions, KintoneSourceOptions, Unfinished};
use hakobu_connectors::local_path::require_local_path;
use hakobu_connectors::sink::Extras;
use hakobu_connectors::{Context, Hints, Sink, Source};
use hakobu_sql::Result;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename = "source")]
pub enum SourceOptions {
    File(FileSourceOptions),
    Database(DatabaseSourceOptions),
    Kintone(KintoneSourceOptions),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename = "sink")]
pub enum SinkOptions {
    File(FileSinkOptions),
    Database(DatabaseSinkOptions),
    Kintone(KintoneSinkOptions),
}

impl SourceOptions {
    pub fn open(&self, hints: &Hints, context: &Context) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::File(options) => Box::new(FileSource::open(options, options.list(context)?, hints, context)?),
            Self::Database(options) => options.open(context)?,
            Self::Kintone(options) => options.open(context)?,
        })
    }

    /// Returns the location of each valid `path` of a file source.
    pub(crate) fn list_locations(&self, context: &Context) -> Vec<Location> {
        let Self::File(options) = self else { return Vec::new() };
        options.path.as_slice().iter().filter_map(|path| Location::new(path, &context.folder).ok()).collect()
    }

    /// Returns whether it reads a stream, which can be read only once and only by this process.
    pub(crate) fn reads_pipe(&self, context: &Context) -> bool {
        self.list_locations(context).iter().any(|location| match location {
            Location::Standard => true,
            Location::Local(path) => is_pipe(path),
            _ => false,
        })
    }
}

fn is_pipe(path: &Path) -> bool {
    let is_descriptor = ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix));
    let file_type = path.metadata().map(|metadata| metadata.file_type());
    is_descriptor || file_type.is_ok_and(|file_type| file_type.is_fifo() || file_type.is_char_device())
}

/// Fails for a database URL such as `sqlite:s3://bucket/file`.
fn check_sqlite_path(url: &str) -> Result<()> {
    let Some(path) = url.trim().trim_start_matches("jdbc:").strip_prefix("sqlite:") else { return Ok(()) };
    require_local_path(path.strip_prefix("//").unwrap_or(path), "the part of `url` after `sqlite:`")
        .map_err(|error| error.about("url"))
}

impl SinkOptions {
    /// What can be checked without the columns or a connection.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::File(options) => options.check(),
            Self::Database(options) => check_sqlite_path(&options.url.0),
            Self::Kintone(options) => options.check(),
        }
    }

    /// The same for every pipeline that writes to this target, and free of secrets.
    pub fn identity(&self, context: &Context) -> Result<String> {
        match self {
            Self::File(options) => Ok(options.location(context)?.canonical()),
            Self::Database(options) => options.identity(context),
            Self::Kintone(options) => options.identity(),
        }
    }

    /// The journal of a run that stopped after it had written some rows, which only kintone can have.
    pub fn unfinished(&self, context: &Context) -> Result<Option<Unfinished>> {
        if let Self::Kintone(options) = self { options.unfinished(context) } else { Ok(None) }
    }

    pub fn open(&self, schema: &SchemaRef, extras: &Extras, context: &Context) -> Result<Box<dyn Sink>> {
        match self {
            Self::File(options) => options.open(schema, context),
            Self::Database(options) => options.open(schema, extras, context),
            Self::Kintone(options) => options.open(schema, context),
        }
    }
}
