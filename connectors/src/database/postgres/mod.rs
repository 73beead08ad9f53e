//! PostgreSQL. Rows go both ways by binary `COPY`.

mod binary;
mod connect;
mod hazards;
mod session;
mod tls;

use std::collections::HashMap;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use hakobu_sql::{Error, Result};
use tokio_postgres::Client;
use tokio_postgres::types::{Kind as Shape, ToSql, Type};

pub use self::binary::pack;
pub use self::connect::connect;
use self::session::{Backend, PostgresProbe};
use super::columns::Table;
use super::connection::{Connection, Description, Destination, Failure, Outcome, TableName, refusal};
use super::dialect::Dialect;
use super::kind::{Column, Kind, TEXT, UNCONSTRAINED_SCALE};
use super::watchdog::{Watchdog, add_grace_period};
use crate::source::chunk;
use crate::{Chunk, Rows, network, stored};

/// The settings that hakobu's SQL and decoding rely on. A transaction may sit idle for long while the input is read.
const TRANSACTION_SETTINGS: &str = "SET LOCAL standard_conforming_strings = on; SET LOCAL DateStyle = 'ISO, YMD'; \
    SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL idle_in_transaction_session_timeout = 0";
/// `COPY` data is sent in messages of this size, so that a slow link still shows progress.
const COPY_MESSAGE_BYTES: usize = 256 << 10;

struct Postgres {
    client: Client,
    /// Ending it closes the socket, and the server then rolls back.
    task: tokio::task::JoinHandle<()>,
    watchdog: Watchdog<PostgresProbe>,
    /// The SQL of the driver's type lookups, by statement name. See [`Postgres::deallocate_type_lookups`].
    type_lookups: HashMap<String, String>,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(server) = error.as_db_error() else {
            let why = network::explain(&error);
            return match ["certificate", "not support TLS", "channel binding", "TLS", "password"]
                .into_iter()
                .find(|word| why.contains(word))
            {
                Some("not support TLS") => Error::failed(why)
                    .and("Enable TLS on the server, or set sslmode=disable in `url`, which overrides PGSSLMODE")
                    .into(),
                Some("channel binding") => Error::failed(why)
                    .and("It needs TLS and a SCRAM password. To do without it, set channel_binding=prefer in `url`")
                    .into(),
                Some("certificate") => {
                    Error::failed(format!("{why}. For a private certificate, add sslrootcert=FILE to `url`")).into()
                }
                Some(_) => Error::failed(why).into(),
                None => Self::Unreachable(network::root_cause(&error)),
            };
        };
        let (code, said) = (server.code().code(), server.message().to_owned());
        let reason = match code {
            "23505" => refusal::DUPLICATE,
            "23502" => refusal::NULL,
            "23503" => refusal::FOREIGN_KEY,
            _ if code.starts_with("23") || code.starts_with("P0") || code == "44000" => refusal::CHECK,
            "42501" if server.routine() == Some("ExecWithCheckOptions") => refusal::CHECK,
            _ if code.starts_with("22") || code == "54000" || code == "42622" => refusal::VALUE,
            "57P03" | "53300" => return Self::Unreachable(said),
            "42601" | "42703" | "42883" => {
                return Error::invalid(format!("PostgreSQL does not accept the SQL: {said}")).into();
            }
            _ => return Error::failed(format!("PostgreSQL: {said}")).into(),
        };
        let in_copy = server
            .where_()
            .filter(|place| place.starts_with("COPY"))
            .and_then(|place| place.split_once(", column ")?.1.split([':', '\n']).next());
        Self::Refused { reason: reason.into(), column: server.column().or(in_copy).map(str::to_owned), said }
    }
}

/// `modifier` is PostgreSQL's packing of the numbers in a type such as `numeric(12,2)`.
fn kind_of(own: &Type, modifier: i32) -> Kind {
    let (digits, packed) = (u32::try_from(modifier).ok(), u32::try_from(modifier - 4).ok());
    match (own.kind(), own.name()) {
        (Shape::Array(item), _) => Kind::Array(Box::new(kind_of(item, modifier))),
        (Shape::Domain(base), _) => kind_of(base, modifier),
        (Shape::Enum(_), _) | (_, "text" | "name" | "citext") => TEXT,
        (_, "varchar" | "bpchar") => Kind::Text { most: packed.map(|most| most as usize) },
        _ if own.schema() != "pg_catalog" => Kind::Other { digits: None },
        (_, "bool") => Kind::Boolean,
        (_, "int2") => Kind::integer(16, true),
        (_, "int4") => Kind::integer(32, true),
        (_, "int8") => Kind::integer(64, true),
        (_, "float4") => Kind::Float32,
        (_, "float8") => Kind::Float64,
        // The scale is a signed number of 11 bits.
        (_, "numeric") => match packed.map(|packed| (packed >> 16, packed.cast_signed() << 21 >> 21)) {
            Some((precision, scale @ 0..)) => Kind::decimal(precision, scale.unsigned_abs()),
            other => Kind::AnyNumber { scale: other.map(|(_, scale)| scale) },
        },
        (_, "date") => Kind::Date,
        (_, "timestamp" | "timestamptz") => {
            Kind::Timestamp { zoned: own.name() == "timestamptz", digits: digits.unwrap_or(6) }
        }
        (_, "time" | "timetz") => Kind::Other { digits: digits.or(Some(6)) },
        (_, "json" | "jsonb") => Kind::Json,
        (_, "uuid") => Kind::Uuid,
        (_, "bytea") => Kind::Binary,
        _ => Kind::Other { digits: None },
    }
}

impl Postgres {
    fn wait<T>(&self, request: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Outcome<T> {
        Ok(self.watchdog.wait_for(request)??)
    }

    /// Executes `sql`, and records which server process ran it.
    fn execute_and_identify_backend(&mut self, sql: &str) -> Outcome<()> {
        let messages = self.wait(self.client.simple_query(&format!("{sql}; {}", Backend::build_query())))?;
        self.watchdog.probe.backend = Backend::parse(&messages);
        Ok(())
    }

    /// The driver prepares its lookups of user-defined types once and never closes them. A connection pooler would
    /// pass them on to the next client, whose statement names they collide with. So they exist only while in use.
    fn deallocate_type_lookups(&mut self) -> Outcome<()> {
        let sql = "SELECT name, statement FROM pg_prepared_statements \
            WHERE NOT from_sql AND prepare_time >= now() AND name ~ '^s[0-9]+$' AND statement LIKE '%pg_catalog%'";
        for row in self.query(sql, &[])? {
            if let [Some(name), Some(statement)] = row.as_slice() {
                self.type_lookups.insert(name.clone(), statement.clone());
            }
        }

        let deallocations: String = self.type_lookups.keys().map(|name| format!("DEALLOCATE {name};")).collect();
        self.execute(&deallocations, &[]).map(drop)
    }

    /// The type names are the server's own, which for an array start with `_`.
    fn result_columns(&mut self, query: &str) -> Outcome<Vec<Column>> {
        for (name, sql) in &self.type_lookups {
            self.wait(self.client.batch_execute(&format!("PREPARE {name} (oid) AS {sql}")))?;
        }
        let statement = self.wait(self.client.prepare(query))?;
        let column = |column: &tokio_postgres::Column| {
            let type_name =
                TableName { schema: Some(column.type_().schema().to_owned()), name: column.type_().name().to_owned() }
                    .sql(Dialect::Postgres);
            let type_name =
                if column.type_().schema() == "pg_catalog" && !matches!(column.type_().name(), "char" | "bit") {
                    column.type_().name()
                } else {
                    &type_name
                };
            Column::new(column.name(), kind_of(column.type_(), column.type_modifier()), type_name)
        };
        let columns = statement.columns().iter().map(column).collect();
        let has_user_types = statement.columns().iter().any(|column| Type::from_oid(column.type_().oid()).is_none());
        drop(statement);

        if has_user_types || !self.type_lookups.is_empty() {
            self.deallocate_type_lookups()?;
        }
        Ok(columns)
    }
}

/// Typed parameters let the driver use the unnamed statement, which is safe behind a connection pooler.
fn bind_parameters<'a>(parameters: &'a [Option<&str>]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|text| (text as _, Type::TEXT)).collect()
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn execute(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<u64> {
        if !parameters.is_empty() {
            return self.wait(self.client.execute_typed(sql, &bind_parameters(parameters)));
        }
        let changed =
            |message| if let tokio_postgres::SimpleQueryMessage::CommandComplete(rows) = message { rows } else { 0 };
        Ok(self.wait(self.client.simple_query(sql))?.into_iter().map(changed).sum())
    }

    fn query(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<Vec<Vec<Option<String>>>> {
        let text = |row: &tokio_postgres::Row, index| {
            row.try_get(index)
                .or_else(|_| row.try_get::<_, Option<i64>>(index).map(|number| number.map(|number| number.to_string())))
        };
        let rows = self.wait(self.client.query_typed(sql, &bind_parameters(parameters)))?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|index| text(row, index)).collect()).collect::<Result<_, _>>()?)
    }

    fn tables(&mut self, schema: Option<&str>) -> Outcome<Vec<TableName>> {
        let sql = "SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
                   WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND coalesce(lower(nspname) = lower($1::text), pg_table_is_visible(pg_class.oid)) \
                   ORDER BY nspname = $1::text DESC";
        Ok(self
            .query(sql, &[schema])?
            .into_iter()
            .map(|row| TableName { schema: row[0].clone(), name: row[1].clone().unwrap_or_default() })
            .collect())
    }

    fn describe(&mut self, table: &TableName) -> Outcome<Description> {
        let table = table.sql(Dialect::Postgres);
        let mut names = |condition: &str| {
            let sql = format!(
                "SELECT attname::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND {condition} ORDER BY attnum"
            );
            self.query(&sql, &[Some(&table)]).map(|rows| rows.into_iter().flatten().flatten().collect::<Vec<String>>())
        };
        let generated = names("attgenerated <> ''")?;
        let primary_key =
            names("attnum IN (SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')")?;
        let mut is = |condition: &str| {
            let sql = format!("SELECT relname::text FROM pg_class WHERE oid = $1::text::regclass AND ({condition})");
            self.query(&sql, &[Some(&table)]).map(|found| !found.is_empty())
        };
        let is_view = is("relkind = 'v'")?;
        let has_rules = is("oid IN (SELECT ev_class FROM pg_rewrite WHERE ev_type = '3') OR row_security_active(oid)")?;
        let base_types = self.query(hazards::BASE_TYPES_QUERY, &[Some(&table)])?;
        let described = |(column, base_type): (Column, Vec<Option<String>>)| Column {
            is_generated: generated.contains(&column.name),
            hazards: hazards::list_hazards(&column, &base_type),
            ..column
        };
        let columns = self.result_columns(&format!("SELECT * FROM {table}"))?;
        Ok(Description {
            columns: columns.into_iter().zip(base_types).map(described).collect(),
            primary_key,
            has_transactions: true,
            is_view,
            takes_bulk_loads: !is_view && !has_rules,
        })
    }

    fn columns(&mut self, query: &str) -> Outcome<Vec<Column>> {
        self.result_columns(query)
    }

    /// A `numeric` with no declared digits becomes a decimal, unless its values need more than 38 digits or are NaN.
    fn infer_kinds(&mut self, query: &str, columns: &mut [Column]) -> Outcome<()> {
        let mut unconstrained: Vec<&mut Column> =
            columns.iter_mut().filter(|column| column.kind == Kind::AnyNumber { scale: None }).collect();
        if unconstrained.is_empty() {
            return Ok(());
        }

        let mut aggregates = Vec::new();
        for column in &unconstrained {
            let name = Dialect::Postgres.name(&column.name);
            let trimmed_scale = format!("length(rtrim(split_part({name}::text, '.', 2), '0'))");
            aggregates.push(format!(
                "coalesce(max(CASE WHEN scale({name}) > {UNCONSTRAINED_SCALE} THEN {trimmed_scale} ELSE scale({name}) END), 0)::text"
            ));
            aggregates.push(format!("coalesce(trunc(max(abs({name}))), 0)::text"));
        }
        let maximums =
            self.query(&format!("SELECT {} FROM ({query}) AS hakobu_source", aggregates.join(", ")), &[])?.concat();

        for (column, maximums) in unconstrained.iter_mut().zip(maximums.chunks(2)) {
            if let [Some(max_scale), Some(max_value)] = maximums
                && let (Ok(max_scale), Ok(_)) = (max_scale.parse(), max_value.parse::<u128>())
                && let Some(kind) = Kind::fit_unconstrained_decimal(max_value.len() as u32, max_scale)
            {
                column.kind = kind;
            }
        }
        Ok(())
    }

    fn begin(&mut self, lock: Option<&str>) -> Outcome<()> {
        let begin = match lock {
            None => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Some(_) => "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL work_mem = '64MB'",
        };
        // The server would take a bare offset for one to the west.
        let zone = self.watchdog.context.zone().name();
        let zone_type = if zone.starts_with(['+', '-']) { "INTERVAL" } else { "" };
        let set_zone = format!("SET LOCAL TIME ZONE {zone_type} {}", Dialect::Postgres.literal(zone));
        self.execute_and_identify_backend(&format!("{begin}; {TRANSACTION_SETTINGS}; {set_zone}"))?;

        let Some(lock) = lock else { return Ok(()) };
        // A killed run's session holds the lock until the server notices.
        for _ in 0..100 {
            if self
                .query("SELECT pg_try_advisory_xact_lock(hashtextextended($1::text, 0))::text", &[Some(lock)])?
                .concat()
                == [Some("true".to_owned())]
            {
                return Ok(());
            }
            self.watchdog.context.pause(std::time::Duration::from_millis(100))?;
        }
        Err(stored::busy("this table").into())
    }

    fn end(&mut self, commits: bool) -> Outcome<()> {
        let context = self.watchdog.context.clone();
        self.watchdog.context = add_grace_period(&context);
        // A dry run is to meet the deferred constraints too.
        let result = self.execute(if commits { "COMMIT" } else { "SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK" }, &[]);
        self.watchdog.context = context;
        result.map(drop)
    }

    fn load(&mut self, destination: &Destination, rows: &Rows, packed: Option<Bytes>) -> Outcome<u64> {
        let mut packed = packed.map_or_else(|| pack(&destination.columns, rows), Ok)?;
        let names = Dialect::Postgres.names(destination.columns.iter().map(|column| &column.name));
        self.wait(async {
            let mut copy = std::pin::pin!(
                self.client
                    .copy_in(&format!("COPY {} ({names}) FROM STDIN (FORMAT binary)", destination.table))
                    .await?
            );
            while !packed.is_empty() {
                copy.send(packed.split_to(packed.len().min(COPY_MESSAGE_BYTES))).await?;
                self.watchdog.progress.increment();
            }
            copy.finish().await
        })
    }

    fn stream(&mut self, query: &str, mut table: Table, emit: &mut dyn FnMut(Chunk) -> Result<()>) -> Outcome<()> {
        let mut copy = Box::pin(self.wait(self.client.copy_out(&format!("COPY ({query}) TO STDOUT (FORMAT binary)")))?);
        let (chunk_bytes, (sender, mut receiver)) = (self.watchdog.context.chunk_bytes, tokio::sync::mpsc::channel(2));
        let progress = self.watchdog.progress.clone();
        // Each message is one row. They are gathered beside the connection's own task, so that no thread is woken for each.
        let gathering = network::runtime()?.spawn(async move {
            let (mut bytes, mut rows) = (Vec::new(), 0);
            while let Some(row) = copy.try_next().await? {
                progress.increment();
                let row = row.strip_prefix(binary::HEADER).unwrap_or(&row);
                if row != binary::TRAILER {
                    bytes.extend_from_slice(row);
                    rows += 1;
                }
                if bytes.len() >= chunk_bytes
                    && sender
                        .send((
                            std::mem::replace(&mut bytes, Vec::with_capacity(chunk_bytes + 4096)),
                            std::mem::take(&mut rows),
                        ))
                        .await
                        .is_err()
                {
                    break;
                }
            }
            let _ = sender.send((bytes, rows)).await;
            Ok::<_, tokio_postgres::Error>(())
        });
        while let Some((bytes, rows)) = self.watchdog.wait_for(receiver.recv())? {
            let table = table.claim(rows);
            emit(chunk(move || binary::unpack(&bytes, rows, &table)))?;
        }
        Ok(self.watchdog.wait_for(gathering)?.map_err(Error::failed)??)
    }
}
