//! Parquet's bit-level encodings: the hybrid of runs and packed bits, and packed deltas.

use std::ops::Range;

use arrow::buffer::NullBuffer;
use hakobu_sql::cpu::widened;

const MINIBLOCK: usize = 32;
const MINIBLOCKS: usize = 4;
const DELTA_BLOCK: usize = MINIBLOCK * MINIBLOCKS;

/// Does `work` with a number of bits as a constant, so that every shift is one too. It is under so many whole bytes, or the `most`.
macro_rules! with_constant {
    ($width:ident as $name:ident, in bytes [$($bytes:literal)*] or $most:literal, $work:expr) => {
        match $width / 8 {
            $($bytes => with_constant!($width as $name, $bytes [0 1 2 3 4 5 6 7], $work),)*
            _ => { const $name: usize = $most; $work }
        }
    };
    ($width:ident as $name:ident, $bytes:literal [$($bits:literal)*], $work:expr) => {
        match $width % 8 {
            $($bits => { const $name: usize = 8 * $bytes + $bits; $work })*
            _ => {}
        }
    };
}

pub fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), out);
}

/// Appends the low `width` bits of each value. The number of values is a multiple of eight.
#[inline]
fn pack<T: Copy + Into<u64>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    #[inline(never)]
    fn by<const WIDTH: usize, T: Copy + Into<u64>>(values: &[T], out: &mut Vec<u8>) {
        out.reserve(values.len() / 8 * WIDTH);
        for eight in values.as_chunks::<8>().0 {
            let mut words = [0u64; 9];
            for (index, value) in eight.iter().map(|value| (*value).into()).enumerate() {
                let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
                words[word] |= value << shift;
                words[word + 1] |= if shift + WIDTH > 64 { value >> (64 - shift) } else { 0 };
            }
            out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
        }
    }
    with_constant!(width as WIDTH, in bytes [0 1 2 3 4 5 6 7] or 64, by::<WIDTH, T>(values, out))
}

/// Appends the numbers at `places` among those of `width` bits that are packed in `bytes`. `width` is 32 at most.
pub fn unpack(bytes: &[u8], width: usize, places: Range<usize>, out: &mut Vec<u32>) {
    #[inline(always)]
    fn eight<const WIDTH: usize>(bytes: &[u8]) -> [u32; 8] {
        let mut words = [[0; 8]; 5];
        words.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
        std::array::from_fn(|index| {
            let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
            let high = if shift + WIDTH > 64 { u64::from_le_bytes(words[word + 1]) << (64 - shift) } else { 0 };
            ((u64::from_le_bytes(words[word]) >> shift | high) & ((1 << WIDTH) - 1)) as u32
        })
    }
    #[inline(never)]
    fn by<const WIDTH: usize>(bytes: &[u8], eights: usize, out: &mut Vec<u32>) {
        let start = out.len();
        out.resize(start + 8 * eights, 0);
        for (numbers, bytes) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes.chunks_exact(WIDTH.max(1))) {
            *numbers = eight::<WIDTH>(bytes);
        }
    }
    let alone = |place: usize| {
        let (first, end) = (place * width, (place + 1) * width);
        let own = bytes[first / 8..end.div_ceil(8)].iter().rfold(0, |all, byte| all << 8 | u64::from(*byte));
        (own >> (first % 8) & ((1 << width) - 1)) as u32
    };
    let start = places.start.next_multiple_of(8).min(places.end);
    let (whole, eights) = (bytes.get(start / 8 * width..).unwrap_or_default(), (places.end - start) / 8);
    out.extend((places.start..start).map(alone));
    with_constant!(width as WIDTH, in bytes [0 1 2 3] or 32, by::<WIDTH>(whole, eights, out));
    out.extend((start + 8 * eights..places.end).map(alone));
}

/// `DELTA_BINARY_PACKED`. With `narrow`, differences wrap at 32 bits, as readers of an INT32 column expect.
pub fn put_deltas(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    [DELTA_BLOCK, MINIBLOCKS, values.len()].into_iter().for_each(|count| put_varint(count as u64, out));
    put_zigzag(values.first().map_or(0, |first| if narrow { i64::from(*first as i32) } else { *first }), out);
    widened(
        #[inline(always)]
        || {
            let (mut deltas, mut above, mut widths) = ([0; DELTA_BLOCK], [0; DELTA_BLOCK], [0; MINIBLOCKS]);
            for start in (1..values.len()).step_by(DELTA_BLOCK) {
                let count = DELTA_BLOCK.min(values.len() - start);
                for ((delta, value), before) in
                    deltas.iter_mut().zip(&values[start..start + count]).zip(&values[start - 1..])
                {
                    *delta = if narrow {
                        i64::from(value.wrapping_sub(*before) as i32)
                    } else {
                        value.wrapping_sub(*before)
                    };
                }
                let least = deltas[..count].iter().fold(i64::MAX, |least, delta| least.min(*delta));
                deltas[count..].fill(least);
                above
                    .iter_mut()
                    .zip(&deltas)
                    .for_each(|(above, delta)| *above = delta.wrapping_sub(least).cast_unsigned());
                let miniblocks = above.as_chunks::<MINIBLOCK>().0;
                for (width, miniblock) in widths.iter_mut().zip(miniblocks) {
                    *width = miniblock.iter().fold(0, |all, value| all | value).bit_width() as u8;
                }
                put_zigzag(least, out);
                out.extend_from_slice(&widths);
                for (miniblock, width) in miniblocks.iter().zip(widths).filter(|(_, width)| *width > 0) {
                    pack(miniblock, width.into(), out);
                }
            }
        },
    );
}

/// The body of an `RLE_DICTIONARY` page.
pub fn put_indices(indices: &[u32], width: u32, out: &mut Vec<u8>) {
    out.push(width as u8);
    let put_packed = |literals: &[u32], out: &mut Vec<u8>| {
        if !literals.is_empty() {
            put_varint((literals.len().div_ceil(8) as u64) << 1 | 1, out);
            let (whole, rest) = literals.split_at(literals.len() / 8 * 8);
            pack(whole, width, out);
            if !rest.is_empty() {
                pack(&std::array::from_fn::<u32, 8, _>(|index| rest.get(index).copied().unwrap_or(0)), width, out);
            }
        }
    };
    // Packed values come in eights, so a run is looked for only at every eighth.
    let (mut pending, mut at) = (0, 0);
    while let Some(sixteen) = indices.get(at..at + 16) {
        let value = sixteen[0];
        let are_equal =
            |indices: &[u32]| indices.iter().fold(0, |differences, index| differences | (index ^ value)) == 0;
        if !are_equal(sixteen) {
            at += 8;
            continue;
        }
        put_packed(&indices[pending..at], out);
        let whole = 16 * indices[at..].as_chunks::<16>().0.iter().take_while(|sixteen| are_equal(*sixteen)).count();
        let run = whole + indices[at + whole..].iter().take_while(|index| **index == value).count();
        put_varint((run as u64) << 1, out);
        out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
        at += run;
        pending = at;
    }
    put_packed(&indices[pending..], out);
}

/// The definition levels of a flat column, with their length in front. Packed at one bit, they are Arrow's own bitmap.
pub fn put_levels(rows: usize, nulls: Option<&NullBuffer>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    match nulls.filter(|nulls| (1..rows).contains(&nulls.null_count())) {
        Some(nulls) => {
            put_varint((rows.div_ceil(8) as u64) << 1 | 1, out);
            out.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
            // Whatever lies past the last row must not make two runs' files differ.
            if let (Some(last), used @ 1..) = (out.last_mut(), rows % 8) {
                *last &= (1 << used) - 1;
            }
        }
        None => {
            put_varint((rows as u64) << 1, out);
            out.push(nulls.is_none_or(|nulls| nulls.null_count() == 0).into());
        }
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn packed_numbers_are_unpacked_at_any_place(numbers: [u32; 40], width in 0u32..=32, start in 0usize..40, count in 0usize..=40) {
            let numbers = numbers.map(|number| number.unbounded_shr(32 - width));
            let (places, mut bytes, mut read) = (start..numbers.len().min(start + count), Vec::new(), Vec::new());
            pack(&numbers, width, &mut bytes);
            bytes.truncate((places.end * width as usize).div_ceil(8));
            unpack(&bytes, width as usize, places.clone(), &mut read);
            prop_assert_eq!(read, &numbers[places]);
        }
    }
}
