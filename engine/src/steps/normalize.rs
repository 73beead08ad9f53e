use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::text::normalize::normalize;
use hakobu_sql::{Result, cast};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::{Scope, Stage};

/// Unicode NFKC: half-width kana become full-width, and full-width letters and digits become ASCII.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    column: Option<String>,
    columns: Option<OneOrMany>,
}

impl Normalize {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        Stage::replacing(input, &self.column, &self.columns, |field| {
            Ok(cast::text(field, scope.context.zone())?.then(normalize()))
        })
    }
}
