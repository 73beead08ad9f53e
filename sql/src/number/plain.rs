//! The quick path for numbers in the usual spelling, such as `-12.50`.

use wide::bytemuck::{cast, cast_slice_mut};
use wide::u8x16;

use crate::text::{NO_BYTE, PaddedColumn, Shuffler, WINDOW};

/// A number of up to 24 bytes after its sign, whose digits fit a long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    /// All of them as one number, and how many follow the point.
    pub(super) digits: u64,
    pub(super) decimals: usize,
    pub(super) negative: bool,
}

const ROWS: usize = 64;
const SHORT: usize = 16;
const WORDS: usize = 3;
pub(super) const LONGEST: usize = 8 * WORDS;
const EACH_BYTE: u64 = u64::MAX / 255;

/// Where a view's own text starts.
const IN_VIEW: usize = 4;

/// By a text's length, the order of bytes that puts it at the end of 16, after zeros.
static AT_THE_END: [[u8; SHORT]; SHORT + 1] = orders(0);
/// Likewise for the digits in a view, without and with a sign before them.
static FROM_VIEW: [[[u8; SHORT]; SHORT + 1]; 2] = [orders(IN_VIEW), orders(IN_VIEW + 1)];

const fn orders(start: usize) -> [[u8; SHORT]; SHORT + 1] {
    let (mut orders, mut index) = ([[NO_BYTE; SHORT]; SHORT + 1], 0);
    while index < (SHORT + 1) * SHORT {
        let (length, from) = (index / SHORT, index % SHORT);
        if from < length {
            orders[length][SHORT - length + from] = (start + from) as u8;
        }
        index += 1;
    }
    orders
}

/// The [`Plain`] numbers of 64 rows. Each step is a loop over all of them, which the compiler can widen.
pub struct PlainRows {
    /// Each text's bytes, less `0`, at the end of three words. In the end, the last holds all digits as one number.
    words: [[u64; ROWS]; WORDS],
    decimals: [u64; ROWS],
    /// Not zero for a row that is not plain.
    flaws: [u64; ROWS],
    negative: [bool; ROWS],
    /// Whether the rows before these had a text that is not [`SHORT`], but could be plain.
    were_long: bool,
}

impl Default for PlainRows {
    fn default() -> Self {
        Self { words: [[0; _]; _], decimals: [0; _], flaws: [0; _], negative: [false; _], were_long: false }
    }
}

impl PlainRows {
    /// Takes the rows from `start` on. With no `point`, only whole numbers are plain.
    #[inline(always)]
    pub fn read(&mut self, texts: &PaddedColumn, start: usize, point: Option<u8>) {
        let count = ROWS.min(texts.len() - start);
        if !self.were_long {
            let lengths = match texts.inline_views(start..start + count) {
                Some(views) => self.take_inline(views),
                None => self.take_short(texts, start, count),
            };
            match lengths {
                ..8 => return self.add_up::<2>(point),
                8..SHORT => return self.add_up::<1>(point),
                _ => {}
            }
        }
        self.were_long = self.take_long(texts, start, count) >= SHORT;
        self.add_up::<0>(point);
    }

    /// Gives the bits of all lengths less one, leaving out empty texts.
    #[inline(always)]
    fn take_short(&mut self, texts: &PaddedColumn, start: usize, count: usize) -> usize {
        let (shuffler, mut lengths) = (Shuffler::default(), 0);
        for slot in 0..count.min(ROWS) {
            let text = texts.get(start + slot);
            let (bytes, negative) = text.unsigned();
            let last = text.bytes().len().wrapping_sub(1 + usize::from(negative));
            let digits = (u8x16::from_array(bytes) ^ u8x16::splat(b'0')).to_array();
            [self.words[1][slot], self.words[2][slot]] = cast(shuffler.reorder(digits, &AT_THE_END[last % SHORT + 1]));
            (self.flaws[slot], self.negative[slot]) = ((last / SHORT) as u64, negative);
            lengths |= last.cast_signed().max(0).cast_unsigned();
        }
        lengths
    }

    /// Likewise, with no text to look for.
    #[inline(always)]
    fn take_inline(&mut self, views: &[[u8; SHORT]]) -> usize {
        let (shuffler, mut longest) = (Shuffler::default(), 0);
        for (slot, view) in views.iter().take(ROWS).enumerate() {
            let negative = view[IN_VIEW] == b'-';
            let length = usize::from(view[0]).wrapping_sub(negative.into()) % SHORT;
            let digits = (u8x16::from_array(*view) ^ u8x16::splat(b'0')).to_array();
            let order = &FROM_VIEW[usize::from(negative)][length];
            [self.words[1][slot], self.words[2][slot]] = cast(shuffler.reorder(digits, order));
            (self.flaws[slot], self.negative[slot], longest) = (u64::from(length == 0), negative, length.max(longest));
        }
        longest.saturating_sub(1)
    }

    /// Likewise. The texts are first laid after zeros, and then read up to their ends.
    #[inline(always)]
    fn take_long(&mut self, texts: &PaddedColumn, start: usize, count: usize) -> usize {
        let (mut laid, mut lengths) = ([[b'0'; LONGEST + WINDOW]; ROWS], [0; ROWS]);
        for slot in 0..count.min(ROWS) {
            let text = texts.get(start + slot);
            let negative = text.bytes().first() == Some(&b'-');
            laid[slot][LONGEST..].copy_from_slice(&text.window(negative.into()).bytes());
            (lengths[slot], self.negative[slot]) = (text.bytes().len() - usize::from(negative), negative);
        }
        for (slot, (laid, length)) in laid.iter().zip(lengths).enumerate() {
            for (words, word) in self.words.iter_mut().zip(laid[length.min(LONGEST)..].as_chunks().0) {
                words[slot] = u64::from_le_bytes(*word) ^ (EACH_BYTE * u64::from(b'0'));
            }
            self.flaws[slot] = u64::from(length.wrapping_sub(1) >= LONGEST);
        }
        lengths.iter().fold(0, |all, length| all | length.saturating_sub(1))
    }

    /// The words before `FIRST` are taken as zero.
    #[inline(always)]
    fn add_up<const FIRST: usize>(&mut self, point: Option<u8>) {
        if let Some(point) = point {
            self.drop_points::<FIRST>(point);
        }
        for words in &mut self.words[FIRST..] {
            self.flaws.iter_mut().zip(&*words).for_each(|(flaws, word)| *flaws |= not_digits(*word));
            cast_slice_mut(words).iter_mut().for_each(|two: &mut u16| *two = two.wrapping_mul(10 << 8 | 1) >> 8);
            cast_slice_mut(words).iter_mut().for_each(|four: &mut u32| *four = four.wrapping_mul(100 << 16 | 1) >> 16);
            words.iter_mut().for_each(|eight| *eight = u64::from(*eight as u32) * 10_000 + (*eight >> 32));
        }
        let [high, middle, low] = &mut self.words;
        if FIRST <= 1 {
            low.iter_mut().zip(middle).for_each(|(low, middle)| *low += u64::from(*middle as u32) * 100_000_000);
        }
        if FIRST == 0 {
            const SIXTEEN_DIGITS: u64 = 10u64.pow(16);
            for ((low, high), flaws) in low.iter_mut().zip(high).zip(&mut self.flaws) {
                *low = low.wrapping_add(high.wrapping_mul(SIXTEEN_DIGITS));
                *flaws |= u64::from(*high > i64::MAX.cast_unsigned() / SIXTEEN_DIGITS) | *low >> 63;
            }
        }
    }

    /// Moves what is before a point up by one byte, over it. Of two points, one stays.
    #[inline(always)]
    fn drop_points<const FIRST: usize>(&mut self, point: u8) {
        let points = EACH_BYTE * u64::from(point ^ b'0');
        for slot in 0..ROWS {
            let (mut moved, mut is_before) = (0, false);
            for index in (FIRST..WORDS).rev() {
                let (word, earlier) =
                    (self.words[index][slot], if index > FIRST { self.words[index - 1][slot] } else { 0 });
                let found = (word ^ points).wrapping_sub(EACH_BYTE) & !(word ^ points) & EACH_BYTE << 7;
                // The bytes up to the first point and with it. Without one, none.
                let through = if found == 0 { 0 } else { found ^ (found - 1) };
                let moving = if is_before { u64::MAX } else { through };
                self.words[index][slot] = (word << 8 | earlier >> 56) & moving | word & !moving;
                self.flaws[slot] |= if index + 1 == WORDS { moving >> 63 } else { 0 };
                (moved, is_before) = (moved + u64::from(moving.count_ones()) / 8, moving != 0);
            }
            self.decimals[slot] = if is_before { 8 * (WORDS - FIRST) as u64 - moved } else { 0 };
        }
    }

    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Plain> {
        let slot = slot % ROWS;
        let (digits, decimals) = (self.words[WORDS - 1][slot], self.decimals[slot] as usize);
        (self.flaws[slot] == 0).then_some(Plain { digits, decimals, negative: self.negative[slot] })
    }
}

/// Not zero if a byte is over nine.
#[inline(always)]
fn not_digits(word: u64) -> u64 {
    (word.wrapping_add(EACH_BYTE * (0x80 - 10)) | word) & EACH_BYTE << 7
}
