//! The file sink: which format and options apply, and the sink for a single file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use bytes::Bytes;
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Kernel, Result, Type, cast, json};

use super::csv::CsvLayout;
use super::folder::{self, DirectorySink};
use super::format::{FileEncoder, FileWriter, Format, Packing};
use super::ipc::IpcFormat;
use super::json::JsonLayout;
use super::listing::list_objects;
use super::options::{Compression, FileSinkOptions, FolderMode, Newline};
use super::parquet::ParquetFormat;
use super::storage::{Bucket, HeldBack, LocalOutput, Location, Output, Staged, Uploads, check_writable};
use super::text::{TextFormat, TextLayout};
use super::xlsx::XlsxFormat;
use crate::options::listed;
use crate::{Context, Encoder, Piece, Rejects, Sink};

impl FileSinkOptions {
    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/')
    }

    pub fn appends(&self) -> bool {
        self.is_folder() && self.mode == Some(FolderMode::Append)
    }

    /// Returns whether a run replaces all earlier files of the directory, whichever partitions it has rows for.
    pub(super) fn replaces_all_files(&self) -> bool {
        self.mode == Some(FolderMode::Overwrite) || !self.appends() && listed(&self.partition_by).is_empty()
    }

    /// Returns the names of the columns that this run must store as strings or JSON, because earlier files do.
    pub fn list_string_columns(&self, context: &Context) -> Result<Vec<String>> {
        if !self.is_folder() || self.replaces_all_files() {
            return Ok(Vec::new());
        }
        folder::list_string_columns(self, context)
    }

    pub fn location(&self, context: &Context) -> Result<Location> {
        match Location::new(&self.path, &context.folder)? {
            Location::Web(_) => {
                Err(Error::invalid("a sink cannot write to a web address. Use s3://, gs://, az:// or a local path")
                    .about("path"))
            }
            other => Ok(other),
        }
    }

    /// Whether the single file is there already.
    pub fn exists(&self, context: &Context) -> Result<bool> {
        Ok(match self.location(context)? {
            Location::Local(path) => path.is_file(),
            Location::Object { bucket, key } => Bucket::connect(&bucket, &self.storage, context)?.head(&key)?.is_some(),
            _ => false,
        })
    }

    /// A file like those that this sink writes.
    pub fn sample_location(&self, context: &Context) -> Result<Location> {
        if !self.is_folder() {
            return self.location(context);
        }
        let folders: String =
            listed(&self.partition_by).iter().map(|name| folder::partition_folder(name, Some("0"))).collect();
        Location::new(&format!("{}{folders}part-0.{}", self.path, self.extension()?), &context.folder)
    }

    /// The incremental position that a folder's manifest holds.
    pub fn saved_position(&self, context: &Context) -> Result<Option<String>> {
        folder::saved_position(self, context)
    }

    /// Replaces or removes it.
    pub fn save_position(&self, position: Option<&str>, context: &Context) -> Result<()> {
        folder::save_position(self, position, context)
    }

    pub fn open(&self, schema: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        self.check()?;
        if self.is_folder() {
            return Ok(Box::new(DirectorySink::open(self, schema, context)?));
        }
        let encoder = self.encoder(schema, context)?;
        SingleFile::start(encoder, self.output(context)?)
    }

    /// A sink that writes straight to `file`, as it would to standard output.
    pub fn open_on(
        file: std::fs::File,
        format: Format,
        schema: &SchemaRef,
        context: &Context,
    ) -> Result<Box<dyn Sink>> {
        let encoder =
            Self { path: "-".to_owned(), format: Some(format), ..Self::default() }.encoder(schema, context)?;
        SingleFile::start(encoder, Box::new(std::io::BufWriter::new(file)))
    }

    fn output(&self, context: &Context) -> Result<Box<dyn Output>> {
        Ok(match self.location(context)? {
            Location::Object { bucket, key } => {
                let bucket = Bucket::connect(&bucket, &self.storage, context)?;
                if key.is_empty() {
                    return Err(
                        Error::invalid("`path` names only a bucket. Add a file name, or end it with `/`").about("path")
                    );
                }
                if context.dry_run {
                    list_objects(&bucket, &key, false)?;
                    return Ok(Box::new(std::io::sink()));
                }
                Uploads::new(bucket).create(&key, true)?
            }
            Location::Local(path)
                if path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
                    || path.starts_with("/dev/fd")
                    || path == *"/dev/stdout" =>
            {
                if context.dry_run {
                    Box::new(std::io::sink())
                } else {
                    Box::new(HeldBack::new(
                        std::fs::OpenOptions::new()
                            .append(true)
                            .open(&path)
                            .doing(|| format!("cannot write {}", self.path))?,
                        context,
                    )?)
                }
            }
            Location::Local(path) if context.dry_run => check_writable(&path).map(|()| Box::new(std::io::sink()))?,
            Location::Local(path) => Box::new(LocalOutput::create(&path, None)?),
            _ if context.dry_run => Box::new(std::io::sink()),
            _ => Box::new(HeldBack::new(std::io::stdout(), context)?),
        })
    }

    pub fn chosen_format(&self) -> Result<Format> {
        let usual = if self.is_folder() { Some(Format::Parquet) } else { (self.path == "-").then_some(Format::Csv) };
        match self.format.or(Format::of(&self.path).0).or(usual) {
            Some(Format::Json) => {
                Err(Error::invalid("JSON is written one object a line. End `path` with .jsonl, or set `format: jsonl`")
                    .about("path"))
            }
            Some(format) => Ok(format),
            None => {
                let message = format!(
                    "the name {} does not tell its format. Set `format` to parquet, csv, tsv, jsonl, xlsx or arrow, or end `path` with `/` for a folder",
                    self.path
                );
                Err(Error::invalid(message).about("path"))
            }
        }
    }

    fn chosen_compression(&self) -> Result<Compression> {
        let format = self.chosen_format()?;
        let by_name = match Format::of(&self.path).1 {
            None => None,
            Some(Packing::Gzip) if format.is_text() => Some(Compression::Gzip),
            Some(Packing::Zstd) if format.is_text() => Some(Compression::Zstd),
            Some(_) => {
                return Err(Error::invalid(
                    "only text can be written compressed as a whole, to a name that ends with .gz or .zst",
                )
                .about("path"));
            }
        };
        match (self.compression, by_name) {
            (given, _) if format == Format::Parquet => Ok(given.unwrap_or(Compression::Snappy)),
            (Some(Compression::Snappy), _) => {
                Err(Error::invalid("snappy is for Parquet; text takes gzip or zstd").about("compression"))
            }
            (Some(given), named)
                if named.unwrap_or(Compression::None) != given && !self.is_folder() && self.path != "-" =>
            {
                Err(Error::invalid(
                    "`compression` and the file's name disagree. End the name with .gz for gzip, or .zst for zstd",
                )
                .about("compression"))
            }
            (given, named) => Ok(given.or(named).unwrap_or(Compression::None)),
        }
    }

    pub(super) fn extension(&self) -> Result<String> {
        let format = self.chosen_format()?;
        let packing = match self.chosen_compression()? {
            Compression::Gzip if format.is_text() => ".gz",
            Compression::Zstd if format.is_text() => ".zst",
            _ => "",
        };
        Ok(format!("{}{packing}", format.name()))
    }

    /// An option that would do nothing is an error, since the user counts on it.
    pub fn check(&self) -> Result<()> {
        let format = self.chosen_format()?;
        self.chosen_compression()?;
        let (is_csv, is_text, is_folder) =
            (matches!(format, Format::Csv | Format::Tsv), format.is_text(), self.is_folder());
        let for_folders = [
            ("partition_by", self.partition_by.is_some()),
            ("max_rows_per_file", self.max_rows_per_file.is_some()),
            ("mode", self.mode.is_some()),
            ("allow_empty", self.allow_empty),
        ];
        if let Some((name, _)) = for_folders.into_iter().find(|(_, given)| *given && !is_folder) {
            return Err(Error::invalid(format!("`{name}` is for folders. End `path` with `/`")).about(name));
        }
        let for_formats = [
            ("compression", self.compression.is_some(), is_text || format == Format::Parquet),
            ("plain_encoding", self.plain_encoding.is_some(), format == Format::Parquet),
            ("delimiter", self.delimiter.is_some(), is_csv),
            ("quote", self.quote.is_some(), is_csv),
            ("null_value", self.null_value.is_some(), is_csv),
            ("excel", self.excel, is_csv || format == Format::Xlsx),
            ("header", self.header.is_some(), is_csv || format == Format::Xlsx),
            ("newline", self.newline.is_some(), is_text),
            ("encoding", self.encoding.is_some(), is_text),
            ("bom", self.bom.is_some(), is_text),
            ("timestamp_format", self.timestamp_format.is_some(), is_text),
        ];
        if let Some((name, ..)) = for_formats.into_iter().find(|(_, given, applies)| *given && !applies) {
            return Err(Error::invalid(format!("`{name}` does not apply to the format {}", format.name())).about(name));
        }
        if self.bom == Some(true) && !self.encoding.unwrap_or_default().is_unicode() {
            return Err(Error::invalid("only UTF-8 and UTF-16 have a byte order mark").about("bom"));
        }
        Ok(())
    }

    pub(super) fn encoder(&self, schema: &SchemaRef, context: &Context) -> Result<Arc<dyn FileEncoder>> {
        let (format, compression) = (self.chosen_format()?, self.chosen_compression()?);
        let kernel = |field: &Field| match field.data_type() {
            DataType::Timestamp(..) => cast::kernel(
                field,
                Type::String,
                &cast::Options { format: self.timestamp_format.clone(), ..cast::Options::in_zone(context.zone()) },
            ),
            _ if format == Format::Jsonl && Type::of(field) != Some(Type::String) => {
                Ok(json::from_values(field, context.zone()))
            }
            _ => cast::text(field, context.zone()),
        };
        let kernels = || schema.fields().iter().map(|field| kernel(field)).collect::<Result<Vec<Kernel>>>();
        let layout: Box<dyn TextLayout> = match format {
            Format::Parquet => {
                return Ok(Arc::new(ParquetFormat::new(schema, compression, self.plain_encoding == Some(false))?));
            }
            Format::Arrow => {
                return Ok(Arc::new(IpcFormat::new(schema, self.path == "-" || self.path.ends_with(".arrows"))));
            }
            Format::Xlsx => return Ok(Arc::new(XlsxFormat::new(schema, context.zone(), self.header.unwrap_or(true))?)),
            Format::Csv => Box::new(CsvLayout::new(schema, self, b',')?),
            Format::Tsv => Box::new(CsvLayout::new(schema, self, b'\t')?),
            Format::Jsonl | Format::Json => Box::new(JsonLayout::new(
                schema,
                kernels()?.iter().map(Kernel::output),
                self.newline.unwrap_or(Newline::Lf).text(),
            )),
        };
        let encoding = self.encoding.unwrap_or_default();
        // UTF-16 cannot be told from other bytes without its mark.
        let bom = self.bom.unwrap_or(encoding.is_unicode() && (self.excel || !encoding.is_utf8()));
        Ok(Arc::new(TextFormat { schema: schema.clone(), kernels: kernels()?, layout, encoding, bom, compression }))
    }
}

struct SingleFile {
    encoder: Arc<dyn FileEncoder>,
    writer: Option<Box<dyn FileWriter>>,
    staged: Option<Box<dyn Staged>>,
}

impl SingleFile {
    fn start(encoder: Arc<dyn FileEncoder>, output: Box<dyn Output>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Self { writer: Some(encoder.clone().start(output)?), encoder, staged: None }))
    }
}

impl Sink for SingleFile {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        self.writer.as_mut().ok_or_else(crate::sink::out_of_turn)?.write(piece)
    }

    fn takes_segments(&self) -> bool {
        self.encoder.joins()
    }

    fn append(&mut self, segment: Bytes) -> Result<()> {
        self.writer.as_mut().ok_or_else(crate::sink::out_of_turn)?.append(segment)
    }

    fn finish(&mut self, _: &mut dyn Rejects) -> Result<()> {
        self.staged = Some(self.writer.take().ok_or_else(crate::sink::out_of_turn)?.finish()?.finish()?);
        Ok(())
    }

    fn commit(&mut self, _: Option<&str>) -> Result<()> {
        self.staged.take().ok_or_else(crate::sink::out_of_turn)?.publish()
    }
}
