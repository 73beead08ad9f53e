//! `x::numeric` and `CAST(x AS DECIMAL)` with no precision, which DataFusion would round to ten decimals.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, cast};
use datafusion::sql::sqlparser::ast::{DataType as SqlType, ExactNumberInfo};
use hakobu_sql::kernel::map_text;
use hakobu_sql::number::{Digits, Number};
use hakobu_sql::types::{self, ScaleOrigin, UNDECLARED_DECIMAL};
use hakobu_sql::{Checked, Kernel, Type, json};

use super::Rules;
use super::inferred::{RESOLVE, resolve_field, set_origin};
use super::kernel_call::KernelCall;
use super::planning::PLANNED_SCALE;
use crate::expression::errors::external;

/// The limit on the digits of a number that is expanded from an exponent. Every double has fewer.
const MAX_DIGITS: u64 = 1000;
/// A double is rounded to the scale of [`UNDECLARED_DECIMAL`] only if ten significant digits remain.
const MIN_ROUNDED_MAGNITUDE: u128 = 1_000_000_000;

/// The name of the target field of the cast. Metadata would make the planner reject `VALUES (1::numeric), (2)`.
const TARGET_NAME: &str = "numeric";

/// Returns whether `sql_type` is `NUMERIC` or `DECIMAL` with no precision.
pub fn is_unconstrained_decimal(sql_type: &SqlType) -> bool {
    matches!(sql_type, SqlType::Numeric(ExactNumberInfo::None) | SqlType::Decimal(ExactNumberInfo::None))
}

/// Returns whether `target` is the target field of a cast to a decimal with no precision.
pub fn is_numeric_target(target: &Field) -> bool {
    target.name() == TARGET_NAME && target.data_type().is_decimal()
}

/// Plans a decimal type with no precision as a field that [`is_numeric_target`] recognizes.
#[derive(Debug)]
pub struct NumericTypePlanner;

impl TypePlanner for NumericTypePlanner {
    fn plan_type_field(&self, sql_type: &SqlType) -> Result<Option<FieldRef>> {
        if !is_unconstrained_decimal(sql_type) {
            return Ok(None);
        }

        let planned_type = Type::Decimal { precision: 38, scale: PLANNED_SCALE };
        Ok(Some(Arc::new(planned_type.field(TARGET_NAME))))
    }
}

impl Rules {
    /// Rewrites `expression` if it is a cast to a decimal with no precision, and returns whether it was.
    pub(super) fn rewrite_numeric_cast(&self, expression: &mut Expr, schema: &DFSchema) -> Result<bool> {
        let is_try_cast = matches!(expression, Expr::TryCast(_));
        let (Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })) = expression else {
            return Ok(false);
        };
        if !is_numeric_target(field) {
            return Ok(false);
        }

        let value = take(&mut **expr);
        let input = value.to_field(schema)?.1;
        *expression = match input.data_type() {
            DataType::Decimal128(..) | DataType::Decimal256(..) => value,
            other if other.is_floating() || types::is_text(other) => self.parse_numeric(value, &input, is_try_cast)?,
            _ => set_origin(cast(value, UNDECLARED_DECIMAL.data_type()), ScaleOrigin::Undeclared, schema),
        };
        Ok(true)
    }

    /// Returns text or a double as a number with an inferred type, which has all of its digits unless it is an operand.
    fn parse_numeric(&self, value: Expr, input: &Field, is_try_cast: bool) -> Result<Expr> {
        let text_field =
            types::with_scale_origin(types::create_inferred_field("", UNDECLARED_DECIMAL), ScaleOrigin::Undeclared);
        let mut normalize =
            hakobu_sql::cast::text(input, &self.options.zone).map_err(external)?.then(normalize_numbers());
        let mut resolve = hakobu_sql::cast::kernel(&text_field, UNDECLARED_DECIMAL, &self.options).map_err(external)?;

        let mut name = "numeric";
        if input.data_type().is_floating() {
            resolve = resolve.or_else(Kernel::new(UNDECLARED_DECIMAL, round_significant_numbers));
        }
        if is_try_cast {
            name = "try_numeric";
            normalize = ignore_faults(normalize);
            resolve = ignore_faults(resolve);
        }

        let text = KernelCall::wrap(name, value, input, normalize, text_field.clone());
        let output = resolve_field(&text_field, self.options.zone.name());
        Ok(KernelCall::wrap(RESOLVE, text, &text_field, resolve, output))
    }
}

/// Returns the kernel that rewrites each number with no exponent, separator or leading zero. Empty text becomes null.
fn normalize_numbers() -> Kernel {
    Kernel::on_text(Type::String, |texts| {
        let output = map_text(texts, |text, output| {
            if Digits::of_usual(text.into()).is_some() {
                output.extend_from_slice(text.as_bytes());
            } else if let Some(number) = Number::read(text, None)? {
                if number.whole_digits() + number.fraction_digits() > MAX_DIGITS {
                    return Err(format!("the number has more than {MAX_DIGITS} digits").into());
                }
                output.extend_from_slice(number.to_plain().as_bytes());
            }
            Ok(())
        })?;
        json::null_where(output, str::is_empty)
    })
}

/// Rounds the text of doubles to [`UNDECLARED_DECIMAL`]. A value that is too small or too large becomes null.
fn round_significant_numbers(texts: &ArrayRef) -> hakobu_sql::Result<Checked> {
    let data_type = UNDECLARED_DECIMAL.data_type();
    let rounded = arrow::compute::cast(texts, &data_type)?;
    let significant = rounded
        .as_primitive::<Decimal128Type>()
        .unary_opt::<_, Decimal128Type>(|value| (value.unsigned_abs() >= MIN_ROUNDED_MAGNITUDE).then_some(value));
    Ok(Checked::clean(Arc::new(significant.with_data_type(data_type))))
}

/// A kernel returns null for each row that it fails on.
fn ignore_faults(kernel: Kernel) -> Kernel {
    Kernel::new(kernel.output(), move |input| Ok(Checked::clean(kernel.apply(input)?.values)))
}
