//! Bounds the names that DataFusion generates for nested calls of a function by its alias, such as `nvl`.
//!
//! Such a call is named after the text of its arguments, which includes their own names, so each level doubles it.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawScalarExpr};

/// Shorter arguments keep the generated names inside them, which are part of the name of a column with no `AS`.
const MAX_ARGUMENT_BYTES: usize = 1000;

#[derive(Debug)]
pub struct FunctionAliasPlanner;

impl ExprPlanner for FunctionAliasPlanner {
    fn plan_scalar(&self, mut call: RawScalarExpr, _: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        if !call.func.aliases().is_empty() {
            for argument in &mut call.args {
                if argument.to_string().len() > MAX_ARGUMENT_BYTES {
                    *argument = std::mem::take(argument).unalias_nested().data;
                }
            }
        }
        Ok(PlannerResult::Original(call))
    }
}
