//! Finds the large rows of a row group before they are decoded, so that a batch of them stays small.
//!
//! The default batch length comes from the group's average row size, which says nothing about a few large rows or about
//! a long dictionary entry that is repeated. Only the column chunks that could exceed [`MAX_BATCH_BYTES`] are measured.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};

use super::flat::{OpenPage, Runs, Stored};
use super::unpacked::GroupPages;
use crate::file::parquet::thrift::PageHeader;

/// The estimated bytes that one leaf column may add to a batch of several rows.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// A row is decoded as a whole, and a few bytes of run-length encoding can describe billions of items.
pub const MAX_ITEMS_PER_ROW: usize = 10_000_000;
/// The estimated bytes of a decoded value's levels and offset.
const VALUE_OVERHEAD_BYTES: usize = 8;
/// Sizes within a page are recorded at this granularity.
const SAMPLE_BYTES: usize = 256 << 10;

/// The estimated decoded size of a column chunk's first `row_count` rows.
#[derive(Clone, Copy, Default)]
struct Sample {
    row_count: usize,
    byte_count: usize,
}

/// The cumulative sizes of one leaf column's rows. The samples ascend, and the first is zero.
pub struct RowSizes {
    samples: Vec<Sample>,
}

pub enum Measurement {
    /// A batch of the default length is small enough.
    Small,
    Large(RowSizes),
    /// A row has more than [`MAX_ITEMS_PER_ROW`] items.
    TooManyItems,
}

impl RowSizes {
    /// Measures the leaf column `leaf`, whose batches would have `batch_rows` rows by default.
    pub fn measure(pages: &GroupPages, leaf: usize, batch_rows: usize) -> Result<Measurement> {
        let chunk = pages.group().column(leaf);
        let is_repeated = chunk.column_descr().max_rep_level() > 0;
        if !is_repeated && chunk.column_type() != Physical::BYTE_ARRAY {
            return Ok(Measurement::Small);
        }

        let value_count = chunk.num_values().unsigned_abs() as usize;
        let row_count = pages.group().num_rows().unsigned_abs() as usize;
        if value_count > row_count.saturating_mul(MAX_ITEMS_PER_ROW) && is_repeated {
            return Ok(Measurement::TooManyItems);
        }

        let entry_lengths = read_entry_lengths(pages, leaf)?;
        let fixed_length = chunk.column_descr().type_length().try_into().unwrap_or(0);
        let entry_bytes = entry_lengths.iter().max().map_or(fixed_length, |length| *length as usize);
        let max_batch_values = if is_repeated { value_count } else { batch_rows };
        let max_batch_bytes = max_batch_values
            .saturating_mul(entry_bytes + VALUE_OVERHEAD_BYTES)
            .saturating_add(chunk.uncompressed_size().unsigned_abs() as usize);
        // Measuring a list column decompresses it a second time, which is worthwhile only for a large one.
        if max_batch_bytes <= if is_repeated { 8 * MAX_BATCH_BYTES } else { MAX_BATCH_BYTES } {
            return Ok(Measurement::Small);
        }

        let samples = if is_repeated {
            sample_repetition_levels(pages, leaf, entry_bytes)?
        } else {
            Some(sample_pages(pages, leaf, &entry_lengths)?)
        };
        let Some(samples) = samples else { return Ok(Measurement::TooManyItems) };

        let sizes = Self { samples };
        let starts_large_batch = |sample: &Sample| sizes.count_fitting_rows(sample.row_count) < batch_rows;
        Ok(if sizes.samples.iter().any(starts_large_batch) { Measurement::Large(sizes) } else { Measurement::Small })
    }

    /// Returns how many rows from `first_row` on fit in [`MAX_BATCH_BYTES`]. The result is at least 1.
    pub fn count_fitting_rows(&self, first_row: usize) -> usize {
        let get_rows = |sample: &Sample| sample.row_count;
        let get_bytes = |sample: &Sample| sample.byte_count;
        self.interpolate(first_row, get_rows, get_bytes)
            .and_then(|start| self.interpolate(start.saturating_add(MAX_BATCH_BYTES), get_bytes, get_rows))
            .map_or(usize::MAX, |end_row| end_row.saturating_sub(first_row).max(1))
    }

    /// Converts `value` from one axis of the samples to the other. Returns `None` beyond the last sample.
    fn interpolate(&self, value: usize, from: fn(&Sample) -> usize, to: fn(&Sample) -> usize) -> Option<usize> {
        let index = self.samples.partition_point(|sample| from(sample) <= value);
        let upper = self.samples.get(index)?;
        let lower = &self.samples[index - 1];
        let fraction = (value - from(lower)) as f64 / (from(upper) - from(lower)) as f64;
        Some(to(lower).saturating_add((fraction * (to(upper) - to(lower)) as f64) as usize))
    }
}

/// Returns the uncompressed size of the first page of the leaf column `leaf` that exceeds `max_page_bytes`.
pub fn find_oversized_page(pages: &GroupPages, leaf: usize, max_page_bytes: usize) -> Result<Option<usize>> {
    let chunk = pages.group().column(leaf);
    if chunk.uncompressed_size().unsigned_abs() <= max_page_bytes as u64 {
        return Ok(None);
    }

    let mut remaining = get_byte_range(pages, leaf);
    while !remaining.is_empty() {
        let header = read_page_header(pages, &mut remaining)?;
        if header.uncompressed_bytes > max_page_bytes {
            return Ok(Some(header.uncompressed_bytes));
        }
    }
    Ok(None)
}

fn get_byte_range(pages: &GroupPages, leaf: usize) -> Range<u64> {
    let (start, length) = pages.group().column(leaf).byte_range();
    start..start.saturating_add(length)
}

/// Reads the header of the page at the start of `remaining`, and advances `remaining` past that page.
fn read_page_header(pages: &GroupPages, remaining: &mut Range<u64>) -> Result<PageHeader> {
    let mut input = pages.open_reader(remaining.start)?;
    let header = PageHeader::read(&mut input)?;
    remaining.start += u64::MAX - input.limit() + header.compressed_bytes as u64;
    Ok(header)
}

/// Returns the byte length of each entry, if the chunk has a dictionary of byte arrays. The decoders reuse the page.
fn read_entry_lengths(pages: &GroupPages, leaf: usize) -> Result<Vec<u32>> {
    let mut lengths = Vec::new();
    if pages.group().column(leaf).column_type() != Physical::BYTE_ARRAY {
        return Ok(lengths);
    }

    let mut reader = pages.of_leaf(leaf)?;
    if reader.peek_next_page()?.is_some_and(|page| page.is_dict)
        && let Some(page) = reader.get_next_page()?
    {
        let mut entries = &page.buffer()[..];
        while let Ok(length) = entries.try_get_u32_le()
            && let Some(remaining) = entries.get(length as usize..)
        {
            lengths.push(length);
            entries = remaining;
        }
    }
    Ok(lengths)
}

/// Samples a column that has one value in each row. Only pages of dictionary indices are decompressed.
fn sample_pages(pages: &GroupPages, leaf: usize, entry_lengths: &[u32]) -> Result<Vec<Sample>> {
    let chunk = pages.group().column(leaf);
    let is_optional = chunk.column_descr().max_def_level() > 0;
    let mut remaining = get_byte_range(pages, leaf);
    let mut reader = pages.of_leaf(leaf)?;
    let mut samples = vec![Sample::default()];
    while !remaining.is_empty() {
        let header = read_page_header(pages, &mut remaining)?;

        let mut unsampled_rows = header.value_count;
        if !header.uses_dictionary {
            reader.skip_next_page()?;
        } else if let Some(mut page) = reader.get_next_page()?.and_then(|page| OpenPage::new(&page, is_optional)) {
            // The decoder reports a page that cannot be sampled to its end.
            while page.rows_left > 0
                && let Some(sample) = measure_indices(&mut page, entry_lengths)
            {
                unsampled_rows = unsampled_rows.saturating_sub(sample.row_count);
                append_sample(&mut samples, sample);
            }
        }
        if unsampled_rows > 0 {
            append_sample(&mut samples, Sample { row_count: unsampled_rows, byte_count: header.uncompressed_bytes });
        }
    }
    Ok(samples)
}

/// Consumes rows of a dictionary-encoded `page` until they amount to [`SAMPLE_BYTES`], and returns their size.
fn measure_indices(page: &mut OpenPage, entry_lengths: &[u32]) -> Option<Sample> {
    const ROWS_PER_READ: usize = 16;
    // Sizes are interpolated within a sample, so this bounds the error where large rows follow small ones.
    const MAX_SAMPLE_ROWS: usize = 1024;

    let mut sample = Sample::default();
    let mut indices = Vec::new();
    while page.rows_left > 0 && sample.byte_count < SAMPLE_BYTES && sample.row_count < MAX_SAMPLE_ROWS {
        let row_count = page.rows_left.min(ROWS_PER_READ);
        let value_count = page.pass_rows(row_count, None)?;
        let Stored::Indices(runs) = &mut page.values else { return None };
        indices.clear();
        runs.append(value_count, &mut indices)?;

        for index in &indices {
            sample.byte_count += *entry_lengths.get(*index as usize)? as usize;
        }
        sample.row_count += row_count;
    }
    Some(sample)
}

/// Appends the cumulative sample for the further rows and bytes in `increment`.
fn append_sample(samples: &mut Vec<Sample>, increment: Sample) {
    let last = samples.last().copied().unwrap_or_default();
    samples.push(Sample {
        row_count: last.row_count + increment.row_count,
        byte_count: last.byte_count.saturating_add(increment.byte_count),
    });
}

/// Samples a column inside a list. Returns `None` if a row has more than [`MAX_ITEMS_PER_ROW`] items.
fn sample_repetition_levels(pages: &GroupPages, leaf: usize, entry_bytes: usize) -> Result<Option<Vec<Sample>>> {
    const LEVELS_PER_READ: usize = 4096;

    let max_level = pages.group().column(leaf).column_descr().max_rep_level();
    let mut total = Sample::default();
    let mut samples = vec![total];
    let mut sampled_bytes = 0;
    let mut items_in_row = 0;
    let mut levels = Vec::new();
    for page in pages.of_leaf(leaf)? {
        let page = page?;
        let Some(encoded_levels) = get_repetition_levels(&page) else { continue };
        let invalid_levels = || ParquetError::General("a page has invalid repetition levels".to_owned());
        let mut runs = Runs::new(encoded_levels, max_level.ilog2() as u8 + 1).ok_or_else(invalid_levels)?;

        let level_count = page.num_values() as usize;
        let stored_bytes = match page.encoding() {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => entry_bytes,
            _ => page.buffer().len() / level_count.max(1),
        };
        for start in (0..level_count).step_by(LEVELS_PER_READ) {
            levels.clear();
            runs.append(LEVELS_PER_READ.min(level_count - start), &mut levels).ok_or_else(invalid_levels)?;
            for level in &levels {
                // Level 0 starts a row.
                if *level == 0 {
                    if total.byte_count - sampled_bytes >= SAMPLE_BYTES {
                        sampled_bytes = total.byte_count;
                        samples.push(total);
                    }
                    total.row_count += 1;
                    items_in_row = 0;
                }
                items_in_row += 1;
                total.byte_count = total.byte_count.saturating_add(stored_bytes + VALUE_OVERHEAD_BYTES);
            }
            if items_in_row > MAX_ITEMS_PER_ROW {
                return Ok(None);
            }
        }
    }
    samples.push(total);
    Ok(Some(samples))
}

/// Returns `None` for a dictionary page, and for the obsolete bit-packed encoding, whose size is proportional to its items.
fn get_repetition_levels(page: &Page) -> Option<Bytes> {
    let mut body = page.buffer().clone();
    let length = match page {
        Page::DataPage { rep_level_encoding: Encoding::RLE, .. } => body.try_get_u32_le().ok()?,
        Page::DataPageV2 { rep_levels_byte_len, .. } => *rep_levels_byte_len,
        _ => return None,
    };
    body.truncate(length as usize);
    Some(body)
}
