//! Conversions between types. A cast never changes a value: what does not fit is a fault.

mod canonical;
mod from_text;
pub mod instants;
mod numbers;
mod to_text;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray, new_null_array};
use arrow::datatypes::{DataType, Field};

pub use canonical::create_canonical_number_kernel;
pub use from_text::{plain_numbers, read_boolean};

use crate::number::DecimalMark;
use crate::time::{Format, Instant, Reading, Zone, print_all_rfc3339, read_spelled};
use crate::types::ScaleOrigin;
use crate::{Checked, Error, Kernel, Reason, Result, Type, json, types};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub zone: Zone,
    pub decimal_mark: Option<DecimalMark>,
}

impl Options {
    pub fn in_zone(zone: &Zone) -> Self {
        Self { format: None, zone: zone.clone(), decimal_mark: None }
    }

    /// `text` and `padded` are the same.
    #[inline(always)]
    fn read_time(&self, text: &str) -> Result<Option<Reading>, Reason> {
        match &self.format {
            Some(format) => format.read(text, &self.zone),
            None => read_spelled(text, &self.zone),
        }
    }

    /// The text of an instant for each row of `input` that is not null.
    #[inline]
    pub fn print_times(
        &self,
        input: &dyn Array,
        instant: impl Fn(usize) -> Result<Instant, Reason>,
    ) -> Result<Checked> {
        match &self.format {
            Some(format) => format.print_all(input, instant, &self.zone),
            None => print_all_rfc3339(input, instant, &self.zone),
        }
    }
}

/// The kernel that converts a column like `input` to `output`.
pub fn kernel(input: &Field, output: Type, options: &Options) -> Result<Kernel> {
    // The digits that a double drops from a quotient are no more significant than those that the division dropped.
    if output == Type::Double && types::get_scale_origin(input) == ScaleOrigin::Rounded {
        return Ok(by_arrow(DataType::Float64, output));
    }
    if let Some(inferred_type) = types::get_inferred_type(input) {
        return convert_inferred(input, inferred_type, output, options);
    }

    let from = input.data_type();
    let is_time = matches!(from, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    // Digits such as 20260309 are a date if a format says so.
    let number_to_time = from.is_numeric() && output.is_time() && options.format.is_none();
    if number_to_time || is_time && output.is_number() {
        let (name, kind) = (input.name(), types::describe(input));
        let message = format!(
            "`{name}` is a {kind}, which cannot be cast to {output}. Numbers and times convert through the step `unix_time`"
        );
        return Err(Error::invalid(message).about(name));
    }
    Ok(match (from, output) {
        _ if Type::of(input) == Some(output) && *from == output.data_type() => Kernel::identity(output),
        (DataType::Null, _) => {
            Kernel::new(output, move |input| Ok(Checked::clean(new_null_array(&output.data_type(), input.len()))))
        }
        (DataType::Dictionary(_, values), _) => {
            let values = input.clone().with_data_type(values.as_ref().clone());
            by_arrow(values.data_type().clone(), output).then(kernel(&values, output, options)?)
        }
        (_, Type::String) => to_text::kernel(input, options),
        (_, Type::Json) if !from.is_string() => json::from_values(input, &options.zone),
        (_, Type::Date | Type::Timestamp | Type::TimestampNanos) if is_time => instants::convert(output, &options.zone),
        (
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 | DataType::UInt32,
            Type::Long,
        ) => by_arrow(DataType::Int64, output),
        (DataType::Boolean, _) if output.is_number() => {
            by_arrow(DataType::Int64, Type::Long).then(kernel(&Type::Long.field(""), output, options)?)
        }
        // Going through text gives every other pair the same exact rules.
        _ => {
            let decimal_mark = if from.is_string() { options.decimal_mark } else { None };
            let reading = Options { decimal_mark, ..options.clone() };
            let through_text = match (Type::of(input), options.decimal_mark) {
                (Some(Type::Json), Some(DecimalMark::Comma)) if output.is_number() => {
                    json::scalars_to_text(Some(DecimalMark::Comma))
                }
                _ => to_text::kernel(input, &Options::in_zone(&options.zone)),
            }
            .then(from_text::kernel(output, reading));
            Kernel::new(output, move |input| {
                numbers::convert(input, output)
                    .map_or_else(|| through_text.apply(input), |values| Ok(Checked::clean(values)))
            })
        }
    })
}

/// Returns the kernel that converts a column of text with an `inferred_type` to `output`.
fn convert_inferred(input: &Field, inferred_type: Type, output: Type, options: &Options) -> Result<Kernel> {
    // The type was inferred without the step's `format` and `decimal_mark`.
    let default_options = Options::in_zone(&options.zone);

    if output == Type::String || output == Type::Json && inferred_type.is_number() {
        return Ok(Kernel::identity(output));
    }
    if output.is_number() && inferred_type.is_number() {
        return Ok(from_text::kernel(output, default_options));
    }

    let resolved = types::with_scale_origin(inferred_type.field(input.name()), ScaleOrigin::Undeclared);
    Ok(from_text::kernel(inferred_type, default_options).then(kernel(&resolved, output, options)?))
}

/// The kernel that gives any column's text.
pub fn text(input: &Field, zone: &Zone) -> Result<Kernel> {
    kernel(input, Type::String, &Options::in_zone(zone))
}

/// For conversions that cannot lose anything.
fn by_arrow(target: DataType, output: Type) -> Kernel {
    Kernel::new(output, move |input| Ok(Checked::clean(arrow::compute::cast(input, &target)?)))
}

/// One value that a pipeline gives as text, as an array of one row.
pub fn literal(text: Option<&str>, output: Type, options: &Options) -> Result<ArrayRef> {
    let input: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let checked = kernel(&Type::String.field(""), output, options)?.apply(&input)?;
    match (checked.faults.first(), text) {
        (Some(fault), Some(text)) => {
            Err(Error::invalid(format!("`{text}` is not a {output}: {}", fault.reason)).about(text))
        }
        _ => Ok(checked.values),
    }
}
