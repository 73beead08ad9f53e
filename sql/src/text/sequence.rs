//! Patterns that are a row of repeated character classes, such as `^\d{3}-(\d+)` or `@[a-z]+`, on short texts.
//!
//! Each class becomes a bit for each byte, and the match is then worked out in a few steps for each class.

use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::{PaddedColumn, WINDOW, Window, bits};
use crate::cpu::widened;

const MOST_RUNS: usize = 16;
const TILE: usize = 64;
const MOST_RANGES: usize = 5;
/// A text's end needs a bit too.
const LONGEST: usize = 63;

/// One class, repeated.
#[derive(Debug)]
struct Run {
    ascii_ranges: Vec<(u8, u8)>,
    least: usize,
    most: usize,
    is_greedy: bool,
}

#[derive(Debug, Default)]
pub struct Sequence {
    runs: Vec<Run>,
    /// The runs of each group, from the whole match on.
    groups: Vec<Range<usize>>,
    /// For a pattern without groups: the length of every match, or that each is a whole stretch of one class.
    fixed_length: Option<usize>,
    takes_stretches: bool,
    at_start: bool,
    at_end: bool,
    /// What leaves a text to the regex engine.
    minds_lines: bool,
    minds_unicode: bool,
}

/// What is known of up to [`TILE`] texts, in arrays that the processor can go through in steps of several.
pub struct Masks {
    windows: [[Window; 2]; TILE],
    /// For each run, the bytes of its class, and the positions from which the runs after it match.
    runs: Vec<([u64; TILE], [u64; TILE])>,
    /// The positions where a match starts.
    starts: [u64; TILE],
    /// The first row, and a bit for each that is left to the regex engine.
    first: Option<usize>,
    refused: u64,
}

impl Default for Masks {
    fn default() -> Self {
        let windows = [[Window::at(&[], 0); 2]; TILE];
        Self { windows, runs: Vec::new(), starts: [0; TILE], first: None, refused: 0 }
    }
}

impl Sequence {
    pub fn of(pattern: &Hir) -> Option<Self> {
        let mut sequence = Self::default();
        sequence.add_group(pattern)?;
        if sequence.groups.len() == 1 {
            sequence.fixed_length = sequence.runs.iter().map(|run| (run.least == run.most).then_some(run.least)).sum();
            let is_stretch = matches!(sequence.runs[..], [Run { least: 1, most: usize::MAX, is_greedy: true, .. }]);
            sequence.takes_stretches = is_stretch && !sequence.at_start;
        }
        // Where a match may be empty, the engine has rules of its own.
        (sequence.runs.len() <= MOST_RUNS && sequence.runs.iter().any(|run| run.least > 0)).then_some(sequence)
    }

    fn add_group(&mut self, pattern: &Hir) -> Option<()> {
        let group = self.groups.len();
        self.groups.push(self.runs.len()..0);
        self.add(pattern).map(|()| self.groups[group].end = self.runs.len())
    }

    fn add(&mut self, pattern: &Hir) -> Option<()> {
        match pattern.kind() {
            HirKind::Concat(parts) => return parts.iter().try_for_each(|part| self.add(part)),
            HirKind::Capture(group) if group.index as usize == self.groups.len() => return self.add_group(&group.sub),
            _ if self.at_end => return None,
            HirKind::Look(look @ (Look::Start | Look::StartCRLF)) if self.runs.is_empty() => {
                (self.at_start, self.minds_lines) = (true, self.minds_lines || *look != Look::Start);
            }
            HirKind::Look(look @ (Look::End | Look::EndCRLF)) => {
                (self.at_end, self.minds_lines) = (true, self.minds_lines || *look != Look::End);
            }
            HirKind::Literal(literal) => literal.0.iter().for_each(|byte| {
                self.runs.push(Run { ascii_ranges: vec![(*byte, *byte)], least: 1, most: 1, is_greedy: true });
            }),
            HirKind::Repetition(run) => {
                let most = run.max.map_or(usize::MAX, |most| most as usize);
                self.add_class(&run.sub, run.min as usize, most, run.greedy)?;
            }
            _ => self.add_class(pattern, 1, 1, true)?,
        }
        Some(())
    }

    fn add_class(&mut self, class: &Hir, least: usize, most: usize, is_greedy: bool) -> Option<()> {
        let ranges = characters(class)?;
        self.minds_unicode |= ranges.iter().any(|(_, last)| !last.is_ascii());
        let ascii = ranges.iter().filter(|(first, _)| first.is_ascii());
        let ascii_ranges: Vec<_> = ascii.map(|(first, last)| (*first as u8, *last.min(&'\x7F') as u8)).collect();
        (ascii_ranges.len() <= MOST_RANGES && least <= LONGEST)
            .then(|| self.runs.push(Run { ascii_ranges, least, most, is_greedy }))
    }

    /// A bit for each position where a match starts. `None` for a text that this cannot handle.
    /// `masks` serves one column, and is quickest with its rows in order.
    #[inline(always)]
    pub fn starts(&self, texts: &PaddedColumn, row: usize, masks: &mut Masks) -> Option<u64> {
        if masks.first != Some(row - row % TILE) {
            self.work_out(texts, row - row % TILE, masks);
        }
        (masks.refused >> (row % TILE) & 1 == 0).then_some(masks.starts[row % TILE])
    }

    #[inline(never)]
    fn work_out(&self, texts: &PaddedColumn, first: usize, masks: &mut Masks) {
        let Masks { windows, runs, starts: matching, refused, .. } = masks;
        runs.resize(self.runs.len(), ([0; TILE], [0; TILE]));
        widened(
            #[inline(always)]
            || {
                let (mut inside, mut unfit) = ([0u64; TILE], [0u64; TILE]);
                for (slot, row) in (0..TILE).zip(first..texts.len()) {
                    let (text, length) = (texts.get(row), texts.get(row).bytes().len());
                    windows[slot] = [text.window(0), text.window(WINDOW)];
                    (inside[slot], unfit[slot]) = (!(u64::MAX << (length % 64)), u64::from(length > LONGEST));
                }
                if self.minds_unicode {
                    mark(&mut unfit, windows, &inside, Window::not_ascii);
                }
                if self.minds_lines {
                    mark(&mut unfit, windows, &inside, |window| window.any_of(*b"\r\n"));
                }
                *refused = unfit.iter().rev().fold(0, |refused, unfit| 2 * refused + u64::from(*unfit != 0));
                *matching = inside;
                matching.iter_mut().for_each(|ends| *ends = if self.at_end { *ends + 1 } else { *ends << 1 | 1 });
                for (run, (class, ends)) in self.runs.iter().zip(runs).rev() {
                    (*class, *ends) = ([0; TILE], *matching);
                    for &(first, last) in &run.ascii_ranges {
                        if first == last {
                            mark(class, windows, &inside, |window| window.any_of([first]));
                        } else {
                            mark(class, windows, &inside, |window| window.between(first, last));
                        }
                    }
                    run.go_back(class, matching);
                }
                matching.iter_mut().take_while(|_| self.at_start).for_each(|starts| *starts &= 1);
            },
        );
        masks.first = Some(first);
    }

    /// The first match among the `starts` that [`Sequence::starts`] gave, which are left with those after it.
    #[inline(always)]
    pub fn next_match(&self, starts: &mut u64, row: usize, masks: &Masks, borders: &mut Borders) -> Range<usize> {
        let start = starts.trailing_zeros() as usize;
        if self.takes_stretches {
            // Adding its first bit to a stretch clears it, and sets the bit after it.
            let carried = starts.wrapping_add(*starts & starts.wrapping_neg());
            *starts &= carried;
            return start..carried.trailing_zeros() as usize;
        }
        if let Some(length) = self.fixed_length {
            *starts &= (*starts & starts.wrapping_neg()).unbounded_shl(length as u32).wrapping_neg();
            return start..start + length;
        }
        let mut at = start;
        for ((run, (class, ends)), border) in self.runs.iter().zip(&masks.runs).zip(&mut *borders) {
            *border = at as u8;
            at += run.length(class[row % TILE] >> at, ends[row % TILE] >> at);
        }
        borders[self.runs.len().min(MOST_RUNS)] = at as u8;
        *starts = *starts >> at << at;
        start..at
    }

    /// One that is in brackets, of the match that left these `borders`.
    #[inline(always)]
    pub fn group(&self, group: usize, borders: &Borders) -> Option<Range<usize>> {
        self.groups.get(group).map(|runs| borders[runs.start].into()..borders[runs.end].into())
    }
}

/// Where each run of a match starts, and the last one ends.
pub type Borders = [u8; MOST_RUNS + 1];

#[inline(always)]
fn mark(marks: &mut [u64; TILE], windows: &[[Window; 2]; TILE], inside: &[u64; TILE], test: impl Fn(Window) -> u32) {
    for slot in 0..TILE {
        marks[slot] |= bits(windows[slot], &test) & inside[slot];
    }
}

impl Run {
    /// From the positions where this run may end to those where it may start.
    #[inline(always)]
    fn go_back(&self, class: &[u64; TILE], positions: &mut [u64; TILE]) {
        if self.most > LONGEST {
            for (positions, mut stretch) in positions.iter_mut().zip(*class) {
                for length in [1, 2, 4, 8, 16, 32] {
                    *positions |= *positions >> length & stretch;
                    stretch &= stretch >> length;
                }
            }
        }
        for count in (0..if self.most > LONGEST { self.least } else { self.most }).rev() {
            let kept = if count < self.least { 0 } else { u64::MAX };
            positions
                .iter_mut()
                .zip(class)
                .for_each(|(positions, class)| *positions = *positions & kept | *positions >> 1 & class);
        }
    }

    /// How much it takes from position 0, from which it is known to lead to one of `ends`.
    #[inline(always)]
    fn length(&self, class: u64, ends: u64) -> usize {
        if self.least == self.most {
            return self.least;
        }
        let longest = (class.trailing_ones() as usize).min(self.most).min(LONGEST);
        let choices = (ends & u64::MAX >> (LONGEST - longest)) >> self.least;
        self.least + if self.is_greedy { (choices | 1).ilog2() } else { choices.trailing_zeros() } as usize
    }
}

/// The ranges of a pattern that takes one character.
pub(super) fn characters(pattern: &Hir) -> Option<Vec<(char, char)>> {
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class.iter().map(|range| (range.start(), range.end())).collect()),
        HirKind::Literal(literal) => {
            let character: char = std::str::from_utf8(&literal.0).ok()?.parse().ok()?;
            Some(vec![(character, character)])
        }
        _ => None,
    }
}
