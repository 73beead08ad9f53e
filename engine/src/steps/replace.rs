use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::{OneOrMany, Part};
use hakobu_sql::text::replace::replace;
use hakobu_sql::{Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

/// Replaces every match of a pattern.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    column: Option<String>,
    columns: Option<OneOrMany>,
    pattern: String,
    /// May hold groups, as `$1` or `${1}`. `$$` is a dollar sign.
    with: Scalar,
}

impl Replace {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        // What a variable holds is text, never a group or part of a group's number.
        let part = |part| match part {
            Part::Written(text) => (text, true),
            Part::Filled(value) => (value, false),
        };
        let with: Vec<(&str, bool)> = self.with.parts().into_iter().map(part).collect();
        let for_column = json::rewriting(scope.context.zone(), &self.pattern, |pattern| replace(pattern, &with))?;
        Stage::replacing(input, &self.column, &self.columns, for_column)
    }
}
