//! From text to each type.

use std::sync::Arc;

use arrow::array::{ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type, UInt8Type};

use super::{Options, instants};
use crate::cpu::widened;
use crate::kernel::{map_quickly, map_tiles, map_to_values};
use crate::number::{DecimalMark, Plain, PlainRows, Scaling, point_of, read_decimal, read_double, read_long};
use crate::text::{PaddedColumn, fold_typed};
use crate::time::{Reading, read_padded};
use crate::{Checked, Fault, Kernel, Reason, Result, Type, json};

pub fn kernel(output: Type, options: Options) -> Kernel {
    match output {
        Type::String => Kernel::identity(output),
        Type::Json => json::from_text(),
        Type::Long | Type::Double | Type::Decimal { .. } => numbers(output, options.decimal_mark, true),
        Type::Date => Kernel::on_text(output, move |input| {
            let (values, faults) = times::<Date32Type>(input, &options, Reading::date);
            Ok(Checked { values: Arc::new(values), faults })
        }),
        Type::Boolean => Kernel::on_each_text(output, booleans),
        Type::Timestamp | Type::TimestampNanos => Kernel::on_text(output, move |input| {
            let (zone, unit) = (&options.zone, instants::unit(output));
            Ok(instants::of_counts(
                times(
                    input,
                    &options,
                    #[inline(always)]
                    |reading| reading.instant(zone).to_count(unit),
                ),
                unit,
            ))
        }),
    }
}

/// The numbers in the usual spelling that `output`, a type of number, holds exactly. Any other text gives a null.
pub fn plain_numbers(output: Type) -> Kernel {
    numbers(output, None, false)
}

fn numbers(output: Type, mark: Option<DecimalMark>, reads_others: bool) -> Kernel {
    match output {
        Type::Decimal { precision, scale } => {
            let scaling = Scaling::new(precision, scale);
            numbers_of::<Decimal128Type>(
                output,
                mark,
                move |plain| plain.to_decimal(&scaling),
                reads_others.then_some(move |text: &str| read_decimal(text, precision, scale, mark)),
            )
        }
        Type::Double => {
            let read = reads_others.then_some(move |text: &str| read_double(text, mark));
            numbers_of::<Float64Type>(output, mark, Plain::to_double, read)
        }
        _ => {
            let read = reads_others.then_some(move |text: &str| read_long(text, mark));
            numbers_of::<Int64Type>(output, mark.or(Some(DecimalMark::Point)), Plain::to_long, read)
        }
    }
}

/// `finish` is the quick way for what `read` does.
fn numbers_of<T: ArrowPrimitiveType>(
    output: Type,
    mark: Option<DecimalMark>,
    finish: impl Fn(Plain) -> Option<T::Native> + Send + Sync + 'static,
    read: Option<impl Fn(&str) -> Result<Option<T::Native>, Reason> + Send + Sync + 'static>,
) -> Kernel {
    let point = (output != Type::Long).then_some(point_of(mark));
    Kernel::on_text(output, move |input| {
        let (texts, mut plain) = (PaddedColumn::new(input), PlainRows::default());
        let quick = |start: usize, rows: u64, values: &mut [T::Native]| {
            widened(
                #[inline(always)]
                || {
                    plain.read(&texts, start, point);
                    let mut refused = 0;
                    for (slot, value) in values.iter_mut().take(64).enumerate() {
                        match plain.get(slot).and_then(&finish) {
                            Some(number) => *value = number,
                            None => refused |= 1 << slot,
                        }
                    }
                    refused & rows
                },
            )
        };
        let other = |row: usize| {
            let (Some(read), text) = (&read, input.value(row)) else { return Ok(None) };
            Plain::of_dressed(text, mark).and_then(&finish).map_or_else(|| read(text), |number| Ok(Some(number)))
        };
        let (values, faults) = map_tiles::<T>(input, quick, other);
        Ok(Checked { values: Arc::new(values.with_data_type(output.data_type())), faults })
    })
}

fn times<T: ArrowPrimitiveType>(
    input: &StringViewArray,
    options: &Options,
    finish: impl Fn(Reading) -> Result<T::Native, Reason>,
) -> (PrimitiveArray<T>, Vec<Fault>) {
    let texts = PaddedColumn::new(input);
    map_quickly(
        input,
        #[inline(always)]
        |row| match &options.format {
            Some(format) => format.read_laid_out(texts.get(row)),
            None => read_padded(texts.get(row)),
        },
        #[inline(always)]
        |reading| finish(reading).ok(),
        |row| options.read_time(input.value(row))?.map(&finish).transpose(),
    )
}

fn booleans(input: &StringViewArray) -> Result<Checked> {
    let (flags, faults) = map_to_values::<UInt8Type>(input, |row| Ok(read_boolean(input.value(row))?.map(u8::from)));
    let values = BooleanArray::from_unary(&flags, |flag| flag != 0);
    Ok(Checked { values: Arc::new(values), faults })
}

/// Empty text is `None`.
pub fn read_boolean(text: &str) -> Result<Option<bool>, Reason> {
    let text = fold_typed(text);
    let among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(&text));
    if among(["true", "1", "t", "yes", "y", "on"]) {
        Ok(Some(true))
    } else if among(["false", "0", "f", "no", "n", "off"]) {
        Ok(Some(false))
    } else if text.is_empty() {
        Ok(None)
    } else {
        Err("not true/false, t/f, yes/no, y/n, on/off or 1/0".into())
    }
}
