//! Comparisons of tuples such as `(a, b)`, member by member. DataFusion compares structs, where no rule for types or nulls applies.

use datafusion::sql::sqlparser::ast::BinaryOperator::{self, And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator};

/// `None` for anything else, and for tuples of different lengths.
pub fn spelled_out(expression: &Expr) -> Option<Expr> {
    let (holds, is_negated) = match expression {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq), right } => (equal(left, right)?, *op == NotEq),
        Expr::BinaryOp { left, op: op @ (Lt | LtEq | Gt | GtEq), right } => (ordered(left, op, right)?, false),
        Expr::InList { expr, list, negated } => {
            (joined(list.iter().map(|other| equal(expr, other)).collect::<Option<_>>()?, &Or)?, *negated)
        }
        _ => return None,
    };
    let holds = Expr::Nested(holds.into());
    Some(if is_negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: holds.into() } } else { holds })
}

fn binary(left: Expr, op: &BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op: op.clone(), right: right.into() }
}

fn pairs(left: &Expr, right: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    (left.len() == right.len()).then(|| left.iter().cloned().zip(right.iter().cloned()).collect())
}

fn equal(left: &Expr, right: &Expr) -> Option<Expr> {
    joined(pairs(left, right)?.into_iter().map(|(one, other)| binary(one, &Eq, other)).collect(), &And)
}

fn ordered(left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Expr> {
    let (mut pairs, strict) = (pairs(left, right)?, if matches!(op, Lt | LtEq) { &Lt } else { &Gt });
    let last = pairs.pop().map(|(one, other)| binary(one, op, other))?;
    Some(pairs.into_iter().rfold(last, |rest, (one, other)| {
        binary(binary(one.clone(), strict, other.clone()), &Or, binary(binary(one, &Eq, other), &And, rest))
    }))
}

/// By halves, since planning recurses on each level.
fn joined(mut parts: Vec<Expr>, op: &BinaryOperator) -> Option<Expr> {
    if parts.len() < 2 {
        return parts.pop();
    }
    let later = parts.split_off(parts.len() / 2);
    Some(binary(joined(parts, op)?, op, joined(later, op)?))
}
