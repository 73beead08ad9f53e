//! The options of `source: {database: …}` and `sink: {database: …}`.

use hakobu_sql::time::Zone;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{OneOrMany, Scalar, Secret};

/// Reads a table or a query from one snapshot.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSourceOptions {
    /// `sqlite:PATH`, `postgres://…` or `mysql://…`.
    pub url: Secret,
    pub password: Option<Secret>,
    /// `name` or `schema.name`.
    pub table: Option<String>,
    /// A condition on `table`, in the database's SQL.
    pub r#where: Option<Scalar>,
    pub query: Option<Scalar>,
    /// PostgreSQL: the schema of the unqualified table names in `query`.
    pub schema: Option<String>,
    /// The zone of this source's SQL and of its timestamps that have none. Default: the pipeline's.
    pub timezone: Option<Zone>,
}

/// Writes to a table in one transaction. A missing table is created.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSinkOptions {
    /// `sqlite:PATH`, `postgres://…` or `mysql://…`.
    pub url: Secret,
    pub password: Option<Secret>,
    /// `name` or `schema.name`.
    pub table: String,
    pub mode: Mode,
    /// The columns that `merge` matches on. Default: the primary key. A new table gets them as its primary key.
    pub key: Option<OneOrMany>,
    /// Lets `truncate` empty the table when there are no rows.
    #[serde(default)]
    pub allow_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DatabaseMode")]
pub enum Mode {
    Append,
    /// Update the rows that match on `key`, and insert the rest.
    Merge,
    /// Replace the rows.
    Truncate,
}
