//! The columns of several files, matched by name.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use hakobu_sql::{Error, Result, Type, types};

pub const MOST_COLUMNS: usize = 16_384;

pub fn too_many_columns() -> Error {
    Error::failed("there are more than 16,384 columns, which is the limit")
}

/// The union of the files' columns, in order of first appearance.
#[derive(Default)]
pub struct Union {
    pub fields: Vec<Field>,
    /// The file that each column was first seen in.
    first_seen: Vec<String>,
    by_folded_name: HashMap<String, Vec<usize>>,
}

impl Union {
    /// Returns where each of the file's columns is in the union.
    ///
    /// With `falls_back_to_text`, a column whose types have no common wider type is read as text.
    pub fn add(&mut self, file: &str, fields: &[Field], falls_back_to_text: bool) -> Result<Vec<usize>> {
        let mut positions: Vec<Option<usize>> = vec![None; fields.len()];
        let mut taken = vec![false; self.fields.len()];
        for exact in [true, false] {
            for (field, position) in fields.iter().zip(&mut positions).filter(|(_, position)| position.is_none()) {
                let alike = self.by_folded_name.get(&field.name().to_lowercase()).map_or(&[][..], Vec::as_slice);
                let matches = |known: &usize| {
                    !taken[*known] && if exact { self.fields[*known].name() == field.name() } else { alike.len() == 1 }
                };
                *position = alike.iter().copied().find(matches);
                position.inspect(|known| taken[*known] = true);
            }
        }
        fields
            .iter()
            .zip(positions)
            .map(|(field, position)| self.place(file, field, position, falls_back_to_text))
            .collect()
    }

    fn place(&mut self, file: &str, field: &Field, position: Option<usize>, falls_back_to_text: bool) -> Result<usize> {
        let Some(position) = position else {
            if self.fields.len() == MOST_COLUMNS {
                return Err(too_many_columns().at(file));
            }
            self.by_folded_name.entry(field.name().to_lowercase()).or_default().push(self.fields.len());
            self.fields.push(field.clone());
            self.first_seen.push(file.to_owned());
            return Ok(self.fields.len() - 1);
        };
        let known = &self.fields[position];
        let text_type = if types::is_json(known) || types::is_json(field) { Type::Json } else { Type::String };
        let widened = widen(known, field).or_else(|| falls_back_to_text.then(|| text_type.field(known.name())));
        self.fields[position] = widened.ok_or_else(|| {
            let (name, first) = (known.name(), &self.first_seen[position]);
            let [was, is] = match [known, field].map(types::describe) {
                [was, is] if was == is => [known, field].map(|field| field.data_type().to_string()),
                different => different,
            };
            Error::failed(format!(
                "`{name}` is a {was} in {first} but a {is} in {file}. Read them in separate transfers"
            ))
        })?;
        Ok(position)
    }
}

/// A column that holds the values of both, if there is one.
fn widen(known: &Field, new: &Field) -> Option<Field> {
    use DataType::{Decimal128, Float32, Float64, Int64, Null, Timestamp, UInt64};
    let data_type = match (known.data_type(), new.data_type()) {
        (_, Null) => return Some(known.clone()),
        (Null, _) => return Some(new.clone().with_name(known.name())),
        _ if types::get_inferred_type(known) != types::get_inferred_type(new) => {
            let widened = widen(&types::resolve_inferred_field(known), &types::resolve_inferred_field(new))?;
            return Some(types::create_inferred_field(known.name(), Type::of(&widened)?));
        }
        _ if known.extension_type_name() != new.extension_type_name() => return None,
        (one, other)
            if one.equals_datatype(other)
                && (!one.is_nested() || arrow::compute::can_cast_types(other, one) && same_names(one, other)) =>
        {
            one.clone()
        }
        (UInt64, _) | (_, UInt64) => return None,
        (one, other) if one.is_integer() && other.is_integer() => Int64,
        (Float32, Float64) | (Float64, Float32) => Float64,
        (integer, Decimal128(_, scale)) | (Decimal128(_, scale), integer) if integer.is_integer() => {
            Decimal128(38, *scale)
        }
        (Decimal128(one, one_scale), Decimal128(other, other_scale)) => {
            let scale = *one_scale.max(other_scale);
            let whole = (i16::from(*one) - i16::from(*one_scale)).max(i16::from(*other) - i16::from(*other_scale));
            // A value that then has too many digits fails the run.
            Decimal128(u8::try_from(whole + i16::from(scale)).ok()?.min(38), scale)
        }
        (Timestamp(one, zone), Timestamp(other, other_zone)) if zone == other_zone => {
            Timestamp(*one.max(other), zone.clone())
        }
        _ => return None,
    };
    Some(known.clone().with_data_type(data_type))
}

/// Whether the members of structs have the same names, at any depth. Writers name a list's item as they like.
fn same_names(one: &DataType, other: &DataType) -> bool {
    match (one, other) {
        (DataType::Struct(one), DataType::Struct(other)) => one
            .iter()
            .zip(other)
            .all(|(one, other)| one.name() == other.name() && same_names(one.data_type(), other.data_type())),
        (DataType::List(one), DataType::List(other)) | (DataType::LargeList(one), DataType::LargeList(other)) => {
            same_names(one.data_type(), other.data_type())
        }
        _ => one == other,
    }
}
