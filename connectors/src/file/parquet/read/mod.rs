//! Reading Parquet: a file's footer, and the types that its columns are read as.

mod batches;
mod bounds;
mod flat;
mod groups;
mod row_sizes;
mod stored;
mod unpacked;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use hakobu_sql::{Error, Result, types};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescPtr;

use self::groups::Reader;
use crate::file::columns::{MOST_COLUMNS, too_many_columns};
use crate::file::format::{Stretch, Stretches, Table};
use crate::file::parquet::thrift::measure_schema_depth;
use crate::file::storage::{Blob, InputFile};
use crate::source::usual_field;
use crate::{Chunks, Context, Place, Wanted};

const FOOTER_GUESS: u64 = 64 << 10;
/// The library recurses once for each level of the schema, so deeper nesting could overflow the stack.
const MAX_SCHEMA_DEPTH: usize = 100;

/// The footer is read again for each use, since a source may have thousands of files.
pub struct ParquetTable {
    file: InputFile,
    fields: Vec<Field>,
    context: Context,
}

impl ParquetTable {
    pub fn open(file: &InputFile, context: &Context) -> Result<Self> {
        let metadata = footer(&file.blob(context)?, file)?;
        if metadata.schema().fields().len() > MOST_COLUMNS {
            return Err(too_many_columns().at(&file.name));
        }
        Ok(Self {
            file: file.clone(),
            fields: metadata.schema().fields().iter().map(|field| usual_field(field)).collect(),
            context: context.clone(),
        })
    }
}

fn damaged(file: &InputFile, error: impl std::fmt::Display) -> Error {
    file.unreadable("it is not a Parquet file, is damaged or cut off, or has a type or encoding that hakobu lacks")
        .with_data(error)
}

fn footer(blob: &Blob, file: &InputFile) -> Result<ArrowReaderMetadata> {
    let last = |count: u64| {
        blob.read(blob.size().saturating_sub(count)..blob.size()).map_err(|error| error.at_if_missing(&file.name))
    };
    let mut tail = last(FOOTER_GUESS)?;
    let Some((_, &[a, b, c, d, b'P', b'A', b'R', b'1'])) = tail.split_last_chunk() else {
        return Err(damaged(file, "its end mark is missing"));
    };
    let length = u64::from(u32::from_le_bytes([a, b, c, d])) + 8;
    if length > tail.len() as u64 {
        tail = last(length)?;
    }
    let start = tail.len().checked_sub(length as usize).ok_or_else(|| damaged(file, "its footer is cut off"))?;
    let serialized = &tail[start..tail.len() - 8];

    let depth = measure_schema_depth(serialized).map_err(|error| damaged(file, error))?;
    if depth > MAX_SCHEMA_DEPTH {
        return Err(file.unreadable(format!(
            "its schema is nested {depth} levels deep, and the limit is {MAX_SCHEMA_DEPTH}. Export the nested column as JSON"
        )));
    }

    let load = || {
        let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(serialized)?);
        verify_row_counts(&metadata)?;
        let stored = ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new())?;
        let mut leaves = metadata.file_metadata().schema_descr().columns().iter();
        let fields: Vec<_> =
            stored.schema().fields().iter().map(|field| to_read_as(field, true, &mut leaves)).collect();
        ArrowReaderMetadata::try_new(
            metadata.clone(),
            ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))),
        )
    };
    crate::parallel::guarded(|| load().map_err(|error| damaged(file, error)))
        .map_err(|error| error.at_if_missing(&file.name))
}

/// The footer has no checksum. A row count that is too low would drop rows, so it is compared with the columns' counts.
fn verify_row_counts(metadata: &ParquetMetaData) -> Result<(), ParquetError> {
    for (index, group) in metadata.row_groups().iter().enumerate() {
        for column in group.columns() {
            if column.column_descr().max_rep_level() == 0 && column.num_values() > group.num_rows() {
                return Err(ParquetError::General(format!("row group {index} has more values than rows")));
            }
        }
    }
    Ok(())
}

/// Text is read as views, and an enum as text. INT96 is read as microseconds in UTC, since nanoseconds wrap outside 1678 to 2261.
fn to_read_as(field: &Field, top: bool, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> Field {
    let data_type =
        match field.data_type() {
            DataType::FixedSizeList(item, _) => DataType::List(to_read_as(item, false, leaves).into()),
            nested if nested.is_nested() => types::with_parts(nested, |part| to_read_as(part, false, leaves)),
            leaf => match leaves.next().map(|column| (column.physical_type(), column.converted_type())) {
                Some((Physical::INT96, _)) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
                stored if types::is_text(leaf) || stored == Some((Physical::BYTE_ARRAY, ConvertedType::ENUM)) => {
                    if top { DataType::Utf8View } else { DataType::Utf8 }
                }
                _ => leaf.clone(),
            },
        };
    field.clone().with_data_type(data_type)
}

/// The library reads an interval's days and time but not its months, unless the writer noted that it has only the one or the other.
fn refuse_intervals(metadata: &ArrowReaderMetadata, wanted: &Wanted, file: &InputFile) -> Result<()> {
    let (leaves, notes) = (metadata.parquet_schema(), metadata.metadata().file_metadata().key_value_metadata());
    let has_arrow_types = notes.into_iter().flatten().any(|note| note.key == ARROW_SCHEMA_META_KEY);
    let is_lossy = |leaf: &usize| {
        leaves.column(*leaf).converted_type() == ConvertedType::INTERVAL
            && wanted.needed[leaves.get_column_root_idx(*leaf)]
    };
    match (0..leaves.num_columns()).find(is_lossy).filter(|_| !has_arrow_types) {
        Some(leaf) => Err(file.unreadable(format!(
            "`{}` has intervals, whose months would be lost. Export it as text, or leave it out with a leading `columns` step",
            leaves.get_column_root(leaf).name()
        ))),
        None => Ok(()),
    }
}

impl Table for ParquetTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn cut(&self, bytes: u64) -> Result<Option<Stretches>> {
        let metadata = footer(&self.file.blob(&self.context)?, &self.file)?;
        let (mut stretches, mut held) = (Vec::<Stretch>::new(), 0u64);
        for (index, group) in (0..).zip(metadata.metadata().row_groups()) {
            match stretches.last_mut().filter(|_| held < bytes) {
                Some(last) => last.range.end += 1,
                None => {
                    stretches.push(Stretch { range: index..index + 1, lines: 0 });
                    held = 0;
                }
            }
            held = held.saturating_add(group.total_byte_size().unsigned_abs());
        }
        Ok(Some(Box::new(stretches.into_iter())))
    }

    fn read(&self, wanted: Wanted, start: Place, stretch: Option<Stretch>) -> Result<Chunks> {
        let blob =
            self.file.blob(&self.context)?.held_if_under(FOOTER_GUESS).map_err(|error| self.file.unreadable(error))?;
        let metadata = footer(&blob, &self.file)?;
        if !metadata.schema().fields().iter().map(|field| usual_field(field)).eq(self.fields.iter().cloned()) {
            return Err(self.file.unreadable("it changed while it was being read; run again"));
        }
        refuse_intervals(&metadata, &wanted, &self.file)?;
        let reader = Arc::new(Reader::new(&self.file, blob, metadata, wanted, &self.context));
        let mut first = start.plus(1);
        Ok(Box::new((0..reader.groups()).flat_map(move |index| {
            let start = first;
            first = first.plus(reader.rows_in(index) as u64);
            let is_wanted = stretch.as_ref().is_none_or(|stretch| stretch.range.contains(&(index as u64)));
            if is_wanted { reader.chunks(index, start) } else { Box::new(std::iter::empty()) }
        })))
    }
}
