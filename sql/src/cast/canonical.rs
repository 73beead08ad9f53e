//! One text for each numeric value, so that numbers of different types and scales can be compared as text.

use arrow::datatypes::{DataType, Field};

use super::text;
use crate::kernel::map_text;
use crate::number::{DecimalMark, Number};
use crate::time::Zone;
use crate::types::{self, ScaleOrigin};
use crate::{Kernel, Result, Type};

/// A number with more digits than this is not expanded. Every double has fewer.
const MAX_EXPANDED_DIGITS: u64 = 1000;

/// Returns the kernel that prints each number in `input` with no exponent, separator or redundant zero.
///
/// Text is read with `decimal_mark`. A value that is not a number keeps its text.
pub fn create_canonical_number_kernel(input: &Field, decimal_mark: Option<DecimalMark>) -> Result<Kernel> {
    let zone = Zone::utc();
    if input.data_type().is_integer() {
        return text(input, &zone);
    }
    if matches!(input.data_type(), DataType::Decimal128(_, 0..)) {
        return text(&types::with_scale_origin(input.clone(), ScaleOrigin::Undeclared), &zone);
    }

    let decimal_mark = decimal_mark.filter(|_| Type::of(input) == Some(Type::String));
    let canonicalize = Kernel::on_text(Type::String, move |texts| {
        map_text(texts, |value, output| {
            let is_canonical_integer = !value.starts_with('0') && value.bytes().all(|byte| byte.is_ascii_digit());
            if !is_canonical_integer
                && let Ok(Some(number)) = Number::read(value, decimal_mark)
                && number.whole_digits() + number.fraction_digits() <= MAX_EXPANDED_DIGITS
            {
                output.extend_from_slice(number.to_plain().as_bytes());
            } else {
                output.extend_from_slice(value.as_bytes());
            }
            Ok(())
        })
    });
    Ok(text(input, &zone)?.then(canonicalize))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, Decimal128Array, StringViewArray};
    use proptest::prelude::*;

    use super::*;

    fn canonicalize_first(values: ArrayRef) -> String {
        let field = Field::new("", values.data_type().clone(), true);
        let output = create_canonical_number_kernel(&field, None).unwrap().apply(&values).unwrap();
        output.values.as_string_view().value(0).to_owned()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_decimal_and_its_text_have_the_same_canonical_form(
            bits: i128,
            shift in 40u32..128,
            zero_count in 0u32..10,
            scale in 0i8..=38,
        ) {
            let unscaled = (bits >> shift) * 10i128.pow(zero_count);
            let decimals = Decimal128Array::from(vec![unscaled]).with_precision_and_scale(38, scale).unwrap();
            let padded = StringViewArray::from(vec![decimals.value_as_string(0)]);
            let scientific = StringViewArray::from(vec![format!("{unscaled}e-{scale}")]);

            let expected = canonicalize_first(Arc::new(decimals));
            prop_assert_eq!(canonicalize_first(Arc::new(padded)), expected.clone());
            prop_assert_eq!(canonicalize_first(Arc::new(scientific)), expected);
        }
    }
}
