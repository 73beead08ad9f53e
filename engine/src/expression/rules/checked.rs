//! Arithmetic that fails where DataFusion's would wrap around or give infinity.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Checked {
    operator: Operator,
    signature: Signature,
}

/// Both sides are brought to `data_type`.
pub fn arithmetic(left: Expr, operator: Operator, right: Expr, data_type: DataType) -> Expr {
    let sides = [left, right].map(|side| datafusion::logical_expr::cast(side, data_type.clone()));
    let signature = Signature::exact(vec![data_type; 2], Volatility::Immutable);
    ScalarUDF::new_from_impl(Checked { operator, signature }).call(sides.into())
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Multiply => "multiply",
            Operator::Divide => "divide",
            Operator::Modulo => "remainder",
            Operator::BitwiseShiftLeft => "shift_left",
            _ => "shift_right",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            Operator::Multiply => numeric::mul,
            Operator::Divide => numeric::div,
            Operator::Modulo => numeric::rem,
            operator => return shifted(&call.args, operator),
        };
        apply(&call.args[0], &call.args[1], |left, right| {
            let result = kernel(left, right)?;
            let Some(doubles) = result.as_primitive_opt::<Float64Type>() else { return Ok(result) };
            let at = |(side, is_one): (&dyn arrow::array::Array, bool), row| {
                side.as_primitive::<Float64Type>().value(if is_one { 0 } else { row })
            };
            let from_finite = |row: &usize| at(left.get(), *row).is_finite() && at(right.get(), *row).is_finite();
            let unbounded =
                doubles.iter().enumerate().filter(|(_, value)| value.is_some_and(|value| !value.is_finite()));
            match unbounded.map(|(row, _)| row).find(from_finite) {
                Some(row) if at(right.get(), row) == 0.0 => Err(ArrowError::DivideByZero),
                Some(_) => Err(ArrowError::ArithmeticOverflow(String::new())),
                None => Ok(result),
            }
        })
    }
}

fn shifted(sides: &[ColumnarValue], operator: Operator) -> Result<ColumnarValue> {
    let shift = |value: i64, places: i64| {
        let places = u32::try_from(places).ok()?;
        match operator {
            Operator::BitwiseShiftRight => Some(value.unbounded_shr(places)),
            _ => Some(value.unbounded_shl(places)).filter(|shifted| shifted.unbounded_shr(places) == value),
        }
    };
    let sides = ColumnarValue::values_to_arrays(sides)?;
    let [values, places] = [0, 1].map(|side| sides[side].as_primitive::<Int64Type>());
    let results: Int64Array = try_binary(values, places, |value, places| {
        shift(value, places).ok_or_else(|| ArrowError::ArithmeticOverflow(String::new()))
    })?;
    Ok(ColumnarValue::Array(Arc::new(results)))
}
