//! The incremental position, in the column `SavedPosition`.
//!
//! A position of up to [`MAX_PART_BYTES`] is stored in its run's row. A larger one is split among rows with the status
//! [`POSITION_PART`], in the order of their ids, and the run's row has `parts=COUNT`. Each save reuses the transfer's
//! part rows, so they do not accumulate and no `DELETE` privilege is needed.

use hakobu_sql::{Error, Result};

use super::{NAME, POSITION_SET, Runs};
use crate::database::connection::{Connection, TableName};
use crate::stored;

const POSITION_PART: &str = "POSITION PART";
const PART_COUNT_PREFIX: &str = "parts=";
/// Well below the default `max_allowed_packet` of every MySQL and MariaDB version.
const MAX_PART_BYTES: usize = 1 << 20;

impl Runs {
    /// Returns the transfer's position. Fails if it counts rows that were sent to a target which no longer exists.
    pub fn load_position(&self, connection: &mut dyn Connection, target_exists: bool) -> Result<Option<String>> {
        if !self.existed {
            return Ok(None);
        }

        let columns = "FormatVersion, Status, SavedPosition";
        let Some(mut row) = self.select_rows(connection, columns, &build_holder_condition())?.pop() else {
            return Ok(None);
        };
        stored::check_version(row[0].as_ref().and_then(|version| version.parse().ok()).unwrap_or(i64::MAX), NAME)?;
        if !target_exists && row[1].as_deref() != Some(POSITION_SET) {
            return Err(Error::failed(format!(
                "the table `{}` is gone, with the rows that earlier runs sent. To send them again, run `hakobu state FILE --reset`. \
                To go on without them, create the table",
                self.target
            )));
        }

        let position = row.pop().flatten().unwrap_or_default();
        match position.strip_prefix(PART_COUNT_PREFIX) {
            Some(part_count) => self.load_parts(connection, part_count).map(Some),
            None => Ok(Some(position)),
        }
    }

    fn load_parts(&self, connection: &mut dyn Connection, part_count: &str) -> Result<String> {
        let condition = format!("Status = '{POSITION_PART}' AND SavedPosition IS NOT NULL");
        let parts = self.select_rows(connection, "SavedPosition", &condition)?;
        if part_count.parse() != Ok(parts.len()) {
            return Err(Error::failed(format!(
                "the position of `{}` has {part_count} parts, but {NAME} has {} rows with the status {POSITION_PART} for it. \
                Restore them from a backup, or run `hakobu state FILE` with --set or --reset",
                self.context.name,
                parts.len()
            )));
        }
        Ok(parts.into_iter().flatten().flatten().collect())
    }

    /// Replaces the transfer's position by `position`, which goes in this run's row. `None` removes it.
    pub fn save_position(&mut self, connection: &mut dyn Connection, position: Option<&str>) -> Result<()> {
        let Some(run_id) = self.id.clone() else { return Ok(()) };
        for id in self.select_ids(connection, "SavedPosition IS NOT NULL")? {
            self.update_row(connection, &id, None)?;
        }

        match position {
            Some(position) if position.len() > MAX_PART_BYTES => {
                let part_count = self.save_parts(connection, position)?;
                self.update_row(connection, &run_id, Some(&format!("{PART_COUNT_PREFIX}{part_count}")))?;
            }
            _ => self.update_row(connection, &run_id, position)?,
        }
        self.has_saved_position = true;
        Ok(())
    }

    /// Returns the number of parts.
    fn save_parts(&self, connection: &mut dyn Connection, position: &str) -> Result<usize> {
        let mut parts = Vec::new();
        let mut remainder = position;
        while !remainder.is_empty() {
            let length = remainder.floor_char_boundary(MAX_PART_BYTES);
            parts.push(&remainder[..length]);
            remainder = &remainder[length..];
        }

        // The ids are selected after the inserts, since a new id may be lower than that of a restored row.
        let is_part = format!("Status = '{POSITION_PART}'");
        for _ in self.select_ids(connection, &is_part)?.len()..parts.len() {
            self.insert(connection, POSITION_PART, 0)?;
        }
        for (id, part) in self.select_ids(connection, &is_part)?.iter().zip(&parts) {
            self.update_row(connection, id, Some(part))?;
        }
        Ok(parts.len())
    }

    /// Removes the positions of all transfers and containers of `target`, which has just been created, except those
    /// that `hakobu state` has set. Returns how many it removed.
    pub fn reset_all_positions(&self, connection: &mut dyn Connection, target: &TableName) -> Result<usize> {
        if !self.existed {
            return Ok(0);
        }

        // `a in b` may name a table of its own, and not the container `b` of the table `a`.
        let mut other_tables = connection.tables(target.schema.as_deref())?;
        other_tables.retain(|table| table.name.len() > target.name.len());

        let sql = format!(
            "SELECT TransformRunId, TargetTable FROM {} WHERE {} AND Status <> '{POSITION_SET}'",
            self.table,
            build_holder_condition()
        );
        let mut reset_count = 0;
        for row in connection.query(&sql, &[])? {
            if let [Some(id), Some(saved_target)] = row.as_slice()
                && refers_to_table(saved_target, target)
                && !other_tables.iter().any(|table| refers_to_table(saved_target, table))
            {
                self.update_row(connection, id, None)?;
                reset_count += 1;
            }
        }
        Ok(reset_count)
    }

    fn select_ids(&self, connection: &mut dyn Connection, condition: &str) -> Result<Vec<String>> {
        Ok(self.select_rows(connection, "TransformRunId", condition)?.into_iter().flatten().flatten().collect())
    }

    fn update_row(&self, connection: &mut dyn Connection, id: &str, saved_position: Option<&str>) -> Result<()> {
        let id: i64 = id.parse().map_err(|_| Error::failed(format!("a TransformRunId in {NAME} is not an integer")))?;
        let sql = format!(
            "UPDATE {} SET SavedPosition = {} WHERE TransformRunId = {id}",
            self.table,
            self.dialect.parameter(1)
        );
        connection.execute(&sql, &[saved_position])?;
        Ok(())
    }
}

/// Returns the condition for a run's row that holds a position or its part count.
fn build_holder_condition() -> String {
    format!("Status <> '{POSITION_PART}' AND SavedPosition IS NOT NULL")
}

/// Returns whether a value of `TargetTable` is `table` or one of its containers.
fn refers_to_table(saved_target: &str, table: &TableName) -> bool {
    saved_target.strip_prefix(&table.name).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(" in "))
}
