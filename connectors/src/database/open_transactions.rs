//! Lists the transactions of other sessions that may still commit rows, for incremental runs.

use std::time::Duration;

use hakobu_sql::{Error, Result};

use super::connection::{Connection, Failure};
use crate::Context;
use crate::source::OpenTransaction;

/// Every transaction holds a lock on its virtual id, and `pg_locks` shows it to all roles. `nextval` and every write
/// take a `RowExclusiveLock`. A prepared transaction has no `pid`, and autovacuum has no `usesysid`. The real id is
/// listed too, because a server restart changes the virtual id of a prepared transaction.
const POSTGRES_TRANSACTIONS: &str = "\
    WITH transactions AS (
        SELECT l.virtualtransaction,
            min(l.transactionid::text) FILTER (WHERE l.mode = 'ExclusiveLock') AS first_xid,
            floor(extract(epoch FROM clock_timestamp() - min(a.xact_start)) * 1000)::bigint AS age_ms,
            bool_or(l.locktype = 'relation' AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')) AS has_write_lock
        FROM pg_locks AS l
        LEFT JOIN pg_stat_activity AS a ON a.pid = l.pid
        LEFT JOIN pg_database AS d ON d.oid = l.database
        WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND l.mode <> 'SIReadLock'
        GROUP BY l.virtualtransaction
        HAVING bool_or(l.locktype = 'virtualxid' AND a.datname = current_database() AND a.usesysid IS NOT NULL)
            OR bool_or(l.pid IS NULL AND d.datname = current_database())
    )
    SELECT id, age_ms, (has_write_lock OR first_xid IS NOT NULL)::int::text
    FROM transactions, unnest(ARRAY['virtual ' || virtualtransaction, 'xid ' || first_xid]) AS id
    WHERE id IS NOT NULL";

/// A standby knows the primary's transactions only by their ids, which its snapshots do not list.
/// They lie between the snapshot's `xmin` and the next id, which `age` reveals.
const POSTGRES_STANDBY_TRANSACTIONS: &str = "\
    SELECT 'xid ' || (id % 4294967296), NULL::text, '1'::text
    FROM txid_snapshot_xmin(txid_current_snapshot()) AS oldest,
        generate_series(oldest, oldest + age((oldest % 4294967296)::text::xid) - 1) AS id
    WHERE txid_status(id) = 'in progress'";

/// Finds a table that this transaction has locked and whose rows are written on another server.
const POSTGRES_REMOTE_TABLE: &str = "\
    SELECT relname::text FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND (relkind = 'f' OR relation IN (SELECT srrelid FROM pg_subscription_rel))";

/// Finds a caching sequence that belongs to the column `$1` of a table that this transaction has locked.
const POSTGRES_CACHING_SEQUENCE: &str = "\
    SELECT s.seqrelid::regclass::text FROM pg_locks AS l
    JOIN pg_attribute AS a ON a.attrelid = l.relation AND a.attname::text = $1::text
    JOIN pg_depend AS d ON d.refobjid = l.relation AND d.refobjsubid = a.attnum AND d.classid = 'pg_class'::regclass
    JOIN pg_sequence AS s ON s.seqrelid = d.objid
    WHERE l.pid = pg_backend_pid() AND s.seqcache > 1";

/// A statement that waits for a metadata lock has its `NOW()` already, but no InnoDB transaction yet.
const MYSQL_WRITE_STATEMENTS: &str = "\
    SELECT concat('connection ', id, ' statement ', crc32(info)), CAST(time * 1000 AS SIGNED), 1
    FROM information_schema.processlist
    WHERE id <> connection_id()
        AND lower(left(info, 1000)) REGEXP '^[[:space:]]*(/[*].*[*]/[[:space:]]*)?(insert|replace|update|load|call)'";

/// The last two columns are the isolation level of this session's own transaction, and the id of a writer.
/// That id is listed too, because a prepared XA transaction outlives its connection.
const MYSQL_TRANSACTIONS: &str = "\
    SELECT concat('connection ', trx_mysql_thread_id, ' since ', unix_timestamp(trx_started)),
        CAST((unix_timestamp() - unix_timestamp(trx_started) + 1) * 1000 AS SIGNED),
        trx_rows_modified > 0 OR trx_lock_structs > 0 OR trx_tables_locked > 0,
        CASE WHEN trx_mysql_thread_id = connection_id() THEN trx_isolation_level END,
        CASE WHEN trx_rows_modified > 0 THEN concat('transaction ', trx_id) END
    FROM information_schema.innodb_trx
    WHERE trx_mysql_thread_id = connection_id()
        OR (trx_is_read_only = 0 AND (trx_mysql_thread_id <> 0 OR trx_rows_modified > 0))";

const MYSQL_REPLICATION_THREADS: &str =
    "SELECT id FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon'";

/// InnoDB refreshes its list of transactions only after nobody has read it for this long.
const INNODB_CACHE_IDLE_TIME: Duration = Duration::from_millis(100);
const MAX_CACHE_ATTEMPTS: u32 = 20;

const LOOKBACK_HINT: &str = "or set `lookback` in `incremental` to cover the longest transaction";

type TextRow = Vec<Option<String>>;

/// Parses the first three columns of a listing: the id, the age in milliseconds, and 0 if it has not written.
fn parse_transaction(row: &TextRow) -> OpenTransaction {
    let age_ms = row[1].as_deref().and_then(|age_ms| age_ms.parse::<i64>().ok());
    OpenTransaction {
        id: row[0].clone().unwrap_or_default(),
        age: age_ms.map(|age_ms| Duration::from_millis(age_ms.max(0).unsigned_abs())),
        has_written: row[2].as_deref() != Some("0"),
    }
}

fn create_replica_error(subject: &str) -> Error {
    Error::failed(format!(
        "{subject} gets its rows from another server, whose open transactions cannot be listed here, so an incremental \
         run could skip their rows. Read from that server, {LOOKBACK_HINT}"
    ))
}

/// Converts the failure of a listing query. `grant` is the statement that permits the query.
fn create_listing_error(failure: Failure, grant: &str, context: &Context) -> Error {
    match failure {
        Failure::Other(error) if context.check_cancelled().is_ok() => Error::failed(format!(
            "cannot list the open transactions, whose rows an incremental run could skip: {error}"
        ))
        .and(format!("Run `{grant}`, {LOOKBACK_HINT}")),
        other => other.into(),
    }
}

fn query_single_value(connection: &mut dyn Connection, sql: &str) -> Result<Option<String>> {
    Ok(connection.query(sql, &[])?.into_iter().flatten().flatten().next())
}

/// Fails if the ids of the column `column_name` come from a PostgreSQL sequence that each session caches a range of.
///
/// The connection's transaction must have prepared the source's query, which locks the tables that it reads.
pub fn check_sequence_cache(connection: &mut dyn Connection, column_name: &str, context: &Context) -> Result<()> {
    let grant = "GRANT SELECT ON pg_locks, pg_attribute, pg_depend, pg_sequence TO PUBLIC";
    let rows = connection
        .query(POSTGRES_CACHING_SEQUENCE, &[Some(column_name)])
        .map_err(|failure| create_listing_error(failure, grant, context))?;
    let Some(sequence) = rows.into_iter().flatten().flatten().next() else { return Ok(()) };

    Err(Error::failed(format!(
        "sessions cache ids of `{column_name}`, so a later row can get a lower id, which an incremental run would skip. \
         Run `ALTER SEQUENCE {sequence} CACHE 1`, use a time column, or set `lookback` in `incremental` to cover the cached ids"
    )))
}

/// Lists the transactions on a PostgreSQL server.
///
/// The connection's transaction must be new, since `pg_stat_activity` is cached until its end,
/// and must have prepared the source's query, which locks the tables that it reads.
pub fn list_postgres_transactions(connection: &mut dyn Connection, context: &Context) -> Result<Vec<OpenTransaction>> {
    let role = query_single_value(connection, "SELECT quote_ident(current_user)")?.unwrap_or_default();
    let grant = format!("GRANT SELECT ON pg_locks, pg_stat_activity, pg_database, pg_subscription_rel TO {role}");
    let mut run_query =
        |sql| connection.query(sql, &[]).map_err(|failure| create_listing_error(failure, &grant, context));

    if let Some(table) = run_query(POSTGRES_REMOTE_TABLE)?.into_iter().flatten().flatten().next() {
        return Err(create_replica_error(&format!("the table `{table}`")));
    }

    let is_standby = !run_query("SELECT 'standby'::text WHERE pg_is_in_recovery()")?.is_empty();
    let rows = run_query(if is_standby { POSTGRES_STANDBY_TRANSACTIONS } else { POSTGRES_TRANSACTIONS })?;
    Ok(rows.iter().map(parse_transaction).collect())
}

/// Lists the transactions on a MySQL or MariaDB server. The connection must not be in a transaction.
///
/// `listing_index` is the number of earlier listings on this connection.
pub fn list_mysql_transactions(
    connection: &mut dyn Connection,
    listing_index: usize,
    context: &Context,
) -> Result<Vec<OpenTransaction>> {
    let account = query_single_value(connection, "SELECT current_user()")?.unwrap_or_default();
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    let grant = format!("GRANT PROCESS ON *.* TO '{user}'@'{host}'");

    if query_single_value(connection, MYSQL_REPLICATION_THREADS)?.is_some() {
        return Err(create_replica_error("this replica"));
    }
    // Statements come first, so that one which starts its transaction meanwhile is in at least one of the lists.
    let mut transactions: Vec<_> =
        connection.query(MYSQL_WRITE_STATEMENTS, &[])?.iter().map(parse_transaction).collect();

    // InnoDB's cached list is fresh once it shows this transaction, which its isolation level tells from the previous one.
    let isolation_level = ["READ COMMITTED", "READ UNCOMMITTED"][listing_index % 2];
    connection.execute(&format!("SET TRANSACTION ISOLATION LEVEL {isolation_level}"), &[])?;
    connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", &[])?;
    // `trx_started` is in the system's zone.
    connection.execute("SET @hakobu_time_zone = @@time_zone, time_zone = 'SYSTEM'", &[])?;
    let result = read_fresh_innodb_transactions(connection, isolation_level, context);
    // The source is still read after a failure if the pipeline sets `lookback`.
    connection.execute("SET time_zone = @hakobu_time_zone", &[])?;

    let Some(rows) = result.map_err(|failure| create_listing_error(failure, &grant, context))? else {
        return Err(Error::failed(format!(
            "cannot list the open transactions: another client reads information_schema.innodb_trx more than ten times \
             a second, so the server never refreshes it. Slow that client down, {LOOKBACK_HINT}"
        )));
    };
    for row in rows.iter().filter(|row| row[3].is_none()) {
        let transaction = parse_transaction(row);
        if let Some(writer_id) = &row[4] {
            transactions.push(OpenTransaction { id: writer_id.clone(), ..transaction.clone() });
        }
        transactions.push(transaction);
    }
    Ok(transactions)
}

/// Returns the rows of [`MYSQL_TRANSACTIONS`] once they show this session at `isolation_level`, or `None` if they never do.
fn read_fresh_innodb_transactions(
    connection: &mut dyn Connection,
    isolation_level: &str,
    context: &Context,
) -> Result<Option<Vec<TextRow>>, Failure> {
    for attempt in 1..=MAX_CACHE_ATTEMPTS {
        let rows = connection.query(MYSQL_TRANSACTIONS, &[])?;
        if rows.iter().any(|row| row[3].as_deref() == Some(isolation_level)) {
            return Ok(Some(rows));
        }

        // Concurrent runs would keep the cache stale for each other, so the delay is random and grows.
        let jitter = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 256.0;
        context.pause(INNODB_CACHE_IDLE_TIME.mul_f64(1.05 + jitter * f64::from(attempt * attempt).min(30.0)))?;
    }
    Ok(None)
}
