//! Printing numbers with all of their digits and no exponent.

use std::io::Write;

use wide::bytemuck::cast;
use wide::u8x16;

use super::EXACT_POWERS;
use crate::text::{NO_BYTE, Shuffler, Span};

/// The shortest digits that read back as `value`, with no exponent.
#[inline]
pub fn print_float(value: impl zmij::Float + std::fmt::Display + Into<f64>, out: &mut Vec<u8>) {
    let (mut buffer, size) = (zmij::Buffer::new(), value.into().abs());
    match buffer.format(value) {
        // To look at the text so soon after it was written would take longer than to reckon what it holds.
        text if (1e-4..1e12).contains(&size) => {
            out.extend_from_slice(&text.as_bytes()[..text.len() - ".0".len() * usize::from(size as i64 as f64 == size)])
        }
        "inf" => out.extend_from_slice(b"Infinity"),
        "-inf" => out.extend_from_slice(b"-Infinity"),
        // Writing to a Vec cannot fail.
        text if text.contains('e') => drop(write!(out, "{value}")),
        text => out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes()),
    }
}

/// Lays out numbers of up to 14 digits in one register, with no branch on how many they are.
pub struct ShortDecimals {
    /// By the sign, and by which of 16 digits is the first that is no zero.
    layouts: [[Layout; 17]; 2],
    scale: u8,
    shuffler: Shuffler,
}

#[derive(Clone, Copy)]
struct Layout {
    /// Which digit each byte is.
    order: [u8; 16],
    /// The text with `0` for every digit.
    template: [u8; 16],
    /// Zero if the number has too many digits.
    length: usize,
}

/// One a byte, the highest first.
pub type ShortDigits = [u8; 16];

impl ShortDecimals {
    const MOST_DIGITS: usize = 14;

    pub fn new(scale: u8) -> Option<Self> {
        let point = 16 - Some(usize::from(scale)).filter(|scale| *scale < Self::MOST_DIGITS)?;
        let layout = |is_negative: bool, first: usize| {
            let mut layout = Layout { order: [NO_BYTE; 16], template: [0; 16], length: 0 };
            if first >= 16 - Self::MOST_DIGITS {
                let digits = |places: std::ops::Range<usize>| places.map(|place| (place as u8, b'0'));
                let whole =
                    is_negative.then_some((NO_BYTE, b'-')).into_iter().chain(digits(first.min(point - 1)..point));
                for byte in whole.chain((scale > 0).then_some((NO_BYTE, b'.'))).chain(digits(point..16)) {
                    (layout.order[layout.length], layout.template[layout.length]) = byte;
                    layout.length += 1;
                }
            }
            layout
        };
        let layouts = [false, true].map(|is_negative| std::array::from_fn(|first| layout(is_negative, first)));
        Some(Self { layouts, scale, shuffler: Shuffler::default() })
    }

    /// In two short loops, of which the second takes several numbers at a time. A number that is too long gets all nines.
    #[inline(always)]
    pub fn digits(values: &[impl Copy + Into<i128>]) -> Vec<ShortDigits> {
        const MOST: u64 = 10u64.pow(16) - 1;
        let mut fours = vec![[0u32; 4]; values.len()];
        for (fours, value) in fours.iter_mut().zip(values) {
            let magnitude = i64::try_from((*value).into()).map_or(MOST, |value| value.unsigned_abs().min(MOST));
            let (high, low) = ((magnitude / 100_000_000) as u32, (magnitude % 100_000_000) as u32);
            *fours = [high / 10_000, high % 10_000, low / 10_000, low % 10_000];
        }
        for four in fours.as_flattened_mut() {
            let hundreds = (*four * 5243) >> 19;
            let pairs = hundreds | (*four - hundreds * 100) << 16;
            let tens = (pairs * 103) >> 10 & 0xF_000F;
            *four = tens | (pairs - tens * 10) << 8;
        }
        fours.into_iter().map(cast).collect()
    }

    #[inline(always)]
    pub fn print(&self, digits: ShortDigits, is_negative: bool, slot: &mut [u8; 16]) -> Option<Span> {
        let first = u8x16::from_array(digits).simd_eq(u8x16::splat(0)).to_bitmask().trailing_ones();
        let layout = &self.layouts[usize::from(is_negative)][first as usize];
        let placed = u8x16::from_array(self.shuffler.reorder(digits, &layout.order));
        *slot = (placed | u8x16::from_array(layout.template)).to_array();
        (layout.length > 0).then(|| Span::new(0, layout.length))
    }

    /// Likewise, without zeros at the end of the fraction.
    #[inline(always)]
    pub fn print_shortest(&self, digits: ShortDigits, is_negative: bool, slot: &mut [u8; 16]) -> Option<Span> {
        let (span, scale) = (self.print(digits, is_negative, slot)?, u32::from(self.scale));
        let zeros = (u8x16::from_array(digits).simd_eq(u8x16::splat(0)).to_bitmask() as u16).leading_ones();
        Some(Span { end: span.end - zeros.min(scale) - u32::from((zeros >= scale) & (scale > 0)), ..span })
    }

    /// The magnitude of a double at this scale, or else a number that is too long. No two short numbers read as one double.
    #[inline(always)]
    pub fn scaled(&self, value: f64) -> i64 {
        // Adding this rounds to a whole number, which is then in the low bits.
        const WHOLE: f64 = (1u64 << 52) as f64;
        let power = EXACT_POWERS[usize::from(self.scale) % 16];
        let rounded = value.abs() * power + WHOLE;
        let is_exact = (rounded < WHOLE + EXACT_POWERS[Self::MOST_DIGITS]) & ((rounded - WHOLE) / power == value.abs());
        if is_exact { (rounded.to_bits() - WHOLE.to_bits()).cast_signed() } else { i64::MAX }
    }
}

pub fn print_decimal(value: i128, scale: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let magnitude = value.unsigned_abs();
    let digits = match u64::try_from(magnitude) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(magnitude),
    };
    if value < 0 {
        out.push(b'-');
    }
    let scale = usize::from(scale);
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Like [`print_decimal`], without trailing zeros after the point, and without the point if no decimals remain.
pub fn print_unpadded_decimal(value: i128, scale: u8, output: &mut Vec<u8>) {
    print_decimal(value, scale, output);

    if scale > 0 {
        while output.pop_if(|byte| *byte == b'0').is_some() {}
        output.pop_if(|byte| *byte == b'.');
    }
}
