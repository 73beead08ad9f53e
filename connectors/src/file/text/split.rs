//! Cutting a stream of text into chunks of whole records, each with the number of its first line.

use std::io::Read;
use std::sync::atomic::Ordering;

use hakobu_sql::cpu::widened;
use hakobu_sql::text::TextBuffer;
use hakobu_sql::{Error, Result};

use super::{Encoding, TextStream};
use crate::file::format::{Stretch, Stretches};
use crate::{Inputs, Place};

const LONGEST_RECORD: usize = 64 << 20;
/// DOS ends a text file with this.
const END_OF_FILE: u8 = 0x1A;

/// The end of the last whole record in some bytes, and the lines up to there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub bytes: usize,
    pub lines: u64,
}

pub struct TextChunk {
    pub bytes: Vec<u8>,
    pub encoding: Encoding,
    pub first: Place,
    pub is_last: bool,
    /// How much of the stored file this stands for.
    pub progress: u64,
    pub inputs: Inputs,
}

impl TextChunk {
    /// Takes the bytes out as UTF-8, which [`TextChunk::checked`] has yet to check.
    pub fn take_decoded(&mut self) -> Result<Vec<u8>> {
        self.encoding.decode(std::mem::take(&mut self.bytes)).map_err(|before| self.undecodable(&before))
    }

    /// Returns a chunk of the UTF-8 `text`, which starts `line_offset` lines into this chunk and adds no progress.
    pub fn with_text(&self, text: Vec<u8>, line_offset: u64) -> Self {
        Self {
            bytes: text,
            encoding: Encoding::default(),
            first: self.first.plus(line_offset),
            is_last: false,
            progress: 0,
            inputs: self.inputs.clone(),
        }
    }

    pub fn checked(&self, text: Vec<u8>) -> Result<TextBuffer> {
        TextBuffer::new(text).map_err(|before| self.undecodable(&before))
    }

    pub fn undecodable(&self, before: &[u8]) -> Error {
        self.encoding.undecodable().at(self.inputs.describe(self.first.plus(count_lines(before))))
    }
}

/// LF, CRLF and CR each end a line.
pub fn count_lines(text: &[u8]) -> u64 {
    let ends_line = |byte: u8, next: u8| u8::from((byte == b'\n') | (byte == b'\r') & (next != b'\n'));
    let Some((last, _)) = text.split_last() else { return 0 };
    let (blocks, following) = (text[..text.len() - 1].as_chunks::<128>(), text[1..].as_chunks::<128>());
    widened(
        #[inline(always)]
        || {
            // A sum that stays in a byte lets the compiler take many at a time.
            let count = |bytes: &[u8], next: &[u8]| {
                u64::from(bytes.iter().zip(next).fold(0u8, |sum, (byte, next)| sum + ends_line(*byte, *next)))
            };
            let whole: u64 = blocks.0.iter().zip(following.0).map(|(bytes, next)| count(bytes, next)).sum();
            whole + count(blocks.1, following.1) + u64::from(ends_line(*last, 0))
        },
    )
}

pub fn too_long() -> Error {
    Error::failed("the record is longer than the limit of 64 MiB. Look for a quote or bracket that is never closed")
}

pub struct Splitter<F> {
    stream: TextStream,
    /// Finds the [`Cut`] in bytes that start with a record and may end in the middle of one.
    find_cut: F,
    chunk_bytes: usize,
    rest: Vec<u8>,
    /// `None` after the last chunk.
    next: Option<Place>,
    inputs: Inputs,
}

impl<F: FnMut(&[u8]) -> Cut> Splitter<F> {
    pub fn new(stream: TextStream, first: Place, chunk_bytes: usize, inputs: &Inputs, find_cut: F) -> Self {
        let first = first.plus(stream.lines_before);
        Self {
            stream,
            find_cut,
            chunk_bytes: chunk_bytes.clamp(1, LONGEST_RECORD),
            rest: Vec::new(),
            next: Some(first),
            inputs: inputs.clone(),
        }
    }

    /// Cuts a file of `size` bytes where chunks end. Only a scan from the start can tell a line break in quotes from others.
    pub fn stretches(mut self, size: u64, bytes: u64) -> Option<Stretches>
    where
        F: Send + 'static,
    {
        let mut end = self.stream.offset?;
        Some(Box::new(std::iter::from_fn(move || {
            let (start, lines) = (end, self.next?.line() - 1);
            while end - start < bytes {
                // After a fault the rest is one stretch, whose reader meets the fault in its turn.
                let Some(chunk) = self.next()?.ok().filter(|chunk| !chunk.is_last) else {
                    return Some(Stretch { range: start..size, lines });
                };
                end += chunk.bytes.len() as u64;
            }
            Some(Stretch { range: start..end, lines })
        })))
    }

    fn split(&mut self, first: Place) -> Result<TextChunk> {
        let mut target = self.chunk_bytes.max(self.rest.len() + 1);
        let mut bytes = Vec::with_capacity(target + TextBuffer::SPARE);
        bytes.append(&mut self.rest);
        let is_last = loop {
            let missing = target - bytes.len();
            bytes.reserve_exact(missing + TextBuffer::SPARE);
            let read = self.stream.reader.by_ref().take(missing as u64).read_to_end(&mut bytes);
            if read.map_err(|error| Error::from(error).at(self.inputs.describe(first.plus(count_lines(&bytes)))))?
                < missing
            {
                bytes.pop_if(|last| *last == END_OF_FILE);
                break true;
            }
            // A CR at the very end may be half of a CRLF.
            let cut = (self.find_cut)(bytes.strip_suffix(b"\r").unwrap_or(&bytes));
            if cut.bytes > 0 {
                self.rest.extend_from_slice(&bytes[cut.bytes..]);
                bytes.truncate(cut.bytes);
                self.next = Some(first.plus(cut.lines));
                break false;
            }
            if bytes.len() > LONGEST_RECORD {
                return Err(too_long().at(self.inputs.describe(first)));
            }
            target = (target * 2).min(LONGEST_RECORD + 2);
        };
        let progress =
            self.stream.stored_bytes.as_ref().map_or(bytes.len() as u64, |count| count.swap(0, Ordering::Relaxed));
        Ok(TextChunk { bytes, encoding: self.stream.encoding, first, is_last, progress, inputs: self.inputs.clone() })
    }
}

impl<F: FnMut(&[u8]) -> Cut> Iterator for Splitter<F> {
    type Item = Result<TextChunk>;

    fn next(&mut self) -> Option<Result<TextChunk>> {
        self.next.take().map(|first| self.split(first))
    }
}
