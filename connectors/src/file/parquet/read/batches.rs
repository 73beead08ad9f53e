//! Some rows and columns of a row group. The flat columns are decoded here, and the others by the library.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::flat::FlatColumn;
use super::row_sizes::RowSizes;
use super::unpacked::GroupPages;
use crate::Rows;

pub struct Batches {
    pages: GroupPages,
    /// Those that are yet to come.
    rows: Range<usize>,
    /// The current batch length, which is lower than `max_batch_rows` among large rows.
    batch_rows: usize,
    max_batch_rows: usize,
    large_columns: Arc<[RowSizes]>,
    flat: Vec<(usize, FlatColumn)>,
    /// In the file's order.
    others: Vec<usize>,
    library: Option<ParquetRecordBatchReader>,
}

impl Batches {
    /// `columns` ascend. Those that are also in `coded` may come as dictionaries.
    pub fn new(pages: GroupPages, columns: &[usize], coded: &[usize], rows: Range<usize>, batch_rows: usize) -> Self {
        let (descriptor, fields) = (pages.metadata.parquet_schema(), pages.metadata.schema().fields());
        let open = |(leaf, chunk): (usize, &ColumnChunkMetaData)| {
            let column = Some(descriptor.get_column_root_idx(leaf)).filter(|own| columns.binary_search(own).is_ok())?;
            let data_type = fields[column].data_type();
            // A writer may give up its dictionary part of the way, and then the rows would take more than this.
            let stays_coded = coded.contains(&column)
                && *data_type == DataType::Utf8View
                && chunk.uncompressed_size() / 3 < chunk.num_values();
            let mut flat = FlatColumn::new(chunk, data_type, stays_coded, || pages.of_leaf(leaf).ok())?;
            flat.skip(rows.start).map(|()| (column, flat))
        };
        let flat: Vec<_> = pages.group().columns().iter().enumerate().filter_map(open).collect();
        let is_other = |column: &usize| flat.binary_search_by_key(column, |(own, _)| *own).is_err();
        let others = columns.iter().copied().filter(is_other).collect();
        Self {
            pages,
            rows,
            batch_rows,
            max_batch_rows: batch_rows,
            large_columns: Arc::default(),
            flat,
            others,
            library: None,
        }
    }

    /// Shortens the batches that would be too large in one of `large_columns`.
    pub fn with_large_columns(self, large_columns: Arc<[RowSizes]>) -> Self {
        Self { large_columns, ..self }
    }

    /// Adapts `batch_rows` to the size of the next rows. It changes rarely, because the library's reader must restart.
    fn adjust_batch_rows(&mut self) {
        const MIN_GROWTH_FACTOR: usize = 16;

        let fitting_rows = self.large_columns.iter().map(|sizes| sizes.count_fitting_rows(self.rows.start)).min();
        let Some(fitting_rows) = fitting_rows else { return };
        if (self.batch_rows..self.batch_rows * MIN_GROWTH_FACTOR).contains(&fitting_rows) {
            return;
        }

        let batch_rows = (fitting_rows / 2).clamp(1, self.max_batch_rows);
        if batch_rows != self.batch_rows {
            self.batch_rows = batch_rows;
            self.library = None;
        }
    }

    fn read(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        let mut all = vec![Rows::unread(count); self.pages.metadata.schema().fields().len()];
        self.flat.retain_mut(|(column, flat)| match flat.read(count) {
            Some(values) => {
                all[*column] = values;
                true
            }
            None => {
                self.others.insert(self.others.partition_point(|other| other < column), *column);
                self.library = None;
                false
            }
        });
        if !self.others.is_empty() {
            let mut library = self.library.take().map_or_else(|| self.open_library(), Ok)?;
            let batch = library.next().transpose()?.filter(|batch| batch.num_rows() == count);
            let batch = batch.ok_or_else(|| ParquetError::EOF("it has fewer rows than its footer says".to_owned()))?;
            self.others.iter().zip(batch.columns()).for_each(|(column, values)| all[*column] = values.clone());
            self.library = Some(library);
        }
        Ok(all)
    }

    fn open_library(&self) -> Result<ParquetRecordBatchReader> {
        let (descriptor, fields) = (self.pages.metadata.parquet_schema(), self.pages.metadata.schema().fields());
        let mask = ProjectionMask::roots(descriptor, self.others.iter().copied());
        let levels = parquet_to_arrow_field_levels(descriptor, mask, Some(fields))?;
        let selection = vec![RowSelector::skip(self.rows.start), RowSelector::select(self.rows.len())].into();
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &self.pages, self.batch_rows, Some(selection))
    }
}

impl Iterator for Batches {
    /// How many rows, and all of the file's columns. Those that were not asked for are [unread](Rows::unread).
    type Item = Result<(usize, Vec<ArrayRef>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.adjust_batch_rows();
        let count = Some(self.rows.len().min(self.batch_rows)).filter(|count| *count > 0)?;
        let columns = self.read(count);
        self.rows.start += count;
        Some(columns.map(|columns| (count, columns)))
    }
}
