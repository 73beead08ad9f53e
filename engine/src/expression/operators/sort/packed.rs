//! Keys that are whole numbers or texts of up to eight bytes, each cut down to the bits in which its values differ.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use hakobu_sql::cpu::widened;

use super::order::POSITION_BITS;
use crate::expression::operators::whole_numbers;

pub struct Packing(Vec<Spread>);

/// What the values of one key have been so far.
struct Spread {
    options: SortOptions,
    least: i64,
    most: i64,
    /// The bits that any has set. Texts and round numbers leave the lowest unused.
    used: i64,
    has_nulls: bool,
}

/// Numbers that order as the values do.
fn numbers(key: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    let Some(texts) = key.as_string_view_opt() else { return whole_numbers(key) };
    let (mut numbers, mut fits) = (vec![0; texts.len()], true);
    widened(
        #[inline(always)]
        || {
            for (number, view) in numbers.iter_mut().zip(texts.views()) {
                let (length, bytes) = (*view as u32, ((view >> 32) as u64).swap_bytes());
                // Its last byte must be no zero, or a shorter text would have the same number.
                fits &= length == 8 - bytes.trailing_zeros() / 8;
                *number = bytes.cast_signed() ^ i64::MIN;
            }
        },
    );
    fits.then(|| numbers.into())
}

impl Spread {
    fn unused_bits(&self) -> u32 {
        self.used.trailing_zeros() % i64::BITS
    }

    fn value_bits(&self) -> u32 {
        (self.most.abs_diff(self.least) >> self.unused_bits()).bit_width()
    }

    fn bits(&self) -> u32 {
        self.value_bits() + u32::from(self.has_nulls)
    }
}

impl Packing {
    pub fn new(options: impl Iterator<Item = SortOptions>) -> Self {
        Self(
            options
                .map(|options| Spread { options, least: i64::MAX, most: i64::MIN, used: 0, has_nulls: false })
                .collect(),
        )
    }

    /// Whether these keys, and all before them, fit in an entry.
    pub fn add(&mut self, keys: &[ArrayRef]) -> bool {
        for (spread, key) in self.0.iter_mut().zip(keys) {
            let Some(numbers) = numbers(key) else { return false };
            let so_far = (spread.least, spread.most, spread.used);
            (spread.least, spread.most, spread.used) = widened(
                #[inline(always)]
                || {
                    numbers
                        .iter()
                        .fold(so_far, |(least, most, used), one| (least.min(*one), most.max(*one), used | one))
                },
            );
            spread.has_nulls |= key.null_count() > 0;
        }
        self.0.iter().map(Spread::bits).sum::<u32>() <= u128::BITS - POSITION_BITS
    }

    /// Puts keys that were added above the positions in their entries.
    pub fn put(&self, keys: &[ArrayRef], entries: &mut [u128]) {
        let mut place = POSITION_BITS;
        for (spread, key) in self.0.iter().zip(keys).rev().filter(|(spread, _)| spread.bits() > 0) {
            let (numbers, unused) = (numbers(key).unwrap_or_default(), spread.unused_bits());
            let first = if spread.options.descending { spread.most } else { spread.least };
            let later = u128::from(spread.has_nulls) << (spread.bits() - 1) << place;
            let (of_null, of_value) = if spread.options.nulls_first { (0, later) } else { (later, 0) };
            widened(
                #[inline(always)]
                || {
                    for (entry, number) in entries.iter_mut().zip(&numbers) {
                        *entry |= u128::from(number.abs_diff(first) >> unused) << place | of_value;
                    }
                },
            );
            for row in key.nulls().iter().flat_map(|nulls| (!nulls.inner()).set_indices().collect::<Vec<_>>()) {
                entries[row] = entries[row] & ((1 << place) - 1) | of_null;
            }
            place += spread.bits();
        }
    }
}
