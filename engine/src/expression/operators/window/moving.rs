//! A sum, mean or variance of each row and so many before it.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, PrimitiveArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::{SlidingAggregateWindowExpr, WindowExpr};

use super::has_filter;
use super::keys::Keys;
use crate::expression::rules::Frame;

#[derive(Clone)]
pub struct Moving {
    partition: Keys,
    value: Arc<dyn PhysicalExpr>,
    rows: usize,
    kind: DataType,
    state: State,
}

/// The aggregate, and the values of the rows in its frame.
#[derive(Clone)]
enum State {
    Doubles(Frame, VecDeque<Option<f64>>),
    Decimals(Sum, VecDeque<Option<i128>>),
}

trait Slide<Value> {
    fn enter(&mut self, value: Value);
    fn leave(&mut self, value: Value);
    fn value(&self) -> Option<Value>;
}

impl Slide<f64> for Frame {
    fn enter(&mut self, value: f64) {
        self.enter(value);
    }

    fn leave(&mut self, _: f64) {
        self.leave();
    }

    fn value(&self) -> Option<f64> {
        self.value()
    }
}

/// It cannot wrap, since the rules have widened decimals that could.
#[derive(Clone, Default)]
struct Sum {
    total: i128,
    count: usize,
}

impl Slide<i128> for Sum {
    fn enter(&mut self, value: i128) {
        (self.total, self.count) = (self.total.wrapping_add(value), self.count + 1);
    }

    fn leave(&mut self, value: i128) {
        (self.total, self.count) = (self.total.wrapping_sub(value), self.count - 1);
    }

    fn value(&self) -> Option<i128> {
        (self.count > 0).then_some(self.total)
    }
}

impl Moving {
    pub fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let aggregate = call.as_any().downcast_ref::<SlidingAggregateWindowExpr>()?.get_aggregate_expr();
        let (frame, kind) = (call.get_window_frame(), aggregate.field().data_type().clone());
        let (
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(before))),
            WindowFrameBound::CurrentRow,
        ) = (frame.units, &frame.start_bound, &frame.end_bound)
        else {
            return None;
        };
        let state = match (Frame::of(aggregate.fun()), aggregate.fun().name(), &kind) {
            _ if aggregate.is_distinct() || has_filter(call) => return None,
            (Some(frame), ..) => State::Doubles(frame, VecDeque::new()),
            (_, "sum", DataType::Decimal128(..)) => State::Decimals(Sum::default(), VecDeque::new()),
            _ => return None,
        };
        let (value, rows) = (aggregate.expressions().pop()?, usize::try_from(*before).ok()?.checked_add(1)?);
        Some(Self { partition: Keys::of(call.partition_by(), input)?, value, rows, kind, state })
    }

    pub fn values(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (starts, values) =
            (self.partition.changes(batch)?, self.value.evaluate(batch)?.into_array(batch.num_rows())?);
        Ok(match &mut self.state {
            State::Doubles(frame, held) => Arc::new(slide::<Float64Type>(&values, &starts, self.rows, frame, held)),
            State::Decimals(sum, held) => Arc::new(
                slide::<Decimal128Type>(&values, &starts, self.rows, sum, held).with_data_type(self.kind.clone()),
            ),
        })
    }
}

fn slide<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    starts: &BooleanBuffer,
    rows: usize,
    aggregate: &mut impl Slide<T::Native>,
    held: &mut VecDeque<Option<T::Native>>,
) -> PrimitiveArray<T> {
    let step = |(value, starts): (Option<T::Native>, bool)| {
        while held.len() >= if starts { 1 } else { rows } {
            held.pop_front().flatten().into_iter().for_each(|earliest| aggregate.leave(earliest));
        }
        held.push_back(value);
        value.into_iter().for_each(|value| aggregate.enter(value));
        aggregate.value()
    };
    values.as_primitive::<T>().iter().zip(starts).map(step).collect()
}
