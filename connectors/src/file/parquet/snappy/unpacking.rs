//! Unpacking a block. With a [`Survey`] of it, each step takes two elements and has no branch on their kinds.

use super::LONGEST_IN_TAG;
use super::survey::{MARGIN, SPAN, Survey};

const LONGEST_COPY: usize = 64;
const WORD: usize = size_of::<u64>();

/// Each method gives `None` if the block is damaged.
pub struct Unpacking<'a> {
    block: &'a [u8],
    read: usize,
    out: Vec<u8>,
    /// Where the block's text starts and ends in `out`.
    start: usize,
    end: usize,
}

impl<'a> Unpacking<'a> {
    /// The block's text, of `size` bytes, will follow `head`.
    pub fn new(head: &[u8], block: &'a [u8], size: usize) -> Self {
        let read = block.iter().position(|byte| *byte < 0x80).map_or(0, |last| last + 1);
        let mut out = Vec::with_capacity(head.len() + size + LONGEST_COPY);
        out.extend_from_slice(head);
        Self { block, read, out, start: head.len(), end: head.len() + size }
    }

    #[target_feature(enable = "avx2,bmi2")]
    pub fn finish(mut self) -> Option<Vec<u8>> {
        let mut survey = Survey::new();
        // Short moves are quicker, as long as few elements are longer than one.
        self.in_steps::<16>(&mut survey)?;
        self.in_steps::<32>(&mut survey)?;
        self.in_steps::<64>(&mut survey)?;
        while self.read < self.block.len() {
            self.careful_step()?;
        }
        (self.out.len() == self.end).then_some(self.out)
    }

    /// Goes on until it is near the block's end, or a longer step would do better.
    #[target_feature(enable = "avx2,bmi2")]
    fn in_steps<const STEP: usize>(&mut self, survey: &mut Survey) -> Option<()> {
        const MOST_TOO_LONG: usize = 8;
        while let Some(span @ 1..) = (self.block.len() - self.read).checked_sub(MARGIN).map(|rest| rest.min(SPAN)) {
            let (first, mut too_long) = (self.read, 0);
            survey.fill(&self.block[first..first + span + MARGIN], STEP as u8);
            while self.read < first + span {
                // SAFETY: the survey is of this span, for this step.
                unsafe { self.quick_steps::<STEP>(survey, first, span) };
                let length = self.careful_step()?;
                too_long += usize::from((STEP + 1..=LONGEST_COPY).contains(&length));
            }
            if too_long > MOST_TOO_LONG {
                break;
            }
        }
        Some(())
    }

    /// Stops before an element that is rare or wrong, or past the span.
    ///
    /// # Safety
    /// `survey` must be filled, with this `STEP`, from the `span` bytes at `first` and the margin. `read` must be in those.
    #[inline(always)]
    unsafe fn quick_steps<const STEP: usize>(&mut self, survey: &Survey, first: usize, span: usize) {
        let (out, mut at) = (self.out.as_mut_ptr(), self.read - first);
        let (start, last) = (out.addr() + self.start, (out.addr() + self.end).saturating_sub(2 * STEP));
        // SAFETY: an element with a length has 32 bytes at most, so the next and a step from it are in the margin.
        // Two steps fit before `end`. A copy starts in the written bytes, and what it takes from beyond them lands
        // past the element's end.
        unsafe {
            let (texts, mut write) = (self.block.as_ptr().add(first + 1), out.add(self.out.len()));
            let take = |at: usize, write: *mut u8| {
                let length = usize::from(*survey.lengths.get_unchecked(at));
                let distance = usize::from(*survey.distances.get_unchecked(at));
                if length == 0 || write.addr() - start < distance {
                    return None;
                }
                let earlier = write.sub(distance).cast_const();
                write.copy_from(std::hint::select_unpredictable(distance == 0, texts.add(at), earlier), STEP);
                Some(write.add(length))
            };
            while at < span && write.addr() <= last {
                let next = at + usize::from(*survey.sizes.get_unchecked(at));
                let after = at + usize::from(*survey.pair_sizes.get_unchecked(at));
                let Some(between) = take(at, write) else { break };
                let Some(behind) = take(next, between) else {
                    (at, write) = (next, between);
                    break;
                };
                (at, write) = (after, behind);
            }
            self.read = first + at;
            self.out.set_len(write.addr() - out.addr());
        }
    }

    /// Takes one element of any kind, and tells the length of its text.
    #[inline(always)]
    fn careful_step(&mut self) -> Option<usize> {
        let (tag, rest) = self.block[self.read..].split_first().map(|(tag, rest)| (usize::from(*tag), rest))?;
        let number = |size: usize| Some(rest.get(..size)?.iter().rfold(0, |all, byte| all << 8 | usize::from(*byte)));
        let (room, length) = (self.end - self.out.len(), (tag >> 2) + 1);
        let (length, distance, size) = match tag % 4 {
            0 => {
                let extra = length.saturating_sub(LONGEST_IN_TAG);
                let length = if extra == 0 { length } else { number(extra)?.checked_add(1)? };
                self.out.extend_from_slice(rest[extra..].get(..length).filter(|_| length <= room)?);
                self.read += 1 + extra + length;
                return Some(length);
            }
            1 => ((tag >> 2 & 7) + 4, tag >> 5 << 8 | number(1)?, 2),
            2 => (length, number(2)?, 3),
            _ => (length, number(4)?, 5),
        };
        if length > room || !(1..=self.out.len() - self.start).contains(&distance) {
            return None;
        }
        self.read += size;
        let end = self.out.len() + length;
        if let (WORD, Some(&word)) = (distance, self.out.last_chunk::<WORD>()) {
            self.out.extend_from_slice([word; LONGEST_COPY / WORD].as_flattened());
            self.out.truncate(end);
            self.take_numbers(u64::from_le_bytes(word).rotate_right(8 * length as u32));
        }
        // The text repeats every `distance` bytes, and so also every twice as many.
        let from = end - length - distance;
        while self.out.len() < end {
            self.out.extend_from_within(from..self.out.len().min(from + end - self.out.len()));
        }
        Some(length)
    }

    /// Numbers that rise slowly are each a few bytes of their own and the rest of the `last` one.
    /// That is kept in a register here, since each would wait long to read it back.
    #[inline(always)]
    fn take_numbers(&mut self, mut last: u64) {
        let mut read = self.read;
        while let Some(pair) = self.block[read..].first_chunk().map(|bytes| u64::from_le_bytes(*bytes)) {
            let own = (pair >> 2 & 3) + 1;
            let copy = (WORD as u64) << 8 | (4 - own) << 2 | 1;
            if pair & 0xF3 != 0 || pair >> (8 + 8 * own) & 0xFFFF != copy || self.out.len() + WORD > self.end {
                break;
            }
            last ^= (last ^ pair >> 8) & !(u64::MAX << (8 * own));
            self.out.extend_from_slice(&last.to_le_bytes());
            read += own as usize + 3;
        }
        self.read = read;
    }
}
