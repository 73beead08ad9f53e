//! The sum of a list. DataFusion's adds whole numbers and decimals as doubles, and so loses digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNumericType, AsArray, ListArray, PrimitiveArray};
use arrow::compute::sum_checked;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

const MOST_DIGITS: u8 = 38;

#[derive(Debug, PartialEq, Eq, Hash)]
struct ArraySum(Signature);

pub fn function() -> ScalarUDF {
    ScalarUDF::from(ArraySum(Signature::any(1, Volatility::Immutable))).with_aliases(["list_sum"])
}

fn sums<T: ArrowNumericType>(lists: &ListArray) -> Result<PrimitiveArray<T>> {
    let sum = |list: Option<ArrayRef>| list.map_or(Ok(None), |list| sum_checked(list.as_primitive::<T>()));
    Ok(lists.iter().map(sum).collect::<Result<PrimitiveArray<T>, _>>()?.with_data_type(lists.value_type()))
}

impl ScalarUDFImpl for ArraySum {
    fn name(&self) -> &str {
        "array_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let item = match arguments {
            [DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)] => item.data_type(),
            [DataType::Null] => &DataType::Null,
            _ => return plan_err!("`array_sum` takes a list of numbers"),
        };
        match item {
            DataType::Decimal128(_, places) => Ok(DataType::Decimal128(MOST_DIGITS, *places)),
            whole if whole.is_integer() || whole.is_null() => Ok(DataType::Int64),
            double if double.is_floating() => Ok(DataType::Float64),
            _ => plan_err!("`array_sum` takes a list of numbers"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kind = call.return_type();
        let lists =
            call.args[0].cast_to(&DataType::new_list(kind.clone(), true), None)?.into_array(call.number_rows)?;
        Ok(ColumnarValue::Array(match kind {
            DataType::Int64 => Arc::new(sums::<Int64Type>(lists.as_list())?),
            DataType::Float64 => Arc::new(sums::<Float64Type>(lists.as_list())?),
            _ => {
                let sums = sums::<Decimal128Type>(lists.as_list())?;
                sums.validate_decimal_precision(MOST_DIGITS)?;
                Arc::new(sums)
            }
        }))
    }
}
