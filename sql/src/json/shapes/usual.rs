//! Where a value of the usual kind ends, found with hardly a branch.

use std::hint::select_unpredictable;

use crate::json::needs_escape;
use crate::json::scan::escaped_bytes;
use crate::text::{Padded, WINDOW, Window, bits};

/// The end of a `null`, or of a string within so many windows, that starts `at`. `None` also for rare escapes.
/// The end may lie past that of the text.
#[inline(always)]
pub fn usual_string<const WINDOWS: usize>(text: Padded, at: usize) -> Option<usize> {
    const NULL: &[u8; WINDOW] = b"null                            ";
    let windows: [Window; WINDOWS] = std::array::from_fn(
        #[inline(always)]
        |index| text.window(at + index * WINDOW),
    );
    let is_null = windows[0].equals(Window::at(NULL, 0)) & 15 == 15;
    let quotes = bits(windows, |window| window.any_of(*b"\""));
    let stop = (bits(windows, needs_escape) & !1).trailing_zeros();
    if is_null | (quotes & quotes.unbounded_shr(stop) & 1 == 1) {
        return Some(at + select_unpredictable(is_null, 4, stop as usize + 1));
    }
    let (mut start, mut first_is_escaped) = (at + 1, false);
    while quotes & 1 == 1 && start < text.bytes().len() {
        let window = text.window(start);
        let escaped = escaped_bytes(window.any_of(*b"\\"), first_is_escaped);
        let wrong = window.at_most(0x1F) | escaped as u32 & !window.any_of(*b"\"\\/n");
        let stop = (window.any_of(*b"\"") & !escaped as u32 | wrong).trailing_zeros();
        if stop < WINDOW as u32 {
            return (wrong >> stop & 1 == 0).then_some(start + stop as usize + 1);
        }
        (start, first_is_escaped) = (start + WINDOW, escaped >> WINDOW != 0);
    }
    None
}

/// The end of a short number without an exponent that starts `at`. It may lie past that of the text.
#[inline(always)]
pub fn usual_number(text: Padded, at: usize) -> Option<usize> {
    let window = text.window(at);
    let (digits, sign) = (window.between(b'0', b'9'), window.any_of(*b"-") & 1);
    // Adding its first bit to a run of digits gives the bit after it.
    let after_whole = digits.wrapping_add(sign + 1) & !digits;
    let end = (digits | sign | window.any_of(*b".") & after_whole & digits >> 1).wrapping_add(1);
    let leading_zero = window.any_of(*b"0") & (sign + 1) & digits >> 1;
    let wrong = !digits & (sign + 1)
        | leading_zero
        | (window.any_of(*b"eE") | 1 << (WINDOW - 1) | 1 << (WINDOW - 2)) & end & end.wrapping_neg();
    (wrong == 0 && end != 0).then(|| at + end.trailing_zeros() as usize)
}
