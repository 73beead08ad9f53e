//! The lock that makes all transfers to one table take turns, whatever their names and containers.
//!
//! PostgreSQL's advisory lock belongs to the transaction, so it is safe behind a transaction pooler. MySQL's named
//! lock belongs to the session, so it outlasts the implicit commit of `CREATE TABLE`. SQLite locks the entire file.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hakobu_sql::Result;

use super::transaction::Target;
use crate::database::connection::{Connection, TableName};
use crate::database::dialect::Dialect;
use crate::{Context, stored};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Lists table `$1` and the tables that its rows also belong to: those beneath a view or a rule, and the parents of
/// a partition. A parent is locked in shared mode, so that its partitions can be loaded in parallel.
const POSTGRES_RELATED_TABLES: &str = "WITH RECURSIVE related (id, is_shared) AS ( \
        SELECT $1::text::regclass::oid, false \
        UNION SELECT link.id, related.is_shared OR link.is_shared FROM related, LATERAL ( \
            SELECT inhparent, true FROM pg_inherits WHERE inhrelid = related.id \
            UNION ALL SELECT refobjid, false FROM pg_rewrite JOIN pg_depend ON objid = pg_rewrite.oid \
            WHERE ev_class = related.id AND classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass \
        ) AS link (id, is_shared)) \
    SELECT nspname::text, relname::text, bool_and(is_shared)::text FROM related \
    JOIN pg_class ON pg_class.oid = id JOIN pg_namespace ON pg_namespace.oid = relnamespace GROUP BY 1, 2";

/// Waits until no other transfer writes to `target`. Fails after `timeout`, or when the run is cancelled.
pub fn lock_table(
    connection: &mut dyn Connection,
    target: &Target,
    timeout: Duration,
    context: &Context,
) -> Result<()> {
    if connection.dialect() == Dialect::Sqlite {
        return Ok(());
    }

    let deadline = Instant::now() + timeout;
    let mut has_waited = false;
    for (lock_name, is_shared) in list_locks(connection, target)? {
        while !try_lock(connection, &lock_name, is_shared)? {
            if Instant::now() >= deadline {
                return Err(stored::busy(format!("the table `{}`", target.table.name)));
            }
            if !has_waited {
                context.note(format!("waiting for another run that is writing to `{}`", target.table.name));
                has_waited = true;
            }
            context.pause(POLL_INTERVAL)?;
        }
    }

    // Catalog queries may have fixed MySQL's snapshot before the previous lock holder committed.
    if connection.dialect() == Dialect::MySql {
        connection.execute("ROLLBACK", &[])?;
    }
    Ok(())
}

/// Maps each lock's name to whether it is shared. All runs lock in this sorted order, which prevents deadlocks.
fn list_locks(connection: &mut dyn Connection, target: &Target) -> Result<BTreeMap<String, bool>> {
    if !target.exists || connection.dialect() != Dialect::Postgres {
        return Ok(BTreeMap::from([(build_lock_name(&target.table), false)]));
    }

    let mut locks = BTreeMap::new();
    for row in connection.query(POSTGRES_RELATED_TABLES, &[Some(&target.table.sql(Dialect::Postgres))])? {
        let table = TableName { schema: row[0].clone(), name: row[1].clone().unwrap_or_default() };
        locks.insert(build_lock_name(&table), row[2].as_deref() == Some("true"));
    }
    Ok(locks)
}

/// Ignores letter case, as the lookup of a table does.
fn build_lock_name(table: &TableName) -> String {
    let schema = table.schema.as_deref().unwrap_or_default().to_lowercase();
    format!("hakobu_table_{}", stored::fingerprint(&[&schema, &table.name.to_lowercase()]))
}

fn try_lock(connection: &mut dyn Connection, lock_name: &str, is_shared: bool) -> Result<bool> {
    let sql = match (connection.dialect(), is_shared) {
        (Dialect::Postgres, true) => {
            "SELECT pg_try_advisory_xact_lock_shared(hashtextextended($1::text, 0))::int::text"
        }
        (Dialect::Postgres, false) => "SELECT pg_try_advisory_xact_lock(hashtextextended($1::text, 0))::int::text",
        _ => "SELECT get_lock(?, 0)",
    };
    Ok(super::query_value(connection, sql, &[Some(lock_name)])?.as_deref() == Some("1"))
}
