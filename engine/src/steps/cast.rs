use arrow::datatypes::Field;
use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Error, Kernel, Result, Type, cast, types};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::{Scope, Stage};

/// Converts columns to a type. A value that does not fit is a bad row.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cast {
    column: Option<String>,
    columns: Option<OneOrMany>,
    r#type: Type,
    /// Ruby's strftime, for reading or printing a time.
    format: Option<Format>,
    timezone: Option<Zone>,
    decimal_mark: Option<DecimalMark>,
    /// Set by `copy` for a type that it guessed. The columns keep their text until that type is required.
    #[serde(default)]
    #[schemars(skip)]
    inferred: bool,
}

impl Cast {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let options = scope.casting(&self.format, &self.timezone, self.decimal_mark);
        let mut stage = Stage::new(input);
        let targets = stage.targets(&self.column, &self.columns)?;
        let any_time = targets.iter().map(|column| input.field(*column)).find(|field| field.data_type().is_temporal());
        for target in targets {
            check_format(any_time.unwrap_or(input.field(target)), self.r#type, &options)?;
            let convert = cast::kernel(input.field(target), self.r#type, &options)?;
            stage.outputs[target].1 = if self.inferred {
                crate::guess::conversion::attach_type(&mut stage, target, convert)
            } else {
                stage.convert(target, convert)
            };
        }
        Ok(stage)
    }
}

/// Like [`cast::kernel`], for options that were written for this one column.
pub fn kernel(input: &Field, output: Type, options: &cast::Options) -> Result<Kernel> {
    check_format(input, output, options)?;
    cast::kernel(input, output, options)
}

/// Someone who formats text that looks like a time expects it to change.
fn check_format(input: &Field, output: Type, options: &cast::Options) -> Result<()> {
    if options.format.is_none() || output.is_time() || input.data_type().is_temporal() || input.data_type().is_null() {
        return Ok(());
    }
    let (name, kind) = (input.name(), types::describe(input));
    Err(Error::invalid(format!(
        "`format` is for times, but `{name}` goes from {kind} to {output}. Cast it to timestamp or date first"
    ))
    .about("format"))
}
