//! Matches the rows of an input table with the rows that the app has stored.
//!
//! kintone deletes every stored row whose id an update omits, with its attachments and the fields that no column
//! maps. An unchanged table is therefore left out of the request, and an unchanged row is sent with its id.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kintone::form::{Field, Kind};
use crate::kintone::value::Cell;

/// One cell for each field of the table. `None` is a field that the input does not name.
type Row = Vec<Option<Cell>>;

/// How an update writes one table of an existing record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TableUpdate {
    /// The request leaves the table out.
    Omit,
    /// For each input row, the id of the stored row that it equals.
    KeepRowIds(Vec<Option<String>>),
}

impl TableUpdate {
    /// Compares the `input` cell of `table` with the `stored` cell, whose rows have the ids `row_ids`.
    pub fn new(table: &Field, input: &Cell, stored: &Cell, row_ids: &[String]) -> Self {
        // Writing a lookup field refreshes the fields that it copies, so such a table is always sent.
        if table.is_same(input, stored) && !table.looks_up(input) {
            return Self::Omit;
        }

        let matches = match_rows(table, input.table_rows(), stored.table_rows());
        Self::KeepRowIds(matches.into_iter().map(|index| row_ids.get(index?).cloned()).collect())
    }

    /// Applies the update to the table's `{"value": […]}` in a request. Returns `None` if the table is not sent.
    pub fn apply_to_request(&self, mut request: Value) -> Option<Value> {
        let Self::KeepRowIds(row_ids) = self else { return None };

        for (row, row_id) in request["value"].as_array_mut()?.iter_mut().zip(row_ids) {
            if let Some(row_id) = row_id {
                row["id"] = json!(row_id);
            }
        }
        Some(request)
    }
}

/// Returns a field of `table` whose stored values `input` cannot restore if it replaces every row.
pub fn find_unwritten_field<'a>(table: &'a Field, input: &Cell) -> Option<&'a Field> {
    for (index, field) in table.fields.iter().enumerate() {
        let is_unnamed = input.table_rows().iter().any(|row| row[index].is_none());
        if is_unnamed && (field.kind == Kind::Files || !field.is_read_only) {
            return Some(field);
        }
    }
    None
}

/// Returns, for each input row, the index of an equal stored row. Each stored row is used once, in order.
fn match_rows(table: &Field, input_rows: &[Row], stored_rows: &[Row]) -> Vec<Option<usize>> {
    // The rows of a JSON array may name different fields. Those that name the most are matched first, so that a
    // row with fewer fields does not take their stored row.
    let mut rows_by_fields = BTreeMap::<_, Vec<usize>>::new();
    for (row_index, row) in input_rows.iter().enumerate() {
        let field_indexes = list_written_fields(table, row);
        rows_by_fields.entry((Reverse(field_indexes.len()), field_indexes)).or_default().push(row_index);
    }

    let mut matches = vec![None; input_rows.len()];
    let mut is_matched = vec![false; stored_rows.len()];
    for ((_, field_indexes), row_indexes) in rows_by_fields {
        let mut candidates = HashMap::<_, VecDeque<usize>>::new();
        for (stored_index, row) in stored_rows.iter().enumerate() {
            if !is_matched[stored_index] {
                candidates.entry(build_row_key(table, row, &field_indexes)).or_default().push_back(stored_index);
            }
        }

        for row_index in row_indexes {
            let key = build_row_key(table, &input_rows[row_index], &field_indexes);
            if let Some(stored_index) = candidates.get_mut(&key).and_then(VecDeque::pop_front) {
                is_matched[stored_index] = true;
                matches[row_index] = Some(stored_index);
            }
        }
    }
    matches
}

/// Returns the indexes of the fields that `row` sets. An empty radio button sets nothing.
fn list_written_fields(table: &Field, row: &Row) -> Vec<usize> {
    let mut field_indexes = Vec::new();
    for (index, (field, cell)) in table.fields.iter().zip(row).enumerate() {
        if cell.as_ref().is_some_and(|cell| !(field.is_radio() && cell.is_empty())) {
            field_indexes.push(index);
        }
    }
    field_indexes
}

/// Returns the values of `row` at `field_indexes`, in a form that is equal when kintone would store them alike.
fn build_row_key<'a>(table: &Field, row: &'a Row, field_indexes: &[usize]) -> Vec<Vec<&'a str>> {
    let mut key = Vec::with_capacity(field_indexes.len());
    for &index in field_indexes {
        let mut values: Vec<&str> = match &row[index] {
            Some(Cell::List(items)) => items.iter().map(String::as_str).collect(),
            cell => cell.as_ref().and_then(Cell::text).into_iter().collect(),
        };
        if table.fields[index].kind == Kind::Choices {
            values.sort_unstable();
        }
        key.push(values);
    }
    key
}
