//! A sink's transaction: its locks, the creation of missing tables, and the cleanup after a failure.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use hakobu_sql::{Error, Result, names};

use super::locks::lock_table;
use super::runs::Runs;
use super::{PADDED_COLLATION, create_table, query_value};
use crate::Context;
use crate::database::connection::{Address, Connection, TableName, find_table};
use crate::database::dialect::{Dialect, KeyText};
use crate::database::kind::Kind;
use crate::database::watchdog::add_grace_period;
use crate::database::{DatabaseSinkOptions, Mode};
use crate::options::listed;

const LOCK_TIMEOUT: Duration = Duration::from_hours(1);
/// Short, because the lock may have passed to another run.
const CLEANUP_LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const EXACT_COLLATIONS: &str = "SELECT collation_name FROM information_schema.collations \
    WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin') ORDER BY 1 DESC";

/// The table that the `table` option names.
pub struct Target {
    /// The name in the catalog, or the name that the table would be created with. Both include the schema.
    pub table: TableName,
    pub exists: bool,
}

impl Target {
    pub fn resolve(connection: &mut dyn Connection, name: &str) -> Result<Self> {
        if let Ok(table) = find_table(connection, name)? {
            return Ok(Self { table, exists: true });
        }

        let mut table = TableName::new(name);
        if table.schema.is_none() {
            table.schema = match connection.dialect() {
                Dialect::Sqlite => None,
                Dialect::Postgres => query_value(connection, "SELECT current_schema()::text", &[])?,
                Dialect::MySql => query_value(connection, "SELECT database()", &[])?,
            };
        }
        Ok(Self { table, exists: false })
    }
}

/// An open transaction that holds the target's lock. Dropping it before its commit rolls back and records the failure.
pub struct Transaction {
    pub connection: Box<dyn Connection>,
    pub options: DatabaseSinkOptions,
    pub target: Target,
    pub runs: Runs,
    pub context: Context,
    /// False once the transaction has committed, or may have.
    pub needs_cleanup: bool,
    container: Option<String>,
    /// Whether MySQL has committed a `CREATE TABLE` for the target, which a rollback does not undo.
    has_created_table: bool,
}

impl Transaction {
    pub fn begin(options: &DatabaseSinkOptions, container: Option<&str>, context: &Context) -> Result<Self> {
        let mut connection = options.connect(context)?;
        let target = begin_locked(connection.as_mut(), options, container, context)?;
        let runs = Runs::find(connection.as_mut(), &target.table, container, context)?;

        Ok(Self {
            connection,
            options: options.clone(),
            target,
            runs,
            context: context.clone(),
            needs_cleanup: !context.dry_run,
            container: container.map(str::to_owned),
            has_created_table: false,
        })
    }

    /// Returns the name of the lock that keeps out a second run of the same transfer.
    pub fn get_transfer_lock_name(&self) -> String {
        build_transfer_lock_name(&self.options, self.container.as_deref(), &self.context)
    }

    /// Creates `hakobu_runs` on a server if it is missing. This restarts the transaction, so it precedes any write.
    ///
    /// The table is committed at once, since other jobs would otherwise wait for this run to end.
    pub fn create_runs_table(&mut self) -> Result<()> {
        if self.runs.exists() || self.context.dry_run || self.connection.dialect() == Dialect::Sqlite {
            return Ok(());
        }

        let connection = self.connection.as_mut();
        connection.execute("ROLLBACK", &[])?;
        let creation = self.runs.create_table(connection);

        self.target = begin_locked(connection, &self.options, self.container.as_deref(), &self.context)?;
        self.runs = Runs::find(connection, &self.target.table, self.container.as_deref(), &self.context)?;

        // The error is harmless if another job created the table first.
        if self.runs.exists() { Ok(()) } else { creation }
    }

    /// Creates the target with the columns of `schema`, and resets the positions that referred to its earlier rows.
    pub fn create_target(&mut self, schema: &SchemaRef) -> Result<()> {
        let definitions = self.build_column_definitions(schema)?;
        let connection = self.connection.as_mut();
        let dialect = connection.dialect();
        create_table(connection, &self.target.table.sql(dialect), &definitions, &self.context).map_err(|error| {
            error
                .at(format!("there is no table `{}`, and it cannot be created", self.options.table))
                .and("Check `table`, create it yourself, or let this user create tables")
                .about("table")
        })?;
        self.has_created_table = dialect == Dialect::MySql && !self.context.dry_run;

        // A MySQL server may store the name in lower case, and later runs look for the position under that name.
        self.target = Target::resolve(connection, &self.options.table)?;
        self.runs = Runs::find(connection, &self.target.table, self.container.as_deref(), &self.context)?;

        // The new table outlasts a kill of this run, so the reset must too.
        if self.runs.reset_all_positions(connection, &self.target.table)? > 0 && self.has_created_table {
            connection.execute("COMMIT", &[])?;
        }

        self.context.note(format!("there is no table `{}`, so it is created", self.options.table));
        Ok(())
    }

    fn build_column_definitions(&mut self, schema: &SchemaRef) -> Result<String> {
        let dialect = self.connection.dialect();
        let keys: Vec<usize> =
            listed(&self.options.key).iter().map(|name| names::column(schema, name)).collect::<Result<_>>()?;
        if keys.is_empty() && self.options.mode == Mode::Merge {
            return Err(Error::invalid(format!(
                "there is no table `{}`. To have it created for `merge`, give its `key`",
                self.options.table
            ))
            .about("table"));
        }
        if schema.fields().iter().all(|field| field.data_type().is_null()) {
            return Err(Error::failed(format!(
                "there is no table `{}`, and the input is empty, so it has no columns to create it from",
                self.options.table
            )));
        }

        // PostgreSQL would truncate a longer name without an error.
        let mut identifiers = names::of(schema).chain([self.target.table.name.as_str()]);
        if dialect == Dialect::Postgres
            && let Some(name) = identifiers.find(|name| name.len() > 63)
        {
            let message = format!("`{name}` is longer than the 63 bytes of a name in PostgreSQL. Rename it");
            return Err(Error::invalid(message).about(name));
        }

        let collation = match dialect {
            Dialect::MySql => query_value(self.connection.as_mut(), EXACT_COLLATIONS, &[])?,
            _ => None,
        };
        let key_kinds: Vec<Kind> = keys.iter().map(|key| Kind::of(schema.field(*key))).collect();
        let key_text = KeyText::new(collation.as_deref().unwrap_or(PADDED_COLLATION), &key_kinds);

        let mut definitions = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let type_name = dialect.type_name(&Kind::of(field), keys.contains(&index).then_some(&key_text));
            definitions.push(format!("{} {type_name}", dialect.name(field.name())));
        }
        if !keys.is_empty() {
            let key_names = dialect.names(keys.iter().map(|key| schema.field(*key).name()));
            definitions.push(format!("PRIMARY KEY ({key_names})"));
        }
        Ok(definitions.join(", "))
    }

    /// Drops the table that this run created, unless another run has taken its turn and added rows.
    fn drop_created_table(&mut self, context: &Context) -> Result<()> {
        let connection = self.connection.as_mut();
        lock_table(connection, &self.target, CLEANUP_LOCK_TIMEOUT, context)?;

        let table = self.target.table.sql(Dialect::MySql);
        if query_value(connection, &format!("SELECT 1 FROM {table} LIMIT 1"), &[])?.is_none() {
            connection.execute(&format!("DROP TABLE {table}"), &[])?;
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.needs_cleanup || !self.has_created_table && !self.runs.outlasts_failure() {
            return;
        }

        // This connection may be in the middle of a statement, and the run may have been cancelled, so another is used.
        let context = add_grace_period(&self.context);
        let Ok(connection) = self.options.connect(&context) else { return };
        self.connection = connection;

        // The run already has an error to report, so those of the cleanup are ignored.
        if self.has_created_table {
            let _ = self.drop_created_table(&context);
        }
        let _ = self.runs.record_failure(self.connection.as_mut());
    }
}

impl DatabaseSinkOptions {
    pub(super) fn connect(&self, context: &Context) -> Result<Box<dyn Connection>> {
        Address::new(&self.url, context)?.connect(&self.password, true, context)
    }
}

fn build_transfer_lock_name(options: &DatabaseSinkOptions, container: Option<&str>, context: &Context) -> String {
    format!("hakobu {} {} {container:?}", context.name, options.table)
}

/// Begins a transaction, takes the transfer's lock and the table's, and returns the target as it is under them.
fn begin_locked(
    connection: &mut dyn Connection,
    options: &DatabaseSinkOptions,
    container: Option<&str>,
    context: &Context,
) -> Result<Target> {
    connection.begin(Some(&build_transfer_lock_name(options, container, context)))?;
    let target = Target::resolve(connection, &options.table)?;
    lock_table(connection, &target, LOCK_TIMEOUT, context)?;

    // The previous lock holder may have created or dropped the table.
    Target::resolve(connection, &options.table)
}
