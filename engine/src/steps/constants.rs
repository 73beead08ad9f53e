//! Columns with one value, which are added after the steps.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::Either;
use hakobu_sql::{Result, Type, cast};

use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

pub fn compile(input: &SchemaRef, scope: &Scope) -> Result<Stage> {
    let mut stage = Stage::new(input);
    for (name, constant) in scope.transfer.constants.iter().flatten() {
        let (value, output, options) = match constant {
            Either::Short(value) => (value, Type::String, scope.context.casting.clone()),
            Either::Full(typed) => (
                &typed.value,
                typed.r#type.unwrap_or(Type::String),
                scope.casting(&typed.format, &typed.timezone, None),
            ),
        };
        let column = stage.constant(output.field(name), literal(value, output, &options)?);
        stage.set(name, column);
    }
    stage.checked()
}

/// A value in the pipeline file. It may be spelled as the data is, or in the usual way.
pub fn literal(value: &Scalar, output: Type, options: &cast::Options) -> Result<ArrayRef> {
    let text = (!value.is_null()).then_some(value.text.as_str());
    // A bare 1.500 is YAML's number, whatever the data's decimal mark.
    let is_number = value.bare().is_some_and(|text| text.parse::<f64>().is_ok());
    let own = cast::Options { decimal_mark: options.decimal_mark.filter(|_| !is_number), ..options.clone() };
    cast::literal(text, output, &own)
        .or_else(|error| cast::literal(text, output, &cast::Options::in_zone(&options.zone)).map_err(|_| error))
}
