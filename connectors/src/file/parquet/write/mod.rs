//! Writing a Parquet file from pieces that were encoded on all cores.
//!
//! The library's column writers need a whole row group on one thread, so the pages of the common types are made here
//! instead: from each batch, on the core that holds it, in `page`. `column` then joins them into a row group.

mod checksum;
mod column;
mod dictionary;
mod footer;
mod page;
mod string_encoding;
mod values;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, SchemaRef};
use bytes::Bytes;
use hakobu_sql::{Error, Result, types};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression as Codec, ConvertedType, Encoding, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::checksum::LibraryPages;
use self::column::ColumnChunk;
use self::footer::Ending;
use self::page::{ColumnPiece, PageOptions};
use self::string_encoding::EncodingChoice;
pub use self::string_encoding::StringEncodings;
use self::values::Kind;
use crate::file::format::{FileEncoder, FileWriter};
use crate::file::options::Compression;
use crate::file::storage::Output;
use crate::rows::portable_schema;
use crate::{Encoded, Encoder, Piece, Rows};

/// Readers are promised groups of 100,000 rows, or else of so many bytes.
const GROUP_ROWS: usize = 120_000;
const GROUP_BYTES: usize = 64 << 20;
/// The library gives a dictionary up only when it is this full, and filling it is slow.
const LIBRARY_DICTIONARY_BYTES: usize = 128 << 10;
/// A batch under both of these would make poor pages, so it waits for others.
const PAGE_ROWS: usize = 1024;
const PAGE_BYTES: usize = 256 << 10;

pub struct ParquetFormat {
    schema: SchemaRef,
    descriptor: SchemaDescriptor,
    /// For each column; `None` where the library encodes it.
    kinds: Vec<Option<Kind>>,
    /// For each column, how many of the file's columns it is made of.
    leaves: Vec<usize>,
    /// For each column; `None` where each page may have the encoding that suits it.
    encoding_choices: Vec<Option<EncodingChoice>>,
    options: PageOptions,
}

enum Batch {
    Small(Rows),
    Encoded(usize, Vec<Column<ColumnPiece, ArrayRef>>),
}

enum Column<Own, Library> {
    Own(Own),
    Library(Library),
}

impl ParquetFormat {
    pub fn new(schema: &SchemaRef, compression: Compression, deltas: bool) -> Result<Self> {
        let convert = |schema: &Schema| {
            crate::parallel::guarded(|| ArrowSchemaConverter::new().convert(schema).map_err(write_failure))
        };
        let cannot_hold = |field: &FieldRef| {
            Error::invalid(format!(
                "Parquet cannot hold `{}`, a {}. Cast it to string",
                field.name(),
                types::describe(field)
            ))
        };
        // The library would refuse these only once it has rows.
        let is_interval = |field: &&FieldRef| *field.data_type() == DataType::Interval(IntervalUnit::MonthDayNano);
        schema.fields().iter().find(is_interval).map(cannot_hold).map_or(Ok(()), Err)?;
        let descriptor = convert(schema).map_err(|error| {
            let is_refused = |field: &&FieldRef| convert(&Schema::new([(*field).clone()])).is_err();
            schema.fields().iter().find(is_refused).map_or(error, cannot_hold)
        })?;
        let (mut kinds, mut leaves) = (vec![None; schema.fields().len()], vec![0; schema.fields().len()]);
        for (leaf, column) in descriptor.columns().iter().enumerate() {
            let root = descriptor.get_column_root_idx(leaf);
            leaves[root] += 1;
            kinds[root] = Kind::of(schema.field(root).data_type(), column).filter(|_| column.max_def_level() == 1);
        }
        let create_choice = |kind: &Option<Kind>| (*kind == Some(Kind::Text) && !deltas).then(EncodingChoice::default);
        let encoding_choices = kinds.iter().map(create_choice).collect();
        Ok(Self {
            schema: schema.clone(),
            descriptor,
            kinds,
            leaves,
            encoding_choices,
            options: PageOptions { compression, deltas },
        })
    }

    fn codec(&self) -> Codec {
        match self.options.compression {
            Compression::Snappy => Codec::SNAPPY,
            Compression::Zstd => Codec::ZSTD(Default::default()),
            Compression::Gzip => Codec::GZIP(Default::default()),
            Compression::None => Codec::UNCOMPRESSED,
        }
    }

    fn pages(&self, rows: &Rows) -> Result<Batch> {
        let mut columns = Vec::with_capacity(rows.columns.len());
        for ((column, kind), choice) in rows.columns.iter().zip(&self.kinds).zip(&self.encoding_choices) {
            columns.push(match kind {
                Some(kind) => Column::Own(ColumnPiece::new(*kind, column, self.options, choice.as_ref())?),
                None => Column::Library(column.clone()),
            });
        }
        Ok(Batch::Encoded(rows.len(), columns))
    }
}

impl Encoder for ParquetFormat {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let is_small = rows.len() < PAGE_ROWS && rows.weight() < PAGE_BYTES;
        Ok(Encoded::clean(if is_small { Batch::Small(rows.compacted()) } else { self.pages(&rows)? }))
    }
}

impl FileEncoder for ParquetFormat {
    fn start(self: Arc<Self>, output: Box<dyn Output>) -> Result<Box<dyn FileWriter>> {
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("hakobu version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(self.codec())
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_page_size_limit(LIBRARY_DICTIONARY_BYTES);
        for (leaf, column) in self.descriptor.columns().iter().enumerate() {
            let is_whole = matches!(column.physical_type(), Physical::INT32 | Physical::INT64);
            if self.options.deltas && is_whole && self.kinds[self.descriptor.get_column_root_idx(leaf)].is_none() {
                properties = properties.set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED);
            }

            // The library would change from a full dictionary to plain pages. See `string_encoding`.
            if !self.options.deltas && column.converted_type() == ConvertedType::UTF8 && column.max_rep_level() == 0 {
                properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
            }
        }
        let mut properties = properties.build();
        // Only unpadded decimals and types that Parquet has no name for need Arrow's schema beside its own.
        if self.schema.fields().iter().any(|field| hakobu_sql::Type::of(field).is_none() || types::is_unpadded(field)) {
            add_encoded_arrow_schema_to_metadata(&portable_schema(&self.schema), &mut properties);
        }
        let file =
            SerializedFileWriter::new(Ending::new(output), self.descriptor.root_schema_ptr(), Arc::new(properties))
                .map_err(write_failure)?;
        let library_pages = LibraryPages::default();
        let library = ArrowRowGroupWriterFactory::try_new(&file, self.schema.clone())
            .map_err(write_failure)?
            .with_page_store_factory(Arc::new(library_pages.clone()));
        Ok(Box::new(ParquetWriter {
            format: self,
            file,
            library,
            library_pages,
            waiting: Vec::new(),
            waiting_size: (0, 0),
            group: Vec::new(),
            group_rows: 0,
        }))
    }

    fn joins(&self) -> bool {
        true
    }

    fn get_string_encodings(&self) -> StringEncodings {
        let mut encodings = StringEncodings::new();
        for (field, choice) in self.schema.fields().iter().zip(&self.encoding_choices) {
            if let Some(encoding) = choice.as_ref().and_then(EncodingChoice::get_encoding) {
                encodings.insert(field.name().clone(), encoding);
            }
        }
        encodings
    }

    fn set_string_encodings(&self, encodings: &StringEncodings) {
        for (field, choice) in self.schema.fields().iter().zip(&self.encoding_choices) {
            if let (Some(choice), Some(encoding)) = (choice, encodings.get(field.name().as_str())) {
                choice.set_encoding(*encoding);
            }
        }
    }
}

struct ParquetWriter {
    format: Arc<ParquetFormat>,
    file: SerializedFileWriter<Ending>,
    library: ArrowRowGroupWriterFactory,
    library_pages: LibraryPages,
    waiting: Vec<Rows>,
    /// Rows and bytes.
    waiting_size: (usize, usize),
    group: Vec<Column<ColumnChunk, Vec<ArrowColumnWriter>>>,
    group_rows: usize,
}

impl ParquetWriter {
    fn add(&mut self, batch: Batch) -> Result<()> {
        let (rows, columns) = match batch {
            Batch::Encoded(rows, columns) => (rows, columns),
            Batch::Small(rows) if rows.is_empty() => return Ok(()),
            Batch::Small(rows) => {
                self.waiting_size = (self.waiting_size.0 + rows.len(), self.waiting_size.1 + rows.weight());
                self.waiting.push(rows);
                let is_enough = self.waiting_size.0 >= 4 * PAGE_ROWS || self.waiting_size.1 >= 4 * PAGE_BYTES;
                return if is_enough { self.add_waiting() } else { Ok(()) };
            }
        };
        self.add_waiting()?;
        if self.group.is_empty() {
            self.start_group()?;
        }
        let mut bytes = 0;
        for (index, (column, piece)) in self.group.iter_mut().zip(columns).enumerate() {
            match (column, piece) {
                (Column::Own(chunk), Column::Own(piece)) => {
                    let choice = self.format.encoding_choices[index].as_ref();
                    let encoding = choice.map(|choice| choice.resolve_encoding(&piece));
                    chunk.add(piece, encoding)?;
                    bytes += chunk.stored_bytes();
                }
                (Column::Library(writers), Column::Library(array)) => {
                    let field = self.format.schema.field(index);
                    for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array).map_err(write_failure)?)
                    {
                        writer.write(&leaf).map_err(write_failure)?;
                        bytes += writer.get_estimated_total_bytes();
                    }
                }
                _ => return Err(Error::failed("a Parquet column was encoded for another file")),
            }
        }
        self.group_rows += rows;
        if self.group_rows >= GROUP_ROWS || bytes >= GROUP_BYTES { self.close_group() } else { Ok(()) }
    }

    fn add_waiting(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.waiting_size = (0, 0);
        if waiting.is_empty() { Ok(()) } else { self.add(self.format.pages(&Rows::concat(&waiting)?)?) }
    }

    fn start_group(&mut self) -> Result<()> {
        let needs_library = self.format.kinds.contains(&None);
        let writers = if needs_library {
            self.library.create_column_writers(self.file.flushed_row_groups().len()).map_err(write_failure)?
        } else {
            Vec::new()
        };
        let mut writers = writers.into_iter();
        for (kind, leaves) in self.format.kinds.iter().zip(&self.format.leaves) {
            let writers = writers.by_ref().take(*leaves).collect();
            self.group.push(
                kind.map_or(Column::Library(writers), |kind| Column::Own(ColumnChunk::new(kind, self.format.options))),
            );
        }
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group().map_err(write_failure)?;
        let mut leaf = 0;
        for (column, leaves) in self.group.drain(..).zip(&self.format.leaves) {
            match column {
                Column::Own(chunk) => {
                    let (bytes, closed) = chunk.close(self.format.descriptor.column(leaf), self.format.codec())?;
                    group.append_column(&bytes, closed).map_err(write_failure)?;
                }
                Column::Library(writers) => {
                    for (leaf_index, writer) in (leaf..).zip(writers) {
                        let (bytes, closed) = self.library_pages.close_column(leaf_index, writer)?;
                        group.append_column(&bytes, closed).map_err(write_failure)?;
                    }
                }
            }
            leaf += leaves;
        }
        group.close().map(drop).map_err(write_failure)
    }
}

impl FileWriter for ParquetWriter {
    fn write(&mut self, piece: Piece) -> Result<()> {
        self.add(piece.open()?)
    }

    fn append(&mut self, segment: Bytes) -> Result<()> {
        self.add_waiting()?;
        self.close_group()?;
        for stored in ParquetMetaDataReader::new().parse_and_finish(&segment).map_err(write_failure)?.row_groups() {
            let mut group = self.file.next_row_group().map_err(write_failure)?;
            for column in stored.columns() {
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size().unsigned_abs(),
                    rows_written: stored.num_rows().unsigned_abs(),
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&segment, closed).map_err(write_failure)?;
            }
            group.close().map_err(write_failure)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Box<dyn Output>> {
        self.add_waiting()?;
        self.close_group()?;
        // Closing the file would turn the output's own error into text about the library.
        self.file.flush()?;
        self.file.inner_mut().await_footer();
        self.file.into_inner().map_err(write_failure)?.finish(self.format.descriptor.num_columns())
    }
}

/// An error of the output beneath the library passes through unchanged.
fn write_failure(error: ParquetError) -> Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast::<std::io::Error>().map_or_else(Error::failed, |error| (*error).into())
        }
        other => Error::failed("cannot write Parquet").with_data(other),
    }
}
