//! What an executor sends back for a split: parcels in input order, each an Arrow batch of three byte strings.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use hakobu_sql::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::run::flow::Tally;
use crate::run::rejects::Rejected;

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("bytes", DataType::LargeBinary, false)]))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counted {
    pub tally: Tally,
    pub progress: u64,
    pub bad: Vec<Rejected>,
}

#[derive(Serialize, Deserialize)]
pub enum Label {
    /// Comes first, with a fingerprint of each environment variable that the job uses.
    Start(Vec<(String, String)>),
    /// With rows that the client has yet to encode, and the input that they came from, both packed.
    Rows(Counted),
    /// With a segment for the sink, unless no row is left.
    Segment(Counted),
    /// With the name that a segment was staged under.
    Receipt(Counted, String),
    /// The client need not read on: this many rows follow for a query, which fetches them.
    Kept(usize),
    /// With so many of those rows, packed.
    Batch(usize),
    Failure(Failure),
    End,
}

/// A failure travels as data, so that it keeps its words and its place among the rows, and no log holds it.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    is_invalid: bool,
    message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { is_invalid: error.kind() != ErrorKind::Failed, message: error.to_string() }
    }
}

impl From<Failure> for Error {
    fn from(Failure { is_invalid, message }: Failure) -> Self {
        if is_invalid { Self::invalid(message) } else { Self::failed(message) }
    }
}

pub struct Parcel {
    pub label: Label,
    pub body: Bytes,
    pub input: Bytes,
}

struct Shared(Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn damaged() -> Error {
    Error::failed("an executor's result cannot be read. Run the same version of hakobu on every machine")
}

impl Label {
    pub fn wrap(&self, mut body: Vec<u8>, input: &[u8]) -> Result<RecordBatch> {
        let label = serde_json::to_vec(self).map_err(|_| damaged())?;
        let offsets = OffsetBuffer::from_lengths([body.len(), input.len(), label.len()]);
        body.extend_from_slice(input);
        body.extend_from_slice(&label);
        let column = LargeBinaryArray::try_new(offsets, Buffer::from_vec(body), None)?;
        Ok(RecordBatch::try_new(schema(), vec![Arc::new(column)])?)
    }
}

impl Parcel {
    pub fn open(batch: &RecordBatch) -> Result<Self> {
        let column = batch.columns().first().and_then(|column| column.as_binary_opt::<i64>());
        let column = column.filter(|_| batch.num_rows() == 3).ok_or_else(damaged)?;
        let all = Bytes::from_owner(Shared(column.values().clone()));
        let label = serde_json::from_slice(column.value(2)).map_err(|_| damaged())?;
        Ok(Self { label, body: all.slice_ref(column.value(0)), input: all.slice_ref(column.value(1)) })
    }
}
