//! An index of whole numbers that lie close together, as ids and dates do. Each is its own place in a list.

use arrow::array::{Array, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{max, min};

use super::Found;

/// With more, it would be larger than a hash table.
const MOST_PLACES_A_ROW: u64 = 4;

#[derive(Debug)]
pub struct Dense {
    least: i64,
    /// One more than the row, or zero. The last is zero, and stands for all numbers outside.
    places: Vec<u32>,
}

impl Dense {
    /// `None` if they are too far apart. Also gives the first row whose number an earlier one has.
    pub fn new(numbers: &Int64Array) -> Option<(Self, Option<usize>)> {
        let is_close = |(least, most): &(i64, i64)| most.abs_diff(*least) < MOST_PLACES_A_ROW * numbers.len() as u64;
        let (least, most) = min(numbers).zip(max(numbers)).filter(is_close)?;
        let (mut places, mut repeat) = (vec![0; most.abs_diff(least) as usize + 2], None);
        for (row, number) in numbers.values().iter().enumerate().filter(|(row, _)| numbers.is_valid(*row)) {
            match &mut places[number.abs_diff(least) as usize] {
                place @ 0 => *place = row as u32 + 1,
                _ => repeat = repeat.or(Some(row)),
            }
        }
        Some((Self { least, places }, repeat))
    }

    pub fn find(&self, numbers: &[i64]) -> Found {
        let outside = self.places.len() as u64 - 1;
        let place = |number: &i64| self.places[number.wrapping_sub(self.least).cast_unsigned().min(outside) as usize];
        let mut found: Vec<u32> = numbers.iter().map(place).collect();
        let is_found = BooleanBuffer::collect_bool(found.len(), |row| found[row] != 0);
        found.iter_mut().for_each(|row| *row = row.saturating_sub(1));
        (found, is_found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use crate::index::{Hashed, Index, Key};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_finds_what_hashes_find(
            around in prop::sample::select(vec![0, 1000, i64::MAX, i64::MIN]),
            table in prop::collection::vec(prop::option::of(-9i64..9), 0..7),
            wanted in prop::collection::vec(prop::option::of(-12i64..12), 0..30),
        ) {
            let key = |steps: &[Option<i64>]| {
                vec![Key::Numbers(steps.iter().map(|step| step.map(|step| around.wrapping_add(step))).collect())]
            };
            let ((index, repeat), (hashed, hashed_repeat)) = (Index::new(key(&table)), Hashed::new(key(&table)));
            prop_assert_eq!(repeat, hashed_repeat);
            prop_assert_eq!(index.find(&key(&wanted)), Index::Hashed(hashed).find(&key(&wanted)));
        }
    }
}
