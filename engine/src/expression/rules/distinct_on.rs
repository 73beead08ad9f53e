//! `DISTINCT ON` as a window. DataFusion would make each column an ordered aggregate, which takes ten times as long.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use hakobu_sql::Error;

use super::plans::named_as;
use crate::expression::errors::external;

/// A column that no query can name.
const TURN: &str = "\0turn";

pub fn as_window(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // A subquery that reads its outer row may have groups, but no window.
    let is_correlated = |node: &LogicalPlan| !node.all_out_ref_exprs().is_empty();
    let DistinctOn { on_expr, select_expr, sort_expr, input, schema } = match &node {
        LogicalPlan::Distinct(Distinct::On(distinct)) if !is_correlated(&node) => distinct.clone(),
        _ => return Ok(Transformed::no(node)),
    };
    if on_expr.iter().any(|key| key.as_literal().is_some()) {
        return Err(external(Error::invalid("DISTINCT ON takes columns by their names, not by their numbers")));
    }
    let mut by_keys = sort_expr.unwrap_or_default();
    let within_keys = by_keys.split_off(on_expr.len().min(by_keys.len()));
    let turn = row_number().partition_by(on_expr);
    let turn = if within_keys.is_empty() { turn } else { turn.order_by(within_keys) }.build()?;
    let firsts = LogicalPlanBuilder::from(input).window([turn.alias(TURN)])?.filter(ident(TURN).eq(lit(1u64)))?;
    let sorted = if by_keys.is_empty() { firsts } else { firsts.sort(by_keys)? };
    let columns = named_as(&schema, select_expr.into_iter().map(Expr::unalias));
    sorted.project(columns)?.build().map(Transformed::yes)
}
