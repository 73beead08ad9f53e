//! MySQL and MariaDB.

mod connect;
mod failure;
mod session;
mod timezone;
mod tokenizer;
mod values;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use hakobu_sql::{Error, Result};
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Params, Row, Value};

pub use self::connect::connect;
use self::failure::refused;
use self::session::MySqlProbe;
use self::timezone::{
    SessionZone, TimestampColumns, format_offset, get_current_offset, has_offset_changes, resolve_time_literals,
};
use self::tokenizer::tokenize;
use self::values::{kind_of, push, result_kind};
use super::columns::{Builder, Cell, Table};
use super::connection::{Connection, Description, Destination, Failure, Outcome, TableName, refusal};
use super::convert::Bound;
use super::dialect::{Dialect, Quoting};
use super::kind::{Column, Kind};
use super::watchdog::{Watchdog, add_grace_period};
use crate::source::chunk;
use crate::{Chunk, Rows, network, stored};

/// The type name of a query's BIT columns.
pub const BITS: &str = "bits";
const MOST_PARAMETERS: usize = 65_535;
const STATEMENT_BYTES: usize = 1 << 20;
const CHUNK_ROWS: usize = 4096;
const UNKNOWN_TIME_ZONE_ERROR: u16 = 1298;

struct MySql {
    /// `None` only while it is dropped.
    connection: Option<Conn>,
    watchdog: Watchdog<MySqlProbe>,
    quoting: Quoting,
    zone: SessionZone,
    writes: bool,
}

impl Drop for MySql {
    /// The driver closes a connection on the runtime, and the server then rolls back.
    fn drop(&mut self) {
        let _inside = network::runtime().map(tokio::runtime::Runtime::enter);
        self.connection.take();
    }
}

fn parameters(texts: &[Option<&str>]) -> Params {
    if texts.is_empty() { Params::Empty } else { Params::Positional(texts.iter().copied().map(Value::from).collect()) }
}

impl MySql {
    fn with<T>(&mut self, work: impl AsyncFnOnce(&mut Conn) -> mysql_async::Result<T>) -> Outcome<T> {
        Ok(self.watchdog.wait_for(work(self.connection.as_mut().ok_or_else(crate::sink::out_of_turn)?))??)
    }

    /// Sets the session's zone to `offset` seconds east of UTC, unless it has that offset already.
    fn set_offset(&mut self, offset: i32) -> Outcome<()> {
        let formatted_offset = format_offset(offset);
        if self.zone == SessionZone::Offset(offset)
            || self.try_set_zone(&formatted_offset, SessionZone::Offset(offset))?
        {
            return Ok(());
        }

        let message = format!(
            "the server at `url` does not support the UTC offset {formatted_offset} of `timezone`. \
            Use a zone between -12:59 and +13:00"
        );
        Err(Error::failed(message).into())
    }

    /// Sets `time_zone` to `value`, which stands for `zone`. Returns false if the server does not know it.
    fn try_set_zone(&mut self, value: &str, zone: SessionZone) -> Outcome<bool> {
        let sql = format!("SET time_zone = {}", Dialect::MySql.literal(value));
        let is_known = self.with(async |connection| match connection.query_drop(sql).await {
            Err(mysql_async::Error::Server(error)) if error.code == UNKNOWN_TIME_ZONE_ERROR => Ok(false),
            other => other.map(|()| true),
        })?;
        if is_known {
            self.zone = zone;
        }
        Ok(is_known)
    }

    /// Keeps defaults such as `CURRENT_TIMESTAMP` right if the zone's offset changes during a write.
    fn refresh_write_offset(&mut self) -> Outcome<()> {
        if self.writes { self.set_offset(get_current_offset(self.watchdog.context.zone())) } else { Ok(()) }
    }

    fn get_utc_offset(&self) -> i32 {
        match self.zone {
            SessionZone::Offset(offset) => offset,
            SessionZone::Named => 0,
        }
    }

    /// Returns the `TIMESTAMP` columns of the tables whose names occur in `query`.
    fn find_timestamp_columns(&mut self, query: &str) -> Outcome<TimestampColumns> {
        let tokens = tokenize(query, self.quoting);
        let names: HashSet<&str> =
            tokens.iter().filter(|token| token.is_name()).map(|token| token.text.as_str()).collect();
        let name_list = names.iter().map(|name| Dialect::MySql.literal(name)).collect::<Vec<_>>().join(", ");
        if name_list.is_empty() {
            return Ok(HashMap::new());
        }

        let sql = format!(
            "SELECT lower(column_name), min(data_type = 'timestamp') FROM information_schema.columns \
            WHERE (table_schema = database() OR lower(table_schema) IN ({name_list})) AND lower(table_name) IN ({name_list}) \
            GROUP BY lower(column_name) HAVING max(data_type = 'timestamp') = 1"
        );
        let rows = self.query(&sql, &[])?;
        Ok(rows.into_iter().map(|row| (row[0].clone().unwrap_or_default(), row[1].as_deref() == Some("1"))).collect())
    }

    /// Returns whether `table` satisfies `condition`, which is on its row `t` of `information_schema.tables`.
    fn test_table(&mut self, table: &TableName, condition: &str) -> Outcome<bool> {
        let sql = format!(
            "SELECT 1 FROM information_schema.tables AS t \
            WHERE t.table_schema = coalesce(?, database()) AND t.table_name = ? AND {condition}"
        );
        Ok(!self.query(&sql, &[table.schema.as_deref(), Some(&table.name)])?.is_empty())
    }

    /// Even in strict mode, some changes to a value are only warnings.
    fn refuse_warnings(&mut self) -> Outcome<()> {
        if self.connection.as_ref().is_none_or(|connection| connection.get_warnings() == 0) {
            return Ok(());
        }
        let warnings: Vec<(String, u16, String)> =
            self.with(async |connection| connection.query("SHOW WARNINGS").await)?;
        let changed = warnings.into_iter().find(|(_, code, _)| matches!(code, 1264 | 1265 | 1292 | 1366 | 1406 | 1299));
        changed.map_or(Ok(()), |(.., said)| Err(refused(refusal::VALUE, said)))
    }
}

impl Connection for MySql {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn execute(&mut self, sql: &str, texts: &[Option<&str>]) -> Outcome<u64> {
        self.refresh_write_offset()?;
        let changed = self.with(async |connection| {
            if texts.is_empty() {
                connection.query_drop(sql).await?
            } else {
                connection.exec_drop(sql, parameters(texts)).await?
            }
            Ok(connection.affected_rows())
        })?;
        self.refuse_warnings().map(|()| changed)
    }

    fn query(&mut self, sql: &str, texts: &[Option<&str>]) -> Outcome<Vec<Vec<Option<String>>>> {
        let text = |value: Value| match value {
            Value::NULL => None,
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            other => Some(other.as_sql(true)),
        };
        let rows: Vec<Row> = self.with(async |connection| connection.exec(sql, parameters(texts)).await)?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    fn tables(&mut self, schema: Option<&str>) -> Outcome<Vec<TableName>> {
        let rows = self.query("SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema = coalesce(?, database())", &[schema])?;
        Ok(rows
            .into_iter()
            .map(|row| TableName { schema: row[0].clone(), name: row[1].clone().unwrap_or_default() })
            .collect())
    }

    fn describe(&mut self, table: &TableName) -> Outcome<Description> {
        // Unlike information_schema, SHOW also sees a temporary table.
        let mut show = |what: &str| {
            let rows: Vec<Row> = self.with(async |connection| {
                connection.query(format!("SHOW {what} {}", table.sql(Dialect::MySql))).await
            })?;
            let texts = |row: Row| {
                (0..row.len())
                    .map(|index| row.get_opt::<String, _>(index).and_then(Result::ok).unwrap_or_default())
                    .collect::<Vec<_>>()
            };
            Ok::<_, Failure>(rows.into_iter().map(texts).collect::<Vec<_>>())
        };
        let (listed, indexes, definition) =
            (show("COLUMNS FROM")?, show("INDEX FROM")?, show("CREATE TABLE").unwrap_or_default().concat().concat());
        let column = |row: &Vec<String>| {
            // Under ANSI_QUOTES the definition quotes names as PostgreSQL does.
            let is_json = [Dialect::MySql, Dialect::Postgres]
                .iter()
                .any(|dialect| definition.contains(&format!("json_valid({})", dialect.name(&row[0]))));
            let is_generated = ["VIRTUAL", "STORED"].iter().any(|word| row[5].contains(word));
            Column {
                is_generated,
                // The key that MySQL adds to a table without one is no data.
                is_hidden: row[5].contains("INVISIBLE") && !is_generated && row[0] != "my_row_id",
                ..Column::new(&row[0], if is_json { Kind::Json } else { kind_of(&row[1]) }, &row[1])
            }
        };
        // A view has no engine, and MySQL does not list a temporary table, which only a dry run creates.
        let lacks_transactions = "t.engine IS NOT NULL \
            AND t.engine NOT IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES')";
        let has_transactions = !self.test_table(table, lacks_transactions)?;
        let is_view = self.test_table(table, "t.table_type = 'VIEW'")?;
        let primary_key = indexes.iter().filter(|row| row[2] == "PRIMARY").map(|row| row[4].clone()).collect();
        Ok(Description {
            columns: listed.iter().map(column).collect(),
            primary_key,
            has_transactions,
            is_view,
            takes_bulk_loads: true,
        })
    }

    fn columns(&mut self, query: &str) -> Outcome<Vec<Column>> {
        let statement = self.with(async |connection| connection.prep(query).await)?;
        let column = |column: &mysql_async::Column| {
            let type_name = if column.column_type() == ColumnType::MYSQL_TYPE_BIT { BITS } else { "" };
            Column::new(&column.name_str(), result_kind(column), type_name)
        };
        Ok(statement.columns().iter().map(column).collect())
    }

    fn get_quoting(&self) -> Quoting {
        self.quoting
    }

    fn localize_query(&mut self, query: String) -> Result<String> {
        let zone = self.watchdog.context.zone().clone();
        if !has_offset_changes(&zone) {
            return Ok(query);
        }

        let columns = self.find_timestamp_columns(&query)?;
        match resolve_time_literals(&query, self.quoting, &columns, &zone, self.get_utc_offset()) {
            Err(_) if self.try_set_zone(zone.name(), SessionZone::Named)? => Ok(query),
            result => result,
        }
    }

    fn sends_ambiguous_timestamps(&self) -> bool {
        self.zone == SessionZone::Named
    }

    fn begin(&mut self, lock: Option<&str>) -> Outcome<()> {
        let Some(lock) = lock else {
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", &[])?;
            return self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", &[]).map(drop);
        };
        // MariaDB joins without an index by hash only when asked to. MySQL does so by itself, and lacks the first setting.
        let _ = self
            .execute("SET join_cache_level = 4, join_buffer_size = 67108864, join_buffer_space_limit = 67108864", &[]);
        let name = format!("hakobu_{}", stored::fingerprint(&[lock]));
        if self.query("SELECT get_lock(concat(?, crc32(coalesce(database(), ''))), 10)", &[Some(&name)])?.concat()
            != [Some("1".to_owned())]
        {
            return Err(stored::busy("this table").into());
        }
        // Unlike START TRANSACTION, this outlasts the commit that CREATE TABLE implies.
        self.execute("SET autocommit = 0", &[]).map(drop)
    }

    fn end(&mut self, commits: bool) -> Outcome<()> {
        let context = self.watchdog.context.clone();
        self.watchdog.context = add_grace_period(&context);
        let result = self.execute(if commits { "COMMIT" } else { "ROLLBACK" }, &[]);
        self.watchdog.context = context;
        result.map(drop)
    }

    fn load(&mut self, destination: &Destination, rows: &Rows, _: Option<Bytes>) -> Outcome<u64> {
        self.refresh_write_offset()?;
        // A TIMESTAMP value is in UTC, and the server expects it in the session's zone.
        let offset = self.get_utc_offset();
        let build_placeholder = |column: &Column| match column.kind {
            Kind::Timestamp { zoned: true, .. } if offset != 0 => {
                format!("CAST(? AS DATETIME(6)) + INTERVAL {offset} SECOND")
            }
            _ => "?".to_owned(),
        };
        let row_placeholders = destination.columns.iter().map(build_placeholder).collect::<Vec<_>>().join(",");

        let (columns, names) =
            (Bound::all(&rows.columns)?, Dialect::MySql.names(destination.columns.iter().map(|column| &column.name)));
        let most = (MOST_PARAMETERS / columns.len()).min(STATEMENT_BYTES * rows.len() / rows.weight().max(1)).max(1);
        let mut start = 0;
        while start < rows.len() {
            // Powers of two, so that few statements need to be prepared.
            let count = 1 << most.min(rows.len() - start).ilog2();
            let value = |cell| match cell {
                Cell::Integer(value) => Value::Int(value),
                Cell::Real(value) => Value::Double(value),
                Cell::Text(bytes) | Cell::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
                Cell::Null | Cell::Decimal(_) => Value::NULL,
            };
            let values = (start..start + count)
                .flat_map(|row| columns.iter().map(move |column| value(column.cell(row))))
                .collect();
            let marks = vec![format!("({row_placeholders})"); count].join(",");
            self.with(async |connection| {
                connection
                    .exec_drop(
                        format!("INSERT INTO {} ({names}) VALUES {marks}", destination.table),
                        Params::Positional(values),
                    )
                    .await
            })?;
            self.refuse_warnings()?;
            start += count;
        }
        Ok(rows.len() as u64)
    }

    fn stream(&mut self, query: &str, mut table: Table, emit: &mut dyn FnMut(Chunk) -> Result<()>) -> Outcome<()> {
        let session_zone = self.zone;
        let watchdog = &self.watchdog;
        let connection = self.connection.as_mut().ok_or_else(crate::sink::out_of_turn)?;
        let mut result = watchdog.wait_for(connection.exec_iter(query, ()))??;
        loop {
            let gather = async {
                let (mut rows, mut bytes) = (Vec::new(), 0);
                while rows.len() < CHUNK_ROWS
                    && bytes < watchdog.context.chunk_bytes
                    && let Some(row) = result.next().await?
                {
                    watchdog.progress.increment();
                    let values = row.unwrap();
                    bytes += values
                        .iter()
                        .map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 8 })
                        .sum::<usize>();
                    rows.push(values);
                }
                Ok::<_, mysql_async::Error>(rows)
            };
            let rows = watchdog.wait_for(gather)??;
            if rows.is_empty() {
                return Ok(());
            }
            let table = table.claim(rows.len());
            emit(chunk(move || {
                let builder = |column: &Column| Builder::new(&column.kind, matches!(column.kind, Kind::Decimal { .. }));
                let mut builders: Vec<Builder> = table.columns.iter().map(builder).collect();
                for values in &rows {
                    builders.iter_mut().zip(table.columns.iter()).zip(values).for_each(|((builder, column), value)| {
                        push(builder, &column.kind, value, session_zone, &table.context)
                    });
                }
                table.finish(builders, rows.len())
            }))?;
        }
    }
}
