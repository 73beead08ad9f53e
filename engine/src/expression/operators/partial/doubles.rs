//! `sum` and `avg` of doubles, whose rounding depends on the order of adding.
//! A batch only lists each group's values, and the query's one thread adds them in the order of their rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, UInt64Type};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};

use super::groups::Groups;

/// The aggregate of the second stage. Its state is one value to add or else a list of them, and for a mean how many rows they stand for.
/// Lists are slow to move where each row is a group.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct InOrder {
    signature: Signature,
    is_mean: bool,
}

impl InOrder {
    pub fn new(is_mean: bool) -> Self {
        Self { signature: Signature::any(1, Volatility::Immutable), is_mean }
    }
}

fn item() -> FieldRef {
    Field::new_list_field(DataType::Float64, true).into()
}

fn of_single_values(values: Float64Array, counts: Option<Vec<u64>>) -> Vec<ArrayRef> {
    let lists = ListArray::new_null(item(), values.len());
    state(values, lists, counts)
}

fn state(singles: Float64Array, lists: ListArray, counts: Option<Vec<u64>>) -> Vec<ArrayRef> {
    let counts = counts.map(|counts| Arc::new(UInt64Array::from(counts)) as ArrayRef);
    [Arc::new(singles) as ArrayRef, Arc::new(lists)].into_iter().chain(counts).collect()
}

/// Each group's state, from its `values` that are not null.
pub fn listed(values: Float64Array, groups: &Groups, is_mean: bool) -> Result<Vec<ArrayRef>> {
    if groups.has_each_row_alone() {
        let counts = is_mean.then(|| values.iter().map(|value| u64::from(value.is_some())).collect());
        return Ok(of_single_values(values, counts));
    }
    let (numbers, nulls) = (&values.values()[..], values.nulls().filter(|nulls| nulls.null_count() > 0));
    let (mut listed, mut ends) = (Vec::with_capacity(numbers.len()), vec![0]);
    for rows in groups.rows() {
        let rows = rows.iter().map(|row| *row as usize);
        match nulls {
            Some(nulls) => listed.extend(rows.filter(|row| nulls.is_valid(*row)).map(|row| numbers[row])),
            None => listed.extend(rows.map(|row| numbers[row])),
        }
        ends.push(listed.len() as i32);
    }
    let lists = ListArray::try_new(item(), OffsetBuffer::new(ends.into()), Arc::new(Float64Array::from(listed)), None)?;
    let counts = is_mean.then(|| lists.offsets().lengths().map(|length| length as u64).collect());
    Ok(state(Float64Array::new_null(lists.len()), lists, counts))
}

impl AggregateUDFImpl for InOrder {
    fn name(&self) -> &str {
        if self.is_mean { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, kind| Field::new(format!("{}[{part}]", call.name), kind, true).into();
        let values = [field("value", DataType::Float64), field("values", DataType::List(item()))];
        Ok(values.into_iter().chain(self.is_mean.then(|| field("count", DataType::UInt64))).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        only_merges()
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sums { totals: Vec::new(), is_mean: self.is_mean }))
    }
}

fn only_merges<T>() -> Result<T> {
    internal_err!("this sum takes only the states of groups")
}

struct Sums {
    /// Each group's sum and count.
    totals: Vec<(f64, u64)>,
    is_mean: bool,
}

impl GroupsAccumulator for Sums {
    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let (singles, lists) = (states[0].as_primitive::<Float64Type>(), states[1].as_list::<i32>());
        let listed = lists.values().as_primitive::<Float64Type>().values();
        let counts = states.get(2).map(|counts| counts.as_primitive::<UInt64Type>().values());
        self.totals.resize(group_count, (0.0, 0));
        for (row, (group, [start, end])) in groups.iter().zip(lists.offsets().array_windows()).enumerate() {
            let values = match singles.is_valid(row) {
                true => &singles.values()[row..=row],
                false => &listed[*start as usize..*end as usize],
            };
            let (sum, count) = &mut self.totals[*group];
            *sum = values.iter().fold(*sum, |sum, value| sum + value);
            *count += counts.map_or(values.len() as u64, |counts| counts[row]);
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let result =
            |(sum, count): (f64, u64)| (count > 0).then(|| if self.is_mean { sum / count as f64 } else { sum });
        Ok(Arc::new(emit_to.take_needed(&mut self.totals).into_iter().map(result).collect::<Float64Array>()))
    }

    /// For a spill.
    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let totals = emit_to.take_needed(&mut self.totals);
        let sums = totals.iter().map(|(sum, count)| (*count > 0).then_some(*sum)).collect();
        Ok(of_single_values(sums, self.is_mean.then(|| totals.iter().map(|(_, count)| *count).collect())))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<(f64, u64)>()
    }

    fn update_batch(&mut self, _: &[ArrayRef], _: &[usize], _: Option<&BooleanArray>, _: usize) -> Result<()> {
        only_merges()
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        only_merges()
    }
}
