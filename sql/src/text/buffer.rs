//! Text columns as views into one buffer, which is checked for UTF-8 once.

use std::hint::select_unpredictable;

use arrow::array::StringViewArray;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use wide::bytemuck::cast_slice;
use wide::u32x4;

use super::INLINE_BYTES;
use super::views::{has_view, view_bits};
use crate::{Error, Result};

const _: () = assert!(cfg!(target_endian = "little"), "views are laid out in little-endian words");

/// Lets a view or a window be made with one load, wherever its text starts.
const PADDING: usize = super::WINDOW;

/// For a text of this length, the bytes of its view that hold text, and those that hold its length and place.
#[inline(always)]
pub(super) fn view_masks(length: usize) -> [u32x4; 2] {
    const LONG: usize = INLINE_BYTES + 1;
    const BY_LENGTH: &[[u128; 2]; LONG + 1] = &{
        const LENGTH: u128 = u32::MAX as u128;
        let mut masks = [[LENGTH << 32, !(LENGTH << 32)]; _];
        let mut length = 0;
        while length <= INLINE_BYTES {
            masks[length] = [((1 << (8 * length)) - 1) << 32, LENGTH];
            length += 1;
        }
        masks
    };
    // The compiler would make a branch of `min`.
    wide::bytemuck::cast(BY_LENGTH[select_unpredictable(length < LONG, length, LONG)])
}

/// The bytes `start..end` of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Valid UTF-8 that any number of columns can point into without a copy.
#[derive(Clone, Debug)]
pub struct TextBuffer(Buffer);

impl TextBuffer {
    /// Room to leave at the end of the bytes given to [`TextBuffer::new`], so that they need not move.
    pub const SPARE: usize = PADDING;

    /// Fails with the bytes before the first one that is not UTF-8.
    pub fn new(mut bytes: Vec<u8>) -> Result<Self, Vec<u8>> {
        if simdutf8::basic::from_utf8(&bytes).is_err() {
            let valid = std::str::from_utf8(&bytes).map_or_else(|error| error.valid_up_to(), str::len);
            bytes.truncate(valid);
            return Err(bytes);
        }
        bytes.extend_from_slice(&[0; PADDING]);
        Ok(Self(Buffer::from_vec(bytes)))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.0.len() - PADDING]
    }

    /// The bytes, and zeros after them.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.0
    }

    /// One value for each span. Spans must lie on character boundaries.
    #[inline]
    pub fn column(
        &self,
        spans: impl ExactSizeIterator<Item = Span>,
        nulls: Option<NullBuffer>,
    ) -> Result<StringViewArray> {
        let mut views = Views::new(self, spans.len());
        views.extend(spans);
        views.finish(nulls)
    }
}

/// Builds a column of views into one buffer.
pub struct Views<'a> {
    text: &'a Buffer,
    views: Vec<u32x4>,
    /// Whether every span so far lay inside the text, on character boundaries.
    sound: bool,
}

/// The view of a `span` inside `text`, and the lesser of the bytes at its ends, as signed numbers. `text` ends in [`PADDING`].
#[inline(always)]
fn view(text: &[u8], span: Span) -> Option<(u32x4, i8)> {
    let (start, end) = (span.start as usize, span.end as usize);
    if start > end || end + PADDING > text.len() {
        return None;
    }
    // SAFETY: 16 bytes from `start` and one from `end` lie in the text or its padding.
    // The compiler would check each read again.
    let (words, first, following) = unsafe {
        let first = text.as_ptr().add(start);
        (
            first.cast::<u32x4>().read_unaligned(),
            first.cast::<i8>().read_volatile(),
            text.get_unchecked(end).cast_signed(),
        )
    };
    let ([one, two, three, _], length) = (words.to_array(), end - start);
    let [text_bytes, other_bytes] = view_masks(length);
    let others = u32x4::from_array([length as u32, 0, 0, span.start]);
    Some((u32x4::from_array([one, one, two, three]) & text_bytes | others & other_bytes, first.min(following)))
}

/// As signed numbers, the bytes inside a character are below this.
const LEAST_STARTING_BYTE: i8 = 0xC0u8.cast_signed();

impl<'a> Views<'a> {
    pub fn new(text: &'a TextBuffer, rows: usize) -> Self {
        Self { text: &text.0, views: Vec::with_capacity(rows), sound: text.0.len() <= i32::MAX as usize }
    }

    /// A function of its own has the registers to itself.
    #[inline(never)]
    pub fn extend(&mut self, spans: impl ExactSizeIterator<Item = Span>) {
        let (text, mut least, mut filled) = (self.text.as_slice(), 0, self.views.len());
        self.views.reserve(spans.len());
        for (slot, span) in self.views.spare_capacity_mut().iter_mut().zip(spans) {
            let Some((view, at_ends)) = view(text, span) else {
                least = i8::MIN;
                break;
            };
            slot.write(view);
            (least, filled) = (least.min(at_ends), filled + 1);
        }
        // SAFETY: so many have just been written. `Vec::extend` would keep `least` in memory.
        unsafe { self.views.set_len(filled) };
        self.sound &= least >= LEAST_STARTING_BYTE;
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, span: Span) {
        let (view, at_ends) = view(self.text, span).unwrap_or((u32x4::ZERO, i8::MIN));
        self.views.get_mut(row).into_iter().for_each(|old| *old = view);
        self.sound &= at_ends >= LEAST_STARTING_BYTE;
    }

    /// Of the 64 values or fewer from `first` on: a bit for each that is empty, and for each that starts with `byte`.
    #[inline(always)]
    pub fn empty_or_starting_with(&self, first: usize, byte: Option<u8>) -> (u64, u64) {
        let (views, byte) = (cast_slice(self.views.get(first..).unwrap_or_default()), byte.map_or(u64::MAX, u64::from));
        let (is_empty, starts) = (|start: u64| start as u32 == 0, |start: u64| start >> 32 & 0xFF == byte);
        if !has_view(views, |start| is_empty(start) | starts(start)) {
            return (0, 0);
        }
        let empty = view_bits(views, is_empty);
        (empty, view_bits(views, starts) & !empty)
    }

    /// `valid` has a bit for each of the `rows` that is not null.
    pub fn finish_with_bits(self, valid: Vec<u64>, rows: usize) -> Result<StringViewArray> {
        let nulls = NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(valid), 0, rows));
        self.finish(Some(nulls).filter(|nulls| nulls.null_count() > 0))
    }

    fn finish(self, nulls: Option<NullBuffer>) -> Result<StringViewArray> {
        if !self.sound || nulls.as_ref().is_some_and(|nulls| nulls.len() != self.views.len()) {
            return Err(Error::failed("a batch of text is over 2 GiB, or was cut inside a character"));
        }
        let views: Vec<u128> = self.views.into_iter().map(wide::bytemuck::cast).collect();
        // SAFETY: the buffer is UTF-8, and `view` checked that every view lies inside it on character boundaries.
        // Arrow's own check would read each value again.
        Ok(unsafe { StringViewArray::new_unchecked(views.into(), [self.text.clone()].into(), nulls) })
    }
}

/// Builds a text column by appending to one buffer.
#[derive(Debug, Default)]
pub struct TextBuilder {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl TextBuilder {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes + PADDING), ends: Vec::with_capacity(rows) }
    }

    /// Where the current value is appended.
    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn end_value(&mut self) {
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn discard_value(&mut self) {
        self.bytes.truncate(self.ends.last().map_or(0, |end| *end as usize));
    }

    /// Makes the values so far those of the valid rows, with an empty one for each null.
    pub fn spread_among(&mut self, nulls: &NullBuffer) {
        self.ends.insert(0, 0);
        let mut taken = 0;
        let end = |valid: bool| {
            taken += usize::from(valid);
            self.ends.get(taken).copied().unwrap_or(0)
        };
        self.ends = nulls.iter().map(end).collect();
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> Result<StringViewArray> {
        let buffer = TextBuffer::new(self.bytes).map_err(|_| Error::failed("a value is not UTF-8 text"))?;
        let mut start = 0;
        buffer.column(self.ends.iter().map(move |&end| Span { start: std::mem::replace(&mut start, end), end }), nulls)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_column_is_valid_arrow_or_refused(text in "[a-cあ𠮷]{0,24}", start in 0usize..60, end in 0usize..60) {
            let buffer = TextBuffer::new(text.clone().into_bytes()).unwrap();
            let column = buffer.column([Span::new(start, end)].into_iter(), None);
            prop_assert_eq!(column.as_ref().ok().map(|column| column.value(0)), text.get(start..end));
            if let Ok(column) = column {
                column.to_data().validate_full().unwrap();
            }
        }
    }
}
