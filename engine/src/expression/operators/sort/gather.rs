//! One column's values from many batches, in a new order. They lie far apart, so each is fetched ahead.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, downcast_primitive_array};
use arrow::compute::interleave;
use datafusion::common::Result;
use hakobu_sql::cpu::fetched;

/// Each of `rows` is the number of a batch and of a row in it. Text is copied, so that what follows reads it in order.
pub fn gather<'a>(batches: impl Iterator<Item = &'a ArrayRef>, rows: &[(usize, usize)]) -> Result<ArrayRef> {
    let columns: Vec<&dyn Array> = batches.map(AsRef::as_ref).collect();
    let texts: Option<Vec<_>> = columns.iter().map(|column| column.as_string_view_opt()).collect();
    if let Some(texts) = texts.and_then(|texts| hakobu_sql::text::gather(&texts, rows)) {
        return Ok(Arc::new(texts));
    }
    let dense = columns.first().copied().filter(|_| columns.iter().all(|column| column.null_count() == 0));
    let numbers = dense.and_then(|first| downcast_primitive_array!(first => numbers(first, &columns, rows), _ => None));
    Ok(numbers.map_or_else(|| interleave(&columns, rows), Ok)?)
}

fn numbers<T: ArrowPrimitiveType>(
    first: &PrimitiveArray<T>,
    columns: &[&dyn Array],
    rows: &[(usize, usize)],
) -> Option<ArrayRef> {
    let values = columns.iter().map(|column| Some(&column.as_primitive_opt::<T>()?.values()[..]));
    let values = values.collect::<Option<Vec<_>>>()?;
    let numbers = PrimitiveArray::<T>::new(fetched(rows, |(batch, row)| &values[*batch][*row]).into(), None);
    Some(Arc::new(numbers.with_data_type(first.data_type().clone())))
}
