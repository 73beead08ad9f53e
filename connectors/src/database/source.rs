//! A table or a query, streamed from one snapshot.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use hakobu_sql::time::{DAY, Format, Instant, Zone, read_spelled};
use hakobu_sql::{Error, Result, names};

use super::DatabaseSourceOptions;
use super::columns::Table;
use super::connection::{Address, Connection, find_table};
use super::dialect::Dialect;
use super::kind::{Column, Kind};
use super::mysql::BITS;
use super::open_transactions::{check_sequence_cache, list_mysql_transactions, list_postgres_transactions};
use crate::rows::Counting;
use crate::source::{CursorProperties, OpenTransaction, Since};
use crate::{Chunks, Context, Source, Wanted, parallel};

const MAX_DST_SHIFT_SECONDS: i64 = 2 * 3600;

struct DatabaseSource {
    connection: Box<dyn Connection>,
    name: String,
    query: String,
    options: DatabaseSourceOptions,
    /// The part of `query` after FROM, if it reads a table that is not a view.
    base_table_clause: Option<String>,
    /// Empty for a query.
    primary_key: Vec<String>,
    columns: Vec<Column>,
    /// The kinds of `columns` as the server declared them, before any was inferred.
    declared_columns: Vec<Column>,
    /// How often the open transactions were listed. Each listing ends the snapshot that `open` began.
    listing_count: usize,
    context: Context,
}

impl DatabaseSourceOptions {
    /// Returns `column` with the name that the pipeline sees. SQLite and MySQL name a column without `AS` by its
    /// expression, which may contain a secret.
    fn redact_column(&self, column: &Column, context: &Context) -> Column {
        let Some(query) = &self.query else { return column.clone() };
        let has_wildcard = query.text.replace("(*)", "").contains('*');
        Column { name: context.redactor.redact_column_name(&column.name, query, has_wildcard), ..column.clone() }
    }

    pub fn open(&self, context: &Context) -> Result<Box<dyn Source>> {
        if self.table.is_some() == self.query.is_some() || self.query.is_some() && self.r#where.is_some() {
            return Err(Error::invalid("give either `table`, with `where` if you like, or `query`"));
        }
        let context = &self.apply_timezone(context);
        let mut connection = Address::new(&self.url, context)?.connect(&self.password, false, context)?;
        let dialect = connection.dialect();
        connection.begin(None)?;
        self.set_search_path(connection.as_mut())?;
        let (mut name, mut query, mut described) = ("query".to_owned(), String::new(), Vec::new());
        let mut base_table_clause = None;
        let mut primary_key = Vec::new();
        if let Some(text) = &self.table {
            let table = find_table(connection.as_mut(), text)?.map_err(|hint| {
                Error::failed(format!("the database has no table `{text}` that this user can read{hint}"))
            })?;
            let description = connection.describe(&table)?;
            (name, described) = (format!("table {text}"), description.columns);
            let condition = self.build_table_condition(&described, connection.as_ref(), context)?;
            let hidden = described.iter().filter(|column| column.is_hidden);
            let hidden: String = hidden.map(|column| format!(", {}", dialect.name(&column.name))).collect();
            let filter = condition.map(|condition| format!(" WHERE ({condition})")).unwrap_or_default();
            let table_clause = format!("{}{filter}", table.sql(dialect));
            query = format!("SELECT *{hidden} FROM {table_clause}");
            base_table_clause = (!description.is_view).then_some(table_clause);
            primary_key = description.primary_key;
        }
        if let Some(own) = &self.query {
            query = dialect.fill(own, connection.get_quoting())?;
        }
        let key = if self.query.is_some() { "query" } else { "where" };
        let locate_error = |error: Error| context.redactor.redact_sql_error(error).about(key).at(&name);
        if self.query.is_some() || self.r#where.is_some() {
            query = connection.localize_query(query).map_err(locate_error)?;
        }
        let declared_columns = connection.columns(&query).map_err(|failure| locate_error(failure.into()))?;
        let mut columns = declared_columns.clone();
        connection.infer_kinds(&query, &mut columns).map_err(|failure| locate_error(failure.into()))?;
        // MariaDB's result sets call JSON plain text.
        for column in columns
            .iter_mut()
            .filter(|column| described.iter().any(|known| known.name == column.name && known.kind == Kind::Json))
        {
            column.kind = Kind::Json;
        }
        if let Some((_, second)) = names::first_collision(columns.iter().map(|column| column.name.as_str()))
            .filter(|(one, other)| columns[*one].name == columns[*other].name)
        {
            return Err(Error::invalid(format!(
                "the query gives two columns named `{}`. Rename one with AS",
                self.redact_column(&columns[second], context).name
            ))
            .about("query"));
        }
        if columns.is_empty() {
            return Err(Error::invalid("`query` must be a SELECT that gives columns").about("query"));
        }
        Ok(Box::new(DatabaseSource {
            connection,
            name,
            query,
            options: self.clone(),
            base_table_clause,
            primary_key,
            columns,
            declared_columns,
            listing_count: 0,
            context: context.clone(),
        }))
    }
}

impl DatabaseSource {
    /// Converts the failure of a statement that contains the user's SQL.
    fn describe_failure(&self, failure: impl Into<Error>) -> Error {
        self.context.redactor.redact_sql_error(failure.into()).at(&self.name)
    }

    /// Ends the current transaction and takes a new snapshot, in which the query must have the same columns.
    fn restart_snapshot(&mut self) -> Result<()> {
        self.connection.execute("ROLLBACK", &[])?;
        self.connection.begin(None)?;
        self.options.set_search_path(self.connection.as_mut())?;

        let columns = self.connection.columns(&self.query).map_err(|failure| self.describe_failure(failure))?;
        let get_definition = |column: &Column| (column.name.clone(), column.kind.clone());
        if !columns.iter().map(get_definition).eq(self.declared_columns.iter().map(get_definition)) {
            return Err(Error::failed("its columns were altered while the run started. Run again").at(&self.name));
        }
        Ok(())
    }
}

impl Source for DatabaseSource {
    fn schema(&self) -> SchemaRef {
        let columns = self.columns.iter().map(|column| self.options.redact_column(column, &self.context));
        Arc::new(Schema::new(columns.map(|column| column.kind.field(&column.name)).collect::<Vec<_>>()))
    }

    fn list_open_transactions(&mut self) -> Result<Option<Vec<OpenTransaction>>> {
        let transactions = match self.connection.dialect() {
            // SQLite has one writer at a time, so rows commit in the order of their values.
            Dialect::Sqlite => return Ok(None),
            Dialect::Postgres => {
                self.restart_snapshot()?;
                list_postgres_transactions(self.connection.as_mut(), &self.context)
            }
            Dialect::MySql => {
                self.connection.execute("ROLLBACK", &[])?;
                list_mysql_transactions(self.connection.as_mut(), self.listing_count, &self.context)
            }
        };
        self.listing_count += 1;
        transactions.map(Some).map_err(|error| error.at(&self.name))
    }

    fn query_max_value(&mut self, column: usize, since: Option<&Since>) -> Result<Option<String>> {
        let dialect = self.connection.dialect();
        let column = &self.columns[column];
        let name = dialect.name(&column.name);
        let maximum = match dialect {
            Dialect::Sqlite => return Ok(None),
            Dialect::Postgres => {
                check_sequence_cache(self.connection.as_mut(), &column.name, &self.context)
                    .map_err(|error| error.at(&self.name))?;
                format!("max({name})::text")
            }
            Dialect::MySql => format!("CAST(max({name}) + 0 AS CHAR)"),
        };

        let filter = since.and_then(|since| condition(dialect, column, since));
        let filter = filter.map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
        let sql = format!("SELECT {maximum} FROM ({}) AS hakobu_source{filter}", self.query);
        let rows = self.connection.query(&sql, &[]).map_err(|failure| self.describe_failure(failure))?;
        Ok(rows.into_iter().flatten().flatten().next())
    }

    fn describe_cursor(&self, column: usize) -> CursorProperties {
        let column = &self.columns[column];
        let is_primary_key = matches!(self.primary_key.as_slice(), [name] if *name == column.name);
        CursorProperties {
            // SQLite assigns the highest id again once its row is deleted.
            is_row_id: is_primary_key && self.connection.dialect() != Dialect::Sqlite,
            is_zoneless: matches!(column.kind, Kind::Timestamp { zoned: false, .. }),
            timezone: self.options.timezone.clone(),
        }
    }

    fn read(mut self: Box<Self>, wanted: Wanted) -> Result<Chunks> {
        if self.listing_count > 0 {
            self.restart_snapshot()?;
        }

        let Self { mut connection, name, mut query, options, base_table_clause, columns, context, .. } = *self;
        // The order of the user's own query may matter.
        let is_own_query = options.query.is_some();
        let dialect = connection.dialect();
        let since = wanted.since.as_ref().and_then(|since| condition(dialect, &columns[since.column], since));
        let has_bits = columns.iter().any(|column| is_bits(dialect, column));
        // MySQL drops the order of a query inside another, so the user's own is left alone where it can be.
        let is_wrapped = has_bits || since.is_some() || dialect == Dialect::Postgres || !is_own_query;
        let selected: Arc<[bool]> =
            (0..columns.len()).map(|column| !is_wrapped || wanted.decodes(column) || column == 0).collect();
        let columns: Arc<[Column]> = columns
            .into_iter()
            .zip(selected.iter())
            .filter(|(_, selected)| **selected)
            .map(|(column, _)| column)
            .collect();
        if has_bits && is_own_query {
            query = with_a_limit(connection.as_mut(), query).map_err(|error| error.at(&name))?;
        }
        // MySQL keeps a TIMESTAMP's instant only where it is selected straight from its table.
        // Only a `where` makes timestamps ambiguous, so the clause ends with a condition.
        if let Some(table_clause) = base_table_clause.filter(|_| connection.sends_ambiguous_timestamps()) {
            let list: Vec<String> = columns.iter().map(build_unambiguous_expression).collect();
            let since = since.map(|since| format!(" AND {since}")).unwrap_or_default();
            query = format!("SELECT {} FROM {table_clause}{since}", list.join(", "));
        } else if is_wrapped {
            let list: Vec<String> = columns.iter().map(|column| build_select_expression(dialect, column)).collect();
            query = format!(
                "SELECT {} FROM ({query}) AS hakobu_source{}",
                list.join(", "),
                since.map(|since| format!(" WHERE {since}")).unwrap_or_default()
            );
        }
        let table = Table {
            columns: columns.iter().map(|column| options.redact_column(column, &context)).collect(),
            selected,
            next: context.inputs.add(&name, Counting::Rows).plus(1),
            context: context.clone(),
        };
        let redactor = context.redactor.clone();
        Ok(Box::new(parallel::pushed(&context, move |emit| {
            connection
                .stream(&query, table, emit)
                .map_err(|failure| redactor.redact_sql_error(failure.into()).at(&name))
        })?))
    }
}

fn is_bits(dialect: Dialect, column: &Column) -> bool {
    dialect == Dialect::MySql && column.type_name == BITS
}

/// Only with a limit does MySQL keep the order and offset of a query inside another.
fn with_a_limit(connection: &mut dyn Connection, query: String) -> Result<String> {
    let is_amount =
        |word: &&str| word.eq_ignore_ascii_case("offset") || word.chars().all(|digit| digit.is_ascii_digit());
    let last = query.rsplit(|between: char| between.is_whitespace() || between == ',').find(|word| !is_amount(word));
    let can_nest = |connection: &mut dyn Connection, query: &str| {
        connection.columns(&format!("SELECT 1 FROM ({query}) AS hakobu_source")).is_ok()
    };
    let limited = format!("{query} LIMIT {}", i64::MAX);
    if can_nest(connection, &limited) {
        Ok(limited)
    } else if last.is_some_and(|word| word.eq_ignore_ascii_case("limit")) && can_nest(connection, &query) {
        Ok(query)
    } else {
        Err(Error::invalid("a BIT column cannot be read safely from this query. Add `+ 0` to make it a number")
            .about("query"))
    }
}

/// Returns the expression that selects `column` in a form that is decoded without loss.
fn build_select_expression(dialect: Dialect, column: &Column) -> String {
    let name = dialect.name(&column.name);
    let is_opaque = |kind: &Kind| matches!(kind, Kind::Other { .. } | Kind::AnyNumber { .. });

    match &column.kind {
        // MySQL sends bits that it has computed either as bits or as digits, and does not tell which.
        _ if is_bits(dialect, column) => format!("{name} + 0"),
        _ if dialect != Dialect::Postgres => name,
        // A cast to text would add the prefix length of a host, which the type's output function omits.
        _ if column.type_name == "inet" => format!("nullif(concat({name}), '')"),
        _ if column.type_name == "_inet" => format!("{name}::text::text[]"),
        // PostgreSQL's binary form is known here only for the common types.
        Kind::Array(item) if is_opaque(item) => format!("{name}::text[]"),
        other if is_opaque(other) => format!("{name}::text"),
        _ => name,
    }
}

/// Like [`build_select_expression`] for MySQL, but a `TIMESTAMP` becomes microseconds since 1970, and a zero date null.
fn build_unambiguous_expression(column: &Column) -> String {
    let expression = build_select_expression(Dialect::MySql, column);
    match column.kind {
        Kind::Timestamp { zoned: true, .. } => {
            format!("nullif(CAST(unix_timestamp({expression}) * 1000000 AS SIGNED), 0)")
        }
        _ => expression,
    }
}

/// Lets through at least the rows from `since` on. The engine does the exact comparison, so times get a day's margin for zones.
fn condition(dialect: Dialect, column: &Column, since: &Since) -> Option<String> {
    let name = dialect.name(&column.name);
    let earlier = |margin: i64| {
        let instant = read_spelled(&since.text, &Zone::utc()).ok()??.instant(&Zone::utc());
        Some(
            Format::new("%Y-%m-%d %H:%M:%S")
                .ok()?
                .to_text(Instant { seconds: instant.seconds - margin, nanos: 0 }.in_range().ok()?, &Zone::utc()),
        )
    };
    let lets_through = match (&column.kind, dialect) {
        // SQLite's times are text, in any spelling.
        (Kind::Date | Kind::Timestamp { .. }, Dialect::Sqlite) => {
            format!("coalesce(julianday({name}) >= julianday('{}') OR typeof({name}) <> 'text', 1)", earlier(2 * DAY)?)
        }
        (Kind::Timestamp { zoned: true, .. }, Dialect::Postgres) => format!("{name} >= '{}+00'", earlier(0)?),
        // MySQL compares local times, which step back when daylight saving time ends.
        (Kind::Timestamp { zoned: true, .. }, _) => {
            format!(
                "{name} >= from_unixtime(greatest(timestampdiff(SECOND, '1970-01-01', '{}'), 0))",
                earlier(MAX_DST_SHIFT_SECONDS)?
            )
        }
        (Kind::Date | Kind::Timestamp { .. }, _) => format!("{name} >= '{}'", earlier(DAY)?),
        (Kind::Decimal { .. } | Kind::UnconstrainedDecimal { .. }, Dialect::Sqlite) => return None,
        (Kind::Integer { .. } | Kind::Unsigned64 | Kind::Decimal { .. } | Kind::UnconstrainedDecimal { .. }, _) => {
            format!("{name} >= {}", since.text)
        }
        _ => return None,
    };
    // MySQL's zero dates are read as null, and so must be let through too.
    let zero = if dialect == Dialect::MySql && matches!(column.kind, Kind::Date | Kind::Timestamp { .. }) {
        format!(" OR {name} < '0001-01-01'")
    } else {
        String::new()
    };
    Some(format!("({lets_through} OR {name} IS NULL{zero})"))
}
