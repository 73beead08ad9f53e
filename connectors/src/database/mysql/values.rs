//! The server's types, and its values as cells.

use hakobu_sql::time::DAY;
use hakobu_sql::time::calendar::local_seconds;
use mysql_async::Value;
use mysql_async::consts::{ColumnFlags, ColumnType};

use super::timezone::SessionZone;
use crate::Context;
use crate::database::columns::{Builder, Cell};
use crate::database::kind::{Kind, LONG, TEXT, type_arguments};

const BINARY_CHARACTER_SET: u16 = 63;
/// Parts of the names of types that are read and written as bytes.
const BINARY_TYPES: [&str; 7] = ["blob", "binary", "vector", "geom", "point", "linestring", "polygon"];

/// From `information_schema`'s spelling.
pub fn kind_of(type_name: &str) -> Kind {
    let (base, arguments) = (type_name.split(['(', ' ']).next().unwrap_or_default(), type_arguments(type_name));
    let (first, integer) = (arguments.first().copied(), |bits| Kind::integer(bits, !type_name.contains("unsigned")));
    match base {
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "year" => Kind::Integer { least: 1901, most: 2155 },
        "bit" => Kind::integer(first.unwrap_or(1).min(63), false),
        // FLOAT(7,2) rounds as a decimal would.
        "decimal" | "float" | "double" if arguments.len() == 2 => Kind::decimal(arguments[0], arguments[1]),
        "float" => Kind::Float32,
        "double" => Kind::Float64,
        "date" => Kind::Date,
        "datetime" | "timestamp" => Kind::Timestamp { zoned: base == "timestamp", digits: first.unwrap_or(0) },
        "time" => Kind::Other { digits: first.or(Some(0)) },
        "char" | "varchar" => Kind::Text { most: first.map(|most| most as usize) },
        "enum" | "set" => {
            let listed = type_name.get(base.len() + 2..type_name.len() - 2).unwrap_or_default().split("','");
            let unescaped = |part: &str| part.replace("''", "'").replace("\\n", "\n").replace("\\r", "\r");
            let options =
                listed.map(|option| option.split("\\\\").map(unescaped).collect::<Vec<_>>().join("\\")).collect();
            Kind::Choice { options, is_set: base == "set" }
        }
        "json" => Kind::Json,
        _ if BINARY_TYPES.iter().any(|part| base.contains(part)) => Kind::Binary,
        _ => TEXT,
    }
}

/// From a result set's.
pub fn result_kind(column: &mysql_async::Column) -> Kind {
    use ColumnType::*;
    let (is_unsigned, scale) = (column.flags().contains(ColumnFlags::UNSIGNED_FLAG), u32::from(column.decimals()));
    match column.column_type() {
        MYSQL_TYPE_LONGLONG if is_unsigned => Kind::Unsigned64,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG
        | MYSQL_TYPE_YEAR => LONG,
        MYSQL_TYPE_BIT => Kind::integer(column.column_length().clamp(1, 64), false),
        // The length counts the sign and the point.
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            Kind::decimal(column.column_length().saturating_sub(u32::from(!is_unsigned) + scale.min(1)), scale)
        }
        MYSQL_TYPE_FLOAT => Kind::Float32,
        MYSQL_TYPE_DOUBLE => Kind::Float64,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Kind::Date,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            Kind::Timestamp { zoned: column.column_type() == MYSQL_TYPE_TIMESTAMP, digits: 6 }
        }
        MYSQL_TYPE_JSON => Kind::Json,
        MYSQL_TYPE_TIME | MYSQL_TYPE_NULL => TEXT,
        _ if column.character_set() == BINARY_CHARACTER_SET => Kind::Binary,
        _ => TEXT,
    }
}

/// The server sends a `TIMESTAMP` as a local time in `session_zone`.
pub fn push(builder: &mut Builder, kind: &Kind, value: &Value, session_zone: SessionZone, context: &Context) {
    match value {
        Value::NULL => builder.push(Cell::Null),
        Value::Int(value) => builder.push(Cell::Integer(*value)),
        Value::UInt(value) => builder.push(Cell::Integer(value.cast_signed())),
        Value::Float(value) => builder.push(Cell::Real((*value).into())),
        Value::Double(value) => builder.push(Cell::Real(*value)),
        Value::Bytes(text) => builder.push_unchecked(text),
        Value::Date(0, 0, 0, ..) => {
            context.note("MySQL's zero dates are read as null");
            builder.push(Cell::Null);
        }
        &Value::Date(year, month, day, hour, minute, second, micros) => {
            let mut seconds =
                local_seconds([year.into(), month.into(), day.into(), hour.into(), minute.into(), second.into()]);
            if matches!(kind, Kind::Timestamp { zoned: true, .. }) {
                seconds = seconds.and_then(|local| session_zone.convert_to_utc(local, context.zone()));
            }

            match seconds {
                Ok(seconds) if *kind == Kind::Date => builder.push(Cell::Integer(seconds.div_euclid(DAY))),
                Ok(seconds) => builder.push(Cell::Integer(seconds * 1_000_000 + i64::from(micros))),
                Err(reason) => builder.fail(reason),
            }
        }
        &Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, fraction) =
                (if is_negative { "-" } else { "" }, if micros == 0 { String::new() } else { format!(".{micros:06}") });
            builder.push(Cell::Text(
                format!("{sign}{:02}:{minutes:02}:{seconds:02}{fraction}", days * 24 + u32::from(hours)).as_bytes(),
            ));
        }
    }
}
