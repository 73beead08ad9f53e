//! The quick path from whole numbers and decimals to other numbers, for batches in which no value can change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};

use crate::Type;

/// A double tells apart all numbers of so many digits.
const DOUBLE_DIGITS: u32 = 15;
const LONG_DIGITS: u32 = i64::MAX.ilog10() + 1;
/// The highest power of ten that a double holds exactly.
const EXACT_POWER: u32 = 22;

pub fn convert(input: &dyn Array, output: Type) -> Option<ArrayRef> {
    match *input.data_type() {
        DataType::Int32 => scaled(input.as_primitive::<Int32Type>(), 0, output),
        DataType::Int64 => scaled(input.as_primitive::<Int64Type>(), 0, output),
        DataType::Decimal128(_, scale) => {
            scaled(input.as_primitive::<Decimal128Type>(), scale.try_into().ok()?, output)
        }
        _ => None,
    }
}

fn scaled<T: ArrowPrimitiveType<Native: Into<i128>>>(
    input: &PrimitiveArray<T>,
    scale: u32,
    output: Type,
) -> Option<ArrayRef> {
    let largest = || input.values().iter().map(|value| (*value).into().unsigned_abs()).max().unwrap_or(0);
    let is_long = size_of::<T::Native>() <= size_of::<i64>();
    let has_at_most = |digits: u32| is_long && digits >= LONG_DIGITS || largest() < 10u128.pow(digits);
    Some(match output {
        Type::Long if scale == 0 && largest() <= i64::MAX as u128 => {
            Arc::new(input.unary::<_, Int64Type>(|value| value.into() as i64))
        }
        Type::Double if scale <= EXACT_POWER && has_at_most(DOUBLE_DIGITS) => {
            let divisor = 10u128.pow(scale) as f64;
            Arc::new(input.unary::<_, Float64Type>(|value| value.into() as i64 as f64 / divisor))
        }
        Type::Decimal { precision, scale: wanted } => {
            let added = u32::from(wanted).checked_sub(scale)?;
            let factor = has_at_most(u32::from(precision).checked_sub(added)?).then(|| 10i128.pow(added))?;
            Arc::new(input.unary::<_, Decimal128Type>(|value| value.into() * factor).with_data_type(output.data_type()))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::Decimal128Array;
    use proptest::prelude::*;

    use super::*;
    use crate::cast::{Options, kernel, text};
    use crate::time::Zone;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_gives_what_the_way_through_text_does(value: i128, cut in 2u32..128, own in prop_oneof![Just(0i8), 0i8..25], precision in 1u8..39, scale in 0u8..25) {
            let input: ArrayRef = Arc::new(Decimal128Array::from(vec![Some(value >> cut), None]).with_precision_and_scale(38, own).unwrap());
            let zone = Zone::utc();
            let texts = text(&arrow::datatypes::Field::new("", input.data_type().clone(), true), &zone).unwrap().apply(&input).unwrap().values;
            for output in [Type::Long, Type::Double, Type::Decimal { precision, scale: scale.min(precision) }] {
                let slow = kernel(&Type::String.field(""), output, &Options::in_zone(&zone)).unwrap().apply(&texts).unwrap();
                prop_assert!(convert(&input, output).is_none_or(|quick| *quick == *slow.values && slow.faults.is_empty()));
            }
        }
    }
}
