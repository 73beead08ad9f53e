//! Clauses that DataFusion would misread, or pass over without a word.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, OrderBy, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor, VisitMut,
    VisitorMut,
};
use hakobu_sql::{Error, Result};

use super::{expressions, order, recursion, using, windows};

pub fn mend(tree: &mut impl VisitMut, columns: &[&str]) -> Result<()> {
    let columns = columns.iter().map(ToString::to_string).collect();
    tree.visit(&mut Mending { columns }).break_value().map_or(Ok(()), Err)
}

struct Mending {
    /// The input's, and those that the subqueries so far have named.
    columns: HashSet<String>,
}

fn unless_failed(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub fn refuse_if(is_there: bool, refusal: &str) -> Result<()> {
    if is_there { Err(Error::invalid(refusal)) } else { Ok(()) }
}

impl VisitorMut for Mending {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(with) = &mut query.with {
            // What reads such a table would keep the types that it had before the rules.
            with.cte_tables.iter_mut().for_each(|table| table.materialized = None);
            recursion::widen(with);
        }
        unless_failed(mend_body(&mut query.body, &mut query.order_by, &mut self.columns))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        unless_failed(match table {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => {
                refuse_if(sample.is_some(), "TABLESAMPLE is not supported. Write WHERE random() < 0.1")
            }
            TableFactor::NestedJoin { table_with_joins, .. } => using::check_nested(table_with_joins),
            _ => Ok(()),
        })
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        unless_failed(expressions::mend(expression))
    }
}

fn mend_body(body: &mut SetExpr, order: &mut Option<OrderBy>, columns: &mut HashSet<String>) -> Result<()> {
    match body {
        SetExpr::Select(select) => {
            refuse_ignored(select)?;
            windows::inherit(select, order)?;
            order::settle_names(select, order, columns)?;
            columns.extend(order::aliases(select).map(|(_, name)| name.value.clone()));
            using::merge_keys(select, order)
        }
        SetExpr::SetOperation { left, op, set_quantifier, right } => {
            refuse_if(
                *op != SetOperator::Union && *set_quantifier == SetQuantifier::All,
                "EXCEPT ALL and INTERSECT ALL are not supported. Leave out ALL, or tell equal rows apart with row_number()",
            )?;
            [left, right].into_iter().try_for_each(|side| mend_body(side, &mut None, columns))
        }
        _ => Ok(()),
    }
}

fn refuse_ignored(select: &Select) -> Result<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let picks_by_pattern = |item: &SelectItem| matches!(item, SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) if options.opt_ilike.is_some());
    refuse_if(!modifiers.is_empty(), "nothing may follow the keys of GROUP BY. Write GROUP BY ROLLUP (a, b), or CUBE")?;
    refuse_if(select.top.is_some(), "TOP is not supported. End the query with LIMIT")?;
    refuse_if(select.prewhere.is_some(), "PREWHERE is not supported. Write WHERE")?;
    refuse_if(!select.connect_by.is_empty(), "CONNECT BY is not supported. Write WITH RECURSIVE")?;
    refuse_if(select.exclude.is_some(), "EXCLUDE must come right after `*`")?;
    refuse_if(select.projection.iter().any(picks_by_pattern), "`* ILIKE` is not supported. Name the columns")
}

/// Visits the expressions of `tree` from the inside out, but not those of its subqueries, which have names of their own.
pub fn each_own_expression(tree: &mut impl VisitMut, visit: impl FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    struct Own<Visit> {
        depth: usize,
        visit: Visit,
    }

    impl<Visit: FnMut(&mut Expr) -> Result<()>> VisitorMut for Own<Visit> {
        type Break = Error;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
            unless_failed(if self.depth == 0 { (self.visit)(expression) } else { Ok(()) })
        }
    }

    tree.visit(&mut Own { depth: 0, visit }).break_value().map_or(Ok(()), Err)
}
