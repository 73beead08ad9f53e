//! Taking single bytes out of a text, or putting one in before each, eight bytes at a time.

use wide::u8x16;

use super::{Out, Padded, WINDOW, Window};

/// In an order of bytes, it stands for a zero.
pub const NO_BYTE: u8 = 0x80;

/// For each byte, the positions of its clear bits.
static KEPT: [[u8; 16]; 256] = orders(false);
/// For each byte, the positions 0 to 7, with an 8 before each one whose bit is set.
static SPREAD: [[u8; 16]; 256] = orders(true);

const fn orders(spreads: bool) -> [[u8; 16]; 256] {
    let (mut table, mut marks) = ([[0; 16]; 256], 0);
    while marks < 256 {
        let (mut bit, mut filled) = (0, 0);
        while bit < 8 {
            let is_marked = marks >> bit & 1 == 1;
            if is_marked && spreads {
                (table[marks][filled], filled) = (8, filled + 1);
            }
            if !is_marked || spreads {
                (table[marks][filled], filled) = (bit, filled + 1);
            }
            bit += 1;
        }
        marks += 1;
    }
    table
}

/// Knows whether the processor can reorder bytes in one step. That is quick only inside [`widened`](crate::cpu::widened).
#[derive(Clone, Copy, Debug)]
pub struct Shuffler {
    #[cfg(target_arch = "x86_64")]
    has_instruction: bool,
}

impl Default for Shuffler {
    #[inline(always)]
    fn default() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            has_instruction: is_x86_feature_detected!("ssse3"),
        }
    }
}

impl Shuffler {
    /// Each of `order` is the position of a byte, or [`NO_BYTE`].
    #[inline(always)]
    pub fn reorder(self, bytes: [u8; 16], order: &[u8; 16]) -> [u8; 16] {
        #[cfg(target_arch = "x86_64")]
        if self.has_instruction {
            use wide::bytemuck::cast;
            // SAFETY: the processor has the instruction, which touches no memory.
            return cast(unsafe { std::arch::x86_64::_mm_shuffle_epi8(cast(bytes), cast(*order)) });
        }
        #[cfg(target_arch = "x86_64")]
        std::hint::cold_path();
        portable(bytes, order)
    }

    /// Appends the bytes of `window` whose bit in `dropped` is clear.
    #[inline(always)]
    pub fn put_without(self, window: Window, dropped: u32, out: &mut impl Out) {
        for (index, eight) in window.bytes().as_chunks::<8>().0.iter().enumerate() {
            let (bytes, dropped) =
                (u128::from(u64::from_le_bytes(*eight)).to_le_bytes(), (dropped >> (8 * index)) as u8);
            out.put_start(&self.reorder(bytes, &KEPT[usize::from(dropped)]), dropped.count_zeros() as usize);
        }
    }

    /// Appends `text` with `escape` before each byte that `test` finds.
    #[inline(always)]
    pub fn put_escaped(self, text: Padded, test: impl Fn(Window) -> u32, escape: u8, out: &mut impl Out) {
        for start in (0..text.bytes().len()).step_by(WINDOW) {
            let (marked, inside) = (text.found(start, &test), text.found(start, |_| u32::MAX));
            for (index, eight) in text.window(start).bytes().as_chunks::<8>().0.iter().enumerate() {
                let bytes = (u128::from(escape) << 64 | u128::from(u64::from_le_bytes(*eight))).to_le_bytes();
                let (marked, inside) = ((marked >> (8 * index)) as u8, (inside >> (8 * index)) as u8);
                let count = (marked.count_ones() + inside.count_ones()) as usize;
                out.put_start(&self.reorder(bytes, &SPREAD[usize::from(marked)]), count);
            }
        }
    }
}

#[inline(always)]
fn portable(bytes: [u8; 16], order: &[u8; 16]) -> [u8; 16] {
    u8x16::from_array(bytes).shuffle_zeroing(u8x16::from_array(*order)).to_array()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn bytes_are_dropped_and_marked_as_one_by_one(bytes: [u8; 32], bits: u32, length in 0usize..40) {
            let (shuffler, window, is_set) = (Shuffler::default(), Window::at(&bytes, 0), |at: usize| bits >> at & 1 == 1);
            let order = &bytes.first_chunk().unwrap().map(|byte| if byte > 200 { NO_BYTE } else { byte % 16 });
            prop_assert_eq!(shuffler.reorder(*bytes.last_chunk().unwrap(), order), portable(*bytes.last_chunk().unwrap(), order));
            let (mut without, mut escaped) = (Vec::new(), Vec::new());
            shuffler.put_without(window, bits, &mut without);
            prop_assert_eq!(without, (0..32).filter(|at| !is_set(*at)).map(|at| bytes[at]).collect::<Vec<_>>());
            let twice = [bytes, bytes].concat();
            shuffler.put_escaped(Padded::new(&twice, 0..length), |_| bits, 7, &mut escaped);
            let each = (0..length).flat_map(|at| is_set(at % 32).then_some(7).into_iter().chain([twice[at]]));
            prop_assert_eq!(escaped, each.collect::<Vec<_>>());
        }
    }
}
