//! Maps a run's columns to the columns of a directory.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use hakobu_sql::{Error, Result, Type, types};

use super::schema::StoredColumn;
use crate::file::format::{FileEncoder, FileWriter};
use crate::file::lossless_cast::{LossyCast, cast_losslessly, is_same_type};
use crate::file::storage::Output;
use crate::rows::cell_text;
use crate::{Context, Encoded, Encoder, Rows};

/// Reorders, renames and casts columns so that they match the stored ones. New columns follow the stored ones.
pub struct ColumnMapping {
    input: SchemaRef,
    pub output: SchemaRef,
    /// The input index of each output column, or `None` if the input lacks the column.
    input_indexes: Vec<Option<usize>>,
    directory: String,
    context: Context,
}

impl ColumnMapping {
    /// Matches names in any letter case. `directory` is used in error messages.
    pub fn new(input: &SchemaRef, stored: &[StoredColumn], directory: String, context: &Context) -> Result<Self> {
        let mut unmatched: HashMap<String, usize> =
            input.fields().iter().enumerate().map(|(index, field)| (field.name().to_lowercase(), index)).collect();
        let mut is_matched = vec![false; input.fields().len()];
        let mut fields = Vec::new();
        let mut input_indexes = Vec::new();

        for column in stored {
            let mut field = column.to_field()?;
            let input_index = unmatched.remove(&column.name.to_lowercase());
            if let Some(index) = input_index {
                is_matched[index] = true;
                if field.data_type().is_null() {
                    field = input.field(index).clone().with_name(&column.name);
                }
            }
            fields.push(field);
            input_indexes.push(input_index);
        }

        for (index, field) in input.fields().iter().enumerate() {
            if !is_matched[index] {
                fields.push(field.as_ref().clone());
                input_indexes.push(Some(index));
            }
        }

        // A column with no type is written as a string, to which any later value can be cast.
        for field in &mut fields {
            if field.data_type().is_null() {
                *field = Type::String.field(field.name());
            }
        }

        let output = Arc::new(Schema::new(fields));
        Ok(Self { input: input.clone(), output, input_indexes, directory, context: context.clone() })
    }

    /// Returns whether the output has the names, order and types of the input.
    pub fn is_identity(&self) -> bool {
        let mut pairs = self.input.fields().iter().zip(self.output.fields());
        self.input.fields().len() == self.output.fields().len()
            && pairs.all(|(input, output)| input.name() == output.name() && is_same_type(input, output))
    }

    /// Returns the names of the stored columns that the input lacks.
    pub fn list_missing_columns(&self) -> Vec<&str> {
        let columns = self.output.fields().iter().zip(&self.input_indexes);
        columns.filter(|(_, input_index)| input_index.is_none()).map(|(field, _)| field.name().as_str()).collect()
    }

    pub fn to_stored_columns(&self, is_typed: bool) -> Result<Vec<StoredColumn>> {
        self.output.fields().iter().map(|field| StoredColumn::new(field, is_typed)).collect()
    }

    /// Converts a batch, or fails if a value would change.
    pub fn map_rows(&self, rows: &Rows) -> Result<Rows> {
        let mut columns = Vec::with_capacity(self.input_indexes.len());
        for (target, input_index) in self.output.fields().iter().zip(&self.input_indexes) {
            columns.push(match *input_index {
                Some(index) => {
                    cast_losslessly(&rows.columns[index], self.input.field(index), target, self.context.zone())
                        .map_err(|loss| self.build_cast_error(&loss, rows, index, target))?
                }
                None => new_null_array(target.data_type(), rows.len()),
            });
        }
        Ok(Rows { columns, places: rows.places.clone() })
    }

    fn build_cast_error(&self, loss: &LossyCast, rows: &Rows, input_index: usize, target: &Field) -> Error {
        let source = self.input.field(input_index);
        let mut error = Error::failed(format!(
            "column `{}` has type {} in {}, and this run has {} values that cannot be cast to it without loss. \
             Convert them in a step, or widen the type: copy the directory to a temporary one through a `cast` step, \
             then back with `mode: overwrite`, which keeps its incremental positions",
            source.name(),
            describe_type(target),
            self.directory,
            describe_type(source),
        ));

        let Some(row_index) = loss.row_index else {
            return error;
        };
        if !rows.is_unplaced() {
            error = error.at(self.context.inputs.describe(rows.place(row_index)));
        }
        match cell_text(&rows.columns[input_index], row_index) {
            Some(value) => error.with_data(format!("the value is `{value}`")),
            None => error,
        }
    }
}

/// Describes a type, including the members of a struct.
fn describe_type(field: &Field) -> String {
    match field.data_type() {
        DataType::Struct(members) => {
            let members: Vec<String> =
                members.iter().map(|member| format!("{} {}", member.name(), describe_type(member))).collect();
            format!("struct({})", members.join(", "))
        }
        DataType::List(item) | DataType::LargeList(item) => format!("list of {}", describe_type(item)),
        _ => types::describe(field),
    }
}

/// Returns the names of the columns and struct members that `input` has and `stored` lacks.
pub fn list_added_columns(input: &Schema, stored: &[StoredColumn]) -> Result<Vec<String>> {
    let stored_by_name: HashMap<String, &StoredColumn> =
        stored.iter().map(|column| (column.name.to_lowercase(), column)).collect();

    let mut added = Vec::new();
    for field in input.fields() {
        match stored_by_name.get(&field.name().to_lowercase()) {
            Some(column) => collect_added_members(field, &column.to_field()?, field.name(), &mut added),
            None => added.push(field.name().clone()),
        }
    }
    Ok(added)
}

fn collect_added_members(input: &Field, stored: &Field, path: &str, added: &mut Vec<String>) {
    use DataType::{LargeList, List, Struct};

    match (input.data_type(), stored.data_type()) {
        (List(item) | LargeList(item), List(stored_item) | LargeList(stored_item)) => {
            collect_added_members(item, stored_item, path, added);
        }
        (Struct(members), Struct(stored_members)) => {
            for member in members {
                let member_path = format!("{path}.{}", member.name());
                match stored_members.find(member.name()) {
                    Some((_, stored_member)) => collect_added_members(member, stored_member, &member_path, added),
                    None => added.push(member_path),
                }
            }
        }
        _ => {}
    }
}

/// Applies a mapping to each batch before it is encoded.
pub struct MappedEncoder {
    pub mapping: ColumnMapping,
    /// Encodes the output columns of `mapping`.
    pub encoder: Arc<dyn FileEncoder>,
}

impl Encoder for MappedEncoder {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        self.encoder.encode(self.mapping.map_rows(&rows)?)
    }
}

impl FileEncoder for MappedEncoder {
    fn start(self: Arc<Self>, output: Box<dyn Output>) -> Result<Box<dyn FileWriter>> {
        self.encoder.clone().start(output)
    }

    /// Executors encode segments with the run's own schema, so only an identity mapping can take them.
    fn joins(&self) -> bool {
        self.mapping.is_identity() && self.encoder.joins()
    }
}
