//! SQLite, which is built in. A column's declared type decides how it is read and written.

mod cancellation;
mod inference;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use hakobu_sql::time::{Zone, read_spelled};
use hakobu_sql::{Error, Result};
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, ffi, params_from_iter};

use self::cancellation::{Interrupter, set_busy_handler};
pub use self::inference::is_unconstrained_decimal;
use super::columns::{Cell, Table};
use super::connection::{Connection, Description, Destination, Failure, Outcome, TableName, refusal};
use super::convert::Bound;
use super::dialect::Dialect;
use super::kind::{Column, Kind, LONG, TEXT, type_arguments};
use super::watchdog::add_grace_period;
use crate::file::storage::{MadeFolders, check_writable};
use crate::source::chunk;
use crate::{Chunk, Context, Rows};

/// Functions that give one text for all spellings of a date, or of a time with so many digits of a second. Other values give null.
pub const DAY_OF: &str = "hakobu_day";
pub const INSTANT_OF: &str = "hakobu_instant";
const CHUNK_ROWS: usize = 8192;

struct Sqlite {
    database: rusqlite::Connection,
    path: PathBuf,
    /// The inode that `path` had when it was opened.
    inode: Option<u64>,
    /// Set if this connection created the file, to the directories that it created for it.
    created_directories: Option<MadeFolders>,
    interrupter: Option<Interrupter>,
    context: Context,
}

impl Drop for Sqlite {
    /// Removes a database that was created for this run if nothing was committed to it.
    fn drop(&mut self) {
        self.interrupter = None;
        if self.created_directories.is_none() {
            return;
        }

        // The write lock shows that no other run is using the file. A journal file could belong to its successor.
        let _ = self.database.execute_batch("ROLLBACK");
        let _ = self.database.busy_timeout(std::time::Duration::ZERO);
        let is_empty = || self.path.metadata().is_ok_and(|metadata| metadata.len() == 0);
        if is_empty()
            && self.database.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE").is_ok()
            && is_empty()
        {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn get_inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.ino())
}

pub fn connect(path: &Path, writes: bool, context: &Context) -> Outcome<Box<dyn Connection>> {
    Ok(Box::new(open_file(path, writes, context)?))
}

fn open_file(path: &Path, writes: bool, context: &Context) -> Outcome<Sqlite> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut created_directories = None;
    let mut database = match path.exists() {
        // Even a reader may have to roll back what a killed writer left.
        true => rusqlite::Connection::open_with_flags(path, flags)?,
        false if !writes => return Err(Error::failed("there is no such file. Check `url`").into()),
        false if context.dry_run => check_writable(path).map(|()| rusqlite::Connection::open_in_memory())??,
        false => {
            let directory = std::path::absolute(path).map_err(Error::from)?.with_file_name("");
            created_directories = Some(MadeFolders::make(&directory)?);
            rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_CREATE)?
        }
    };
    let inode = get_inode(path);

    set_busy_handler(&mut database, context)?;
    database.execute_batch(if writes { "PRAGMA cache_size = -32000" } else { "PRAGMA query_only = ON" })?;
    add_time_functions(&database, context.zone())?;
    inference::add_digit_functions(&database)?;

    let interrupter = Some(Interrupter::spawn(&database, context)?);
    Ok(Sqlite { database, path: path.to_owned(), inode, created_directories, interrupter, context: context.clone() })
}

fn add_time_functions(database: &rusqlite::Connection, zone: &Zone) -> rusqlite::Result<()> {
    let read = |time: ValueRef, zone: &Zone| read_spelled(time.as_str().ok()?, zone).ok()?;
    let (flags, own, zone) = (FunctionFlags::SQLITE_DETERMINISTIC, zone.clone(), zone.clone());
    database.create_scalar_function(DAY_OF, 1, flags, move |call| {
        Ok(read(call.get_raw(0), &own).map(|day| format!("{} {}", day.local, day.nanos)))
    })?;
    database.create_scalar_function(INSTANT_OF, 2, flags, move |call| {
        let step = 10u32.pow(9 - call.get::<u32>(1)?.min(9));
        let instant = read(call.get_raw(0), &zone).map(|time| time.instant(&zone));
        Ok(instant.map(|instant| format!("{} {}", instant.seconds, instant.nanos / step)))
    })
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let said = match &error {
            rusqlite::Error::SqlInputError { msg, .. } => {
                return Error::invalid(format!("SQLite does not accept the SQL: {msg}")).into();
            }
            rusqlite::Error::MultipleStatement => return Error::invalid("the SQL must be one statement").into(),
            other => other.to_string(),
        };
        let reason = match error.sqlite_error().map(|error| (error.code, error.extended_code.get())) {
            Some((
                _,
                ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_ROWID,
            )) => refusal::DUPLICATE,
            Some((_, ffi::SQLITE_CONSTRAINT_NOTNULL)) => refusal::NULL,
            Some((_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY)) => refusal::FOREIGN_KEY,
            Some((ErrorCode::ConstraintViolation, _)) => refusal::CHECK,
            Some((ErrorCode::TypeMismatch | ErrorCode::TooBig, _)) => refusal::VALUE,
            Some((ErrorCode::OperationInterrupted, _)) => return Error::failed("stopped by a signal").into(),
            Some((ErrorCode::DatabaseBusy, _)) => {
                return Error::failed(
                    "another program has kept the SQLite file locked for 30 seconds. Run again when it is done",
                )
                .into();
            }
            _ => return Error::failed(format!("SQLite: {said}")).into(),
        };
        let names_column = [refusal::DUPLICATE, refusal::NULL].contains(&reason);
        Self::Refused {
            reason: reason.into(),
            column: said.rsplit_once('.').filter(|_| names_column).map(|(_, column)| column.to_owned()),
            said,
        }
    }
}

fn kind_of(type_name: &str) -> Kind {
    let (name, arguments) = (type_name.to_uppercase(), type_arguments(type_name));
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match arguments.as_slice() {
        _ if name.is_empty() || name == "ANY" => Kind::Untyped,
        _ if has(&["JSON"]) => Kind::Json,
        _ if has(&["BOOL"]) => Kind::Boolean,
        _ if has(&["TIMESTAMP", "DATETIME"]) => {
            Kind::Timestamp { zoned: has(&["TZ", "WITH TIME"]), digits: if arguments == [9] { 9 } else { 6 } }
        }
        _ if name == "DATE" => Kind::Date,
        [precision, rest @ ..] if has(&["DEC", "NUM"]) => Kind::decimal(*precision, rest.first().copied().unwrap_or(0)),
        [] if has(&["TEXT"]) && is_unconstrained_decimal(type_name) => Kind::AnyNumber { scale: None },
        // From here on, SQLite's own rules for a column's affinity.
        _ if has(&["INT"]) => LONG,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => TEXT,
        _ if has(&["BLOB", "BINARY", "BYTEA"]) => Kind::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Kind::Float64,
        _ => Kind::Numeric,
    }
}

impl Sqlite {
    /// Converts the result of a call that may wait for a lock, which a signal ends as if by the timeout.
    fn check_lock_wait<T>(&self, result: rusqlite::Result<T>) -> Outcome<T> {
        if result.is_err() {
            self.context.check_cancelled()?;
        }
        Ok(result?)
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn execute(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<u64> {
        Ok(self.database.execute(sql, params_from_iter(parameters))? as u64)
    }

    fn query(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<Vec<Vec<Option<String>>>> {
        let mut statement = self.check_lock_wait(self.database.prepare(sql))?;
        let width = statement.column_count();
        let text = |value: ValueRef| {
            value.as_i64().map(|number| number.to_string()).or(value.as_str().map(str::to_owned)).ok()
        };
        let rows = statement.query_map(params_from_iter(parameters), |row| {
            (0..width).map(|column| row.get_ref(column).map(text)).collect()
        })?;
        self.check_lock_wait(rows.collect())
    }

    fn tables(&mut self, schema: Option<&str>) -> Outcome<Vec<TableName>> {
        let names =
            self.query("SELECT name FROM pragma_table_list WHERE schema = coalesce(lower(?), 'main')", &[schema])?;
        Ok(names
            .into_iter()
            .flatten()
            .flatten()
            .map(|name| TableName { schema: Some("main".to_owned()), name })
            .collect())
    }

    fn describe(&mut self, table: &TableName) -> Outcome<Description> {
        let rows =
            self.query("SELECT name, type, pk, hidden FROM pragma_table_xinfo(?, 'main')", &[Some(&table.name)])?;
        let rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect();
        let columns = rows
            .iter()
            .map(|row| Column { is_generated: row[3] != "0", ..Column::new(&row[0], kind_of(&row[1]), &row[1]) })
            .collect();
        Ok(Description {
            columns,
            primary_key: rows.iter().filter(|row| row[2] != "0").map(|row| row[0].clone()).collect(),
            has_transactions: true,
            is_view: !self
                .query("SELECT 1 FROM pragma_table_list(?) WHERE type = 'view'", &[Some(&table.name)])?
                .is_empty(),
            takes_bulk_loads: true,
        })
    }

    fn columns(&mut self, query: &str) -> Outcome<Vec<Column>> {
        let statement = self.check_lock_wait(self.database.prepare(query))?;
        let declared = |column: rusqlite::Column| {
            let type_name = column.decl_type().unwrap_or_default();
            Column::new(column.name(), kind_of(type_name), type_name)
        };
        Ok(statement.columns().map(declared).collect())
    }

    fn infer_kinds(&mut self, query: &str, columns: &mut [Column]) -> Outcome<()> {
        inference::infer_kinds(self, query, columns)
    }

    fn begin(&mut self, lock: Option<&str>) -> Outcome<()> {
        if lock.is_none() {
            return Ok(self.database.execute_batch("BEGIN")?);
        }

        loop {
            let result = self.database.execute_batch("BEGIN IMMEDIATE");
            // A failed run may have removed the empty file that it had created, while this one waited for the lock.
            if self.inode.is_none() || self.inode == get_inode(&self.path) {
                return self.check_lock_wait(result);
            }

            let _ = self.database.execute_batch("ROLLBACK");
            self.created_directories = None;
            *self = open_file(&self.path, true, &self.context)?;
        }
    }

    fn end(&mut self, commits: bool) -> Outcome<()> {
        // An interrupt would leave it unclear whether the commit took effect.
        self.interrupter = None;
        set_busy_handler(&mut self.database, &add_grace_period(&self.context))?;
        self.check_lock_wait(self.database.execute_batch(if commits { "COMMIT" } else { "ROLLBACK" }))
    }

    fn load(&mut self, destination: &Destination, rows: &Rows, _: Option<Bytes>) -> Outcome<u64> {
        let (names, marks) = (
            Dialect::Sqlite.names(destination.columns.iter().map(|column| &column.name)),
            vec!["?"; destination.columns.len()].join(", "),
        );
        let mut statement = self
            .database
            .prepare_cached(&format!("INSERT OR ABORT INTO {} ({names}) VALUES ({marks})", destination.table))?;
        let columns = Bound::all(&rows.columns)?;
        for row in 0..rows.len() {
            for (index, column) in columns.iter().enumerate() {
                let value = match column.cell(row) {
                    Cell::Integer(value) => ValueRef::Integer(value),
                    Cell::Real(value) => ValueRef::Real(value),
                    Cell::Text(text) => ValueRef::Text(text),
                    Cell::Bytes(bytes) => ValueRef::Blob(bytes),
                    Cell::Null | Cell::Decimal(_) => ValueRef::Null,
                };
                statement.raw_bind_parameter(index + 1, value)?;
            }
            statement.raw_execute()?;
        }
        Ok(rows.len() as u64)
    }

    fn stream(&mut self, query: &str, mut table: Table, emit: &mut dyn FnMut(Chunk) -> Result<()>) -> Outcome<()> {
        let mut statement = self.database.prepare(query)?;
        let mut rows = statement.raw_query();
        loop {
            let (mut builders, mut count, mut bytes) = (table.builders(true), 0, 0);
            while count < CHUNK_ROWS
                && bytes < table.context.chunk_bytes
                && let Some(row) = rows.next()?
            {
                for (index, builder) in builders.iter_mut().enumerate() {
                    let value = row.get_ref(index)?;
                    bytes += value.as_bytes().map_or(8, <[u8]>::len);
                    match value {
                        ValueRef::Null => builder.push(Cell::Null),
                        ValueRef::Integer(value) => builder.push(Cell::Integer(value)),
                        ValueRef::Real(value) => builder.push(Cell::Real(value)),
                        ValueRef::Text(text) => builder.push_unchecked(text),
                        ValueRef::Blob(bytes) => builder.push(Cell::Bytes(bytes)),
                    }
                }
                count += 1;
            }
            if count == 0 {
                return Ok(());
            }
            let table = table.claim(count);
            emit(chunk(move || table.finish(builders, count)))?;
        }
    }
}
