//! A column as its target needs it: whole numbers, doubles, text or bytes. What would not arrive unchanged is a fault.

mod checks;
mod json_keys;
mod time_literals;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use hakobu_sql::cast::instants::Instants;
use hakobu_sql::cast::{self, Options, read_boolean};
use hakobu_sql::kernel::{as_primitive, as_text, map_text, map_to_text, map_to_values};
use hakobu_sql::number::{Number, read_long};
use hakobu_sql::time::{Format, Instant, Zone, print_rfc3339};
use hakobu_sql::{Checked, Fault, Kernel, Reason, Result, Type, json, types};
use serde_json::value::RawValue;

use self::checks::{
    checking, fits_time_of_day, has_at_most, is_among, keeps_its_numbers, stays_text_or_same, survives_as_number,
    too_fine,
};
use self::json_keys::check_unique_keys;
use self::time_literals::add_time_check;
use super::dialect::Dialect;
use super::kind::{Column, Kind};
use super::sqlite::is_unconstrained_decimal;

const MOST_DIGITS: u64 = 20_000;
const REPEATED_HOUR: &str = "is in the hour that the clock repeats when summer time ends, and a column with no zone would \
    move it an hour back; give the column a zone, or set `timezone: UTC`";

/// The kernel's own `output` says nothing here; [`Bound`] tells the four forms apart.
pub fn kernel(input: &Field, column: &Column, dialect: Dialect, options: &Options) -> Result<Kernel> {
    let (zone, is_text) = (options.zone.clone(), Type::of(input) == Some(Type::String));
    let to = |output| cast::kernel(input, output, options);
    let text = || cast::text(input, &zone);
    let as_text = |output: Type| Ok::<_, hakobu_sql::Error>(to(output)?.then(cast::text(&output.field(""), &zone)?));
    let coerces = dialect == Dialect::Sqlite && !column.type_name.to_uppercase().contains("TEXT");
    Ok(match column.kind.clone() {
        Kind::Integer { least, most } => {
            // MySQL's BOOLEAN is a TINYINT.
            let longs = if is_text && most <= u8::MAX.into() { flags_or_longs(options) } else { to(Type::Long)? };
            longs.then(within(least, most, &column.type_name))
        }
        Kind::Boolean => to(Type::Boolean)?.then(plain_cast(DataType::Int64)),
        Kind::Unsigned64 => as_text(Type::Decimal { precision: 20, scale: 0 })?,
        Kind::Decimal { precision, scale } if coerces => {
            as_text(Type::Decimal { precision, scale })?.then(checking(survives_as_number))
        }
        Kind::Decimal { precision, scale } => as_text(Type::Decimal { precision, scale })?,
        Kind::AnyNumber { scale } => any_number(text()?, options.decimal_mark.filter(|_| is_text), scale),
        Kind::UnconstrainedDecimal { scale } => as_text(Type::Decimal { precision: 38, scale })?,
        Kind::Float32 | Kind::Float64 => floats(input, &column.kind, dialect, options)?,
        Kind::Date if dialect == Dialect::Postgres => to(Type::Date)?.then(plain_cast(DataType::Int64)),
        Kind::Date => as_text(Type::Date)?,
        Kind::Timestamp { zoned, digits } => {
            let is_fine = digits > 6 || Type::nearest(input) == Type::TimestampNanos;
            to(if is_fine { Type::TimestampNanos } else { Type::Timestamp })?.then(times(zoned, digits, dialect, zone)?)
        }
        Kind::Json if coerces => to(Type::Json)?.then(checking(stays_text_or_same)),
        // MariaDB's is a LONGTEXT.
        Kind::Json if dialect == Dialect::MySql && column.type_name == "json" => {
            to(Type::Json)?.then(checking(keeps_its_numbers)).then(checking(check_unique_keys))
        }
        Kind::Json if dialect == Dialect::Postgres && column.type_name == "jsonb" => {
            to(Type::Json)?.then(checking(check_unique_keys))
        }
        Kind::Json => to(Type::Json)?,
        Kind::Uuid => text()?
            .then(bytes(|text| Ok(uuid::Uuid::try_parse(text.trim()).map_err(|_| "not a UUID")?.as_bytes().to_vec()))),
        Kind::Binary if Kind::of(input) == Kind::Binary || Kind::of(input) == Kind::Uuid => {
            plain_cast(DataType::LargeBinary)
        }
        Kind::Binary => text()?.then(bytes(from_hex)),
        Kind::Array(item) => {
            let json = if input.data_type().is_nested() { json::from_values(input, &zone) } else { text()? };
            let literals = json.then(Kernel::on_text(Type::String, move |input| {
                map_text(input, |text, out| array_literal(text, &item, out))
            }));
            add_time_check(literals, column, &zone)
        }
        Kind::Untyped if matches!(types::get_inferred_type(input), Some(Type::Decimal { .. })) => text()?,
        Kind::Untyped | Kind::Numeric
            if input.data_type().is_floating()
                || input.data_type().is_signed_integer()
                || column.kind == Kind::Untyped && !is_text =>
        {
            kernel(
                input,
                &Column {
                    kind: Some(Kind::of(input))
                        .filter(|kind| !matches!(kind, Kind::Array(_) | Kind::Uuid))
                        .unwrap_or(Kind::Json),
                    type_name: "TEXT".to_owned(),
                    ..column.clone()
                },
                dialect,
                options,
            )?
        }
        Kind::Numeric if is_unconstrained_decimal(&column.type_name) => {
            any_number(text()?, options.decimal_mark.filter(|_| is_text), None).then(checking(survives_as_number))
        }
        Kind::Numeric if is_text && !column.type_name.to_uppercase().starts_with(['N', 'D']) => {
            text()?.then(checking(stays_text_or_same))
        }
        Kind::Numeric => text()?.then(checking(survives_as_number)),
        Kind::Choice { options, is_set } => text()?.then(checking(move |text| is_among(&options, is_set, text))),
        Kind::Text { most: Some(most) } => text()?.then(checking(move |text| has_at_most(most, text))),
        Kind::Other { digits: Some(digits) } => {
            let keeps_offset = column.type_name == "timetz";
            text()?.then(checking(move |text| fits_time_of_day(digits, keeps_offset, text)))
        }
        Kind::Other { digits: None } => add_time_check(text()?, column, &zone),
        Kind::Text { most: None } | Kind::Untyped => text()?,
    })
}

fn plain_cast(target: DataType) -> Kernel {
    Kernel::new(Type::Long, move |input| Ok(Checked::clean(arrow_cast(input, &target)?)))
}

fn flags_or_longs(options: &Options) -> Kernel {
    let mark = options.decimal_mark;
    Kernel::on_text(Type::Long, move |input| {
        let read = |text: &str| {
            read_long(text, mark)
                .or_else(|reason| read_boolean(text).map(|flag| flag.map(i64::from)).map_err(|_| reason))
        };
        let (values, faults) = map_to_values::<Int64Type>(input, |row| read(input.value(row)));
        Ok(Checked { values: Arc::new(values), faults })
    })
}

fn within(least: i64, most: i64, type_name: &str) -> Kernel {
    let reason = format!("outside the range of the column's type, {type_name}");
    Kernel::new(Type::Long, move |input| {
        let outside = as_primitive::<Int64Type>(input)?
            .iter()
            .enumerate()
            .filter(|(_, value)| value.is_some_and(|value| !(least..=most).contains(&value)));
        Ok(Checked {
            faults: outside.map(|(row, _)| Fault { row, reason: reason.clone().into() }).collect(),
            values: input.clone(),
        })
    })
}

/// Plain digits, with the decimals that were written.
fn any_number(text: Kernel, mark: Option<hakobu_sql::number::DecimalMark>, scale: Option<i32>) -> Kernel {
    text.then(Kernel::on_text(Type::String, move |input| {
        let checked = map_text(input, |text, out| {
            let is_plain =
                mark.is_none() && text.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'));
            match Number::read(text, mark) {
                _ if matches!(text, "NaN" | "Infinity" | "-Infinity") => out.extend_from_slice(text.as_bytes()),
                Ok(Some(number)) if scale.is_some_and(|scale| !number.fits_scale(scale)) => {
                    return Err("has finer digits than the column keeps".into());
                }
                Ok(Some(number)) if number.whole_digits().max(number.fraction_digits()) > MOST_DIGITS => {
                    return Err("has too many digits".into());
                }
                Ok(Some(number)) => out.extend_from_slice(
                    if is_plain && text.len() < MOST_DIGITS as usize { text.to_owned() } else { number.to_plain() }
                        .as_bytes(),
                ),
                other => drop(other?),
            }
            Ok(())
        })?;
        json::null_where(checked, str::is_empty)
    }))
}

fn floats(input: &Field, kind: &Kind, dialect: Dialect, options: &Options) -> Result<Kernel> {
    let is_narrow = *kind == Kind::Float32;
    let doubles = match input.data_type() {
        // By way of its digits, 0.1 stays 0.1.
        DataType::Float32 => Kernel::new(Type::Double, |input| {
            let widen = |value: f32| value.to_string().parse().unwrap_or(value.into());
            Ok(Checked::clean(Arc::new(
                as_primitive::<arrow::datatypes::Float32Type>(input)?.unary::<_, Float64Type>(widen),
            )))
        }),
        _ => cast::kernel(input, Type::Double, options)?,
    };
    Ok(doubles.then(Kernel::new(Type::Double, move |input| {
        let doubles = as_primitive::<Float64Type>(input)?;
        let (values, faults) = map_to_values::<Float64Type>(input, |row| match doubles.value(row) {
            value
                if value.is_nan() && dialect != Dialect::Postgres
                    || value.is_infinite() && dialect == Dialect::MySql =>
            {
                Err("this database has no NaN or Infinity".into())
            }
            value if !is_narrow || !value.is_finite() => Ok(Some(value)),
            value if f64::from(value as f32) == value || (value as f32).to_string().parse() == Ok(value) => {
                Ok(Some((value as f32).into()))
            }
            _ => Err("a 32-bit float cannot hold all of its digits".into()),
        });
        Ok(Checked { values: Arc::new(values), faults })
    })))
}

/// For PostgreSQL, microseconds since 1970 on the column's clock. For the others, text.
fn times(zoned: bool, digits: u32, dialect: Dialect, zone: Zone) -> Result<Kernel> {
    let (seconds, step) = (Format::new("%Y-%m-%d %H:%M:%S")?, 10u32.pow(9 - digits.min(9)));
    let zone = if zoned && dialect != Dialect::Sqlite { Zone::utc() } else { zone };
    Ok(Kernel::new(Type::Long, move |input| {
        let times = Instants::new(input, &zone)?;
        let exact = |row| match times.instant(row) {
            instant if !instant.nanos.is_multiple_of(step) => Err(too_fine(digits)),
            instant if dialect != Dialect::Sqlite && zone.repeats_at(instant) => Err(REPEATED_HOUR.into()),
            instant => Ok(instant),
        };
        if dialect == Dialect::Postgres {
            let micros = |instant: Instant| {
                zone.local(instant).saturating_mul(1_000_000).saturating_add((instant.nanos / 1000).into())
            };
            let (values, faults) = map_to_values::<Int64Type>(input, |row| exact(row).map(micros).map(Some));
            return Ok(Checked { values: Arc::new(values), faults });
        }
        map_to_text(input, 26, |row, out| {
            let instant = exact(row)?;
            // SQLite can be told which of two repeated hours is meant.
            if dialect == Dialect::Sqlite && (zoned || zone.repeats_at(instant)) {
                print_rfc3339(instant, &zone, out);
                return Ok(());
            }
            seconds.print(instant, &zone, out);
            if instant.nanos != 0 {
                let fraction = format!(".{:09}", instant.nanos);
                out.extend_from_slice(fraction.trim_end_matches("000").as_bytes());
            }
            Ok(())
        })
    }))
}

fn bytes(read: impl Fn(&str) -> Result<Vec<u8>, Reason> + Send + Sync + 'static) -> Kernel {
    Kernel::on_text(Type::String, move |input| {
        let (mut values, mut faults) = (LargeBinaryBuilder::new(), Vec::new());
        for (row, text) in input.iter().enumerate() {
            values.append_option(
                text.map(&read).and_then(|bytes| bytes.map_err(|reason| faults.push(Fault { row, reason })).ok()),
            );
        }
        Ok(Checked { values: Arc::new(values.finish()), faults })
    })
}

fn from_hex(text: &str) -> Result<Vec<u8>, Reason> {
    let (pairs, odd) = text.strip_prefix("\\x").unwrap_or(text).as_bytes().as_chunks::<2>();
    let byte =
        |pair: &[u8; 2]| Some((char::from(pair[0]).to_digit(16)? * 16 + char::from(pair[1]).to_digit(16)?) as u8);
    let bytes = pairs.iter().map(byte).collect::<Option<_>>().filter(|_| odd.is_empty());
    bytes.ok_or("text for a binary column must be hex digits; for its own bytes, derive CAST(x AS BYTEA)".into())
}

/// From a JSON array to PostgreSQL's `{"a",NULL}`. Text that has that form already is left to the server.
fn array_literal(text: &str, item: &Kind, out: &mut Vec<u8>) -> Result<(), Reason> {
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) else {
        out.extend_from_slice(text.as_bytes());
        return Ok(());
    };
    out.push(b'{');
    for (index, json) in items.iter().map(|item| item.get()).enumerate() {
        out.extend_from_slice(if index > 0 { b"," } else { b"" });
        let own = if *item == Kind::Json {
            json.to_owned()
        } else {
            serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
        };
        let decimals = || Number::read(&own, None).ok().flatten().map_or(0, |number| number.fraction_digits());
        match item {
            _ if json == "null" => out.extend_from_slice(b"NULL"),
            Kind::Decimal { scale, .. } if decimals() > u64::from(*scale) => {
                return Err("an item has more decimals than the column keeps".into());
            }
            _ if json.starts_with('[') && *item != Kind::Json => array_literal(json, item, out)?,
            _ => out.extend_from_slice(
                format!(
                    "\"{}{}\"",
                    if *item == Kind::Binary { "\\\\x" } else { "" },
                    own.replace('\\', "\\\\").replace('"', "\\\"")
                )
                .as_bytes(),
            ),
        }
    }
    out.push(b'}');
    Ok(())
}

/// A converted column, ready to have its values bound.
pub enum Bound<'a> {
    Integers(&'a arrow::array::Int64Array),
    Reals(&'a arrow::array::Float64Array),
    Texts(&'a arrow::array::StringViewArray),
    Bytes(&'a arrow::array::LargeBinaryArray),
}

impl<'a> Bound<'a> {
    pub fn all(columns: &'a [ArrayRef]) -> Result<Vec<Self>> {
        let bind = |column: &'a ArrayRef| match column.data_type() {
            DataType::Int64 => Ok(Self::Integers(column.as_primitive())),
            DataType::Float64 => Ok(Self::Reals(column.as_primitive())),
            DataType::LargeBinary => Ok(Self::Bytes(column.as_binary())),
            _ => as_text(column).map(Self::Texts),
        };
        columns.iter().map(bind).collect()
    }

    #[inline]
    pub fn cell(&self, row: usize) -> super::columns::Cell<'a> {
        use super::columns::Cell;
        match self {
            Self::Integers(values) if values.is_valid(row) => Cell::Integer(values.value(row)),
            Self::Reals(values) if values.is_valid(row) => Cell::Real(values.value(row)),
            Self::Texts(values) if values.is_valid(row) => Cell::Text(values.value(row).as_bytes()),
            Self::Bytes(values) if values.is_valid(row) => Cell::Bytes(values.value(row)),
            _ => Cell::Null,
        }
    }
}
