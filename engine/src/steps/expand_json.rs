use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::OneOrMany;
use hakobu_sql::functions::json_text;
use hakobu_sql::json::path::{Extractor, Form, Path};
use hakobu_sql::kernel::as_text;
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Error, Result, Type};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::plan::Made;
use crate::plan::{Scope, Stage};

/// Takes values out of a JSON column into columns of their own.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpandJson {
    column: Option<String>,
    columns: Option<OneOrMany>,
    fields: Vec<JsonField>,
    /// Keep the JSON column, with the fields after it.
    #[serde(default)]
    keep: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JsonField {
    name: String,
    /// A JSONPath, whose leading `$.` is optional. Default: the key `name`.
    path: Option<String>,
    /// Default `string`.
    r#type: Option<Type>,
    format: Option<Format>,
    timezone: Option<Zone>,
    decimal_mark: Option<DecimalMark>,
}

impl JsonField {
    fn path(&self) -> Result<Path> {
        match (&self.path, &self.name) {
            (Some(path), _) => Path::new(path),
            (None, name) if name.contains(['.', '[']) => Err(Error::invalid(format!(
                "`{name}` could be one key or a path. Give its `path`, which for the key is \"$['{name}']\""
            ))
            .about(name)),
            (None, name) => Ok(Path::of_key(name)),
        }
    }
}

impl ExpandJson {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let mut stage = Stage::new(input);
        let [target] = stage.targets(&self.column, &self.columns)?[..] else {
            return Err(Error::invalid("each field has one name, so use one step for each column").about("columns"));
        };
        let (name, mut paths, mut found, mut casts) = (input.field(target).name(), Vec::new(), Vec::new(), Vec::new());
        for field in &self.fields {
            let (output, options) = (
                field.r#type.unwrap_or(Type::String),
                scope.casting(&field.format, &field.timezone, field.decimal_mark),
            );
            // A JSON number has a point even where text has a decimal comma.
            let as_json =
                output == Type::Json || output.is_number() && options.decimal_mark == Some(DecimalMark::Comma);
            let raw = if as_json { Type::Json } else { Type::String }.field(&field.name);
            paths.push((field.path()?, if as_json { Form::Json } else { Form::Text }));
            casts.push(super::cast::kernel(&raw, output, &options)?);
            found.push(raw);
        }
        let json = stage.apply(target, name, json_text(input.field(target), scope.context.zone())?);
        let extractor = Extractor::new(paths);
        let first = stage.add(vec![json], found, Some(name), move |inputs, _| {
            let (columns, faults) = extractor.extract(as_text(&inputs[0])?)?;
            Ok(Made { columns, faults: faults.into_iter().map(|fault| (fault.row, fault.reason, None)).collect() })
        });
        let outputs: Vec<_> = self
            .fields
            .iter()
            .zip(casts)
            .zip(first..)
            .map(|((field, cast), raw)| (field.name.clone(), stage.apply(raw, &field.name, cast)))
            .collect();
        stage.outputs.splice(target + usize::from(self.keep)..target + 1, outputs);
        Ok(stage)
    }
}
