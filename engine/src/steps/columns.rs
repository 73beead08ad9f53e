use arrow::array::{Array, ArrayRef, BooleanArray, Scalar as One};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::SchemaRef;
use hakobu_connectors::options::{Either, given};
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Checked, Error, Result, Type, cast, names, types};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

/// Chooses, orders, renames and types columns, and adds new ones.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Columns(Vec<Either<String, Column>>);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    name: String,
    /// The input column. Default: `name`.
    from: Option<String>,
    r#type: Option<Type>,
    /// Replaces null, after the cast.
    default: Option<Scalar>,
    /// Makes a new column with this value.
    #[serde(default, deserialize_with = "given")]
    value: Option<Scalar>,
    format: Option<Format>,
    timezone: Option<Zone>,
    decimal_mark: Option<DecimalMark>,
}

impl Columns {
    fn entries(&self) -> impl Iterator<Item = Column> {
        self.0.iter().map(|entry| match entry {
            Either::Short(name) => Column { name: name.clone(), ..Column::default() },
            Either::Full(column) => column.clone(),
        })
    }

    /// The input columns and their types, if each is given one.
    pub fn typed_inputs(&self) -> Option<Vec<(String, Type)>> {
        self.entries()
            .filter(|entry| entry.value.is_none())
            .map(|entry| Some((entry.from.unwrap_or(entry.name), entry.r#type?)))
            .collect()
    }

    pub fn reads_commas(&self, scope: &Scope) -> bool {
        self.entries()
            .any(|entry| entry.decimal_mark.or(scope.context.casting.decimal_mark) == Some(DecimalMark::Comma))
    }

    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        if self.0.is_empty() {
            return Err(Error::invalid("the list of columns is empty"));
        }
        let mut stage = Stage::new(input);
        let outputs = self.entries().map(|entry| {
            Ok((entry.name.clone(), entry.compile(&mut stage, input, scope).map_err(|error| error.about(&entry.name))?))
        });
        stage.outputs = outputs.collect::<Result<_>>()?;
        Ok(stage)
    }
}

impl Column {
    fn compile(&self, stage: &mut Stage, input: &SchemaRef, scope: &Scope) -> Result<usize> {
        let options = scope.casting(&self.format, &self.timezone, self.decimal_mark);
        if let Some(value) = &self.value {
            if self.from.is_some() || self.default.is_some() {
                return Err(Error::invalid(format!(
                    "`{}` has a `value`, so it cannot have `from` or `default`",
                    self.name
                )));
            }
            let output = self.r#type.unwrap_or(Type::String);
            return Ok(stage.constant(output.field(&self.name), super::constants::literal(value, output, &options)?));
        }
        let mut column = names::column(input, self.from.as_ref().unwrap_or(&self.name))?;
        if let Some(output) = self.r#type {
            column = stage.convert(column, super::cast::kernel(input.field(column), output, &options)?);
        } else if self.format.is_some() || self.timezone.is_some() || self.decimal_mark.is_some() {
            return Err(Error::invalid(format!(
                "`{}` needs a `type` for its `format`, `timezone` or `decimal_mark` to apply",
                self.name
            )));
        }
        let Some(default) = &self.default else { return Ok(column) };
        let field = stage.field(column).clone();
        let output = Type::nearest(&field);
        let mut default = super::constants::literal(default, output, &options)?;

        // A default must not change the text of the other values, so these columns keep their field.
        if types::get_inferred_type(&field).is_some() {
            let default_field = types::with_scale_origin(output.field(""), types::ScaleOrigin::Undeclared);
            default = cast::text(&default_field, &options.zone)?.apply(&default)?.values;
        } else if !types::is_unpadded(&field) {
            let convert = cast::kernel(&field, output, &cast::Options::in_zone(&options.zone))?;
            column = stage.apply(column, field.name(), convert);
        }

        Ok(stage.add(vec![column], vec![stage.field(column).clone()], None, move |inputs, _| {
            Ok(Checked::clean(or_default(&inputs[0], &default)?).into())
        }))
    }
}

fn or_default(values: &ArrayRef, default: &ArrayRef) -> Result<ArrayRef> {
    let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0) else { return Ok(values.clone()) };
    if let (Ok(texts), Ok(default)) = (hakobu_sql::kernel::as_text(values), hakobu_sql::kernel::as_text(default))
        && default.is_valid(0)
    {
        return Ok(std::sync::Arc::new(hakobu_sql::text::fill_nulls(texts, default.value(0))));
    }
    Ok(zip(&BooleanArray::new(nulls.inner().clone(), None), values, &One::new(default))?)
}
