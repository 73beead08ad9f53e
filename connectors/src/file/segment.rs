//! Segments: whole small files that are encoded in one place and joined to a sink's file in another.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use hakobu_sql::Result;

use super::FileSinkOptions;
use super::format::{FileEncoder, FileWriter};
use super::storage::{Output, Staged};
use crate::{Context, Encoder, Piece};

/// Makes what [`Sink::append`](crate::Sink::append) takes.
pub struct SegmentWriter {
    encoder: Arc<dyn FileEncoder>,
    writer: Option<Box<dyn FileWriter>>,
    bytes: Memory,
}

impl SegmentWriter {
    pub fn new(options: &FileSinkOptions, schema: &SchemaRef, context: &Context) -> Result<Self> {
        Ok(Self { encoder: options.encoder(schema, context)?, writer: None, bytes: Memory::default() })
    }

    pub fn encoder(&self) -> Arc<dyn Encoder> {
        self.encoder.clone()
    }

    pub fn write(&mut self, piece: Piece) -> Result<()> {
        let writer = self.writer.take().map_or_else(|| self.encoder.clone().start(Box::new(self.bytes.clone())), Ok)?;
        self.writer.insert(writer).write(piece)
    }

    /// The pieces since the last call as one segment, or no bytes if there were none.
    pub fn take(&mut self) -> Result<Vec<u8>> {
        self.writer.take().map(FileWriter::finish).transpose()?;
        Ok(std::mem::take(&mut self.bytes.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Vec<u8>>>);

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Output for Memory {
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>> {
        Ok(Box::new(std::io::sink()))
    }
}
