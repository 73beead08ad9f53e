//! A kernel as a SQL function of one argument, whose result has a given field.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use hakobu_sql::Kernel;
use hakobu_sql::functions::BadValue;

use crate::expression::errors::external;

/// The kernel is chosen during planning, so it does not depend on the metadata that survives the optimizer.
pub struct KernelCall {
    /// Together with `input`, `output` and the argument, it must determine what `kernel` does.
    name: &'static str,
    input: Field,
    output: FieldRef,
    kernel: Kernel,
    signature: Signature,
}

impl KernelCall {
    /// Returns the expression that applies `kernel` to `argument`, whose field is `input`.
    pub fn wrap(name: &'static str, argument: Expr, input: &Field, kernel: Kernel, output: Field) -> Expr {
        let function = Self {
            name,
            input: input.clone().with_name(""),
            output: Arc::new(output.with_name(name).with_nullable(true)),
            kernel,
            signature: Signature::exact(vec![input.data_type().clone()], Volatility::Immutable),
        };
        ScalarUDF::new_from_impl(function).call(vec![argument])
    }

    /// Returns the argument of `expression` if it was created by [`KernelCall::wrap`] with `name`.
    pub fn get_argument<'a>(name: &str, expression: &'a Expr) -> Option<&'a Expr> {
        match expression {
            Expr::ScalarFunction(call) if call.name() == name && call.func.inner().is::<Self>() => call.args.first(),
            _ => None,
        }
    }
}

impl ScalarUDFImpl for KernelCall {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let output = self.kernel.apply(&call.args[0].to_array(call.number_rows)?).map_err(external)?;
        if let Some(fault) = output.faults.into_iter().next() {
            return Err(DataFusionError::External(Box::new(BadValue(fault.reason))));
        }

        // The output type may differ in its time zone, or in the metadata of nested fields.
        Ok(ColumnarValue::Array(cast(&output.values, self.output.data_type())?))
    }
}

impl std::fmt::Debug for KernelCall {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for KernelCall {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.input == other.input && self.output == other.output
    }
}

impl Eq for KernelCall {}

impl Hash for KernelCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
