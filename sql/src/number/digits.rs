//! The type that some numbers need.

use arrow::array::{Array, StringViewArray};
use arrow::buffer::BooleanBuffer;

use super::Number;
use crate::Type;
use crate::cpu::widened;
use crate::kernel::for_each_tile;
use crate::text::{Padded, PaddedColumn, WINDOW, set_bits};

/// How many digits it takes to hold some numbers as they are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digits {
    pub(super) whole: u64,
    pub(super) fraction: u64,
    pub(super) overflows_long: bool,
    /// Whether a number has an exponent or is a negative zero, neither of which a `long` would print.
    pub(super) has_irregular_text: bool,
}

impl Digits {
    /// `text` is a number with a decimal point or none, and no separators.
    #[inline(always)]
    pub fn of(padded: Padded) -> Self {
        match Self::of_usual(padded) {
            Some(digits) => digits,
            // What is not UTF-8 is no number either.
            None => Self::of_unusual(std::str::from_utf8(padded.bytes()).unwrap_or("\u{FFFD}")),
        }
    }

    #[cold]
    fn of_unusual(text: &str) -> Self {
        let Ok(Some(number)) = Number::read(text, None) else {
            return Self { whole: u32::MAX.into(), fraction: 0, overflows_long: true, has_irregular_text: true };
        };
        let written = text
            .split_once('.')
            .filter(|_| !text.contains(['e', 'E']))
            .map_or(0, |(_, fraction)| fraction.len() as u64);
        let overflows_long = number.scaled(0).is_none_or(|value| i64::try_from(value).is_err());
        let has_irregular_text = text.contains(['e', 'E']) || text == "-0";
        Self {
            whole: number.whole_digits(),
            fraction: number.fraction_digits().max(written),
            overflows_long,
            has_irregular_text,
        }
    }

    /// Those of a short number in the usual spelling, if it would be printed back as it is: with no leading zero or `-0`.
    #[inline(always)]
    pub fn of_usual(text: Padded) -> Option<Self> {
        let (length, window) = (text.bytes().len().min(WINDOW) as u32, text.window(0));
        let inside = !u32::MAX.unbounded_shl(length);
        let (digits, zeros) = (window.between(b'0', b'9') & inside, window.any_of(*b"0") & inside);
        let (sign, point) = (window.any_of(*b"-") & 1, window.any_of(*b".") & digits << 1 & digits >> 1);
        let is_usual = (digits | sign | point.isolate_lowest_one() == inside)
            & (digits != 0)
            & (zeros & (sign + 1) & digits >> 1 == 0)
            & (digits ^ zeros != 0 || sign == 0);
        let whole = (point | inside.wrapping_add(1)).trailing_zeros().wrapping_sub(sign);
        let fraction = length.saturating_sub(whole.wrapping_add(sign + 1));
        (is_usual & (whole <= 18) & (length < WINDOW as u32)).then_some(Self {
            whole: whole.into(),
            fraction: fraction.into(),
            overflows_long: false,
            has_irregular_text: false,
        })
    }

    /// Enough for the values that [`Digits::of_usual`] takes, if there are any, and the rows with other values.
    pub fn of_column(input: &StringViewArray) -> (Option<Self>, BooleanBuffer) {
        let (texts, mut all, mut words) = (&PaddedColumn::new(input), Self::default(), Vec::new());
        for_each_tile(input, input.nulls(), |start, rows| {
            let (digits, others) = widened(
                #[inline(always)]
                move || {
                    let (mut all, mut others) = (Self::default(), 0u64);
                    for slot in set_bits(rows) {
                        match Self::of_usual(texts.get(start + slot)) {
                            Some(digits) => all = all.or(digits),
                            None => others |= 1 << slot,
                        }
                    }
                    (all, others)
                },
            );
            all = all.or(digits);
            words.push(others);
        });
        let others = BooleanBuffer::new(words.into(), 0, input.len());
        ((all.whole > 0).then_some(all), others)
    }

    /// Enough for both.
    #[inline]
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
            overflows_long: self.overflows_long | other.overflows_long,
            has_irregular_text: self.has_irregular_text | other.has_irregular_text,
        }
    }

    /// Returns whether [`Digits::exact_type`] is certain to print every number as it was written.
    pub fn preserves_text(self) -> bool {
        self.fraction == 0 && !self.has_irregular_text
    }

    /// The precision is one of two, so that it rarely changes from one night's data to the next.
    pub fn exact_type(self) -> Option<Type> {
        match self.whole + self.fraction {
            _ if self.fraction == 0 && !self.overflows_long => Some(Type::Long),
            digits @ ..=38 => {
                Some(Type::Decimal { precision: if digits <= 18 { 18 } else { 38 }, scale: self.fraction as u8 })
            }
            _ => None,
        }
    }
}
