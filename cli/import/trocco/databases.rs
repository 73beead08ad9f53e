//! MySQL and PostgreSQL inputs and outputs.

use serde_json::{Value, json};

use super::{Endpoint, Job, read_zone_or_utc};
use crate::import::attributes::Attribute;
use crate::import::{Misread, unless_empty};

const SINK_MODES: [(&str, &str); 6] = [
    ("insert", "append"),
    ("insert_direct", "append"),
    ("truncate_insert", "truncate"),
    ("replace", "truncate"),
    ("merge", "merge"),
    ("merge_direct", "merge"),
];

impl Job<'_> {
    pub(super) fn build_database_source(&mut self, input: &Endpoint) -> Result<Value, Misread> {
        let options = &input.options;
        options.ignore_members(&["fetch_rows", "connect_timeout", "socket_timeout"]);
        let mut database = json!({"url": self.build_database_url(input, "source_url")});

        let is_incremental = self.read_incremental_flag(options, "last_record");
        let uses_table = !options.get("query").is_set() || is_incremental && options.get("table").is_set();
        if uses_table {
            options.ignore_members(&["query"]);
            database["table"] = json!(self.read_table_name(input)?);
        } else {
            options.ignore_members(&["table"]);
            database["schema"] = json!(self.read_schema_name(input));
            database["query"] = json!(self.variables.read_query(&options.get("query"), '\''));
        }

        if input.connector == "postgresql" {
            // The provider documents that `default_time_zone` has no effect on this input.
            options.ignore_members(&["default_time_zone"]);
            database["timezone"] = json!(read_zone_or_utc(&options.get("source_time_zone")));
        } else {
            options.get("use_legacy_datetime_code").read_choice(&["false"]);
            database["timezone"] = json!(read_zone_or_utc(&options.get("default_time_zone")));
        }

        if is_incremental {
            self.incremental = Some(self.build_column_incremental(&options.get("incremental_columns")));
        } else {
            options.ignore_members(&["incremental_columns"]);
        }

        for column in options.get("input_option_column_options").list_objects() {
            let name = self.variables.require_template(&column.get("column_name"))?;
            let data_type = column.get("column_value_type").require_text()?;
            self.source_steps.push(json!({"cast": {"column": name, "type": data_type}}));
        }
        self.declare_typed_columns(options)?;
        Ok(json!({"database": database}))
    }

    fn build_column_incremental(&mut self, columns: &Attribute) -> Value {
        match self.variables.read_template(columns) {
            Some(column) if !column.contains(',') => json!({"column": column.trim()}),
            columns => self.diagnostics.placeholder(format!(
                "an incremental load by {}; hakobu takes one column",
                columns.as_deref().unwrap_or("the primary key")
            )),
        }
    }

    pub(super) fn build_database_sink(&mut self, output: &Endpoint) -> Result<Value, Misread> {
        let options = &output.options;
        options.ignore_members(&["retry_limit", "retry_wait", "max_retry_wait"]);
        self.shared.sink_zones.insert(read_zone_or_utc(&options.get("default_time_zone")));

        let mode = options.get("mode").translate(&SINK_MODES).unwrap_or("append");
        if options.get("mode").read_choice(&["replace"]).is_some() {
            self.diagnostics.comment("`replace` became `truncate`, which keeps the table and its columns.");
        }
        let mut key = Vec::new();
        if mode == "merge" {
            for column in options.get("merge_keys").list_items() {
                key.extend(self.variables.read_template(&column));
            }
        } else {
            options.ignore_members(&["merge_keys"]);
        }

        for column in options.get("mysql_output_option_column_options").list_objects() {
            let name = self.variables.require_template(&column.get("name"))?;
            if let Some(data_type) = read_mysql_type(&column) {
                self.sink_steps.push(json!({"cast": {"column": name, "type": data_type}}));
            }
        }

        Ok(json!({"database": {
            "url": self.build_database_url(output, "sink_url"),
            "table": self.read_table_name(output)?,
            "mode": mode,
            "key": unless_empty(key),
        }}))
    }

    /// A URL names a database as well as a server, so each database gets its own variable.
    fn build_database_url(&mut self, endpoint: &Endpoint, base_name: &'static str) -> String {
        let mut connection = endpoint.describe_connection();
        let database = endpoint.options.get("database");
        if let Some(name) = database.peek_text().filter(|name| !name.is_empty()) {
            let name = self.variables.fill_fixed_values(&name, &database);
            connection.push_str(&format!(", database {name}"));

            // A name that changes with the date cannot be passed as one URL, so it is left for a placeholder.
            if !self.variables.has_time_variable(&name) {
                database.consume();
            }
        }
        self.build_url_variable(base_name, &connection)
    }

    fn read_schema_name(&self, endpoint: &Endpoint) -> Option<String> {
        if endpoint.connector != "postgresql" {
            return None;
        }
        Some(self.variables.read_template(&endpoint.options.get("schema")).unwrap_or_else(|| "public".to_owned()))
    }

    fn read_table_name(&self, endpoint: &Endpoint) -> Result<String, Misread> {
        let table = self.variables.require_template(&endpoint.options.get("table"))?;
        Ok(match self.read_schema_name(endpoint) {
            Some(schema) => format!("{schema}.{table}"),
            None if table.contains('.') => format!("`{table}`"),
            None => table,
        })
    }
}

/// Returns the type to cast to, so that a created table gets the matching kind of column.
fn read_mysql_type(column: &Attribute) -> Option<String> {
    let data_type = column.get("type");
    if data_type.read_choice(&["TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT"]).is_some() {
        column.ignore_members(&["precision", "scale"]);
        return Some("string".to_owned());
    }

    let precision = column.get("precision").read_integer()?;
    let scale = column.get("scale").read_integer()?;
    data_type.read_choice(&["DECIMAL"])?;
    Some(format!("decimal({precision},{scale})"))
}
