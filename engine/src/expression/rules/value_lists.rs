//! Decimals with no declared scale in the rows of `VALUES`.

use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, cast};
use hakobu_sql::types::{ScaleOrigin, UNDECLARED_DECIMAL};

use super::inferred::{get_origin, set_origin};
use super::numeric_cast::is_numeric_target;
use super::type_of;

/// Removes the casts by which the planner widened quotients to a common type, whose scale would now round them.
pub fn remove_widening_casts(rows: &mut [Vec<Expr>]) {
    for value in rows.iter_mut().flatten() {
        let Expr::Cast(Cast { expr, field }) = value else { continue };
        let has_undeclared_scale = match &**expr {
            Expr::BinaryExpr(BinaryExpr { op, .. }) => *op == Operator::Divide,
            Expr::Cast(inner) => is_numeric_target(&inner.field),
            _ => false,
        };

        if has_undeclared_scale
            && let DataType::Decimal128(precision, scale) = type_of(expr, &DFSchema::empty())
            && let DataType::Decimal128(target_precision, target_scale) = *field.data_type()
            && target_precision >= precision
            && target_scale >= scale
        {
            *value = take(&mut **expr);
        }
    }
}

/// Gives all values of the column at `index` one type and origin if any has an undeclared scale, as DataFusion requires.
pub fn unify_origins(rows: &mut [Vec<Expr>], index: usize) {
    let schema = DFSchema::empty();
    let origin = rows.iter().map(|row| get_origin(&row[index], &schema)).max().unwrap_or_default();
    if origin == ScaleOrigin::Declared {
        return;
    }

    for row in rows {
        row[index] = set_origin(cast(take(&mut row[index]).unalias(), UNDECLARED_DECIMAL.data_type()), origin, &schema);
    }
}
