//! A data page of a column that is in no list or struct, read from its start onwards.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::Buffer;
use arrow::util::bit_chunk_iterator::UnalignedBitChunk;
use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::runs::{Run, Runs};

#[derive(Default)]
pub struct OpenPage {
    pub rows_left: usize,
    /// As far as its header tells, which only the second version does.
    values_left: Option<usize>,
    /// One for each row with a value. `None` if the column has no nulls.
    levels: Option<Runs>,
    pub values: Stored,
}

/// The values that are yet to come.
pub enum Stored {
    Plain(Plain),
    Indices(Runs),
}

impl Default for Stored {
    fn default() -> Self {
        Self::Plain(Plain::new(Bytes::new()))
    }
}

/// Values that lie side by side.
pub struct Plain {
    page: Bytes,
    passed: usize,
}

impl Plain {
    pub fn new(page: Bytes) -> Self {
        Self { page, passed: 0 }
    }

    pub fn rest(&self) -> &[u8] {
        &self.page[self.passed..]
    }

    /// The next `size` bytes. Their capacity is what they count for in memory: their own size if they are
    /// a fair part of the page, and else all that they keep alive.
    pub fn take(&mut self, size: usize) -> Option<Buffer> {
        const MOST_PARTS: usize = 16;
        let start = (size <= self.rest().len()).then_some(self.passed)?;
        self.passed += size;
        Some(match size * MOST_PARTS >= self.page.len() {
            true => self.page.slice(start..self.passed).into(),
            false => Buffer::from(self.page.clone()).slice_with_length(start, size),
        })
    }
}

impl OpenPage {
    pub fn new(page: &Page, is_optional: bool) -> Option<Self> {
        let (mut body, mut values_left) = (page.buffer().clone(), None);
        let level_bytes = match page {
            Page::DataPage { .. } if !is_optional => 0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => body.try_get_u32_le().ok()?,
            Page::DataPageV2 {
                def_levels_byte_len, rep_levels_byte_len: 0, num_values, num_nulls, num_rows, ..
            } if num_rows == num_values => {
                values_left = Some(num_values.checked_sub(*num_nulls)? as usize);
                *def_levels_byte_len
            }
            _ => return None,
        } as usize;
        let levels = Runs::new((level_bytes <= body.len()).then(|| body.split_to(level_bytes))?, 1)?;
        let values = match page.encoding() {
            Encoding::PLAIN => Stored::Plain(Plain::new(body)),
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                // A page of nulls may end before the width.
                let width = body.try_get_u8().unwrap_or(0);
                Stored::Indices(Runs::new(body, width)?)
            }
            _ => return None,
        };
        Some(Self { rows_left: page.num_values() as usize, values_left, levels: is_optional.then_some(levels), values })
    }

    /// Moves past so many `rows`, and tells how many of them have a value. `valid` gets a bit for each.
    pub fn pass_rows(&mut self, rows: usize, mut valid: Option<&mut BooleanBufferBuilder>) -> Option<usize> {
        self.rows_left -= rows;
        let mut count = 0;
        let mut visit = |run: Run| match run {
            Run::Repeated(level, times) => {
                count += level as usize * times;
                valid.iter_mut().for_each(|valid| valid.append_n(times, level == 1));
            }
            Run::Packed(bits, places) => {
                count += UnalignedBitChunk::new(bits, places.start, places.len()).count_ones();
                valid.iter_mut().for_each(|valid| valid.append_packed_range(places.clone(), bits));
            }
        };
        match &mut self.levels {
            Some(levels) => levels.take(rows, visit)?,
            None => visit(Run::Repeated(1, rows)),
        }
        if let Some(left) = &mut self.values_left {
            *left = left.checked_sub(count)?;
        }
        Some(count)
    }
}
