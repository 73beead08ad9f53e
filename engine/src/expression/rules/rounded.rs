//! Decimal division and multiplication that round the last digit of the result, half away from zero.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Decimal128Array, Decimal256Array};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Field, FieldRef, i256};
use arrow::error::ArrowError;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use hakobu_sql::kernel::map_to_text;
use hakobu_sql::number::print_unpadded_decimal;

use crate::expression::errors::external;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Divide,
    Multiply,
}

/// An operand with the decimal type that it is cast to.
pub struct Operand {
    pub value: Expr,
    pub data_type: DataType,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RoundedArithmetic {
    operation: Operation,
    /// The power of ten that the dividend is multiplied by, or that the product is divided by.
    exponent: u32,
    scale: u8,
    /// A `Decimal128`, or a string, which has no limit on the digits before the point.
    output: FieldRef,
    signature: Signature,
}

impl RoundedArithmetic {
    /// Returns the expression for `operation`, rounded to `scale` decimals.
    pub fn create_call(operation: Operation, operands: [Operand; 2], exponent: u32, scale: u8, output: Field) -> Expr {
        let data_types = operands.iter().map(|operand| operand.data_type.clone()).collect();
        let signature = Signature::exact(data_types, Volatility::Immutable);
        let arguments = operands.map(|operand| datafusion::logical_expr::cast(operand.value, operand.data_type));
        let function = Self { operation, exponent, scale, output: output.into(), signature };
        ScalarUDF::new_from_impl(function).call(arguments.into())
    }

    fn print_results(&self, results: &Decimal256Array) -> Result<ArrayRef> {
        let texts = map_to_text(results, 24, |row, output| {
            let result = results.value(row);
            if let Some(result) = result.to_i128() {
                print_unpadded_decimal(result, self.scale, output);
            } else {
                let digits = result.to_string();
                let (integer, fraction) = digits.split_at(digits.len() - usize::from(self.scale));
                let text = format!("{integer}.{}", fraction.trim_end_matches('0'));
                output.extend_from_slice(text.trim_end_matches('.').as_bytes());
            }
            Ok(())
        });
        Ok(texts.map_err(external)?.values)
    }
}

impl ScalarUDFImpl for RoundedArithmetic {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Divide => "divide",
            Operation::Multiply => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let left = widen_values(&call.args[0].to_array(call.number_rows)?);
        let right = widen_values(&call.args[1].to_array(call.number_rows)?);
        let power = i256::from_i128(10).pow_checked(self.exponent)?;

        let results: Decimal256Array = try_binary(&left, &right, |left, right| match self.operation {
            Operation::Divide => multiply_and_divide(left, power, right),
            Operation::Multiply => multiply_and_divide(left, right, power),
        })?;
        if self.output.data_type().is_string() {
            return self.print_results(&results).map(ColumnarValue::Array);
        }

        let limit = 10u128.pow(38);
        let narrowed: Decimal128Array = results.try_unary(|result| {
            let result = result.to_i128().filter(|result| result.unsigned_abs() < limit);
            result.ok_or_else(|| ArrowError::ArithmeticOverflow(String::new()))
        })?;
        Ok(ColumnarValue::Array(Arc::new(narrowed.with_data_type(self.output.data_type().clone()))))
    }
}

/// Returns the unscaled values of a `Decimal128` or `Decimal256` array.
fn widen_values(decimals: &dyn Array) -> Decimal256Array {
    match decimals.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.unary(i256::from_i128),
        None => decimals.as_primitive::<Decimal256Type>().clone(),
    }
}

/// Returns `left * right / divisor`, rounded half away from zero.
fn multiply_and_divide(left: i256, right: i256, divisor: i256) -> Result<i256, ArrowError> {
    if let (Some(left), Some(right), Some(divisor)) = (left.to_i128(), right.to_i128(), divisor.to_i128())
        && let Some(product) = left.checked_mul(right)
        && product != i128::MIN
    {
        return divide_rounded(product, divisor).map(i256::from_i128);
    }
    divide_rounded(left.mul_checked(right)?, divisor)
}

fn divide_rounded<T: ArrowNativeTypeOp>(dividend: T, divisor: T) -> Result<T, ArrowError> {
    let get_magnitude = |value: T| if value.is_lt(T::ZERO) { value.neg_wrapping() } else { value };

    let quotient = dividend.div_checked(divisor)?;
    let remainder = get_magnitude(dividend.sub_wrapping(quotient.mul_wrapping(divisor)));
    if remainder.is_lt(get_magnitude(divisor).sub_wrapping(remainder)) {
        return Ok(quotient);
    }

    let is_negative = dividend.is_lt(T::ZERO) != divisor.is_lt(T::ZERO);
    if is_negative { quotient.sub_checked(T::ONE) } else { quotient.add_checked(T::ONE) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn generate_operand() -> impl Strategy<Value = i256> {
        (any::<i128>(), 2u32..128).prop_map(|(bits, shift)| i256::from_i128(bits >> shift))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(4096) })]

        #[test]
        fn the_result_is_the_nearest_integer_and_a_tie_rounds_away_from_zero(
            left in generate_operand(),
            right in generate_operand(),
            divisor in generate_operand(),
        ) {
            let result = multiply_and_divide(left, right, divisor);
            if divisor == i256::ZERO {
                prop_assert!(matches!(result, Err(ArrowError::DivideByZero)));
                return Ok(());
            }

            let product = left * right;
            let rounded_product = result.unwrap() * divisor;
            let twice_the_error = (rounded_product - product).wrapping_abs() * i256::from_i128(2);
            prop_assert!(twice_the_error <= divisor.wrapping_abs());
            if twice_the_error == divisor.wrapping_abs() {
                prop_assert!(rounded_product.wrapping_abs() > product.wrapping_abs());
            }
        }
    }
}
