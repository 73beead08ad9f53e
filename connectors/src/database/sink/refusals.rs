//! Targets where a run could lose rows that it was not asked to touch.

use hakobu_sql::{Error, Result};

use super::layout::Layout;
use crate::database::Mode;
use crate::database::connection::{Connection, Description, TableName};
use crate::database::dialect::Dialect;

pub fn check(
    connection: &mut dyn Connection,
    table: &TableName,
    description: &Description,
    layout: &Layout,
    mode: Mode,
) -> Result<()> {
    let (name, truncates) = (&table.name, mode == Mode::Truncate);
    let refusal = if !description.has_transactions {
        format!(
            "the table `{name}` has an engine without transactions, so a failure could not be undone. Convert it to InnoDB"
        )
    } else if description.is_view && (truncates || layout.dialect == Dialect::MySql) {
        format!("`{name}` is a view, which hides what else a run could change. Write to the table beneath it")
    } else if truncates && let Some(other) = follower(connection, table, layout)? {
        format!(
            "removing rows of `{name}` would also delete or change others in `{other}`, by its ON DELETE rule. Empty that first, or use `mode: merge`"
        )
    } else {
        return Ok(());
    };
    Err(Error::invalid(refusal).about("table"))
}

/// A table with rows that could follow those of `table`. One that refers to itself counts only if some of its rows are to stay.
fn follower(connection: &mut dyn Connection, table: &TableName, layout: &Layout) -> Result<Option<String>> {
    let keeps_some = layout.container_condition("").is_some();
    for row in connection.query(&referring_tables(table, layout.dialect), &[])? {
        let other = TableName { schema: row[0].clone(), name: row[1].clone().unwrap_or_default() };
        let any_row = format!("SELECT 'any' FROM {} LIMIT 1", other.sql(layout.dialect));
        if (keeps_some || row[2].as_deref() != Some("1")) && !connection.query(&any_row, &[])?.is_empty() {
            return Ok(Some(other.name));
        }
    }
    Ok(None)
}

/// A query for the schema and name of each whose rows change with a delete in `table`, and 1 if it is that table or a part of it.
fn referring_tables(table: &TableName, dialect: Dialect) -> String {
    let name = dialect.literal(&table.name);
    match dialect {
        Dialect::Sqlite => format!(
            "SELECT 'main', other.name, other.name = {name} FROM sqlite_schema AS other, pragma_foreign_key_list(other.name) AS link \
            WHERE other.type = 'table' AND link.`table` = {name} COLLATE NOCASE AND link.on_delete NOT IN ('NO ACTION', 'RESTRICT')"
        ),
        Dialect::Postgres => format!(
            "WITH RECURSIVE parts (id) AS (SELECT {}::regclass::oid UNION SELECT inhrelid FROM pg_inherits, parts WHERE inhparent = id) \
            SELECT nspname::text, relname::text, (conrelid IN (SELECT id FROM parts))::int::text FROM pg_constraint \
            JOIN pg_class ON pg_class.oid = conrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace \
            WHERE confrelid IN (SELECT id FROM parts) AND confdeltype IN ('c', 'n', 'd')",
            dialect.literal(&table.sql(dialect))
        ),
        Dialect::MySql => format!(
            "SELECT constraint_schema, table_name, table_name = {name} AND constraint_schema = unique_constraint_schema \
            FROM information_schema.referential_constraints \
            WHERE unique_constraint_schema = {} AND referenced_table_name = {name} AND delete_rule IN ('CASCADE', 'SET NULL')",
            table.schema.as_ref().map_or("database()".to_owned(), |schema| dialect.literal(schema))
        ),
    }
}
