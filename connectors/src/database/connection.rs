//! What each database must do, and getting hold of one.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use hakobu_sql::{Error, ErrorKind, Reason, Result};
use url::Url;

use super::columns::Table;
use super::dialect::{Dialect, Quoting};
use super::kind::Column;
use super::{mysql, postgres, sqlite};
use crate::options::Secret;
use crate::{Chunk, Context, Rows, network};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_ATTEMPTS: u32 = 4;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// Some row is to blame.
    Refused {
        reason: Reason,
        column: Option<String>,
        said: String,
    },
    /// The server cannot be reached just now.
    Unreachable(String),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused { reason, said, .. } => {
                Self::failed(format!("the database refused a row: {reason}")).with_data(said)
            }
            Failure::Unreachable(why) => Self::failed(format!("the database cannot be reached: {why}")),
            Failure::Other(error) => error,
        }
    }
}

/// Why a row was refused, in words that quote no value.
pub mod refusal {
    pub const DUPLICATE: &str = "its key is already in the table, or in an earlier row";
    pub const NULL: &str = "a column that may not be null would be";
    pub const FOREIGN_KEY: &str = "it breaks a foreign key";
    pub const CHECK: &str = "it breaks a check or a trigger of the table";
    pub const VALUE: &str = "a value does not fit its column";
}

/// A table, by its exact name.
#[derive(Clone, Debug, Default)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(text: &str) -> Self {
        let unquoted = |part: &str| part.trim_matches(['"', '`']).to_owned();
        let is_one_name =
            text.starts_with(['"', '`']) && text.matches(['"', '`']).count() == 2 && text.ends_with(['"', '`']);
        match text.split_once('.').filter(|_| !is_one_name) {
            Some((schema, name)) => Self { schema: Some(unquoted(schema)), name: unquoted(name) },
            None => Self { schema: None, name: unquoted(text) },
        }
    }

    pub fn sql(&self, dialect: Dialect) -> String {
        self.schema.iter().chain([&self.name]).map(|part| dialect.name(part)).collect::<Vec<_>>().join(".")
    }
}

/// What a table is like, for writing to it.
pub struct Description {
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    pub has_transactions: bool,
    pub is_view: bool,
    /// False where only an `INSERT` obeys what is defined on it.
    pub takes_bulk_loads: bool,
}

/// Where a load goes.
pub struct Destination {
    /// Quoted.
    pub table: String,
    pub columns: Vec<Column>,
}

pub trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// Returns the number of rows that it changed.
    fn execute(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<u64>;

    /// A small result, whose columns must be text or whole numbers.
    fn query(&mut self, sql: &str, parameters: &[Option<&str>]) -> Outcome<Vec<Vec<Option<String>>>>;

    /// The tables and views of a schema, or of those that are searched by default.
    fn tables(&mut self, schema: Option<&str>) -> Outcome<Vec<TableName>>;

    fn describe(&mut self, table: &TableName) -> Outcome<Description>;

    /// The columns of a query's result, with their declared types.
    fn columns(&mut self, query: &str) -> Outcome<Vec<Column>>;

    /// Chooses a type from the values of `query` for each of its `columns` whose declared type is not enough.
    fn infer_kinds(&mut self, _query: &str, _columns: &mut [Column]) -> Outcome<()> {
        Ok(())
    }

    /// Returns how this session parses quotes in the user's SQL.
    fn get_quoting(&self) -> Quoting {
        Quoting::default()
    }

    /// Returns the user's `query` in a form that this session evaluates in the pipeline's time zone.
    fn localize_query(&mut self, query: String) -> Result<String> {
        Ok(query)
    }

    /// Whether the server sends an instant as a local time, which is ambiguous when daylight saving time ends.
    fn sends_ambiguous_timestamps(&self) -> bool {
        false
    }

    /// Begins the transaction: a snapshot for reading, or with `lock`, one for writing that holds that named lock.
    fn begin(&mut self, lock: Option<&str>) -> Outcome<()>;

    /// Commits or rolls back. A signal interrupts this only after a grace period, since the outcome is then unknown.
    fn end(&mut self, commits: bool) -> Outcome<()>;

    /// Inserts converted rows by the bulk path. `packed` is what [`pack`] made of them, if that is at hand.
    /// Tells how many it added, which a trigger may make fewer.
    fn load(&mut self, destination: &Destination, rows: &Rows, packed: Option<Bytes>) -> Outcome<u64>;

    /// Runs a query whose columns are those of `table`, and hands its rows over in chunks.
    fn stream(&mut self, query: &str, table: Table, emit: &mut dyn FnMut(Chunk) -> Result<()>) -> Outcome<()>;
}

/// The part of a load that can be done on any thread.
pub fn pack(dialect: Dialect, columns: &[Column], rows: &Rows) -> Result<Option<Bytes>> {
    (dialect == Dialect::Postgres).then(|| postgres::pack(columns, rows)).transpose()
}

pub enum Address {
    Sqlite(PathBuf),
    Server(Dialect, Url),
}

impl Address {
    pub fn new(url: &Secret, context: &Context) -> Result<Self> {
        let text = url.0.trim().strip_prefix("jdbc:").unwrap_or(url.0.trim());
        let invalid = || {
            let message = "`url` must be sqlite:PATH, postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE. If the password has symbols, give it as `password`";
            Error::invalid(message).about("url")
        };
        let dialect = match text.split_once(':').ok_or_else(invalid)? {
            ("sqlite", "" | "//") => return Err(invalid()),
            ("sqlite", path) => return Ok(Self::Sqlite(context.folder.join(path.strip_prefix("//").unwrap_or(path)))),
            ("postgres" | "postgresql", _) => Dialect::Postgres,
            ("mysql" | "mariadb", _) => Dialect::MySql,
            _ => return Err(invalid()),
        };
        // A socket's folder is given as a parameter, with no host, which only PostgreSQL's own parser takes.
        let url = Url::parse(&text.replacen("@/", "@localhost/", 1))
            .ok()
            .filter(|url| url.fragment().is_none() && !url.path().contains('@'));
        Ok(Self::Server(dialect, url.ok_or_else(invalid)?))
    }

    /// Tells one database from another, and holds no secret.
    pub fn identity(&self) -> String {
        match self {
            Self::Sqlite(path) => format!("sqlite:{}", crate::file::storage::Location::Local(path.clone()).canonical()),
            Self::Server(_, url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                format!("{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
            }
        }
    }

    /// With `writes`, a missing SQLite file is made.
    pub fn connect(&self, password: &Option<Secret>, writes: bool, context: &Context) -> Result<Box<dyn Connection>> {
        let password = password.as_ref().map(|password| password.0.as_str());
        let mut attempt = 1;
        loop {
            let outcome = match self {
                Self::Sqlite(path) => sqlite::connect(path, writes, context),
                Self::Server(Dialect::Postgres, url) => postgres::connect(url, password, context),
                Self::Server(_, url) => mysql::connect(url, password, writes, context),
            };
            match outcome {
                Err(Failure::Unreachable(_)) if attempt < CONNECT_ATTEMPTS => {
                    context.pause(Duration::from_millis(125 << attempt))?
                }
                other => return other.map_err(|failure| self.cannot_connect(failure, context)),
            }
            attempt += 1;
        }
    }

    fn cannot_connect(&self, failure: Failure, context: &Context) -> Error {
        let error = match (self, failure) {
            (Self::Server(..), Failure::Unreachable(why)) => Error::failed(why)
                .and("Check the host and port in `url`, that the server is running, and that it is of the kind that `url` starts with"),
            (Self::Server(..), Failure::Other(error))
                if error.kind() == ErrorKind::Failed && context.check_cancelled().is_ok() && !error.to_string().contains("`url`") =>
            {
                error.and("Check the user and the database's name in `url`, and `password`")
            }
            (_, failure) => failure.into(),
        };
        let error = error.at(format!("cannot connect to {}", self.identity()));
        if error.kind() == ErrorKind::Failed { error.about("url") } else { error }
    }
}

/// Blocks until `connecting` completes, for at most `timeout`.
pub fn wait_for_connection<T>(connecting: impl Future<Output = T>, timeout: Duration, context: &Context) -> Outcome<T> {
    let result = network::wait(context, async { tokio::time::timeout(timeout, connecting).await })?;
    result.map_err(|_| Failure::Unreachable(format!("timeout after {} s with no reply", timeout.as_secs())))
}

/// The table that `text` names: exactly, or else but for letter case. Fails with a suggestion.
pub fn find_table(connection: &mut dyn Connection, text: &str) -> Result<Result<TableName, String>> {
    let wanted = TableName::new(text);
    let tables = connection.tables(wanted.schema.as_deref())?;
    let names = || tables.iter().map(|table| table.name.as_str());
    Ok(hakobu_sql::names::position(&wanted.name, names())
        .map(|found| tables[found].clone())
        .ok_or_else(|| hakobu_sql::names::suggestion(&wanted.name, names())))
}

/// How a URL's `sslmode` or `ssl-mode` is met. A certificate is always verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tls {
    Off,
    IfOffered,
    Required,
}

impl Tls {
    /// Traffic that stays on this machine needs none, and a local server's certificate is rarely one that verifies.
    pub fn new(mode: Option<&str>, host: &str, has_root: bool) -> Result<Self> {
        Ok(match mode.map(|mode| mode.to_lowercase().replace('_', "-")).as_deref() {
            None if has_root => Self::Required,
            None if host.is_empty() || host.starts_with('/') || network::is_loopback(host) => Self::Off,
            Some("disable" | "disabled" | "false") => Self::Off,
            None | Some("allow" | "prefer" | "preferred") => Self::IfOffered,
            Some("require" | "required" | "true" | "verify-ca" | "verify-full" | "verify-identity") => Self::Required,
            Some(_) => {
                return Err(Error::invalid(
                    "the TLS mode in `url`, or PGSSLMODE, must be disable, prefer, require or verify-full",
                )
                .about("url"));
            }
        })
    }
}

/// Removes a parameter from a URL, under any of its spellings, and gives its value.
pub fn take_parameter(url: &mut Url, names: &[&str]) -> Option<String> {
    let is_it = |name: &str| names.contains(&name.to_lowercase().replace(['-', '_'], "").as_str());
    let (own, others): (Vec<_>, Vec<_>) =
        url.query().unwrap_or_default().split('&').partition(|pair| is_it(pair.split('=').next().unwrap_or_default()));
    let value = own
        .last()
        .and_then(|pair| pair.split_once('='))
        .map(|(_, value)| percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned());
    let rest = others.join("&");
    url.set_query(Some(rest.as_str()).filter(|rest| !rest.is_empty()));
    value
}
