//! What each byte of a block would say if an element started there, worked out with AVX2 for 32 bytes at a time.

use std::arch::x86_64::*;

use bytemuck::cast;

/// Bytes that are surveyed at once.
pub const SPAN: usize = 2048;
/// What must follow them, for the second element of a pair and what is read ahead.
pub const MARGIN: usize = 4 * ROW;
const ROW: usize = 32;
pub const LENGTH: usize = SPAN + MARGIN;

#[repr(C, align(64))]
pub struct Survey {
    /// Of the element itself, with a literal's text.
    pub sizes: [u8; LENGTH],
    /// Of it and the next together.
    pub pair_sizes: [u8; LENGTH],
    /// Of the text that it stands for. Zero if one move of the given step would not do, or its size is over [`ROW`].
    pub lengths: [u8; LENGTH],
    /// Zero for a literal.
    pub distances: [u16; LENGTH],
}

impl Survey {
    pub fn new() -> Self {
        Self { sizes: [0; _], pair_sizes: [0; _], lengths: [0; _], distances: [0; _] }
    }

    /// `bytes` are up to [`SPAN`], and then the [`MARGIN`].
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn fill(&mut self, bytes: &[u8], step: u8) {
        let load = |bytes: &[u8], at: usize| cast::<[u8; ROW], __m256i>(bytes[at..at + ROW].as_chunks().0[0]);
        let all = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
        let (and, or, unless, add) = (
            |a, b| _mm256_and_si256(a, b),
            |a, b| _mm256_or_si256(a, b),
            |a, b| _mm256_andnot_si256(a, b),
            |a, b| _mm256_add_epi8(a, b),
        );
        let rows = (bytes.len().min(LENGTH) - 2) / ROW;
        let (sizes, lengths) = (self.sizes.as_chunks_mut::<ROW>().0, self.lengths.as_chunks_mut::<ROW>().0);
        for row in 0..rows {
            let own = &bytes[row * ROW..][..ROW + 2];
            let (tag, second, third) = (load(own, 0), load(own, 1), load(own, 2));
            let (kind, upper) = (and(tag, all(3)), and(_mm256_srli_epi16(tag, 2), all(63)));
            let is = |number| _mm256_cmpeq_epi8(kind, all(number));
            let size = add(and(is(0), upper), _mm256_shuffle_epi8(_mm256_set1_epi32(0x0503_0202), kind));
            let length = _mm256_blendv_epi8(add(upper, all(1)), add(and(upper, all(7)), all(4)), is(1));
            let low = unless(is(0), second);
            let high = or(and(is(1), and(_mm256_srli_epi16(tag, 5), all(7))), and(is(2), third));
            let reaches_past = _mm256_cmpeq_epi8(_mm256_max_epu8(low, length), low);
            let overlaps = unless(or(is(0), reaches_past), _mm256_cmpeq_epi8(high, all(0)));
            let is_long = or(_mm256_cmpgt_epi8(length, all(step)), _mm256_cmpgt_epi8(size, all(ROW as u8)));
            // A copy from a word back may start a run of numbers, for which there is a quicker way.
            let is_word_back = and(_mm256_cmpeq_epi8(low, all(8)), _mm256_cmpeq_epi8(high, all(0)));
            sizes[row] = cast(size);
            lengths[row] = cast(unless(or(or(overlaps, is_word_back), or(is(3), is_long)), length));
            let (even, odd) = (_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high));
            self.distances.as_chunks_mut::<ROW>().0[row] =
                cast([_mm256_permute2x128_si256(even, odd, 0x20), _mm256_permute2x128_si256(even, odd, 0x31)]);
        }
        // A shuffle picks among 16 bytes, and the next element starts within 48 of those 16's first.
        let places: __m256i = cast::<[u8; ROW], _>(std::array::from_fn(|place| place as u8 % 16));
        for row in 0..rows - 1 {
            let own = &self.sizes[row * ROW..][..2 * ROW];
            let (size, next) = (load(own, 0), add(load(own, 0), places));
            let [near, middle, far] = [0, 16, 32].map(|from| _mm256_shuffle_epi8(load(own, from), next));
            let nearer = _mm256_blendv_epi8(near, middle, _mm256_slli_epi16(next, 3));
            self.pair_sizes.as_chunks_mut::<ROW>().0[row] =
                cast(add(size, _mm256_blendv_epi8(nearer, far, _mm256_slli_epi16(next, 2))));
        }
    }
}
