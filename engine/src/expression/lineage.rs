//! What a query does with the columns of its input.

use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// The nodes that are counted, in subqueries too.
pub fn count(plan: &LogicalPlan, is_counted: fn(&LogicalPlan) -> bool) -> usize {
    let mut count = 0;
    let visit = |node: &LogicalPlan| {
        count += usize::from(is_counted(node));
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(visit).ok();
    count
}

pub fn scans(plan: &LogicalPlan) -> usize {
    count(plan, |node| matches!(node, LogicalPlan::TableScan(_)))
}

pub fn columns_read(plan: &LogicalPlan, width: usize) -> Result<Vec<bool>, DataFusionError> {
    let mut reads = vec![false; width];
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            for (column, read) in reads.iter_mut().enumerate() {
                *read |= scan.projection.as_ref().is_none_or(|columns| columns.contains(&column));
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(reads)
}

pub fn columns_grouped_by(plan: &LogicalPlan, names: &[&str]) -> Vec<usize> {
    let keys = if let LogicalPlan::Aggregate(aggregate) = plan { &aggregate.group_expr[..] } else { &[] };
    let keys = grouping_set_to_exprlist(keys).unwrap_or_default().into_iter().filter_map(Expr::try_as_col);
    let own = keys.filter_map(|key| names.iter().position(|name| *name == key.name));
    own.chain(plan.inputs().into_iter().flat_map(|input| columns_grouped_by(input, names))).collect()
}

/// How many `SELECT`s a column of the result has passed under its name in the input. `None` if the query has named it.
pub fn selects_passed(plan: &LogicalPlan, column: usize) -> Option<usize> {
    let (below, own) = match plan {
        LogicalPlan::TableScan(_) => return Some(0),
        LogicalPlan::Projection(projection) => (projection.expr[column].try_as_col()?.clone(), 1),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
            return selects_passed(plan.inputs().first()?, column);
        }
        _ => (plan.schema().qualified_field(column).into(), 0),
    };
    let (input, column) =
        plan.inputs().into_iter().find_map(|input| Some((input, input.schema().maybe_index_of_column(&below)?)))?;
    Some(own + selects_passed(input, column)?)
}
