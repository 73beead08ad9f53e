//! Casts between numbers. The optimizer drops one that is compared with a constant, so its effect must be there before it.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::math::{round, trunc};
use datafusion::logical_expr::expr::{Cast, TryCast};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, create_udf, lit};

use super::type_of;

pub fn mend(expression: &mut Expr, schema: &DFSchema) -> Result<()> {
    let is_lenient = matches!(expression, Expr::TryCast(_));
    let (Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })) = expression else { return Ok(()) };
    match (type_of(expr, schema), field.data_type()) {
        (DataType::Decimal128(_, 1..), whole) if whole.is_integer() => **expr = trunc().call(vec![take(expr)]),
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) if *to < from => {
            **expr = round().call(vec![take(expr), lit(i32::from(*to))]);
        }
        (from, &DataType::Decimal128(digits, places @ 0..)) if from.is_floating() => {
            *expression = to_decimal(digits, places, is_lenient).call(vec![take(expr)]);
        }
        (from, to) if is_lenient && from.is_integer() && to.is_integer() => {
            let zero = lit(ScalarValue::new_zero(to)?);
            *expression = take(expression) + zero;
        }
        _ => {}
    }
    Ok(())
}

/// Arrow would multiply by a power of ten, which makes up digits.
fn to_decimal(digits: u8, places: i8, is_lenient: bool) -> ScalarUDF {
    let kind = DataType::Decimal128(digits, places);
    let (output, limit, factor) = (kind.clone(), 10u128.saturating_pow(digits.into()), 10f64.powi(places.into()));
    let one = move |double: f64| {
        let scaled = scaled_quickly(double * factor).or_else(|| scaled_by_text(double, places.unsigned_abs().into()));
        scaled.filter(|scaled| scaled.unsigned_abs() < limit)
    };
    let all = move |arguments: &[ColumnarValue]| {
        let doubles = arguments[0].to_array(1)?;
        let decimals: Decimal128Array = doubles.as_primitive::<Float64Type>().unary_opt(one);
        if !is_lenient && decimals.null_count() > doubles.null_count() {
            return Err(ArrowError::ArithmeticOverflow(String::new()).into());
        }
        Ok(ColumnarValue::Array(Arc::new(decimals.with_data_type(output.clone()))))
    };
    let name = format!("{}to_decimal_{digits}_{places}", if is_lenient { "try_" } else { "" });
    create_udf(&name, vec![DataType::Float64], kind, Volatility::Immutable, Arc::new(all))
}

/// `None` where the error of the `product` could change which way it is rounded.
fn scaled_quickly(product: f64) -> Option<i128> {
    let nearest = (product + 0.5f64.copysign(product)) as i64;
    (product.abs() < 1e11 && (product - nearest as f64).abs() < 0.499).then_some(nearest.into())
}

/// From the fewest digits that stand for it. A half is rounded away from zero.
fn scaled_by_text(double: f64, places: usize) -> Option<i128> {
    let text = double.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let mut fraction = fraction.chars().chain(std::iter::repeat('0'));
    let add = |sum: i128, digit: char| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let cut = whole.chars().chain(fraction.by_ref().take(places)).try_fold(0, add)?;
    Some(cut.checked_add((fraction.next()? >= '5').into())? * double.signum() as i128)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_double_is_rounded_as_its_digits_are(digits in -(10i128.pow(14))..10i128.pow(14), cut in 0u32..14, ends_in_half: bool, places in 0i32..30) {
            let kept = digits / 10i128.pow(cut);
            let last = if ends_in_half { 5 } else { digits.abs() % 10 };
            let double: f64 = format!("{kept}.{last}e-{places}").parse().unwrap();
            let expected = kept + i128::from(last >= 5) * if kept < 0 { -1 } else { 1 };
            prop_assert_eq!(scaled_by_text(double, places as usize), Some(expected));
            prop_assert_eq!(scaled_quickly(double * 10f64.powi(places)).unwrap_or(expected), expected);
        }
    }
}
