//! An aggregate of a whole partition, and a running sum or count.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch, UInt64Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};

use super::has_filter;
use super::keys::Keys;
use crate::expression::operators::{evaluate, is_plain};

/// Adds to each value those before it in its partition. It is given where partitions start, and the last sum so far.
type AddUp = fn(&ArrayRef, &BooleanBuffer, Option<&ArrayRef>, &DataType) -> ArrayRef;

#[derive(Clone)]
pub struct Total {
    aggregate: AggregateFunctionExpr,
    partition: Keys,
    /// Rows that are equal in these have one total, and must be in one batch. `None` if each row has its own.
    pub peers: Option<Keys>,
    running: Option<AddUp>,
    last: Option<ArrayRef>,
}

impl Total {
    pub fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let plain = call.as_any().downcast_ref::<PlainAggregateWindowExpr>().filter(|_| !has_filter(call))?;
        let (aggregate, frame) = (plain.get_aggregate_expr().clone(), call.get_window_frame());
        let (name, kind) = (aggregate.fun().name(), aggregate.field().data_type().clone());
        let is_known = matches!(name, "count" | "sum" | "avg") || matches!(name, "min" | "max") && is_plain(&kind);
        if !is_known
            || aggregate.is_distinct()
            || !aggregate.groups_accumulator_supported()
            || !frame.start_bound.is_unbounded()
        {
            return None;
        }
        let partition = Keys::of(call.partition_by(), input)?;
        let by_rows = frame.units == WindowFrameUnits::Rows;
        let (peers, running) = match &frame.end_bound {
            end if end.is_unbounded() => (Some(partition.clone()), None),
            WindowFrameBound::CurrentRow if !by_rows && call.order_by().is_empty() => (Some(partition.clone()), None),
            WindowFrameBound::CurrentRow if matches!(name, "count" | "sum") => {
                let keys = call.partition_by().iter().chain(call.order_by().iter().map(|key| &key.expr));
                let running: AddUp = match kind {
                    DataType::Int64 => add_up::<Int64Type>,
                    DataType::Float64 => add_up::<Float64Type>,
                    DataType::Decimal128(..) => add_up::<Decimal128Type>,
                    _ => return None,
                };
                (if by_rows { None } else { Some(Keys::of(keys, input)?) }, Some(running))
            }
            _ => return None,
        };
        Some(Self { aggregate, partition, peers, running, last: None })
    }

    pub fn values(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (steps, rows) = (Keys::steps(self.peers.as_mut(), batch)?, batch.num_rows());
        let (arguments, count) =
            (evaluate(&self.aggregate.expressions(), batch)?, 1 + steps.slice(1, rows - 1).count_set_bits());
        if let (Some(add_up), "sum", [values]) = (self.running, self.aggregate.fun().name(), &arguments[..])
            && count == rows
        {
            let starts = self.partition.changes(batch)?;
            return Ok(self.go_on(add_up, values, &starts));
        }
        let (is_first, mut run) = (|row: usize| row == 0 || steps.value(row), 0);
        let runs = (0..rows).map(|row| {
            run += usize::from(is_first(row));
            run - 1
        });
        let (runs, mut accumulator): (Vec<usize>, _) = (runs.collect(), self.aggregate.create_groups_accumulator()?);
        accumulator.update_batch(&arguments, &runs, None, count)?;
        let mut totals = accumulator.evaluate(EmitTo::All)?;
        if let Some(add_up) = self.running {
            let starts = self.partition.changes(batch)?;
            let starts = (0..rows).filter(|row| is_first(*row)).map(|row| starts.value(row)).collect();
            totals = self.go_on(add_up, &totals, &starts);
        }
        Ok(take(&totals, &UInt64Array::from_iter_values(runs.into_iter().map(|run| run as u64)), None)?)
    }

    fn go_on(&mut self, add_up: AddUp, values: &ArrayRef, starts: &BooleanBuffer) -> ArrayRef {
        let totals = add_up(values, starts, self.last.as_ref(), self.aggregate.field().data_type());
        self.last = Some(totals.slice(totals.len() - 1, 1));
        totals
    }
}

fn add_up<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    starts: &BooleanBuffer,
    last: Option<&ArrayRef>,
    kind: &DataType,
) -> ArrayRef {
    let (values, last) = (values.as_primitive::<T>(), last.and_then(|last| last.as_primitive::<T>().iter().next()?));
    let (mut sum, mut has_any) = (last.unwrap_or(T::Native::ZERO), last.is_some());
    let sums = values.values().iter().enumerate().map(|(row, value)| {
        let before = if starts.value(row) { T::Native::ZERO } else { sum };
        sum = if values.is_valid(row) { before.add_wrapping(*value) } else { before };
        sum
    });
    let nulls = values.nulls().map(|nulls| {
        BooleanBuffer::collect_bool(values.len(), |row| {
            has_any = has_any & !starts.value(row) | nulls.is_valid(row);
            has_any
        })
    });
    Arc::new(PrimitiveArray::<T>::new(sums.collect(), nulls.map(Into::into)).with_data_type(kind.clone()))
}
