//! A `coalesce` whose size stays linear when it is nested.
//!
//! DataFusion rewrites `coalesce(a, b)` to `CASE WHEN a IS NOT NULL THEN a ELSE b END`, which doubles `a` at each level.
//! That form is kept for the innermost calls, since the optimizer understands it.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

/// The number of nested calls that are rewritten to `CASE`.
const MAX_CASE_DEPTH: usize = 3;

/// Replaces the function of `expression` if it is a call of `coalesce` or one of its aliases.
pub fn rewrite_call(expression: &mut Expr) {
    if let Expr::ScalarFunction(call) = expression
        && call.name() == "coalesce"
    {
        call.func = Arc::new(ScalarUDF::new_from_impl(Coalesce { builtin: coalesce() }));
    }
}

/// DataFusion's function, except for how it is simplified.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Coalesce {
    builtin: Arc<ScalarUDF>,
}

impl ScalarUDFImpl for Coalesce {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn signature(&self) -> &Signature {
        self.builtin.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.builtin.return_field_from_args(call)
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.builtin.coerce_types(arguments)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.builtin.invoke_with_args(call)
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let mut case_depth = 0;
        for argument in &arguments {
            case_depth = case_depth.max(get_case_depth(argument)?);
        }
        if arguments.len() < 2 || case_depth < MAX_CASE_DEPTH {
            return self.builtin.simplify(arguments, context);
        }

        let first = arguments.remove(0);
        LazyCoalesce::create_call(first, arguments, context).map(ExprSimplifyResult::Simplified)
    }
}

/// Returns the nesting depth of `CASE` in a simplified expression, counting a lazy `coalesce` as [`MAX_CASE_DEPTH`].
fn get_case_depth(expression: &Expr) -> Result<usize> {
    if matches!(expression, Expr::ScalarFunction(call) if call.func.inner().is::<LazyCoalesce>()) {
        return Ok(MAX_CASE_DEPTH);
    }

    let mut depth = 0;
    expression.apply_children(|child| {
        depth = depth.max(get_case_depth(child)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(depth + usize::from(matches!(expression, Expr::Case(_))))
}

/// Evaluates each fallback only for the rows that are still null, so that a fallback cannot fail on the other rows.
///
/// Its arguments are the first value and then the inputs of the fallbacks.
#[derive(Debug, PartialEq, Eq, Hash)]
struct LazyCoalesce {
    fallbacks: Vec<Arc<dyn PhysicalExpr>>,
    input_schema: SchemaRef,
    signature: Signature,
}

impl LazyCoalesce {
    fn create_call(first: Expr, fallbacks: Vec<Expr>, context: &SimplifyContext) -> Result<Expr> {
        let is_volatile = fallbacks.iter().any(Expr::is_volatile);
        let mut inputs = Vec::new();
        let fallbacks = fallbacks.into_iter().map(|fallback| extract_inputs(fallback, &mut inputs));
        let fallbacks = fallbacks.collect::<Result<Vec<_>>>()?;

        let mut fields = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let field = input.to_field(context.schema())?.1;
            fields.push(Field::clone(&field).with_name(index.to_string()).with_nullable(true));
        }
        let input_schema = Arc::new(Schema::new(fields));
        let logical_schema = DFSchema::try_from(input_schema.clone())?;

        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(context.config_options().clone());
        let compile = |fallback| create_physical_expr(fallback, &logical_schema, &properties, &Default::default());
        let fallbacks = fallbacks.iter().map(compile).collect::<Result<_>>()?;

        let volatility = if is_volatile { Volatility::Volatile } else { Volatility::Immutable };
        let function = Self { fallbacks, input_schema, signature: Signature::variadic_any(volatility) };
        inputs.insert(0, first);
        Ok(ScalarUDF::new_from_impl(function).call(inputs))
    }
}

/// Moves the parts of `fallback` that depend on the enclosing plan to `inputs`, and refers to each by its index there.
fn extract_inputs(fallback: Expr, inputs: &mut Vec<Expr>) -> Result<Expr> {
    let extract = |part: Expr| {
        let is_input = matches!(
            part,
            Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::HigherOrderFunction(_)
                | Expr::LambdaVariable(_)
        );
        if !is_input {
            return Ok(Transformed::no(part));
        }

        let index = inputs.iter().position(|input| *input == part).unwrap_or(inputs.len());
        if index == inputs.len() {
            inputs.push(part);
        }
        Ok(Transformed::new(Expr::Column(Column::from_name(index.to_string())), true, TreeNodeRecursion::Jump))
    };
    Ok(fallback.transform_down(extract)?.data)
}

impl ScalarUDFImpl for LazyCoalesce {
    fn name(&self) -> &str {
        "lazy_coalesce"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let row_count = call.number_rows;
        let mut values = call.args[0].to_array(row_count)?;
        let inputs = call.args[1..].iter().map(|input| input.to_array(row_count)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        let batch = RecordBatch::try_new_with_options(self.input_schema.clone(), inputs, &options)?;

        for fallback in &self.fallbacks {
            if values.logical_null_count() == 0 {
                break;
            }

            let null_rows = is_null(&values)?;
            let replacements = fallback.evaluate_selection(&batch, &null_rows)?.into_array(row_count)?;
            values = zip(&null_rows, &cast(&replacements, values.data_type())?, &values)?;
        }
        Ok(ColumnarValue::Array(values))
    }
}
