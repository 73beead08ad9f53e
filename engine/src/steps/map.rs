use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::{OneOrMany, listed};
use hakobu_sql::{Error, Result, names};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::Stage;

/// Renames columns in place, all at once. A list of names copies a column, and null drops it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Map(IndexMap<String, Option<OneOrMany>>);

impl Map {
    pub fn compile(&self, input: &SchemaRef) -> Result<Stage> {
        let mut targets = vec![None; input.fields().len()];
        for (source, names) in &self.0 {
            if targets[names::column(input, source)?].replace(listed(names)).is_some() {
                return Err(Error::invalid(format!(
                    "`{source}` is mapped twice. To copy a column, give it a list of names"
                ))
                .about(source));
            }
        }
        let mut stage = Stage::new(input);
        let renamed = |(output, names): ((String, usize), Option<&[String]>)| match names {
            Some(names) => names.iter().map(|name| (name.clone(), output.1)).collect(),
            None => vec![output],
        };
        stage.outputs = stage.outputs.drain(..).zip(targets).flat_map(renamed).collect();
        if stage.outputs.is_empty()
            && !self.0.is_empty()
            && input.fields().iter().any(|field| !field.data_type().is_null())
        {
            return Err(Error::invalid("this drops every column"));
        }
        Ok(stage)
    }
}
