//! Which rows of one batch belong together.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::hint::{cold_path, select_unpredictable};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Int32Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use hakobu_sql::distinct::{self, Distinct};

use crate::expression::operators::whole_numbers;

/// So many pairs of keys can each have a place in a list.
const MOST_LISTED: usize = 1 << 16;
/// With fewer, finding each code's first row takes as long as numbering all rows anew.
const ROWS_A_CODE: usize = 16;
/// With so many rows in a group, few of them set a new extreme.
const LARGE_GROUP: usize = 128;

pub struct Groups {
    /// The first row of each.
    pub firsts: Vec<u32>,
    /// Each row's slot, which all of its group share.
    pub slots: ScalarBuffer<u32>,
    /// Some may have no rows.
    pub slot_count: usize,
    /// The rows slot by slot, and where each slot's end.
    gathered: OnceCell<(Vec<u32>, Vec<u32>)>,
}

impl Groups {
    /// Rows with equal keys may still be in different groups. If those are many, or cannot be told quickly, each row is alone.
    pub fn of(keys: &[ArrayRef], rows: usize) -> Self {
        if let [key] = keys
            && let Some(groups) = Self::of_codes(key)
        {
            return groups;
        }
        let found = match keys {
            [] => Some((vec![0], vec![0; rows])),
            [first, others @ ..] => by_key(first)
                .and_then(|first| others.iter().try_fold(first, |before, key| by_both(&before, &by_key(key)?))),
        };
        found.map_or_else(|| Self::alone(rows), Self::numbered)
    }

    fn numbered((firsts, numbers): Distinct) -> Self {
        Self { slot_count: firsts.len(), firsts, slots: numbers.into(), gathered: OnceCell::new() }
    }

    fn alone(rows: usize) -> Self {
        Self::numbered(((0..rows as u32).collect(), (0..rows as u32).collect()))
    }

    pub fn has_each_row_alone(&self) -> bool {
        self.firsts.len() == self.slots.len()
    }

    /// Leaves each row alone if two groups have equal keys, which would take that key's rows out of their order.
    pub fn in_order(self, keys: &[ArrayRef]) -> Result<Self> {
        if self.has_each_row_alone() {
            return Ok(self);
        }
        let firsts = take_arrays(keys, &UInt32Array::from(self.firsts.clone()), None)?;
        let kinds = firsts.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        let firsts = RowConverter::new(kinds)?.convert_columns(&firsts)?;
        let different = HashSet::<_, foldhash::fast::RandomState>::from_iter(&firsts).len();
        Ok(if different == self.firsts.len() { self } else { Self::alone(self.slots.len()) })
    }

    /// The codes of a small dictionary serve as slots.
    fn of_codes(key: &ArrayRef) -> Option<Self> {
        let coded = key.as_dictionary_opt::<Int32Type>().filter(|coded| coded.null_count() == 0)?;
        let slot_count = Some(coded.values().len()).filter(|count| *count <= coded.len() / ROWS_A_CODE)?;
        let slots = ScalarBuffer::<u32>::from(coded.keys().values().inner().clone());
        let mut is_new = vec![true; slot_count];
        let firsts = (0..).zip(&slots).filter(|(_, slot)| std::mem::take(&mut is_new[**slot as usize]));
        let firsts = firsts.map(|(row, _)| row).take(slot_count).collect();
        Some(Self { firsts, slots, slot_count, gathered: OnceCell::new() })
    }

    /// Each group's slot.
    pub fn order(&self) -> impl Iterator<Item = u32> {
        self.firsts.iter().map(|row| self.slots[*row as usize])
    }

    /// Each group's rows, in their order.
    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        let (rows, ends) = self.gathered.get_or_init(|| distinct::gathered(&self.slots, self.slot_count));
        self.order().map(|slot| distinct::places(ends, slot)).map(|own| &rows[own.start as usize..own.end as usize])
    }

    /// What `step` makes of each group's values, from `start`.
    pub fn fold<V: Copy, S: Copy>(&self, values: &[V], start: S, step: impl Fn(&mut S, V)) -> Vec<S> {
        if self.slot_count == 1 {
            let mut state = start;
            values.iter().for_each(|value| step(&mut state, *value));
            return vec![state];
        }
        let mut states = vec![start; self.slot_count];
        self.slots.iter().zip(values).for_each(|(slot, value)| step(&mut states[*slot as usize], *value));
        self.order().map(|slot| states[slot as usize]).collect()
    }

    /// Each group's value that `beats` its others. `start` beats none.
    pub fn best<V: Copy>(&self, values: &[V], start: V, beats: impl Fn(&V, &V) -> bool) -> Vec<V> {
        if self.firsts.len() * LARGE_GROUP > values.len() {
            return self
                .fold(values, start, |best, value| *best = select_unpredictable(beats(&value, best), value, *best));
        }
        // Rows that store nothing do not wait for each other.
        self.fold(values, start, |best, value| {
            if beats(&value, best) {
                cold_path();
                *best = value;
            }
        })
    }
}

fn by_key(key: &ArrayRef) -> Option<Distinct> {
    let by_value = match key.data_type() {
        DataType::Utf8View => distinct::of_texts(key.as_string_view())?,
        DataType::Dictionary(..) => {
            let coded = key.as_dictionary_opt::<Int32Type>()?;
            distinct::of_codes(coded.keys().values().inner().typed_data(), coded.values().len())
        }
        _ => distinct::of_numbers(&whole_numbers(key)?)?,
    };
    let Some(nulls) = key.nulls().filter(|nulls| nulls.null_count() > 0) else { return Some(by_value) };
    // Any value may lie under a null.
    let (firsts, mut numbers) = by_value;
    (!nulls.inner()).set_indices().for_each(|row| numbers[row] = firsts.len() as u32);
    Some(distinct::of_codes(&numbers, firsts.len()))
}

fn by_both((firsts, one): &Distinct, (others, other): &Distinct) -> Option<Distinct> {
    let (pairs, size) = (one.iter().zip(other), firsts.len() * others.len());
    if size <= MOST_LISTED {
        let width = others.len() as u32;
        return Some(distinct::of_codes(&pairs.map(|(one, other)| one * width + other).collect::<Vec<_>>(), size));
    }
    distinct::of_numbers(&pairs.map(|(one, other)| i64::from(*one) << 32 | i64::from(*other)).collect::<Vec<_>>())
}
