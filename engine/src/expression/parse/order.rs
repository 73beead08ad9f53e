//! A name inside an `ORDER BY` expression that is both a column's and a result's, as `n` in `SELECT -n AS n … ORDER BY n + 1`.
//! DataFusion takes the result, even inside an aggregate, where PostgreSQL and DuckDB take the column.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderBy, OrderByKind, Select, SelectItem, TableWithJoins, Visit, visit_expressions,
};
use hakobu_sql::{Error, Result};

use super::clauses::each_own_expression;
use super::expressions::{column_name, name_of};
use super::using::column_of;
use crate::expression::vocabulary::aggregate;

/// `columns` are the names that the tables of `select` may have.
pub fn settle_names(select: &Select, order: &mut Option<OrderBy>, columns: &HashSet<String>) -> Result<()> {
    let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order else { return Ok(()) };
    let hides_column = |(value, name): &(&Expr, &Ident)| {
        !is_column(value, name) && (columns.contains(&name.value) || mentions(&select.projection, name))
    };
    let hiding: Vec<_> =
        aliases(select).chain(replacements(select)).filter(hides_column).map(|(_, name)| name).collect();
    for key in keys.iter_mut().map(|key| &mut key.expr) {
        hiding.iter().try_for_each(|name| settle(key, name, select))?;
    }
    Ok(())
}

fn settle(key: &mut Expr, name: &Ident, select: &Select) -> Result<()> {
    let is_bare = |part: &Expr| matches!(part, Expr::Identifier(own) if own.value == name.value);
    let is_aggregate = |part: &Expr| matches!(part, Expr::Function(call) if call.over.is_none() && aggregate(&name_of(call)).is_some());
    if matches!(key, Expr::Identifier(_)) {
        return Ok(());
    }
    if let Some((_, same)) = aliases(select).find(|(value, _)| *value == key && mentions(*value, name)) {
        *key = Expr::Identifier(same.clone());
        return Ok(());
    }
    if let [TableWithJoins { relation, joins }] = &select.from[..]
        && let Some(column) = column_of(relation, name).filter(|_| joins.is_empty())
    {
        let mut qualify = |part: &mut Expr| {
            if is_bare(part) {
                *part = column.clone();
            }
            Ok(())
        };
        each_own_expression(
            key,
            |call| if is_aggregate(call) { each_own_expression(call, &mut qualify) } else { Ok(()) },
        )?;
    }
    // After grouping, only the keys and aggregates can read the column.
    let may_read_column = match &select.group_by {
        GroupByExpr::Expressions(groups, _) if groups.is_empty() => true,
        groups => mentions(groups, name) || any_part(key, |call| is_aggregate(call) && any_part(call, is_bare)),
    };
    if is_column(key, name) || may_read_column && any_part(key, is_bare) {
        return Err(Error::invalid(format!(
            "`{}` in ORDER BY is the name of a column and of a result. Give the result another name",
            name.value
        )));
    }
    Ok(())
}

pub fn aliases(select: &Select) -> impl Iterator<Item = (&Expr, &Ident)> {
    select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((expr, alias)),
        _ => None,
    })
}

fn replacements(select: &Select) -> impl Iterator<Item = (&Expr, &Ident)> {
    let lists = select.projection.iter().filter_map(|item| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => options.opt_replace.as_ref(),
        _ => None,
    });
    lists.flat_map(|list| &list.items).map(|item| (&item.expr, &item.column_name))
}

fn is_column(value: &Expr, name: &Ident) -> bool {
    column_name(value).is_some_and(|own| own.value == name.value)
}

fn mentions(tree: &impl Visit, name: &Ident) -> bool {
    any_part(tree, |part| is_column(part, name))
}

fn any_part(tree: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(tree, |part| if test(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}
