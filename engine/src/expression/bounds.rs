//! Limits that a condition puts on columns, so that a source can pass over the rows outside them.

use arrow::datatypes::Field;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use hakobu_connectors::source::{Bound, conform, usual_field};

use super::lineage::scans;

/// Every row that satisfies `condition` is within these. There are none if it could fail on a row.
pub fn of_condition(condition: &Expr, column_of: &dyn Fn(&str) -> Option<usize>) -> Vec<Bound> {
    let may_fail = |part: &Expr| {
        Ok(match part {
            Expr::BinaryExpr(binary) => !binary.op.supports_propagation() && !binary.op.is_logic_operator(),
            other => !matches!(
                other,
                Expr::Column(_)
                    | Expr::Literal(..)
                    | Expr::InList(_)
                    | Expr::IsNull(_)
                    | Expr::IsNotNull(_)
                    | Expr::Not(_)
            ),
        })
    };
    if condition.exists(may_fail).unwrap_or(true) {
        return Vec::new();
    }
    split_conjunction(condition).into_iter().filter_map(|part| of_comparison(part, column_of)).collect()
}

fn of_comparison(comparison: &Expr, column_of: &dyn Fn(&str) -> Option<usize>) -> Option<Bound> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = comparison else { return None };
    let column = column_of(&left.try_as_col()?.name)?;
    let value = right.as_literal()?.to_array().ok().filter(|value| value.is_valid(0))?;
    let value = conform(&value, &usual_field(&Field::new("", value.data_type().clone(), true))).ok()?;
    let side = |ops: [Operator; 3]| ops.contains(op).then(|| value.clone());
    let least = side([Operator::Gt, Operator::GtEq, Operator::Eq]);
    let most = side([Operator::Lt, Operator::LtEq, Operator::Eq]);
    (least.is_some() || most.is_some()).then_some(Bound { column, least, most })
}

/// Those of a filter that comes straight after the scan, if the query has no other scan.
pub fn of_query(plan: &LogicalPlan, column_of: &dyn Fn(&str) -> Option<usize>) -> Vec<Bound> {
    if scans(plan) == 1 { above_scan(plan, column_of) } else { Vec::new() }
}

fn above_scan(plan: &LogicalPlan, column_of: &dyn Fn(&str) -> Option<usize>) -> Vec<Bound> {
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::Filter(filter), [LogicalPlan::TableScan(scan)]) if scan.fetch.is_none() => {
            of_condition(&filter.predicate, column_of)
        }
        (_, inputs) => inputs.iter().flat_map(|input| above_scan(input, column_of)).collect(),
    }
}
