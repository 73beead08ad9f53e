//! A hash table for some thousands of short keys, which are looked up many at a time.

use crate::cpu::prefetch;
use crate::text::set_bits;

/// Keys that are looked up at once.
pub const TILE: usize = 64;
const SLOTS_A_KEY: usize = 8;
/// More slots are worth laying out after one detour for so many of them.
const SLOTS_A_DETOUR: usize = 16;
const FIRST_SLOTS: usize = 1024;
const MOST_SLOTS: usize = 1 << 16;

/// It numbers the keys as they first come.
pub struct Table<const WORDS: usize> {
    /// A place in `keys`, or zero if free. Few are taken, so that most keys are in the first slot that is tried.
    slots: Vec<u16>,
    /// The first stands for no key.
    keys: Vec<[u64; WORDS]>,
    /// How often a key was not in the first slot that was tried, since the slots were laid out.
    detours: usize,
    /// Whether all keys of the last tile were.
    was_direct: bool,
}

/// What a key stands for, where it does not say all.
pub trait Values<const WORDS: usize> {
    /// Whether it is the value with this number, which has the same `key`.
    fn is(&self, row: usize, key: &[u64; WORDS], number: usize) -> bool;

    /// It gets the next number.
    fn add(&mut self, row: usize);
}

impl<const WORDS: usize> Default for Table<WORDS> {
    fn default() -> Self {
        Self { slots: vec![0; FIRST_SLOTS], keys: vec![[0; WORDS]], detours: 0, was_direct: false }
    }
}

impl<const WORDS: usize> Table<WORDS> {
    /// It must not be given more keys.
    pub const MOST_KEYS: usize = MOST_SLOTS - 1 - TILE;

    pub fn count(&self) -> usize {
        self.keys.len() - 1
    }

    /// Appends the number of each of up to [`TILE`] keys, which are those of the rows from `start` on.
    #[inline(always)]
    pub fn number(
        &mut self,
        start: usize,
        keys: &[[u64; WORDS]],
        values: &mut impl Values<WORDS>,
        numbers: &mut Vec<u32>,
    ) {
        assert!(self.count() <= Self::MOST_KEYS);
        if (SLOTS_A_KEY * self.count()).max(SLOTS_A_DETOUR * self.detours) > self.slots.len()
            && self.slots.len() < MOST_SLOTS
        {
            self.grow();
        }
        // In short loops with no branch on what is found, the processor can work on several keys at once.
        let places = &mut [0; TILE][..keys.len()];
        for (key, place) in keys.iter().zip(&mut *places) {
            *place = u32::from(self.slots[self.first_slot(key)]);
        }
        if !(self.was_direct && self.has_all(start, keys, places, values)) {
            self.settle(start, keys, places, values);
        }
        numbers.extend(places.iter().map(|place| place - 1));
    }

    /// Starts to fetch what [`Table::number`] will read for these keys, for a table that has left the cache.
    #[inline(always)]
    pub fn fetch(&self, keys: &[[u64; WORDS]]) {
        let slots = keys.iter().map(|key| &self.slots[self.first_slot(key)]);
        slots.clone().for_each(prefetch);
        slots.for_each(|place| prefetch(&self.keys[usize::from(*place)]));
    }

    #[inline(always)]
    fn has_all(&self, start: usize, keys: &[[u64; WORDS]], places: &[u32], values: &impl Values<WORDS>) -> bool {
        let (mut differences, mut are_same) = ([0; WORDS], places.iter().fold(true, |all, place| all & (*place != 0)));
        for (row, (key, &place)) in (start..).zip(keys.iter().zip(places)) {
            let own = &self.keys[place as usize];
            differences = std::array::from_fn(|word| differences[word] | key[word] ^ own[word]);
            are_same &= values.is(row, key, (place as usize).wrapping_sub(1));
        }
        are_same && differences == [0; WORDS]
    }

    /// Looks further for the keys that are not in their `places`, and adds those that are new.
    #[inline(always)]
    fn settle(&mut self, start: usize, keys: &[[u64; WORDS]], places: &mut [u32], values: &mut impl Values<WORDS>) {
        let mut missed = 0;
        for (at, (key, place)) in keys.iter().zip(places.iter().map(|place| *place as usize)).enumerate().rev() {
            let is_found = (place != 0) & self.has(place, key) & values.is(start + at, key, place.wrapping_sub(1));
            missed = 2 * missed + u64::from(!is_found);
        }
        self.was_direct = missed == 0;
        for at in set_bits(missed) {
            let key = &keys[at];
            let slot = self.slot(key, |place| self.has(place, key) && values.is(start + at, key, place - 1));
            self.detours += usize::from(places[at] != 0);
            if self.slots[slot] == 0 {
                self.slots[slot] = self.keys.len() as u16;
                self.keys.push(*key);
                values.add(start + at);
            }
            places[at] = self.slots[slot].into();
        }
    }

    #[inline(always)]
    fn has(&self, place: usize, key: &[u64; WORDS]) -> bool {
        key.iter().zip(&self.keys[place]).fold(0, |all, (one, other)| all | one ^ other) == 0
    }

    /// One product alone would crowd numbers that rise by certain steps.
    #[inline(always)]
    fn first_slot(&self, key: &[u64; WORDS]) -> usize {
        const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
        let mix = |sum: u64, word: &u64| (sum.rotate_left(29) ^ word).wrapping_mul(SPREAD);
        let sum = key.iter().fold(0, mix);
        (if WORDS == 1 { mix(sum, &0) } else { sum } >> (self.slots.len().leading_zeros() + 1)) as usize
    }

    /// The first of the key's slots that is free, or has a place that `is_own`.
    #[inline(always)]
    fn slot(&self, key: &[u64; WORDS], is_own: impl Fn(usize) -> bool) -> usize {
        let mut slot = self.first_slot(key);
        while self.slots[slot] != 0 && !is_own(self.slots[slot].into()) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn grow(&mut self) {
        (self.slots, self.detours) = (vec![0; 4 * self.slots.len()], 0);
        for (place, key) in self.keys.iter().enumerate().skip(1) {
            let slot = self.slot(key, |_| false);
            self.slots[slot] = place as u16;
        }
    }
}
