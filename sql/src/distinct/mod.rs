//! The different values of one batch's column, if they are few: for a dictionary, or for groups.

mod table;

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, StringViewArray, UInt32Array};
use arrow::compute::take;
use foldhash::fast::FixedState;

pub use self::table::{TILE, Table, Values};
use crate::cpu::widened;
use crate::text::{INLINE_BYTES, PaddedColumn, WINDOW};

/// Values that are looked at before giving up. Half as many will do if no two of them are equal.
const SAMPLE: usize = 512;
/// A dictionary pays if a row group of 100,000 rows has no more different values than about this.
const MOST_DISTINCT: usize = 20_000;

/// The first row of each different value, and each row's index among those.
pub type Distinct = (Vec<u32>, Vec<u32>);

pub fn of_numbers(numbers: &[i64]) -> Option<Distinct> {
    of_numbers_up_to(numbers, MOST_DISTINCT)
}

/// It gives up if there seem to be more than `most`.
pub fn of_numbers_up_to(numbers: &[i64], most: usize) -> Option<Distinct> {
    let key = |row: usize| [numbers[row].cast_unsigned()];
    constant(numbers).or_else(|| distinct(numbers.len(), most.min(MOST_DISTINCT), key, |_, _, _| true))
}

/// For places in a dictionary of `size` values. Those outside it, as a null may have, count as one.
pub fn of_codes(codes: &[u32], size: usize) -> Distinct {
    let (mut firsts, mut numbers) = (vec![0; codes.len().min(size + 2)], vec![u32::MAX; size + 1]);
    let (mut indices, all, mut count) = (Vec::with_capacity(codes.len()), &mut numbers[..=size], 0);
    for (start, tile) in (0..).step_by(TILE).zip(codes.chunks(TILE)) {
        indices.extend(tile.iter().map(|code| all[size.min(*code as usize)]));
        // Most tiles have nothing new. In the others, a branch on that would often be mispredicted.
        if indices[start..].contains(&u32::MAX) {
            for (row, (code, index)) in (start..).zip(tile.iter().zip(&mut indices[start..])) {
                let number = &mut all[size.min(*code as usize)];
                *number = count.min(*number);
                (*index, firsts[count as usize]) = (*number, row as u32);
                count += u32::from(*number == count);
            }
        }
    }
    firsts.truncate(count as usize);
    (firsts, indices)
}

/// The rows in the order of their `numbers`, which are under `size`, and where those of each number end. Equal ones keep their order.
pub fn gathered(numbers: &[u32], size: usize) -> (Vec<u32>, Vec<u32>) {
    let (mut rows, mut ends, mut start) = (vec![0; numbers.len()], vec![0u32; size], 0);
    numbers.iter().for_each(|number| ends[*number as usize] += 1);
    for end in &mut ends {
        (*end, start) = (start, start + *end);
    }
    for (row, number) in (0..).zip(numbers) {
        let end = &mut ends[*number as usize];
        rows[*end as usize] = row;
        *end += 1;
    }
    (rows, ends)
}

/// Where the rows of `number` are among the [`gathered`] ones.
#[inline]
pub fn places(ends: &[u32], number: u32) -> Range<u32> {
    number.checked_sub(1).map_or(0, |before| ends[before as usize])..ends[number as usize]
}

/// Constants and audit columns are common, and one comparison of the column with itself shows them.
fn constant<T: PartialEq>(values: &[T]) -> Option<Distinct> {
    (*values.get(1..)? == values[..values.len() - 1]).then(|| (vec![0], vec![0; values.len()]))
}

pub fn of_texts(texts: &StringViewArray) -> Option<Distinct> {
    constant(texts.views()).or_else(|| of_varied_texts(texts, MOST_DISTINCT))
}

/// A column whose rows share few texts, so that work on each text need be done only once.
pub struct Repeats {
    /// The different texts, and a null if the column has any.
    pub texts: StringViewArray,
    indices: UInt32Array,
}

impl Repeats {
    pub fn of(column: &StringViewArray) -> Option<Self> {
        let column = Some(column).filter(|column| column.len() > SAMPLE)?;
        let (firsts, mut indices) = of_varied_texts(column, MOST_DISTINCT.min(column.len() / 3))?;
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        nulls
            .iter()
            .for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| indices[row] = firsts.len() as u32));
        let texts = firsts.iter().map(|row| Some(column.value(*row as usize))).chain(nulls.map(|_| None)).collect();
        Some(Self { texts, indices: indices.into() })
    }

    /// Gives each row the one of `results` that is for its text.
    pub fn spread(&self, results: &dyn Array) -> crate::Result<ArrayRef> {
        Ok(take(results, &self.indices, None)?)
    }
}

fn of_varied_texts(texts: &StringViewArray, most: usize) -> Option<Distinct> {
    let (views, sample) = (&texts.views()[..], texts.slice(0, texts.len().min(SAMPLE)));
    let longest = sample.lengths().max().unwrap_or(0) as usize;
    let held: usize = texts.data_buffers().iter().map(|buffer| buffer.len()).sum();
    // Equal views are equal texts. So are most equal texts, if they are short or came from a dictionary.
    if longest <= INLINE_BYTES || held < sample.total_buffer_bytes_used() * (texts.len() / sample.len()) {
        let found = distinct(views.len(), most, |row| [views[row] as u64, (views[row] >> 64) as u64], |_, _, _| true);
        if found.is_some() || longest <= INLINE_BYTES {
            return found;
        }
    }
    let texts = PaddedColumn::new(texts);
    if longest <= WINDOW {
        by_text::<{ WINDOW / 8 + 1 }>(&texts, most)
    } else {
        by_text::<{ 2 * WINDOW / 8 + 1 }>(&texts, most)
    }
}

/// Its highest bit is set.
#[inline(never)]
pub fn key_of_long(text: &[u8]) -> u64 {
    FixedState::default().hash_one(text) | 1 << 63
}

/// The key of a text is its first windows and its length. A longer one has a hash in place of the length.
fn by_text<const WORDS: usize>(texts: &PaddedColumn, most: usize) -> Option<Distinct> {
    let held = 8 * (WORDS - 1);
    distinct::<WORDS>(
        texts.len(),
        most,
        #[inline(always)]
        |row| {
            let text = texts.get(row);
            let length = text.bytes().len();
            let mut key = [if length > held { key_of_long(text.bytes()) } else { length as u64 }; WORDS];
            for (index, words) in key.as_chunks_mut::<{ WINDOW / 8 }>().0.iter_mut().enumerate() {
                let bytes = text.window(index * WINDOW).covered(length.saturating_sub(index * WINDOW)..WINDOW, 0);
                *words = wide::bytemuck::cast(bytes);
            }
            key
        },
        #[inline(always)]
        |key, first, row| {
            key[WORDS - 1] <= held as u64
                || first.is_some_and(|first| texts.get(*first as usize).bytes() == texts.get(row).bytes())
        },
    )
}

/// The first row of each value so far.
struct Firsts<Same> {
    rows: Vec<u32>,
    same: Same,
}

impl<const WORDS: usize, Same: Fn(&[u64; WORDS], Option<&u32>, usize) -> bool> Values<WORDS> for Firsts<Same> {
    #[inline(always)]
    fn is(&self, row: usize, key: &[u64; WORDS], number: usize) -> bool {
        (self.same)(key, self.rows.get(number), row)
    }

    #[inline(always)]
    fn add(&mut self, row: usize) {
        self.rows.push(row as u32);
    }
}

/// It gives up at about `most` values, which is no more than [`MOST_DISTINCT`]. `same` has the last word on two rows with equal keys.
#[inline(always)]
fn distinct<const WORDS: usize>(
    rows: usize,
    most: usize,
    key: impl Fn(usize) -> [u64; WORDS],
    same: impl Fn(&[u64; WORDS], Option<&u32>, usize) -> bool,
) -> Option<Distinct> {
    widened(
        #[inline(always)]
        move || {
            let (mut table, mut indices, mut keys) = (Table::default(), Vec::with_capacity(rows), [[0; WORDS]; TILE]);
            let mut firsts = Firsts { rows: Vec::with_capacity(SAMPLE), same };
            for start in (0..rows).step_by(TILE) {
                let seem_many = start == SAMPLE / 2 && table.count() == start
                    || start == SAMPLE && estimate(&indices, table.count()) > most;
                if seem_many || table.count() > most {
                    return None;
                }
                let keys = &mut keys[..TILE.min(rows - start)];
                for (row, slot) in (start..).zip(&mut *keys) {
                    *slot = key(row);
                }
                table.number(start, keys, &mut firsts, &mut indices);
            }
            (rows > SAMPLE || estimate(&indices, table.count()) <= most.min(rows * 4)).then_some((firsts.rows, indices))
        },
    )
}

/// Chao's estimate of how many values there are: those seen once, against those seen twice, tell how many were not seen at all.
/// A run counts once, since sorted values would otherwise seem to be few.
fn estimate(sample: &[u32], seen: usize) -> usize {
    let mut counts = vec![0usize; seen];
    sample.chunk_by(u32::eq).for_each(|run| counts[run[0] as usize] += 1);
    let [once, twice] = [1, 2].map(|times| counts.iter().filter(|count| **count == times).count());
    seen + once * once.saturating_sub(1) / (2 * (twice + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn numbers_are_indexed_as_they_first_come(few in 1i64..50, later in 1i64..6000, step: i64) {
            let numbers: Vec<i64> = (0..9000).map(|row| (row % if row < 600 { few } else { later }).wrapping_mul(step)).collect();
            let (firsts, indices) = of_numbers(&numbers).unwrap();
            let mut seen = std::collections::HashMap::new();
            for (row, number) in (0..).zip(&numbers) {
                let next = seen.len() as u32;
                let (index, first) = *seen.entry(number).or_insert((next, row));
                prop_assert_eq!((indices[row as usize], firsts[index as usize]), (index, first));
            }
            prop_assert_eq!(firsts.len(), seen.len());
        }

        #[test]
        fn codes_are_indexed_as_numbers_are(codes in prop::collection::vec(0u32..9, 1..400)) {
            let numbers: Vec<i64> = codes.iter().map(|code| i64::from(*code).min(7)).collect();
            prop_assert_eq!(Some(of_codes(&codes, 7)), of_numbers(&numbers));
        }

        #[test]
        fn repeats_spread_back_into_the_column(
            texts in prop::collection::vec(prop::option::of("a{0,70}[bあ]?"), 1..9),
            picks in prop::collection::vec(any::<prop::sample::Index>(), SAMPLE + 1..SAMPLE + 99),
        ) {
            let column: StringViewArray = picks.iter().map(|pick| pick.get(&texts).as_deref()).collect();
            let repeats = Repeats::of(&column).unwrap();
            prop_assert_eq!(repeats.spread(&repeats.texts).unwrap().to_data(), column.to_data());
        }
    }
}
