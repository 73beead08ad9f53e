//! Decodes one chunk of text as one batch, or as several if it would expand too much in memory.
//!
//! A bad row of two bytes takes hundreds of bytes until it has been reported. Small batches of such rows let the ordered
//! queue apply backpressure.

use std::collections::VecDeque;

use hakobu_sql::Result;

use super::{Cut, TextChunk};
use crate::{Chunk, Decoded};

/// The most bad rows in one batch.
pub const MAX_BAD_ROWS: usize = 1024;

/// The records that did not fit in a chunk's first batch.
pub struct Remainder {
    chunk: TextChunk,
    /// The offset and the line in `chunk` at which each remaining batch starts.
    starts: VecDeque<Cut>,
}

impl Remainder {
    /// `text` is the UTF-8 text of `chunk`. Each of `starts` begins a batch, which must leave no remainder of its own.
    pub fn new(chunk: &TextChunk, text: &[u8], starts: impl Iterator<Item = Cut>) -> Self {
        Self { chunk: chunk.with_text(text.to_vec(), 0), starts: starts.collect() }
    }

    fn take_batch_text(&mut self) -> Option<TextChunk> {
        let start = self.starts.pop_front()?;
        let end = self.starts.front().map_or(self.chunk.bytes.len(), |next| next.bytes);
        Some(self.chunk.with_text(self.chunk.bytes[start.bytes..end].to_vec(), start.lines))
    }
}

/// Returns the batches of `chunk`. `decode` returns one batch, and stores the records that it left out in its second argument.
pub fn decode_batches(
    chunk: TextChunk,
    decode: impl Fn(TextChunk, &mut Option<Remainder>) -> Result<Decoded> + Send + 'static,
) -> Chunk {
    Box::new(ChunkBatches { decode, chunk: Some(chunk), remainder: None })
}

struct ChunkBatches<F> {
    decode: F,
    /// The whole chunk, until its first batch has been decoded.
    chunk: Option<TextChunk>,
    remainder: Option<Remainder>,
}

impl<F: Fn(TextChunk, &mut Option<Remainder>) -> Result<Decoded>> Iterator for ChunkBatches<F> {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Result<Decoded>> {
        let chunk = self.chunk.take().or_else(|| self.remainder.as_mut()?.take_batch_text())?;
        Some((self.decode)(chunk, &mut self.remainder))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.chunk.is_some() {
            return (1, None);
        }
        let batch_count = self.remainder.as_ref().map_or(0, |remainder| remainder.starts.len());
        (batch_count, Some(batch_count))
    }
}
