//! UNIX time, to and from timestamps and text.

use std::sync::Arc;

use arrow::compute::{max, min};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Instant;
use crate::cast::{self, Options, instants};
use crate::kernel::{as_primitive, map_to_values};
use crate::{Checked, Error, Kernel, Reason, Result, Type, types};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl From<Unit> for TimeUnit {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Second => Self::Second,
            Unit::Millisecond => Self::Millisecond,
            Unit::Microsecond => Self::Microsecond,
            Unit::Nanosecond => Self::Nanosecond,
        }
    }
}

#[inline]
fn instant(count: i64, unit: Unit) -> Result<Instant, Reason> {
    Instant::from_count(count, unit.into()).in_range().map_err(|_| "outside the years 1 to 9999; check `unit`".into())
}

fn counts(input: &Field, options: &Options) -> Result<Kernel> {
    if input.data_type().is_temporal() {
        let name = input.name();
        return Err(Error::invalid(format!("`{name}` is a time already, not a UNIX time. Use `cast`, or `to: unix`"))
            .about(name));
    }
    cast::kernel(input, Type::Long, &Options { format: None, ..options.clone() })
}

pub fn to_timestamp(input: &Field, unit: Unit, options: &Options) -> Result<Kernel> {
    let output = if unit == Unit::Nanosecond { Type::TimestampNanos } else { Type::Timestamp };
    Ok(counts(input, options)?.then(Kernel::new(output, move |counts| {
        let (counts, fine) = (as_primitive::<Int64Type>(counts)?, instants::unit(output));
        let scaled = |count: Option<i64>| instant(count?, unit).and_then(|instant| instant.to_count(fine)).ok();
        // If the least and greatest are in range, all are.
        if let [Some(_), Some(_), Some(factor)] = [min(counts), max(counts), Some(1)].map(scaled) {
            return Ok(instants::of_counts((counts.unary(|count| count.wrapping_mul(factor)), Vec::new()), fine));
        }
        instants::collect(counts, output, |row| instant(counts.value(row), unit).map(Some))
    })))
}

pub fn to_text(input: &Field, unit: Unit, options: &Options) -> Result<Kernel> {
    let printing = options.clone();
    Ok(counts(input, options)?.then(Kernel::new(Type::String, move |counts| {
        let values = as_primitive::<Int64Type>(counts)?.values();
        printing.print_times(counts, |row| instant(values[row], unit))
    })))
}

/// From a timestamp, a date or text.
pub fn from_time(input: &Field, unit: Unit, options: &Options) -> Result<Kernel> {
    if input.data_type().is_numeric() {
        let (name, kind) = (input.name(), types::describe(input));
        return Err(Error::invalid(format!("`to: unix` needs a time or text, but `{name}` is a {kind}")).about(name));
    }
    let fine = unit == Unit::Nanosecond || matches!(input.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
    let (between, between_unit) =
        if fine { (Type::TimestampNanos, TimeUnit::Nanosecond) } else { (Type::Timestamp, TimeUnit::Microsecond) };
    Ok(cast::kernel(input, between, options)?.then(Kernel::new(Type::Long, move |times| {
        let counts = instants::counts(times)?;
        let (values, faults) = map_to_values::<Int64Type>(times, |row| {
            Instant::from_count(counts[row], between_unit).to_count(unit.into()).map(Some)
        });
        Ok(Checked { values: Arc::new(values), faults })
    })))
}
