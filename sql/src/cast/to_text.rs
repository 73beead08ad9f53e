//! From every Arrow type to text.

use std::sync::LazyLock;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, StringViewArray};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, Float32Type, Float64Type, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::instants::Instants;
use super::{Options, by_arrow};
use crate::cpu::widened;
use crate::kernel::{SLOTS, as_primitive, map_to_slots, map_to_text};
use crate::number::{ShortDecimals, print_decimal, print_float, print_unpadded_decimal};
use crate::text::print_hex;
use crate::time::{Zone, print_all_dates};
use crate::{Checked, Kernel, Result, Type, json, types};

pub fn kernel(input: &Field, options: &Options) -> Kernel {
    let mut options = options.clone();
    // A zone may have skipped a date's midnight, or the whole day.
    if matches!(input.data_type(), DataType::Date32 | DataType::Date64)
        && options.format.as_ref().is_some_and(|format| !format.depends_on_zone())
    {
        options.zone = Zone::utc();
    }
    match *input.data_type() {
        DataType::Utf8View if types::is_json(input) => json::scalars_to_text(None),
        DataType::Utf8View => Kernel::identity(Type::String),
        DataType::Utf8 | DataType::LargeUtf8 => by_arrow(DataType::Utf8View, Type::String),
        DataType::Int64 => decimals::<Int64Type>(0),
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => {
            by_arrow(DataType::Int64, Type::Long).then(decimals::<Int64Type>(0))
        }
        DataType::Boolean => Kernel::new(Type::String, |input| {
            let words = StringViewArray::from(vec!["false", "true"]);
            Ok(Checked::clean(take(&words, &cast(input, &DataType::UInt8)?, None)?))
        }),
        DataType::Float32 => each::<Float32Type>(print_float),
        DataType::Float64 => doubles(),
        DataType::Decimal128(_, scale @ 1..) if types::is_unpadded(input) => {
            each::<Decimal128Type>(move |value, output| print_unpadded_decimal(value, scale.unsigned_abs(), output))
        }
        DataType::Decimal128(_, scale @ 0..) => decimals::<Decimal128Type>(scale.unsigned_abs()),
        DataType::Date32 | DataType::Date64 if options.format.is_none() => Kernel::new(Type::String, move |input| {
            let dates = Instants::new(input, &options.zone)?;
            print_all_dates(input, |row| dates.reading(row).local)
        }),
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Kernel::new(Type::String, move |input| {
            let times = Instants::new(input, &options.zone)?;
            options.print_times(
                input,
                #[inline(always)]
                |row| Ok(times.instant(row)),
            )
        }),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            binary(types::is_uuid(input))
        }
        ref nested if nested.is_nested() => {
            json::from_values(input, &options.zone).then(Kernel::identity(Type::String))
        }
        _ => Kernel::new(Type::String, |input| {
            let formatter = ArrayFormatter::try_new(input, &FormatOptions::new())?;
            let mut text = String::new();
            map_to_text(input, 16, |row, out| {
                text.clear();
                formatter.value(row).write(&mut text).map_err(|_| "has no text form")?;
                out.extend_from_slice(text.as_bytes());
                Ok(())
            })
        }),
    }
}

fn decimals<T: ArrowPrimitiveType<Native: Into<i128>>>(scale: u8) -> Kernel {
    let Some(short) = ShortDecimals::new(scale) else {
        return each::<T>(move |value, out| print_decimal(value.into(), scale, out));
    };
    Kernel::new(Type::String, move |input| {
        let values = as_primitive::<T>(input)?.values();
        let long = |row: usize, out: &mut Vec<u8>| {
            print_decimal(values[row].into(), scale, out);
            Ok(())
        };
        widened(
            #[inline(always)]
            || {
                map_to_slots(
                    input,
                    #[inline(always)]
                    |rows| ShortDecimals::digits(&values[rows]),
                    #[inline(always)]
                    |digits, row, slot| short.print(digits[row % SLOTS], values[row].into() < 0, slot),
                    long,
                )
            },
        )
    })
}

/// Most doubles are amounts with few decimals, and the first rows tell how many.
fn doubles() -> Kernel {
    const SAMPLE: usize = 64;
    static SCALES: LazyLock<Vec<ShortDecimals>> =
        LazyLock::new(|| [2, 4, 7].into_iter().flat_map(ShortDecimals::new).collect());
    Kernel::new(Type::String, move |input| {
        let values = as_primitive::<Float64Type>(input)?.values();
        let long = |row: usize, out: &mut Vec<u8>| {
            print_float(values[row], out);
            Ok(())
        };
        let misses = |short: &ShortDecimals| {
            values.iter().take(SAMPLE).filter(|value| short.scaled(**value) == i64::MAX).count()
        };
        let Some(short) = SCALES.iter().min_by_key(|short| misses(short)).filter(|short| misses(short) < SAMPLE / 2)
        else {
            return map_to_text(input, 24, long);
        };
        widened(
            #[inline(always)]
            || {
                map_to_slots(
                    input,
                    #[inline(always)]
                    |rows| {
                        let scaled = &mut [0; SLOTS][..rows.len()];
                        scaled.iter_mut().zip(&values[rows]).for_each(|(scaled, value)| *scaled = short.scaled(*value));
                        ShortDecimals::digits(scaled)
                    },
                    #[inline(always)]
                    |digits, row, slot| short.print_shortest(digits[row % SLOTS], values[row].is_sign_negative(), slot),
                    long,
                )
            },
        )
    })
}

#[inline]
fn infallible(input: &ArrayRef, print: impl Fn(usize, &mut Vec<u8>)) -> Result<Checked> {
    map_to_text(input, 24, |row, out| {
        print(row, out);
        Ok(())
    })
}

fn each<T: ArrowPrimitiveType>(print: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'static) -> Kernel {
    Kernel::new(Type::String, move |input| {
        let values = as_primitive::<T>(input)?.values();
        infallible(input, |row, out| print(values[row], out))
    })
}

/// Hex digits, with a UUID's usual dashes.
fn binary(uuid: bool) -> Kernel {
    Kernel::new(Type::String, move |input| {
        let binary = cast(input, &DataType::LargeBinary)?;
        let binary = binary.as_binary::<i64>();
        infallible(input, |row, out| {
            let start = out.len();
            print_hex(binary.value(row), out);
            if uuid {
                [8, 13, 18, 23].into_iter().for_each(|at| out.insert(start + at, b'-'));
            }
        })
    })
}
