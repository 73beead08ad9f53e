//! Sums that cannot wrap. DataFusion's would, so each is taken in a wider type and then brought back with a check.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};
use hakobu_sql::Type;

use super::Rules;

/// It takes over 10^12 decimals of so many digits to pass 128 bits.
pub const MOST_SAFE_DIGITS: u8 = 26;
/// What whole numbers are added up as.
pub const SUMMED_LONG: Type = Type::Decimal { precision: 20, scale: 0 };

/// Casts what `call` adds up, if that needs it.
pub fn widen(mut call: Expr, inputs: &DFSchema, rules: &Rules) -> Transformed<Expr> {
    let (function, arguments) = match &mut call {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args[..]),
        Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args[..]),
        _ => return Transformed::no(call),
    };
    let [argument] = arguments else { return Transformed::no(call) };
    *argument = match (function, argument.get_type(inputs)) {
        ("sum", Ok(kind)) if kind.is_integer() => rules.converted(std::mem::take(argument), SUMMED_LONG),
        ("sum" | "avg", Ok(DataType::Decimal128(digits, scale))) if digits > MOST_SAFE_DIGITS => {
            cast(std::mem::take(argument), DataType::Decimal256(digits, scale))
        }
        _ => return Transformed::no(call),
    };
    Transformed::yes(call)
}

/// Gives the sums of `node` the types that they had `before`.
pub fn narrow(node: LogicalPlan, before: &DFSchema, rules: &Rules) -> Result<LogicalPlan> {
    let schema = node.schema().clone();
    // DataFusion takes this column away again when it resolves `grouping()`.
    let columns = schema
        .columns()
        .into_iter()
        .zip(schema.fields())
        .filter(|(column, _)| column.name != Aggregate::INTERNAL_GROUPING_ID);
    let columns = columns.map(|(column, now)| {
        let value = Expr::Column(column.clone());
        let narrowed = match (now.data_type(), value.get_type(before)) {
            (DataType::Decimal128(..), Ok(DataType::Int64)) => rules.converted(value, Type::Long),
            (DataType::Decimal128(..), Ok(was @ DataType::UInt64))
            | (DataType::Decimal256(..), Ok(was @ DataType::Decimal128(..))) => cast(value, was),
            _ => return value,
        };
        narrowed.alias_qualified(column.relation, &column.name)
    });
    LogicalPlanBuilder::new(node).project(columns)?.build()
}
