//! Finds columns in which different texts are the same number, such as the section numbers `1.1` and `1.10`.

use std::collections::HashMap;

use arrow::array::AsArray;
use hakobu_connectors::{Context, Source, Wanted, parallel};
use hakobu_sql::Result;

/// The number of distinct values that are remembered for one column. Later values are still compared with those.
const MAX_REMEMBERED_VALUES: usize = 1 << 18;

/// The numbers of decimals that the values of a column are written with.
#[derive(Clone, Copy, Debug, Default)]
pub struct DecimalCounts {
    min: Option<usize>,
    /// Among the values that end in a zero.
    max_zero_terminated: usize,
}

impl DecimalCounts {
    pub fn add(&mut self, number: &str) {
        let count = count_decimals(number);
        self.merge(Self { min: Some(count), max_zero_terminated: if number.ends_with('0') { count } else { 0 } });
    }

    pub fn merge(&mut self, other: Self) {
        self.min = self.min.into_iter().chain(other.min).min();
        self.max_zero_terminated = self.max_zero_terminated.max(other.max_zero_terminated);
    }

    /// Returns whether a value could be a shorter value with zeros appended.
    pub fn allows_equal_numbers(self) -> bool {
        self.min.is_some_and(|min| min < self.max_zero_terminated)
    }
}

fn count_decimals(number: &str) -> usize {
    number.bytes().rev().position(|byte| byte == b'.').unwrap_or(0)
}

/// The length of the first text that was seen for each number, by that number's text without trailing zeros.
#[derive(Clone, Default)]
struct SeenNumbers(HashMap<Box<str>, usize>);

impl SeenNumbers {
    /// Records `number`, and returns whether an equal number was written differently.
    fn insert(&mut self, number: &str) -> bool {
        let shortest = if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
        if let Some(length) = self.0.get(shortest) {
            return *length != number.len();
        }

        if self.0.len() < MAX_REMEMBERED_VALUES {
            self.0.insert(shortest.into(), number.len());
        }
        false
    }
}

/// Reads the columns of numeric text that are flagged in `candidates`, and flags those that write a number in two ways.
pub fn find_ambiguous_columns(source: Box<dyn Source>, candidates: Vec<bool>, context: &Context) -> Result<Vec<bool>> {
    let mut seen = vec![SeenNumbers::default(); candidates.len()];
    let mut is_ambiguous = vec![false; candidates.len()];

    let chunks = source.read(Wanted { needed: candidates.clone(), ..Wanted::all(0) })?;
    for batch in parallel::batches_in_order(context, context.threads, chunks, Ok)? {
        for (index, column) in batch?.rows.columns.iter().enumerate() {
            if candidates[index]
                && !is_ambiguous[index]
                && let Some(numbers) = column.as_string_view_opt()
            {
                is_ambiguous[index] = numbers.iter().flatten().any(|number| seen[index].insert(number));
            }
        }
        if is_ambiguous == candidates {
            break;
        }
    }
    Ok(is_ambiguous)
}
