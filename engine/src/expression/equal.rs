//! Comparing text with a short constant by its views alone, which Arrow does with a branch for each row.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, make_view};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use hakobu_sql::text::{INLINE_BYTES, views_equal};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EqualsShort {
    view: u128,
    signature: Signature,
}

/// For an expression that is ready to run.
pub fn with_quick_comparisons(expression: Expr, schema: &DFSchema) -> Result<Expr> {
    let replace = |part: Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) = &part else {
            return Ok(Transformed::no(part));
        };
        let constant = right.as_literal().and_then(ScalarValue::try_as_str).flatten();
        match constant.filter(|text| text.len() <= INLINE_BYTES) {
            Some(text) if left.get_type(schema)? == DataType::Utf8View => {
                let signature = Signature::exact(vec![DataType::Utf8View], Volatility::Immutable);
                let equals = EqualsShort { view: make_view(text.as_bytes(), 0, 0), signature };
                let call = ScalarUDF::new_from_impl(equals).call(vec![(**left).clone()]);
                Ok(Transformed::yes(if *op == Operator::Eq { call } else { !call }))
            }
            _ => Ok(Transformed::no(part)),
        }
    };
    Ok(expression.transform_up(replace)?.data)
}

impl ScalarUDFImpl for EqualsShort {
    fn name(&self) -> &str {
        "equals"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = call.args[0].to_array(call.number_rows)?;
        let flags = BooleanArray::new(views_equal(texts.as_string_view(), self.view), texts.nulls().cloned());
        Ok(ColumnarValue::Array(Arc::new(flags)))
    }
}
