//! Reading and printing numbers without ever changing a value.

mod digits;
mod plain;
mod print;
mod read;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::digits::Digits;
pub use self::plain::{Plain, PlainRows};
pub use self::print::{ShortDecimals, print_decimal, print_float, print_unpadded_decimal};
pub use self::read::{Scaling, point_of, read_decimal, read_double, read_long};
use crate::Reason;
use crate::text::fold_typed;

const NOT_A_NUMBER: Reason = Reason::Borrowed("not a number; mend it at the source, or with a `replace` step");
const AMBIGUOUS: Reason =
    Reason::Borrowed("the comma could separate thousands or decimals; set `decimal_mark` to \".\" or \",\"");
const MISPLACED_SEPARATOR: Reason = Reason::Borrowed("the separators are not in groups of three; check `decimal_mark`");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Any number, exactly: `digits` × 10^`exponent`. `digits` has no zero at either end, so equal numbers are equal here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Number {
    /// Reads a number as people type it. Empty text is `None`. With no `mark`, a lone comma is refused as ambiguous.
    pub fn read(text: &str, mark: Option<DecimalMark>) -> Result<Option<Self>, Reason> {
        let text = fold_typed(text);
        if text.is_empty() {
            return Ok(None);
        }
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
        let (mantissa, exponent) = match unsigned.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&unsigned.as_bytes()[..at], unsigned[at + 1..].parse::<i32>().map_err(|_| NOT_A_NUMBER)?),
            None => (unsigned.as_bytes(), 0),
        };
        let count = |wanted: u8| mantissa.iter().filter(|byte| **byte == wanted).count();
        let mut digits = String::with_capacity(mantissa.len());
        digits.extend(mantissa.iter().filter(|byte| byte.is_ascii_digit()).map(|digit| char::from(*digit)));
        let (points, commas) = (count(b'.'), count(b','));
        if digits.is_empty() || digits.len() + points + commas < mantissa.len() {
            return Err(NOT_A_NUMBER);
        }
        if mark.is_none() && (points, commas) == (0, 1) {
            return Err(AMBIGUOUS);
        }
        let (point, separator) = if mark == Some(DecimalMark::Comma) { (b',', b'.') } else { (b'.', b',') };
        let (whole, fraction) = match mantissa.iter().position(|byte| *byte == point) {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, &[][..]),
        };
        if !fraction.iter().all(u8::is_ascii_digit) || !grouped_in_threes(whole, separator) {
            return Err(MISPLACED_SEPARATOR);
        }
        let trailing = digits.bytes().rev().take_while(|digit| *digit == b'0').count();
        digits.truncate(digits.len() - trailing);
        digits.drain(..digits.bytes().take_while(|digit| *digit == b'0').count());
        let (exponent, zero) = (i64::from(exponent) - fraction.len() as i64 + trailing as i64, digits.is_empty());
        Ok(Some(Self { negative: negative && !zero, digits, exponent: if zero { 0 } else { exponent } }))
    }

    pub fn significant_digits(&self) -> u64 {
        self.digits.len() as u64
    }

    /// How many digits stand before the point.
    pub fn whole_digits(&self) -> u64 {
        (self.digits.len() as i64 + self.exponent).max(0).unsigned_abs()
    }

    /// Whether rounding to `scale` decimals leaves it as it is. A negative scale rounds to tens, hundreds and so on.
    pub fn fits_scale(&self, scale: i32) -> bool {
        self.digits.is_empty() || -self.exponent <= scale.into()
    }

    /// How many digits must follow the point.
    pub fn fraction_digits(&self) -> u64 {
        self.exponent.min(0).unsigned_abs()
    }

    /// The number times 10^`scale`, if that is whole and fits.
    pub fn scaled(&self, scale: u8) -> Option<i128> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let shift = u32::try_from(self.exponent + i64::from(scale)).ok()?;
        let magnitude = self.digits.parse::<i128>().ok()?.checked_mul(*POWERS_OF_TEN.get(shift as usize)?)?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The shortest form with no exponent. The caller bounds the number of digits first.
    pub fn to_plain(&self) -> String {
        let (whole, fraction) = (self.whole_digits() as usize, self.fraction_digits() as usize);
        let sign = if self.negative { "-" } else { "" };
        let (before, after) = self.digits.split_at(whole.min(self.digits.len()));
        match (whole, fraction) {
            (0, 0) => "0".to_owned(),
            (_, 0) => format!("{sign}{before}{}", "0".repeat(whole - before.len())),
            (0, _) => format!("{sign}0.{}{after}", "0".repeat(fraction - after.len())),
            _ => format!("{sign}{before}.{after}"),
        }
    }

    /// The double that prints as these digits, if there is one.
    fn to_double(&self) -> Option<f64> {
        let sign = if self.negative { "-" } else { "" };
        let value: f64 = format!("{sign}0{}e{}", self.digits, self.exponent).parse().ok()?;
        prints_as(value, &self.digits).then_some(value)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let magnitude = |number: &Self| (!number.digits.is_empty(), number.digits.len() as i64 + number.exponent);
        let by_size = magnitude(self).cmp(&magnitude(other)).then_with(|| self.digits.cmp(&other.digits));
        other.negative.cmp(&self.negative).then(if self.negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// Whether `value`, the double that is nearest to `text`, gives its digits back: as its shortest form, or rounded to as many.
fn prints_as(value: f64, text: &str) -> bool {
    fn digits(text: &str) -> impl Iterator<Item = &u8> {
        let mantissa = text.as_bytes().split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or_default();
        let is_telling = |byte: &u8| matches!(byte, b'1'..=b'9');
        let mantissa = &mantissa[..mantissa.iter().rposition(is_telling).map_or(0, |last| last + 1)];
        mantissa.iter().skip_while(move |byte| !is_telling(byte)).filter(|byte| byte.is_ascii_digit())
    }
    let count = digits(text).count();
    let (is_same, decimals) = (|printed: &str| digits(printed).eq(digits(text)), count.saturating_sub(1).min(800));
    // Of two shortest forms that are equally near, programs differ in which they print.
    let is_shortest = || is_same(zmij::Buffer::new().format_finite(value)) || is_same(&format!("{value:e}"));
    value.is_normal() && count <= f64::DIGITS as usize
        || value.is_finite() && (is_shortest() || is_same(&format!("{value:.decimals$e}")))
}

fn grouped_in_threes(whole: &[u8], separator: u8) -> bool {
    let mut groups = whole.split(|byte| *byte == separator);
    let first = groups.next().unwrap_or_default();
    first.len() == whole.len()
        || matches!(first, [b'1'..=b'9', rest @ ..] if rest.len() < 3) && groups.all(|group| group.len() == 3)
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The powers of ten that a double holds.
const EXACT_POWERS: [f64; 23] = {
    let (mut powers, mut index) = ([0.0; 23], 0);
    while index < powers.len() {
        (powers[index], index) = (POWERS_OF_TEN[index] as f64, index + 1);
    }
    powers
};
