//! Rows in a temporary table, and the steps that apply them to the target.

use std::sync::Arc;

use hakobu_sql::{Error, Result};

use super::bisect::RejectBisector;
use super::collation::{KEY_HASH, find_target_conflicts};
use super::keys::Keys;
use super::layout::{Layout, PLACE, Written};
use super::statements::{ChangeCounts, StatementBuilder};
use super::{attempt, query_value};
use crate::database::Mode;
use crate::database::connection::{Connection, Description, Failure, Outcome, TableName};
use crate::database::dialect::Dialect;
use crate::database::kind::{Hazard, Kind};
use crate::{Context, Rejects};

pub const STAGE: &str = "hakobu_stage";

#[derive(Default)]
pub struct Applied {
    pub changes: ChangeCounts,
    /// Counted only in a merge where a trigger may skip rows. Otherwise it is all the remaining rows.
    pub unchanged: Option<u64>,
    pub superseded: u64,
    pub rejected_count: u64,
}

pub struct Staging {
    pub table: TableName,
    pub description: Description,
    /// Whether this transaction created the target, so that it has no rows to match.
    pub is_empty: bool,
    pub layout: Arc<Layout>,
    pub mode: Mode,
}

impl Staging {
    /// Creates the temporary table. It takes its types from the target, so that keys compare as they do there.
    pub fn create_table(&self, connection: &mut dyn Connection) -> Result<()> {
        let dialect = self.layout.dialect;
        let table = self.table.sql(dialect);

        let mut columns = Vec::new();
        for Written { column, .. } in &self.layout.columns {
            let cast = if dialect.needs_cast(column) { "::text" } else { "" };
            columns.push(format!("{0}{cast} AS {0}", dialect.name(&column.name)));
        }
        let zero = if dialect == Dialect::Postgres { "0::bigint" } else { "0" };
        columns.push(format!("{zero} AS {PLACE}"));
        if self.layout.has_key_hash() {
            columns.push(format!("{zero} AS {KEY_HASH}"));
        }
        let columns = columns.join(", ");

        let sql = match dialect {
            Dialect::Postgres => {
                format!("CREATE TEMPORARY TABLE {STAGE} ON COMMIT DROP AS SELECT {columns} FROM {table} LIMIT 0")
            }
            Dialect::Sqlite => format!("CREATE TEMPORARY TABLE {STAGE} AS SELECT {columns} FROM {table} LIMIT 0"),
            // An index made later would commit. The outer join lifts NOT NULL, which the target is to judge.
            Dialect::MySql => {
                let key_hash = if self.layout.has_key_hash() { format!(", {KEY_HASH} BIGINT") } else { String::new() };
                let index = build_mysql_key_index(&self.list_merge_keys());
                format!(
                    "CREATE TEMPORARY TABLE {STAGE} ({PLACE} BIGINT PRIMARY KEY{key_hash}{index}) ENGINE=InnoDB \
                    SELECT {columns} FROM (SELECT 1) AS hakobu_one LEFT JOIN {table} ON FALSE LIMIT 0"
                )
            }
        };
        connection.execute(&sql, &[]).map_err(|failure| Error::from(failure).at("cannot make a temporary table"))?;
        Ok(())
    }

    fn list_merge_keys(&self) -> Vec<&Written> {
        self.layout.columns.iter().filter(|column| column.is_key && self.mode == Mode::Merge).collect()
    }

    /// Applies the staged rows. Those that are rejected or superseded are deleted from the temporary table.
    pub fn apply(
        &self,
        connection: &mut dyn Connection,
        rejects: &mut dyn Rejects,
        context: &Context,
    ) -> Result<Applied> {
        let dialect = self.layout.dialect;
        let table = self.table.sql(dialect);
        let builder = StatementBuilder::new(&table, self.is_empty, &self.layout, &self.description, self.mode);
        let mut bisector = RejectBisector::new(dialect, rejects);
        let mut applied = Applied::default();

        if dialect == Dialect::Postgres {
            connection.execute(&format!("ANALYZE {STAGE}"), &[])?;
        }
        for Written { column, .. } in &self.layout.columns {
            for hazard in &column.hazards {
                bisector.run(connection, &mut |connection, range| {
                    refuse_changed(connection, &column.name, hazard, range)
                })?;
            }
        }

        let merge_keys = self.list_merge_keys();
        if !merge_keys.is_empty() {
            let keys = Keys::new(&merge_keys, &table, &self.layout);
            check_keys(connection, &keys, &builder, &mut bisector)?;
            applied.superseded = keys.settle(connection, &mut bisector, context)?;
        }
        if !builder.get_keys().is_empty() && self.may_skip_rows(connection)? {
            applied.unchanged = Some(count_unchanged_rows(connection, &builder, &mut bisector)?);
        }

        applied.changes = write_rows(connection, &builder, &mut bisector)?;
        applied.rejected_count = bisector.rejected_count;
        Ok(applied)
    }

    /// Returns whether a trigger, a rule or a row security policy may skip a row without an error.
    fn may_skip_rows(&self, connection: &mut dyn Connection) -> Result<bool> {
        let trigger = match self.layout.dialect {
            Dialect::Postgres if !self.description.takes_bulk_loads => return Ok(true),
            // Bit 2 of `tgtype` means BEFORE.
            Dialect::Postgres => query_value(
                connection,
                "SELECT tgname::text FROM pg_trigger WHERE tgtype & 2 <> 0 AND tgrelid IN \
                (SELECT $1::text::regclass UNION SELECT relid FROM pg_partition_tree($1::text::regclass))",
                &[Some(&self.table.sql(Dialect::Postgres))],
            )?,
            Dialect::Sqlite if !self.description.is_view => query_value(
                connection,
                "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE",
                &[Some(&self.table.name)],
            )?,
            // MySQL's triggers cannot skip a row, and SQLite reports no row counts for a view.
            _ => None,
        };
        Ok(trigger.is_some())
    }
}

/// Returns the definition of a temporary table's index on `keys` with a leading comma, or nothing if there are none.
pub fn build_mysql_key_index(keys: &[&Written]) -> String {
    let mut columns = Vec::new();
    for Written { column, .. } in keys.iter().take(4) {
        let is_long_text = matches!(column.kind, Kind::Text { most: None | Some(101..) })
            && ["text", "varchar"].iter().any(|name| column.type_name.contains(name));
        let prefix_length = if is_long_text || column.type_name.contains("blob") { "(100)" } else { "" };
        columns.push(format!("{}{prefix_length}", Dialect::MySql.name(&column.name)));
    }
    if columns.is_empty() { String::new() } else { format!(", KEY ({})", columns.join(", ")) }
}

/// Rejects the rows whose key the server cannot parse, or would match with a different key in the target.
fn check_keys(
    connection: &mut dyn Connection,
    keys: &Keys,
    builder: &StatementBuilder,
    bisector: &mut RejectBisector,
) -> Result<()> {
    // By statistics from when the table was small, SQLite would search all of it for each row.
    let has_statistics = "SELECT 'any' FROM sqlite_schema WHERE name = 'sqlite_stat1'";
    if connection.dialect() == Dialect::Sqlite && !connection.query(has_statistics, &[])?.is_empty() {
        connection.query("PRAGMA main.optimize = 0x10012", &[])?;
    }

    if let Some(trial) = keys.trial() {
        bisector.run(connection, &mut |connection, range| {
            connection.execute(&format!("{trial} WHERE {range}"), &[]).map(drop)
        })?;
    }
    for key in builder.get_keys() {
        let conflicts = find_target_conflicts(connection, key, &builder.build_join())?;
        bisector.reject_rows(connection, conflicts)?;
    }
    Ok(())
}

/// Counts the staged rows that the target already has with the same values.
fn count_unchanged_rows(
    connection: &mut dyn Connection,
    builder: &StatementBuilder,
    bisector: &mut RejectBisector,
) -> Result<u64> {
    let join = builder.build_join();
    let changes = builder.build_change_condition().unwrap_or_else(|| "FALSE".to_owned());

    let mut unchanged_count = 0;
    bisector.run(connection, &mut |connection, range| {
        let sql = format!("SELECT count(DISTINCT s.{PLACE}) FROM {join} WHERE {range} AND NOT ({changes})");
        unchanged_count += query_value(connection, &sql, &[])?.and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        Ok(())
    })?;
    Ok(unchanged_count)
}

/// Writes all staged rows at once. If the database rejects that, it writes them in ranges to isolate the bad ones.
fn write_rows(
    connection: &mut dyn Connection,
    builder: &StatementBuilder,
    bisector: &mut RejectBisector,
) -> Result<ChangeCounts> {
    let statements = builder.build_bulk_statements();
    if let Ok(counts) = attempt(connection, |connection| statements.execute(connection, "TRUE"))? {
        return Ok(counts);
    }

    let statements = builder.prepare_range_statements(connection)?;
    let mut total = ChangeCounts::default();
    bisector.run(connection, &mut |connection, range| {
        let counts = statements.execute(connection, range)?;
        total.inserted += counts.inserted;
        total.updated += counts.updated;
        Ok(())
    })?;
    Ok(total)
}

fn refuse_changed(connection: &mut dyn Connection, column: &str, hazard: &Hazard, range: &str) -> Outcome<()> {
    let (name, Hazard { condition, reason }) = (connection.dialect().name(column), hazard);
    // The server may test conditions in any order, and rows outside the range may be unreadable.
    let first =
        format!("SELECT s.{name} FROM {STAGE} AS s WHERE {range} AND CASE WHEN {range} THEN {condition} END LIMIT 1");
    match connection.query(&first, &[])?.concat().pop().flatten() {
        Some(said) => Err(Failure::Refused { reason: (*reason).into(), column: Some(column.to_owned()), said }),
        None => Ok(()),
    }
}
