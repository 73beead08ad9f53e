//! Reading Arrow: batches in turn. They are unpacked, and their text is checked, on all cores.

use std::iter::once_with;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::FileDecoder;
use arrow::ipc::{Block, MessageHeader};
use hakobu_sql::text::from_offsets;
use hakobu_sql::{Error, Result};

use super::messages::{self, Contents, MARKER};
use crate::file::format::{Stretch, Table};
use crate::file::storage::{Blob, InputFile};
use crate::parallel::guarded;
use crate::source::{chunk, usual_field};
use crate::{Chunk, Chunks, Context, Decoded, Place, Rows, Wanted};

const ROWS_A_CHUNK: usize = 8192;
/// The slices of a longer batch could not be shared among the threads once one had taken it.
const MOST_PACKED_ROWS: i64 = 16 * ROWS_A_CHUNK as i64;

pub struct IpcTable {
    file: InputFile,
    fields: Vec<Field>,
    context: Context,
}

type Batches = Box<dyn Iterator<Item = Result<Batch, ArrowError>> + Send>;

enum Batch {
    Decoded(RecordBatch),
    /// Its rows, and what unpacks them.
    Packed(usize, Box<dyn FnOnce() -> Result<RecordBatch, ArrowError> + Send>),
}

/// Text comes as bytes, for [`as_text`] to check.
fn reader(file: &InputFile, context: &Context) -> Result<(SchemaRef, Batches)> {
    let blob = Blob::Local(file.seekable(context)?);
    let contents = match &blob.read(0..blob.size().min(6)).map_err(|error| file.unreadable(error))?[..] {
        b"ARROW1" => Contents::of_file(&blob),
        start if start.starts_with(&MARKER) => Contents::of_stream(&blob),
        _ => return Err(file.unreadable("it is not an Arrow file. Check `format`")),
    };
    let Contents { schema, version, blocks } = contents.map_err(|error| match error {
        ArrowError::SchemaError(message) => file.unreadable(message),
        error => file.unreadable(format!("it is damaged or cut off ({error})")),
    })?;
    let as_bytes = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Arc::new(Field::new(field.name(), DataType::Binary, true)),
        _ => field.clone(),
    };
    let stored = Arc::new(Schema::new(schema.fields().iter().map(as_bytes).collect::<Vec<_>>()));
    let (mut decoder, fields) = (FileDecoder::new(stored.clone(), version), schema.fields.clone());
    let mut has_dictionaries = false;
    let mut decode = move |block: Block| {
        let message = messages::read(&blob, &block)?;
        let header = messages::header(&message)?;
        let packed = header.header_as_record_batch().filter(|batch| batch.compression().is_some() && !has_dictionaries);
        if let Some(rows @ 0..=MOST_PACKED_ROWS) = packed.map(|batch| batch.length()) {
            let decoder = FileDecoder::new(stored.clone(), version);
            let unpack =
                move || decoder.read_record_batch(&block, &message)?.ok_or_else(|| messages::wrong("a header"));
            return Ok(Some(Batch::Packed(rows as usize, Box::new(unpack))));
        }
        match header.header_type() {
            MessageHeader::RecordBatch => Ok(decoder.read_record_batch(&block, &message)?.map(Batch::Decoded)),
            MessageHeader::DictionaryBatch => {
                has_dictionaries = true;
                decoder.read_dictionary(&block, &message).map(|()| None)
            }
            MessageHeader::Schema if messages::schema_of(header.header_as_schema())?.fields == fields => Ok(None),
            MessageHeader::Schema => Err(ArrowError::IpcError("another stream follows, with other columns".to_owned())),
            _ => Err(messages::wrong("a header")),
        }
    };
    Ok((Arc::new(schema), Box::new(blocks.filter_map(move |block| block.and_then(&mut decode).transpose()))))
}

fn as_text(mut rows: Rows, schema: &Schema, file: &InputFile) -> Result<Rows> {
    for (column, field) in rows.columns.iter_mut().zip(schema.fields()) {
        if let (Some(bytes), DataType::Utf8) = (column.as_binary_opt(), field.data_type()) {
            let damaged = || file.unreadable(format!("it is damaged: the text of `{}` is not UTF-8", field.name()));
            *column = Arc::new(from_offsets(bytes).ok_or_else(damaged)?);
        }
    }
    Ok(rows)
}

impl IpcTable {
    pub fn open(file: &InputFile, context: &Context) -> Result<Self> {
        let fields = guarded(|| reader(file, context))
            .map_err(|error| error.at_if_missing(&file.name))?
            .0
            .fields()
            .iter()
            .map(|field| usual_field(field))
            .collect();
        Ok(Self { file: file.clone(), fields, context: context.clone() })
    }
}

impl Table for IpcTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn read(&self, _: Wanted, start: Place, _: Option<Stretch>) -> Result<Chunks> {
        let (schema, batches) = reader(&self.file, &self.context)?;
        let (source, mut next) = (Arc::new((schema, self.file.clone())), start.plus(1));
        Ok(Box::new(batches.flat_map(move |batch| {
            let (source, first) = (source.clone(), next);
            match batch {
                Err(error) => vec![Err(damaged(&source.1, error))],
                Ok(Batch::Decoded(batch)) => {
                    next = next.plus(batch.num_rows() as u64);
                    slices(&batch, first, &source).into_iter().map(|slice| Ok(chunk(slice))).collect()
                }
                Ok(Batch::Packed(rows, unpack)) => {
                    next = next.plus(rows as u64);
                    let unpacked =
                        once_with(move || match guarded(|| unpack().map_err(|error| damaged(&source.1, error))) {
                            Ok(batch) => slices(&batch, first, &source),
                            Err(error) => vec![Box::new(move || Err(error.at_if_missing(&source.1.name))) as Slice],
                        });
                    vec![Ok(Box::new(unpacked.flatten().map(|slice| slice())) as Chunk)]
                }
            }
        })))
    }
}

fn damaged(file: &InputFile, error: ArrowError) -> Error {
    file.unreadable("it is damaged or cut off").with_data(error)
}

type Slice = Box<dyn FnOnce() -> Result<Decoded> + Send>;

fn slices(batch: &RecordBatch, first: Place, source: &Arc<(SchemaRef, InputFile)>) -> Vec<Slice> {
    let decode = |rows: Rows| {
        let (source, progress) = (source.clone(), rows.weight() as u64);
        Box::new(move || Ok(Decoded { progress, ..Decoded::new(as_text(rows, &source.0, &source.1)?) })) as Slice
    };
    Rows::numbered(batch.columns().to_vec(), batch.num_rows(), first).slices(ROWS_A_CHUNK).map(decode).collect()
}
