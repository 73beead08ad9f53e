//! Columns that hold their own text, and so let go of the buffers that it came from.

use std::hint::select_unpredictable;

use arrow::array::{Array, BinaryArray, StringArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};

use super::{INLINE_BYTES, Padded, PaddedColumn, Room, Span, TextBuffer, append_all, fill_nulls};
use crate::cpu::{fetched, prefetch, widened};
use crate::{Error, Result};

/// A column whose buffers are a little larger than its text is not worth copying.
const SLACK_BYTES: usize = 256;

/// The same values in buffers that are not much larger than they are.
pub fn compact(texts: &StringViewArray) -> StringViewArray {
    let (held, size) = (texts.data_buffers().iter().map(Buffer::capacity).sum::<usize>(), buffered_bytes_of(texts));
    if held <= size + size / 4 + SLACK_BYTES {
        return texts.clone();
    }
    let column = PaddedColumn::new(texts);
    with_own_text(texts.views().clone(), size, texts.nulls().cloned(), |row| column.get(row))
        .unwrap_or_else(|| texts.gc())
}

/// Each of `rows` is the number of a column and of a value in it. `None` if their text is over 2 GiB.
pub fn gather(columns: &[&StringViewArray], rows: &[(usize, usize)]) -> Option<StringViewArray> {
    const AHEAD: usize = 16;
    let views: Vec<&[u128]> = columns.iter().map(|texts| &texts.views()[..]).collect();
    let views = fetched(rows, |(column, row)| &views[*column][*row]);
    let nulls = columns.iter().any(|texts| texts.null_count() > 0).then(|| {
        NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |at| columns[rows[at].0].is_valid(rows[at].1)))
    });
    let (size, columns): (_, Vec<_>) =
        (buffered_bytes(&views), columns.iter().map(|texts| PaddedColumn::new(texts)).collect());
    let texts: Vec<Padded> =
        rows[..if size > 0 { rows.len() } else { 0 }].iter().map(|(column, row)| columns[*column].get(*row)).collect();
    with_own_text(views.into(), size, nulls, |at| {
        if let Some(later) = texts.get(at + AHEAD) {
            later.bytes().first().into_iter().chain(later.bytes().last()).for_each(prefetch);
        }
        texts[at]
    })
}

/// The layout with offsets, which other programs read.
pub fn to_offsets(texts: &StringViewArray) -> Result<StringArray> {
    let (filled, mut bytes) = (fill_nulls(texts, ""), Vec::new());
    i32::try_from(filled.total_bytes_len())
        .map_err(|_| Error::failed("a batch has over 2 GiB of text in one column"))?;
    append_all(&filled, &mut bytes);
    let offsets = OffsetBuffer::from_lengths(filled.lengths().map(|length| length as usize));
    // SAFETY: the bytes are those of valid texts, and the offsets are where each of them ends.
    Ok(unsafe { StringArray::new_unchecked(offsets, Buffer::from_vec(bytes), texts.nulls().cloned()) })
}

/// `None` unless each value is UTF-8. This checks them all at once, where Arrow would check one at a time.
pub fn from_offsets(values: &BinaryArray) -> Option<StringViewArray> {
    let offsets = values.offsets();
    let (first, last) = (offsets.first() as usize, offsets.last() as usize);
    let mut bytes = Vec::with_capacity(last - first + TextBuffer::SPARE);
    bytes.extend_from_slice(&values.values()[first..last]);
    let spans = offsets.windows(2).map(|ends| Span::new(ends[0] as usize - first, ends[1] as usize - first));
    TextBuffer::new(bytes).ok()?.column(spans, values.nulls().cloned()).ok()
}

#[inline(always)]
fn buffered_length(view: u128) -> usize {
    select_unpredictable(view as u32 as usize > INLINE_BYTES, view as u32 as usize, 0)
}

fn buffered_bytes(views: &[u128]) -> usize {
    widened(
        #[inline(always)]
        || views.iter().map(|view| buffered_length(*view)).sum(),
    )
}

/// The bytes of those values that do not lie in their views.
pub fn buffered_bytes_of(texts: &StringViewArray) -> usize {
    if texts.data_buffers().is_empty() { 0 } else { buffered_bytes(texts.views()) }
}

/// `text` gives the value of each of `views`, which have `size` [`buffered_bytes`].
#[inline(always)]
fn with_own_text<'a>(
    mut views: ScalarBuffer<u128>,
    size: usize,
    nulls: Option<NullBuffer>,
    text: impl Fn(usize) -> Padded<'a>,
) -> Option<StringViewArray> {
    let mut buffers = Vec::new();
    if i32::try_from(size).ok()? > 0 {
        let (mut bytes, mut moved) = (Vec::new(), Vec::from(views));
        Room::fill_widely(
            &mut bytes,
            size,
            #[inline(always)]
            |room| {
                let mut offset = 0;
                for (row, view) in moved.iter_mut().enumerate() {
                    let length = buffered_length(*view);
                    text(row).part(0..length).append_value_to(room);
                    let place = select_unpredictable(length > 0, offset << 32, (*view >> 64) as u64);
                    (*view, offset) = (u128::from(*view as u64) | u128::from(place) << 64, offset + length as u64);
                }
            },
        );
        buffers.push(Buffer::from_vec(bytes));
        views = moved.into();
    }
    // SAFETY: each long view keeps its length and prefix, and points at a copy of its own text. Short ones are as they were.
    Some(unsafe { StringViewArray::new_unchecked(views, buffers.into(), nulls) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_copy_is_valid_and_has_the_same_values(
            values in prop::collection::vec(prop::option::of("(abcdefghijklmnop){0,4}[a\\x00あ]{0,12}"), 2..30),
            picks in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
        ) {
            let (all, half) = (StringViewArray::from_iter(&values), values.len() / 2);
            let halves = [all.slice(0, half), all.slice(half, half)];
            compact(&halves[1]).to_data().validate_full().unwrap();
            prop_assert_eq!(&compact(&halves[1]), &halves[1]);
            let with_offsets = to_offsets(&all).unwrap();
            with_offsets.to_data().validate_full().unwrap();
            prop_assert_eq!(&from_offsets(&with_offsets.slice(half, half).into()).unwrap(), &halves[1]);
            let rows: Vec<usize> = picks.iter().map(|pick| pick.index(2 * half)).collect();
            let places: Vec<_> = rows.iter().map(|row| (row / half, row % half)).collect();
            let gathered = gather(&[&halves[0], &compact(&halves[1])], &places).unwrap();
            gathered.to_data().validate_full().unwrap();
            prop_assert_eq!(gathered, StringViewArray::from_iter(rows.iter().map(|row| &values[*row])));
        }
    }
}
