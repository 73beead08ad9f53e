use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{Field, SchemaRef};
use hakobu_connectors::rows::{cell_text, compacted};
use hakobu_connectors::{Context, Hints, Rows, Wanted, parallel};
use hakobu_sql::kernel::as_text;
use hakobu_sql::{Error, Kernel, Result, Type, cast, names, types};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::SourceOptions;
use crate::index::{Index, Key};
use crate::plan::{Made, Scope, Stage};
use crate::run::describe_bad_row;

/// Adds columns from the row of another table that has the same key. That table is held in memory.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub source: SourceOptions,
    /// `{input column: lookup column}`. A pair is compared by value if either column is a number, and else as text.
    r#match: IndexMap<String, String>,
    /// `{new column: lookup column}`.
    take: IndexMap<String, String>,
    #[serde(default)]
    missing: Missing,
    #[serde(skip)]
    table: OnceLock<Result<Arc<Table>>>,
}

/// What becomes of a row whose key is not found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "LookupMissing", transform = allow_null)]
enum Missing {
    #[default]
    Reject,
    Null,
}

fn allow_null(schema: &mut schemars::Schema) {
    *schema = schemars::json_schema!({"enum": ["reject", "null", null]});
}

#[derive(Debug)]
struct Table {
    key_fields: Vec<Field>,
    /// The key columns as the source returned them, with the location of each row.
    keys: Rows,
    fields: Vec<Field>,
    columns: Vec<ArrayRef>,
    /// The step can be compiled against several input schemas, and each may compare the keys in another way.
    indexes: Mutex<HashMap<Vec<Comparison>, Arc<Index>>>,
}

/// How a column of the input is compared with a column of the lookup table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Comparison {
    Text,
    Numeric,
}

impl Comparison {
    fn choose(input_field: &Field, table_field: &Field) -> Self {
        let is_number = |field: &Field| types::resolve_inferred_field(field).data_type().is_numeric();
        if is_number(input_field) || is_number(table_field) { Self::Numeric } else { Self::Text }
    }

    /// Returns the kernel that gives equal values of `field` equal text.
    fn create_key_kernel(self, field: &Field, context: &Context) -> Result<Kernel> {
        match self {
            Self::Text => cast::text(field, context.zone()),
            Self::Numeric => cast::create_canonical_number_kernel(field, context.casting.decimal_mark),
        }
    }
}

impl Table {
    fn get_or_build_index(&self, comparisons: Vec<Comparison>, context: &Context) -> Result<Arc<Index>> {
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = indexes.get(&comparisons) {
            return Ok(index.clone());
        }

        let index = Arc::new(self.build_index(&comparisons, context)?);
        indexes.insert(comparisons, index.clone());
        Ok(index)
    }

    fn build_index(&self, comparisons: &[Comparison], context: &Context) -> Result<Index> {
        let mut key_texts = Vec::new();
        let mut bad_rows = Vec::new();
        for (column, (field, comparison)) in self.key_fields.iter().zip(comparisons).enumerate() {
            let output = comparison.create_key_kernel(field, context)?.apply(&self.keys.columns[column])?;
            key_texts.push(self.keys.checked(column, field.name(), output, &mut bad_rows));
        }
        if let Some(bad_row) = bad_rows.first() {
            return Err(describe_bad_row(bad_row, None, context));
        }

        let (index, duplicate_row) = Index::new(texts(&key_texts)?);
        let Some(row) = duplicate_row else { return Ok(index) };

        let mut message = "the lookup table holds this key twice, so a match would be a guess. \
            Remove one, or match on more columns"
            .to_owned();
        let is_parsed = |(field, comparison): (&Field, &Comparison)| {
            *comparison == Comparison::Numeric && Type::of(field) == Some(Type::String)
        };
        if self.key_fields.iter().zip(comparisons).any(is_parsed) {
            message.push_str(
                ". The input's key is a number, so 007 and 7 are equal; to compare text, cast that key to string first",
            );
        }
        let key: Vec<String> = key_texts.iter().filter_map(|column| cell_text(column, row)).collect();
        Err(Error::failed(message)
            .with_data(format!("the key is {}", key.join(", ")))
            .at(context.inputs.describe(self.keys.place(row))))
    }
}

fn texts(columns: &[ArrayRef]) -> Result<Vec<Key>> {
    columns.iter().map(|column| as_text(column).cloned().map(Key::Texts)).collect()
}

impl Lookup {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        if self.r#match.is_empty() || self.take.is_empty() {
            return Err(Error::invalid("`match` and `take` each need at least one column"));
        }
        let mut stage = Stage::new(input);
        let key_columns = self.r#match.keys().map(|name| names::column(input, name)).collect::<Result<Vec<_>>>()?;
        let table = self.table.get_or_init(|| self.load(&scope.context).map(Arc::new)).clone()?;

        let mut keys = Vec::new();
        let mut comparisons = Vec::new();
        for (column, table_field) in key_columns.into_iter().zip(&table.key_fields) {
            let field = input.field(column);
            let comparison = Comparison::choose(field, table_field);
            keys.push(stage.apply(column, field.name(), comparison.create_key_kernel(field, &scope.context)?));
            comparisons.push(comparison);
        }
        let index = table.get_or_build_index(comparisons, &scope.context)?;

        let (blamed, missing) = (stage.field(keys[0]).name().clone(), self.missing);
        let first = stage.add(keys, table.fields.clone(), Some(&blamed), move |keys, rows| {
            let (nulls, found) = index.find(&texts(keys)?);
            let has_key = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
            let unmatched = (0..rows).take_while(|_| missing == Missing::Reject).filter(|row| found.is_null(*row));
            let reason = "is not in the lookup table; add it there, or set `missing: null`";
            let faults = unmatched.filter(has_key).map(|row| (row, reason.into(), None)).collect();
            Ok(Made {
                columns: table.columns.iter().map(|column| take(column, &found, None)).collect::<Result<_, _>>()?,
                faults,
            })
        });
        stage.outputs.extend(self.take.keys().cloned().zip(first..));
        Ok(stage)
    }

    fn load(&self, context: &Context) -> Result<Table> {
        let context = &Context { glance: false, ..context.clone() };
        let named: Vec<String> = self.r#match.values().chain(self.take.values()).cloned().collect();
        let wanted = named.clone();
        let fits = move |header: &[String]| {
            wanted.iter().all(|name| names::position(name, header.iter().map(String::as_str)).is_some())
        };
        let source = self.source.open(&Hints { fits: Arc::new(fits), ..Hints::default() }, context)?;
        let schema = source.schema();
        let in_table = |name: &String| {
            names::column(&schema, name)
                .map_err(|error| error.at("in the lookup table").with_kind(hakobu_sql::ErrorKind::Invalid))
        };
        let columns: Vec<usize> = named.iter().map(in_table).collect::<Result<_>>()?;
        let (keys, taken) = columns.split_at(self.r#match.len());
        let needed = (0..schema.fields().len()).map(|column| columns.contains(&column)).collect();
        let mut parts = Vec::new();
        for decoded in
            parallel::batches_in_order(context, context.threads, source.read(Wanted { needed, ..Wanted::all(0) })?, Ok)?
        {
            let decoded = decoded?;
            let rows = &decoded.rows;
            if let Some(bad) = decoded.bad.first() {
                return Err(describe_bad_row(bad, None, context));
            }
            let columns = columns.iter().map(|column| rows.columns[*column].clone());
            parts.extend(
                (!rows.is_empty())
                    .then(|| Rows { columns: columns.collect(), places: rows.places.clone() }.compacted()),
            );
        }
        let key_fields: Vec<Field> = keys.iter().map(|column| schema.field(*column).clone()).collect();
        let fields: Vec<Field> = taken.iter().map(|column| schema.field(*column).clone()).collect();
        if parts.is_empty() {
            let types = key_fields.iter().chain(&fields).map(Field::data_type);
            parts.push(Rows { columns: types.map(new_empty_array).collect(), ..Rows::none() });
        }
        let mut all = Rows::concat(&std::mem::take(&mut parts))?;
        if all.len() >= u32::MAX as usize {
            return Err(Error::failed("the lookup table has too many rows"));
        }
        let columns = all.columns.split_off(keys.len()).iter().map(compacted).collect();
        Ok(Table { key_fields, keys: all, fields, columns, indexes: Mutex::default() })
    }
}
