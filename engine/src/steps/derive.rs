use arrow::datatypes::SchemaRef;
use hakobu_sql::{Result, names};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

/// Appends or replaces columns with SQL expressions.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Derive(pub IndexMap<String, Scalar>);

impl Derive {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let mut stage = Stage::new(input);
        // As in a SELECT, a name means the step's input. New names can be used by the expressions after them.
        let mut visible = stage.outputs.clone();
        for (name, text) in &self.0 {
            let expression = scope.sql()?.expression(text, &stage, &visible).map_err(|error| error.about(name))?;
            let column = expression.add_to(&mut stage, Some(name));
            stage.set(name, column);
            if names::position(name, visible.iter().map(|(name, _)| name.as_str())).is_none() {
                visible.push((name.clone(), column));
            }
        }
        Ok(stage)
    }
}
