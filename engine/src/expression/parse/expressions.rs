//! Operators, numbers and types that DataFusion reads otherwise than most SQL does.

use std::mem::replace;

use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, BitwiseAnd, BitwiseOr, BitwiseXor, Custom, Divide, Minus, Modulo, Multiply, PGBitwiseShiftLeft,
    PGBitwiseShiftRight, Plus, StringConcat,
};
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
    UnaryOperator, Value, ValueWithSpan,
};
use hakobu_sql::{Error, Result};

use super::clauses::refuse_if;
use super::tokens::{IS_DISTINCT, IS_NOT_DISTINCT};
use super::tuples;
use crate::expression::vocabulary::{aggregate, window};

/// Their results are unsigned, and would become decimals beside a long.
const COUNTS: [&str; 13] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "approx_distinct",
    "cardinality",
    "array_length",
    "list_length",
    "array_ndims",
    "array_position",
    "list_position",
    "array_indexof",
    "list_indexof",
];

pub fn take(expression: &mut Expr) -> Box<Expr> {
    replace(expression, Expr::value(Value::Null)).into()
}

fn cast(expr: Box<Expr>, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None }
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn is_bitwise(operator: &BinaryOperator) -> bool {
    matches!(operator, BitwiseAnd | BitwiseOr | PGBitwiseShiftLeft | PGBitwiseShiftRight)
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(Eq, NotEq), (NotEq, Eq), (Lt, GtEq), (GtEq, Lt), (Gt, LtEq), (LtEq, Gt)];
    pairs.into_iter().find_map(|(one, other)| (one == *comparison).then_some(other))
}

/// Builds `left op right` for an arithmetic `op`, which has a higher precedence than `||`, as in PostgreSQL.
///
/// The parser gives `||` the precedence of `*`, so either operand may be a concatenation without parentheses. `op` then
/// applies to the last term of `left` and the first term of `right`.
fn build_arithmetic(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    match (left, right) {
        (left, Expr::BinaryOp { left: prefix, op: StringConcat, right: suffix }) => {
            let prefix = build_arithmetic(left, op, *prefix);
            Expr::BinaryOp { left: Box::new(prefix), op: StringConcat, right: suffix }
        }
        (Expr::BinaryOp { left: prefix, op: StringConcat, right: suffix }, right) => {
            let suffix = Expr::BinaryOp { left: suffix, op, right: Box::new(right) };
            Expr::BinaryOp { left: prefix, op: StringConcat, right: Box::new(suffix) }
        }
        (left, right) => Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) },
    }
}

pub fn mend(expression: &mut Expr) -> Result<()> {
    if let Some(spelled_out) = tuples::spelled_out(expression) {
        *expression = spelled_out;
    }
    match expression {
        Expr::BinaryOp { op: BitwiseXor, .. } => {
            return Err(Error::invalid("`^` has two meanings in SQL. Write power(a, b), or a XOR b"));
        }
        Expr::BinaryOp { left, op: op @ (Plus | Minus | Multiply | Divide | Modulo), right } => {
            *expression = build_arithmetic(*take(left), op.clone(), *take(right));
        }
        Expr::BinaryOp { left, op, right } if is_bitwise(op) => {
            let is_other = |side: &Expr| matches!(side, Expr::BinaryOp { op: own, .. } if is_bitwise(own) && own != op);
            refuse_if(
                is_other(left) || is_other(right),
                "databases differ on the order of &, |, << and >>. Use parentheses, as in (n >> 1) & 1",
            )?;
        }
        Expr::BinaryOp { left, op: Custom(operator), right } => match operator.as_str() {
            IS_DISTINCT => *expression = Expr::IsDistinctFrom(take(left), take(right)),
            IS_NOT_DISTINCT => *expression = Expr::IsNotDistinctFrom(take(left), take(right)),
            _ => {}
        },
        // DataFusion minds a null in the list for ALL alone.
        Expr::AnyOp { left, compare_op, right, .. } if !matches!(**right, Expr::Subquery(_)) => {
            if let Some(compare_op) = opposite(compare_op) {
                let none = Expr::AllOp { left: take(left), compare_op, right: take(right) };
                *expression = Expr::UnaryOp { op: UnaryOperator::Not, expr: none.into() };
            }
        }
        // DataFusion's has seven digits.
        Expr::Cast { data_type: kind @ DataType::Float(ExactNumberInfo::None), .. } => {
            *kind = DataType::DoublePrecision
        }
        // DataFusion would read it as a decimal.
        Expr::Value(ValueWithSpan { value: Value::Number(number, _), .. }) if number.contains(['e', 'E']) => {
            refuse_if(!number.parse().is_ok_and(f64::is_finite), "this number is too large for a double")?;
            *expression =
                cast(Expr::value(Value::SingleQuotedString(number.clone())).into(), DataType::DoublePrecision);
        }
        Expr::Function(call) => {
            check_clauses(call)?;
            if COUNTS.contains(&name_of(call).as_str()) {
                *expression = cast(take(expression), DataType::BigInt(None));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Without its table's. `None` for what is not a column.
pub fn column_name(value: &Expr) -> Option<&Ident> {
    match value {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        _ => None,
    }
}

pub fn name_of(call: &Function) -> String {
    call.name.0.last().and_then(|name| name.as_ident()).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

/// DataFusion passes over those that a function cannot take.
fn check_clauses(call: &Function) -> Result<()> {
    let has_inner = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    let has_outer =
        call.filter.is_some() || call.over.is_some() || call.null_treatment.is_some() || !call.within_group.is_empty();
    let name = name_of(call);
    let problem = match window(&name) {
        Some(_) if call.over.is_none() && aggregate(&name).is_none() => "needs a window, as in OVER (ORDER BY day)",
        None if (has_inner || has_outer) && aggregate(&name).is_none() => {
            "is not an aggregate, so it takes no FILTER, OVER, DISTINCT or ORDER BY. Put that on the aggregate itself"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("`{name}` {problem}")))
}
