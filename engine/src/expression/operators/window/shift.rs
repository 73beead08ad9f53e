//! `lag` and `lead` by a few rows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowFunctionExpr, WindowExpr};
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt, stream};
use hakobu_connectors::rows::compacted;

use super::keys::Keys;
use super::plain_call;
use crate::expression::operators::Batches;

const FARTHEST: i64 = 1024;

#[derive(Clone)]
pub struct Shift {
    partition: Keys,
    value: Arc<dyn PhysicalExpr>,
    default: ArrayRef,
    pub distance: usize,
}

impl Shift {
    pub fn of(call: &dyn WindowExpr, name: &str, input: &Schema) -> Option<Self> {
        let function = plain_call(call, name)?;
        let distance = match function.args().get(1).map(|by| by.downcast_ref::<Literal>().map(Literal::value)) {
            None => 1,
            Some(Some(ScalarValue::Int64(Some(by @ 1..=FARTHEST)))) => *by as usize,
            Some(_) => return None,
        };
        let value = function.args().first()?.clone();
        let kind = value.data_type(input).ok().filter(|kind| !kind.is_nested() && !kind.is_null())?;
        let default = function.create_evaluator().ok()?.evaluate_all(&[new_null_array(&kind, 1)], 1).ok()?;
        let partition = Keys::of(call.partition_by(), input)?;
        Some(Self { partition, value, default, distance })
    }

    fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.value.evaluate(batch)?.into_array(batch.num_rows())
    }

    fn or_default(&self, is_outside: BooleanBuffer, values: ArrayRef) -> Result<ArrayRef> {
        Ok(zip(&BooleanArray::new(is_outside, None), &Scalar::new(&self.default), &values)?)
    }

    /// `following` has the next rows, as many as it looks ahead unless they end before.
    pub fn lead(&mut self, batch: &RecordBatch, following: &RecordBatch) -> Result<ArrayRef> {
        let (count, mut starts) = (batch.num_rows(), Vec::from_iter(&self.partition.changes(batch)?));
        if following.num_rows() > 0 {
            starts.extend(&self.partition.clone().changes(following)?);
        }
        let beyond = new_null_array(self.default.data_type(), self.distance);
        let all = concat(&[&self.values(batch)?, &self.values(following)?, &beyond])?;
        let mut end = 0;
        let is_late = BooleanBuffer::collect_bool(count, |row| {
            if end <= row {
                end = (row + 1..starts.len()).find(|later| starts[*later]).unwrap_or(starts.len());
            }
            row + self.distance >= end
        });
        self.or_default(is_late, all.slice(self.distance, count))
    }
}

#[derive(Clone)]
pub struct Lag {
    shift: Shift,
    /// The last values so far, as many as it looks back.
    earlier: ArrayRef,
    /// In the partition so far.
    rows: usize,
}

impl Lag {
    pub fn new(shift: Shift) -> Self {
        Self { earlier: new_null_array(shift.default.data_type(), shift.distance), rows: 0, shift }
    }

    pub fn values(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (count, distance, starts) = (batch.num_rows(), self.shift.distance, self.shift.partition.changes(batch)?);
        let all = concat(&[&self.earlier, &self.shift.values(batch)?])?;
        self.earlier = compacted(&all.slice(count, distance));
        let is_early = BooleanBuffer::collect_bool(count, |row| {
            self.rows = if starts.value(row) { 1 } else { self.rows + 1 };
            self.rows <= distance
        });
        self.shift.or_default(is_early, all.slice(0, count))
    }
}

/// Each batch with the `count` rows that follow it, or as many as do.
pub fn with_following(input: Batches, count: usize) -> BoxStream<'static, Result<(RecordBatch, RecordBatch)>> {
    let next = move |(mut input, mut held): (Fuse<Batches>, VecDeque<RecordBatch>)| async move {
        while (held.is_empty() || held.iter().skip(1).map(RecordBatch::num_rows).sum::<usize>() < count)
            && let Some(batch) = input.try_next().await?
        {
            held.push_back(batch);
        }
        let Some(batch) = held.pop_front() else { return Ok(None) };
        let starts: Vec<_> = held.iter().map(|later| later.slice(0, count.min(later.num_rows()))).collect();
        let following = concat_batches(batch.schema_ref(), &starts)?;
        Ok(Some(((batch, following), (input, held))))
    };
    stream::try_unfold((input.fuse(), VecDeque::new()), next).boxed()
}
