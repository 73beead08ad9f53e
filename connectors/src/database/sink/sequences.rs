//! Advancing PostgreSQL's sequences past the loaded ids, so that the next generated id is unused.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use hakobu_sql::{Error, Result};

use super::layout::Layout;
use super::merge::STAGE;
use super::query_value;
use crate::database::connection::{Connection, TableName};
use crate::database::dialect::Dialect;
use crate::database::kind::Kind;
use crate::{Context, Rows};

/// Without the `UPDATE` privilege, a sequence is advanced by calling `nextval` up to this many times.
const MAX_NEXTVAL_CALLS: i128 = 10_000_000;

/// Lists the identity columns of table `$1`, and the columns whose default is `nextval`, with their sequences.
/// A partition's identity belongs to its parent.
const COLUMN_SEQUENCES: &str = "SELECT DISTINCT attname::text, seqrelid::regclass::text, seqincrement, seqmin, seqmax, \
        has_sequence_privilege(seqrelid, 'SELECT')::text, has_sequence_privilege(seqrelid, 'USAGE')::text, \
        has_sequence_privilege(seqrelid, 'UPDATE')::text \
    FROM pg_attribute, LATERAL ( \
        SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass \
            AND refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i' \
        UNION ALL SELECT refobjid FROM pg_attrdef JOIN pg_depend ON objid = pg_attrdef.oid \
        WHERE adrelid = attrelid AND adnum = attnum AND classid = 'pg_attrdef'::regclass \
            AND refclassid = 'pg_class'::regclass AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%::regclass)' \
    ) AS source (id) JOIN pg_sequence ON seqrelid = id \
    WHERE attrelid = ANY (ARRAY(SELECT $1::text::regclass::oid UNION SELECT pg_partition_ancestors($1::text::regclass)::oid))";

/// The sequence behind one of the loaded columns.
pub struct Sequence {
    /// Quoted where necessary.
    name: String,
    column_name: String,
    /// The column's index in [`Layout::columns`].
    column_index: usize,
    is_integer_column: bool,
    increment: i64,
    min_value: i64,
    max_value: i64,
    can_select: bool,
    can_use: bool,
    can_update: bool,
    /// The loaded id that is furthest in the sequence's direction, among those that it could generate.
    last_loaded_id: Option<i64>,
}

pub fn find_sequences(connection: &mut dyn Connection, table: &TableName, layout: &Layout) -> Result<Vec<Sequence>> {
    if layout.dialect != Dialect::Postgres {
        return Ok(Vec::new());
    }

    let mut sequences = Vec::new();
    for row in connection.query(COLUMN_SEQUENCES, &[Some(&table.sql(Dialect::Postgres))])? {
        let row: Vec<String> = row.into_iter().map(Option::unwrap_or_default).collect();
        let Some(column_index) = layout.columns.iter().position(|loaded| loaded.column.name == row[0]) else {
            continue;
        };
        let is_integer_column = match layout.columns[column_index].column.kind {
            Kind::Integer { .. } => true,
            Kind::Decimal { .. } | Kind::AnyNumber { .. } => false,
            _ => continue,
        };

        sequences.push(Sequence {
            name: row[1].clone(),
            column_name: row[0].clone(),
            column_index,
            is_integer_column,
            increment: parse_integer(&row[2])?,
            min_value: parse_integer(&row[3])?,
            max_value: parse_integer(&row[4])?,
            can_select: row[5] == "true",
            can_use: row[6] == "true",
            can_update: row[7] == "true",
            last_loaded_id: None,
        });
    }
    Ok(sequences)
}

fn parse_integer(text: &str) -> Result<i64> {
    text.parse().map_err(|_| Error::failed("PostgreSQL returned a sequence value that is not an integer"))
}

impl Sequence {
    /// Returns whether the ids are text until the server has read them, so that only a staging table shows them.
    pub fn needs_staging(&self) -> bool {
        !self.is_integer_column
    }

    /// Records the ids of rows that were loaded directly into the target.
    pub fn record_rows(&mut self, rows: &Rows) {
        let Some(ids) = rows.columns[self.column_index].as_primitive_opt::<Int64Type>() else { return };
        let in_range = ids.iter().flatten().filter(|id| (self.min_value..=self.max_value).contains(id));
        let candidates = in_range.chain(self.last_loaded_id);
        self.last_loaded_id = if self.increment > 0 { candidates.max() } else { candidates.min() };
    }

    /// Records the ids in the staging table, from which the rejected rows have been deleted.
    pub fn record_staged_rows(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let column = Dialect::Postgres.name(&self.column_name);
        let aggregate = if self.increment > 0 { "max" } else { "min" };
        let sql = format!(
            "SELECT trunc({aggregate}({column})::numeric)::text FROM {STAGE} WHERE {column} BETWEEN {} AND {}",
            self.min_value, self.max_value
        );
        self.last_loaded_id = query_value(connection, &sql, &[])?.as_deref().map(parse_integer).transpose()?;
        Ok(())
    }

    /// Moves the sequence past the loaded ids, and never backwards. A rollback does not undo this.
    pub fn advance(&self, connection: &mut dyn Connection, context: &Context) -> Result<()> {
        let Some(loaded_id) = self.last_loaded_id else { return Ok(()) };
        let Some(next_value) = self.read_next_value(connection)? else {
            self.warn_of_missing_privilege(context);
            return Ok(());
        };

        // Whole increments keep the sequence's offset, such as odd ids on one server and even ids on another.
        let increment = i128::from(self.increment);
        let distance = (i128::from(loaded_id) - next_value) * increment.signum();
        if distance < 0 {
            return Ok(());
        }
        let step_count = distance / increment.abs() + 1;
        let last_value = next_value + (step_count - 1) * increment;

        let sql = if self.can_update {
            // `nextval` accounts for ids that other sessions have taken since the sequence was read.
            let furthest = if increment > 0 { "greatest" } else { "least" };
            format!(
                "SELECT setval($1::text::regclass, {furthest}('{last_value}'::bigint, nextval($1::text::regclass)))"
            )
        } else if self.can_use && step_count <= MAX_NEXTVAL_CALLS {
            format!(
                "SELECT count(nextval((SELECT $1::text::regclass))) FROM (SELECT generate_series(1, {step_count})) AS steps"
            )
        } else {
            self.warn_of_missing_privilege(context);
            return Ok(());
        };
        connection.query(&sql, &[Some(&self.name)])?;
        Ok(())
    }

    /// Returns the value that `nextval` would return, or `None` if the user has no privilege on the sequence.
    fn read_next_value(&self, connection: &mut dyn Connection) -> Result<Option<i128>> {
        let state = if self.can_select {
            connection.query(&format!("SELECT last_value, is_called::text FROM {}", self.name), &[])?
        } else if self.can_use || self.can_update {
            connection.query("SELECT nextval($1::text::regclass), 'true'", &[Some(&self.name)])?
        } else {
            return Ok(None);
        };

        let state = state.concat();
        let [Some(last_value), Some(is_called)] = state.as_slice() else { return Ok(None) };
        let step = if is_called == "true" { self.increment } else { 0 };
        Ok(Some(i128::from(parse_integer(last_value)?) + i128::from(step)))
    }

    fn warn_of_missing_privilege(&self, context: &Context) {
        context.monitor.warn(&format!(
            "ids were loaded into `{}`, but this user may not advance the sequence {name}, so a later INSERT that generates \
            an id may get a duplicate. Run `GRANT SELECT, UPDATE ON SEQUENCE {name} TO <user>`",
            self.column_name,
            name = self.name
        ));
    }
}
