//! Patterns that repeat one character class, such as `[-\s]`, `\d+` or `[0-9]{4}$`, on texts of any length and script.
//! A regex engine spends more on starting a search than these take to finish one.

use std::ops::Range;

use regex_syntax::hir::{Hir, HirKind, Look};

use super::sequence::characters;
use super::{Padded, WINDOW, set_bits};

const BASIC_PLANE: usize = 1 << 16;
const FIRST_BYTE_RANGES: usize = 6;

#[derive(Debug)]
pub struct ClassRun {
    ranges: Vec<(char, char)>,
    /// The same for the basic plane, as a bit for each character.
    basic: Vec<u64>,
    /// They cover the first byte of every character of the class, and perhaps of others.
    first_bytes: Vec<(u8, u8)>,
    least: usize,
    most: usize,
    at_end: bool,
}

impl ClassRun {
    pub fn of(pattern: &Hir) -> Option<Self> {
        let (body, at_end) = match pattern.kind() {
            HirKind::Concat(parts) => match parts.as_slice() {
                [body, end] if end.kind() == &HirKind::Look(Look::End) => (body, true),
                _ => return None,
            },
            _ => (pattern, false),
        };
        let (class, least, most) = match body.kind() {
            HirKind::Repetition(run) if run.min > 0 && (run.greedy || run.max == Some(run.min)) => {
                (&*run.sub, run.min as usize, run.max.map_or(usize::MAX, |most| most as usize))
            }
            _ => (body, 1, 1),
        };
        let (ranges, mut basic) = (characters(class)?, vec![0; BASIC_PLANE / 64]);
        for code in ranges.iter().flat_map(|(first, last)| *first as usize..(*last as usize + 1).min(BASIC_PLANE)) {
            basic[code / 64] |= 1 << (code % 64);
        }
        Some(Self { first_bytes: first_bytes(&ranges), basic, ranges, least, most, at_end })
    }

    #[inline]
    fn holds(&self, character: char) -> bool {
        match self.basic.get(character as usize / 64) {
            Some(bits) => bits >> (character as usize % 64) & 1 == 1,
            None => self.ranges.iter().any(|(first, last)| (*first..=*last).contains(&character)),
        }
    }

    /// Shows each match to `found` until that gives false. `padded` is `text`.
    #[inline]
    pub fn find_all(&self, text: &str, padded: Padded, mut found: impl FnMut(Range<usize>) -> bool) {
        if self.at_end {
            let run = text.char_indices().rev().take(self.most).take_while(|(_, character)| self.holds(*character));
            let (count, start) = run.fold((0, 0), |(count, _), (index, _)| (count + 1, index));
            (count >= self.least).then(|| found(start..text.len()));
            return;
        }
        let mut done = 0;
        for window in (0..text.len()).step_by(WINDOW) {
            let may_start = |window: super::Window| {
                self.first_bytes.iter().fold(0, |bits, (first, last)| bits | window.between(*first, *last))
            };
            for start in set_bits(padded.found(window, may_start).into()).map(|bit| window + bit) {
                let Some(rest) = text.get(start..).filter(|_| start >= done) else { continue };
                let run = rest.chars().take(self.most).take_while(|character| self.holds(*character));
                let (count, bytes) =
                    run.fold((0, 0), |(count, bytes), character| (count + 1, bytes + character.len_utf8()));
                done = start + bytes;
                if count >= self.least && !found(start..done) {
                    return;
                }
            }
        }
    }
}

/// `ranges` ascend. Where there are too many, the nearest are joined.
fn first_bytes(ranges: &[(char, char)]) -> Vec<(u8, u8)> {
    let first_byte = |character: char| character.encode_utf8(&mut [0; 4]).as_bytes()[0];
    let mut bytes: Vec<_> = ranges.iter().map(|(first, last)| (first_byte(*first), first_byte(*last))).collect();
    bytes.dedup();
    let gap = |bytes: &[(u8, u8)], index: usize| bytes[index].0 - bytes[index - 1].1;
    while let Some(index) = (1..bytes.len()).min_by_key(|index| gap(&bytes, *index))
        && (bytes.len() > FIRST_BYTE_RANGES || gap(&bytes, index) <= 1)
    {
        bytes[index - 1].1 = bytes.remove(index).1;
    }
    bytes
}
