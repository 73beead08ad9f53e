//! Which input columns a SQL expression or query masks, and which can reach its result unmasked.

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};

use super::summary::is_masking_function;
use crate::plan::ColumnSet;

/// Returns the input columns that a column reference stands for.
type ResolveColumn<'a> = &'a dyn Fn(&Column) -> ColumnSet;

#[derive(Default)]
pub struct ExposureTracer {
    /// The input columns that were arguments of a masking function so far.
    pub masked: ColumnSet,
}

impl ExposureTracer {
    /// Returns the input columns whose values can reach the result of `expression` unmasked.
    pub fn trace_expression(&mut self, expression: &Expr, resolve: ResolveColumn) -> ColumnSet {
        let mut exposed = ColumnSet::new();
        let visit = |node: &Expr| {
            match node {
                Expr::Column(column) => exposed.extend(resolve(column)),
                Expr::ScalarSubquery(query) => exposed.extend(self.trace_plan(&query.subquery).into_iter().flatten()),
                Expr::ScalarFunction(call) if is_masking_function(call.name()) => {
                    let arguments = self.trace_arguments(&call.args, resolve);
                    self.masked.extend(arguments);
                }
                Expr::AggregateFunction(call) if call.func.name() == "count" => {}
                Expr::AggregateFunction(call) => exposed.extend(self.trace_arguments(&call.params.args, resolve)),
                Expr::WindowFunction(call) => exposed.extend(self.trace_arguments(&call.params.args, resolve)),
                _ if is_predicate(node) => {}
                _ => return Ok(TreeNodeRecursion::Continue),
            }
            Ok(TreeNodeRecursion::Jump)
        };
        expression.apply(visit).ok();
        exposed
    }

    fn trace_arguments(&mut self, arguments: &[Expr], resolve: ResolveColumn) -> ColumnSet {
        arguments.iter().flat_map(|argument| self.trace_expression(argument, resolve)).collect()
    }

    /// Returns, for each column of `plan`, the columns of the table `input` whose values can reach it unmasked.
    pub fn trace_plan(&mut self, plan: &LogicalPlan) -> Vec<ColumnSet> {
        let inputs = plan.inputs();
        let traced: Vec<Vec<ColumnSet>> = inputs.iter().map(|input| self.trace_plan(input)).collect();
        let find_column = |column: &Column| {
            let mut inputs = inputs.iter().zip(&traced);
            inputs.find_map(|(input, traced)| traced.get(input.schema().maybe_index_of_column(column)?)).cloned()
        };
        // A column of unknown origin may come from any input column.
        let list_all = || traced.iter().flatten().flatten().copied().collect::<ColumnSet>();
        let resolve = |column: &Column| find_column(column).unwrap_or_else(list_all);

        let indices = 0..plan.schema().fields().len();
        match plan {
            LogicalPlan::TableScan(scan) if scan.table_name.table().eq_ignore_ascii_case("input") => {
                let to_input = |index| scan.projection.as_ref().map_or(index, |projection| projection[index]);
                indices.map(|index| ColumnSet::from([to_input(index)])).collect()
            }
            LogicalPlan::Projection(projection) => {
                projection.expr.iter().map(|expression| self.trace_expression(expression, &resolve)).collect()
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => indices
                .map(|index| traced.iter().filter_map(|input| input.get(index)).flatten().copied().collect())
                .collect(),
            LogicalPlan::RecursiveQuery(_) => vec![list_all(); indices.len()],
            _ => {
                let expressions = plan.expressions();
                let trace_column = |column: &Column| {
                    let is_named = |expression: &&Expr| expression.schema_name().to_string() == column.name;
                    find_column(column)
                        .or_else(|| Some(self.trace_expression(expressions.iter().find(is_named)?, &resolve)))
                        .unwrap_or_else(list_all)
                };
                plan.schema().columns().iter().map(trace_column).collect()
            }
        }
    }
}

/// Returns whether `expression` only tests its operands.
fn is_predicate(expression: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expression {
        Expr::BinaryExpr(binary) => {
            matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
        }
        other => matches!(other, Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Like(_) | Expr::InList(_)),
    }
}
