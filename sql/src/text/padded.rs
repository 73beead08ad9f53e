//! Short texts handled 32 bytes at a time. A loop over their bytes would be mispredicted at each end.

use arrow::array::StringViewArray;
use wide::u8x32;

use super::out::LONGEST_MOVE;
use super::{INLINE_BYTES, Out};

pub const WINDOW: usize = 32;

/// A text and whatever follows it in memory, which may be read but means nothing.
#[derive(Clone, Copy, Debug)]
pub struct Padded<'a> {
    rest: &'a [u8],
    length: usize,
}

/// Each method gives one bit for each byte.
#[derive(Clone, Copy, Debug)]
pub struct Window(u8x32);

impl Window {
    #[inline(always)]
    pub fn at(bytes: &[u8], start: usize) -> Self {
        #[cold]
        fn filled<'a>(tail: &[u8], room: &'a mut Option<[u8; WINDOW]>) -> &'a [u8; WINDOW] {
            let room = room.insert([0; WINDOW]);
            room[..tail.len()].copy_from_slice(tail);
            room
        }
        // Both ways end in a reference, so that the usual one is a plain load.
        let mut room = None;
        Self(u8x32::from_array(*match bytes.get(start..start + WINDOW).and_then(<[u8]>::first_chunk) {
            Some(window) => window,
            None => filled(bytes.get(start..).unwrap_or_default(), &mut room),
        }))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; WINDOW] {
        self.0.to_array()
    }

    /// Whether each byte differs from that of `template`, bit by bit, by no more than that of `slack`.
    #[inline(always)]
    pub fn fits(self, template: Self, slack: Self) -> bool {
        (self.0 ^ template.0).max(slack.0) == slack.0
    }

    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: [u8; N]) -> u32 {
        bytes.into_iter().fold(u8x32::splat(0), |found, byte| found | self.0.simd_eq(u8x32::splat(byte))).to_bitmask()
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> u32 {
        self.0.simd_eq(other.0).to_bitmask()
    }

    #[inline(always)]
    pub fn at_most(self, byte: u8) -> u32 {
        self.0.min(u8x32::splat(byte)).simd_eq(self.0).to_bitmask()
    }

    #[inline(always)]
    pub fn between(self, least: u8, most: u8) -> u32 {
        Self(self.0 - u8x32::splat(least)).at_most(most.wrapping_sub(least))
    }

    #[inline(always)]
    pub fn not_ascii(self) -> u32 {
        self.0.to_bitmask()
    }

    #[inline(always)]
    fn character_starts(self) -> u32 {
        !self.between(0x80, 0xBF)
    }

    /// The bytes, with `byte` in place of those in `range`.
    #[inline(always)]
    pub fn covered(self, range: std::ops::Range<usize>, byte: u8) -> [u8; WINDOW] {
        const FULL_THEN_EMPTY: [[u8; WINDOW]; 2] = [[u8::MAX; WINDOW], [0; WINDOW]];
        let before = |end: usize| Self::at(FULL_THEN_EMPTY.as_flattened(), WINDOW - end.min(WINDOW)).0;
        let inside = before(range.end) ^ before(range.start);
        (self.0 ^ ((self.0 ^ u8x32::splat(byte)) & inside)).to_array()
    }
}

/// What `test` finds in one window, or in two that follow each other.
#[inline(always)]
pub fn bits<T: Copy, const N: usize>(windows: [T; N], test: impl Fn(T) -> u32) -> u64 {
    u64::from(test(windows[0])) | if N > 1 { u64::from(test(windows[N - 1])) << WINDOW } else { 0 }
}

impl<'a> Padded<'a> {
    /// The part of `bytes` that is in `range`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], range: std::ops::Range<usize>) -> Self {
        Self { rest: &bytes[range.start..], length: bytes[range].len() }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.length]
    }

    #[inline(always)]
    pub fn part(self, range: std::ops::Range<usize>) -> Self {
        Self::new(self.rest, range)
    }

    #[inline(always)]
    pub fn window(self, start: usize) -> Window {
        Window::at(self.rest, start)
    }

    /// What `test` finds from `start` on, without the bits that lie past the text.
    #[inline(always)]
    pub fn found(self, start: usize, test: impl Fn(Window) -> u32) -> u32 {
        test(self.window(start)) & ((1u64 << self.length.saturating_sub(start).min(WINDOW)) - 1) as u32
    }

    #[inline(always)]
    pub fn has(self, test: impl Fn(Window) -> u32) -> bool {
        let (mut found, mut start) = (self.found(0, &test), WINDOW);
        while start < self.length {
            found |= self.found(start, &test);
            start += WINDOW;
        }
        found != 0
    }

    #[inline(always)]
    pub fn append_to(self, out: &mut impl Out) {
        self.append_by::<WINDOW>(out);
    }

    /// For whole values, which are often too long for one window.
    #[inline(always)]
    pub fn append_value_to(self, out: &mut impl Out) {
        self.append_by::<LONGEST_MOVE>(out);
    }

    #[inline(always)]
    fn append_by<const N: usize>(self, out: &mut impl Out) {
        match self.rest.first_chunk::<N>().filter(|_| self.length <= N) {
            Some(window) => out.put_start(window, self.length),
            None => out.put_long(self.bytes()),
        }
    }

    /// How many characters it has.
    #[inline(always)]
    pub fn characters(self) -> usize {
        let mut count = 0;
        for start in (0..self.length).step_by(WINDOW) {
            count += self.found(start, Window::character_starts).count_ones() as usize;
        }
        count
    }

    /// Where the character with this number starts, or else the end.
    #[inline(always)]
    pub fn start_of_character(self, mut number: usize) -> usize {
        for start in (0..self.length).step_by(WINDOW) {
            let starts = self.found(start, Window::character_starts);
            match number.checked_sub(starts.count_ones() as usize) {
                Some(later) => number = later,
                None => {
                    return start
                        + (0..number).fold(starts, |starts, _| starts & (starts - 1)).trailing_zeros() as usize;
                }
            }
        }
        self.length
    }

    /// 16 bytes from after a leading `-` on, and whether there is one. For an empty text that means nothing.
    #[inline(always)]
    pub fn unsigned(self) -> ([u8; 16], bool) {
        #[cold]
        fn filled(tail: &[u8], room: &mut [u8; 17]) {
            room[..tail.len()].copy_from_slice(tail);
        }
        let mut room;
        let bytes = match self.rest.first_chunk() {
            Some(bytes) => bytes,
            None => {
                room = [0; 17];
                filled(self.rest, &mut room);
                &room
            }
        };
        let negative = bytes[0] == b'-';
        (bytes[negative.into()..].as_chunks().0[0], negative)
    }

    /// Whether it is sure to sort after `least` and before `most`, by its first `N` windows and with no branch. `N` is 1 or 2.
    #[inline(always)]
    pub fn lies_between<const N: usize>(self, least: Self, most: Self) -> bool {
        #[inline(always)]
        fn follows<const N: usize>(later: Padded, earlier: Padded) -> bool {
            let pair = |start| (later.window(start).0, earlier.window(start).0);
            let mut pairs = [pair(0); N];
            pairs[N - 1] = pair((N - 1) * WINDOW);
            let differing = !bits(pairs, |(later, earlier)| later.simd_eq(earlier).to_bitmask());
            let larger = bits(pairs, |(later, earlier)| !later.min(earlier).simd_eq(later).to_bitmask());
            let first = differing.isolate_lowest_one();
            (first & larger != 0) & ((first.trailing_zeros() as usize) < later.length.min(earlier.length))
        }
        follows::<N>(self, least) & follows::<N>(most, self)
    }
}

impl PartialEq for Padded<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length
            && self.found(0, |window| !window.equals(other.window(0))) == 0
            && (self.length <= WINDOW || self.bytes() == other.bytes())
    }
}

impl<'a> From<&'a str> for Padded<'a> {
    #[inline(always)]
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl<'a> From<&'a [u8]> for Padded<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, length: bytes.len() }
    }
}

/// A text that is kept with room after it, to be handled as [`Padded`] many times.
#[derive(Clone, Debug)]
pub struct PaddedBytes(Box<[u8]>);

impl From<&[u8]> for PaddedBytes {
    fn from(bytes: &[u8]) -> Self {
        Self([bytes, &[0; WINDOW]].concat().into())
    }
}

impl PaddedBytes {
    #[inline(always)]
    pub fn get(&self) -> Padded<'_> {
        Padded { rest: &self.0, length: self.0.len() - WINDOW }
    }
}

/// The values of a text column, found with no branch on whether each lies in its view or in a buffer.
pub struct PaddedColumn<'a> {
    views: &'a [u128],
    /// The views' own bytes, then each buffer.
    sources: Vec<&'a [u8]>,
}

impl<'a> PaddedColumn<'a> {
    pub fn new(texts: &'a StringViewArray) -> Self {
        let buffers = texts.data_buffers().iter().map(|buffer| buffer.as_slice());
        Self { views: texts.views(), sources: [texts.views().inner().as_slice()].into_iter().chain(buffers).collect() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.views.len()
    }

    pub fn is_empty(&self) -> bool {
        self.views.is_empty()
    }

    /// These rows' views, if each has its whole text: a length of four bytes, and then the text.
    #[inline(always)]
    pub fn inline_views(&self, rows: std::ops::Range<usize>) -> Option<&'a [[u8; 16]]> {
        let views = &self.views[rows];
        let longest = wide::bytemuck::cast_slice::<_, [u32; 4]>(views).iter().fold(0, |most, view| view[0].max(most));
        (longest as usize <= INLINE_BYTES).then(|| wide::bytemuck::cast_slice(views))
    }

    /// Starts to fetch these rows' text, so that a slow loop over them does not wait for each in turn.
    #[inline]
    pub fn warm(&self, rows: std::ops::Range<usize>) {
        rows.filter_map(|row| self.get(row).rest.first()).for_each(crate::cpu::prefetch);
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Padded<'a> {
        let view = self.views[row];
        let length = view as u32 as usize;
        let is_inline = length <= INLINE_BYTES;
        let source = std::hint::select_unpredictable(is_inline, 0, (view >> 64) as u32 as usize + 1);
        let start = std::hint::select_unpredictable(is_inline, row * 16 + 4, (view >> 96) as usize);
        // SAFETY: a valid view names one of the buffers, and a range in it. Its own bytes are in the first source.
        // Arrow checks the views of nulls too. Checking again would take longer than most uses of the text.
        let rest = unsafe { self.sources.get_unchecked(source).get_unchecked(start..) };
        Padded { rest, length }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_follows_a_text_changes_nothing(values in prop::collection::vec("[aあ]?a{0,70}[a,\\x00\\x1fあ]{0,3}", 1..8), cut in (0usize..33, 0usize..33)) {
            let texts = StringViewArray::from_iter_values(&values);
            let column = PaddedColumn::new(&texts);
            for (row, value) in values.iter().enumerate() {
                let (text, mut copy) = (column.get(row), vec![b'x']);
                text.append_to(&mut copy);
                prop_assert_eq!(&copy[1..], value.as_bytes());
                prop_assert_eq!(text.has(|window| window.any_of([b',', 0])), value.contains([',', '\0']));
                prop_assert_eq!(text.has(|window| window.at_most(0x1f)), value.contains(['\x1f', '\0']));
                prop_assert_eq!(text.has(Window::not_ascii), !value.is_ascii());
                prop_assert_eq!(text.characters(), value.chars().count());
                let start = value.char_indices().nth(cut.0 + cut.1).map_or(value.len(), |(start, _)| start);
                prop_assert_eq!(text.start_of_character(cut.0 + cut.1), start);
                let (least, most) = (values.iter().min().unwrap(), &values[0]);
                let is_between = text.lies_between::<1>(least.as_str().into(), column.get(0)) | text.lies_between::<2>(least.as_str().into(), column.get(0));
                prop_assert!(!is_between || least < value && value < most);
                let (range, shown) = (cut.0.min(cut.1)..cut.1, value.len().min(WINDOW));
                let covered: Vec<u8> = value.bytes().enumerate().map(|(at, byte)| if range.contains(&at) { b'*' } else { byte }).collect();
                prop_assert_eq!(&text.window(0).covered(range, b'*')[..shown], &covered[..shown]);
            }
        }
    }
}
