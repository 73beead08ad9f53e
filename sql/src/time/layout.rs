//! The quick path for formats such as `%Y/%m/%d %H:%M:%S`, whose digits sit at fixed positions.

use wide::bytemuck::cast;
use wide::{u8x16, u16x8};

use super::format::{Item, Part};
use crate::text::{NO_BYTE, Padded, Shuffler, Span, WINDOW, Window};

/// Three registers.
pub const LONGEST: usize = 48;
/// The digits of the year, month, day, hour, minute and second, in a row.
const EPOCH: [u8; 16] = [1, 9, 7, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0];

pub const DIGIT_PAIRS: [[u8; 2]; 100] = {
    let mut pairs = [[0; 2]; 100];
    let mut value = 0;
    while value < 100 {
        pairs[value] = [b'0' + value as u8 / 10, b'0' + value as u8 % 10];
        value += 1;
    }
    pairs
};

#[derive(Clone, Debug)]
pub struct Layout {
    /// The text with `0` for every digit.
    template: [u8; 2 * WINDOW],
    /// By how much each byte may differ from the template.
    slack: [u8; 2 * WINDOW],
    pub length: usize,
    /// For each 16 bytes of text, the order that moves their digits to where [`EPOCH`] has them, and the order that moves them back.
    gathering: [[u8; 16]; 3],
    spreading: [[u8; 16]; 3],
    /// The digits of [`EPOCH`] for the parts that the format lacks.
    lacking: [u8; 16],
    shuffler: Shuffler,
}

impl Layout {
    pub fn of(items: &[Item]) -> Option<Self> {
        let (gathering, spreading, shuffler) = ([[NO_BYTE; 16]; 3], [[NO_BYTE; 16]; 3], Shuffler::default());
        let mut layout =
            Self { template: [0; _], slack: [0; _], length: 0, gathering, spreading, lacking: EPOCH, shuffler };
        for item in items {
            let start = layout.length;
            let bytes = match item {
                Item::Literal(text) => text.as_bytes(),
                Item::Number { part, width, pad: Some(b'0') } if *part as usize <= Part::Second as usize => {
                    let end = 2 * *part as usize + 4;
                    for (at, digit) in (start..).zip(end.checked_sub(*width)?..end) {
                        if layout.spreading.as_flattened().contains(&(digit as u8)) {
                            return None;
                        }
                        layout.gathering.get_mut(at / 16)?[digit] = at as u8 % 16;
                        (layout.spreading[at / 16][at % 16], layout.lacking[digit], layout.slack[at]) =
                            (digit as u8, 0, 9);
                    }
                    &b"0000"[..*width]
                }
                _ => return None,
            };
            layout.length += bytes.len();
            layout.template.get_mut(start..layout.length)?.copy_from_slice(bytes);
        }
        layout.slack[layout.length..].fill(u8::MAX);
        (8..=LONGEST).contains(&layout.length).then_some(layout)
    }

    /// The year, month, day, hour, minute and second, if `text` has exactly this layout.
    #[inline(always)]
    pub fn read(&self, text: Padded) -> Option<[u32; 6]> {
        let (window, [first, second, third]) = (text.window(0), &self.gathering);
        if text.bytes().len() != self.length || !self.fits(window, 0) {
            return None;
        }
        let [one, two]: [[u8; 16]; 2] = cast(window.bytes());
        let mut digits = self.reorder(one, first) | self.reorder(two, second) | u8x16::from_array(self.lacking);
        if self.length > WINDOW {
            let window = Some(text.window(WINDOW)).filter(|window| self.fits(*window, WINDOW))?;
            digits |= self.reorder(cast::<_, [[u8; 16]; 2]>(window.bytes())[0], third);
        }
        let pairs: u16x8 = (cast::<_, u16x8>(digits & u8x16::splat(15)) * u16x8::splat(10 << 8 | 1)) >> 8;
        let [century, year, month, day, hour, minute, second, _] = pairs.to_array();
        Some([
            u32::from(century) * 100 + u32::from(year),
            month.into(),
            day.into(),
            hour.into(),
            minute.into(),
            second.into(),
        ])
    }

    #[inline(always)]
    fn fits(&self, window: Window, at: usize) -> bool {
        window.fits(Window::at(&self.template, at), Window::at(&self.slack, at))
    }

    #[inline(always)]
    fn reorder(&self, bytes: [u8; 16], order: &[u8; 16]) -> u8x16 {
        u8x16::from_array(self.shuffler.reorder(bytes, order))
    }

    /// `parts` are those of [`clock_parts`](super::calendar::clock_parts). `slot` is long enough.
    #[inline(always)]
    pub fn print<const N: usize>(&self, parts: [u8; 8], slot: &mut [u8; N]) -> Span {
        let pairs = u16x8::from_u8x16_low(cast([parts; 2]));
        let tens = pairs.mul_keep_high(u16x8::splat(6554));
        let digits = cast(tens | (pairs - tens * u16x8::splat(10)) << 8u32);
        for ((part, template), order) in
            slot.as_chunks_mut().0.iter_mut().zip(self.template.as_chunks().0).zip(&self.spreading)
        {
            *part = (self.reorder(digits, order) | u8x16::from_array(*template)).to_array();
        }
        Span::new(0, self.length)
    }
}
