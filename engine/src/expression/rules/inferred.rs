//! Values that are text with an inferred type, and decimals whose scale no one declared.
//!
//! Every reference to a column with an inferred type is first wrapped in a conversion to that type. The conversion is
//! removed again where the value is used as text or is only selected, so that its text stays as it was in the input.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast};
use hakobu_sql::types::{self, ScaleOrigin};
use hakobu_sql::{Kernel, Type, cast};

use super::kernel_call::KernelCall;
use super::plans::{columns_of, with_columns};
use super::{Rules, constant_text};
use crate::expression::errors::external;

/// The name of the function that converts text to its inferred type.
pub const RESOLVE: &str = "resolve";
/// The name of the function that changes only the [`ScaleOrigin`] of a decimal.
pub const SET_ORIGIN: &str = "decimal";

/// Functions that accept any type and work on the text of their first argument.
const TEXT_FUNCTIONS: [&str; 12] = [
    "hash",
    "json_query",
    "json_value",
    "lower",
    "mask_all",
    "mask_email",
    "mask_regex",
    "mask_substring",
    "matches_regex",
    "normalize",
    "replace_regex",
    "upper",
];

/// Returns `None` for an expression that has no type. DataFusion reports that error later.
pub fn get_field(expression: &Expr, schema: &DFSchema) -> Option<FieldRef> {
    Some(expression.to_field(schema).ok()?.1)
}

/// Returns the origin of the scale of an expression that the rules have already rewritten.
pub fn get_origin(expression: &Expr, schema: &DFSchema) -> ScaleOrigin {
    if let Expr::Alias(alias) = expression {
        return get_origin(&alias.expr, schema);
    }

    // Any other expression with an undeclared scale has been wrapped in a function.
    let can_record_origin =
        matches!(expression, Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_))
            || [RESOLVE, SET_ORIGIN].iter().any(|name| KernelCall::get_argument(name, expression).is_some());
    if !can_record_origin {
        return ScaleOrigin::Declared;
    }

    get_field(expression, schema).map_or(ScaleOrigin::Declared, |field| types::get_scale_origin(&field))
}

/// Returns the maximum origin among the direct children of `expression`.
pub fn get_operand_origin(expression: &Expr, schema: &DFSchema) -> Result<ScaleOrigin> {
    let mut origin = ScaleOrigin::Declared;
    expression.apply_children(|child| {
        origin = origin.max(get_origin(child, schema));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(origin)
}

/// Records `origin` in the field of `expression`, if that is a decimal or contains decimals.
pub fn set_origin(mut expression: Expr, origin: ScaleOrigin, schema: &DFSchema) -> Expr {
    let Some(field) = get_field(&expression, schema) else { return expression };
    let Some(decimal @ Type::Decimal { .. }) = Type::of(&field) else {
        return set_nested_origins(expression, &field, origin, schema);
    };

    // DataFusion copies metadata through a cast, so the field may have an origin that `get_origin` does not report.
    let is_recorded = get_origin(&expression, schema) == origin && types::get_scale_origin(&field) == origin;
    if is_recorded {
        return expression;
    }

    // A function between two levels of `CASE` would double the time that DataFusion takes to find their type.
    if let Expr::Case(case) = &mut expression {
        let branches = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
        for branch in branches {
            if let Some(value) = KernelCall::get_argument(SET_ORIGIN, branch) {
                **branch = value.clone();
            }
        }
    }

    let output = types::with_scale_origin(decimal.field(""), origin);
    KernelCall::wrap(SET_ORIGIN, expression, &field, Kernel::identity(decimal), output)
}

/// Records `origin` in the items of a list of decimals, or the origin of each value in the members of `named_struct`.
fn set_nested_origins(expression: Expr, field: &Field, origin: ScaleOrigin, schema: &DFSchema) -> Expr {
    let data_type = match (field.data_type(), &expression) {
        _ if origin == ScaleOrigin::Declared => return expression,
        (DataType::List(item), _) if item.data_type().is_decimal() => {
            DataType::List(types::with_scale_origin(Field::clone(item), origin).into())
        }
        (DataType::Struct(members), Expr::ScalarFunction(call)) if call.name() == "named_struct" => {
            let origins = call.args.iter().skip(1).step_by(2).map(|value| get_origin(value, schema));
            let members = members.iter().zip(origins);
            DataType::Struct(
                members.map(|(member, origin)| types::with_scale_origin(Field::clone(member), origin)).collect(),
            )
        }
        _ => return expression,
    };

    KernelCall::wrap("nested", expression, field, Kernel::identity(Type::Json), Field::new("", data_type, true))
}

/// Removes the conversion of a number that is a result by itself, so that the result has every digit as it was written.
pub fn keep_result_text(expression: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Expr::Alias(_) = expression {
        return Ok(expression.map_children(|value| keep_result_text(value, schema).map(Transformed::yes))?.data);
    }

    match KernelCall::get_argument(RESOLVE, &expression) {
        Some(text) if expression.get_type(schema)?.is_numeric() => Ok(text.clone()),
        _ => Ok(expression),
    }
}

/// Returns the field that a column with the field `input` has inside SQL once it is converted to its inferred type.
pub fn resolve_field(input: &Field, zone_name: &str) -> Field {
    let field = types::resolve_inferred_field(input);
    match field.data_type().clone() {
        DataType::Timestamp(unit, _) => field.with_data_type(DataType::Timestamp(unit, Some(zone_name.into()))),
        DataType::Decimal128(..) => {
            types::with_scale_origin(field, types::get_scale_origin(input).max(ScaleOrigin::Undeclared))
        }
        _ => field,
    }
}

impl Rules {
    /// Converts `expression` to its inferred type, if it has one.
    pub(super) fn resolve_inferred(&self, expression: Expr, schema: &DFSchema) -> Result<Expr> {
        let Some(field) = get_field(&expression, schema) else { return Ok(expression) };
        let Some(inferred_type) = types::get_inferred_type(&field) else { return Ok(expression) };

        let kernel = cast::kernel(&field, inferred_type, &self.options).map_err(external)?;
        let output = resolve_field(&field, self.options.zone.name());
        Ok(KernelCall::wrap(RESOLVE, expression, &field, kernel, output))
    }

    /// Converts every column of `plan` to its inferred type, for a node that compares or combines entire rows.
    pub(super) fn resolve_inferred_columns(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if plan.schema().fields().iter().all(|field| types::get_inferred_type(field).is_none()) {
            return Ok(plan);
        }

        let columns = columns_of(&plan).into_iter().map(|column| self.resolve_inferred(column, plan.schema()));
        let columns = columns.collect::<Result<_>>()?;
        with_columns(&Arc::new(plan), columns).map(Arc::unwrap_or_clone)
    }

    /// Replaces the operands that `expression` uses as text by their text, if their type would print other digits.
    pub(super) fn rewrite_text_operands(&self, expression: &mut Expr, schema: &DFSchema) -> Result<()> {
        let needs_rewrite = |operand: &Expr| {
            KernelCall::get_argument(RESOLVE, operand).is_some() || get_origin(operand, schema) != ScaleOrigin::Declared
        };
        if !super::has_part(expression, needs_rewrite) {
            return Ok(());
        }

        // `convert_to` follows the rules of the `cast` step, which start from the original text.
        if let Expr::ScalarFunction(call) = expression
            && call.name() == "convert_to"
            && let [value, _] = &mut call.args[..]
            && let Some(text) = KernelCall::get_argument(RESOLVE, value)
        {
            *value = text.clone();
            return Ok(());
        }

        for operand in list_text_operands(expression, schema) {
            if needs_rewrite(operand) {
                *operand = self.convert_to_plain_text(take(operand), schema)?;
            }
        }
        Ok(())
    }

    /// Returns the text of `value` as a plain string, with no inferred type.
    pub(super) fn convert_to_plain_text(&self, value: Expr, schema: &DFSchema) -> Result<Expr> {
        let source = KernelCall::get_argument(RESOLVE, &value).cloned().unwrap_or(value);
        let field = source.to_field(schema)?.1;
        let kernel = cast::text(&field, &self.options.zone).map_err(external)?;
        Ok(KernelCall::wrap("text", source, &field, kernel, Type::String.field("")))
    }
}

fn list_text_operands<'a>(expression: &'a mut Expr, schema: &DFSchema) -> Vec<&'a mut Expr> {
    match expression {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => vec![left, right],
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) if field.data_type().is_string() => {
            vec![expr]
        }
        Expr::AggregateFunction(call) if call.func.name() == "string_agg" => call.params.args.iter_mut().collect(),
        Expr::ScalarFunction(call) => {
            let converts_to_string =
                call.name() == "convert_to" && call.args.len() == 2 && constant_text(&call.args[1]) == Some("string");
            if converts_to_string || TEXT_FUNCTIONS.contains(&call.name()) {
                return call.args.iter_mut().take(1).collect();
            }
            if matches!(call.name(), "concat" | "concat_ws") {
                return call.args.iter_mut().collect();
            }

            let fields: Option<Vec<FieldRef>> = call.args.iter().map(|argument| get_field(argument, schema)).collect();
            let coerced_fields = fields.and_then(|fields| fields_with_udf(&fields, call.func.as_ref()).ok());
            let is_choice = matches!(call.name(), "coalesce" | "nullif" | "greatest" | "least" | "nvl2" | "make_array");
            let arguments = call.args.iter_mut().zip(coerced_fields.unwrap_or_default());
            arguments.filter(|(_, field)| !is_choice && field.data_type().is_string()).map(|(text, _)| text).collect()
        }
        _ => Vec::new(),
    }
}
