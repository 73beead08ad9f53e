//! Keys that differ, but that the target's collation treats as equal. Merging them would overwrite one row with another.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use hakobu_sql::Result;

use super::bisect::parse_location;
use super::layout::{PLACE, Written};
use super::merge::STAGE;
use super::query_value;
use crate::database::connection::Connection;
use crate::database::dialect::Dialect;
use crate::database::kind::Kind;
use crate::database::sqlite::is_unconstrained_decimal;
use crate::{BadRow, Context};

/// The staging table's column with a hash of the exact text of each row's key.
///
/// The staged key itself cannot serve, since a `CHAR(n)` column has already dropped its trailing spaces.
pub const KEY_HASH: &str = "hakobu_key_hash";

/// Returns whether `column` is part of the key and may hold text that a collation compares.
pub fn is_collated_key(column: &Written) -> bool {
    let may_hold_text = match column.column.kind {
        Kind::Text { .. } | Kind::Untyped => true,
        Kind::Numeric => !is_unconstrained_decimal(&column.column.type_name),
        _ => false,
    };
    column.is_key && may_hold_text
}

/// Returns the values of [`KEY_HASH`], from the converted `values` of each of `columns`.
pub fn hash_keys(columns: &[Written], values: &[ArrayRef], row_count: usize) -> ArrayRef {
    let mut keys = Vec::new();
    for (column, values) in columns.iter().zip(values) {
        if is_collated_key(column) {
            keys.extend(values.as_string_view_opt());
        }
    }

    let state = foldhash::quality::FixedState::default();
    let hash_row = |row: usize| {
        let mut hasher = state.build_hasher();
        for key in keys.iter().filter(|key| key.is_valid(row)) {
            key.value(row).hash(&mut hasher);
        }
        hasher.finish().cast_signed()
    };
    Arc::new(Int64Array::from_iter_values((0..row_count).map(hash_row)))
}

/// Finds the staged rows whose key equals that of an earlier one only by collation.
///
/// `rows` is the staged rows with the target's collations, and `keys` lists the expressions to compare.
pub fn find_input_conflicts(
    connection: &mut dyn Connection,
    rows: &str,
    keys: &str,
    context: &Context,
) -> Result<Vec<BadRow>> {
    let sql = format!(
        "SELECT {PLACE}, first_location FROM (SELECT {PLACE}, {KEY_HASH}, first_value({KEY_HASH}) OVER same_key AS first_hash, \
        first_value({PLACE}) OVER same_key AS first_location FROM {rows} AS s \
        WINDOW same_key AS (PARTITION BY {keys} ORDER BY {PLACE} ROWS UNBOUNDED PRECEDING)) AS compared \
        WHERE {KEY_HASH} <> first_hash ORDER BY {PLACE}"
    );

    let mut bad_rows = Vec::new();
    for row in connection.query(&sql, &[])? {
        let reason = format!(
            "its key differs from that of {}, but the table's collation treats the two as equal. \
            Give the key column a binary collation, or make equivalent keys identical in a `derive` step",
            context.inputs.describe(parse_location(row[1].as_deref())?)
        );
        bad_rows.push(BadRow::new(parse_location(row[0].as_deref())?, reason));
    }
    Ok(bad_rows)
}

/// Finds the staged rows that match a row of the target whose `key` differs in more than letter case and trailing
/// spaces, as はは and パパ do. `join` pairs the staged rows `s` with the target's rows `t`.
pub fn find_target_conflicts(connection: &mut dyn Connection, key: &Written, join: &str) -> Result<Vec<BadRow>> {
    const REASON: &str = "its key differs from that of a row in the table in more than letter case, but the table's \
        collation treats the two as equal. Give the column a binary collation, or correct the key in the table";

    if !is_collated_key(key) || !may_ignore_accents(connection, &key.column.name)? {
        return Ok(Vec::new());
    }

    let dialect = connection.dialect();
    let name = dialect.name(&key.column.name);
    let differs = dialect.differs(&key.column, &format!("lower(rtrim(t.{name}))"), &format!("lower(rtrim(s.{name}))"));

    let mut bad_rows = Vec::new();
    for row in connection.query(&format!("SELECT DISTINCT s.{PLACE} FROM {join} WHERE {differs} ORDER BY 1"), &[])? {
        bad_rows.push(BadRow::new(parse_location(row[0].as_deref())?, REASON).in_column(&key.column.name));
    }
    Ok(bad_rows)
}

/// Returns whether a staged column's collation may ignore more than letter case and trailing spaces.
fn may_ignore_accents(connection: &mut dyn Connection, column: &str) -> Result<bool> {
    match connection.dialect() {
        Dialect::Sqlite => Ok(false),
        Dialect::Postgres => {
            let sql = format!(
                "SELECT collname::text FROM pg_attribute JOIN pg_collation ON pg_collation.oid = attcollation \
                WHERE attrelid = '{STAGE}'::regclass AND attname = $1::text AND NOT collisdeterministic"
            );
            Ok(query_value(connection, &sql, &[Some(column)])?.is_some())
        }
        Dialect::MySql => {
            let sql = format!("SELECT collation({}) FROM {STAGE} LIMIT 1", Dialect::MySql.name(column));
            Ok(query_value(connection, &sql, &[])?.is_some_and(|collation| !collation.contains("bin")))
        }
    }
}
