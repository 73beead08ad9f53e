//! The types of decimal quotients, and of the results that are computed from a decimal with no declared scale.

use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, cast};
use hakobu_sql::Type;
use hakobu_sql::types::{self, ScaleOrigin};

use super::inferred::{RESOLVE, get_operand_origin, get_origin, set_origin};
use super::kernel_call::KernelCall;
use super::rounded::{Operand, Operation, RoundedArithmetic};
use super::{Rules, type_of};

const MAX_PRECISION: u8 = 38;
const MIN_QUOTIENT_SCALE: u8 = 16;
/// A product with no declared scale is rounded to this many decimals, which leaves 20 digits before the point.
const MAX_PRODUCT_SCALE: u8 = 18;
const LONG_PRECISION: u8 = 19;

/// The digits of an exact numeric type.
#[derive(Clone, Copy)]
struct DecimalDigits {
    precision: u8,
    scale: u8,
    is_256_bit: bool,
}

impl DecimalDigits {
    /// Returns `None` for a type that is neither an integer nor a decimal.
    fn from_data_type(data_type: &DataType) -> Option<Self> {
        let (precision, scale) = match *data_type {
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => (precision, scale),
            DataType::UInt64 => (LONG_PRECISION + 1, 0),
            _ if data_type.is_integer() => (LONG_PRECISION, 0),
            _ => return None,
        };

        let is_256_bit = matches!(data_type, DataType::Decimal256(..));
        match u8::try_from(scale) {
            Ok(scale) => Some(Self { precision, scale, is_256_bit }),
            Err(_) => Some(Self { precision: MAX_PRECISION, scale: 0, is_256_bit }),
        }
    }

    fn create_operand(self, value: Expr) -> Operand {
        let create_type = if self.is_256_bit { DataType::Decimal256 } else { DataType::Decimal128 };
        Operand { value, data_type: create_type(self.precision, self.scale.cast_signed()) }
    }
}

/// Returns the digits of two operands if both are exact and at least one is a decimal.
fn get_operand_digits(left: &Expr, right: &Expr, schema: &DFSchema) -> Option<[DecimalDigits; 2]> {
    let data_types = [type_of(left, schema), type_of(right, schema)];
    if !data_types.iter().any(DataType::is_decimal) {
        return None;
    }
    Some([DecimalDigits::from_data_type(&data_types[0])?, DecimalDigits::from_data_type(&data_types[1])?])
}

/// Returns the origin that the scale of `expression` has, given the origins of its operands.
pub fn derive_origin(expression: &Expr, schema: &DFSchema) -> Result<ScaleOrigin> {
    let ignores_operands = match expression {
        Expr::Cast(_) | Expr::TryCast(_) => true,
        // These cannot be wrapped in a function. The node that contains them records the origin.
        Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::GroupingSet(_) => true,
        Expr::ScalarFunction(call) if call.name() == "round" => get_rounded_scale(&call.args, schema).is_some(),
        Expr::ScalarFunction(call) => call.name() == "convert_to",
        _ => false,
    };
    if ignores_operands { Ok(ScaleOrigin::Declared) } else { get_operand_origin(expression, schema) }
}

/// Returns the scale of `round(value, scale)` if it is the same for every input.
///
/// DataFusion never increases the scale of `value`, and a small scale may have been inferred from the rows.
fn get_rounded_scale(arguments: &[Expr], schema: &DFSchema) -> Option<i8> {
    let (value, scale) = match arguments {
        [value] => (value, 0),
        [value, Expr::Literal(ScalarValue::Int64(Some(scale @ 0..)), _)] => (value, i8::try_from(*scale).ok()?),
        _ => return None,
    };

    let DataType::Decimal128(_, value_scale) = type_of(value, schema) else { return None };
    (value_scale >= MIN_QUOTIENT_SCALE.cast_signed() && scale <= value_scale).then_some(scale)
}

impl Rules {
    /// Rewrites decimal division and multiplication, and the rounding of a value that may have more than 38 digits.
    ///
    /// Returns whether the new expression records the origin of its scale.
    pub(super) fn rewrite_decimals(&self, expression: &mut Expr, schema: &DFSchema) -> Result<bool> {
        match expression {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right })
                if get_operand_digits(left, right, schema).is_some() =>
            {
                *expression = self.divide_decimals(take(left), take(right), schema)?;
                return Ok(true);
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => {
                if let Some(product) = multiply_undeclared(left, right, schema) {
                    *expression = product;
                    return Ok(true);
                }
            }
            Expr::ScalarFunction(call) if call.name() == "round" => {
                if let Some(scale) = get_rounded_scale(&call.args, schema)
                    && KernelCall::get_argument(RESOLVE, &call.args[0]).is_some()
                {
                    let text = self.convert_to_plain_text(call.args.swap_remove(0), schema)?;
                    *expression = cast(text, DataType::Decimal128(MAX_PRECISION, scale));
                }
            }
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
                if (field.data_type().is_decimal() || field.data_type().is_floating())
                    && KernelCall::get_argument(RESOLVE, expr).is_some()
                    && type_of(expr, schema).is_decimal() =>
            {
                **expr = self.convert_to_plain_text(take(expr), schema)?;
            }
            _ => {}
        }
        Ok(false)
    }

    /// Returns `dividend / divisor` with at least [`MIN_QUOTIENT_SCALE`] decimals.
    pub(super) fn divide_decimals(&self, dividend: Expr, divisor: Expr, schema: &DFSchema) -> Result<Expr> {
        let Some([left, right]) = get_operand_digits(&dividend, &divisor, schema) else {
            return Ok(dividend / divisor);
        };
        let integer_digits = left.precision - left.scale + right.scale;
        let is_declared = get_origin(&dividend, schema) == ScaleOrigin::Declared;

        let mut scale = MIN_QUOTIENT_SCALE.max(left.scale);
        if is_declared {
            scale = scale.max((left.scale + 4).min(MAX_PRECISION.saturating_sub(integer_digits)));
        }
        if scale > MAX_PRECISION {
            return Ok(dividend / divisor);
        }

        let exponent = u32::from(scale - left.scale + right.scale);
        let quotient_type = Type::Decimal { precision: MAX_PRECISION, scale };
        let operands = [left.create_operand(dividend), right.create_operand(divisor)];

        // The type of `price * quantity` or of a sum allows far more digits than its values have. A smaller scale would
        // lose digits of ordinary quotients, and a fixed one would reject large quotients, so the result is text.
        let is_bounded = !is_declared && left.scale >= MIN_QUOTIENT_SCALE;
        if integer_digits + scale > MAX_PRECISION && !is_bounded {
            let field = types::create_inferred_field("divide", quotient_type);
            let field = types::with_scale_origin(field, ScaleOrigin::Rounded);
            let text = RoundedArithmetic::create_call(Operation::Divide, operands, exponent, scale, field);
            return self.resolve_inferred(text, schema);
        }

        let field = quotient_type.field("divide");
        let quotient = RoundedArithmetic::create_call(Operation::Divide, operands, exponent, scale, field);
        Ok(set_origin(quotient, ScaleOrigin::Rounded, schema))
    }
}

/// Returns the rounded product, or `None` and leaves the operands alone if the exact product is to be used.
fn multiply_undeclared(left: &mut Expr, right: &mut Expr, schema: &DFSchema) -> Option<Expr> {
    if get_origin(left, schema).max(get_origin(right, schema)) == ScaleOrigin::Declared {
        return None;
    }

    let [left_digits, right_digits] = get_operand_digits(left, right, schema)?;
    let exact_scale = left_digits.scale + right_digits.scale;
    let scale = MAX_PRODUCT_SCALE.max(left_digits.scale).max(right_digits.scale);
    if exact_scale <= scale || scale > MAX_PRECISION {
        return None;
    }

    let operands = [left_digits.create_operand(take(left)), right_digits.create_operand(take(right))];
    let field = Type::Decimal { precision: MAX_PRECISION, scale }.field("multiply");
    let exponent = u32::from(exact_scale - scale);
    let product = RoundedArithmetic::create_call(Operation::Multiply, operands, exponent, scale, field);
    Some(set_origin(product, ScaleOrigin::Rounded, schema))
}
