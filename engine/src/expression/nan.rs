//! One NaN for all. Arrow puts a NaN whose sign bit is set below every number, and tells it from the others.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub fn with_one_nan(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float64 => replaced::<Float64Type>(values, f64::is_nan, f64::NAN),
        DataType::Float32 => replaced::<Float32Type>(values, f32::is_nan, f32::NAN),
        _ => values,
    }
}

fn replaced<T: ArrowPrimitiveType>(values: ArrayRef, is_nan: impl Fn(T::Native) -> bool, nan: T::Native) -> ArrayRef {
    let numbers = values.as_primitive::<T>();
    if !numbers.values().iter().fold(false, |any, number| any | is_nan(*number)) {
        return values;
    }
    Arc::new(numbers.unary::<_, T>(|number| if is_nan(number) { nan } else { number }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OneNan(Signature);

impl OneNan {
    pub fn of(value: Expr) -> Expr {
        ScalarUDF::from(Self(Signature::any(1, Volatility::Immutable))).call(vec![value])
    }
}

impl ScalarUDFImpl for OneNan {
    fn name(&self) -> &str {
        "one_nan"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(with_one_nan(call.args[0].to_array(call.number_rows)?)))
    }
}
