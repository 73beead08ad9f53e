//! The rows of the window that have been sent: as the position saves them, and as a run collects them.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::state::Position;

/// The cursor value that stands for a row without one. Such a row stays in every window.
pub const NO_CURSOR_VALUE: i128 = i128::MAX;

/// Reduces `value` to 64 bits, modulo the largest prime of that size.
/// The low bits would not do: numbers are scaled by 10^18, so ids that differ by 2^46 have the same ones.
fn hash_cursor_value(value: i128) -> u64 {
    const MODULUS: i128 = (1 << 64) - 59;
    value.rem_euclid(MODULUS) as u64
}

/// The rows that the previous run saved, less those that this run has matched.
#[derive(Clone)]
pub struct SavedRows {
    count_by_fingerprint: HashMap<u64, u32>,
    /// Keyed by [`hash_cursor_value`]. Empty unless the sink appends.
    count_by_cursor_value: HashMap<u64, u32>,
}

/// The result of matching a row by its cursor value alone.
pub enum CursorMatch {
    Sent,
    New,
    /// More rows have this value than were sent, and there is no way to tell which are new.
    Ambiguous,
}

impl SavedRows {
    /// Returns `None` if the position is corrupt.
    pub fn decode(position: &Position) -> Option<Self> {
        let mut count_by_fingerprint = HashMap::new();
        for bytes in BASE64_STANDARD.decode(&position.seen).ok()?.as_chunks().0 {
            *count_by_fingerprint.entry(u64::from_le_bytes(*bytes)).or_default() += 1;
        }

        let mut count_by_cursor_value = HashMap::new();
        for entry in BASE64_STANDARD.decode(&position.value_counts).ok()?.as_chunks::<12>().0 {
            let value = u64::from_le_bytes(*entry.first_chunk()?);
            count_by_cursor_value.insert(value, u32::from_le_bytes(*entry.last_chunk()?));
        }
        Some(Self { count_by_fingerprint, count_by_cursor_value })
    }

    pub fn is_empty(&self) -> bool {
        self.count_by_fingerprint.is_empty()
    }

    /// Consumes one saved row with `fingerprint`, and returns whether there was one.
    pub fn match_fingerprint(&mut self, fingerprint: u64) -> bool {
        let Some(count @ 1..) = self.count_by_fingerprint.get_mut(&fingerprint) else { return false };
        *count -= 1;
        true
    }

    /// Consumes one saved row with the cursor `value`.
    pub fn match_cursor_value(&mut self, value: i128) -> CursorMatch {
        match self.count_by_cursor_value.get_mut(&hash_cursor_value(value)) {
            None => CursorMatch::New,
            Some(0) => CursorMatch::Ambiguous,
            Some(count) => {
                *count -= 1;
                CursorMatch::Sent
            }
        }
    }
}

/// The rows that this run has read and that may be in the next run's window.
#[derive(Default)]
pub struct WindowRows {
    rows: Vec<WindowRow>,
    prune_threshold: usize,
}

struct WindowRow {
    cursor_value: i128,
    fingerprint: u64,
}

impl WindowRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn add(&mut self, cursor_value: i128, fingerprint: u64) {
        self.rows.push(WindowRow { cursor_value, fingerprint });
    }

    /// Drops the rows below `floor`, each time that the number of rows has doubled.
    pub fn prune(&mut self, floor: Option<i128>) {
        if self.rows.len() > self.prune_threshold {
            self.rows.retain(|row| Some(row.cursor_value) >= floor);
            self.prune_threshold = 2 * self.rows.len() + 1024;
        }
    }

    /// Encodes the rows from `floor` on as [`Position::seen`].
    pub fn encode_fingerprints(&self, floor: Option<i128>) -> String {
        let mut fingerprints: Vec<u64> = self.iter_from(floor).map(|row| row.fingerprint).collect();
        fingerprints.sort_unstable();

        let bytes: Vec<u8> = fingerprints.into_iter().flat_map(u64::to_le_bytes).collect();
        BASE64_STANDARD.encode(bytes)
    }

    /// Encodes the rows from `floor` on as [`Position::value_counts`].
    pub fn encode_value_counts(&self, floor: Option<i128>) -> String {
        let rows = self.iter_from(floor).filter(|row| row.cursor_value != NO_CURSOR_VALUE);
        let mut values: Vec<u64> = rows.map(|row| hash_cursor_value(row.cursor_value)).collect();
        values.sort_unstable();

        let mut bytes = Vec::new();
        for run in values.chunk_by(u64::eq) {
            bytes.extend(run[0].to_le_bytes());
            bytes.extend((run.len() as u32).to_le_bytes());
        }
        BASE64_STANDARD.encode(bytes)
    }

    fn iter_from(&self, floor: Option<i128>) -> impl Iterator<Item = &WindowRow> {
        self.rows.iter().filter(move |row| Some(row.cursor_value) >= floor)
    }
}
