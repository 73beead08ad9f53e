//! Rejects SQL whose planning would take time or memory that is exponential in its nesting depth.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Visit, Visitor, visit_relations};
use hakobu_sql::{Error, Result};

use super::expressions::name_of;

/// The limit on how many times planning may copy or revisit one subexpression or one `WITH` clause.
const MAX_REPETITIONS: usize = 4096;

pub fn check_nesting(tree: &impl Visit) -> Result<()> {
    tree.visit(&mut NestingCheck::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct NestingCheck {
    /// One entry for each expression that encloses the current one.
    ancestors: Vec<Ancestor>,
    /// For each `WITH` clause so far, by its name in lower case, the number of tables that it expands to.
    table_counts: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
struct Ancestor {
    /// How many times its children are repeated, by it and by the expressions around it.
    repetitions: usize,
    /// Whether it is a `CASE`, or parentheses directly inside one.
    is_case: bool,
}

/// Returns about how many times planning `expression` copies or revisits one of its children.
fn get_repetition_factor(expression: &Expr, is_inside_case: bool) -> usize {
    match expression {
        // DataFusion visits a branch once for its type and once for its nullability, unless the branch is a `CASE` too.
        Expr::Case { .. } if !is_inside_case => 2,
        Expr::Function(call) if name_of(call) == "nvl2" => 2,
        Expr::Between { .. } | Expr::Tuple(_) => 2,
        Expr::InList { expr, list, .. } if matches!(**expr, Expr::Tuple(_)) => list.len(),
        Expr::AnyOp { .. } | Expr::AllOp { .. } => 4,
        _ => 1,
    }
}

impl NestingCheck {
    fn count_tables(&self, query: &Query) -> usize {
        let mut table_count = 0usize;
        let _ = visit_relations(query, |table| {
            let name = table.to_string().trim_matches('"').to_lowercase();
            table_count = table_count.saturating_add(self.table_counts.get(&name).copied().unwrap_or(1));
            ControlFlow::<()>::Continue(())
        });
        table_count
    }
}

impl Visitor for NestingCheck {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        for clause in query.with.iter().flat_map(|with| &with.cte_tables) {
            let table_count = self.count_tables(&clause.query);
            if table_count > MAX_REPETITIONS {
                return ControlFlow::Break(Error::invalid(format!(
                    "the WITH clause `{}` expands to more than {MAX_REPETITIONS} tables, since each use of a clause \
                     is a copy of it. Split the query into several `sql` steps",
                    clause.alias.name.value
                )));
            }
            self.table_counts.insert(clause.alias.name.value.to_lowercase(), table_count);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        let parent = self.ancestors.last().copied().unwrap_or(Ancestor { repetitions: 1, is_case: false });
        let repetitions = parent.repetitions.saturating_mul(get_repetition_factor(expression, parent.is_case));
        if repetitions > MAX_REPETITIONS {
            return ControlFlow::Break(Error::invalid(
                "this SQL nests CASE, BETWEEN, ANY, ALL or tuples too deep: each level doubles the time to plan it. \
                 Compute the inner levels as a column of their own in a `derive` step",
            ));
        }

        let is_case =
            matches!(expression, Expr::Case { .. }) || parent.is_case && matches!(expression, Expr::Nested(_));
        self.ancestors.push(Ancestor { repetitions, is_case });
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.ancestors.pop();
        ControlFlow::Continue(())
    }
}
