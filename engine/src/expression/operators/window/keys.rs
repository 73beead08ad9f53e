//! Where the keys of sorted rows change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::expression::operators::{Batches, is_plain};

/// Each expression, and its value in the last row so far.
#[derive(Clone)]
pub struct Keys(Vec<(Arc<dyn PhysicalExpr>, Option<ArrayRef>)>);

impl Keys {
    /// `None` for types where DataFusion has rules of its own for which values are equal.
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>, input: &Schema) -> Option<Self> {
        let key = |key: &Arc<dyn PhysicalExpr>| is_plain(&key.data_type(input).ok()?).then(|| (key.clone(), None));
        keys.into_iter().map(key).collect::<Option<_>>().map(Self)
    }

    /// Like [`Keys::changes`]. Without keys, each row stands alone.
    pub fn steps(keys: Option<&mut Self>, batch: &RecordBatch) -> Result<BooleanBuffer> {
        keys.map_or_else(|| Ok(BooleanBuffer::new_set(batch.num_rows())), |keys| keys.changes(batch))
    }

    /// For each row, whether its keys differ from those of the row before. The batch is not empty.
    pub fn changes(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let last_row = batch.num_rows() - 1;
        let (mut first, mut later) = (false, BooleanBuffer::new_unset(last_row));
        for (key, last) in &mut self.0 {
            let values = key.evaluate(batch)?.into_array(batch.num_rows())?;
            if let Some(last) = last.replace(values.slice(last_row, 1)) {
                first |= distinct(&last, &values.slice(0, 1))?.value(0);
            }
            later = &later | distinct(&values.slice(0, last_row), &values.slice(1, last_row))?.values();
        }
        let mut changes = BooleanBufferBuilder::new(batch.num_rows());
        changes.append(first);
        changes.append_buffer(&later);
        Ok(changes.finish())
    }
}

/// The first row of `batch` in which each of `keys` changes.
fn first_change(keys: &mut [Keys], batch: &RecordBatch) -> Result<Option<usize>> {
    let changes = keys.iter_mut().map(|keys| keys.changes(batch)).collect::<Result<Vec<_>>>()?;
    Ok(changes.into_iter().reduce(|one, other| &one & &other).and_then(|changes| changes.set_indices().next()))
}

/// The same rows, in batches that end only where each of `keys` changes. None of `input` is empty.
pub fn in_whole_runs(input: Batches, mut keys: Vec<Keys>) -> Batches {
    let mut open: Vec<RecordBatch> = Vec::new();
    let mut close = move |batch: Option<RecordBatch>| {
        let mut rest = Vec::new();
        if let Some(batch) = batch {
            // Mostly a batch starts a run. Then the one before goes on as it is, and only the last row's keys matter.
            let starts_run = first_change(&mut keys, &batch.slice(0, 1))?.is_some() || open.is_empty();
            let watched = if starts_run { batch.slice(batch.num_rows() - 1, 1) } else { batch.clone() };
            let later_start = first_change(&mut keys, &watched)?;
            let Some(start) = starts_run.then_some(0).or(later_start) else {
                open.push(batch);
                return Ok(None);
            };
            open.extend((start > 0).then(|| batch.slice(0, start)));
            rest.push(batch.slice(start, batch.num_rows() - start));
        }
        let closed = std::mem::replace(&mut open, rest);
        Ok(closed.first().map(|first| concat_batches(first.schema_ref(), &closed)).transpose()?)
    };
    input.map_ok(Some).chain(stream::iter([Ok(None)])).try_filter_map(move |batch| future::ready(close(batch))).boxed()
}
