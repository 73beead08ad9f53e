//! What marks the values of a recursive query. It tells the planner their types, and then gives way to a cast.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use hakobu_sql::Type;
use hakobu_sql::time::Zone;
use hakobu_sql::types::{self, ScaleOrigin, UNDECLARED_DECIMAL};

use super::inferred::{get_field, set_origin};
use super::{Rules, type_of};

/// A name that no query has.
pub const WIDEST: &str = "\0widest";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Widest {
    timestamp: DataType,
    signature: Signature,
}

pub fn widest(zone: &Zone) -> ScalarUDF {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.name().into()));
    Widest { timestamp, signature: Signature::variadic_any(Volatility::Immutable) }.into()
}

impl ScalarUDFImpl for Widest {
    fn name(&self) -> &str {
        WIDEST
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match &arguments[0] {
            DataType::Timestamp(..) => self.timestamp.clone(),
            DataType::Decimal128(_, places) => DataType::Decimal128(38, *places),
            text if text.is_string() => DataType::Utf8View,
            other => other.clone(),
        })
    }

    /// A second argument means that the column is computed by a division in one of the terms.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let value = &call.arg_fields[0];
        let has_division = call.arg_fields.len() > 1;
        if value.data_type().is_decimal() && (has_division || types::is_unpadded(value)) {
            let origin = if has_division { ScaleOrigin::Rounded } else { types::get_scale_origin(value) };
            return Ok(types::with_scale_origin(UNDECLARED_DECIMAL.field(WIDEST), origin).into());
        }

        Ok(Field::new(WIDEST, self.return_type(&[value.data_type().clone()])?, true).into())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a recursive query has a value of no settled type")
    }
}

impl Rules {
    pub(super) fn widen_marked(&self, expression: &mut Expr, schema: &DFSchema) {
        if let Expr::ScalarFunction(call) = &*expression
            && let (WIDEST, [value, ..]) = (call.name(), &call.args[..])
        {
            let (kind, value) = (type_of(expression, schema), value.clone());
            let origin = get_field(expression, schema).map(|field| types::get_scale_origin(&field)).unwrap_or_default();
            let widened = match kind {
                _ if kind == type_of(&value, schema) => value,
                DataType::Timestamp(..) => self.converted(value, Type::Timestamp),
                _ => cast(value, kind),
            };
            *expression = set_origin(widened, origin, schema);
        }
    }
}
