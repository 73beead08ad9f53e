//! Where the quotes, delimiters and line breaks are in 64 bytes, one bit a byte.

pub const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes {
    pub quotes: u64,
    pub delimiters: u64,
    pub feeds: u64,
    pub returns: u64,
}

pub trait Classify: Copy {
    fn classify(self, block: &[u8; BLOCK], delimiter: u8, quote: u8) -> Classes;

    /// Each bit is whether an odd number of bits are set up to and including it.
    #[inline(always)]
    fn running_parity(self, bits: u64) -> u64 {
        [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
    }
}

/// Work that is compiled once for each instruction set.
pub trait Job {
    type Output;

    /// Must be `#[inline(always)]`, so that it is compiled with the caller's instruction set.
    fn run(self, classifier: impl Classify) -> Self::Output;
}

/// Runs `job` with the best instructions that this processor has.
pub fn dispatch<J: Job>(job: J) -> J::Output {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = x86::Avx2::detect() {
        return hakobu_sql::cpu::widened(
            #[inline(always)]
            || job.run(avx2),
        );
    }
    job.run(Portable)
}

/// Eight bytes at a time, in ordinary registers.
#[derive(Clone, Copy)]
pub struct Portable;

impl Classify for Portable {
    #[inline(always)]
    fn classify(self, block: &[u8; BLOCK], delimiter: u8, quote: u8) -> Classes {
        const LOW_BITS: u64 = 0x7F7F_7F7F_7F7F_7F7F;
        let find = |byte: u8| {
            block.as_chunks::<8>().0.iter().enumerate().fold(0, |found, (index, word)| {
                let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
                let equal = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
                // The multiplication gathers each byte's top bit into the top byte.
                found | ((equal >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index)
            })
        };
        Classes { quotes: find(quote), delimiters: find(delimiter), feeds: find(b'\n'), returns: find(b'\r') }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm_clmulepi64_si128, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm256_cmpeq_epi8, _mm256_loadu_si256,
        _mm256_movemask_epi8, _mm256_set1_epi8,
    };

    use super::{BLOCK, Classes, Classify};

    /// Proof that the processor has the instructions below.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            hakobu_sql::cpu::has_avx2().then_some(Self(()))
        }
    }

    impl Classify for Avx2 {
        #[inline(always)]
        fn running_parity(self, bits: u64) -> u64 {
            // SAFETY: `self` proves the instruction, which touches no memory.
            unsafe {
                _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(bits.cast_signed()), _mm_cvtsi64_si128(-1), 0))
                    .cast_unsigned()
            }
        }

        #[inline(always)]
        fn classify(self, block: &[u8; BLOCK], delimiter: u8, quote: u8) -> Classes {
            // SAFETY: `self` proves AVX2, and the two unaligned loads read exactly the 64 bytes of `block`.
            unsafe {
                let halves = block.as_ptr().cast::<__m256i>();
                let (low, high) = (_mm256_loadu_si256(halves), _mm256_loadu_si256(halves.add(1)));
                macro_rules! find {
                    ($byte:expr) => {{
                        let byte = _mm256_set1_epi8($byte.cast_signed());
                        u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, byte)).cast_unsigned())
                            | u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, byte)).cast_unsigned()) << 32
                    }};
                }
                Classes {
                    quotes: find!(quote),
                    delimiters: find!(delimiter),
                    feeds: find!(b'\n'),
                    returns: find!(b'\r'),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct One([u8; BLOCK]);

    impl Job for One {
        type Output = (Classes, u64);

        #[inline(always)]
        fn run(self, classifier: impl Classify) -> Self::Output {
            let classes = classifier.classify(&self.0, b',', b'"');
            (classes, classifier.running_parity(classes.quotes))
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_instruction_set_finds_the_same_bytes(
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b",\"\r\n"[..])], BLOCK)
        ) {
            let find = |wanted| bytes.iter().enumerate().map(|(index, byte)| u64::from(*byte == wanted) << index).sum();
            let expected = Classes { quotes: find(b'"'), delimiters: find(b','), feeds: find(b'\n'), returns: find(b'\r') };
            let parity = (0..64).map(|bit| u64::from((expected.quotes << (63 - bit)).count_ones() % 2) << bit).sum();
            let expected = (expected, parity);
            let block = bytes.clone().try_into().unwrap();
            prop_assert_eq!(&dispatch(One(block)), &expected);
            prop_assert_eq!(&One(block).run(Portable), &expected);
        }
    }
}
