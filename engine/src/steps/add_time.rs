use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::SchemaRef;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Error, Result, Type, cast};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::{Scope, Stage};

/// Appends the run's start time.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddTime {
    name: String,
    /// `timestamp` (the default), `date` or `string`.
    r#type: Option<Type>,
    format: Option<Format>,
    timezone: Option<Zone>,
}

impl AddTime {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let (output, zone) = (self.r#type.unwrap_or(Type::Timestamp), scope.casting(&None, &self.timezone, None).zone);
        let started = scope.context.started;
        let value: ArrayRef = match (&self.format, output) {
            (Some(format), Type::String) => Arc::new(StringViewArray::from(vec![format.to_text(started, &zone)])),
            (None, _) if output == Type::String || output.is_time() => {
                cast::literal(Some(&started.to_text(&zone)), output, &cast::Options::in_zone(&zone))?
            }
            (Some(_), _) => return Err(Error::invalid("`format` needs `type: string`").about("format")),
            (None, _) => {
                return Err(Error::invalid(
                    "`type` must be timestamp, date or string. For a number, add a `unix_time` step",
                )
                .about("type"));
            }
        };
        let mut stage = Stage::new(input);
        let column = stage.constant(output.field(&self.name), value);
        stage.outputs.push((self.name.clone(), column));
        Ok(stage)
    }
}
