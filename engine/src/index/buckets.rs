//! A hash table of row numbers in which most searches read one line of memory and take no branch,
//! so that the processor can wait for many at once.

use std::hint::select_unpredictable;

use arrow::buffer::BooleanBuffer;
use hakobu_sql::cpu::prefetch;
use hakobu_sql::text::set_bits;
use wide::u32x8;

use super::Found;

const SLOTS: usize = 8;

/// It fills from the front. Once it is full, its rows go to the next.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Bucket {
    /// Some bits of each row's hash, which rule out other keys without a look at their values. Zero in a free slot.
    marks: [u32; SLOTS],
    rows: [u32; SLOTS],
}

impl Bucket {
    #[inline]
    fn slots_with(&self, mark: u32) -> u32 {
        u32x8::from_array(self.marks).simd_eq(u32x8::splat(mark)).to_bitmask()
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.marks[SLOTS - 1] != 0
    }
}

#[derive(Debug)]
pub struct Buckets(Vec<Bucket>);

fn mark(hash: u64) -> u32 {
    hash as u32 | 1
}

impl Buckets {
    /// It must not be given more than so many `rows`, which leave it half empty.
    pub fn new(rows: usize) -> Self {
        Self(vec![Bucket::default(); 2 * rows / SLOTS + 1])
    }

    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.0.len() as u128) >> u64::BITS) as usize
    }

    /// The row with this hash that `is_own`, or else the bucket where it would go.
    fn search(&self, hash: u64, is_own: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            let bucket = &self.0[at];
            match set_bits(bucket.slots_with(mark(hash)).into()).map(|slot| bucket.rows[slot]).find(|row| is_own(*row))
            {
                Some(row) => return Ok(row),
                None if bucket.is_full() => at = (at + 1) % self.0.len(),
                None => return Err(at),
            }
        }
    }

    /// False, with nothing added, if an earlier row `is_own`.
    pub fn add(&mut self, hash: u64, row: u32, is_own: impl Fn(u32) -> bool) -> bool {
        let Err(at) = self.search(hash, is_own) else { return false };
        let bucket = &mut self.0[at];
        let slot = bucket.slots_with(0).trailing_zeros() as usize;
        (bucket.marks[slot], bucket.rows[slot]) = (mark(hash), row);
        true
    }

    /// For each hash, the row that `is_own`, which is also given the hash's place.
    pub fn find(&self, hashes: &[u64], is_own: impl Fn(usize, u32) -> bool) -> Found {
        let rows: Vec<_> = (0..).zip(hashes).map(|(at, hash)| self.search(*hash, |row| is_own(at, row)).ok()).collect();
        (rows.iter().map(|row| row.unwrap_or(0)).collect(), rows.iter().map(Option::is_some).collect())
    }

    /// For each hash, the first row that may have it.
    pub fn guess(&self, hashes: &[u64]) -> Found {
        let mut found = vec![0; hashes.len()];
        let tile = |(hashes, found): (&[u64], &mut [u32])| {
            let (mut is_found, mut is_further) = (0, 0);
            hashes.iter().for_each(|hash| prefetch(&self.0[self.home(*hash)]));
            for (at, (hash, found)) in hashes.iter().zip(&mut *found).enumerate() {
                let bucket = &self.0[self.home(*hash)];
                let slots = bucket.slots_with(mark(*hash));
                *found = select_unpredictable(slots != 0, bucket.rows[slots.trailing_zeros() as usize % SLOTS], 0);
                is_found |= u64::from(slots != 0) << at;
                is_further |= u64::from(bucket.is_full()) << at;
            }
            for at in set_bits(is_further & !is_found) {
                if let Ok(row) = self.search(hashes[at], |_| true) {
                    (found[at], is_found) = (row, is_found | 1 << at);
                }
            }
            is_found
        };
        let is_found = hashes.chunks(64).zip(found.chunks_mut(64)).map(tile).collect();
        (found, BooleanBuffer::new(is_found, 0, hashes.len()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_key_finds_its_first_row_however_crowded_its_bucket_is(
            keys in prop::collection::vec(0u64..150, 0..120),
            homes in prop::collection::vec(prop_oneof![any::<u32>(), Just(u32::MAX)], 1..20),
        ) {
            let hash = |key: u64| u64::from(homes[key as usize % homes.len()]) << 32 | key << 1;
            let first = |key: u64| keys.iter().position(|own| *own == key).map(|row| row as u32);
            let mut buckets = Buckets::new(keys.len());
            for (row, key) in (0..).zip(&keys) {
                prop_assert_eq!(buckets.add(hash(*key), row, |_| true), first(*key) == Some(row));
            }
            let hashes: Vec<u64> = (0..150).map(hash).collect();
            for (rows, is_found) in [buckets.guess(&hashes), buckets.find(&hashes, |_, _| true)] {
                let found = rows.into_iter().zip(&is_found).map(|(row, is_found)| is_found.then_some(row));
                prop_assert!(found.eq((0..150).map(first)));
            }
        }
    }
}
