//! Whole-column passes over string views.

use arrow::array::{Array, StringViewArray, make_view};
use arrow::buffer::{BooleanBuffer, Buffer};

use super::{INLINE_BYTES, Padded, PaddedColumn, Room, TextBuilder, WINDOW, Window, set_bits};
use crate::Result;
use crate::cpu::widened;

/// Appends every value of a column without nulls, with nothing between them.
pub fn append_all(texts: &StringViewArray, out: &mut Vec<u8>) {
    let column = PaddedColumn::new(texts);
    Room::fill_widely(
        out,
        texts.total_bytes_len(),
        #[inline(always)]
        |room| {
            for row in 0..column.len() {
                column.get(row).append_value_to(room);
            }
        },
    );
}

/// The least and greatest value of a column without nulls.
pub fn extent(texts: &StringViewArray) -> Option<(&str, &str)> {
    let column = PaddedColumn::new(texts);
    let (mut least, mut most) = (!texts.is_empty()).then_some((0, 0))?;
    widened(
        #[inline(always)]
        || {
            for (first, views) in (0..).step_by(64).zip(texts.views().chunks(64)) {
                // The four bytes that a view holds itself settle most rows.
                let prefix = |start: u64| ((start >> 32) as u32).swap_bytes();
                let (low, high) = (prefix(texts.views()[least] as u64), prefix(texts.views()[most] as u64));
                let unsettled = view_bits(views, |start| (prefix(start) <= low) | (high <= prefix(start)));
                let (low, high, mut doubtful) = (column.get(least), column.get(most), 0);
                if low.bytes().len().max(high.bytes().len()) <= WINDOW {
                    for slot in set_bits(unsettled) {
                        doubtful |= u64::from(!column.get(first + slot).lies_between::<1>(low, high)) << slot;
                    }
                } else {
                    for slot in set_bits(unsettled) {
                        doubtful |= u64::from(!column.get(first + slot).lies_between::<2>(low, high)) << slot;
                    }
                }
                for row in set_bits(doubtful).map(|slot| first + slot) {
                    least = std::cmp::min_by_key(least, row, |row| column.get(*row).bytes());
                    most = std::cmp::max_by_key(row, most, |row| column.get(*row).bytes());
                }
            }
        },
    );
    Some((texts.value(least), texts.value(most)))
}

/// `test` is given the low half of each view: its length, and then its first four bytes.
#[inline(always)]
pub(super) fn has_view(views: &[u128], test: impl Fn(u64) -> bool) -> bool {
    // In this shape the compiler takes several views at a time.
    let halves: &[[u64; 2]] = wide::bytemuck::cast_slice(views);
    halves.iter().fold(0, |any, halves| any | u64::from(test(halves[0]))) != 0
}

/// A bit for each of up to 64 views whose low half passes `test`.
#[inline(always)]
pub(super) fn view_bits(views: &[u128], test: impl Fn(u64) -> bool) -> u64 {
    bits_of(views, |view| test(view as u64))
}

/// The views are read in rising order, which the processor fetches ahead for.
#[inline(always)]
fn bits_of(views: &[u128], test: impl Fn(u128) -> bool) -> u64 {
    let reversed = views.iter().fold(0u64, |bits, view| bits + bits + u64::from(test(*view)));
    reversed.reverse_bits().unbounded_shr(64 - views.len() as u32)
}

/// The rows that pass a test of their length and first four bytes, which few do.
#[inline(always)]
pub fn views_where(texts: &StringViewArray, test: impl Fn(u64) -> bool) -> BooleanBuffer {
    let mut words = vec![0; texts.len().div_ceil(64)];
    widened(
        #[inline(always)]
        || {
            for (word, views) in words.iter_mut().zip(texts.views().chunks(64)) {
                *word = if has_view(views, &test) { view_bits(views, &test) } else { 0 };
            }
        },
    );
    BooleanBuffer::new(Buffer::from_vec(words), 0, texts.len())
}

/// The rows whose view is this one. For a short text, those are the rows that have it.
pub fn views_equal(texts: &StringViewArray, view: u128) -> BooleanBuffer {
    let word = |views: &[u128]| bits_of(views, |other| other == view);
    BooleanBuffer::new(texts.views().chunks(64).map(word).collect(), 0, texts.len())
}

/// The rows that are not null and in whose text `test` finds a byte.
#[inline(always)]
pub fn rows_with(texts: &StringViewArray, test: impl Fn(Window) -> u32 + Copy) -> BooleanBuffer {
    // Text that a step has made, and the entries of a dictionary, lie in small buffers, which are quicker to search whole.
    let (buffers, column) = (texts.data_buffers(), PaddedColumn::new(texts));
    let is_small = buffers.iter().map(|buffer| buffer.len()).sum::<usize>() <= 48 * texts.len();
    let is_clean = |buffer: &Buffer| {
        let (windows, rest) = buffer.as_chunks::<WINDOW>();
        windows.iter().all(|window| test(Window::at(window, 0)) == 0) && !Padded::from(rest).has(test)
    };
    let has_clean_buffers = is_small && buffers.iter().all(is_clean);
    let has_clean_views = |views: &[u128]| {
        let (pairs, rest) = wide::bytemuck::cast_slice::<_, u8>(views).as_chunks::<WINDOW>();
        let own_text = |view: &u128| OWN_TEXT[(*view as u32 as usize).min(INLINE_BYTES + 1)];
        let found = pairs.iter().zip(views.as_chunks().0).fold(0, |found, (pair, [one, other])| {
            found | test(Window::at(pair, 0)) & (own_text(one) | own_text(other) << 16)
        });
        found == 0 && rest.is_empty()
    };
    let (mut words, mut was_clean) = (Vec::with_capacity(texts.len().div_ceil(64)), true);
    for (start, views) in (0..).step_by(64).zip(texts.views().chunks(64)) {
        let mut word = 0;
        if !(has_clean_buffers && was_clean && has_clean_views(views)) {
            for row in (start..start + views.len()).rev() {
                word = 2 * word + u64::from(column.get(row).has(test));
            }
        }
        was_clean = word == 0;
        words.push(word);
    }
    let found = BooleanBuffer::new(Buffer::from_vec(words), 0, texts.len());
    texts.nulls().map_or(found.clone(), |nulls| &found & nulls.inner())
}

/// By length, a bit for each byte of a view that is text. A long one has none of its own.
const OWN_TEXT: [u32; INLINE_BYTES + 2] = {
    let (mut bits, mut length) = ([0; INLINE_BYTES + 2], 0);
    while length <= INLINE_BYTES {
        (bits[length], length) = ((16 << length) - 16, length + 1);
    }
    bits
};

/// The column with the values of `replacements` in these rows.
pub fn patched(texts: StringViewArray, rows: &[u32], replacements: TextBuilder) -> Result<StringViewArray> {
    if rows.is_empty() {
        return Ok(texts);
    }
    let (replacements, (views, buffers, nulls)) = (replacements.finish(None)?, texts.into_parts());
    let (mut views, moved_by) = (Vec::from(views), (buffers.len() as u128) << 64);
    for (row, view) in rows.iter().zip(replacements.views()) {
        views[*row as usize] =
            view + std::hint::select_unpredictable(*view as u32 as usize > INLINE_BYTES, moved_by, 0);
    }
    let buffers = [&buffers[..], replacements.data_buffers()].concat();
    // SAFETY: each view is one of a valid array, and the number of its buffer has moved as that buffer has.
    Ok(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) })
}

/// The column with `default` in place of each null.
pub fn fill_nulls(texts: &StringViewArray, default: &str) -> StringViewArray {
    let Some(nulls) = texts.nulls() else { return texts.clone() };
    let mut buffers = texts.data_buffers().to_vec();
    let filler = make_view(default.as_bytes(), buffers.len() as u32, 0);
    buffers.push(default.as_bytes().into());
    let mut views = texts.views().to_vec();
    (!nulls.inner()).set_indices().for_each(|row| views[row] = filler);
    // SAFETY: each view is either one of a valid array, whose buffers keep their numbers, or spans all of `default`.
    unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), None) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whole_column_passes_agree_with_plain_ones(
            values in prop::collection::vec(prop::option::of("(abcdefghijklmnop)?[a\\x00あ]{0,20}"), 0..20),
            default in "[aあ]{0,16}",
        ) {
            let filled = fill_nulls(&StringViewArray::from_iter(&values), &default);
            filled.to_data().validate_full().unwrap();
            let plain: Vec<&str> = values.iter().map(|value| value.as_deref().unwrap_or(&default)).collect();
            prop_assert_eq!(filled.iter().flatten().collect::<Vec<_>>(), plain.clone());
            prop_assert_eq!(extent(&filled), plain.iter().copied().min().zip(plain.iter().copied().max()));
            let marked: Vec<bool> = values.iter().map(|value| value.as_ref().is_some_and(|value| value.contains('あ'))).collect();
            prop_assert_eq!(rows_with(&StringViewArray::from_iter(&values), Window::not_ascii), marked.into());
            let (mut replacements, mut expected) = (TextBuilder::default(), plain.clone());
            let rows: Vec<u32> = (0..values.len() as u32).step_by(3).collect();
            for row in &rows {
                expected[*row as usize] = &default;
                replacements.bytes().extend(default.bytes());
                replacements.end_value();
            }
            let patched = patched(filled.clone(), &rows, replacements).unwrap();
            patched.to_data().validate_full().unwrap();
            prop_assert_eq!(patched.iter().flatten().collect::<Vec<_>>(), expected);
            let mut joined = Vec::new();
            append_all(&filled, &mut joined);
            prop_assert_eq!(joined, plain.concat().into_bytes());
        }
    }
}
