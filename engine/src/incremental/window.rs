//! Incremental runs by column.
//!
//! A row can be committed after others with a higher cursor value, so each run reads again from a floor below its
//! position. It recognizes the rows of that window by their fingerprints, and passes on only the others.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use hakobu_connectors::source::{Since, batches, changed};
use hakobu_connectors::{BadRow, Chunks, Context, Decoded, Source, Wanted};
use hakobu_sql::{Error, ErrorKind, Result, names};

use super::Incremental;
use super::fingerprint::{ColumnMapping, RowHasher, describe_columns, hash_row_text};
use super::floor::FloorTracker;
use super::scale::Scale;
use super::sent_rows::{CursorMatch, NO_CURSOR_VALUE, SavedRows, WindowRows};
use super::timezone::CursorTimezone;
use crate::state::{Position, SavedColumn};

/// Filters a source down to the rows that no earlier run sent, and computes the next position.
pub struct Window {
    schema: SchemaRef,
    cursor_index: usize,
    scale: Scale,
    timezone: CursorTimezone,
    floor: Option<i128>,
    matching: Matching,
    /// A second way to match the fingerprints of a position with no `columns`, in which an `inet` has another text.
    inet_hasher: Option<RowHasher>,
    sink_appends: bool,
    context: Context,
    state: Mutex<WindowState>,
}

/// How the rows that were sent are recognized.
enum Matching {
    /// By the fingerprint of the columns that the previous run hashed.
    Fingerprint(RowHasher),
    /// By the cursor value, since a dropped or converted column has made the fingerprints useless.
    CursorValue,
    /// By the cursor value, which is the row's id. An update of a sent row must not append it again.
    RowId,
}

struct WindowState {
    floor_tracker: FloorTracker,
    saved_rows: SavedRows,
    next_rows: WindowRows,
    next_columns: Vec<SavedColumn>,
}

impl Window {
    /// `open_source` is called only after a change of the schema, zone or release, to test whether the saved fingerprints still match.
    pub fn new(
        options: &Incremental,
        source: &dyn Source,
        position: &Position,
        sink_appends: bool,
        open_source: impl FnOnce() -> Result<Box<dyn Source>>,
        context: &Context,
    ) -> Result<Self> {
        let schema = &source.schema();
        let cursor_index = names::column(schema, options.column.as_deref().unwrap_or_default())
            .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let cursor_name = schema.field(cursor_index).name();
        let scale = Scale::new(schema.field(cursor_index), context.zone())?;
        let mismatch_error = || {
            Error::invalid(format!(
                "the saved position is not one of the column `{cursor_name}`. Set or reset it with `hakobu state`"
            ))
        };

        let mut mapping = ColumnMapping::new(&position.columns, schema);
        let is_same_cursor = position.column.as_ref().is_none_or(|saved_name| {
            saved_name.to_lowercase() == cursor_name.to_lowercase()
                || mapping.find_index(saved_name) == Some(cursor_index)
        });
        let mut position = position;
        let empty_position = Position::default();
        if !is_same_cursor {
            // A position with no value has sent no row, so it can be discarded.
            if position.value.is_some() || position.floor.is_some() {
                return Err(mismatch_error());
            }
            position = &empty_position;
            mapping = ColumnMapping::new(&[], schema);
        }

        let cursor_properties = source.describe_cursor(cursor_index);
        let timezone = CursorTimezone::new(schema.field(cursor_index), &cursor_properties, context.zone());
        timezone.check_position(position, cursor_name, sink_appends)?;
        let may_hash_differently = !mapping.is_exact || timezone.differs_from(position);

        let floor_tracker =
            FloorTracker::new(&scale, options.lookback.as_deref(), position, context)?.ok_or_else(mismatch_error)?;
        let saved_rows = SavedRows::decode(position).ok_or_else(mismatch_error)?;
        let mut inet_hasher = None;
        if position.columns.is_empty() && !saved_rows.is_empty() {
            inet_hasher = Some(RowHasher::new(schema, mapping.columns.clone())?.with_inet_prefix_lengths());
        }

        let mut window = Self {
            schema: schema.clone(),
            cursor_index,
            scale,
            timezone,
            floor: floor_tracker.get_saved_floor(),
            matching: Matching::Fingerprint(RowHasher::new(schema, mapping.columns)?),
            inet_hasher,
            sink_appends,
            context: context.clone(),
            state: Mutex::new(WindowState {
                floor_tracker,
                saved_rows,
                next_rows: WindowRows::default(),
                next_columns: Vec::new(),
            }),
        };

        if !sink_appends {
            return Ok(window);
        }
        if cursor_properties.is_row_id && !window.scale.is_time && !position.value_counts.is_empty() {
            window.matching = Matching::RowId;
        } else if position.columns.is_empty() && !position.seen.is_empty() {
            window.check_legacy_fingerprints(open_source()?, position)?;
        } else if may_hash_differently && !window.verify_fingerprints(open_source()?)? {
            window.matching = Matching::CursorValue;
        }
        Ok(window)
    }

    /// Returns `source` without the rows that were sent.
    /// Call this before the sink is opened, whose transaction would otherwise count as one that is open in the source.
    pub fn wrap_source(self: Arc<Self>, mut source: Box<dyn Source>) -> Result<Box<dyn Source>> {
        let since = self.build_scan_options().since;
        let mut state = self.lock_state();
        state.floor_tracker.find_open_transactions(
            source.as_mut(),
            self.cursor_index,
            since.as_ref(),
            &self.context,
        )?;
        drop(state);

        Ok(Box::new(WindowedSource { window: self, source }))
    }

    /// Returns the position to save once all rows have been read.
    pub fn build_next_position(&self) -> Position {
        let state = self.lock_state();
        let floor = state.floor_tracker.compute_floor();

        let mut position = Position {
            column: Some(self.get_cursor_name().to_owned()),
            timezone: Some(self.timezone.zone.name().to_owned()),
            columns: state.next_columns.clone(),
            seen: state.next_rows.encode_fingerprints(floor),
            ..Position::default()
        };
        if self.sink_appends {
            position.value_counts = state.next_rows.encode_value_counts(floor);
        }
        state.floor_tracker.save_to(&mut position);
        position
    }

    fn lock_state(&self) -> MutexGuard<'_, WindowState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get_cursor_name(&self) -> &str {
        self.schema.field(self.cursor_index).name()
    }

    /// Reads every column, since the previous run may have hashed some that the steps no longer use.
    fn build_scan_options(&self) -> Wanted {
        let since = self.floor.map(|floor| Since { column: self.cursor_index, text: self.scale.print(floor) });
        Wanted { since, ..Wanted::all(self.schema.fields().len()) }
    }

    /// Reads the window from `source`, and returns whether the fingerprints recognize as many rows as the cursor values.
    /// One match proves nothing, since a row with null in a dropped column keeps its fingerprint.
    fn verify_fingerprints(&self, source: Box<dyn Source>) -> Result<bool> {
        let Matching::Fingerprint(hasher) = &self.matching else { return Ok(false) };

        let mut saved_rows = self.lock_state().saved_rows.clone();
        let mut fingerprint_match_count = 0;
        let mut cursor_match_count = 0;
        for batch in batches(self.read_window(source)?) {
            let rows = batch?.rows;
            if rows.is_empty() {
                continue;
            }

            let values = self.scale.values(&rows.columns[self.cursor_index])?;
            for (value, fingerprint) in values.into_iter().zip(hasher.hash_rows(&rows)?) {
                let Some(value) = value else { continue };
                fingerprint_match_count += u64::from(saved_rows.match_fingerprint(fingerprint));
                cursor_match_count += u64::from(matches!(saved_rows.match_cursor_value(value), CursorMatch::Sent));
            }
        }
        Ok(fingerprint_match_count >= cursor_match_count)
    }

    /// Fails if `source` has rows in the window of `position`, which has no `columns`, and no fingerprint matches.
    /// Such a position shows neither which columns it covers nor how many rows had each cursor value.
    fn check_legacy_fingerprints(&self, source: Box<dyn Source>, position: &Position) -> Result<()> {
        let Matching::Fingerprint(hasher) = &self.matching else { return Ok(()) };

        let saved_highest = position.value.as_deref().and_then(|text| self.scale.read(text));
        let is_in_window = |value: &Option<i128>| value.is_some() && *value >= self.floor && *value <= saved_highest;
        let mut saved_rows = self.lock_state().saved_rows.clone();
        let mut has_window_rows = false;
        for batch in batches(self.read_window(source)?) {
            let rows = batch?.rows;
            if rows.is_empty() {
                continue;
            }

            has_window_rows |= self.scale.values(&rows.columns[self.cursor_index])?.iter().any(is_in_window);
            for candidate in std::iter::once(hasher).chain(&self.inet_hasher) {
                if candidate.hash_rows(&rows)?.into_iter().any(|fingerprint| saved_rows.match_fingerprint(fingerprint))
                {
                    return Ok(());
                }
            }
        }

        if has_window_rows {
            let cause = "an earlier release saved the position, and the source's columns or values have changed since";
            return Err(self.build_ambiguity_error(cause));
        }
        Ok(())
    }

    /// Reads the rows from the floor on out of `source`, a second instance of this window's source.
    fn read_window(&self, source: Box<dyn Source>) -> Result<Chunks> {
        if source.schema() != self.schema {
            return Err(Error::failed("the source's columns changed while it was being opened. Run again"));
        }
        source.read(self.build_scan_options())
    }

    /// Removes the rows that were sent from `batch`, and records the rows of the next window with `hasher`.
    fn filter_batch(&self, mut batch: Decoded, hasher: &RowHasher) -> Result<Decoded> {
        if batch.rows.is_empty() && batch.bad.is_empty() {
            return Ok(batch);
        }

        let values = self.scale.values(&batch.rows.columns[self.cursor_index])?;
        let mut state = self.lock_state();
        let window_row_count = state.next_rows.len();
        state.floor_tracker.advance(values.iter().flatten().max().copied(), window_row_count);
        let next_floor = state.floor_tracker.compute_floor();
        let hash_from = if state.saved_rows.is_empty() { next_floor } else { self.floor };
        drop(state);

        let values: Vec<i128> = values.into_iter().map(|value| value.unwrap_or(NO_CURSOR_VALUE)).collect();
        let mut is_new: Vec<bool> = values.iter().map(|value| Some(*value) >= self.floor).collect();
        let hashed_indexes: Vec<u32> =
            (0..values.len() as u32).filter(|index| Some(values[*index as usize]) >= hash_from).collect();
        let hashed_rows = batch.rows.take(hashed_indexes.clone())?;
        let fingerprints = hasher.hash_rows(&hashed_rows)?;
        let saved_fingerprints = match &self.matching {
            Matching::Fingerprint(saved) if saved.columns == hasher.columns => Some(fingerprints.clone()),
            Matching::Fingerprint(saved) => Some(saved.hash_rows(&hashed_rows)?),
            Matching::CursorValue | Matching::RowId => None,
        };
        let inet_fingerprints = self.inet_hasher.as_ref().map(|hasher| hasher.hash_rows(&hashed_rows)).transpose()?;

        let mut state = self.lock_state();
        for (offset, index) in hashed_indexes.into_iter().enumerate() {
            let value = values[index as usize];
            state.next_rows.add(value, fingerprints[offset]);
            is_new[index as usize] = match &saved_fingerprints {
                Some(saved_fingerprints) => {
                    let mut candidates = [saved_fingerprints].into_iter().chain(&inet_fingerprints);
                    !candidates.any(|candidate| state.saved_rows.match_fingerprint(candidate[offset]))
                }
                None => match state.saved_rows.match_cursor_value(value) {
                    CursorMatch::Sent => false,
                    CursorMatch::New => true,
                    // The children of a PostgreSQL table may repeat its ids.
                    CursorMatch::Ambiguous if matches!(self.matching, Matching::RowId) => true,
                    CursorMatch::Ambiguous => {
                        let cause = "a column of the source was dropped or changed its type or `timezone`";
                        return Err(self.build_ambiguity_error(cause));
                    }
                },
            };
        }
        batch.bad.retain(|bad| {
            let fingerprint = hash_row_text(bad.row.as_deref().unwrap_or_default());
            state.next_rows.add(NO_CURSOR_VALUE, fingerprint);
            !state.saved_rows.match_fingerprint(fingerprint)
        });
        state.next_rows.prune(next_floor);
        drop(state);

        self.reject_rows_without_value(&mut batch, &values, &mut is_new)?;
        Ok(Decoded { rows: batch.rows.filter(is_new.into())?, ..batch })
    }

    fn reject_rows_without_value(&self, batch: &mut Decoded, values: &[i128], is_new: &mut [bool]) -> Result<()> {
        const REASON: &str =
            "the incremental column is null or no time, so a later change to this row could not be seen";

        let indexes: Vec<usize> =
            (0..values.len()).filter(|index| is_new[*index] && values[*index] == NO_CURSOR_VALUE).collect();
        let rows = batch.rows.take(indexes.iter().map(|index| *index as u32).collect())?;
        for (index, json) in indexes.into_iter().zip(rows.to_json(&self.schema, self.context.zone())?) {
            is_new[index] = false;
            let bad = BadRow::new(batch.rows.place(index), REASON).in_column(self.get_cursor_name());
            batch.bad.push(BadRow { row: Some(json), ..bad });
        }
        Ok(())
    }

    fn build_ambiguity_error(&self, cause: &str) -> Error {
        let name = self.get_cursor_name();
        let remedy = match self.floor.map(|floor| self.scale.print(floor)) {
            Some(floor) => {
                format!(
                    "Delete the sink's rows with `{name}` from {floor} on, then run `hakobu state FILE --set {floor}`"
                )
            }
            None => "Delete the sink's rows, then run `hakobu state FILE --reset`".to_owned(),
        };
        Error::failed(format!(
            "{cause}, so new rows cannot be distinguished from sent rows with the same `{name}`. {remedy}"
        ))
    }
}

struct WindowedSource {
    window: Arc<Window>,
    source: Box<dyn Source>,
}

impl Source for WindowedSource {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn read(self: Box<Self>, pipeline_options: Wanted) -> Result<Chunks> {
        let Self { window, source } = *self;

        // A change to a column that the pipeline does not use must not send a row again.
        let mut is_hashed = pipeline_options.needed;
        is_hashed[window.cursor_index] = true;
        let columns = describe_columns(&window.schema, &is_hashed);
        let hasher = RowHasher::new(&window.schema, ColumnMapping::new(&columns, &window.schema).columns)?;

        let mut state = window.lock_state();
        state.next_columns = columns;
        state.floor_tracker.record_snapshot_start();
        drop(state);

        let chunks = source.read(window.build_scan_options())?;
        Ok(changed(chunks, move |batch| window.filter_batch(batch, &hasher)))
    }
}
