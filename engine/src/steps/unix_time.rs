use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::Result;
use hakobu_sql::time::unix::{self, Unit};
use hakobu_sql::time::{Format, Zone};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::{Scope, Stage};

/// Converts between UNIX time and timestamps or text.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnixTime {
    column: Option<String>,
    columns: Option<OneOrMany>,
    to: Target,
    #[serde(default)]
    unit: Unit,
    format: Option<Format>,
    timezone: Option<Zone>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Target {
    Timestamp,
    String,
    Unix,
}

impl UnixTime {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let convert = match self.to {
            Target::Timestamp => unix::to_timestamp,
            Target::String => unix::to_text,
            Target::Unix => unix::from_time,
        };
        let options = scope.casting(&self.format, &self.timezone, None);
        Stage::replacing(input, &self.column, &self.columns, |field| convert(field, self.unit, &options))
    }
}
