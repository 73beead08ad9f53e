//! `percentile_cont`. DataFusion's cuts the weight between two values off after six digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_plan::expressions::Literal;

use super::sliding::doubles;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile(Signature);

pub fn function() -> Arc<AggregateUDF> {
    Arc::new(Percentile(Signature::exact(vec![DataType::Float64; 2], Volatility::Immutable)).into())
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "percentile"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(call.name, DataType::new_list(DataType::Float64, true), true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match call.exprs.get(1).and_then(|share| share.downcast_ref()).map(Literal::value) {
            Some(&ScalarValue::Float64(Some(share @ 0.0..=1.0))) => {
                Ok(Box::new(Values { share, is_distinct: call.is_distinct, values: Vec::new() }))
            }
            _ => plan_err!("`percentile_cont` takes a constant from 0 to 1"),
        }
    }
}

#[derive(Debug)]
struct Values {
    share: f64,
    is_distinct: bool,
    values: Vec<f64>,
}

impl Accumulator for Values {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.values.extend(doubles(&columns[0]));
        Ok(())
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for leaving in doubles(&columns[0]) {
            let found = self.values.iter().position(|value| value.to_bits() == leaving.to_bits());
            found.map(|at| self.values.swap_remove(at));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut different;
        let values = if self.is_distinct {
            different = self.values.clone();
            different.sort_by(f64::total_cmp);
            different.dedup();
            &mut different
        } else {
            &mut self.values
        };
        let Some(last) = values.len().checked_sub(1) else { return Ok(ScalarValue::Float64(None)) };
        let place = self.share * last as f64;
        let (_, &mut below, after) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
        let above = after.iter().copied().min_by(f64::total_cmp).filter(|above| place.fract() > 0.0 && *above != below);
        Ok(above.map_or(below, |above| below + (above - below) * place.fract()).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of::<f64>() * self.values.capacity()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(self.values.iter().copied().map(Some))]);
        Ok(vec![ScalarValue::List(list.into())])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }
}
