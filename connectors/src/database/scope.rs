//! The options that decide which rows a source sees and how it reads them: `schema`, `timezone` and the container.

use hakobu_sql::{Error, Result};

use super::DatabaseSourceOptions;
use super::connection::Connection;
use super::dialect::Dialect;
use super::kind::Column;
use crate::Context;

impl DatabaseSourceOptions {
    /// Returns `context` with the source's `timezone` in place of the pipeline's.
    pub(super) fn apply_timezone(&self, context: &Context) -> Context {
        let mut context = context.clone();
        if let Some(zone) = &self.timezone {
            context.casting.zone = zone.clone();
        }
        context
    }

    /// Resolves unqualified table names in `schema` until the open transaction ends.
    pub(super) fn set_search_path(&self, connection: &mut dyn Connection) -> Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };

        match connection.dialect() {
            Dialect::Postgres => {
                let search_path = Dialect::Postgres.name(schema);
                connection.query("SELECT set_config('search_path', $1::text, true)", &[Some(&search_path)])?;
                Ok(())
            }
            // A SQLite file has one schema, so there is no search path to set.
            Dialect::Sqlite => Ok(()),
            Dialect::MySql => {
                Err(Error::invalid("`schema` is for PostgreSQL. For MySQL, name the database in `url`").about("schema"))
            }
        }
    }

    /// Returns the condition on `table`: the `where` option, and the container under `require_container`.
    pub(super) fn build_table_condition(
        &self,
        columns: &[Column],
        connection: &dyn Connection,
        context: &Context,
    ) -> Result<Option<String>> {
        let dialect = connection.dialect();
        let mut conditions = Vec::new();
        if let Some(condition) = &self.r#where {
            conditions.push(format!("({})", dialect.fill(condition, connection.get_quoting())?));
        }

        let table = self.table.as_deref().unwrap_or_default();
        let column_names = columns.iter().map(|column| column.name.as_str());
        if let Some(filter) = context.container.find_required_filter(table, column_names)? {
            conditions.push(build_container_condition(&dialect.name(filter.column), filter.value, dialect));
        }

        Ok((!conditions.is_empty()).then(|| conditions.join(" AND ")))
    }
}

/// Returns the SQL condition that `quoted_column` equals `container`, letter case included.
pub fn build_container_condition(quoted_column: &str, container: &str, dialect: Dialect) -> String {
    let value = dialect.literal(container);
    match dialect {
        Dialect::MySql => format!(
            "{quoted_column} = {value} AND CAST(CONVERT({quoted_column} USING utf8mb4) AS BINARY) = CAST({value} AS BINARY)"
        ),
        _ => format!("{quoted_column} = {value}"),
    }
}
