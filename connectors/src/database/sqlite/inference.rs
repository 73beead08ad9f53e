//! Chooses a type from the values of a column whose declared type does not decide one.

use hakobu_sql::number::Number;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;

use crate::database::connection::{Connection, Outcome};
use crate::database::dialect::Dialect;
use crate::database::kind::{Column, Kind, LONG, TEXT};

const INTEGER_DIGITS_FUNCTION: &str = "hakobu_integer_digits";
const SCALE_FUNCTION: &str = "hakobu_scale";
/// The digit count of a value that is no number, which no decimal can hold.
const NOT_A_NUMBER_DIGITS: u32 = u32::MAX;
const AGGREGATES_PER_COLUMN: usize = 3;

/// Whether `type_name` is `DECIMAL`, `NUMERIC` or a similar name with no digits.
pub fn is_unconstrained_decimal(type_name: &str) -> bool {
    let name = type_name.to_uppercase();
    (name.starts_with("DEC") || name.starts_with("NUM")) && !name.contains('(')
}

pub fn add_digit_functions(database: &rusqlite::Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC;
    database.create_scalar_function(INTEGER_DIGITS_FUNCTION, 1, flags, |call| {
        Ok(count_digits(call.get_raw(0), |number| number.whole_digits()))
    })?;
    database.create_scalar_function(SCALE_FUNCTION, 1, flags, |call| {
        Ok(count_digits(call.get_raw(0), |number| number.fraction_digits()))
    })
}

fn count_digits(value: ValueRef, count: impl Fn(&Number) -> u64) -> u32 {
    let text = match value {
        ValueRef::Null | ValueRef::Text(b"") => return 0,
        ValueRef::Integer(integer) => integer.to_string(),
        ValueRef::Real(real) => format!("{real:e}"),
        ValueRef::Text(text) if text.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte)) => {
            String::from_utf8_lossy(text).into_owned()
        }
        ValueRef::Text(_) | ValueRef::Blob(_) => return NOT_A_NUMBER_DIGITS,
    };

    let number = Number::read(&text, None).ok().flatten();
    number.and_then(|number| count(&number).try_into().ok()).unwrap_or(NOT_A_NUMBER_DIGITS)
}

/// Gives each of the `columns` of `query` that has no usable type the one that holds all of its values.
pub fn infer_kinds(connection: &mut dyn Connection, query: &str, columns: &mut [Column]) -> Outcome<()> {
    let mut untyped: Vec<&mut Column> = columns
        .iter_mut()
        .filter(|column| matches!(column.kind, Kind::Untyped | Kind::Numeric | Kind::AnyNumber { .. }))
        .collect();
    if untyped.is_empty() {
        return Ok(());
    }

    let mut aggregates = Vec::new();
    for column in &untyped {
        let name = Dialect::Sqlite.name(&column.name);
        aggregates.push(format!(
            "group_concat(DISTINCT CASE WHEN typeof({name}) = 'integer' AND {name} NOT BETWEEN -9e15 AND 9e15 \
            THEN 'large' ELSE typeof({name}) END)"
        ));
        for function in [INTEGER_DIGITS_FUNCTION, SCALE_FUNCTION] {
            let is_decimal = is_unconstrained_decimal(&column.type_name);
            aggregates.push(if is_decimal {
                format!("coalesce(max({function}({name})), 0)")
            } else {
                "NULL".to_owned()
            });
        }
    }
    let results = connection.query(&format!("SELECT {} FROM ({query})", aggregates.join(", ")), &[])?.concat();

    for (column, results) in untyped.iter_mut().zip(results.as_chunks::<AGGREGATES_PER_COLUMN>().0) {
        let [storage_classes, max_integer_digits, max_scale] = results;
        let parse_count = |count: &Option<String>| count.as_deref()?.parse().ok();
        let decimal = parse_count(max_integer_digits)
            .zip(parse_count(max_scale))
            .and_then(|(max_integer_digits, max_scale)| Kind::fit_unconstrained_decimal(max_integer_digits, max_scale));
        column.kind = decimal.unwrap_or_else(|| choose_kind(storage_classes.as_deref().unwrap_or_default()));
    }
    Ok(())
}

/// `storage_classes` lists those of a column's values, with `large` for an integer that a double cannot hold.
fn choose_kind(storage_classes: &str) -> Kind {
    let has = |class: &str| storage_classes.contains(class);
    match (has("text"), has("blob"), has("real"), has("integer"), has("large")) {
        (false, true, false, false, false) => Kind::Binary,
        (false, false, true, _, false) => Kind::Float64,
        (false, false, false, true, _) | (false, false, false, _, true) => LONG,
        _ => TEXT,
    }
}
