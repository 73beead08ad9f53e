//! What distinguishes the rows of one database source from those of another.

use hakobu_sql::Result;

use super::DatabaseSourceOptions;
use super::connection::{Address, TableName};
use super::dialect::Dialect;
use crate::Context;

/// The URL parameters that select a server, a database or a search path.
const ADDRESS_PARAMETERS: [&str; 6] = ["host", "hostaddr", "port", "socket", "dbname", "options"];

impl DatabaseSourceOptions {
    /// Returns the host with its database, the schema and the table, each if it is known.
    pub fn get_qualified_name(&self, context: &Context) -> Result<[Option<String>; 3]> {
        let server = match Address::new(&self.url, context)? {
            Address::Sqlite(_) => None,
            Address::Server(_, url) => Some(format!("{}{}", url.host_str().unwrap_or_default(), url.path())),
        };
        let Some(table) = &self.table else { return Ok([server, None, None]) };

        let table = TableName::new(&table.to_lowercase());
        Ok([server, table.schema, Some(table.name)])
    }

    /// Returns the other settings that select the rows, by name.
    pub fn list_selectors(&self, context: &Context) -> Result<Vec<(&'static str, String)>> {
        let address = match Address::new(&self.url, context)? {
            file @ Address::Sqlite(_) => file.identity(),
            Address::Server(dialect, url) => {
                let default_port = if dialect == Dialect::Postgres { 5432 } else { 3306 };
                let mut parts = vec![url.port().unwrap_or(default_port).to_string()];
                for (name, value) in url.query_pairs() {
                    if ADDRESS_PARAMETERS.contains(&name.as_ref()) {
                        parts.push(format!("{name}={value}"));
                    }
                }
                parts.sort();
                parts.join("&")
            }
        };

        let query = self.query.as_ref().map_or("", |query| query.text.trim());
        let condition = self.r#where.as_ref().map_or("", |condition| condition.text.trim());
        let container = context.container.name.clone().filter(|_| context.container.is_required);
        Ok(vec![
            ("url", address),
            ("schema", self.schema.clone().unwrap_or_default()),
            ("query", query.to_owned()),
            ("where", condition.to_owned()),
            ("container", container.unwrap_or_default()),
        ])
    }
}
