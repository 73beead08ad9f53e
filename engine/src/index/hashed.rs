//! An index by hashes, for any keys.

use std::hash::{BuildHasher, Hasher};

use arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use hakobu_sql::cpu::fetched;
use hakobu_sql::text::{INLINE_BYTES, PaddedColumn};

use super::buckets::Buckets;
use super::{Found, Key, nulls};

impl Key {
    fn add_to(&self, hashes: &mut [u64], hashing: &RandomState) {
        let add = |hash: &mut u64, own: u64| *hash = hash.rotate_left(21).wrapping_mul(3) ^ own;
        match self {
            Self::Numbers(numbers) => {
                hashes.iter_mut().zip(numbers.values()).for_each(|(hash, number)| add(hash, hashing.hash_one(number)));
            }
            Self::Texts(texts) => {
                let padded = PaddedColumn::new(texts);
                for (row, (hash, view)) in hashes.iter_mut().zip(texts.views()).enumerate() {
                    let mut hasher = hashing.build_hasher();
                    if is_inline(*view) {
                        hasher.write_u128(*view)
                    } else {
                        hasher.write(padded.get(row).bytes())
                    }
                    add(hash, hasher.finish());
                }
            }
        }
    }

    fn is_same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        match (self, other) {
            (Self::Texts(one), Self::Texts(other)) => one.value(row) == other.value(other_row),
            (Self::Numbers(one), Self::Numbers(other)) => one.value(row) == other.value(other_row),
            _ => false,
        }
    }

    /// Whether each of `rows` has the value of the row of `table` that was `found` for it.
    fn confirm(&self, rows: &BooleanBuffer, table: &Self, found: &[u32]) -> bool {
        let rows: Vec<u32> = rows.set_indices_u32().collect();
        let own = |row: &u32| found[*row as usize] as usize;
        match (self, table) {
            (Self::Texts(one), Self::Texts(other)) => {
                let (views, texts) = ([one, other].map(|texts| texts.views()), [one, other].map(PaddedColumn::new));
                rows.iter().zip(fetched(&rows, |row| &views[1][own(row)])).fold(true, |all, (row, other)| {
                    let view = views[0][*row as usize];
                    all & if is_inline(view) {
                        view == other
                    } else {
                        texts[0].get(*row as usize) == texts[1].get(own(row))
                    }
                })
            }
            (Self::Numbers(one), Self::Numbers(other)) => {
                rows.iter().map(|row| one.value(*row as usize)).eq(fetched(&rows, |row| &other.values()[own(row)]))
            }
            _ => rows.is_empty(),
        }
    }
}

fn is_inline(view: u128) -> bool {
    view as u32 as usize <= INLINE_BYTES
}

#[derive(Debug)]
pub struct Hashed {
    keys: Vec<Key>,
    rows: Buckets,
    hashing: RandomState,
}

/// In a loop of their own, so that the searches after it can wait for memory together.
fn hashes(keys: &[Key], hashing: &RandomState) -> Vec<u64> {
    let mut hashes = vec![0; keys.first().map_or(0, |part| part.values().len())];
    keys.iter().for_each(|part| part.add_to(&mut hashes, hashing));
    hashes
}

fn is_same(keys: &[Key], row: usize, table: &[Key], own: u32) -> bool {
    keys.iter().zip(table).all(|(part, other)| part.is_same(row, other, own as usize))
}

impl Hashed {
    /// Also gives the first row whose key an earlier one has.
    pub fn new(keys: Vec<Key>) -> (Self, Option<usize>) {
        let hashing = RandomState::default();
        let (hashes, nulls) = (hashes(&keys, &hashing), nulls(&keys));
        let (mut rows, mut repeat) = (Buckets::new(hashes.len()), None);
        for (row, &hash) in
            hashes.iter().enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            if !rows.add(hash, row as u32, |other| is_same(&keys, row, &keys, other)) {
                repeat = repeat.or(Some(row));
            }
        }
        (Self { keys, rows, hashing }, repeat)
    }

    pub fn find(&self, keys: &[Key]) -> Found {
        self.find_by(keys, &hashes(keys, &self.hashing))
    }

    fn find_by(&self, keys: &[Key], hashes: &[u64]) -> Found {
        let (found, is_found) = self.rows.guess(hashes);
        // The values are compared in loops of their own too. Two keys seldom share so much of a hash.
        if keys.iter().zip(&self.keys).all(|(part, own)| part.confirm(&is_found, own, &found)) {
            return (found, is_found);
        }
        self.rows.find(hashes, |row, own| is_same(keys, row, &self.keys, own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_the_hash_of_another_is_not_taken_for_it() {
        let texts = |texts: [&str; 2]| vec![Key::Texts(texts.to_vec().into())];
        let numbers = |numbers: [i64; 2]| vec![Key::Numbers(numbers.to_vec().into())];
        for (table, wanted) in [
            (texts(["a", "b"]), texts(["c", "b"])),
            (texts(["a text that is long", "b"]), texts(["a text that is lone", "b"])),
            (numbers([1, 2]), numbers([3, 2])),
        ] {
            let index = Hashed::new(table).0;
            let (found, is_found) = index.find_by(&wanted, &hashes(&index.keys, &index.hashing));
            assert_eq!((is_found, found[1]), (vec![false, true].into(), 1));
        }
    }
}
