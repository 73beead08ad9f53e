//! Decoding a file's row groups: only the columns and rows that are wanted, each group in slices of its own.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hakobu_sql::Result;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::batches::Batches;
use super::bounds::{can_bound, excludes, within};
use super::damaged;
use super::row_sizes::{MAX_ITEMS_PER_ROW, Measurement, RowSizes, find_oversized_page};
use super::stored::StoredGroup;
use super::unpacked::GroupPages;
use crate::file::storage::{Blob, InputFile};
use crate::source::{Bound, chunk, usual_field};
use crate::{Chunk, Chunks, Context, Decoded, Place, Rows, Wanted};

const BATCH_ROWS: usize = 32_768;
const BATCHES_A_SLICE: usize = 16;
/// Coded columns are keys to group by, and a longer batch has fewer different ones for its rows.
const LONGER_IF_CODED: usize = 4;
/// With more, a batch needs more bytes for the cost of each column not to show.
const MANY_COLUMNS: usize = 64;
/// Few enough to lie in one page, which is then not unpacked again.
const PROBED_ROWS: usize = 4096;
/// A page is decompressed as a whole, and each thread may hold one. This is the limit at the default `--memory` or less.
const DEFAULT_MAX_PAGE_BYTES: usize = 256 << 20;
/// A larger `--memory` raises the limit to its value divided by this.
const PAGES_IN_MEMORY: usize = 4;

fn passed_over(rows: usize, progress: u64) -> Decoded {
    Decoded { out_of_bounds: rows as u64, progress, ..Decoded::new(Rows::none()) }
}

pub struct Reader {
    file: InputFile,
    blob: Blob,
    metadata: ArrowReaderMetadata,
    columns: Vec<usize>,
    coded: Vec<usize>,
    bounds: Vec<Bound>,
    /// The columns that have bounds.
    bounded: Vec<usize>,
    chunk_bytes: usize,
    max_page_bytes: usize,
}

impl Reader {
    pub fn new(file: &InputFile, blob: Blob, metadata: ArrowReaderMetadata, wanted: Wanted, context: &Context) -> Self {
        let fields = metadata.schema().fields();
        let columns: Vec<usize> = (0..fields.len()).filter(|column| wanted.decodes(*column)).collect();
        let Wanted { coded, mut bounds, .. } = wanted;
        bounds.retain(|bound| can_bound(&usual_field(&fields[bound.column])));
        let bounded: Vec<usize> =
            columns.iter().copied().filter(|column| bounds.iter().any(|bound| bound.column == *column)).collect();
        let chunk_bytes = context.chunk_bytes;
        let max_page_bytes = DEFAULT_MAX_PAGE_BYTES.max(context.memory / PAGES_IN_MEMORY);
        Self { file: file.clone(), blob, metadata, columns, coded, bounds, bounded, chunk_bytes, max_page_bytes }
    }

    pub fn groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    pub fn rows_in(&self, index: usize) -> usize {
        self.metadata.metadata().row_group(index).num_rows().clamp(0, u32::MAX.into()) as usize
    }

    /// Those of the group `index`, whose first row is at `start`.
    pub fn chunks(self: &Arc<Self>, index: usize, start: Place) -> Chunks {
        let (group, rows) = (self.metadata.metadata().row_group(index), self.rows_in(index));
        let progress = group.compressed_size().unsigned_abs();
        if self.bounds.iter().any(|bound| excludes(&self.metadata, group, bound) == Some(true)) {
            return Box::new(std::iter::once(Ok(chunk(move || Ok(passed_over(rows, progress))))));
        }
        let scale = if self.coded.is_empty() { 1 } else { LONGER_IF_CODED };
        let batch_bytes = scale * self.chunk_bytes * if self.columns.len() > MANY_COLUMNS { 4 } else { 2 };
        let fitting = batch_bytes.saturating_mul(rows) / self.decoded_bytes(group).max(1);
        // A short last batch would make poor pages, and the library would reserve a whole one for it.
        let evenly = |most: usize| rows.div_ceil(rows.div_ceil(most).max(1)).max(1);
        let batch_rows = evenly(fitting.clamp(1, scale * BATCH_ROWS));
        let slice_rows = evenly(batch_rows * BATCHES_A_SLICE / scale);
        let group = Arc::new(Group {
            reader: self.clone(),
            index,
            start,
            batch_rows,
            bytes_a_row: progress as f64 / rows as f64,
            pages: OnceLock::new(),
            large_columns: OnceLock::new(),
        });
        Box::new((0..rows).step_by(slice_rows).map(move |offset| {
            let rows = offset..rows.min(offset + slice_rows);
            Ok(Box::new(Slice { group: group.clone(), rows, is_probed: false, batches: None }) as Chunk)
        }))
    }

    fn wanted_chunks<'a>(&self, group: &'a RowGroupMetaData) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
        let is_wanted =
            |leaf| self.columns.binary_search(&self.metadata.parquet_schema().get_column_root_idx(leaf)).is_ok();
        group.columns().iter().enumerate().filter(move |(leaf, _)| is_wanted(*leaf)).map(|(_, column)| column)
    }

    fn decoded_bytes(&self, group: &RowGroupMetaData) -> usize {
        let bytes = self.wanted_chunks(group).map(|column| {
            column
                .uncompressed_size()
                .max(column.unencoded_byte_array_data_bytes().unwrap_or(0))
                .max(column.num_values().saturating_mul(8))
        });
        bytes.fold(0i64, i64::saturating_add).unsigned_abs() as usize
    }
}

struct Group {
    reader: Arc<Reader>,
    index: usize,
    start: Place,
    batch_rows: usize,
    bytes_a_row: f64,
    /// The first slice to start makes them for all.
    pages: OnceLock<Result<GroupPages>>,
    /// The sizes of the leaf columns whose rows are too large for batches of `batch_rows`.
    large_columns: OnceLock<Result<Arc<[RowSizes]>>>,
}

impl Group {
    fn pages(&self) -> Result<GroupPages> {
        let Reader { blob, metadata, .. } = &*self.reader;
        let stored = || StoredGroup::new(blob, self.reader.wanted_chunks(metadata.metadata().row_group(self.index)));
        self.pages.get_or_init(|| Ok(GroupPages::new(stored()?, metadata.clone(), self.index))).clone()
    }

    fn get_large_columns(&self) -> Result<Arc<[RowSizes]>> {
        self.large_columns.get_or_init(|| self.measure_columns()).clone()
    }

    fn measure_columns(&self) -> Result<Arc<[RowSizes]>> {
        let Reader { file, metadata, columns, max_page_bytes, .. } = &*self.reader;
        let pages = self.pages()?;
        let schema = metadata.parquet_schema();
        let mut large_columns = Vec::new();
        for leaf in 0..schema.num_columns() {
            if columns.binary_search(&schema.get_column_root_idx(leaf)).is_err() {
                continue;
            }

            let oversized_page = find_oversized_page(&pages, leaf, *max_page_bytes);
            if let Some(page_bytes) = oversized_page.map_err(|error| damaged(file, error))? {
                let page_mib = page_bytes.div_ceil(1 << 20);
                return Err(file.unreadable(format!(
                    "a page of `{}` in row group {} has {page_mib} MiB, more than the limit of {} MiB. \
                    Pass `--memory {}MiB`, or write the file with smaller pages",
                    schema.get_column_root(leaf).name(),
                    self.index + 1,
                    max_page_bytes >> 20,
                    page_mib * PAGES_IN_MEMORY
                )));
            }

            match RowSizes::measure(&pages, leaf, self.batch_rows).map_err(|error| damaged(file, error))? {
                Measurement::Small => {}
                Measurement::Large(sizes) => large_columns.push(sizes),
                Measurement::TooManyItems => {
                    return Err(file.unreadable(format!(
                        "a row in row group {} has more than the limit of {MAX_ITEMS_PER_ROW} list items in `{}`. \
                        Split that row, or leave the column out with a leading `columns` step",
                        self.index + 1,
                        schema.get_column_root(leaf).name()
                    )));
                }
            }
        }
        Ok(large_columns.into())
    }

    /// Returns true if some batches may be shorter than `batch_rows`.
    fn has_large_rows(&self) -> bool {
        matches!(self.large_columns.get(), Some(Ok(columns)) if !columns.is_empty())
    }

    /// How many of `rows`, from the first on, are outside the bounds. The other columns' pages need not be unpacked for those.
    fn leading_outside(&self, rows: &Range<usize>) -> Result<usize> {
        let Reader { file, metadata, columns, bounds, bounded, .. } = &*self.reader;
        if !(1..columns.len()).contains(&bounded.len()) {
            return Ok(0);
        }
        let mut outside = 0;
        for batch in Batches::new(self.pages()?, bounded, &[], rows.clone(), PROBED_ROWS) {
            let (count, all) = batch.map_err(|error| damaged(file, error))?;
            let read = bounds.iter().filter(|bound| bounded.contains(&bound.column));
            let inside = read.map(|bound| within(&all[bound.column], metadata.schema().field(bound.column), bound));
            if inside.reduce(|one, other| &one & &other).is_none_or(|inside| inside.has_true()) {
                break;
            }
            outside += count;
        }
        Ok(outside)
    }

    fn progress(&self, rows: usize) -> u64 {
        (self.bytes_a_row * rows as f64) as u64
    }
}

struct Slice {
    group: Arc<Group>,
    /// Those of the group that are yet to come.
    rows: Range<usize>,
    is_probed: bool,
    batches: Option<Batches>,
}

impl Slice {
    fn decode(&mut self) -> Result<Decoded> {
        if !std::mem::replace(&mut self.is_probed, true)
            && let outside @ 1.. = self.group.leading_outside(&self.rows)?
        {
            self.rows.start += outside;
            return Ok(passed_over(outside, self.group.progress(outside)));
        }
        let Reader { file, columns, coded, .. } = &*self.group.reader;
        let mut batches = match self.batches.take() {
            Some(batches) => batches,
            None => {
                let large_columns = self.group.get_large_columns()?;
                Batches::new(self.group.pages()?, columns, coded, self.rows.clone(), self.group.batch_rows)
                    .with_large_columns(large_columns)
            }
        };
        let (count, all) = batches.next().transpose().map_err(|error| damaged(file, error))?.unwrap_or_default();
        let rows = Rows::numbered(all, count, self.group.start.plus(self.rows.start as u64));
        self.rows.start += count;
        self.batches = (!self.rows.is_empty()).then_some(batches);
        Ok(Decoded { progress: self.group.progress(count), ..Decoded::new(rows) })
    }
}

impl Iterator for Slice {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Result<Decoded>> {
        let decoded = (!self.rows.is_empty()).then(|| crate::parallel::guarded(|| self.decode()))?;
        Some(decoded.map_err(|error| error.at_if_missing(&self.group.reader.file.name)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let batches = self.rows.len().div_ceil(self.group.batch_rows);
        (batches, (batches == 0 || !self.group.has_large_rows()).then_some(batches))
    }
}
