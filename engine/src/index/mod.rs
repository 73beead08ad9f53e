//! Finding the rows of a table that have a key, for `lookup` and for joins.

mod buckets;
mod dense;
mod hashed;
mod repeated;

use arrow::array::{Array, Int64Array, StringViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use self::dense::Dense;
use self::hashed::Hashed;
pub use self::repeated::Repeated;

/// One column of a key.
#[derive(Clone, Debug)]
pub enum Key {
    Texts(StringViewArray),
    Numbers(Int64Array),
}

impl Key {
    fn values(&self) -> &dyn Array {
        match self {
            Self::Texts(texts) => texts,
            Self::Numbers(numbers) => numbers,
        }
    }
}

fn nulls(keys: &[Key]) -> Option<NullBuffer> {
    keys.iter().fold(None, |nulls, part| NullBuffer::union(nulls.as_ref(), part.values().nulls()))
}

/// For each row, that of the table, and whether there is one. A row with a null may have any answer.
type Found = (Vec<u32>, BooleanBuffer);

#[derive(Debug)]
pub enum Index {
    Dense(Dense),
    Hashed(Hashed),
}

impl Index {
    /// There must be under 2^32 rows. Also gives the first whose key an earlier one has.
    pub fn new(keys: Vec<Key>) -> (Self, Option<usize>) {
        if let [Key::Numbers(numbers)] = &keys[..]
            && let Some((dense, repeat)) = Dense::new(numbers)
        {
            return (Self::Dense(dense), repeat);
        }
        let (hashed, repeat) = Hashed::new(keys);
        (Self::Hashed(hashed), repeat)
    }

    /// For each row, whether its key has no null in it, and the first row that has that key.
    pub fn find(&self, keys: &[Key]) -> (Option<NullBuffer>, UInt32Array) {
        let (found, is_found) = match (self, keys) {
            (Self::Dense(dense), [Key::Numbers(numbers)]) => dense.find(numbers.values()),
            (Self::Hashed(hashed), _) => hashed.find(keys),
            (Self::Dense(_), _) => {
                let rows = keys.first().map_or(0, |part| part.values().len());
                (vec![0; rows], BooleanBuffer::new_unset(rows))
            }
        };
        let nulls = nulls(keys);
        let is_found = NullBuffer::union(nulls.as_ref(), Some(&is_found.into()));
        (nulls, UInt32Array::new(found.into(), is_found))
    }
}
