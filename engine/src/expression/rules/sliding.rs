//! Sums, means and variances of doubles over a moving frame. DataFusion subtracts each value that leaves, so a large one
//! or a NaN spoils all later results.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Measure {
    Sum,
    Mean,
    Variance { of_sample: bool, is_root: bool },
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding {
    name: String,
    measure: Measure,
    signature: Signature,
}

/// What stands for DataFusion's aggregate of this name and argument, if that needs it.
pub fn function(name: &str, argument: &DataType) -> Option<Arc<AggregateUDF>> {
    let measure = match name {
        "sum" if argument.is_floating() => Measure::Sum,
        "avg" if argument.is_floating() || argument.is_integer() => Measure::Mean,
        "var" | "var_pop" | "stddev" | "stddev_pop" if argument.is_numeric() => {
            Measure::Variance { of_sample: !name.ends_with("pop"), is_root: name.starts_with("stddev") }
        }
        _ => return None,
    };
    let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
    Some(Arc::new(Sliding { name: format!("sliding_{name}"), measure, signature }.into()))
}

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame::new(self.measure)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    sum: f64,
    /// Unlike the sum over the count, it is exact for equal values.
    mean: f64,
    /// Of the distances from the mean.
    squares: f64,
}

impl Moments {
    fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, mean: value, squares: 0.0 }
    }

    fn and(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, distance) = (self.count + other.count, other.mean - self.mean);
        let shift = distance * other.count / count;
        let squares = self.squares + other.squares + distance * shift * self.count;
        Self { count, sum: self.sum + other.sum, mean: self.mean + shift, squares }
    }
}

/// A queue of two stacks, so that no sum holds a value that has left.
#[derive(Clone, Debug)]
pub struct Frame {
    measure: Measure,
    /// For each earlier value, from the latest back: it and those after it here.
    earlier: Vec<Moments>,
    later: Vec<f64>,
    of_later: Moments,
}

pub fn doubles(column: &ArrayRef) -> impl Iterator<Item = f64> {
    column.as_primitive::<Float64Type>().iter().flatten()
}

impl Frame {
    fn new(measure: Measure) -> Self {
        Self { measure, earlier: Vec::new(), later: Vec::new(), of_later: Moments::default() }
    }

    /// An empty one, if `aggregate` is a [`function`].
    pub fn of(aggregate: &AggregateUDF) -> Option<Self> {
        aggregate.inner().downcast_ref::<Sliding>().map(|sliding| Self::new(sliding.measure))
    }

    pub fn enter(&mut self, value: f64) {
        self.later.push(value);
        self.of_later = self.of_later.and(Moments::of(value));
    }

    /// For the earliest value.
    pub fn leave(&mut self) {
        if self.earlier.is_empty() {
            let mut all = Moments::default();
            self.earlier.extend(self.later.drain(..).rev().map(|value| {
                all = all.and(Moments::of(value));
                all
            }));
            self.of_later = Moments::default();
        }
        self.earlier.pop();
    }

    pub fn value(&self) -> Option<f64> {
        let Moments { count, sum, squares, .. } = self.earlier.last().copied().unwrap_or_default().and(self.of_later);
        match self.measure {
            Measure::Sum => (count > 0.0).then_some(sum),
            Measure::Mean => (count > 0.0).then(|| sum / count),
            Measure::Variance { of_sample, is_root } => {
                let variance = Some(count - f64::from(of_sample)).filter(|free| *free > 0.0).map(|free| squares / free);
                variance.map(|variance| if is_root { variance.sqrt() } else { variance })
            }
        }
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        doubles(&columns[0]).for_each(|value| self.enter(value));
        Ok(())
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        doubles(&columns[0]).for_each(|_| self.leave());
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value().into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of::<Moments>() * self.earlier.capacity() + size_of::<f64>() * self.later.capacity()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_impl_err!("a moving frame is not divided")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        not_impl_err!("a moving frame is not divided")
    }
}
