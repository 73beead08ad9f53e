//! Where short texts are appended.

use std::mem::MaybeUninit;

use super::WINDOW;
use crate::cpu::widened;

pub const LONGEST_MOVE: usize = 2 * WINDOW;

pub trait Out {
    fn put(&mut self, bytes: &[u8]);

    /// Appends the first `length` of `bytes`, with a copy of fixed size. `N` is two windows at most.
    fn put_start<const N: usize>(&mut self, bytes: &[u8; N], length: usize);

    /// Like [`Out::put`]. It calls a function of its own, since the compiler would otherwise
    /// merge a copy of fixed size in another branch with this one, and call the library for both.
    fn put_long(&mut self, bytes: &[u8]);
}

#[inline(never)]
fn copy(bytes: &[u8], room: &mut [MaybeUninit<u8>]) {
    room[..bytes.len()].write_copy_of_slice(bytes);
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn put_start<const N: usize>(&mut self, bytes: &[u8; N], length: usize) {
        let end = self.len() + length;
        self.extend_from_slice(bytes);
        self.truncate(end);
    }

    #[inline(never)]
    fn put_long(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Room that was reserved beforehand. Unlike a `Vec`, which may grow, it stays in registers through a loop.
pub struct Room<'a> {
    spare: &'a mut [MaybeUninit<u8>],
    /// The bytes before this have been written.
    filled: usize,
}

impl Room<'_> {
    /// Has `write` append `most` bytes or fewer to `out`.
    #[inline(always)]
    pub fn fill(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut Room)) {
        out.reserve(most + LONGEST_MOVE);
        let mut room = Room { spare: out.spare_capacity_mut(), filled: 0 };
        write(&mut room);
        let filled = room.filled;
        // SAFETY: `filled` grows only over bytes that were just written, inside the spare capacity.
        // Zeroing the room first would cost as much as filling it.
        unsafe { out.set_len(out.len() + filled) }
    }

    /// [`Room::fill`] for a long loop, which is [`widened`].
    #[inline(always)]
    pub fn fill_widely(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut Room)) {
        widened(
            #[inline(always)]
            || Self::fill(out, most, write),
        );
    }
}

impl Out for Room<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.spare[self.filled..][..bytes.len()].write_copy_of_slice(bytes);
        self.filled += bytes.len();
    }

    #[inline(always)]
    fn put_start<const N: usize>(&mut self, bytes: &[u8; N], length: usize) {
        self.spare[self.filled..][..N].write_copy_of_slice(bytes);
        self.filled += bytes[..length].len();
    }

    #[inline(always)]
    fn put_long(&mut self, bytes: &[u8]) {
        copy(bytes, &mut self.spare[self.filled..]);
        self.filled += bytes.len();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn room_takes_what_a_vec_does(parts in prop::collection::vec((any::<[u8; WINDOW]>(), 0..=WINDOW, any::<bool>()), 0..9)) {
            let expected: Vec<u8> = parts.iter().flat_map(|(bytes, length, _)| &bytes[..*length]).copied().collect();
            let mut out = vec![7];
            Room::fill(&mut out, expected.len(), |room| {
                for (bytes, length, whole) in &parts {
                    if *whole { room.put_long(&bytes[..*length]) } else { room.put_start(bytes, *length) }
                }
            });
            prop_assert_eq!(out.split_first(), Some((&7, &expected[..])));
        }
    }
}
