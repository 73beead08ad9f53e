//! A `json` value where SQL wants text. DataFusion would take a JSON string with its quotes and escapes.

use std::mem::take;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{Between, BinaryExpr, InList};
use datafusion::logical_expr::{Expr, ExprSchemable};
use hakobu_sql::{Type, types};

use super::{Rules, constant_text, has_part, type_of};

fn is_json(value: &Expr, schema: &DFSchema) -> bool {
    matches!(
        value,
        Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarFunction(_) | Expr::ScalarSubquery(_)
    ) && value.to_field(schema).is_ok_and(|(_, field)| types::is_json(&field))
}

impl Rules {
    pub(super) fn mend_json(&self, expression: &mut Expr, schema: &DFSchema) -> Result<()> {
        if !has_part(expression, |part| is_json(part, schema)) {
            return Ok(());
        }
        let meet =
            |values: Vec<&mut Expr>| self.mend_json_meeting(values.into_iter().map(|value| (value, schema)).collect());
        // A default such as '{}' is JSON too.
        let choose = |mut values: Vec<&mut Expr>| {
            values.retain(|value| !constant_text(value).is_some_and(|text| text.starts_with(['{', '['])));
            meet(values)
        };
        let gives_json = match expression {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.supports_propagation() => {
                meet(vec![left, right]);
                false
            }
            Expr::Between(Between { expr, low, high, .. }) => {
                meet(vec![expr, low, high]);
                false
            }
            Expr::InList(InList { expr, list, .. }) => {
                meet(list.iter_mut().chain([&mut **expr]).collect());
                false
            }
            Expr::Case(case) => {
                let (whens, thens): (Vec<_>, Vec<_>) =
                    case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
                meet(whens.into_iter().chain(case.expr.as_deref_mut()).collect());
                choose(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect())
            }
            Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nullif") => {
                choose(call.args.iter_mut().collect())
            }
            _ if takes_text(expression) => {
                let as_text = |part| if is_json(&part, schema) { self.converted(part, Type::String) } else { part };
                *expression = take(expression).map_children(|part| Ok(Transformed::yes(as_text(part))))?.data;
                false
            }
            _ => false,
        };
        // DataFusion would forget that.
        if gives_json {
            self.convert(expression, Type::Json);
        }
        Ok(())
    }

    /// For values that are compared, or that share a column. They stay JSON only if all are, and it tells whether they do.
    pub(super) fn mend_json_meeting(&self, mut values: Vec<(&mut Expr, &DFSchema)>) -> bool {
        values.retain(|(value, schema)| !type_of(value, schema).is_null());
        let all = values.len();
        values.retain(|(value, schema)| is_json(value, schema));
        let stay = all > 0 && values.len() == all;
        values.into_iter().filter(|_| !stay).for_each(|(value, _)| self.convert(value, Type::String));
        stay
    }
}

fn takes_text(expression: &Expr) -> bool {
    match expression {
        Expr::ScalarFunction(call) => {
            !matches!(call.name(), "json_value" | "json_query" | "convert_to" | "mask_regex" | "replace_regex")
        }
        Expr::AggregateFunction(call) => matches!(call.func.name(), "string_agg" | "array_agg"),
        Expr::WindowFunction(call) => matches!(call.fun.name(), "string_agg" | "array_agg"),
        other => matches!(other, Expr::BinaryExpr(_) | Expr::Like(_) | Expr::Cast(_) | Expr::TryCast(_)),
    }
}
