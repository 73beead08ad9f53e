//! Kernels from text to text, and the buffers that text columns are built in.

mod buffer;
pub mod case;
mod class_run;
mod copy;
pub mod hash;
pub mod mask;
pub mod normalize;
mod out;
mod padded;
pub mod pattern;
mod prefixed;
pub mod replace;
mod sequence;
mod shuffle;
mod views;

use std::borrow::Cow;

pub use buffer::{Span, TextBuffer, TextBuilder, Views};
pub use copy::{buffered_bytes_of, compact, from_offsets, gather, to_offsets};
pub use out::{Out, Room};
pub use padded::{Padded, PaddedBytes, PaddedColumn, WINDOW, Window, bits};
pub use prefixed::{PREFIX, view_prefixed};
pub use shuffle::{NO_BYTE, Shuffler};
pub use views::{append_all, extent, fill_nulls, patched, rows_with, views_equal, views_where};

/// The longest text that lies in its view rather than in a buffer.
pub const INLINE_BYTES: usize = arrow::array::MAX_INLINE_VIEW_LEN as usize;

/// The position of each bit that is set, from the lowest.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        bit
    })
}

/// Trims a typed number, date or flag, and turns its full-width letters, digits and signs into ASCII.
pub fn fold_typed(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    // Each character that is changed starts with one of these bytes, and no kanji does.
    if !text.bytes().any(|byte| matches!(byte, 0xC2 | 0xE2 | 0xE3 | 0xEF)) {
        return Cow::Borrowed(text);
    }
    let fold = |character: char| match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xFEE0).unwrap_or(character),
        '−' => '-',
        '\u{3000}' | '\u{A0}' | '\u{202F}' => ' ',
        other => other,
    };
    let mut folded = String::with_capacity(text.len());
    folded.extend(text.chars().map(fold));
    Cow::Owned(folded)
}

/// Lowercase hexadecimal digits, two a byte.
#[inline]
pub fn print_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    crate::cpu::widened(
        #[inline(always)]
        || {
            for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
                *pair = [digit(byte >> 4), digit(byte & 15)];
            }
        },
    );
}
