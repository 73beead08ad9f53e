//! Finding the staged rows that the database rejects, by bisecting their range of locations.

use hakobu_sql::{Error, Result};

use super::attempt;
use super::layout::PLACE;
use super::merge::STAGE;
use crate::database::connection::{Connection, Outcome};
use crate::database::dialect::Dialect;
use crate::{BadRow, Place, Rejects};

const ROWS_PER_DELETE: usize = 1000;

/// It is given the condition that picks its rows from the staged ones, which are called `s`.
type Work<'a> = &'a mut dyn FnMut(&mut dyn Connection, &str) -> Outcome<()>;

/// The locations of the first and last of some staged rows.
struct LocationRange {
    min: u64,
    max: u64,
    /// Whether every location in between has a row, so that the bounds of a subrange need no query.
    is_dense: bool,
}

pub struct RejectBisector<'a> {
    pub rejected_count: u64,
    has_index: bool,
    /// The locations of rejected rows that are still in the staging table.
    pending_deletions: Vec<u64>,
    rejects: &'a mut dyn Rejects,
}

impl<'a> RejectBisector<'a> {
    pub fn new(dialect: Dialect, rejects: &'a mut dyn Rejects) -> Self {
        Self { rejected_count: 0, has_index: dialect == Dialect::MySql, pending_deletions: Vec::new(), rejects }
    }

    /// Does `work` for all staged rows but those that it fails on, which are rejected and removed.
    pub fn run(&mut self, connection: &mut dyn Connection, work: Work) -> Result<()> {
        if let Some(range) = find_range(connection, "TRUE")? {
            self.run_range(connection, &range, work)?;
        }
        self.delete_rejected_rows(connection)
    }

    fn run_range(&mut self, connection: &mut dyn Connection, range: &LocationRange, work: Work) -> Result<()> {
        let condition = build_range_condition(range.min, range.max);
        let Err(bad_row) = attempt(connection, |connection| work(connection, &condition))? else { return Ok(()) };
        if range.min == range.max {
            return self.reject_row(BadRow { place: Place(range.min), ..bad_row });
        }

        self.create_index(connection)?;
        let middle = range.min.midpoint(range.max);
        for [min, max] in [[range.min, middle], [middle + 1, range.max]] {
            if range.is_dense {
                self.run_range(connection, &LocationRange { min, max, is_dense: true }, work)?;
            } else if let Some(half) = find_range(connection, &build_range_condition(min, max))? {
                self.run_range(connection, &half, work)?;
            }
        }
        Ok(())
    }

    /// Rejects `bad_rows` and deletes them from the staged rows.
    pub fn reject_rows(&mut self, connection: &mut dyn Connection, bad_rows: Vec<BadRow>) -> Result<()> {
        for bad_row in bad_rows {
            self.reject_row(bad_row)?;
        }
        self.delete_rejected_rows(connection)
    }

    fn reject_row(&mut self, bad_row: BadRow) -> Result<()> {
        self.pending_deletions.push(bad_row.place.0);
        self.rejected_count += 1;
        self.rejects.reject(bad_row)
    }

    fn delete_rejected_rows(&mut self, connection: &mut dyn Connection) -> Result<()> {
        for locations in std::mem::take(&mut self.pending_deletions).chunks(ROWS_PER_DELETE) {
            self.create_index(connection)?;
            let locations: Vec<String> = locations.iter().map(u64::to_string).collect();
            connection.execute(&format!("DELETE FROM {STAGE} WHERE {PLACE} IN ({})", locations.join(", ")), &[])?;
        }
        Ok(())
    }

    /// Indexes the staged rows by location, unless that is done.
    fn create_index(&mut self, connection: &mut dyn Connection) -> Result<()> {
        if !self.has_index {
            connection.execute(&format!("CREATE INDEX hakobu_stage_place ON {STAGE} ({PLACE})"), &[])?;
            self.has_index = true;
        }
        Ok(())
    }
}

/// Parses a staged row's location from a query's result.
pub fn parse_location(value: Option<&str>) -> Result<Place> {
    let location = value.and_then(|value| value.parse().ok());
    location.map(Place).ok_or_else(|| Error::failed(format!("a row of {STAGE} has no valid {PLACE}")))
}

fn build_range_condition(min: u64, max: u64) -> String {
    format!("s.{PLACE} BETWEEN {min} AND {max}")
}

/// Returns the range of the staged rows that meet `condition`, or `None` if there are none.
fn find_range(connection: &mut dyn Connection, condition: &str) -> Result<Option<LocationRange>> {
    let sql = format!("SELECT min({PLACE}), max({PLACE}), count(*) FROM {STAGE} AS s WHERE {condition}");
    let values = connection.query(&sql, &[])?.into_iter().flatten().flatten();
    let numbers: Vec<u64> = values.filter_map(|value| value.parse().ok()).collect();

    let [min, max, row_count] = numbers[..] else { return Ok(None) };
    Ok(Some(LocationRange { min, max, is_dense: max - min + 1 == row_count }))
}
