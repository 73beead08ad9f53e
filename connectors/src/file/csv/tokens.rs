//! The records and cells of some CSV text, as positions in it.

use hakobu_sql::text::{Out, Room, Shuffler, Span, WINDOW, Window, set_bits};

use super::classify::{BLOCK, Classify, Job, dispatch};
use super::scan::{Block, Dialect, STRIP, Visitor, Walk};

#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// Without its line break.
    pub span: Span,
    /// Its first entry in the list of cell ends.
    pub first_cell: u32,
    pub cells: u32,
    /// The lines before it.
    pub line: u32,
}

#[derive(Debug, Default)]
pub struct Tokens {
    pub records: Vec<Record>,
    cell_ends: Vec<u32>,
    /// One bit for each byte of the text.
    dropped: Vec<[u8; 8]>,
    /// Where text follows a closing quote.
    misplaced: Vec<u32>,
    /// The last record's quote is never closed.
    pub unclosed: bool,
    pub(super) quote: Option<u8>,
}

impl Tokens {
    /// `text` starts with a record and is under 4 GiB.
    pub fn new(dialect: &Dialect, text: &[u8]) -> Self {
        dispatch(Tokenize { dialect, text })
    }

    /// A cell with its quotes.
    #[inline]
    pub fn raw_cell(&self, record: &Record, cell: usize) -> Span {
        if cell > 0 {
            return self.later_cells(cell)(record);
        }
        Span { start: record.span.start, end: self.cell_ends[record.first_cell as usize] }
    }

    /// [`Tokens::raw_cell`] for any but a record's first.
    #[inline(always)]
    pub(super) fn later_cells(&self, cell: usize) -> impl Fn(&Record) -> Span {
        let ends = self.cell_ends.get(cell - 1..).unwrap_or_default();
        move |record| {
            let at = record.first_cell as usize;
            let end = ends[at + 1];
            Span { start: ends[at] + 1, end }
        }
    }

    #[inline]
    pub fn is_quoted(&self, text: &[u8], raw: Span) -> bool {
        text.get(raw.start as usize).copied() == self.quote && self.inside_quotes(raw).is_some()
    }

    /// For a cell that starts with a quote.
    #[inline(always)]
    pub(super) fn inside_quotes(&self, raw: Span) -> Option<Span> {
        (raw.end - raw.start >= 2).then(|| Span { start: raw.start + 1, end: raw.end - 1 })
    }

    /// A bit for each of the bytes of a window that is no text, and how many of its bytes are before `end`.
    #[inline(always)]
    fn dropped_in_window(&self, start: usize, end: usize) -> (u32, u32) {
        let bits = self.dropped.as_flattened()[start / 8..].first_chunk().map_or(0, |bits| u64::from_le_bytes(*bits));
        let inside = ((1u64 << (end - start).min(WINDOW)) - 1) as u32;
        ((bits >> (start % 8)) as u32 & inside, inside)
    }

    #[inline(always)]
    pub(super) fn has_escapes(&self, inside: Span) -> bool {
        inside.range().step_by(WINDOW).any(|start| self.dropped_in_window(start, inside.end as usize).0 != 0)
    }

    /// Appends what is between a cell's quotes, without its escapes.
    #[inline(always)]
    pub(super) fn unescape(&self, shuffler: Shuffler, text: &[u8], inside: Span, out: &mut Vec<u8>) {
        Room::fill(
            out,
            inside.range().len(),
            #[inline(always)]
            |room| {
                for start in inside.range().step_by(WINDOW) {
                    let (dropped, within) = self.dropped_in_window(start, inside.end as usize);
                    shuffler.put_without(Window::at(text, start), dropped | !within, room);
                }
            },
        );
    }

    pub fn has_malformed_cells(&self) -> bool {
        !self.misplaced.is_empty()
    }

    /// The first cell of `record` in which text follows the closing quote.
    #[inline]
    pub fn malformed_cell(&self, record: &Record) -> Option<usize> {
        let at = *self
            .misplaced
            .get(self.misplaced.partition_point(|at| *at < record.span.start))
            .filter(|at| **at < record.span.end)?;
        Some(self.cell_ends[record.first_cell as usize..].partition_point(|end| *end < at))
    }

    /// Every cell of a record, for the few lines where copying does not matter.
    pub fn texts(&self, text: &[u8], record: &Record) -> Vec<String> {
        let cell = |cell| {
            let (raw, mut bytes) = (self.raw_cell(record, cell), Vec::new());
            match self.inside_quotes(raw).filter(|_| self.is_quoted(text, raw)) {
                Some(inside) => self.unescape(Shuffler::default(), text, inside, &mut bytes),
                None => bytes.put(&text[raw.range()]),
            }
            String::from_utf8_lossy(&bytes).into_owned()
        };
        (0..record.cells as usize).map(cell).collect()
    }
}

struct Tokenize<'a> {
    dialect: &'a Dialect,
    text: &'a [u8],
}

impl Job for Tokenize<'_> {
    type Output = Tokens;

    #[inline(always)]
    fn run(self, classifier: impl Classify) -> Tokens {
        let Self { dialect, text } = self;
        let dropped = Vec::with_capacity(text.len() / BLOCK + 2);
        let tokens = Tokens { dropped, quote: dialect.quote, ..Tokens::default() };
        let mut listing = Listing { text, tokens, breaks: Vec::new(), next: Record::default(), lines: 0 };
        let strip = &mut [Block::default(); STRIP];
        let (_, unclosed) = Walk { dialect, text, visitor: Lister { strip, listing: &mut listing } }.run(classifier);
        let Listing { mut tokens, next, .. } = listing;
        if (next.span.start as usize) < text.len() {
            tokens.cell_ends.push(text.len() as u32);
            tokens.records.push(next.ended(text.len() as u32, tokens.cell_ends.len() as u32));
        }
        tokens.dropped.push([0; 8]);
        Tokens { unclosed, ..tokens }
    }
}

impl Record {
    #[inline(always)]
    fn ended(self, end: u32, cells_so_far: u32) -> Self {
        Self { span: Span { end, ..self.span }, cells: cells_so_far - self.first_cell, ..self }
    }
}

struct Listing<'a> {
    text: &'a [u8],
    tokens: Tokens,
    /// Where the records of one strip end.
    breaks: Vec<u32>,
    next: Record,
    lines: u32,
}

struct Lister<'a, 'text> {
    strip: &'a mut [Block; STRIP],
    listing: &'a mut Listing<'text>,
}

impl Visitor for Lister<'_, '_> {
    #[inline(always)]
    fn visit(&mut self, offset: usize, block: Block) {
        self.strip[offset / BLOCK % STRIP] = block;
    }

    /// In several short loops, each with few branches to mispredict.
    #[inline(always)]
    fn end_strip(&mut self, offset: usize, count: usize) {
        let (blocks, Listing { text, tokens, breaks, next, lines }) = (&self.strip[..count], &mut *self.listing);
        let (mut before, mut so_far) = ([(0, 0); STRIP], (tokens.cell_ends.len() as u32, *lines));
        let (mut records, mut misplaced) = (0, 0);
        for (before, block) in before.iter_mut().zip(blocks) {
            *before = so_far;
            so_far = (so_far.0 + block.cell_ends.count_ones(), so_far.1 + block.lines.count_ones());
            (records, misplaced) = (records + block.record_ends.count_ones() as usize, misplaced | block.misplaced);
        }
        *lines = so_far.1;
        if offset == 0 {
            // The first strip tells about how many there will be.
            let strips = text.len() / (STRIP * BLOCK) * 5 / 4;
            tokens.cell_ends.reserve(so_far.0 as usize * strips);
            tokens.records.reserve(records * strips);
        }
        tokens.dropped.extend(blocks.iter().map(|block| block.dropped.to_le_bytes()));
        list::<8>(blocks.iter().map(|block| block.cell_ends), offset, so_far.0 as usize, &mut tokens.cell_ends);
        breaks.clear();
        list::<2>(blocks.iter().map(|block| block.record_ends), offset, records, breaks);
        let mut open = *next;
        tokens.records.extend(breaks.iter().map(|&end| {
            let (index, through) = (end as usize / BLOCK % STRIP, u64::MAX >> (63 - end % 64));
            let (block, (cells, lines)) = (&self.strip[index], before[index]);
            let first_cell = cells + (block.cell_ends & through).count_ones();
            let start = end + 1 + u32::from(text.get(end as usize..end as usize + 2) == Some(b"\r\n"));
            let line = lines + (block.lines & through).count_ones();
            let following = Record { span: Span { start, end: start }, first_cell, cells: 0, line };
            std::mem::replace(&mut open, following).ended(end, first_cell)
        }));
        *next = open;
        for (index, block) in blocks.iter().enumerate().take(if misplaced == 0 { 0 } else { STRIP }) {
            tokens.misplaced.extend(set_bits(block.misplaced).map(|bit| (offset + index * BLOCK + bit) as u32));
        }
    }
}

/// Appends the position of each bit, which makes `positions` `length` long.
#[inline(always)]
fn list<const N: usize>(blocks: impl Iterator<Item = u64>, offset: usize, length: usize, positions: &mut Vec<u32>) {
    let mut filled = positions.len();
    positions.resize(length + BLOCK, 0);
    for (index, mut bits) in blocks.enumerate() {
        let (start, room) = ((offset + index * BLOCK) as u32, &mut positions[filled..][..BLOCK]);
        filled += bits.count_ones() as usize;
        // Several at a time whether or not there are as many: a loop of varying length would be mispredicted.
        for several in room.as_chunks_mut::<N>().0 {
            for position in several {
                *position = start + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }
    positions.truncate(length);
}
