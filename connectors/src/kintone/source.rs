//! An app's records as typed columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::{Schema, SchemaRef};
use hakobu_sql::{Error, Result, Type, cast};
use serde_json::{Value, json};

use super::KintoneSourceOptions;
use super::client::Client;
use super::form::{self, Field, ID, Kind};
use super::query::{self, Pages};
use super::value::Cell;
use crate::options::listed;
use crate::rows::Counting;
use crate::source::chunk;
use crate::{Chunks, Context, Decoded, Place, Rows, Source, Wanted};

struct KintoneSource {
    client: Arc<Client>,
    condition: String,
    layout: Arc<Layout>,
}

struct Layout {
    schema: SchemaRef,
    /// For each column: its field, and whether that is in the flattened table.
    columns: Vec<(Field, bool)>,
    table: Option<String>,
}

impl KintoneSourceOptions {
    pub fn open(&self, context: &Context) -> Result<Box<dyn Source>> {
        let condition = self.query.as_ref().map(query::condition).transpose()?.unwrap_or_default();
        let client = Arc::new(Client::new(&self.access(), context)?);
        let form = form::read(&client)?;
        let table = self.table.as_ref().map(|code| form::find(&form, code)).transpose()?;
        if let Some(field) = table.filter(|field| field.kind != Kind::Table) {
            return Err(
                Error::invalid(format!("`{}` is a {}, not a table", field.code, field.type_name)).about("table")
            );
        }
        let named: Vec<&Field> = match listed(&self.fields) {
            [] => form.iter().filter(|field| field.code != "$revision").collect(),
            codes => codes.iter().map(|code| form::find(&form, code)).collect::<Result<_>>()?,
        };
        let (mut seen, mut columns, mut fields) = (std::collections::HashSet::new(), Vec::new(), Vec::new());
        for field in [form::find(&form, ID)?]
            .into_iter()
            .chain(named)
            .chain(table)
            .filter(|field| field.kind != Kind::Nothing && seen.insert(&field.code))
        {
            if table.is_some_and(|table| table.code == field.code) {
                fields.extend(
                    field.fields.iter().map(|inner| column_type(inner).field(format!("{}.{}", field.code, inner.code))),
                );
                columns.extend(field.fields.iter().map(|inner| (inner.clone(), true)));
            } else {
                fields.push(column_type(field).field(&field.code));
                columns.push((field.clone(), false));
            }
        }
        let layout =
            Layout { schema: Arc::new(Schema::new(fields)), columns, table: table.map(|table| table.code.clone()) };
        Ok(Box::new(KintoneSource { client, condition, layout: Arc::new(layout) }))
    }
}

fn column_type(field: &Field) -> Type {
    match field.kind {
        Kind::Id => Type::Long,
        Kind::Number => {
            Type::Decimal { precision: if field.precision.0 <= 18 { 18 } else { 38 }, scale: field.precision.1.min(18) }
        }
        Kind::Date => Type::Date,
        Kind::DateTime => Type::Timestamp,
        Kind::Choices | Kind::Entities | Kind::Files | Kind::Table => Type::Json,
        _ => Type::String,
    }
}

impl Source for KintoneSource {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn read(self: Box<Self>, wanted: Wanted) -> Result<Chunks> {
        let Self { client, condition, layout } = *self;
        let own =
            layout.columns.iter().enumerate().filter(|(index, (_, in_table))| wanted.decodes(*index) && !in_table);
        let codes = own.map(|(_, (field, _))| field.code.clone()).chain(layout.table.clone()).collect();
        let used_columns: Vec<usize> = (0..layout.columns.len()).filter(|index| wanted.decodes(*index)).collect();
        let since = wanted.since.as_ref().and_then(|since| {
            let (field, _) = layout.columns.get(since.column).filter(|(field, in_table)| {
                !in_table && matches!(field.kind, Kind::Id | Kind::Number | Kind::Date | Kind::DateTime)
            })?;
            // kintone's times are whole minutes.
            let least = match (field.kind, since.text.get(..16)) {
                (Kind::DateTime, Some(minute)) => format!("{minute}:00Z"),
                _ => since.text.clone(),
            };
            let or_empty = if field.is_read_only { String::new() } else { format!(" or {} = \"\"", field.code) };
            Some(format!("{} >= {}{or_empty}", field.code, query::literal(&least)))
        });
        let mut next = client.context.inputs.add(&client.name, Counting::Rows).plus(1);
        Ok(Box::new(Pages::new(&client, [condition].into_iter().chain(since).collect(), codes, 0).map(
            move |records| {
                let (records, layout, first) = (records?, layout.clone(), next);
                for record in &records {
                    layout.check_visible(record, &used_columns)?;
                }
                next = next.plus(layout.rows(&records).count() as u64);
                Ok(chunk(move || layout.decode(&records, first)))
            },
        )))
    }
}

impl Layout {
    /// Fails if the reply left a field of `used_columns` out of `record`, as kintone does without the right to view it.
    fn check_visible(&self, record: &Value, used_columns: &[usize]) -> Result<()> {
        let Some(code) = self.find_hidden_field(record, used_columns) else { return Ok(()) };

        // Only a field inside a table has a `.` in its name, and `fields` cannot select those.
        let remedy = match code.split_once('.') {
            Some((table, _)) => format!("set `table: {table}` and list only the other columns in a `columns` step"),
            None => "list only the fields to read under `fields`".to_owned(),
        };

        Err(Error::failed(format!(
            "the user or token may not view the field `{code}` of record {}. Grant the right to view it in the app's \
             field permissions, or {remedy}",
            query::id_of(record)?
        )))
    }

    fn find_hidden_field(&self, record: &Value, used_columns: &[usize]) -> Option<String> {
        let find_in_table = |table: &str, field: &Field| {
            let mut rows = record[table]["value"].as_array().into_iter().flatten();
            rows.any(|row| row["value"].get(&field.code).is_none()).then(|| format!("{table}.{}", field.code))
        };
        if let Some(table) = &self.table
            && record.get(table).is_none()
        {
            return Some(table.clone());
        }

        used_columns.iter().find_map(|index| match (&self.columns[*index], &self.table) {
            ((field, true), Some(table)) => find_in_table(table, field),
            ((field, _), _) if record.get(&field.code).is_none() => Some(field.code.clone()),
            ((field, _), _) => field.fields.iter().find_map(|inner| find_in_table(&field.code, inner)),
        })
    }

    /// Each record with each row of its table. One with an empty table still gives a row.
    fn rows<'a>(&'a self, records: &'a [Value]) -> impl Iterator<Item = (&'a Value, &'a Value)> {
        records.iter().flat_map(move |record| {
            let rows =
                self.table.as_ref().and_then(|table| record[table]["value"].as_array()).filter(|rows| !rows.is_empty());
            rows.map_or(std::slice::from_ref(&Value::Null), Vec::as_slice)
                .iter()
                .map(move |row| (record, &row["value"]))
        })
    }

    fn decode(&self, records: &[Value], first: Place) -> Result<Decoded> {
        let texts = |(field, in_table): &(Field, bool)| {
            let cells = self.rows(records).map(|(record, row)| {
                (if *in_table { row } else { record })
                    .get(&field.code)
                    .map_or(Cell::Null, |cell| field.stored(&cell["value"]))
            });
            let text = |cell| match to_json(field, cell) {
                Value::String(text) => Some(text),
                other => (!other.is_null()).then(|| other.to_string()),
            };
            Arc::new(cells.map(text).collect::<StringViewArray>()) as ArrayRef
        };
        let texts = Rows::numbered(self.columns.iter().map(texts).collect(), self.rows(records).count(), first);
        let (mut rows, mut bad) = (texts.clone(), Vec::new());
        for (index, (field, _)) in self.columns.iter().enumerate() {
            let checked = cast::kernel(&Type::String.field(""), column_type(field), &cast::Options::default())?
                .apply(&texts.columns[index])?;
            rows.columns[index] = texts.checked(index, self.schema.field(index).name(), checked, &mut bad);
        }
        let rows = rows.without(&mut bad)?;
        Ok(Decoded { bad, ..Decoded::new(rows) })
    }
}

fn to_json(field: &Field, cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Text(text) => json!(text),
        Cell::List(items) => json!(items),
        Cell::Table(rows) => {
            let member = |(field, cell): (&Field, Option<Cell>)| {
                (field.code.clone(), to_json(field, cell.unwrap_or(Cell::Null)))
            };
            rows.into_iter().map(|row| field.fields.iter().zip(row).map(member).collect::<Value>()).collect()
        }
    }
}
