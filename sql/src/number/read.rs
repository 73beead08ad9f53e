//! From text to a long, a decimal or a double.

use super::plain::{LONGEST, Plain};
use super::{DecimalMark, EXACT_POWERS, Number, POWERS_OF_TEN, prints_as};
use crate::Reason;
use crate::text::fold_typed;

pub fn point_of(mark: Option<DecimalMark>) -> u8 {
    if mark == Some(DecimalMark::Comma) { b',' } else { b'.' }
}

pub fn read_long(text: &str, mark: Option<DecimalMark>) -> Result<Option<i64>, Reason> {
    if let Ok(value) = text.parse() {
        return Ok(Some(value));
    }
    // A whole number has no decimals, so its commas can only separate thousands.
    let Some(number) = Number::read(text, mark.or(Some(DecimalMark::Point)))? else { return Ok(None) };
    if number.fraction_digits() > 0 {
        return Err("not a whole number; use a decimal type".into());
    }
    let value = number.scaled(0).and_then(|value| i64::try_from(value).ok());
    value.map(Some).ok_or("too large for a long; use a decimal type".into())
}

/// For one decimal type, by the decimals of a [`Plain`]: what its digits must be under, and are multiplied by.
#[derive(Clone, Copy)]
pub struct Scaling([(u64, i128); LONGEST]);

impl Scaling {
    pub fn new(precision: u8, scale: u8) -> Self {
        let of = |decimals: usize| {
            let shift = usize::from(scale).checked_sub(decimals)?;
            let digits = usize::from(precision).saturating_sub(shift).min(19);
            Some((POWERS_OF_TEN[digits] as u64, *POWERS_OF_TEN.get(shift)?))
        };
        Self(std::array::from_fn(|decimals| of(decimals).unwrap_or_default()))
    }
}

impl Plain {
    /// A number with spaces around it or such as `-1,234,567.5`, if it has up to 18 digits and can mean nothing else.
    pub fn of_dressed(text: &str, mark: Option<DecimalMark>) -> Option<Self> {
        let (text, point) = (text.trim_ascii(), point_of(mark));
        let (unsigned, separator) = (text.strip_prefix('-').unwrap_or(text).as_bytes(), b'.' ^ b',' ^ point);
        let at = unsigned.iter().position(|byte| *byte == point);
        let (whole, fraction) = at.map_or((unsigned, &[][..]), |at| (&unsigned[..at], &unsigned[at + 1..]));
        let (first, groups) = match whole.as_rchunks::<4>() {
            (first @ [b'1'..=b'9', ..], groups @ [.., [last, ..]]) if *last == separator => (first, groups),
            _ => (Some(whole).filter(|whole| !whole.is_empty())?, &[][..]),
        };
        let is_clear = mark.is_some() || at.is_some() || groups.len() != 1;
        let is_short = first.len() + 3 * groups.len() + fraction.len() <= 18;
        if !is_clear || !is_short || groups.iter().any(|group| group[0] != separator) {
            return None;
        }
        let add = |number: u64, digits: &[u8]| {
            digits
                .iter()
                .try_fold(number, |number, digit| Some(10 * number + u64::from(char::from(*digit).to_digit(10)?)))
        };
        let digits = add(groups.iter().try_fold(add(0, first)?, |number, group| add(number, &group[1..]))?, fraction)?;
        Some(Self { digits, decimals: fraction.len(), negative: unsigned.len() < text.len() })
    }

    #[inline(always)]
    fn signed(self) -> i64 {
        if self.negative { -self.digits.cast_signed() } else { self.digits.cast_signed() }
    }

    #[inline(always)]
    pub fn to_long(self) -> Option<i64> {
        (self.decimals == 0).then(|| self.signed())
    }

    #[inline(always)]
    pub fn to_decimal(self, scaling: &Scaling) -> Option<i128> {
        let (limit, factor) = *scaling.0.get(self.decimals)?;
        (self.digits < limit).then(|| i128::from(self.signed()) * factor)
    }

    /// Up to 15 digits both operands are exact, so the one division rounds correctly.
    #[inline(always)]
    pub fn to_double(self) -> Option<f64> {
        let near = (self.digits.cast_signed() as f64 / EXACT_POWERS.get(self.decimals)?).to_bits();
        let magnitude = if self.digits < 1_000_000_000_000_000 { near } else { self.nearest(near)? };
        Some(f64::from_bits(magnitude | u64::from(self.negative) << 63))
    }

    /// The bits of the nearest double, if that gives these digits back. Those that are `near` are one off at most.
    #[inline(always)]
    fn nearest(self, near: u64) -> Option<u64> {
        const LEADING: u64 = 1 << 52;
        // Both are scaled to whole numbers, in which doubles lie `step` apart and these digits' last is worth `1 << shift`.
        // They overflow, but their small difference is exact.
        let (step, mantissa) = ((POWERS_OF_TEN[self.decimals] >> self.decimals) as i64, near % LEADING + LEADING);
        let shift = 1075u32.checked_sub((near / LEADING) as u32 + self.decimals as u32)?;
        let error =
            self.digits.unbounded_shl(shift).cast_signed().wrapping_sub(step.wrapping_mul(mantissa.cast_signed()));
        let steps = i64::from(2 * error > step) - i64::from(2 * error < -step);
        let left = 2 * (error - steps * step).unsigned_abs();
        // Below a power of two, doubles lie closer.
        let is_sure = (left < step.cast_unsigned()) & (left.unbounded_shr(shift) == 0) & (mantissa > LEADING + 1);
        is_sure.then(|| near.wrapping_add_signed(steps))
    }
}

pub fn read_decimal(text: &str, precision: u8, scale: u8, mark: Option<DecimalMark>) -> Result<Option<i128>, Reason> {
    let Some(number) = Number::read(text, mark)? else { return Ok(None) };
    if number.fraction_digits() > u64::from(scale) {
        return Err(format!(
            "has more than {scale} decimals, and decimal({precision},{scale}) would round it; raise the scale"
        )
        .into());
    }
    let value = number.scaled(scale).filter(|_| number.whole_digits() <= u64::from(precision.saturating_sub(scale)));
    value.map(Some).ok_or_else(|| format!("too large for decimal({precision},{scale}); raise the precision").into())
}

pub fn read_double(text: &str, mark: Option<DecimalMark>) -> Result<Option<f64>, Reason> {
    // Most spellings that are not plain are a double as some program printed it.
    if mark != Some(DecimalMark::Comma)
        && let Ok(value) = text.parse::<f64>()
        && prints_as(value, text)
    {
        return Ok(Some(value));
    }
    let Some(number) = Number::read(text, mark)? else { return Ok(None) };
    let value = number.to_double().ok_or("a double cannot hold all of its digits; use a decimal type")?;
    // A zero has its sign only in the text.
    Ok(Some(if fold_typed(text).starts_with('-') { -value.abs() } else { value }))
}
