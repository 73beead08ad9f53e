//! What DataFusion would accept, and give a wrong value for.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::{BinaryExpr, Cast, Exists, InSubquery, TryCast, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, Operator, SkipType, Subquery, WindowFrameBound, WindowFrameUnits,
};
use hakobu_sql::Error;

use super::decimal_aggregates::COUNT_PREFIX;
use super::{constant_text, is_time, places, type_of};
use crate::expression::errors::external;

const NUMBER_AS_DATE: &str =
    "a number is not a date. For one such as 20260309, write to_date(CAST(n AS VARCHAR), '%Y%m%d')";

const LOST_ROWS: &str = "EXISTS and IN cannot take a subquery that reads the outer row and has OFFSET, or such an aggregate \
    without GROUP BY. Compare with its value instead, as in (SELECT count(*) …) = 0";

pub fn check(expression: &Expr, schema: &DFSchema) -> Result<()> {
    let is_null = |distance: &Expr| distance.exists(|part| Ok(part.as_literal().is_some_and(ScalarValue::is_null)));
    let refusal = match expression {
        Expr::SimilarTo(_) => "SIMILAR TO is not supported. Use LIKE or `matches_regex`",
        Expr::WindowFunction(call)
            if matches!(call.fun.name(), "lag" | "lead")
                && (call.params.args.get(1).map_or(Ok(false), is_null)?
                    || call.params.args.iter().skip(1).any(Expr::any_column_refs)) =>
        {
            "`lag` and `lead` take a constant number of rows, and a constant default. For another default, use `coalesce`"
        }
        Expr::WindowFunction(call)
            if matches!((call.fun.name(), &call.params.args[..]), ("lag" | "lead", [value, _, default])
                if places(&type_of(value, schema)).is_some_and(|own| places(&type_of(default, schema)) > Some(own))) =>
        {
            "the default of `lag` or `lead` has more places than its column. Use `coalesce` instead"
        }
        Expr::WindowFunction(call) if has_bare_range(&call.params, schema) => {
            "a RANGE of dates or timestamps needs a unit, as in INTERVAL '7 days' PRECEDING"
        }
        Expr::AggregateFunction(call)
            if call.params.distinct
                && ["corr", "covar", "regr_"].iter().any(|kind| call.func.name().starts_with(kind)) =>
        {
            "this aggregate does not take DISTINCT. Select the distinct pairs in a subquery"
        }
        Expr::Exists(Exists { subquery, .. }) if loses_rows(subquery, true)? => LOST_ROWS,
        Expr::InSubquery(InSubquery { subquery, negated, .. }) if loses_rows(subquery, *negated)? => LOST_ROWS,
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            match (type_of(expr, schema), field.data_type()) {
                (number, DataType::Date32) if number.is_numeric() => NUMBER_AS_DATE,
                (time, number) if is_time(&time) && number.is_numeric() => {
                    "a date or timestamp is not a number. Use `to_unix_time`, or CAST(strftime(x, '%Y%m%d') AS BIGINT)"
                }
                _ => return Ok(()),
            }
        }
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("to_char", [time, format])
                if type_of(time, schema).is_temporal()
                    && constant_text(format).is_some_and(|format| !format.contains('%')) =>
            {
                "`to_char` takes a format such as '%Y-%m-%d'"
            }
            ("to_date", [number]) if type_of(number, schema).is_numeric() => NUMBER_AS_DATE,
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    Err(external(Error::invalid(refusal)))
}

/// DataFusion would count it in months.
fn has_bare_range(
    WindowFunctionParams { window_frame: frame, order_by, .. }: &WindowFunctionParams,
    schema: &DFSchema,
) -> bool {
    let is_bare = |bound: &WindowFrameBound| {
        matches!(bound, WindowFrameBound::Preceding(length) | WindowFrameBound::Following(length)
            if length.try_as_str().flatten().is_some_and(|length| length.trim().parse::<f64>().is_ok()))
    };
    frame.units == WindowFrameUnits::Range
        && order_by.iter().any(|key| is_time(&type_of(&key.expr, schema)))
        && (is_bare(&frame.start_bound) || is_bare(&frame.end_bound))
}

/// DataFusion makes it a join, in which an outer row that matches nothing has no aggregate.
/// That is harmless where the aggregate would be null, unless the test `minds_null`.
fn loses_rows(subquery: &Subquery, minds_null: bool) -> Result<bool> {
    // The count of an average is not visible to the query.
    let is_count = |field: &FieldRef| !field.is_nullable() && !field.name().starts_with(COUNT_PREFIX);
    let mut is_lost = false;
    subquery.subquery.apply(|node| {
        let counts_rows = match node {
            LogicalPlan::Filter(having) if needs_rows(having) => return Ok(TreeNodeRecursion::Stop),
            LogicalPlan::Aggregate(aggregate) => {
                aggregate.group_expr.is_empty() && (minds_null || aggregate.schema.fields().iter().any(is_count))
            }
            LogicalPlan::Limit(limit) => !matches!(limit.get_skip_type()?, SkipType::Literal(0)),
            _ => false,
        };
        is_lost |= counts_rows && node.exists(|below| Ok(below.contains_outer_reference()))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_lost)
}

/// Whether it is like `HAVING count(*) > 1`, and so drops the aggregate of no rows anyway.
fn needs_rows(Filter { predicate, input, .. }: &Filter) -> bool {
    let (LogicalPlan::Aggregate(_), Expr::BinaryExpr(BinaryExpr { left, op, right })) = (&**input, predicate) else {
        return false;
    };
    let least = match op {
        Operator::Gt => 0,
        Operator::GtEq | Operator::Eq => 1,
        _ => return false,
    };
    let is_column = matches!(left.clone().unalias(), Expr::Column(_));
    is_column && matches!(right.as_literal(), Some(ScalarValue::Int64(Some(limit))) if *limit >= least)
}
