//! Which delimiters and line breaks are structure, and which are text inside quotes.

use memchr::{memchr, memrchr, memrchr2};

use super::classify::{BLOCK, Classes, Classify, Job, dispatch};
use crate::file::text::{Cut, count_lines};

const TAIL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// Whether a line break inside quotes starts a new line. In a sheet it does not.
    pub counts_quoted_lines: bool,
}

impl Dialect {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, quote: Some(b'"'), escape: None, comment: None, counts_quoted_lines: true }
    }

    pub fn markers(&self) -> Vec<u8> {
        [Some(self.delimiter), self.quote, self.escape, self.comment].into_iter().flatten().collect()
    }

    /// The end of the last whole record.
    pub(crate) fn last_cut(&self, text: &[u8]) -> Cut {
        match self.last_end_by_tail(text, TAIL_BYTES).filter(|_| self.counts_quoted_lines) {
            Some(bytes) => Cut { bytes, lines: count_lines(&text[..bytes]) },
            None => self.last_cut_by_scan(text),
        }
    }

    fn last_cut_by_scan(&self, text: &[u8]) -> Cut {
        let mut cut = dispatch(Walk { dialect: self, text, visitor: LastCut::default() }).0.cut;
        if cut.bytes > 0 && text[cut.bytes - 1..].starts_with(b"\r\n") {
            cut.bytes += 1;
        }
        cut
    }

    /// A line starts either a record or inside quotes. Read both ways, the lines up to the last quote mostly agree
    /// on where a record ends, and then all that is before them need not be scanned.
    pub(super) fn last_end_by_tail(&self, text: &[u8], tail_bytes: usize) -> Option<usize> {
        let last_line_end = memrchr2(b'\n', b'\r', text)? + 1;
        let lines = &text[..last_line_end];
        let Some((quote, last)) = self.quote.and_then(|quote| Some((quote, memrchr(quote, lines)?))) else {
            return Some(last_line_end);
        };
        let start = memrchr(b'\n', &lines[..last.checked_sub(tail_bytes)?])? + 1;
        let end = memchr(b'\n', &lines[last..]).map_or(last_line_end, |at| last + at + 1);
        let outside = self.last_cut_by_scan(&lines[start..end]).bytes;
        let inside = self.last_cut_by_scan(&[&[quote], &lines[start..end]].concat()).bytes;
        (outside > 0 && inside == outside + 1).then_some(if start + outside == end {
            last_line_end
        } else {
            start + outside
        })
    }
}

/// The structure of 64 bytes, one bit a byte. Of a CRLF, only the CR is marked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    /// The byte after each cell.
    pub cell_ends: u64,
    /// Those that also end a record.
    pub record_ends: u64,
    /// The line breaks that count.
    pub lines: u64,
    /// Bytes inside quotes that are not text: an escape, or one of two quotes.
    pub dropped: u64,
    /// Bytes that follow a closing quote but do not end the cell.
    pub misplaced: u64,
}

/// Blocks whose structure fits the nearest cache.
pub const STRIP: usize = 128;

pub trait Visitor {
    fn visit(&mut self, offset: usize, block: Block);

    /// Follows each [`STRIP`] of blocks, and the last `count`.
    #[inline(always)]
    fn end_strip(&mut self, _offset: usize, _count: usize) {}
}

/// Shows every block of `text` to the visitor. Gives it back, and whether the text ends inside quotes.
pub struct Walk<'a, V> {
    pub dialect: &'a Dialect,
    pub text: &'a [u8],
    pub visitor: V,
}

impl<V: Visitor> Job for Walk<'_, V> {
    type Output = (V, bool);

    #[inline(always)]
    fn run(self, classifier: impl Classify) -> (V, bool) {
        // Copies of its own can stay in registers.
        let (dialect, mut visitor) = (&{ *self.dialect }, self.visitor);
        let (blocks, tail) = self.text.as_chunks::<BLOCK>();
        let mut last = [0; BLOCK];
        last[..tail.len()].copy_from_slice(tail);
        let Some(quote) = dialect.quote.filter(|_| dialect.escape.is_none() && dialect.comment.is_none()) else {
            let mut state = Bytewise::default();
            for (start, strip) in (0..).step_by(STRIP * BLOCK).zip(self.text.chunks(STRIP * BLOCK)) {
                for (offset, bytes) in (start..).step_by(BLOCK).zip(strip.chunks(BLOCK)) {
                    visitor.visit(offset, state.block(dialect, bytes, self.text.get(offset + BLOCK).copied()));
                }
                visitor.end_strip(start, strip.len().div_ceil(BLOCK));
            }
            return (visitor, matches!(state.place, Place::Quoted | Place::Escaped));
        };
        let mut state = Bitwise { inside: 0, after_separator: 1, after_closing: 0, after_return: 0 };
        for first in (0..=blocks.len()).step_by(STRIP) {
            let strip = &blocks[first..blocks.len().min(first + STRIP)];
            for (index, bytes) in strip.iter().enumerate() {
                visitor.visit((first + index) * BLOCK, state.block(dialect, classifier, bytes, quote));
            }
            if strip.len() < STRIP {
                let mut block = state.block(dialect, classifier, &last, quote);
                block.misplaced &= (1 << tail.len()) - 1;
                visitor.visit(blocks.len() * BLOCK, block);
            }
            visitor.end_strip(first * BLOCK, STRIP.min(strip.len() + 1));
        }
        (visitor, state.inside != 0)
    }
}

/// What the last byte of the previous block was. `inside` is all ones or all zeros; the others are one bit.
struct Bitwise {
    inside: u64,
    after_separator: u64,
    after_closing: u64,
    after_return: u64,
}

impl Bitwise {
    #[inline(always)]
    fn block(&mut self, dialect: &Dialect, classifier: impl Classify, bytes: &[u8; BLOCK], quote: u8) -> Block {
        let Classes { mut quotes, delimiters, feeds, returns } = classifier.classify(bytes, dialect.delimiter, quote);
        let separators = delimiters | feeds | returns;
        let after_separator = separators << 1 | self.after_separator;
        // A quote opens a cell only at its start, or as the second of a pair. Any other is text, as in `5" disk`,
        // and shifts the meaning of those after it, so such quotes are taken out one at a time.
        let (inside, after_closing) = loop {
            let inside = classifier.running_parity(quotes) ^ self.inside;
            let after_closing = (quotes & !inside) << 1 | self.after_closing;
            let strays = quotes & inside & !(after_separator | after_closing);
            if strays == 0 {
                break (inside, after_closing);
            }
            quotes ^= strays.isolate_lowest_one();
        };
        let breaks = returns | feeds & !(returns << 1 | self.after_return);
        *self = Self {
            inside: (inside.cast_signed() >> 63).cast_unsigned(),
            after_separator: separators >> 63,
            after_closing: (quotes & !inside) >> 63,
            after_return: returns >> 63,
        };
        Block {
            cell_ends: (delimiters | breaks) & !inside,
            record_ends: breaks & !inside,
            lines: if dialect.counts_quoted_lines { breaks } else { breaks & !inside },
            dropped: after_closing & quotes,
            misplaced: after_closing & !(quotes | separators),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    RecordStart,
    CellStart,
    Unquoted,
    Quoted,
    Escaped,
    AfterClosing,
    Comment,
}

/// For dialects with an escape, comments or no quotes.
#[derive(Default)]
struct Bytewise {
    place: Place,
    after_return: bool,
}

impl Bytewise {
    fn block(&mut self, dialect: &Dialect, bytes: &[u8], following: Option<u8>) -> Block {
        let mut block = Block::default();
        for (index, &byte) in bytes.iter().enumerate() {
            let bit = 1 << index;
            let (is_quote, is_break) = (Some(byte) == dialect.quote, matches!(byte, b'\n' | b'\r'));
            let new_line = if is_break && !(byte == b'\n' && self.after_return) { bit } else { 0 };
            self.after_return = byte == b'\r';
            if dialect.counts_quoted_lines || self.place != Place::Quoted {
                block.lines |= new_line;
            }
            let escapes = |next: Option<u8>| {
                Some(byte) == dialect.escape && next.is_some() && [dialect.quote, dialect.escape].contains(&next)
            };
            self.place = match self.place {
                Place::Quoted if is_quote => Place::AfterClosing,
                Place::Quoted if escapes(bytes.get(index + 1).copied().or(following)) => {
                    block.dropped |= bit;
                    Place::Escaped
                }
                Place::Quoted | Place::Escaped => Place::Quoted,
                _ if is_break => {
                    block.cell_ends |= new_line;
                    block.record_ends |= new_line;
                    Place::RecordStart
                }
                Place::Comment => Place::Comment,
                Place::RecordStart if Some(byte) == dialect.comment => Place::Comment,
                _ if byte == dialect.delimiter => {
                    block.cell_ends |= bit;
                    Place::CellStart
                }
                Place::RecordStart | Place::CellStart if is_quote => Place::Quoted,
                Place::AfterClosing if is_quote => {
                    block.dropped |= bit;
                    Place::Quoted
                }
                Place::AfterClosing => {
                    block.misplaced |= bit;
                    Place::Unquoted
                }
                _ => Place::Unquoted,
            };
        }
        block
    }
}

#[derive(Default)]
struct LastCut {
    cut: Cut,
    lines: u64,
}

impl Visitor for LastCut {
    #[inline(always)]
    fn visit(&mut self, offset: usize, block: Block) {
        let after = block.record_ends.leading_zeros();
        let through = Cut {
            bytes: offset + BLOCK - after as usize,
            lines: self.lines + u64::from(block.lines.wrapping_shl(after).count_ones()),
        };
        self.cut = std::hint::select_unpredictable(block.record_ends != 0, through, self.cut);
        self.lines += u64::from(block.lines.count_ones());
    }
}
