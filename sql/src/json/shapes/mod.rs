//! Finding values in many JSON texts at once.
//!
//! Texts that one program wrote mostly differ in their values alone. So one text is walked in full, and the others
//! are only compared with its shape, piece by piece for many rows at a time, which needs no branch on what comes next.

#[cfg(test)]
mod tests;
mod usual;

use self::usual::{usual_number, usual_string};
use super::scan::{DEEPEST, Scanned, Scanner};
use crate::cpu::widened;
use crate::text::{Padded, Span, WINDOW, Window, set_bits};

const TILE: usize = 64;
const MOST_PIECES: usize = 2048;
const MOST_SHAPES: usize = 6;
/// Later shapes leave the inside of arrays open, since it may be their lengths that vary.
const EXACT_SHAPES: usize = 2;

/// Looks for values in texts, each for a column of its own numbering.
pub trait Finder {
    /// Whether what it finds can depend on the items of an array.
    fn enters_arrays(&self) -> bool;

    /// Checks a text, and lists each column and where its value is. That must not depend on any string, number or word
    /// that is a value. It is called in the order of the rows, though not for all.
    fn walk(&mut self, row: usize, text: Padded, values: &mut Vec<(usize, Span)>) -> Scanned<()>;

    /// Takes what `walk` has listed for a column, or would have: some rows, each with its text and its value.
    /// Each row's values come in the order of that list.
    fn take<'a>(&mut self, column: usize, values: impl Iterator<Item = (usize, Padded<'a>, Span)>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// The next piece follows at once.
    Absent,
    /// Or a null.
    String,
    LongString,
    Number,
    Word,
    /// With the depth that is left for it.
    Array(usize),
}

/// Up to a window of keys and brackets, and the kind of value that followed it in the model. Only an array is held to that.
#[derive(Clone, Copy)]
struct Piece {
    fixed: Window,
    length: usize,
    then: Value,
}

/// A position in a text of some shape: so many bytes after the start of one piece.
#[derive(Clone, Copy)]
struct Mark {
    piece: usize,
    offset: u32,
}

struct Shape {
    pieces: Vec<Piece>,
    /// Each column, and the start and end of its value.
    values: Vec<(usize, Mark, Mark)>,
}

/// Some rows, and which of them are still to be done.
struct Tile<'a> {
    first: usize,
    texts: [Padded<'a>; TILE],
    open: u64,
    /// For each piece of the shape being tried, where it starts in each row.
    starts: Vec<[u32; TILE]>,
}

/// Shows `finder` the values of each text that is there. Gives the rows that it refused, in order.
pub fn find_all<'a>(
    rows: usize,
    text: impl Fn(usize) -> Option<Padded<'a>>,
    finder: &mut impl Finder,
) -> Vec<(usize, crate::Reason)> {
    let (mut shapes, mut attempts, mut values, mut faults) = (Vec::<Shape>::new(), 0, Vec::new(), Vec::new());
    let mut tile = Tile { first: 0, texts: ["".into(); TILE], open: 0, starts: Vec::new() };
    for first in (0..rows).step_by(TILE) {
        tile.first = first;
        for (slot, row) in (first..rows.min(first + TILE)).enumerate() {
            let found = text(row);
            (tile.texts[slot], tile.open) =
                (found.unwrap_or("".into()), tile.open | u64::from(found.is_some()) << slot);
        }
        let all = tile.open.count_ones();
        shapes.iter().for_each(|shape| tile.take_all_of(shape, finder));
        if attempts == MOST_SHAPES && 4 * tile.open.count_ones() > 3 * all {
            shapes.clear();
        }
        while tile.open != 0 {
            let slot = tile.open.trailing_zeros() as usize;
            let (row, text) = (first + slot, tile.texts[slot]);
            tile.open &= tile.open - 1;
            values.clear();
            if let Err(reason) = finder.walk(row, text, &mut values) {
                faults.push((row, reason));
                continue;
            }
            values.iter().for_each(|(column, value)| finder.take(*column, std::iter::once((row, text, *value))));
            if attempts < MOST_SHAPES && rows >= TILE / 4 {
                attempts += 1;
                if let Some(shape) = Shape::of(text, &values, attempts <= EXACT_SHAPES || finder.enters_arrays()) {
                    tile.take_all_of(&shape, finder);
                    shapes.push(shape);
                }
            }
        }
    }
    faults
}

impl Shape {
    /// `model` is valid.
    fn of(model: Padded, values: &[(usize, Span)], enters_arrays: bool) -> Option<Self> {
        let (bytes, mut pieces, mut starts) = (model.bytes(), Vec::new(), Vec::new());
        let mut add = |fixed: std::ops::Range<usize>, then: Value| {
            for start in (fixed.start..=fixed.end).step_by(WINDOW) {
                let length = (fixed.end - start).min(WINDOW);
                let then = if length < WINDOW { then } else { Value::Absent };
                pieces.push(Piece { fixed: model.window(start), length, then });
                starts.push(start);
            }
            (pieces.len() <= MOST_PIECES).then_some(())
        };
        let (mut start, mut at, mut depth) = (0, 0, DEEPEST);
        while let Some(&byte) = bytes.get(at) {
            let kind = match byte {
                b'"' | b'n' => Value::LongString,
                b'-' | b'0'..=b'9' => Value::Number,
                b't' | b'f' => Value::Word,
                b'[' if !enters_arrays => Value::Array(depth),
                _ => {
                    depth = (depth + usize::from(b"]}".contains(&byte))).checked_sub(b"[{".contains(&byte).into())?;
                    at += 1;
                    continue;
                }
            };
            let end = Scanner::end_of_value(model, at, depth)?;
            if !bytes[end..].trim_ascii_start().starts_with(b":") {
                let is_short = byte == b'"' && end - at <= WINDOW / 2;
                add(start..at, if is_short { Value::String } else { kind })?;
                start = end;
            }
            at = end;
        }
        add(start..at, Value::Absent)?;
        let mark = |at: u32| {
            let piece = starts.partition_point(|start| *start <= at as usize).checked_sub(1)?;
            let offset = at - starts[piece] as u32;
            (offset as usize <= pieces[piece].length).then_some(Mark { piece, offset })
        };
        let values = values.iter().map(|(column, value)| Some((*column, mark(value.start)?, mark(value.end)?)));
        Some(Self { values: values.collect::<Option<_>>()?, pieces })
    }
}

impl Tile<'_> {
    fn take_all_of(&mut self, shape: &Shape, finder: &mut impl Finder) {
        let fitting = widened(
            #[inline(always)]
            || self.fitting(shape),
        );
        self.open &= !fitting;
        for &(column, start, end) in shape.values.iter().take_while(|_| fitting != 0) {
            let (starts, ends) = (&self.starts[start.piece], &self.starts[end.piece]);
            let value = |slot: usize| Span { start: starts[slot] + start.offset, end: ends[slot] + end.offset };
            finder.take(
                column,
                set_bits(fitting)
                    .map(|slot| slot % TILE)
                    .map(|slot| (self.first + slot, self.texts[slot], value(slot))),
            );
        }
    }

    /// The open rows whose texts have this shape.
    #[inline(always)]
    #[expect(clippy::redundant_closure, reason = "a function passed as it is would not be inlined")]
    fn fitting(&mut self, shape: &Shape) -> u64 {
        self.starts.resize(self.starts.len().max(shape.pieces.len() + 1), [0; TILE]);
        let mut fitting = self.open;
        for (index, piece) in shape.pieces.iter().enumerate() {
            let Some([starts, ends]) = self.starts[index..].first_chunk_mut().filter(|_| fitting != 0) else {
                return 0;
            };
            let mut step = Step { texts: &self.texts, fitting, piece, starts, ends };
            match piece.then {
                Value::Absent => step.pass(|_, at| Some(at), end_of_scalar),
                Value::String => step.pass(
                    #[inline(always)]
                    |text, at| usual_string::<1>(text, at),
                    end_of_scalar,
                ),
                Value::LongString => step.pass(
                    #[inline(always)]
                    |text, at| usual_string::<2>(text, at),
                    end_of_scalar,
                ),
                Value::Number => step.pass(
                    #[inline(always)]
                    |text, at| usual_number(text, at),
                    end_of_scalar,
                ),
                Value::Word => step.pass(|_, _| None, end_of_scalar),
                Value::Array(depth) => step.pass(
                    |_, _| None,
                    |text, at| {
                        text.bytes()
                            .get(at)
                            .filter(|byte| **byte == b'[')
                            .and_then(|_| Scanner::end_of_value(text, at, depth))
                    },
                ),
            }
            fitting = step.fitting;
        }
        let lengths = self.starts[shape.pieces.len()].iter().zip(&self.texts).rev();
        fitting & lengths.fold(0, |ended, (end, text)| 2 * ended + u64::from(*end as usize == text.bytes().len()))
    }
}

fn end_of_scalar(text: Padded, at: usize) -> Option<usize> {
    // A space before the value would be counted as a part of it.
    text.bytes().get(at).filter(|byte| **byte > b' ').and_then(|_| Scanner::end_of_value(text, at, 0))
}

/// One piece, in the rows that have fitted so far.
struct Step<'a> {
    texts: &'a [Padded<'a>; TILE],
    fitting: u64,
    piece: &'a Piece,
    starts: &'a [u32; TILE],
    ends: &'a mut [u32; TILE],
}

impl Step<'_> {
    /// Both functions give the end of a value, and `slow` gets those that `quick` refuses. They may run past
    /// the end of a text. Positions only grow, so the last one shows that.
    #[inline(always)]
    fn pass(&mut self, quick: impl Fn(Padded, usize) -> Option<usize>, slow: impl Fn(Padded, usize) -> Option<usize>) {
        let Piece { fixed, length, .. } = *self.piece;
        let (others, mut refused) = (u32::MAX.unbounded_shl(length as u32), 0u64);
        for slot in set_bits(self.fitting) {
            let (text, start) = (self.texts[slot % TILE], self.starts[slot % TILE] as usize);
            if text.window(start).equals(fixed) | others != u32::MAX {
                self.fitting ^= 1 << slot;
            } else if let Some(end) = quick(text, start + length) {
                self.ends[slot % TILE] = end as u32;
            } else {
                refused |= 1 << slot;
            }
        }
        for slot in set_bits(refused) {
            match slow(self.texts[slot], self.starts[slot] as usize + length) {
                Some(end) => self.ends[slot] = end as u32,
                None => self.fitting ^= 1 << slot,
            }
        }
    }
}
