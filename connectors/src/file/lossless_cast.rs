//! Converts a column to another type only if every value stays the same.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use hakobu_sql::cast::instants::Instants;
use hakobu_sql::kernel::as_text;
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::Zone;
use hakobu_sql::{Error, Kernel, Type, cast, json, types};

use crate::source::{conform, usual_field};

/// A cast would change or drop a value.
#[derive(Debug, Default)]
pub struct LossyCast {
    /// The index of the first such value, or `None` if the types are incompatible or the value is nested.
    pub row_index: Option<usize>,
}

impl From<Error> for LossyCast {
    fn from(_: Error) -> Self {
        Self::default()
    }
}

impl From<ArrowError> for LossyCast {
    fn from(_: ArrowError) -> Self {
        Self::default()
    }
}

type CastResult<T = ArrayRef> = Result<T, LossyCast>;

/// Returns whether two fields have the same Arrow type and extension type.
pub fn is_same_type(left: &Field, right: &Field) -> bool {
    left.data_type() == right.data_type() && left.extension_type_name() == right.extension_type_name()
}

/// Converts `column`, which `source` describes, to the type of `target`.
///
/// A column that has only nulls converts to any type. `zone` applies to times that have no zone.
pub fn cast_losslessly(column: &ArrayRef, source: &Field, target: &Field, zone: &Zone) -> CastResult {
    use DataType::{Date32, FixedSizeList, LargeList, List, Map, Struct, Timestamp};

    if is_same_type(source, target) && column.data_type() == target.data_type() {
        return Ok(column.clone());
    }
    if column.logical_null_count() == column.len() {
        return Ok(new_null_array(target.data_type(), column.len()));
    }

    // A number with an inferred type stays a number in a JSON column.
    let source = &if types::get_inferred_type(source).is_some() { source.clone() } else { usual_field(source) };
    let column = &conform(column, source)?;
    if is_same_type(source, target) {
        return Ok(column.clone());
    }

    match (source.data_type(), target.data_type()) {
        (_, text) if types::is_text(text) => {
            let kernel =
                if types::is_json(target) { json::from_values(source, zone) } else { cast::text(source, zone)? };
            Ok(conform(&apply_kernel(&kernel, column)?, target)?)
        }
        (text, _) if text.is_string() => parse_text(column, source, target, zone),
        (Struct(_), Struct(target_members)) => cast_struct(column.as_struct(), target_members, zone),
        (
            List(item) | LargeList(item) | FixedSizeList(item, _),
            List(target_item) | LargeList(target_item) | FixedSizeList(target_item, _),
        ) => Ok(conform(&cast_list(column, item, target_item, zone)?, target)?),
        (Map(..), Map(entries, is_sorted)) => cast_map(column.as_map(), entries, *is_sorted, zone),
        (number, _) if number.is_numeric() && Type::nearest(target).is_number() => {
            let kernel = cast::kernel(source, Type::nearest(target), &cast::Options::in_zone(zone))?;
            cast_with_round_trip(&apply_kernel(&kernel, column)?, target.data_type())
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(_, Some(_))) => cast_instants(column, source, target, zone),
        (left, right) if is_same_family(left, right) => cast_with_round_trip(column, right),
        _ => Err(LossyCast::default()),
    }
}

/// Returns whether two types differ only in width or unit, so that Arrow's cast keeps the meaning of a value.
fn is_same_family(source: &DataType, target: &DataType) -> bool {
    use DataType::{Binary, BinaryView, Date32, Duration, FixedSizeBinary, LargeBinary, Time32, Time64, Timestamp};

    let is_binary = |data_type: &DataType| matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    match (source, target) {
        (Date32 | Timestamp(_, None), Timestamp(_, None)) => true,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        (Duration(_), Duration(_)) => true,
        _ => source.is_numeric() && target.is_numeric() || is_binary(source) && is_binary(target),
    }
}

fn apply_kernel(kernel: &Kernel, column: &ArrayRef) -> CastResult {
    let output = kernel.apply(column)?;
    match output.faults.first() {
        Some(fault) => Err(LossyCast { row_index: Some(fault.row) }),
        None => Ok(output.values),
    }
}

/// Fails at the first of `row_count` rows for which `is_unchanged` is false.
fn check_rows(row_count: usize, is_unchanged: impl Fn(usize) -> bool) -> CastResult<()> {
    match (0..row_count).find(|row_index| !is_unchanged(*row_index)) {
        Some(row_index) => Err(LossyCast { row_index: Some(row_index) }),
        None => Ok(()),
    }
}

/// Uses Arrow's cast, which may round or truncate, and verifies that the reverse cast restores every value.
fn cast_with_round_trip(column: &ArrayRef, target: &DataType) -> CastResult {
    if column.data_type() == target {
        return Ok(column.clone());
    }

    let converted = arrow::compute::cast(column, target)?;
    let restored = arrow::compute::cast(&converted, column.data_type())?;
    if *restored != **column {
        check_rows(column.len(), |row_index| *restored.slice(row_index, 1) == *column.slice(row_index, 1))?;
    }
    Ok(converted)
}

/// Accepts only text that the parsed value prints back, so `007` is not a `long`. Empty text becomes null.
fn parse_text(column: &ArrayRef, source: &Field, target: &Field, zone: &Zone) -> CastResult {
    let parsed_type = Type::nearest(target);
    if matches!(parsed_type, Type::String | Type::Json) {
        return Err(LossyCast::default());
    }

    let options = cast::Options { decimal_mark: Some(DecimalMark::Point), ..cast::Options::in_zone(zone) };
    let parsed_field = parsed_type.field(target.name());
    let original = apply_kernel(&cast::text(source, zone)?, column)?;
    let parsed = apply_kernel(&cast::kernel(&Type::String.field(""), parsed_type, &options)?, &original)?;
    let printed = apply_kernel(&cast::text(&parsed_field, zone)?, &parsed)?;

    let original = as_text(&original)?;
    let printed = as_text(&printed)?;
    check_rows(original.len(), |row_index| {
        if printed.is_null(row_index) {
            return original.is_null(row_index) || original.value(row_index).is_empty();
        }
        trim_fraction_zeros(original.value(row_index)) == trim_fraction_zeros(printed.value(row_index))
    })?;

    cast_losslessly(&parsed, &parsed_field, target, zone)
}

/// Removes the trailing zeros of a decimal fraction, which do not change a number's value.
fn trim_fraction_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Converts between dates and timestamps. A date equals the first instant of that day in `zone`.
fn cast_instants(column: &ArrayRef, source: &Field, target: &Field, zone: &Zone) -> CastResult {
    let kernel = cast::kernel(source, Type::nearest(target), &cast::Options::in_zone(zone))?;
    let converted = conform(&apply_kernel(&kernel, column)?, target)?;

    let before = Instants::new(column, zone)?;
    let after = Instants::new(&converted, zone)?;
    check_rows(column.len(), |row_index| {
        column.is_null(row_index) || before.instant(row_index) == after.instant(row_index)
    })?;
    Ok(converted)
}

/// Converts the child array of a nested column, whose indexes are not row indexes.
fn cast_child(child: &ArrayRef, source: &Field, target: &Field, zone: &Zone) -> CastResult {
    cast_losslessly(child, source, target, zone).map_err(|_| LossyCast::default())
}

/// Matches members by name. A member that `column` lacks is null, and one that the target lacks must be all null.
fn cast_struct(column: &StructArray, target_members: &Fields, zone: &Zone) -> CastResult {
    for (member, child) in column.fields().iter().zip(column.columns()) {
        if target_members.find(member.name()).is_none() && child.logical_null_count() < child.len() {
            return Err(LossyCast::default());
        }
    }

    let mut children = Vec::with_capacity(target_members.len());
    for target in target_members {
        children.push(match column.fields().find(target.name()) {
            Some((index, source)) => cast_child(column.column(index), source, target, zone)?,
            None => new_null_array(target.data_type(), column.len()),
        });
    }
    Ok(Arc::new(StructArray::try_new(target_members.clone(), children, column.nulls().cloned())?))
}

/// Returns a large list of `target_item`, whatever kind of list `column` is.
fn cast_list(column: &ArrayRef, item: &FieldRef, target_item: &FieldRef, zone: &Zone) -> CastResult {
    let column = arrow::compute::cast(column, &DataType::LargeList(item.clone()))?;
    let list = column.as_list::<i64>();
    let items = cast_child(list.values(), item, target_item, zone)?;
    Ok(Arc::new(LargeListArray::try_new(target_item.clone(), list.offsets().clone(), items, list.nulls().cloned())?))
}

fn cast_map(column: &MapArray, target_entries: &FieldRef, is_sorted: bool, zone: &Zone) -> CastResult {
    let DataType::Struct(target_members) = target_entries.data_type() else {
        return Err(LossyCast::default());
    };

    // Writers name a map's key and value differently, so they are matched by index.
    let entries = column.entries();
    let mut children = Vec::new();
    for ((child, source), target) in entries.columns().iter().zip(entries.fields()).zip(target_members) {
        children.push(cast_child(child, source, target, zone)?);
    }

    let entries = StructArray::try_new(target_members.clone(), children, None)?;
    let offsets = column.offsets().clone();
    Ok(Arc::new(MapArray::try_new(target_entries.clone(), offsets, entries, column.nulls().cloned(), is_sorted)?))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{Schema, TimeUnit};

    use super::*;

    /// Decodes one JSON value as a column of `data_type`.
    fn build_column(value: &str, data_type: &DataType) -> ArrayRef {
        let schema = Arc::new(Schema::new(vec![Field::new("v", data_type.clone(), true)]));
        let line = format!("{{\"v\":{value}}}");
        let mut reader = arrow::json::ReaderBuilder::new(schema).build(line.as_bytes()).unwrap();
        reader.next().unwrap().unwrap().column(0).clone()
    }

    fn build_struct(members: &[(&str, DataType)]) -> DataType {
        DataType::Struct(members.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect())
    }

    fn build_map(key_name: &str, value_type: DataType) -> DataType {
        let key = Field::new(key_name, DataType::Utf8, false);
        Field::new_map("v", "entries", key, Field::new("value", value_type, true), false, true).data_type().clone()
    }

    #[test]
    fn a_cast_keeps_the_value_or_fails() {
        use DataType::{Boolean, Date32, Decimal128, Float32, Float64, Int32, Int64, Timestamp, Utf8, Utf8View};

        let micros = Type::Timestamp.data_type();
        let nanos = Type::TimestampNanos.data_type();
        let zoneless = Timestamp(TimeUnit::Microsecond, None);
        let pair = build_struct(&[("a", Int64), ("b", Utf8)]);
        let cases = [
            ("10", Int64, Decimal128(18, 2), Some("10.00")),
            ("10.0", Decimal128(18, 1), Int64, Some("10")),
            ("10.5", Decimal128(18, 1), Int64, None),
            ("19.99", Decimal128(18, 2), Decimal128(18, 1), None),
            ("9007199254740993", Int64, Float64, None),
            ("3000000000", Int64, Int32, None),
            ("0.1", Float64, Float32, None),
            ("0.5", Float64, Float32, Some("0.5")),
            ("7", Int64, Utf8View, Some("\"7\"")),
            ("\"7\"", Utf8View, Int32, Some("7")),
            ("\"007\"", Utf8View, Int64, None),
            ("\"1.50\"", Utf8View, Decimal128(9, 3), Some("1.5")),
            ("\"yes\"", Utf8View, Boolean, None),
            ("\"2026-03-09 08:00\"", Utf8View, Date32, None),
            ("null", Utf8View, pair.clone(), Some("null")),
            ("1", Int64, Date32, None),
            ("\"2026-03-09\"", Date32, micros.clone(), Some("\"2026-03-09T00:00:00Z\"")),
            ("\"2026-03-09T08:00:00Z\"", micros.clone(), Date32, None),
            ("\"2026-03-09T08:00:00.000000001Z\"", nanos, micros.clone(), None),
            ("\"2026-03-09T08:00:00\"", zoneless, micros, Some("\"2026-03-09T08:00:00Z\"")),
            ("[1,2]", DataType::new_list(Int32, true), DataType::new_list(Int64, true), Some("[1,2]")),
            ("[1.5]", DataType::new_list(Float64, true), DataType::new_list(Int64, true), None),
            (r#"{"b":"x"}"#, build_struct(&[("b", Utf8)]), pair.clone(), Some(r#"{"a":null,"b":"x"}"#)),
            (r#"{"a":1,"b":"x"}"#, pair, build_struct(&[("a", Int64)]), None),
            (r#"{"k":1}"#, build_map("keys", Int32), build_map("key", Int64), Some(r#"{"k":1}"#)),
        ];

        for (value, source_type, target_type, expected) in cases {
            let source = Field::new("v", source_type.clone(), true);
            let target = Field::new("v", target_type.clone(), true);
            let actual = cast_losslessly(&build_column(value, &source_type), &source, &target, &Zone::utc());
            let expected = expected.map(|expected| build_column(expected, &target_type));
            assert_eq!(actual.ok(), expected, "{value} from {source_type} to {target_type}");
        }
    }
}
