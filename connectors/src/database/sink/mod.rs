//! Writing to a table in one transaction.
//!
//! `transaction` locks the table and creates it if necessary. `layout` decides which columns are written and converts
//! them. Rows then go straight into the table, or into a temporary one from which `merge` applies them. `runs` keeps
//! the table `hakobu_runs`, and `commit` ends the transaction.

mod bisect;
mod collation;
mod commit;
mod keys;
mod layout;
mod locks;
mod merge;
mod refusals;
mod runs;
mod sequences;
mod statements;
mod transaction;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use hakobu_sql::{Error, Result, names};

pub use self::layout::CONTAINER;
use self::layout::{Converted, Layout, RUN_ID};
use self::merge::Staging;
use self::runs::Runs;
use self::sequences::{Sequence, find_sequences};
use self::transaction::{Target, Transaction};
use super::connection::{Address, Connection, Destination, Failure, Outcome};
use super::dialect::Dialect;
use super::{DatabaseSinkOptions, Mode};
use crate::sink::Extras;
use crate::{BadRow, Context, Counts, Encoder, Piece, Place, Rejects, Sink};

/// Every MySQL has it, but it takes `a ` for `a`.
const PADDED_COLLATION: &str = "utf8mb4_bin";

impl DatabaseSinkOptions {
    pub fn identity(&self, context: &Context) -> Result<String> {
        Ok(format!("{} table {}", Address::new(&self.url, context)?.identity(), self.table))
    }

    pub fn saved_position(&self, container: Option<&str>, context: &Context) -> Result<Option<String>> {
        let address = Address::new(&self.url, context)?;
        if matches!(&address, Address::Sqlite(path) if !path.exists()) {
            return Ok(None);
        }

        let mut connection = address.connect(&self.password, false, context)?;
        connection.begin(None)?;
        let target = Target::resolve(connection.as_mut(), &self.table)?;
        let runs = Runs::find(connection.as_mut(), &target.table, container, context)?;
        connection.end(false)?;

        // The parts of a large position must come from one snapshot. MariaDB cannot read a table that is newer than
        // the snapshot, so this one begins after the table was found.
        connection.begin(None)?;
        let position = runs.load_position(connection.as_mut(), true)?;
        connection.end(false)?;
        Ok(position)
    }

    pub fn save_position(&self, position: Option<&str>, container: Option<&str>, context: &Context) -> Result<()> {
        let mut transaction = Transaction::begin(self, container, context)?;
        transaction.create_runs_table()?;

        let connection = transaction.connection.as_mut();
        transaction.runs.begin(connection)?;
        transaction.runs.save_position(connection, position)?;
        transaction.runs.end(connection, runs::POSITION_SET, 0)?;
        transaction.commit(0)
    }

    pub fn open(&self, schema: &SchemaRef, extras: &Extras, context: &Context) -> Result<Box<dyn Sink>> {
        let mut transaction = Transaction::begin(self, extras.container.as_deref(), context)?;
        if !transaction.runs.exists() && (extras.is_incremental || has_run_id_column(&mut transaction, schema)?) {
            transaction.create_runs_table()?;
        }

        let dialect = transaction.connection.dialect();
        let target_existed = transaction.target.exists;
        let mut position = None;
        if extras.is_incremental {
            position = transaction.runs.load_position(transaction.connection.as_mut(), target_existed)?;
        }
        if !target_existed {
            transaction.create_target(schema)?;
        }

        let table = transaction.target.table.clone();
        let connection = transaction.connection.as_mut();
        let description = connection.describe(&table)?;
        let mut layout = Layout::new(schema, &description, self, extras, dialect, context)?;
        refusals::check(connection, &table, &description, &layout, self.mode)?;
        if extras.is_incremental || layout.needs_run_id() {
            layout.set_run_id(transaction.runs.begin(connection)?);
        }
        let sequences = find_sequences(connection, &table, &layout)?;

        // SQLite may be reading the same file, so the table is not touched until the input has ended.
        let is_staged = self.mode == Mode::Merge
            || dialect == Dialect::Sqlite
            || layout.columns.iter().any(|own| dialect.needs_cast(&own.column))
            || sequences.iter().any(Sequence::needs_staging)
            || !description.takes_bulk_loads;
        let layout = Arc::new(layout.with_places(is_staged));
        let has_row_counts = !(description.is_view && dialect == Dialect::Sqlite);
        let mut destination = Destination { table: table.sql(dialect), columns: layout.loaded_columns() };

        let mut staging = None;
        if is_staged {
            // Others see a table that MySQL has made. That of a dry run is temporary, and cannot be joined to itself.
            let is_empty = !target_existed && (context.dry_run || dialect != Dialect::MySql);
            let staging =
                staging.insert(Staging { table, description, is_empty, layout: layout.clone(), mode: self.mode });
            staging.create_table(connection)?;
            destination.table = merge::STAGE.to_owned();
        }

        Ok(Box::new(DatabaseSink {
            transaction,
            layout,
            staging,
            destination,
            sequences,
            position,
            is_cleared: false,
            rows: 0,
            skipped_count: 0,
            has_row_counts,
            details: Vec::new(),
        }))
    }
}

/// Returns whether the target has the audit column [`RUN_ID`], or will be created from a `schema` that has it.
fn has_run_id_column(transaction: &mut Transaction, schema: &Schema) -> Result<bool> {
    if !transaction.target.exists {
        return Ok(names::position(RUN_ID, names::of(schema)).is_some());
    }
    let columns = transaction.connection.describe(&transaction.target.table)?.columns;
    Ok(names::position(RUN_ID, columns.iter().map(|column| column.name.as_str())).is_some())
}

/// Returns the first value of a query's result, or `None` if it is null or there is no row.
fn query_value(connection: &mut dyn Connection, sql: &str, parameters: &[Option<&str>]) -> Outcome<Option<String>> {
    Ok(connection.query(sql, parameters)?.into_iter().flatten().next().flatten())
}

/// MySQL cannot take back a CREATE TABLE, so its dry run makes a temporary one.
fn create_table(connection: &mut dyn Connection, table: &str, columns: &str, context: &Context) -> Result<()> {
    let (temporary, options) = match connection.dialect() {
        Dialect::MySql => (if context.dry_run { "TEMPORARY " } else { "" }, " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"),
        _ => ("", ""),
    };
    Ok(connection.execute(&format!("CREATE {temporary}TABLE {table} ({columns}){options}"), &[]).map(drop)?)
}

/// Runs `work`, and undoes it alone if a row is refused.
fn attempt<T>(
    connection: &mut dyn Connection,
    work: impl FnOnce(&mut dyn Connection) -> Outcome<T>,
) -> Result<Result<T, BadRow>> {
    connection.execute("SAVEPOINT hakobu", &[])?;
    let outcome = match work(connection) {
        Err(Failure::Refused { reason, column, said }) => {
            connection.execute("ROLLBACK TO SAVEPOINT hakobu", &[])?;
            Err(BadRow {
                column,
                ..BadRow::new(Place(0), format!("the database refused it: {reason}")).showing(Some(said))
            })
        }
        other => Ok(other?),
    };
    connection.execute("RELEASE SAVEPOINT hakobu", &[])?;
    Ok(outcome)
}

struct DatabaseSink {
    transaction: Transaction,
    layout: Arc<Layout>,
    staging: Option<Staging>,
    destination: Destination,
    sequences: Vec<Sequence>,
    position: Option<String>,
    is_cleared: bool,
    /// Those that the database has taken.
    rows: u64,
    /// How many of those a trigger or rule kept out of the target.
    skipped_count: u64,
    /// False for a SQLite view, for which no statement reports changed rows.
    has_row_counts: bool,
    details: Vec<(&'static str, u64)>,
}

impl DatabaseSink {
    /// `DELETE`, since `TRUNCATE` commits in MySQL and shuts readers out in PostgreSQL.
    fn clear_once(&mut self) -> Result<()> {
        if self.transaction.options.mode != Mode::Truncate || std::mem::replace(&mut self.is_cleared, true) {
            return Ok(());
        }
        let own_rows =
            self.layout.container_condition("").map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        let table = self.transaction.target.table.sql(self.layout.dialect);
        let cleared = self.transaction.connection.execute(&format!("DELETE FROM {table}{own_rows}"), &[]);
        cleared.map(drop).map_err(|failure| Error::from(failure).at("cannot remove the old rows"))
    }

    /// Halves the rows until each that the database refuses stands alone.
    fn load(&mut self, Converted { rows, packed }: Converted, rejects: &mut dyn Rejects) -> Result<()> {
        match attempt(self.transaction.connection.as_mut(), |connection| {
            connection.load(&self.destination, &rows, packed)
        })? {
            Ok(added_count) => {
                self.rows += rows.len() as u64;
                self.skipped_count += (rows.len() as u64).saturating_sub(added_count);
                if self.staging.is_none() {
                    for sequence in &mut self.sequences {
                        sequence.record_rows(&rows);
                    }
                }
            }
            Err(bad) if rows.len() == 1 => rejects.reject(BadRow { place: rows.place(0), ..bad })?,
            Err(_) => {
                let half = rows.len() / 2;
                self.load(Converted { rows: rows.slice(0, half), packed: None }, rejects)?;
                self.load(Converted { rows: rows.slice(half, rows.len() - half), packed: None }, rejects)?;
            }
        }
        Ok(())
    }

    fn apply_staged_rows(&mut self, staging: &Staging, rejects: &mut dyn Rejects) -> Result<()> {
        let Transaction { connection, context, .. } = &mut self.transaction;
        context.monitor.stage("applying", None, crate::context::Unit::Rows);
        let applied = staging.apply(connection.as_mut(), rejects, context)?;
        for sequence in &mut self.sequences {
            sequence.record_staged_rows(connection.as_mut())?;
        }

        self.rows -= applied.rejected_count;
        let changes = applied.changes;
        let remaining_count = self.rows.saturating_sub(changes.inserted + changes.updated + applied.superseded);
        if staging.mode == Mode::Merge {
            let unchanged_count = applied.unchanged.unwrap_or(remaining_count).min(remaining_count);
            self.skipped_count = remaining_count - unchanged_count;
            self.details = vec![
                ("inserted", changes.inserted),
                ("updated", changes.updated),
                ("unchanged", unchanged_count),
                ("superseded", applied.superseded),
            ];
        } else if self.has_row_counts {
            self.skipped_count = remaining_count;
        }
        Ok(())
    }
}

impl Sink for DatabaseSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.layout.clone()
    }

    fn write(&mut self, piece: Piece, rejects: &mut dyn Rejects) -> Result<()> {
        let converted: Converted = piece.open()?;
        if self.staging.is_none() {
            self.clear_once()?;
        }
        if converted.rows.is_empty() { Ok(()) } else { self.load(converted, rejects) }
    }

    fn finish(&mut self, rejects: &mut dyn Rejects) -> Result<()> {
        self.clear_once()?;
        if let Some(staging) = self.staging.take() {
            self.apply_staged_rows(&staging, rejects)?;
        }

        let Transaction { options, context, .. } = &self.transaction;
        if self.skipped_count > 0 {
            context.monitor.warn(&format!(
                "a trigger or rule kept {} row(s) out of `{}`, so they count as filtered. It may have written them elsewhere",
                self.skipped_count, options.table
            ));
        }
        if options.mode == Mode::Truncate && self.rows == 0 && !options.allow_empty {
            return Err(Error::failed(format!(
                "there are no rows to write, so `truncate` would leave `{}` empty. If that is right, set `allow_empty: true`",
                options.table
            )));
        }
        Ok(())
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        let Transaction { connection, runs, context, .. } = &mut self.transaction;
        let written_count = self.rows - self.skipped_count;
        if position.is_some() {
            runs.save_position(connection.as_mut(), position)?;
        }
        runs.end(connection.as_mut(), runs::COMPLETE, written_count)?;

        if !context.dry_run {
            for sequence in &self.sequences {
                sequence.advance(connection.as_mut(), context)?;
            }
        }
        self.transaction.commit(written_count)
    }

    fn saved_position(&self) -> Option<String> {
        self.position.clone()
    }

    fn counts(&self) -> Counts {
        Counts { filtered: self.skipped_count, details: self.details.clone() }
    }

    fn rejects_late(&self) -> bool {
        true
    }
}
