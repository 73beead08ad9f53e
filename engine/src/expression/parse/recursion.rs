//! Each value of a recursive query is given the widest type of its kind. DataFusion wants one type in all rounds.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, SelectItem, SetExpr, Value, With, visit_expressions,
};

use super::expressions::{call, column_name, name_of, take};
use crate::expression::rules::{WIDEST, is_unconstrained_decimal};

pub fn widen(with: &mut With) {
    for table in with.cte_tables.iter_mut().filter(|_| with.recursive) {
        if let SetExpr::SetOperation { left, right, .. } = &mut *table.query.body {
            let quotient_columns = [list_quotient_columns(left), list_quotient_columns(right)].concat();
            for term in [left, right] {
                widen_term(term, !table.alias.columns.is_empty(), &quotient_columns);
            }
        }
    }
}

/// Returns the indexes of the columns of `term` that contain a division, an average or a cast to `numeric`.
fn list_quotient_columns(term: &SetExpr) -> Vec<usize> {
    let find_division = |expression: &Expr| match expression {
        Expr::BinaryOp { op: BinaryOperator::Divide, .. } => ControlFlow::Break(()),
        Expr::Cast { data_type, .. } if is_unconstrained_decimal(data_type) => ControlFlow::Break(()),
        Expr::Function(call) if name_of(call) == "avg" => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };

    let mut indexes = Vec::new();
    match term {
        SetExpr::Select(select) => {
            for (index, item) in select.projection.iter().enumerate() {
                let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { continue };
                let declares_type =
                    matches!(expr, Expr::Cast { data_type, .. } if !is_unconstrained_decimal(data_type));
                if !declares_type && visit_expressions(expr, find_division).is_break() {
                    indexes.push(index);
                }
            }
        }
        SetExpr::Query(inner) => return list_quotient_columns(&inner.body),
        _ => {}
    }
    indexes
}

/// With `has_names` the table names its columns, so those of the term need only differ.
fn widen_term(term: &mut SetExpr, has_names: bool, quotient_columns: &[usize]) {
    let widened = |value: &mut Expr, index: usize| {
        let division_flag = quotient_columns.contains(&index).then(|| Expr::value(Value::Boolean(true)));
        call(WIDEST, [*take(value)].into_iter().chain(division_flag))
    };
    match term {
        SetExpr::Select(select) => {
            for (position, item) in select.projection.iter_mut().enumerate() {
                let (expr, alias) = match item {
                    SelectItem::ExprWithAlias { expr, alias } => (expr, alias.clone()),
                    SelectItem::UnnamedExpr(expr) => {
                        let name = column_name(expr).filter(|_| !has_names).cloned();
                        (expr, name.unwrap_or_else(|| Ident::new(format!("column{}", position + 1))))
                    }
                    _ => continue,
                };
                *item = SelectItem::ExprWithAlias { expr: widened(expr, position), alias };
            }
        }
        SetExpr::Values(values) => {
            for (index, value) in values.rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
                *value = widened(value, index);
            }
        }
        SetExpr::Query(inner) => widen_term(&mut inner.body, has_names, quotient_columns),
        _ => {}
    }
}
