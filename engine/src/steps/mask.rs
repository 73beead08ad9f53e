use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::text::mask::Mask as Masking;
use hakobu_sql::{Error, Result, cast, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::{Scope, Stage};

/// Hides all or part of each value behind `*`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mask {
    column: Option<String>,
    columns: Option<OneOrMany>,
    r#type: Kind,
    /// For `regex`: what to hide.
    pattern: Option<String>,
    /// For `substring`: the first character, from 0. Negative counts from the end.
    start: Option<i64>,
    /// For `substring`: the character after the last. Default: the end.
    end: Option<i64>,
    /// A fixed number of `*`.
    length: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "MaskType")]
enum Kind {
    All,
    Email,
    Regex,
    Substring,
}

impl Mask {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let (is_regex, is_substring) = (self.r#type == Kind::Regex, self.r#type == Kind::Substring);
        let misplaced = [
            ("pattern", self.pattern.is_some() && !is_regex),
            ("length", self.length.is_some() && is_regex),
            ("start", self.start.is_some() && !is_substring),
            ("end", self.end.is_some() && !is_substring),
        ];
        if let Some((name, _)) = misplaced.into_iter().find(|(_, misplaced)| *misplaced) {
            return Err(Error::invalid(format!("`{name}` does not apply to this `type` of mask")).about(name));
        }
        let zone = scope.context.zone();
        let masking = match self.r#type {
            Kind::All => Masking::All,
            Kind::Email => Masking::Email,
            Kind::Substring => Masking::Substring { start: self.start.unwrap_or(0), end: self.end },
            Kind::Regex => return self.by_pattern(input, scope),
        };
        let mask = masking.kernel(self.length)?;
        Stage::replacing(input, &self.column, &self.columns, |field| Ok(cast::text(field, zone)?.then(mask.clone())))
    }

    fn by_pattern(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let pattern = self.pattern.as_deref().unwrap_or_default();
        let for_column = json::rewriting(scope.context.zone(), pattern, Masking::regex)?;
        Stage::replacing(input, &self.column, &self.columns, |field| {
            if field.data_type().is_binary() {
                let message = "a pattern would see only the hex of a binary column. Mask it whole, or derive CAST(x AS VARCHAR) first";
                return Err(Error::invalid(message).about(field.name()));
            }
            for_column(field)
        })
    }
}
