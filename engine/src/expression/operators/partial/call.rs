//! One aggregate's state for each group of a batch, as DataFusion's second stage takes it.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use hakobu_sql::kernel::true_rows;

use super::doubles::{self, InOrder};
use super::groups::Groups;
use crate::expression::operators::{is_plain, quickened, whole_numbers};
use crate::expression::rules::SUMMED_LONG;

/// In the total order, by which DataFusion finds extremes.
const LAST_DOUBLE: f64 = f64::from_bits(u64::MAX >> 1);

pub struct Call {
    /// The one that merges its states.
    pub aggregate: Arc<AggregateFunctionExpr>,
    pub argument: Arc<dyn PhysicalExpr>,
    /// The type that the aggregate takes.
    kind: DataType,
    /// Whether its states are [lists of doubles](doubles::listed).
    pub is_listed: bool,
}

impl Call {
    /// `None` if its result would depend on where the batches end.
    pub fn of(aggregate: &Arc<AggregateFunctionExpr>, input: &SchemaRef) -> Option<Self> {
        let is_suited = !aggregate.is_distinct() && aggregate.groups_accumulator_supported();
        let [argument] = &is_suited.then(|| aggregate.expressions())?[..] else { return None };
        let (name, kind) = (aggregate.fun().name(), argument.data_type(input).ok()?);
        // Of whole doubles, only a sum past 2^53 is rounded.
        let is_whole = |cast: &CastExpr| cast.expr().data_type(input).is_ok_and(|kind| kind.is_integer());
        let is_listed = match name {
            "count" => false,
            "min" | "max" if kind.is_floating() => false,
            "min" | "max" | "sum" | "avg" | "bool_and" | "bool_or"
                if is_plain(&kind) || argument.downcast_ref().is_some_and(is_whole) =>
            {
                false
            }
            "sum" | "avg" if kind == DataType::Float64 => true,
            _ => return None,
        };
        let in_order = || {
            let call = AggregateExprBuilder::new(Arc::new(InOrder::new(name == "avg").into()), vec![argument.clone()]);
            call.schema(input.clone()).alias(aggregate.name()).build().ok().map(Arc::new)
        };
        let aggregate = if is_listed { in_order()? } else { aggregate.clone() };
        let argument = widened_long(argument, input).filter(|_| name == "sum").unwrap_or(argument);
        Some(Self { aggregate, argument: quickened(argument, input), kind, is_listed })
    }

    pub fn states(&self, batch: &RecordBatch, filter: Option<&BooleanArray>, groups: &Groups) -> Result<Vec<ArrayRef>> {
        let is_constant = self.argument.downcast_ref::<Literal>().is_some_and(|constant| !constant.value().is_null());
        if is_constant && filter.is_none() && self.aggregate.fun().name() == "count" {
            return Ok(vec![sizes(groups)]);
        }
        // The filter may be what keeps an argument from failing.
        let values = filter
            .map_or_else(|| self.argument.evaluate(batch), |kept| self.argument.evaluate_selection(batch, kept))?
            .into_array(batch.num_rows())?;
        if self.is_listed {
            let nulls = NullBuffer::union(values.nulls(), filter.map(true_rows).map(NullBuffer::new).as_ref());
            let values = Float64Array::new(values.as_primitive::<Float64Type>().values().clone(), nulls);
            return doubles::listed(values, groups, self.aggregate.fun().name() == "avg");
        }
        if filter.is_none()
            && values.logical_null_count() == 0
            && let Some(state) = self.of_all(&values, groups)
        {
            return Ok(vec![state]);
        }
        let (mut accumulator, values) = (self.aggregate.create_groups_accumulator()?, cast(&values, &self.kind)?);
        let slots: Vec<usize> = groups.slots.iter().map(|slot| *slot as usize).collect();
        accumulator.update_batch(&[values], &slots, filter, groups.slot_count)?;
        Ok(take_arrays(&accumulator.state(EmitTo::All)?, &UInt32Array::from_iter_values(groups.order()), None)?)
    }

    /// The usual states where every row counts. DataFusion would also note for each row that its group has a value.
    fn of_all(&self, values: &ArrayRef, groups: &Groups) -> Option<ArrayRef> {
        let doubles = || values.as_primitive::<Float64Type>().values();
        let of_doubles = |best: Vec<f64>| Some(Arc::new(Float64Array::from(best)) as ArrayRef);
        let of_whole = |best: Vec<i64>| cast(&Int64Array::from(best), &self.kind).ok();
        let sums = match (self.aggregate.fun().name(), values.data_type()) {
            ("count", _) => return Some(sizes(groups)),
            ("min", DataType::Float64) => {
                return of_doubles(groups.best(doubles(), LAST_DOUBLE, |one, other| one.total_cmp(other).is_lt()));
            }
            ("max", DataType::Float64) => {
                return of_doubles(groups.best(doubles(), -LAST_DOUBLE, |one, other| one.total_cmp(other).is_gt()));
            }
            ("min", _) => return of_whole(groups.best(&whole_numbers(values)?, i64::MAX, i64::lt)),
            ("max", _) => return of_whole(groups.best(&whole_numbers(values)?, i64::MIN, i64::gt)),
            ("sum", DataType::Int64) => {
                groups.fold(values.as_primitive::<Int64Type>().values(), 0, |sum, long| *sum += i128::from(long))
            }
            ("sum", DataType::Decimal128(..)) => {
                let add = |sum: &mut i128, decimal| *sum = sum.wrapping_add(decimal);
                groups.fold(values.as_primitive::<Decimal128Type>().values(), 0, add)
            }
            _ => return None,
        };
        let kind =
            Some(self.aggregate.field().data_type().clone()).filter(|kind| matches!(kind, DataType::Decimal128(..)))?;
        Some(Arc::new(Decimal128Array::from(sums).with_data_type(kind)))
    }
}

/// The long that `argument` only makes wider.
fn widened_long<'a>(argument: &'a Arc<dyn PhysicalExpr>, input: &Schema) -> Option<&'a Arc<dyn PhysicalExpr>> {
    let call = argument.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "convert_to")?;
    let is_widened = *call.return_type() == SUMMED_LONG.data_type();
    call.args().first().filter(|long| is_widened && long.data_type(input).is_ok_and(|kind| kind == DataType::Int64))
}

fn sizes(groups: &Groups) -> ArrayRef {
    Arc::new(Int64Array::from(groups.fold(&groups.slots, 0, |size, _| *size += 1)))
}
