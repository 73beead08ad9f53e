//! The key of an outer join with `USING`. DataFusion takes it from one side, and so gives null where only the other has it.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Join, JoinConstraint, JoinOperator, OrderBy, OrderByKind, ReplaceSelectElement, ReplaceSelectItem,
    Select, SelectItem, TableFactor, TableWithJoins,
};
use hakobu_sql::{Error, Result};

use super::clauses::each_own_expression;
use super::expressions::call;

/// The side whose unmatched rows are kept.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Neither,
    Left,
    Right,
    Both,
}

struct Key {
    name: Ident,
    value: Expr,
    /// Whether `value` is the first table's column, which is what DataFusion takes the bare name for.
    is_leftmost: bool,
}

fn kept_and_constraint(join: &Join) -> Option<(Kept, &JoinConstraint)> {
    match &join.join_operator {
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => Some((Kept::Neither, constraint)),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => Some((Kept::Left, constraint)),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => Some((Kept::Right, constraint)),
        JoinOperator::FullOuter(constraint) => Some((Kept::Both, constraint)),
        _ => None,
    }
}

fn is_outer_by_names(join: &Join) -> bool {
    matches!(kept_and_constraint(join), Some((kept, JoinConstraint::Using(_) | JoinConstraint::Natural)) if kept != Kept::Neither)
}

pub fn check_nested(tables: &TableWithJoins) -> Result<()> {
    match tables.joins.iter().any(is_outer_by_names) {
        true => Err(Error::invalid(
            "an outer join in parentheses cannot have USING or NATURAL. Write ON, or use a subquery",
        )),
        false => Ok(()),
    }
}

pub fn column_of(table: &TableFactor, name: &Ident) -> Option<Expr> {
    let table = match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => &alias.name,
        TableFactor::Table { name, .. } => name.0.last()?.as_ident()?,
        _ => return None,
    };
    Some(Expr::CompoundIdentifier(vec![table.clone(), name.clone()]))
}

fn keys_of(tables: &TableWithJoins) -> Result<Vec<Key>> {
    let mut keys: Vec<Key> = Vec::new();
    for (index, join) in tables.joins.iter().enumerate() {
        let (kept, names) = match kept_and_constraint(join) {
            Some((kept, JoinConstraint::Using(names))) => (kept, names),
            Some((_, JoinConstraint::Natural)) => {
                return Err(Error::invalid("NATURAL cannot be used with outer joins. Name the keys with USING (…)"));
            }
            _ => continue,
        };
        for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
            let earlier = keys.iter().position(|key| key.name.value == name.value).map(|at| keys.remove(at));
            let left = match earlier {
                Some(Key { is_leftmost: false, .. }) => {
                    return Err(Error::invalid(format!(
                        "`{}` cannot be in USING again after a RIGHT or FULL JOIN. Put that join in a subquery",
                        name.value
                    )));
                }
                Some(key) => Some(key.value),
                None => column_of(&tables.relation, name).filter(|_| index == 0),
            };
            let left = left.unwrap_or_else(|| Expr::Identifier(name.clone()));
            let right = || {
                column_of(&join.relation, name)
                    .ok_or_else(|| Error::invalid("the right side of this join needs a name. Give it one with AS"))
            };
            let value = match kept {
                Kept::Neither | Kept::Left => left,
                Kept::Right => right()?,
                Kept::Both => call("coalesce", [left, right()?]),
            };
            keys.push(Key { name: name.clone(), value, is_leftmost: matches!(kept, Kept::Neither | Kept::Left) });
        }
    }
    Ok(keys)
}

/// What the result has under the name of `key`.
fn shown<'a>(select: &'a Select, key: &'a Key) -> Option<&'a Expr> {
    select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => (alias.value == key.name.value).then_some(expr),
        SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)) => {
            (path.last()?.value == key.name.value).then_some(expr)
        }
        SelectItem::Wildcard(options) if options.opt_exclude.is_none() && options.opt_except.is_none() => {
            Some(&key.value)
        }
        _ => None,
    })
}

/// DataFusion finds the bare key of an inner join in every clause but this.
fn spell_out_in_where(select: &mut Select) -> Result<()> {
    let inner = select.from.iter().filter(|tables| !tables.joins.iter().any(is_outer_by_names));
    let keys: Vec<Key> = inner.flat_map(keys_of).flatten().collect();
    each_own_expression(&mut select.selection, |part| {
        if let Some(key) =
            keys.iter().find(|key| matches!(part, Expr::Identifier(name) if name.value == key.name.value))
        {
            *part = key.value.clone();
        }
        Ok(())
    })
}

/// Spells out what each key's bare name stands for, and what `*` has in its place.
pub fn merge_keys(select: &mut Select, order: &mut Option<OrderBy>) -> Result<()> {
    spell_out_in_where(select)?;
    let outer = select.from.iter().filter(|tables| tables.joins.iter().any(is_outer_by_names));
    let keys: Vec<Key> = outer.map(keys_of).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let key_named = |expression: &Expr| match expression {
        Expr::Identifier(name) => keys.iter().find(|key| key.name.value == name.value),
        _ => None,
    };
    let spell_out = |expression: &mut Expr| {
        if let Some(key) = key_named(expression) {
            *expression = key.value.clone();
        }
        Ok(())
    };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && let Some(key) = key_named(expr)
        {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: key.name.clone() };
        }
    }
    each_own_expression(select, spell_out)?;
    if let Some(OrderBy { kind: OrderByKind::Expressions(sorted), .. }) = order {
        for by in sorted {
            // The result's column comes before the input's.
            match keys.iter().find(|key| key.value == by.expr && shown(select, key) == Some(&key.value)) {
                Some(key) => by.expr = Expr::Identifier(key.name.clone()),
                None if key_named(&by.expr).is_some_and(|key| shown(select, key).is_some()) => {}
                None => each_own_expression(by, spell_out)?,
            }
        }
    }
    for key in &keys {
        for item in &mut select.projection {
            if let SelectItem::Wildcard(options) = item {
                // The first for a name counts, so the query's own comes before this.
                let own =
                    ReplaceSelectElement { expr: key.value.clone(), column_name: key.name.clone(), as_keyword: true };
                options.opt_replace.get_or_insert(ReplaceSelectItem { items: Vec::new() }).items.push(own.into());
            }
        }
    }
    Ok(())
}
