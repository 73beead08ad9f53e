//! Where SQL here departs from DataFusion's, so that no value is misread in silence.
//!
//! Text is never compared with a number, a text constant is read as the type that it meets,
//! times without a zone are in the pipeline's, and arithmetic fails instead of overflowing.

mod aggregates;
mod calendar;
mod casts;
mod checked;
mod coalesce;
mod decimal_aggregates;
mod decimals;
mod distinct_on;
mod function_aliases;
mod inferred;
mod json;
mod kernel_call;
mod meeting;
mod numbers;
mod numeric_cast;
mod patterns;
mod percentile;
mod planning;
mod plans;
mod refusals;
mod rounded;
mod sliding;
mod sums;
mod times;
mod value_lists;
mod widest;

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, ScalarUDF, TryCast, lit};
use hakobu_sql::Type;
use hakobu_sql::types::ScaleOrigin;

use self::calendar::Calendar;
pub use self::checked::Checked;
pub use self::function_aliases::FunctionAliasPlanner;
pub use self::numeric_cast::{NumericTypePlanner, is_unconstrained_decimal};
pub use self::planning::{create_planning_schema, replace_table};
pub use self::sliding::Frame;
pub use self::sums::SUMMED_LONG;
pub use self::widest::{WIDEST, widest};
use super::nan::OneNan;

#[derive(Clone)]
pub struct Rules {
    convert: Arc<ScalarUDF>,
    calendar: Calendar,
    options: hakobu_sql::cast::Options,
}

fn constant_text(expression: &Expr) -> Option<&str> {
    expression.as_literal()?.try_as_str()?
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// A date, or a timestamp without a zone.
fn is_local(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(_, None))
}

/// `None` for what is not a number, and the most for a double.
fn places(kind: &DataType) -> Option<i8> {
    match kind {
        DataType::Decimal128(_, places) => Some(*places),
        _ => kind.is_numeric().then_some(if kind.is_floating() { i8::MAX } else { 0 }),
    }
}

/// Whether `test` holds for one of the expressions directly inside `whole`.
fn has_part(whole: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let visit = |part: &Expr| Ok(if test(part) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    matches!(whole.apply_children(visit), Ok(TreeNodeRecursion::Stop))
}

/// An expression that has no type is left for DataFusion to refuse.
fn type_of(expression: &Expr, schema: &DFSchema) -> DataType {
    expression.get_type(schema).unwrap_or(DataType::Null)
}

impl Rules {
    pub fn new(convert: Arc<ScalarUDF>, options: hakobu_sql::cast::Options) -> Self {
        Self { convert, calendar: Calendar::new(&options), options }
    }

    /// Rewrites an expression whose value becomes a column of the result.
    pub fn apply(&self, expression: Expr, schema: &DFSchema) -> Result<Expr> {
        inferred::keep_result_text(self.rewrite_tree(expression, schema)?, schema)
    }

    fn rewrite_tree(&self, expression: Expr, schema: &DFSchema) -> Result<Expr> {
        self.refuse_late_zones(&expression, schema, schema)?;
        let outer_first = |part| self.read_in_named_zone(part, schema).map(Transformed::yes);
        Ok(expression.transform_down_up(outer_first, |part| self.rewrite(part, schema).map(Transformed::yes))?.data)
    }

    fn rewrite(&self, mut expression: Expr, schema: &DFSchema) -> Result<Expr> {
        if matches!(expression, Expr::Column(_) | Expr::OuterReferenceColumn(..)) {
            return self.resolve_inferred(expression, schema);
        }

        refusals::check(&expression, schema)?;
        self.rewrite_text_operands(&mut expression, schema)?;
        self.mend_json(&mut expression, schema)?;
        if self.rewrite_numeric_cast(&mut expression, schema)? {
            return Ok(expression);
        }

        let scale_origin = decimals::derive_origin(&expression, schema)?;
        self.widen_marked(&mut expression, schema);
        self.mend_meetings(&mut expression, schema)?;
        self.mend_times(&mut expression, schema)?;
        if self.rewrite_decimals(&mut expression, schema)? {
            return Ok(expression);
        }
        self.mend_numbers(&mut expression, schema)?;
        casts::mend(&mut expression, schema)?;
        aggregates::mend(&mut expression, schema)?;
        patterns::mend(&mut expression)?;
        coalesce::rewrite_call(&mut expression);
        if let Some(own) = self.calendar.in_place_of(&expression, schema) {
            return Ok(own);
        }
        let is_computed = matches!(expression, Expr::ScalarFunction(_) | Expr::BinaryExpr(_));
        let makes_new_values = match &expression {
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => type_of(expr, schema).is_string(),
            other => is_computed || matches!(other, Expr::Negative(_)),
        };
        match makes_new_values.then(|| type_of(&expression, schema)) {
            Some(DataType::Timestamp(_, None)) if is_computed => self.convert(&mut expression, Type::Timestamp),
            Some(kind) if kind.is_floating() => expression = OneNan::of(expression),
            _ => {}
        }

        // A cast declares the scale of its result, and must not inherit the origin of its operand.
        if scale_origin != ScaleOrigin::Declared || matches!(expression, Expr::Cast(_) | Expr::TryCast(_)) {
            expression = inferred::set_origin(expression, scale_origin, schema);
        }
        Ok(expression)
    }

    fn converted(&self, expression: Expr, output: Type) -> Expr {
        self.convert.call(vec![expression, lit(output.to_string())])
    }

    fn convert(&self, expression: &mut Expr, output: Type) {
        *expression = self.converted(take(expression), output);
    }
}
