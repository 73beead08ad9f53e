//! Arithmetic where DataFusion would wrap or round.

use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::math::{log2, log10};
use datafusion::logical_expr::expr::BinaryExpr;
use datafusion::logical_expr::{Expr, Operator, lit};
use hakobu_sql::Type;

use super::checked::arithmetic;
use super::{Rules, type_of};

impl Rules {
    pub(super) fn mend_numbers(&self, expression: &mut Expr, schema: &DFSchema) -> Result<()> {
        use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Divide, Minus, Modulo, Multiply, Plus};
        let type_of = |expression: &Expr| type_of(expression, schema);
        let is_arithmetic =
            matches!(expression, Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply | Divide | Modulo, .. }));
        let result = is_arithmetic.then(|| type_of(expression));
        match (&mut *expression, result) {
            (Expr::BinaryExpr(BinaryExpr { left, op: op @ (BitwiseShiftLeft | BitwiseShiftRight), right }), _)
                if type_of(left).is_integer() && type_of(right).is_integer() =>
            {
                *expression = arithmetic(take(left), *op, take(right), DataType::Int64);
            }
            (Expr::BinaryExpr(BinaryExpr { left, op, right }), Some(result)) => {
                let kind = match result {
                    DataType::UInt64 | DataType::Float64 => result,
                    whole if whole.is_integer() && type_of(left).is_integer() && type_of(right).is_integer() => {
                        DataType::Int64
                    }
                    _ => return Ok(()),
                };
                *expression = arithmetic(take(left), *op, take(right), kind);
            }
            (Expr::Negative(inner), _) if type_of(inner).is_signed_integer() => {
                *expression = arithmetic(lit(0), Minus, take(inner), DataType::Int64);
            }
            // These take a long as a double, which may not hold it.
            (Expr::ScalarFunction(call), _) if matches!(call.name(), "trunc" | "floor" | "ceil") => {
                if let Some(long) = call.args.first_mut().filter(|value| type_of(value) == DataType::Int64) {
                    self.convert(long, Type::Double);
                }
            }
            // DataFusion's `log(1000)` is just under 3.
            (Expr::ScalarFunction(call), _) if call.name() == "log" => {
                let base = match &call.args[..] {
                    [base, _] => base.as_literal().and_then(|base| base.cast_to(&DataType::Float64).ok()),
                    _ => Some(10.0.into()),
                };
                call.func = match base {
                    Some(ScalarValue::Float64(Some(10.0))) => log10(),
                    Some(ScalarValue::Float64(Some(2.0))) => log2(),
                    _ => return Ok(()),
                };
                call.args.drain(..call.args.len().saturating_sub(1));
            }
            _ => {}
        }
        Ok(())
    }
}
