//! Telling that rows lie outside a filter's bounds: by a row group's statistics, or by the bounded columns alone.

use arrow::array::{Array, ArrayRef, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::Field;
use hakobu_sql::kernel::true_rows;
use hakobu_sql::types;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as Physical};
use parquet::file::metadata::RowGroupMetaData;

use crate::source::{Bound, conform, usual_field};

/// Whether stored values compare as they do in a filter. NaN is in no range, and JSON is made compact first.
pub fn can_bound(field: &Field) -> bool {
    !field.data_type().is_floating() && !field.data_type().is_nested() && !types::is_json(field)
}

/// Whether the group's statistics put all of its values outside `bound`.
pub fn excludes(metadata: &ArrowReaderMetadata, group: &RowGroupMetaData, bound: &Bound) -> Option<bool> {
    let (schema, descriptor) = (metadata.schema(), metadata.parquet_schema());
    let field = schema.field(bound.column);
    let converter = StatisticsConverter::try_new(field.name(), schema, descriptor).ok()?;
    let leaf = converter.parquet_column_index().filter(|leaf| descriptor.get_column_root_idx(*leaf) == bound.column)?;
    // Old writers ordered bytes as signed numbers.
    let is_old = group.column(leaf).statistics()?.is_min_max_deprecated()
        && !matches!(descriptor.column(leaf).physical_type(), Physical::INT32 | Physical::INT64);
    if is_old || field.data_type().is_unsigned_integer() || descriptor.column(leaf).sort_order() == SortOrder::UNDEFINED
    {
        return None;
    }
    let is_below = || cmp::lt(&converter.row_group_maxes([group]).ok()?, &Scalar::new(bound.least.clone()?)).ok();
    let is_above = || cmp::gt(&converter.row_group_mins([group]).ok()?, &Scalar::new(bound.most.clone()?)).ok();
    Some([is_below(), is_above()].iter().flatten().any(|outside| outside.is_valid(0) && outside.value(0)))
}

/// The rows of a stored `column` that may be within `bound`. That is all, if the two cannot be compared.
pub fn within(column: &ArrayRef, field: &Field, bound: &Bound) -> BooleanBuffer {
    let column = conform(column, &usual_field(field)).unwrap_or_else(|_| column.clone());
    let is_enough = || cmp::gt_eq(&column, &Scalar::new(bound.least.clone()?)).ok();
    let is_not_too_much = || cmp::lt_eq(&column, &Scalar::new(bound.most.clone()?)).ok();
    let all = BooleanBuffer::new_set(column.len());
    [is_enough(), is_not_too_much()].iter().flatten().fold(all, |all, side| &all & &true_rows(side))
}
