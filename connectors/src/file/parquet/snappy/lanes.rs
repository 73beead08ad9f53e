//! The search for repeats with AVX2: a text is cut into parts, and each takes one step in turn.

use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8};
use std::hint::select_unpredictable;

use hakobu_sql::cpu::has_avx2;
use hakobu_sql::text::{WINDOW, Window, bits, set_bits};

use super::pack::{LITERAL_HEAD, append_literal, literal_head};

const LANES: usize = 8;
/// A shorter part has too little behind it to refer to, and in a longer one a distance could pass 16 bits.
const PART_BYTES: std::ops::Range<usize> = 3072..u16::MAX as usize;
const SHORTEST_COPY: u8 = 4;
const SHORT_LITERAL: usize = 16;
/// Steps between two writings of what was found.
const ROUND: usize = 256;
const TILE: usize = 64;

/// Each lane remembers `SEEN` places, which is a power of two.
pub struct Lanes<const SEEN: usize> {
    lanes: [Lane<SEEN>; LANES],
    packed: [Vec<u8>; LANES],
}

/// Positions count from the start of the text.
#[derive(Clone, Copy)]
struct Lane<const SEEN: usize> {
    /// By the hash of four bytes, where they were last seen.
    seen: [u32; SEEN],
    /// For each step of this round, how far back that was, and how many bytes were equal there.
    distances: [u16; ROUND],
    lengths: [u8; ROUND],
    /// The first byte that has not been written, where this round began, the next to look at, and the part's end.
    written: usize,
    begun: usize,
    next: usize,
    end: usize,
}

impl<const SEEN: usize> Default for Lanes<SEEN> {
    fn default() -> Self {
        let lane = Lane { seen: [0; _], distances: [0; _], lengths: [0; _], written: 0, begun: 0, next: 0, end: 0 };
        Self { lanes: [lane; _], packed: Default::default() }
    }
}

pub fn can_pack(text: &[u8]) -> bool {
    (LANES * PART_BYTES.start..u32::MAX as usize).contains(&text.len()) && has_avx2()
}

impl<const SEEN: usize> Lanes<SEEN> {
    /// Appends the elements that stand for `text`.
    pub fn pack(&mut self, text: &[u8], out: &mut Vec<u8>) {
        assert!(can_pack(text));
        let part = text.len().div_ceil(text.len().div_ceil(LANES * PART_BYTES.end) * LANES);
        for first in (0..text.len()).step_by(LANES * part) {
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                let start = text.len().min(first + index * part);
                (lane.next, lane.written, lane.end) = (start + 1, start, text.len().min(start + part));
                lane.seen.fill(start as u32);
            }
            // SAFETY: `can_pack` has checked for AVX2, and the lanes are set to parts of this text.
            unsafe {
                advance(text, &mut self.lanes, &mut self.packed);
                for (pair, packed) in self.lanes.as_chunks_mut::<2>().0.iter_mut().zip(self.packed.as_chunks_mut().0) {
                    advance(text, pair, packed);
                }
                for (lane, packed) in self.lanes.iter_mut().zip(&mut self.packed) {
                    advance(text, std::array::from_mut(lane), std::array::from_mut(packed));
                }
            }
            out.reserve(self.packed.iter().map(|packed| packed.len() + 2 * WINDOW).sum());
            for (lane, packed) in self.lanes.iter().zip(&mut self.packed) {
                out.append(packed);
                if lane.written < lane.end {
                    append_literal(&text[lane.written..lane.end], out);
                }
            }
        }
    }
}

/// Goes on until one lane is near its end.
///
/// # Safety
/// It needs AVX2. Each lane must be in `text`, and have seen nothing from its `next` on.
unsafe fn advance<const N: usize, const SEEN: usize>(
    text: &[u8],
    lanes: &mut [Lane<SEEN>; N],
    packed: &mut [Vec<u8>; N],
) {
    let steps_left = |lane: &Lane<SEEN>| ROUND.min(lane.end.saturating_sub(lane.next) / WINDOW);
    while let Some(steps @ 1..) = lanes.iter().map(steps_left).min() {
        // SAFETY: a step goes a window at most, so `steps` keeps one before each lane's end.
        unsafe {
            take_steps(text, lanes, steps);
            lanes.iter_mut().zip(&mut *packed).for_each(|(lane, packed)| lane.put_repeats(text, steps, packed));
        }
    }
}

/// A step goes past a repeat if there is one, and else past one byte.
///
/// # Safety
/// As for [`advance`], with a window of `text` for each step from each lane's `next` on.
#[target_feature(enable = "avx2,bmi1,bmi2")]
#[inline(never)]
unsafe fn take_steps<const N: usize, const SEEN: usize>(text: &[u8], lanes: &mut [Lane<SEEN>; N], steps: usize) {
    let mut positions = lanes.each_ref().map(|lane| lane.next);
    for step in 0..steps.min(ROUND) {
        for (lane, at) in lanes.iter_mut().zip(&mut positions) {
            // SAFETY: there is a window here, and so at any earlier position.
            let (earlier, equal) = unsafe {
                let here = text.as_ptr().add(*at);
                let hash = here.cast::<u32>().read_unaligned().wrapping_mul(0x9E37_79B1) >> (32 - SEEN.ilog2());
                let earlier = std::mem::replace(&mut lane.seen[hash as usize], *at as u32);
                let there = _mm256_loadu_si256(text.as_ptr().add(earlier as usize).cast());
                (earlier, _mm256_cmpeq_epi8(_mm256_loadu_si256(here.cast()), there))
            };
            let length = _mm256_movemask_epi8(equal).trailing_ones();
            (lane.distances[step], lane.lengths[step]) = ((*at as u32 - earlier) as u16, length as u8);
            *at += select_unpredictable(length >= SHORTEST_COPY.into(), length, 1) as usize;
        }
    }
    lanes.iter_mut().zip(positions).for_each(|(lane, at)| (lane.begun, lane.next) = (lane.next, at));
}

impl<const SEEN: usize> Lane<SEEN> {
    /// Writes each repeat of the round, after the bytes between it and the one before.
    ///
    /// # Safety
    /// It needs AVX2, and the lane must have just taken so many `steps` in `text`.
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    #[inline(never)]
    unsafe fn put_repeats(&mut self, text: &[u8], steps: usize, out: &mut Vec<u8>) {
        out.reserve(self.next - self.written + (LITERAL_HEAD + size_of::<u32>()) * steps + SHORT_LITERAL);
        let tiles = self.lengths.as_chunks::<TILE>().0.iter().zip(self.distances.as_chunks::<TILE>().0);
        // The step of the tile that `from` belongs to. It wraps below zero for one of an earlier tile.
        let mut unwritten = self.written.wrapping_sub(self.begun);
        // SAFETY: the steps add up to the bytes up to `next`, and each had a window after it.
        // The room is for all of those bytes, a head and a copy at each step, and one move too many.
        unsafe {
            let (mut from, mut to) = (text.as_ptr().add(self.written), out.as_mut_ptr().add(out.len()));
            for (first, (lengths, distances)) in (0..steps).step_by(TILE).zip(tiles) {
                let copies: [u32; TILE] =
                    std::array::from_fn(|step| copy(lengths[step].into(), distances[step].into()));
                let windows = [Window::at(lengths, 0), Window::at(lengths, WINDOW)];
                let repeats = !bits(windows, |lengths| lengths.at_most(SHORTEST_COPY - 1));
                for step in set_bits(repeats & u64::MAX >> (TILE - TILE.min(steps - first))) {
                    let between = step.wrapping_sub(unwritten);
                    if between <= SHORT_LITERAL {
                        to.write((between as u8).wrapping_sub(1) << 2);
                        to.add(1).copy_from_nonoverlapping(from, SHORT_LITERAL);
                        to = to.add(between + usize::from(between > 0));
                    } else {
                        to = put_literal(std::slice::from_raw_parts(from, between), to);
                    }
                    to.cast::<u32>().write_unaligned(copies[step]);
                    to = to.add((copies[step] >> 24) as usize);
                    (from, unwritten) = (from.add(between + usize::from(lengths[step])), step + 1);
                }
                unwritten = unwritten.wrapping_sub(TILE);
            }
            self.written = from.offset_from_unsigned(text.as_ptr());
            out.set_len(to.offset_from_unsigned(out.as_ptr()));
        }
    }
}

/// A copy's bytes, with their number on top.
#[inline(always)]
fn copy(length: u32, distance: u32) -> u32 {
    let short = 2 << 24 | (distance & 0xFF) << 8 | distance >> 8 << 5 | length.wrapping_sub(4) << 2 | 1;
    let long = 3 << 24 | distance << 8 | length.wrapping_sub(1) << 2 | 2;
    if (length < 12) & (distance < 2048) { short } else { long }
}

/// Gives the end of what it wrote.
///
/// # Safety
/// There must be room for the bytes and the longest head.
#[cold]
unsafe fn put_literal(bytes: &[u8], to: *mut u8) -> *mut u8 {
    let (head, size) = literal_head(bytes.len());
    // SAFETY: as above.
    unsafe {
        to.cast::<[u8; LITERAL_HEAD]>().write(head);
        to.add(size).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        to.add(size + bytes.len())
    }
}
