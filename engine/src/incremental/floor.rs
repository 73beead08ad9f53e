//! Computes the floor: the cursor value from which the next run reads.
//!
//! A transaction that begins after a run writes no cursor value below that run's *horizon*, which is the highest
//! value less `lookback`. A transaction that is open during a run began after some earlier run, so the floor stays
//! at that run's horizon until the transaction has ended.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hakobu_connectors::source::{OpenTransaction, Since};
use hakobu_connectors::{Context, Source};
use hakobu_sql::Result;

use super::scale::Scale;
use crate::state::Position;

/// Short transactions get this many intervals to end, so that they do not widen the window.
const POLL_COUNT: usize = 6;
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// Beyond this many rows in the window, a transaction's age limits how far it holds a time cursor back.
const LARGE_WINDOW_ROW_COUNT: usize = 5_000_000;

/// The state that determines the next floor. `None` stands for a value below all others.
pub struct FloorTracker {
    scale: Scale,
    lookback: i128,
    has_explicit_lookback: bool,
    /// The highest value that may be saved as the position.
    ceiling: i128,
    highest: Option<i128>,
    saved_floor: Option<i128>,
    saved_horizon: Option<i128>,
    saved_transaction_floors: BTreeMap<String, Option<i128>>,
    /// The highest number that was certainly assigned before the open transactions were listed.
    assigned_limit: Option<i128>,
    /// When the open transactions were listed, for a time cursor.
    listed_at: Option<Instant>,
    transactions: Vec<OpenTransaction>,
    is_window_large: bool,
}

impl FloorTracker {
    /// Returns `Ok(None)` if a value in `position` is not of the cursor's type.
    pub fn new(scale: &Scale, lookback: Option<&str>, position: &Position, context: &Context) -> Result<Option<Self>> {
        let lookback_amount = scale.lookback(lookback)?;
        let parse = |text: &Option<String>| match text {
            Some(text) => scale.read(text).map(Some),
            None => Some(None),
        };

        let restore = || {
            let saved_floor = parse(&position.floor)?;
            let mut saved_transaction_floors = BTreeMap::new();
            for (id, floor) in &position.open_transactions {
                saved_transaction_floors.insert(id.clone(), parse(floor)?);
            }
            Some(Self {
                scale: scale.clone(),
                lookback: lookback_amount,
                has_explicit_lookback: lookback.is_some(),
                ceiling: scale.ceiling(context.started),
                highest: parse(&position.value)?,
                saved_floor,
                saved_horizon: parse(&position.horizon)?.or(saved_floor),
                saved_transaction_floors,
                assigned_limit: Some(i128::MAX),
                listed_at: None,
                transactions: Vec::new(),
                is_window_large: false,
            })
        };
        Ok(restore())
    }

    /// Returns the value from which this run reads.
    pub fn get_saved_floor(&self) -> Option<i128> {
        self.saved_floor
    }

    /// Finds the transactions whose rows `source` may not see. Call this before it is read.
    pub fn find_open_transactions(
        &mut self,
        source: &mut dyn Source,
        column: usize,
        since: Option<&Since>,
        context: &Context,
    ) -> Result<()> {
        let mut assigned_limit = self.assigned_limit;
        if !self.scale.is_time {
            match source.query_max_value(column, since) {
                Ok(max_value) => assigned_limit = max_value.and_then(|text| self.scale.read(&text)),
                Err(_) if self.has_explicit_lookback => {}
                Err(error) => return Err(error),
            }
        }

        let transactions = match source.list_open_transactions() {
            Ok(Some(transactions)) => transactions,
            Ok(None) => return Ok(()),
            Err(_) if self.has_explicit_lookback => return Ok(()),
            Err(error) => return Err(error),
        };
        self.assigned_limit = assigned_limit;
        self.listed_at = self.scale.is_time.then(Instant::now);

        // A number is assigned when its row is written, but a time may be the start of the transaction.
        self.transactions = transactions;
        self.transactions.retain(|transaction| transaction.has_written || self.scale.is_time);

        for _ in 0..POLL_COUNT {
            if self.transactions.iter().all(|transaction| !transaction.has_written && transaction.age.is_some()) {
                break;
            }
            context.pause(POLL_INTERVAL)?;
            let still_open = source.list_open_transactions()?.unwrap_or_default();
            self.transactions.retain(|transaction| still_open.iter().any(|open| open.id == transaction.id));
        }
        Ok(())
    }

    /// Widens a time cursor's window by the delay since the listing, during which more transactions may have begun.
    pub fn record_snapshot_start(&mut self) {
        if let Some(listed_at) = self.listed_at {
            self.lookback += Duration::from_secs(listed_at.elapsed().as_secs()).as_nanos() as i128;
        }
    }

    /// Takes account of a batch's highest value, and of the number of rows in the window so far.
    pub fn advance(&mut self, highest: Option<i128>, window_row_count: usize) {
        self.highest = self.highest.max(highest.map(|value| value.min(self.ceiling)));
        self.is_window_large |= window_row_count > LARGE_WINDOW_ROW_COUNT;
    }

    /// Returns the next run's floor. It never decreases, since the rows below an earlier floor are not remembered.
    pub fn compute_floor(&self) -> Option<i128> {
        let mut floor = self.compute_horizon();
        for transaction in &self.transactions {
            floor = floor.min(self.compute_transaction_floor(transaction));
        }
        floor.max(self.saved_floor)
    }

    /// Writes the highest value, the floor and what holds it back into `position`.
    pub fn save_to(&self, position: &mut Position) {
        let print = |value: Option<i128>| value.map(|value| self.scale.print(value));
        let floor = self.compute_floor();
        let horizon = self.compute_horizon();

        position.value = print(self.highest);
        position.floor = print(floor);
        position.horizon = print(horizon.filter(|_| horizon != floor));
        for transaction in &self.transactions {
            let transaction_floor = self.compute_transaction_floor(transaction);
            position.open_transactions.insert(transaction.id.clone(), print(transaction_floor));
        }
    }

    fn compute_horizon(&self) -> Option<i128> {
        let assigned = self.highest.min(self.assigned_limit);
        assigned.map(|value| value.saturating_sub(self.lookback)).max(self.saved_horizon)
    }

    /// Returns the lowest cursor value that `transaction` may yet commit.
    fn compute_transaction_floor(&self, transaction: &OpenTransaction) -> Option<i128> {
        let floor = self.saved_transaction_floors.get(&transaction.id).copied().unwrap_or(self.saved_horizon);

        // The program that wrote a row may have taken its time before the transaction began, so age is the weaker bound.
        let uses_age = self.scale.is_time && (!transaction.has_written || self.is_window_large);
        let Some(age) = transaction.age.filter(|_| uses_age) else { return floor };

        // Counting back from the highest value holds in any time zone of the server.
        let distance = age.as_nanos() as i128 + self.scale.resolution + self.lookback;
        floor.max(self.highest.map(|highest| highest - distance))
    }
}
