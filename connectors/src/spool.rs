//! Rows parked on disk, in a temporary file that has no name and so cannot outlive the process.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt64Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{FieldRef, UInt64Type};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use hakobu_sql::error::Doing;
use hakobu_sql::text::{from_offsets, to_offsets};
use hakobu_sql::{Error, Result};

use crate::Rows;

pub fn temporary_file() -> Result<File> {
    tempfile::tempfile().doing(cannot_spill)
}

pub fn cannot_spill() -> String {
    format!("cannot use a temporary file in {} (set TMPDIR to a folder with room)", std::env::temp_dir().display())
}

/// The name of a column of text that is stored as bytes. Arrow would check the text value by value, which is slow.
const TEXT: &str = "text";

/// Rows as bytes that stand alone: an Arrow stream whose last column holds the places.
pub fn pack(rows: &Rows) -> Result<Vec<u8>> {
    let places: ArrayRef = if rows.is_unplaced() {
        Rows::unread(rows.len())
    } else {
        Arc::new(UInt64Array::new(rows.places.clone(), None))
    };
    let stored = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(texts) => Ok((TEXT, Arc::new(BinaryArray::from(to_offsets(texts)?)) as ArrayRef, true)),
        None => Ok(("", column.clone(), true)),
    };
    let columns = rows.columns.iter().chain([&places]).map(stored).collect::<Result<Vec<_>>>()?;
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(rows.weight() + 4096), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub fn unpack(bytes: Vec<u8>) -> Result<Rows> {
    let damaged = || Error::failed("a temporary file is damaged");
    let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?.ok_or_else(damaged)?;
    let restored =
        |(column, field): (&ArrayRef, &FieldRef)| match column.as_binary_opt().filter(|_| field.name() == TEXT) {
            Some(texts) => Ok(Arc::new(from_offsets(texts).ok_or_else(damaged)?) as ArrayRef),
            None => Ok(column.clone()),
        };
    let mut columns =
        batch.columns().iter().zip(batch.schema_ref().fields()).map(restored).collect::<Result<Vec<_>>>()?;
    let places = columns.pop().ok_or_else(damaged)?;
    if places.data_type().is_null() {
        return Ok(Rows::unplaced(columns, places.len()));
    }
    Ok(Rows { columns, places: places.as_primitive_opt::<UInt64Type>().ok_or_else(damaged)?.values().clone() })
}

/// Where one entry is in a [`Spool`].
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    offset: u64,
    length: usize,
}

/// Clones share the file. Only one of them may add to it.
#[derive(Clone, Debug)]
pub struct Spool {
    file: Arc<File>,
    length: u64,
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self { file: Arc::new(temporary_file()?), length: 0 })
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<Ticket> {
        self.file.write_all(bytes).doing(cannot_spill)?;
        let ticket = Ticket { offset: self.length, length: bytes.len() };
        self.length += bytes.len() as u64;
        Ok(ticket)
    }

    pub fn get(&self, ticket: Ticket) -> Result<Vec<u8>> {
        let mut bytes = vec![0; ticket.length];
        self.file.read_exact_at(&mut bytes, ticket.offset).doing(cannot_spill)?;
        Ok(bytes)
    }

    pub fn rows(&self, ticket: Ticket) -> Result<Rows> {
        unpack(self.get(ticket)?)
    }
}
