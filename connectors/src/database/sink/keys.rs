//! The keys of the staged rows, made to compare as the target's do.

use hakobu_sql::Result;

use super::bisect::RejectBisector;
use super::collation::{KEY_HASH, find_input_conflicts};
use super::layout::{Layout, PLACE, Written};
use super::merge::STAGE;
use crate::Context;
use crate::database::connection::Connection;
use crate::database::dialect::Dialect;
use crate::database::kind::Kind;
use crate::database::sqlite::{DAY_OF, INSTANT_OF};

/// MySQL sorts by only the first 1,024 bytes of a value, which may be as few characters as this.
const SORTED_CHARACTERS: usize = 250;

pub struct Keys {
    respelling: Option<String>,
    /// The staged rows, with the target's collations.
    rows: String,
    /// A list of what tells keys apart.
    typed: String,
    /// Whether some key is text that the server has yet to read.
    casts: bool,
    has_key_hash: bool,
}

impl Keys {
    pub fn new(keys: &[&Written], table: &str, layout: &Layout) -> Self {
        let dialect = layout.dialect;
        let as_staged = dialect.names(keys.iter().map(|key| &key.column.name));
        let typed = |Written { column, .. }: &&Written| match (dialect.name(&column.name), &column.kind) {
            (name, _) if dialect.needs_cast(column) => format!("{name}::{}", column.type_name),
            (name, Kind::Text { most: None | Some(SORTED_CHARACTERS..) } | Kind::Binary)
                if dialect == Dialect::MySql =>
            {
                format!("{name}, IF(char_length({name}) >= {SORTED_CHARACTERS}, sha2(weight_string({name}), 256), '')")
            }
            (name, _) => name,
        };
        let has_key_hash = layout.has_key_hash();
        let key_hash = if has_key_hash { KEY_HASH } else { "0" };
        let rows = match dialect {
            // Its copy of a table lacks them, but a union has those of its first part.
            Dialect::Sqlite => format!(
                "(SELECT {as_staged}, 0 AS {PLACE}, 0 AS {KEY_HASH} FROM {table} WHERE FALSE \
                UNION ALL SELECT {as_staged}, {PLACE}, {key_hash} FROM {STAGE})"
            ),
            _ => STAGE.to_owned(),
        };
        let typed = keys.iter().map(typed).collect::<Vec<_>>().join(", ");
        let casts = keys.iter().any(|key| dialect.needs_cast(&key.column));
        let respelling = if dialect == Dialect::Sqlite { respelling(keys, table, layout) } else { None };
        Self { respelling, rows, typed, casts, has_key_hash }
    }

    /// The start of a query that fails if the server cannot read a key, where that may happen.
    pub fn trial(&self) -> Option<String> {
        self.casts.then(|| format!("SELECT count(ROW({})::text) FROM {STAGE} AS s", self.typed))
    }

    /// Deletes all but the last of the rows with one key, and returns how many it deleted.
    /// Rows whose keys are equal only by collation are rejected instead.
    pub fn settle(
        &self,
        connection: &mut dyn Connection,
        bisector: &mut RejectBisector,
        context: &Context,
    ) -> Result<u64> {
        let Self { rows, typed: keys, .. } = self;
        if let Some(respelling) = &self.respelling {
            connection.execute(respelling, &[])?;
        }
        let repeated = format!("SELECT 'repeated' FROM {rows} AS s GROUP BY {keys} HAVING count(*) > 1 LIMIT 1");
        if connection.query(&repeated, &[])?.is_empty() {
            return Ok(0);
        }

        if self.has_key_hash {
            let conflicts = find_input_conflicts(connection, rows, keys, context)?;
            bisector.reject_rows(connection, conflicts)?;
        }

        let ranked = format!(
            "SELECT {PLACE}, row_number() OVER (PARTITION BY {keys} ORDER BY {PLACE} DESC) AS hakobu_rank FROM {rows} AS s"
        );
        let options = match connection.dialect() {
            Dialect::Sqlite => String::new(),
            // Behind a pooler, the session and its temporary tables outlast the run.
            Dialect::Postgres => "ON COMMIT DROP".to_owned(),
            // A server may be set to require a primary key.
            Dialect::MySql => format!("(PRIMARY KEY ({PLACE}))"),
        };
        connection.execute(&format!("CREATE TEMPORARY TABLE hakobu_superseded {options} AS SELECT {PLACE} FROM ({ranked}) AS ranked WHERE hakobu_rank > 1"), &[])?;
        let delete = match connection.dialect() {
            Dialect::MySql => format!("DELETE {STAGE} FROM {STAGE} JOIN hakobu_superseded USING ({PLACE})"),
            _ => format!("DELETE FROM {STAGE} WHERE {PLACE} IN (SELECT {PLACE} FROM hakobu_superseded)"),
        };
        Ok(connection.execute(&delete, &[])?)
    }
}

/// SQLite holds a time as text, so the staged keys take the spelling that the target has for the same time.
/// One that the target has as it is stays.
fn respelling(keys: &[&Written], table: &str, layout: &Layout) -> Option<String> {
    let (mut held, mut set, mut same, mut exact) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, key) in keys.iter().enumerate() {
        let name = layout.dialect.name(&key.column.name);
        let is_time = matches!(key.column.kind, Kind::Date | Kind::Timestamp { .. });
        let compared = |value: &str| match key.column.kind {
            Kind::Date => format!("{DAY_OF}({value})"),
            // Finer digits are dropped from the input.
            Kind::Timestamp { digits, .. } => format!("{INSTANT_OF}({value}, {})", if digits > 6 { 9 } else { 6 }),
            _ => value.to_owned(),
        };
        held.push(format!("{name} AS spelled{index}, {} AS key{index}", compared(&name)));
        same.push(format!("t.key{index} = {}", compared(&format!("{STAGE}.{name}"))));
        exact.push(format!("exact.spelled{index} = {STAGE}.{name}"));
        set.extend(is_time.then(|| format!("{name} = t.spelled{index}")));
    }
    let own_rows = layout.container_condition("").unwrap_or_else(|| "TRUE".to_owned());
    let same = format!(
        "{} AND NOT EXISTS (SELECT 1 FROM hakobu_keys AS exact WHERE {})",
        same.join(" AND "),
        exact.join(" AND ")
    );
    (!set.is_empty()).then(|| {
        format!(
            "WITH hakobu_keys AS MATERIALIZED (SELECT {} FROM {table} WHERE {own_rows}) UPDATE {STAGE} SET {} FROM hakobu_keys AS t WHERE {same}",
            held.join(", "),
            set.join(", ")
        )
    })
}
