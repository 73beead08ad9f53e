//! The `UPDATE` and `INSERT` that apply the staged rows to the target.

use hakobu_sql::{Error, Result};

use super::layout::{Layout, PLACE, Written};
use super::merge::STAGE;
use crate::database::Mode;
use crate::database::connection::{Connection, Description, Outcome};
use crate::database::dialect::Dialect;
use crate::database::kind::Kind;

/// Stands for the condition that picks some of the staged rows. No name or value can hold it.
const RANGE: &str = "\0";
/// Copies of the staged rows that have a match in the target, and of those that have none.
const MATCHED_ROWS: &str = "hakobu_matched";
const UNMATCHED_ROWS: &str = "hakobu_unmatched";

#[derive(Clone, Copy, Default)]
pub struct ChangeCounts {
    pub inserted: u64,
    pub updated: u64,
}

pub struct Statements {
    update: Option<String>,
    insert: String,
}

impl Statements {
    /// Applies the staged rows `s` that meet the condition `range`.
    pub fn execute(&self, connection: &mut dyn Connection, range: &str) -> Outcome<ChangeCounts> {
        let mut counts = ChangeCounts::default();
        if let Some(update) = &self.update {
            counts.updated = connection.execute(&update.replace(RANGE, range), &[])?;
        }
        counts.inserted = connection.execute(&self.insert.replace(RANGE, range), &[])?;
        Ok(counts)
    }
}

/// Builds SQL in which `t` is the target and `s` is the staged rows.
pub struct StatementBuilder<'a> {
    /// Quoted.
    table: &'a str,
    layout: &'a Layout,
    description: &'a Description,
    /// Empty unless the staged rows are matched against the target's.
    keys: Vec<&'a Written>,
}

impl<'a> StatementBuilder<'a> {
    /// A target that `is_empty` is not searched for keys.
    pub fn new(table: &'a str, is_empty: bool, layout: &'a Layout, description: &'a Description, mode: Mode) -> Self {
        let is_searched = mode == Mode::Merge && !is_empty;
        let keys = layout.columns.iter().filter(|column| column.is_key && is_searched).collect();
        Self { table, layout, description, keys }
    }

    /// Returns the key columns that are searched for in the target.
    pub fn get_keys(&self) -> &[&'a Written] {
        &self.keys
    }

    /// Returns the join of each staged row with the target's rows that have its key.
    pub fn build_join(&self) -> String {
        format!("{STAGE} AS s JOIN {} AS t ON {}", self.table, self.build_match_condition())
    }

    /// Returns the condition that a staged row would change its match, or `None` if no input column is updated.
    pub fn build_change_condition(&self) -> Option<String> {
        let mut conditions = Vec::new();
        for column in self.list_updated_columns().filter(|column| column.is_input()) {
            let target_value = format!("t.{}", self.quote_name(column));
            conditions.push(self.layout.dialect.differs(&column.column, &target_value, &self.build_value(column)));
        }
        (!conditions.is_empty() && !self.keys.is_empty()).then(|| conditions.join(" OR "))
    }

    /// Builds the statements that are fastest when all rows are applied at once.
    pub fn build_bulk_statements(&self) -> Statements {
        // SQLite's staging table has no index on the location, but its rowids are in input order.
        let order = if self.layout.dialect == Dialect::Sqlite { "rowid" } else { PLACE };
        Statements {
            update: self.build_update(STAGE, &self.build_match_condition()),
            insert: self.build_insert(&self.build_unmatched_rows(), order),
        }
    }

    /// Builds the statements for many small ranges of rows, whose cost depends only on the size of the range.
    ///
    /// The key may have no index, so this matches all rows once and stores the result in temporary tables.
    pub fn prepare_range_statements(&self, connection: &mut dyn Connection) -> Result<Statements> {
        if self.keys.is_empty() {
            return Ok(Statements { update: None, insert: self.build_insert(&self.build_unmatched_rows(), PLACE) });
        }

        self.create_indexed_table(
            connection,
            UNMATCHED_ROWS,
            &format!("SELECT s.* FROM {}", self.build_unmatched_rows()),
        )?;
        let insert = self.build_insert(&format!("{UNMATCHED_ROWS} AS s WHERE TRUE"), PLACE);
        if self.build_change_condition().is_none() {
            return Ok(Statements { update: None, insert });
        }

        let row_id_columns = self.list_row_id_columns();
        let equals = if self.layout.dialect == Dialect::Sqlite { "IS" } else { "=" };
        let mut selected_columns = "s.*".to_owned();
        let mut condition = self.build_match_condition();
        for (index, column) in row_id_columns.iter().enumerate() {
            selected_columns.push_str(&format!(", t.{column} AS hakobu_row_id{index}"));
            condition.push_str(&format!(" AND t.{column} {equals} s.hakobu_row_id{index}"));
        }

        // An update by another session would change a row's `ctid`.
        let needs_lock = self.layout.dialect == Dialect::Postgres && !row_id_columns.is_empty();
        let lock = if needs_lock { " FOR NO KEY UPDATE OF t" } else { "" };
        let query = format!("SELECT {selected_columns} FROM {}{lock}", self.build_join());
        self.create_indexed_table(connection, MATCHED_ROWS, &query)?;
        Ok(Statements { update: self.build_update(MATCHED_ROWS, &condition), insert })
    }

    /// Lists the target's columns by which a row is found without a scan, unless the key includes them already.
    fn list_row_id_columns(&self) -> Vec<String> {
        let primary_key = &self.description.primary_key;
        let is_in_key = |name: &String| self.keys.iter().any(|key| key.column.name == *name);

        match self.layout.dialect {
            _ if self.description.is_view => Vec::new(),
            Dialect::Postgres if primary_key.is_empty() => vec!["tableoid".to_owned(), "ctid".to_owned()],
            Dialect::Sqlite if primary_key.is_empty() => vec!["_rowid_".to_owned()],
            _ if primary_key.iter().all(is_in_key) => Vec::new(),
            dialect => primary_key.iter().map(|name| dialect.name(name)).collect(),
        }
    }

    /// Stores the staged rows that `query` selects in the temporary table `name`, with an index on their location.
    fn create_indexed_table(&self, connection: &mut dyn Connection, name: &str, query: &str) -> Result<()> {
        let create_index = format!("CREATE INDEX {name}_location ON {name} ({PLACE})");
        let statements = match self.layout.dialect {
            Dialect::Sqlite => vec![format!("CREATE TEMPORARY TABLE {name} AS {query}"), create_index],
            Dialect::Postgres => vec![
                format!("CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS {query}"),
                create_index,
                format!("ANALYZE {name}"),
            ],
            // CREATE INDEX would commit, and a server may require a primary key.
            Dialect::MySql => vec![format!(
                "CREATE TEMPORARY TABLE {name} (hakobu_id BIGINT AUTO_INCREMENT PRIMARY KEY, KEY ({PLACE}){}) ENGINE=InnoDB {query}",
                super::merge::build_mysql_key_index(&self.keys)
            )],
        };

        for statement in statements {
            let result = connection.execute(&statement, &[]);
            result.map_err(|failure| Error::from(failure).at("cannot make a temporary table"))?;
        }
        Ok(())
    }

    fn build_update(&self, source: &str, match_condition: &str) -> Option<String> {
        let changes = self.build_change_condition()?;
        let qualifier = if self.layout.dialect == Dialect::MySql { "t." } else { "" };
        let assignments: Vec<String> = self
            .list_updated_columns()
            .map(|column| format!("{qualifier}{} = {}", self.quote_name(column), self.build_value(column)))
            .collect();
        let assignments = assignments.join(", ");

        let table = self.table;
        Some(match self.layout.dialect {
            Dialect::MySql => format!(
                "UPDATE {table} AS t JOIN {source} AS s ON {match_condition} SET {assignments} WHERE ({changes}) AND {RANGE}"
            ),
            _ => format!(
                "UPDATE{} {table} AS t SET {assignments} FROM {source} AS s WHERE {match_condition} AND ({changes}) AND {RANGE}",
                self.get_conflict_clause()
            ),
        })
    }

    /// `source` is the text after `FROM`, and ends with a `WHERE` condition.
    fn build_insert(&self, source: &str, order: &str) -> String {
        let dialect = self.layout.dialect;
        let names = dialect.names(self.layout.columns.iter().map(|column| &column.column.name));
        let values: Vec<String> = self.layout.columns.iter().map(|column| self.build_value(column)).collect();
        let overriding = if dialect == Dialect::Postgres { "OVERRIDING SYSTEM VALUE " } else { "" };

        format!(
            "INSERT{} INTO {} ({names}) {overriding}SELECT {} FROM {source} AND {RANGE} ORDER BY s.{order}",
            self.get_conflict_clause(),
            self.table,
            values.join(", ")
        )
    }

    /// Returns the `FROM` and `WHERE` text for the staged rows whose key is not in the target.
    fn build_unmatched_rows(&self) -> String {
        let Some(key) = self.keys.first() else { return format!("{STAGE} AS s WHERE TRUE") };
        format!(
            "{STAGE} AS s LEFT JOIN {} AS t ON {} WHERE t.{} IS NULL",
            self.table,
            self.build_match_condition(),
            self.quote_name(key)
        )
    }

    fn build_match_condition(&self) -> String {
        let mut conditions: Vec<String> =
            self.keys.iter().map(|key| format!("t.{} = {}", self.quote_name(key), self.build_value(key))).collect();
        conditions.extend(self.layout.container_condition("t."));
        conditions.join(" AND ")
    }

    /// In MySQL this includes text keys, which take the input's letter case.
    fn list_updated_columns(&self) -> impl Iterator<Item = &'a Written> {
        let updates_text_keys = self.layout.dialect == Dialect::MySql;
        self.layout.columns.iter().filter(move |column| {
            let is_text = matches!(column.column.kind, Kind::Text { .. });
            column.is_updated && (!column.is_key || updates_text_keys && is_text)
        })
    }

    /// Overrides a SQLite table's own `ON CONFLICT` clause, which could drop or replace a row without an error.
    fn get_conflict_clause(&self) -> &'static str {
        if self.layout.dialect == Dialect::Sqlite { " OR ABORT" } else { "" }
    }

    fn quote_name(&self, column: &Written) -> String {
        self.layout.dialect.name(&column.column.name)
    }

    /// Returns the staged value of `column`, in the target's type.
    fn build_value(&self, column: &Written) -> String {
        if self.layout.dialect.needs_cast(&column.column) {
            format!("s.{}::{}", self.quote_name(column), column.column.type_name)
        } else {
            format!("s.{}", self.quote_name(column))
        }
    }
}
