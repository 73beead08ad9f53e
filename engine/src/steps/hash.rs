use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::{OneOrMany, given};
use hakobu_sql::text::hash::hash;
use hakobu_sql::{Error, Result, cast};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

/// Replaces each value by the SHA-256 of its text.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hash {
    column: Option<String>,
    columns: Option<OneOrMany>,
    /// Makes it HMAC-SHA-256, which cannot be reversed by trying every value.
    #[serde(default, deserialize_with = "given")]
    pub key: Option<Scalar>,
}

impl Hash {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        if self.key.as_ref().is_some_and(is_mistyped_variable) {
            return Err(Error::invalid(
                "`key` looks like a variable but is plain text, which anyone could guess. Write \"${env.NAME}\"",
            )
            .about("key"));
        }
        let hash = hash(self.key.as_ref().map(|key| if key.is_null() { "" } else { &key.text }))?;
        Stage::replacing(input, &self.column, &self.columns, |field| {
            Ok(cast::text(field, scope.context.zone())?.then(hash.clone()))
        })
    }
}

/// Such as `$KEY` or `${{ env.KEY }}`.
fn is_mistyped_variable(key: &Scalar) -> bool {
    let is_name = |name: &str| name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
    key.variables.is_empty() && key.text.strip_prefix('$').is_some_and(|rest| rest.starts_with('{') || is_name(rest))
}
