//! `CAST` and `TRY_CAST` of text to a number. Arrow is left with only the texts that are not plain numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast, cast_with_options, is_not_null, nullif};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use hakobu_sql::Type;
use hakobu_sql::cast::plain_numbers;

use super::errors::external;

#[derive(Debug, PartialEq, Eq, Hash)]
struct NumberCast {
    target: DataType,
    /// What holds every value of `target`.
    exact: Type,
    is_try: bool,
    signature: Signature,
}

/// For an expression that is ready to run. The planner has rules that know a cast only in its own form.
pub fn with_quick_casts(whole: &Arc<dyn PhysicalExpr>, input: &Schema) -> Arc<dyn PhysicalExpr> {
    let quick = |part: &Arc<dyn PhysicalExpr>| {
        let strict = part.downcast_ref::<CastExpr>().map(|cast| (cast.expr(), cast.cast_options().safe));
        let (text, is_try) = strict.or(part.downcast_ref::<TryCastExpr>().map(|cast| (cast.expr(), true)))?;
        let field = part.return_field(input).ok()?;
        let cast = ScalarUDF::new_from_impl(NumberCast::new(&text.data_type(input).ok()?, field.data_type(), is_try)?);
        Some(Arc::new(ScalarFunctionExpr::new("CAST", cast.into(), vec![text.clone()], field, Arc::default())) as _)
    };
    let replaced = whole.clone().transform_up(|part| Ok(quick(&part).map_or(Transformed::no(part), Transformed::yes)));
    replaced.map_or_else(|_| whole.clone(), |replaced| replaced.data)
}

impl NumberCast {
    /// `None` for other casts.
    fn new(from: &DataType, target: &DataType, is_try: bool) -> Option<Self> {
        let exact = match *target {
            _ if *from != DataType::Utf8View => return None,
            DataType::Int32 | DataType::Int64 => Type::Long,
            DataType::Float64 => Type::Double,
            DataType::Decimal128(precision, scale) => Type::Decimal { precision, scale: scale.try_into().ok()? },
            _ => return None,
        };
        let signature = Signature::exact(vec![DataType::Utf8View], Volatility::Immutable);
        Some(Self { target: target.clone(), exact, is_try, signature })
    }

    fn apply(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        let plain = cast(&plain_numbers(self.exact).apply(texts).map_err(external)?.values, &self.target)?;
        if plain.null_count() == texts.null_count() {
            return Ok(plain);
        }
        let (is_plain, options) = (is_not_null(&plain)?, CastOptions { safe: self.is_try, ..CastOptions::default() });
        Ok(zip(&is_plain, &plain, &cast_with_options(&nullif(texts, &is_plain)?, &self.target, &options)?)?)
    }
}

impl ScalarUDFImpl for NumberCast {
    fn name(&self) -> &str {
        "CAST"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.target.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.apply(&call.args[0].to_array(call.number_rows)?).map(ColumnarValue::Array)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_gives_what_arrow_gives(
            texts in prop::collection::vec(prop::option::of("-?[0-9]{1,11}|-?[09]{0,9}\\.[059]{0,9}|[-+ .,0-9e]{0,4}"), 0..4),
            is_try: bool,
        ) {
            let texts: ArrayRef = Arc::new(StringViewArray::from_iter(texts));
            for target in [DataType::Int32, DataType::Int64, DataType::Float64, DataType::Decimal128(9, 2), DataType::Decimal128(38, 20)] {
                let own = NumberCast::new(&DataType::Utf8View, &target, is_try).unwrap().apply(&texts);
                let arrow = cast_with_options(&texts, &target, &CastOptions { safe: is_try, ..CastOptions::default() });
                prop_assert_eq!(own.ok(), arrow.ok());
            }
        }
    }
}
