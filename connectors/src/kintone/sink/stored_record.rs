//! A record as the app returned it, in the form of the input's cells.

use std::collections::BTreeMap;

use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mapping::Mapping;
use super::records::Record;
use super::tables::TableUpdate;
use crate::kintone::form::Kind;
use crate::kintone::query::id_of;
use crate::kintone::value::Cell;

#[derive(Serialize, Deserialize)]
pub struct StoredRecord {
    pub id: u64,
    /// One for each target. `None` is a field that the reply left out, which is not the same as an empty one.
    pub cells: Vec<Option<Cell>>,
    /// The ids of each table's rows, by the index of its target.
    row_ids: BTreeMap<usize, Vec<String>>,
}

impl StoredRecord {
    /// Parses one entry of a reply's `records`.
    pub fn parse(json: &Value, mapping: &Mapping) -> Result<Self> {
        let mut record = Self { id: id_of(json)?, cells: Vec::new(), row_ids: BTreeMap::new() };
        for (index, target) in mapping.targets.iter().enumerate() {
            let value = json.get(&target.field.code).map(|cell| &cell["value"]);
            record.cells.push(value.map(|value| target.field.stored(value)));

            if let Some(Value::Array(rows)) = value
                && target.field.kind == Kind::Table
            {
                let row_ids = rows.iter().map(|row| row["id"].as_str().map(str::to_owned));
                record.row_ids.extend(row_ids.collect::<Option<_>>().map(|row_ids| (index, row_ids)));
            }
        }
        Ok(record)
    }

    /// Returns the code of a field that `input` writes and that the user may not view in this record.
    pub fn find_hidden_field(&self, input: &Record, mapping: &Mapping) -> Option<String> {
        for ((target, input_cell), stored_cell) in mapping.targets.iter().zip(&input.cells).zip(&self.cells) {
            let Some(stored_cell) = stored_cell else { return Some(target.field.code.clone()) };

            for (index, inner) in target.field.fields.iter().enumerate() {
                let is_written = input_cell.table_rows().iter().any(|row| row[index].is_some());
                if is_written && stored_cell.table_rows().iter().any(|row| row[index].is_none()) {
                    return Some(format!("{}.{}", target.field.code, inner.code));
                }
            }
        }
        None
    }

    /// Returns the error for the field `code`, which the reply left out of this record.
    pub fn build_hidden_field_error(&self, code: &str) -> Error {
        Error::failed(format!(
            "the user or token may not view the field `{code}` of record {}, so it cannot be compared with the input. \
             Grant the right to view it in the app's field permissions, or drop its column with a `map` step",
            self.id
        ))
    }

    /// Returns how each table of `input` is written to this record, by the index of its target.
    pub fn plan_table_updates(&self, input: &Record, mapping: &Mapping) -> BTreeMap<usize, TableUpdate> {
        let mut updates = BTreeMap::new();
        for (index, target) in mapping.targets.iter().enumerate() {
            if let Some(stored_cell) = &self.cells[index]
                && target.field.kind == Kind::Table
            {
                let row_ids = self.row_ids.get(&index).map_or(&[][..], Vec::as_slice);
                updates.insert(index, TableUpdate::new(&target.field, &input.cells[index], stored_cell, row_ids));
            }
        }
        updates
    }
}
