//! Writing Arrow, one batch for each that comes.

use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use hakobu_sql::Result;

use super::blank::blanked;
use crate::file::format::{FileEncoder, FileWriter};
use crate::file::storage::Output;
use crate::rows::portable_schema;
use crate::source::conform;
use crate::{Encoded, Encoder, Piece, Rows};

pub struct IpcFormat {
    /// As other programs read it.
    schema: SchemaRef,
    /// The form for pipes, without the index at the end.
    as_stream: bool,
}

impl IpcFormat {
    pub fn new(schema: &SchemaRef, as_stream: bool) -> Self {
        Self { schema: portable_schema(schema), as_stream }
    }
}

impl Encoder for IpcFormat {
    /// Without the copy, the buffers that text points into would be written whole, masked values included.
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let portable = |(column, field): (&ArrayRef, &FieldRef)| match (column.data_type(), conform(column, field)?) {
            // The copy of a text column has nothing under its nulls.
            (DataType::Utf8View, copy) => Ok(copy),
            (_, column) => Ok(make_array(blanked(column.to_data())?)),
        };
        let columns = rows.columns.iter().zip(self.schema.fields()).map(portable).collect::<Result<_>>()?;
        Ok(Encoded::clean(Rows { columns, ..rows }.to_batch(self.schema.clone())?))
    }
}

impl FileEncoder for IpcFormat {
    fn start(self: Arc<Self>, output: Box<dyn Output>) -> Result<Box<dyn FileWriter>> {
        Ok(if self.as_stream {
            Box::new(StreamWriter::try_new(output, &self.schema)?)
        } else {
            Box::new(arrow::ipc::writer::FileWriter::try_new(output, &self.schema)?)
        })
    }
}

impl FileWriter for arrow::ipc::writer::FileWriter<Box<dyn Output>> {
    fn write(&mut self, piece: Piece) -> Result<()> {
        Ok(self.write(&piece.open()?)?)
    }

    fn finish(self: Box<Self>) -> Result<Box<dyn Output>> {
        Ok(self.into_inner()?)
    }
}

impl FileWriter for StreamWriter<Box<dyn Output>> {
    fn write(&mut self, piece: Piece) -> Result<()> {
        Ok(self.write(&piece.open()?)?)
    }

    fn finish(self: Box<Self>) -> Result<Box<dyn Output>> {
        Ok(self.into_inner()?)
    }
}
