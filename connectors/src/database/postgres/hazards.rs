//! Conditions that detect text which the server would change, with no error, when it converts it to a column's type.

use crate::database::dialect::Dialect;
use crate::database::kind::{Column, Hazard};

/// Returns a row for each column of the table `$1`, with domains and arrays resolved to the innermost type:
/// its name, its declaration with any modifier, and the number of array types around it.
pub const BASE_TYPES_QUERY: &str = "\
    WITH RECURSIVE layers (attnum, type_id, modifier, array_count, depth) AS (
        SELECT attnum, atttypid, atttypmod, 0, 0 FROM pg_attribute
        WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, array_count + (typtype <> 'd')::int, depth + 1
        FROM layers JOIN pg_type ON pg_type.oid = type_id
        WHERE typtype = 'd' OR typcategory = 'A' AND typelem <> 0
    )
    SELECT DISTINCT ON (attnum) typname::text, format_type(type_id, modifier), array_count::text
    FROM layers JOIN pg_type ON pg_type.oid = type_id
    ORDER BY attnum, depth DESC";

/// A row of [`BASE_TYPES_QUERY`].
struct BaseType<'a> {
    name: &'a str,
    /// With any digits or fields, as in `interval(0)`.
    declaration: &'a str,
    is_array: bool,
}

/// Returns the hazards of `column`, whose row of [`BASE_TYPES_QUERY`] is `base_type_row`.
pub fn list_hazards(column: &Column, base_type_row: &[Option<String>]) -> Vec<Hazard> {
    let [Some(name), Some(declaration), Some(array_count)] = base_type_row else { return Vec::new() };
    let base_type = BaseType { name, declaration, is_array: array_count != "0" };
    let staged = format!("s.{}", Dialect::Postgres.name(&column.name));

    let mut hazards = Vec::new();
    // The literal of an array of array domains cannot be cast to an array of the innermost type.
    if !matches!(array_count.as_str(), "0" | "1") {
        return hazards;
    }
    if let Some(condition) = build_rounding_condition(&staged, &base_type) {
        hazards.push(Hazard { condition, reason: "it would be rounded" });
    }
    if let Some(condition) = build_truncation_condition(&staged, &base_type) {
        hazards.push(Hazard { condition, reason: "it would be truncated" });
    }
    // A literal for such a column is read as minutes and seconds, but a cast reads hours and minutes.
    if declaration.starts_with("interval minute to second") {
        hazards.push(Hazard {
            condition: format!(r"{staged} ~ '(?<![:\d])\d+:\d+(?![:.\d])'"),
            reason: "it may be minutes or hours; write it in three parts, as in 0:01:30",
        });
    }
    hazards
}

fn build_rounding_condition(staged: &str, base_type: &BaseType) -> Option<String> {
    let BaseType { name, declaration, is_array } = *base_type;
    let has_modifier = declaration.contains('(') || declaration.starts_with("interval ");
    let suffix = if is_array { "[]" } else { "" };

    match (name, is_array) {
        ("interval", _) | ("time" | "timetz" | "timestamp" | "timestamptz" | "numeric", true) if has_modifier => {
            Some(format!("{staged}::{name}{suffix} <> {staged}::{declaration}{suffix}"))
        }
        // As for a single one, either the float itself or its shortest digits must be the number.
        ("float4", true) => Some(format!(
            "EXISTS (SELECT FROM unnest({staged}::_float8, {staged}::_float4) AS item (given, kept) \
            WHERE given <> kept::float8 AND given <> kept::text::float8)"
        )),
        ("money", _) => Some(format!(r"{staged} ~ ('\.\d{{' || scale(0::money::numeric) || '}}0*[1-9]')")),
        _ => None,
    }
}

fn build_truncation_condition(staged: &str, base_type: &BaseType) -> Option<String> {
    let declaration = base_type.declaration;

    match (base_type.name, base_type.is_array) {
        // This is the one-byte `"char"`.
        ("char", false) => Some(format!("{staged}::{declaration}::text <> {staged}")),
        ("char" | "name" | "varchar", true) => Some(format!("{staged}::{declaration}[]::text[] <> {staged}::text[]")),
        _ => None,
    }
}
